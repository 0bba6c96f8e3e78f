//! Heap mode, and the resident size in other modes.

use std::sync::Arc;

use nix::sys::signal::Signal;
use stackglass_analysis::model::Profile;
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;

use crate::rig::{Rig, STACKGLASS, ask, signal, warnings};

const EXACT: &str = "--mode heap --heap-interval 1 --";

fn program(source: &str) -> Rig {
    let rig = Rig::new();
    let start = "#include <sys/mman.h>\n#include <sys/wait.h>\nstatic void *volatile seen;";
    rig.compile("app", &format!("{start}\n{source}"), "-O0 -fno-builtin");
    rig
}

fn select(profile: &Profile, metric: &str) -> Selection {
    let query = Query { metric: Some(metric.into()), ..Query::default() };
    Selection::new(Arc::new(profile.clone()), &query).unwrap()
}

/// The total of each of these functions.
fn totals<const N: usize>(profile: &Profile, metric: &str, names: [&str; N]) -> [u64; N] {
    let selection = select(profile, metric);
    names.map(|name| {
        let named = profile.functions.ids().filter(|&id| profile.name(id) == name);
        named.map(|id| selection.functions()[id].total).sum::<f64>() as u64
    })
}

#[test]
fn each_metric_is_exact_across_threads_a_fork_and_a_kill() {
    let rig = program(
        "static void *held[100];
        static pthread_key_t key;
        void churn(void) { for (int i = 0; i < 3000; i++) free(seen = calloc(10, 10)); }
        void hand_over(void) { for (int i = 0; i < 100; i++) held[i] = malloc(50000); }
        void *worker(void *unused) {
            for (int i = 0; i < 100; i++) free(held[i]);
            pthread_setspecific(key, malloc(77));
            return unused;
        }
        void grow(void) {
            seen = realloc(realloc(NULL, 10), 3000);
            MUST(!realloc(seen, (size_t)1 << 62));
        }
        void in_child(void) { free(seen); seen = malloc(500); _exit(0); }
        void map(void) {
            char *pages = mmap(0, 40960, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            munmap(pages, 4096);
            MUST(mremap(pages + 8192, 32768, 65536, MREMAP_MAYMOVE) != MAP_FAILED);
        }
        int main(void) {
            pthread_t thread;
            pthread_key_create(&key, free);
            churn();
            hand_over();
            pthread_create(&thread, NULL, worker, NULL);
            pthread_join(thread, NULL);
            grow();
            if (!fork()) in_child();
            wait(NULL);
            map();
            raise(SIGKILL);
        }",
    );
    assert_eq!(rig.run(&format!("$RECORD {EXACT} ./app")).0, 137);
    let (profile, names) = (rig.profile(), ["churn", "hand_over", "worker", "grow", "in_child"]);
    assert_eq!(totals(&profile, "peak", names), [0, 5_000_000, 0, 0, 0]);
    assert_eq!(totals(&profile, "live", names), [0, 0, 0, 3000, 500]);
    assert_eq!(totals(&profile, "allocated", names), [300_000, 5_000_000, 77, 3010, 500]);
    assert_eq!(totals(&profile, "temporary", names), [3000, 0, 1, 1, 0]);
    assert_eq!(totals(&profile, "mapped", ["map"]), [4096 + 65536]);
    assert_eq!(warnings(&profile), "");
}

#[test]
fn an_adapting_interval_estimates_within_its_stated_error_from_few_samples() {
    let rig = program(
        "int main(void) {
            for (int i = 0; i < 3000000; i++) {
                free(seen = malloc(400));
                if (i % 10 == 0) seen = malloc(100);
            }
        }",
    );
    let profile = rig.record("--mode heap -- ./app");
    assert!(profile.allocations.iter().map(|it| it.weight.samples).sum::<u64>() < 300_000);
    for (metric, truth) in [("allocated", 1230e6), ("live", 30e6)] {
        let selection = select(&profile, metric);
        let (found, margin) = (selection.total(), selection.uncertainty().unwrap().margin());
        // Few samples understate their own error, so this allows ten standard errors.
        assert!((found - truth).abs() < 5.0 * margin && margin < truth, "{found} ± {margin}");
    }
}

#[test]
fn frees_while_the_recorder_is_stopped_are_not_lost() {
    let rig = program(
        r#"static void *held[100000];
        void freed_later(void) { for (int i = 0; i < 100000; i++) held[i] = malloc(10); }
        void leak(void) { seen = malloc(999); }
        int main(void) {
            leak();
            freed_later();
            emit("ready\n");
            getchar();
            for (int i = 0; i < 100000; i++) free(held[i]);
            emit("freed\n");
        }"#,
    );
    let mut recorder = rig.start(&format!("exec $RECORD {EXACT} ./app"));
    signal(recorder.id(), Signal::SIGSTOP);
    let answer = ask(&mut recorder);
    signal(recorder.id(), Signal::SIGCONT);
    assert!(recorder.wait().unwrap().success() && answer == "freed");
    assert_eq!(totals(&rig.profile(), "live", ["leak", "freed_later"]), [999, 0]);
}

#[test]
fn a_plugin_in_cpp_throws_and_is_seen_in_a_c_program() {
    let rig = program(
        r#"#include <dlfcn.h>
        int main(void) { return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "run"))(); }"#,
    );
    let source = r#"#include <new>
        char *volatile kept;
        volatile unsigned long too_much = 1ul << 60;
        extern "C" int run() {
            try { kept = new char[too_much]; } catch (std::bad_alloc &) { kept = new char[4321]; return 0; }
            return 1;
        }
        int main() { return run(); }"#;
    std::fs::write(rig.path("plugin.cpp"), source).unwrap();
    rig.shell("g++ -g -shared -fPIC plugin.cpp -o plugin.so && g++ -g plugin.cpp -o whole");
    for command in ["./app", "./whole"] {
        // The first exception also leaves a few bytes of thread-local storage.
        let [live] = totals(&rig.record(&format!("{EXACT} {command}")), "live", ["run"]);
        assert!((4321..4500).contains(&live), "{command}: {live}");
    }
}

#[test]
fn a_library_s_constructor_is_seen_and_an_allocator_of_its_own_is_named() {
    let rig = program("int main(void) {}");
    let early =
        "void *kept; __attribute__((constructor)) void early(void) { kept = malloc(1234); }";
    rig.compile("libearly.so", early, "-O0 -shared -fPIC");
    let own =
        "void *__libc_malloc(size_t); void *malloc(size_t size) { return __libc_malloc(size); }";
    rig.compile("own", &format!("{own} int main(void) {{}}"), "-fno-builtin");
    rig.compile("static", "int main(void) {}", "-static");
    rig.shell(&format!("LD_PRELOAD=./libearly.so $RECORD {EXACT} ./app"));
    assert_eq!(totals(&rig.profile(), "live", ["early"]), [1234]);
    let said = warnings(&rig.record(&format!("{EXACT} sh -c './own; ./static; :'")));
    assert!(said.contains("own has an allocator linked in"), "{said}");
    assert!(said.contains("cannot be seen: static."), "{said}");
    assert!(rig.run("$RECORD --mode heap -- ./static").2.contains("cannot see the allocator"));
}

#[test]
fn processes_that_follow_one_another_do_not_add_up_to_a_peak() {
    let rig = program("void large(void) { seen = malloc(9000000); } int main(void) { large(); }");
    let runs = "for i in $(seq 30); do ./app; done; exec ./app";
    let profile = rig.record(&format!("{EXACT} bash -c '{runs}'"));
    assert_eq!(totals(&profile, "peak", ["large"]), [9_000_000]);
    assert_eq!(totals(&profile, "live", ["large"]), [31 * 9_000_000]);
}

#[test]
fn each_file_of_a_series_has_the_blocks_that_are_held_and_together_they_count_them_once() {
    let rig = program(
        "void early(void) { seen = malloc(7000); }
        int main(void) { early(); usleep(2300000); }",
    );
    rig.shell(&format!("$RECORD --save-every 1s {EXACT} ./app"));
    let last = rig.shell("ls profile*.glass | tail -n 1");
    assert_eq!(totals(&rig.read(last.trim()), "live", ["early"]), [7000]);
    rig.shell(&format!("{STACKGLASS} export profile*.glass --format glass -o all.glass"));
    for metric in ["peak", "live", "allocated"] {
        assert_eq!(totals(&rig.read("all.glass"), metric, ["early"]), [7000], "{metric}");
    }
}

#[test]
fn a_held_block_keeps_its_stack_after_its_thread_and_other_programs_are_forgotten() {
    let rig = program(
        r#"#include <pthread.h>
        void *kept(void *unused) { return seen = malloc(7000); }
        int main(void) {
            pthread_t thread;
            system("./gone");
            pthread_create(&thread, NULL, kept, NULL);
            pthread_join(thread, NULL);
            usleep(4300000);
        }"#,
    );
    rig.compile("gone", "int main(void) { return !malloc(50); }", "-O0");
    rig.shell(&format!("$RECORD --save-every 1s {EXACT} ./app"));
    let last = rig.read(rig.shell("ls profile*.glass | tail -n 1").trim());
    assert_eq!(totals(&last, "live", ["kept"]), [7000]);
}

#[test]
fn a_process_whose_exec_fails_keeps_its_heap_and_its_errno() {
    let rig = program(
        r#"#include <errno.h>
        #include <signal.h>
        void kept(void) { seen = malloc(7000); }
        int main(int count, char **words) {
            kept();
            execv("./text", words);
            if (errno == ENOEXEC) usleep(600000);
            raise(SIGKILL);
        }"#,
    );
    rig.shell("echo text >text; chmod +x text");
    rig.run(&format!("$RECORD {EXACT} ./app"));
    let profile = rig.profile();
    let kept = profile.allocations.iter().find(|it| it.weight.bytes == 7000.0).unwrap();
    assert!(kept.until - kept.from > 300_000_000, "{kept:?}");
}

#[test]
fn only_heap_mode_stands_in_front_of_malloc_and_any_mode_has_the_resident_size() {
    let rig = program(
        r#"#include <dlfcn.h>
        int main(void) {
            Dl_info place;
            dladdr(dlsym(RTLD_DEFAULT, "malloc"), &place);
            puts(strstr(place.dli_fname, "libc.so") ? "libc" : "other");
            memset(malloc(50000000), 1, 50000000);
            usleep(500000);
        }"#,
    );
    for (mode, provider) in [("cpu", "libc\n"), ("wall", "libc\n"), ("heap", "other\n")] {
        assert_eq!(rig.shell(&format!("$RECORD --mode {mode} -- ./app")), provider);
        let highest = rig.profile().resident_sizes.iter().map(|size| size.bytes).max().unwrap();
        assert!((50_000_000..70_000_000).contains(&highest), "{mode}: {highest}");
    }
}
