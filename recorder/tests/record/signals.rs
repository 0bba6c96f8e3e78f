//! Programs that use the profiler's signal themselves.

use crate::rig::{Rig, seconds_in, seconds_where, warnings};

const PRELUDE: &str = r#"
    #include <poll.h>
    #include <signal.h>
    #include <sys/signalfd.h>
    static volatile sig_atomic_t received, stage;
    static sigset_t urgent, none, all;
    static pthread_t thread;
    static void count(int signal) { received++; }
    static void *idle(void *unused) { for (;;) pause(); }
    __attribute__((constructor)) static void prepare(void) { sigaddset(&urgent, SIGURG); sigfillset(&all); alarm(60); }
"#;

fn rig(source: &str) -> Rig {
    Rig::with_program(&format!("{PRELUDE}{source}"))
}

#[test]
fn they_get_their_signal_when_they_would_alone() {
    let cases = [
        // Let in by a temporary mask.
        r#"int main(void) {
            signal(SIGURG, count); sigprocmask(SIG_BLOCK, &urgent, NULL); raise(SIGURG);
            for (int turn = 0; turn < 100 && !received; turn++) sigsuspend(&none);
            printf("%d", received);
        }"#,
        // Blocked only until a handler returns.
        r#"static void block(int signal) { sigprocmask(SIG_BLOCK, &all, NULL); }
        int main(void) {
            signal(SIGURG, count); signal(SIGUSR1, block); raise(SIGUSR1); raise(SIGURG);
            printf("%d", received);
        }"#,
        // Still blocked in the next image.
        r#"int main(int count, char **words) {
            sigprocmask(SIG_BLOCK, count == 1 ? &urgent : NULL, &none);
            if (count == 1) execl(words[0], words[0], "again", NULL);
            printf("%d", sigismember(&none, SIGURG));
        }"#,
        // Read from a descriptor, while threads come that might swallow it.
        r#"static void *start_another(void *unused) {
            while (!stage) usleep(1000);
            pthread_t other; pthread_create(&other, NULL, idle, NULL);
            return unused;
        }
        int main(void) {
            signal(SIGURG, count); sigprocmask(SIG_BLOCK, &urgent, NULL);
            pthread_create(&thread, NULL, start_another, NULL);
            struct pollfd signals = {signalfd(-1, &urgent, 0), POLLIN};
            stage = 1; pthread_join(thread, NULL); kill(getpid(), SIGURG); usleep(50000);
            printf("%d", poll(&signals, 1, 5000) == 1 && !received && signal(SIGURG, SIG_DFL) == count);
        }"#,
    ];
    for source in cases {
        let rig = rig(source);
        assert_eq!([rig.shell("./app"), rig.shell("$RECORD -- ./app")], ["1", "1"], "{source}");
    }
}

#[test]
fn time_with_the_signal_pending_is_counted_and_labelled() {
    let rig = rig(r#"static void *work(void *unused) {
            pthread_sigmask(SIG_BLOCK, &urgent, NULL); raise(SIGURG); burn(0.4); stage = 1;
            return idle(unused);
        }
        int main(void) { pthread_create(&thread, NULL, work, NULL); while (!stage) usleep(1000); }"#);
    let profile = rig.record("-- ./app");
    assert!(seconds_in(&profile, "[SIGURG blocked]") > 0.3);
    assert!(warnings(&profile).contains("--pid"));
}

#[test]
fn a_thread_that_goes_to_the_tracer_is_counted_once() {
    let rig = rig(r#"int main(void) {
            double start = wall_now();
            pthread_create(&thread, NULL, idle, NULL);
            sigprocmask(SIG_BLOCK, &urgent, NULL); signalfd(-1, &urgent, 0); sleep(1);
            printf("%f", wall_now() - start);
        }"#);
    let elapsed: f64 = rig.shell("$RECORD --mode wall -- ./app").parse().unwrap();
    let paused = seconds_where(&rig.profile(), |stack| stack.contains("[pause]"));
    assert!(paused > 0.8 && paused < elapsed + 0.5, "{paused} of {elapsed}");
}
