//! Runs generated scenarios alone and recorded, and compares all that they observe.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::rig::{Rig, STACKGLASS};

/// `make test-full` sets `SCENARIOS` to many more.
const USUAL_COUNT: u64 = 18;
/// What comes before `record`, its flags, and the program.
const SAMPLERS: [(&str, &str, &str); 7] = [
    ("", "", "dynamic"),
    ("./refuse_perf", "", "dynamic"),
    ("", "", "static"),
    ("", "--sampler signal", "static"),
    ("./refuse_perf", "", "static"),
    ("", "--io", "dynamic"),
    ("./refuse_perf", "--mode wall -F 4000", "dynamic"),
];
/// How the program, or the recorder in its place, is started.
const SURROUNDINGS: [&str; 5] = [
    "env -i Z=1 A=2",
    "env -i --ignore-signal=PIPE,HUP,INT B=1",
    "env -i --block-signal=USR2,TERM LD_PRELOAD=libm.so.6 A=1",
    "<&- env -i",
    "7</dev/null env -i prlimit --nofile=200:300",
];

fn step(random: &mut SmallRng) -> String {
    let signal =
        [libc::SIGUSR1, libc::SIGURG, libc::SIGPROF, libc::SIGWINCH].choose(random).unwrap();
    match random.random_range(0..20) {
        0..4 => format!("wait={}", random.random_range(0..8)),
        4..7 => format!("move={}", random.random_range(0..10)),
        7..9 => format!("handle={signal} raise={signal}"),
        9 => format!("block={signal} work state unblock={signal}"),
        10 => format!("handle={signal} block={signal} raise={signal} work state unblock={signal}"),
        11 => format!("ignore={signal} raise={signal}"),
        12 => ["files=100", "memory=1024", "close=0"].choose(random).unwrap().to_string(),
        13 => "work state".into(),
        _ => ["exec", "spawn", "fork", "thread", "system"].choose(random).unwrap().to_string(),
    }
}

fn rig() -> Rig {
    let rig = Rig::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/scenario.c");
    let compile = format!("gcc -O1 -g -pthread -I\"$SRC\" '{source}'");
    rig.shell(&format!("{compile} -o dynamic && {compile} -static -o static"));
    rig.with_refusers()
}

#[track_caller]
fn compare(
    rig: &Rig,
    surroundings: &str,
    (prefix, flags, program): (&str, &str, &str),
    steps: &str,
) {
    let observe = |recorder: &str| {
        let line =
            format!("{surroundings} {prefix} {recorder} ./{program} {steps}; echo status $?");
        rig.run(&line).1
    };
    let (alone, recorded) = (observe(""), observe(&format!("{STACKGLASS} record {flags} --")));
    let difference = alone.lines().zip(recorded.lines()).find(|(one, other)| one != other);
    assert!(
        alone == recorded,
        "{surroundings} {prefix} record {flags} -- {program} {steps}: {difference:?}"
    );
    assert!(alone.contains("page size") || alone.contains("\nexit=7\n"), "{steps}: {alone}");
}

#[test]
fn generated_scenarios_go_as_they_do_alone() {
    let rig = rig();
    let count = std::env::var("SCENARIOS").map_or(USUAL_COUNT, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut steps: Vec<String> = (0..8).map(|_| step(&mut random)).collect();
        steps.extend(random.random_bool(0.2).then(|| "exit=7".into()));
        let sampler = SAMPLERS[seed as usize % SAMPLERS.len()];
        compare(&rig, SURROUNDINGS.choose(&mut random).unwrap(), sampler, &steps.join(" "));
    }
}

#[test]
fn every_wait_and_transfer_ends_as_it_does_alone() {
    let rig = rig();
    let waits = (0..8).map(|kind| format!("wait={kind}"));
    let steps: Vec<String> = waits.chain((0..10).map(|kind| format!("move={kind}"))).collect();
    for sampler in SAMPLERS {
        compare(&rig, "env -i", sampler, &steps.join(" "));
    }
}

#[test]
fn a_program_inherits_that_the_agents_signal_is_ignored() {
    let steps = format!("ignore={} spawn work exec work memory=1024 thread spawn", libc::SIGURG);
    compare(&rig(), "env -i", SAMPLERS[0], &steps);
}
