//! `--all` and every level of `kernel.perf_event_paranoid`, in an emulated machine. They are never
//! tried on the machine that runs the tests. `scripts/setup-guest` provides the emulator.

use std::fs;

use crate::rig::*;

const PROGRAM: &str = r#"BURNER(grind_beans) BURNER(brew_coffee) BURNER(stir)
    FRAME void read_zeroes(void) {
        static char buffer[1 << 20];
        int file = open("/dev/zero", O_RDONLY);
        for (double end = cpu_now() + 0.5; cpu_now() < end;) MUST(read(file, buffer, sizeof buffer) > 0);
    }
    int main(int count, char **arguments) {
        if (!strcmp(arguments[1], "as-user")) {
            MUST(!setgid(1000) && !setuid(1000));
            execvp(arguments[2], arguments + 2);
        }
        if (strcmp(arguments[1], "work")) {
            while (access("/out/go", F_OK)) usleep(100000);
            return arguments[1][0] == 'g' ? grind_beans(1) : brew_coffee(0.5), 0;
        }
        stir(0.5), read_zeroes();
        return 0;
    }"#;

const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
set -x; chmod 777 /out; cd /out; umask 0
attempt() { name=$1; shift; /app as-user stackglass record -F 250 -o "$name.glass" "$@" 2>"$name.txt"; }
level() { echo "$1" >/proc/sys/kernel/perf_event_paranoid; }
ulimit -l 64
level 3; attempt own-3 --sampler perf -- /app work
level 2; attempt own-2 --sampler perf -- /app work
attempt kernel-2 --kernel -- /app work
attempt switches-2 --event cs -- /app work
attempt cycles-2 --event cycles -- /app work
level 1; attempt kernel-1 --kernel -- /app work
attempt all-1 --all --duration 1s
/grinder grind hunter2 & grinder=$!
/brewer brew & brewer=$!
attempt other-1 --sampler perf --pid $grinder
level 0; attempt all-0 --all --duration 1s
stackglass record -F 250 -o all.glass --all --kernel 2>all.txt & recorder=$!
until grep -q 'has begun' all.txt; do sleep 1; done
touch go; wait $grinder $brewer; kill $recorder; wait
tar -c . | base64 >/dev/ttyS1
reboot -f
"#;

/// The guest's files all come from its initial RAM disk, and its results leave by a serial port.
const BOOT: &str = r#"mkdir -p root/bin root/proc root/sys root/dev root/out root/tmp
cp "$GUEST/bin/busybox" root/bin && strip -o root/bin/stackglass "${RECORD%% *}"
for library in $(ldd root/bin/stackglass | grep -o '/[^ ]*'); do cp --parents -L "$library" root; done
for name in app grinder brewer; do cp app root/$name; done
cp --parents "$PWD/app.c" root && chmod -R a+rX root && install init root
(cd root && find . | "$GUEST/bin/busybox" cpio -o -H newc -R 0:0) >disk
export LD_LIBRARY_PATH=$GUEST/usr/lib/x86_64-linux-gnu:$GUEST/lib/x86_64-linux-gnu
export QEMU_MODULE_DIR=$GUEST/usr/lib/x86_64-linux-gnu/qemu
timeout 150 "$GUEST/usr/bin/qemu-system-x86_64" -L "$GUEST/usr/share/qemu" -L "$GUEST/usr/share/seabios" \
    -accel tcg -smp 2 -m 768 -nodefaults -display none -no-reboot -serial file:console -serial file:results \
    -kernel "$GUEST/vmlinuz" -initrd disk -append 'console=ttyS0 quiet panic=-1 mitigations=off' ||
    { cat console >&2; false; }
base64 -di results | tar -x"#;

#[test]
#[ignore = "it boots an emulated machine; scripts/test-full runs it"]
fn the_whole_machine_is_recorded_and_each_level_gives_what_it_allows() {
    let rig = Rig::with_program(PROGRAM);
    fs::write(rig.path("init"), INIT).unwrap();
    rig.shell(&format!("set -e; GUEST='{}/../.tools/guest'; {BOOT}", env!("CARGO_MANIFEST_DIR")));
    let said = |name: &str| fs::read_to_string(rig.path(&format!("{name}.txt"))).unwrap();
    for (name, cause) in [
        ("own-3", "is 3, which does not let this user open perf events"),
        ("own-3", "sysctl kernel.perf_event_paranoid=2"),
        ("kernel-2", "sysctl kernel.perf_event_paranoid=1"),
        ("switches-2", "sysctl kernel.perf_event_paranoid=1"),
        ("cycles-2", "no hardware counter that can sample cycles"),
        ("all-1", "sysctl kernel.perf_event_paranoid=0"),
        ("other-1", "is another user's"),
    ] {
        assert!(said(name).contains(cause), "{name}: {}", said(name));
        assert!(!rig.path(&format!("{name}.glass")).exists(), "{name}");
    }
    let check = |name: &str, frames: &str, expected: f64| {
        let found = seconds_in(&rig.read(&format!("{name}.glass")), frames);
        println!("{name}: {found:.2} s of {expected:.2} s in {frames}");
        assert!((0.5 * expected..1.6 * expected).contains(&found), "{frames}: {}", said(name));
    };
    check("own-2", "main;stir", 0.5);
    check("own-2", "[kernel]", 0.5);
    assert!(said("own-2").contains("[kernel] has no callers"), "{}", said("own-2"));
    check("kernel-1", "main;read_zeroes;", 0.5);
    check("kernel-1", "vfs_read", 0.5);
    assert!(seconds_in(&rig.read("all-0.glass"), "[the recorder]") > 0.0, "{}", said("all-0"));

    let all = rig.read("all.glass");
    check("all", "main;grind_beans", 1.0);
    check("all", "main;brew_coffee", 0.5);
    assert!(all.meta.command.is_empty() && !all.strings.iter().any(|it| it.contains("hunter2")));
    assert!(!all.files.is_empty() && all.files.iter().all(|file| file.text.is_none()));
    assert!(all.libraries.iter().all(|library| library.code.is_empty()));
    println!("{}{}", said("all-0"), said("all"));
}
