//! In sandboxes and under limits, a program runs as it does alone, and no other process is touched.

use crate::rig::{Rig, seconds_in, seconds_where, warnings};

const WORKS: &str =
    r#"BURNER(work) int main(int count, char **words) { work(atof(words[1])); emit("done\n"); }"#;
const CONTAINER: &str = "unshare --map-root-user --pid --kill-child --mount-proc";

/// The program's own output and errors must be just `done`.
#[track_caller]
fn recorded_work(rig: &Rig, outside: &str, inside: &str) -> f64 {
    let output = rig.shell(&format!("{outside} $RECORD -- sh -c 'exec {inside} ./app 0.3 2>&1'"));
    assert_eq!(output, "done\n", "{inside}");
    seconds_in(&rig.profile(), "main;work")
}

#[test]
fn a_sandboxs_process_is_not_taken_for_the_outer_one_with_its_id() {
    let rig = Rig::with_program(WORKS).with_refusers();
    let sandbox = "bwrap --ro-bind / / --unshare-pid --proc /proc";
    if !rig.allows(&format!("{CONTAINER} {sandbox} true")) {
        return;
    }
    rig.compile(
        "stranger",
        "BURNER(strange) int main(void) { for (;;) strange(0.01), usleep(10000); }",
        "",
    );
    for prefix in ["", "./refuse_perf"] {
        // In a namespace of the test's own, the stranger is process 2, as the sandbox's program is in its.
        let outside = format!(r#"{CONTAINER} sh -c './stranger & [ $! = 2 ] && "$@"' sh {prefix}"#);
        assert!(recorded_work(&rig, &outside, sandbox) > 0.25);
        assert_eq!(seconds_in(&rig.profile(), "strange"), 0.0);
    }
}

#[test]
fn ids_that_a_program_writes_into_its_slot_are_not_trusted() {
    let rig = Rig::with_program(WORKS).with_refusers();
    if !rig.allows(&format!("{CONTAINER} true")) {
        return;
    }
    let counts = r#"static void note(int number) { emit("signalled\n"); }
        int main(void) { signal(SIGURG, note); for (;;) burn(0.01); }"#;
    rig.compile("stranger", counts, "");
    // It replaces its own ids with the stranger's wherever the table has them.
    let forger = r#"int main(void) {
        FILE *maps = fopen("/proc/self/maps", "r"); char line[500]; unsigned long start, end, offset;
        while (fgets(line, sizeof line, maps))
            if (strstr(line, "stackglass-rings") && sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) && !offset)
                for (int *word = (int *)start + 32; word < (int *)start + 256; word++) if (*word == getpid()) *word = 2;
        usleep(300000);
    }"#;
    rig.compile("forger", forger, "");
    let script = format!("{CONTAINER} sh -c './stranger & ./refuse_perf $RECORD -- ./forger'");
    assert_eq!(rig.shell(&script), "");
}

#[test]
fn new_namespaces_and_dropped_capabilities_lose_nothing() {
    let rig = Rig::with_program(WORKS);
    for inside in [
        "unshare --pid --fork",
        "unshare --pid --fork --mount-proc",
        "unshare --time --monotonic 100000 --fork",
        "setpriv --bounding-set=-all --inh-caps=-all",
        "setpriv --securebits=+noroot",
    ] {
        if rig.allows(&format!("{CONTAINER} {inside} true")) {
            let seconds = recorded_work(&rig, CONTAINER, inside);
            assert!((0.25..0.35).contains(&seconds), "{inside}: {seconds}");
        }
    }
}

#[test]
fn with_a_foreign_proc_the_command_runs_and_its_time_is_shown_as_not_recorded() {
    let rig = Rig::with_program(WORKS);
    let outside = format!("{CONTAINER} unshare --pid --fork");
    if rig.allows(&format!("{outside} true")) {
        assert_eq!(recorded_work(&rig, &outside, ""), 0.0);
        assert!(seconds_in(&rig.profile(), "[not recorded]") > 0.29);
        assert!(warnings(&rig.profile()).contains("/proc"));
    }
}

#[test]
fn under_a_limit_on_memory_the_program_has_all_of_it() {
    let rig = Rig::with_program(
        r#"#include <sys/mman.h>
        BURNER(work) int main(void) {
            int count = 0;
            while (mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) count++;
            work(0.1); dprintf(1, "%d", count);
        }"#,
    );
    for limit in ["-v", "-d"] {
        let line = format!("sh -c 'ulimit {limit} 200000; exec ./app'");
        assert_eq!(rig.shell(&format!("$RECORD -- {line}")), rig.shell(&line));
        assert!(seconds_in(&rig.profile(), "main;work") > 0.05);
        assert!(warnings(&rig.profile()).contains("ulimit -v"));
    }
}

#[test]
fn a_program_can_lock_its_memory() {
    let rig = Rig::with_program(
        r#"#include <sys/mman.h>
        BURNER(work)
        void *run(void *unused) { work(0.02); return unused; }
        int main(void) {
            pthread_t threads[8]; pthread_attr_t small;
            work(0.02); pthread_attr_init(&small); pthread_attr_setstacksize(&small, 64 << 10);
            printf("%d", mlockall(MCL_CURRENT | MCL_FUTURE));
            for (int i = 0; i < 8; i++) MUST(pthread_create(&threads[i], &small, run, NULL) == 0);
            for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
        }"#,
    );
    // In a user namespace, even root is held to the limit.
    let outside = "unshare --map-current-user prlimit --memlock=6000000";
    if rig.allows(&format!("{outside} ./app")) {
        assert_eq!(
            rig.shell(&format!("{outside} $RECORD -- ./app")),
            rig.shell(&format!("{outside} ./app"))
        );
        assert!(seconds_in(&rig.profile(), "run;work") > 0.1);
    }
}

#[test]
fn thread_sanitizer_finds_no_race_in_the_agent() {
    let rig = Rig::new();
    let source = r#"void *run(void *unused) { for (int i = 0; i < 30; i++) MUST(!system("true")); return unused; }
        int main(void) {
            pthread_t threads[4];
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, run, NULL);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        }"#;
    rig.compile("app", source, "-fsanitize=thread");
    if rig.allows("setarch -R ./app") {
        assert_eq!(rig.shell("$RECORD -- sh -c 'setarch -R ./app 2>&1'"), "");
    }
}

#[test]
fn a_32_bit_program_runs_untraced_and_its_time_is_shown_as_not_recorded() {
    let rig = Rig::new();
    let source = "void _start(void) { for (volatile int i = 0; i < 200000000; i++) {} asm(\"int $0x80\" :: \"a\"(1), \"b\"(0)); }";
    std::fs::write(rig.path("app.c"), source).unwrap();
    if rig.allows("gcc -m32 -static -nostdlib app.c -o app && ./app") {
        let profile = rig.record("-- sh -c ./app");
        assert!(warnings(&profile).contains("32-bit"));
        assert!(seconds_in(&profile, "[not recorded]") > 0.8 * seconds_where(&profile, |_| true));
    }
}

#[test]
fn wall_mode_has_every_threads_time_under_a_low_limit_on_files() {
    let rig = Rig::with_program(
        r#"FRAME void *rest(void *unused) { sleep(1); return unused; }
        int main(void) {
            pthread_t threads[200];
            for (int i = 0; i < 200; i++) pthread_create(&threads[i], NULL, rest, NULL);
            for (int i = 0; i < 200; i++) pthread_join(threads[i], NULL);
        }"#,
    );
    rig.shell("prlimit --nofile=128:128 $RECORD --mode wall -- ./app");
    assert!(seconds_where(&rig.profile(), |_| true) > 198.0);
}

#[test]
fn root_reads_sources_as_the_recorded_user() {
    let rig = Rig::new();
    let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    if !rig.allows(&format!("chmod 755 . && {nobody} ls .")) {
        return;
    }
    let source = "double work(double);\nint main(void) { burn(0.1); work(0.1); }\n#line 1 \"private.c\"\nBURNER(work)";
    rig.compile("app", source, "");
    rig.shell("echo secret > private.c; chmod 600 private.c; chmod 644 app.c");
    let with_text = |profile: stackglass_analysis::model::Profile| {
        let files = profile.files.entries().filter(|(_, file)| file.text.is_some());
        files.map(|(id, _)| profile.file_path(id)).collect::<Vec<_>>().join(" ")
    };
    let as_nobody = with_text(rig.record(&format!("-- {nobody} ./app")));
    assert!(as_nobody.contains("app.c") && !as_nobody.contains("private.c"), "{as_nobody}");
    assert!(with_text(rig.record("-- ./app")).contains("private.c"));
}
