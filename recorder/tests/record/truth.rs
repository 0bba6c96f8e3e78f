//! The program sees what it would see alone, and the profile says what happened.

use crate::rig::{Rig, seconds_in, seconds_where, warnings};

#[test]
fn the_environment_and_the_descriptors_are_the_programs_own() {
    let rig = Rig::new();
    let look = r#"sh -c 'env | sort; ls /proc/self/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status; ulimit -n'"#;
    for preload in ["", "LD_PRELOAD=libm.so.6"] {
        assert_eq!(
            rig.shell(&format!("{preload} $RECORD -- {look}")),
            rig.shell(&format!("{preload} {look}"))
        );
    }
}

#[test]
fn the_total_agrees_with_the_cpu_clock_with_and_without_perf_events() {
    let rig = Rig::with_program(r#"int main(void) { burn(0.4); printf("%f", cpu_now()); }"#)
        .with_refusers();
    for prefix in ["", "./refuse_perf"] {
        let clock: f64 = rig.shell(&format!("{prefix} $RECORD -F 10000 -- ./app")).parse().unwrap();
        let total = seconds_where(&rig.profile(), |_| true);
        assert!((total / clock - 1.0).abs() < 0.05, "{total} against {clock}");
    }
    let said = warnings(&rig.profile());
    assert!(
        said.contains("Hz of the 10000 asked for") && said.contains("refuses perf events"),
        "{said}"
    );
}

#[test]
fn kernel_time_is_a_leaf_on_the_calling_stack() {
    let rig = Rig::with_program(
        r#"static char buffer[1 << 20];
        FRAME void reads(int file) { while (cpu_now() < 0.4) MUST(read(file, buffer, sizeof buffer) == sizeof buffer); }
        int main(void) { reads(fileno(fopen("/dev/zero", "r"))); return 0; }"#,
    );
    let in_kernel = |stack: &str| stack.contains("main;reads;") && stack.ends_with(";[kernel]");
    assert!(seconds_where(&rig.record("-- ./app"), in_kernel) > 0.3);
}

#[test]
fn waits_are_named_by_their_call_and_target_and_threads_by_their_names() {
    let rig = Rig::with_program(
        r#"static int ends[2];
        void *writer(void *unused) {
            pthread_setname_np(pthread_self(), "the-writer");
            sleep(1); write(ends[1], "x", 1); sleep(1);
            return unused;
        }
        int main(void) {
            pthread_t thread; char byte;
            pipe(ends); pthread_create(&thread, NULL, writer, NULL);
            read(ends[0], &byte, 1); pthread_join(thread, NULL);
        }"#,
    );
    let profile = rig.record("--mode wall -- ./app");
    for wait in ["read;[read] pipe:[", "[futex] at 0x", "[clock_nanosleep]"] {
        assert!(seconds_in(&profile, wait) > 0.3, "{wait}");
    }
    let names =
        profile.threads.iter().map(|it| (&profile.strings[it.process], &profile.strings[it.name]));
    assert_eq!(names.collect::<Vec<_>>(), [("app", "app"), ("app", "the-writer")]);
}

#[test]
fn a_thread_that_libc_made_is_counted() {
    let rig = Rig::with_program(
        r#"static volatile int is_done;
        void on_timer(union sigval unused) { burn(1); is_done = 1; }
        int main(void) {
            timer_t timer;
            timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer}, &timer);
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
            while (!is_done) usleep(10000);
        }"#,
    );
    assert!(seconds_in(&rig.record("-- ./app"), "[thread that cannot be sampled]") > 0.2);
}

#[test]
fn a_program_that_scribbles_on_the_rings_does_not_stop_the_recorder() {
    let rig = Rig::with_program(
        r#"BURNER(work)
        int main(void) {
            char line[400]; unsigned char *start, *end; unsigned state = 1;
            work(0.1);
            FILE *maps = fopen("/proc/self/maps", "r");
            while (fgets(line, sizeof line, maps))
                if (strstr(line, "stackglass-rings") && sscanf(line, "%p-%p", &start, &end) == 2 && end - start == 2 << 20)
                    for (int round = 0; round < 100; round++, burn(0.002))
                        for (int i = 0; i < 2000; i++) state = state * 1664525 + 1013904223, start[(state >> 8) % 200000] = state >> 24;
            emit("done");
        }"#,
    );
    assert_eq!(rig.shell("$RECORD -- ./app"), "done");
    rig.profile().validate().unwrap();
}

#[test]
fn real_programs_stacks_reach_their_entry_points() {
    let rig = Rig::new();
    let python = "python3 -c 'import json\nfor _ in range(400): json.loads(json.dumps(sorted(map(str, range(5000)))))'";
    let sqlite = "sqlite3 :memory: 'with recursive n(i) as (select 1 union all select i + 1 from n limit 700000) \
        select count(distinct hex(i * 7919 % 10007)) from n'";
    for command in [python, sqlite] {
        let profile = rig.record(&format!("-- {command}"));
        let cut = seconds_in(&profile, "[cut stack]") / seconds_where(&profile, |_| true);
        assert!(cut < 0.02, "{cut} of {command}");
    }
}

#[test]
fn the_tracers_stops_are_not_the_programs_waiting() {
    let rig = Rig::with_program(
        "FRAME void ask(void) { for (int i = 0; i < 5000; i++) close(-1), spin(5000); }
        FRAME void rest(void) { usleep(200000); NO_TAIL_CALL(); }
        int main(void) { ask(); rest(); }",
    );
    rig.shell("$RECORD --mode wall --io -- ./app");
    let profile = rig.profile();
    let in_ask = |leaf: &str| {
        seconds_where(&profile, |stack| stack.contains("main;ask") && stack.ends_with(leaf))
    };
    assert!(in_ask("[stopped by the recorder]") > 0.0);
    assert!(in_ask("[blocked]") + in_ask("[close]") < 0.02);
    assert!(seconds_in(&profile, "main;rest") > 0.19);
}
