//! Generated code is named by the map that its process wrote, as that was at each sample's time.

use crate::rig::{Rig, seconds_in, warnings};

/// `run` spends CPU time in one generated loop, and `announce` names that loop.
const GENERATOR: &str = r#"#include <string.h>
    #include <sys/mman.h>
    /* push rbp; mov rbp,rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    static void *code;
    static FILE *map;
    static char map_path[64];
    static void generate(void) {
        code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, loop, sizeof loop);
        sprintf(map_path, "/tmp/perf-%d.map", getpid());
    }
    static void announce(const char *name) {
        if (!map) map = fopen(map_path, "w");
        fprintf(map, "%lx %zx %s\n", (long)code, sizeof loop, name);
    }
    INLINE void run(double seconds) {
        for (double end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;) ((void (*)(long))code)(1000000);
    }
    __attribute__((noipa)) void first_phase(void) { run(0.4); }
    __attribute__((noipa)) void second_phase(void) { run(0.4); }"#;

fn with_generator(main: &str) -> Rig {
    Rig::with_program(&format!("{GENERATOR}\n{main}"))
}

/// Records `./app`, which prints the path of its map, and removes that.
fn record(rig: &Rig) -> stackglass_analysis::model::Profile {
    rig.shell(r#"path=$($RECORD -- ./app) && rm "$path""#);
    rig.profile()
}

#[test]
fn an_address_that_is_reused_has_the_name_of_its_time() {
    let rig = with_generator(
        r#"int main(void) {
            generate();
            announce("old"), fflush(map), first_phase();
            announce("new"), fflush(map), second_phase();
            puts(map_path);
        }"#,
    );
    let profile = record(&rig);
    // A recorder that is held up sees both lines at once, and then does not name the first phase.
    let first =
        ["old", "[jit]"].map(|name| seconds_in(&profile, &format!("first_phase;run;{name}")));
    assert!(first[0] + first[1] > 0.3 && seconds_in(&profile, "second_phase;run;new") > 0.3);
    assert!(seconds_in(&profile, "first_phase;run;new") < 0.05);
    assert!(seconds_in(&profile, "second_phase;run;old") < 0.05);
}

#[test]
fn a_map_that_is_written_at_the_end_does_not_name_a_reused_address() {
    let rig = with_generator(
        r#"int main(void) {
            generate();
            announce("old"), first_phase();
            announce("new"), second_phase();
            puts(map_path);
        }"#,
    );
    let profile = record(&rig);
    assert!(seconds_in(&profile, "run;[jit]") > 0.6);
    assert!(warnings(&profile).contains("which of several functions"));
}

#[test]
fn a_jitdump_file_gives_names_and_their_times() {
    let rig = with_generator(
        r#"static void load(FILE *dump, const char name[8], long index) {
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            long size = 7 * 8 + 8 + sizeof loop, time = now.tv_sec * 1000000000 + now.tv_nsec;
            fwrite((long[]){size << 32, time, 0, (long)code, (long)code, sizeof loop, index}, 8, 7, dump);
            fwrite(name, 8, 1, dump), fwrite(loop, sizeof loop, 1, dump);
        }
        int main(void) {
            char path[64];
            sprintf(path, "jit-%d.dump", getpid());
            FILE *dump = fopen(path, "w+");
            fwrite((int[]){0x4a695444, 1, 40, 62, 0, getpid(), 0, 0, 0, 0}, 4, 10, dump);
            mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
            generate();
            load(dump, "earlier", 1), first_phase();
            load(dump, "latest!", 2), second_phase();
        }"#,
    );
    let profile = rig.record("-- ./app");
    assert!(seconds_in(&profile, "first_phase;run;earlier") > 0.3);
    assert!(seconds_in(&profile, "second_phase;run;latest!") > 0.3);
}

#[test]
fn a_containers_map_is_found_inside_it() {
    let rig = with_generator(
        r#"int main(void) {
            generate(), announce("contained"), fflush(map);
            puts("ready"), fflush(stdout);
            run(60);
        }"#,
    );
    let unshare = "unshare -Urmpf --kill-child sh -c";
    if rig.run(&format!("{unshare} 'mount -t tmpfs none /tmp'")).0 != 0 {
        return eprintln!("skipped: there are no user namespaces");
    }
    let mut container =
        rig.start(&format!("exec {unshare} 'mount -t tmpfs none /tmp && exec ./app'"));
    let children = format!("/proc/{0}/task/{0}/children", container.id());
    let (status, _, errors) = rig.run(&format!("$RECORD --duration 1s --pid $(cat {children})"));
    container.kill().unwrap();
    container.wait().unwrap();
    assert_eq!(status, 0, "{errors}");
    let profile = rig.profile();
    assert!(seconds_in(&profile, "run;contained") > 0.0 && seconds_in(&profile, "[jit]") == 0.0);
}
