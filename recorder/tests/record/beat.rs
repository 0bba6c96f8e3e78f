//! Shares are right where perf events are refused, or are shown as unknown.

use crate::rig::{Rig, STACKGLASS, seconds_in, seconds_where, warnings};

/// Wakes 50 times a second and runs four steps of 1.25 ms. It prints each one's CPU time.
const FRAMES: &str = r#"static double start, spent[4];
#define STEP(name, index) FRAME void name(void) { \
    double cpu = cpu_now(); \
    while (wall_now() < start + (index + 1) * 0.00125) spin(2000); \
    spent[index] += cpu_now() - cpu; }
STEP(input, 0) STEP(physics, 1) STEP(draw, 2) STEP(sound, 3)
int main(void) {
    for (start = wall_now(); spent[0] + spent[1] + spent[2] + spent[3] < SECONDS;) {
        while (start < wall_now()) start += 0.02;
        struct timespec wake = {start, (start - (long)start) * 1e9};
        MUST(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL) == 0);
        input(); physics(); draw(); sound();
    }
    printf("%f %f %f %f", spent[0], spent[1], spent[2], spent[3]);
}"#;
const STEPS: [&str; 4] = ["input", "physics", "draw", "sound"];

#[test]
fn work_in_step_with_the_tick_has_its_shares() {
    let rig = Rig::new().with_refusers();
    for flags in ["", "-static"] {
        rig.compile("app", FRAMES, &format!("-DSECONDS=1 {flags}"));
        let printed = rig.shell("./refuse_perf $RECORD -- ./app");
        let profile = rig.profile();
        for (step, spent) in STEPS.iter().zip(printed.split(' ')) {
            let (spent, seen) =
                (spent.parse::<f64>().unwrap(), seconds_in(&profile, &format!("main;{step}")));
            // The tick alone gives each step 0 or 1 s.
            assert!((seen - spent).abs() < 0.15, "{flags} {step}: {seen} s for {spent} s");
        }
    }
}

#[test]
fn without_a_beat_the_split_is_unknown_and_the_total_is_kept() {
    let rig = Rig::new().with_refusers();
    rig.compile("app", FRAMES, "-DSECONDS=0.3");
    rig.shell("./refuse_both $RECORD -- ./app");
    let profile = rig.profile();
    assert!(seconds_where(&profile, |stack| stack.starts_with("[unknown")) > 0.28);
    assert!(warnings(&profile).contains("--tick-only"));
    let exported = rig.shell(&format!("{STACKGLASS} export profile.glass --format folded -o -"));
    assert!(STEPS.iter().all(|step| !exported.contains(step)), "{exported}");
}

#[test]
fn the_ticks_samples_are_kept_on_request() {
    let rig = Rig::with_program("BURNER(work) int main(void) { work(0.3); }").with_refusers();
    rig.shell("./refuse_both $RECORD --tick-only -- ./app");
    assert!(seconds_in(&rig.profile(), "main;work") > 0.25);
    assert!(warnings(&rig.profile()).contains("misjudged"));
}

#[test]
fn frequent_system_calls_do_not_take_the_time_of_the_code_between_them() {
    let rig = Rig::with_program(
        "FRAME void compute(void) { spin(3000); } FRAME void ask(void) { getppid(); NO_TAIL_CALL(); }
        int main(void) { while (cpu_now() < 1.5) for (int i = 0; i < 1000; i++) compute(), ask(); }",
    );
    let rig = rig.with_refusers();
    let in_compute = |flags| {
        rig.shell(&format!("./refuse_perf $RECORD {flags} -- ./app"));
        seconds_in(&rig.profile(), "main;compute")
    };
    let (by_tick, by_default) = (in_compute("--tick-only"), in_compute(""));
    assert!((by_default - by_tick).abs() < 0.25, "{by_default} s, and {by_tick} s by the tick");
    let profile = rig.profile();
    let samples: f64 = profile.samples.costs.columns[1].iter().sum();
    assert!(samples > 1000.0 || warnings(&profile).contains("Hz of the 1000"), "{samples} samples");
}

#[test]
fn a_program_can_still_trace_its_children_and_check_for_leaks() {
    let rig = Rig::with_program("BURNER(work) int main(void) { work(0.02); }").with_refusers();
    rig.compile("checked", "BURNER(work) int main(void) { work(0.02); }", "-fsanitize=leak");
    let script = "for run in $(seq 15); do strace -f -o /dev/null ./app && setarch -R ./checked || exit; done";
    if rig.allows("strace -o /dev/null ./app && setarch -R ./checked") {
        rig.shell(&format!("./refuse_perf $RECORD -F 4000 -- sh -c '{script}'"));
    }
}
