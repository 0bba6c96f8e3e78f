//! The files of heap profilers.

use stackglass_analysis::view::memory::heap_sentences;

use super::*;

const MASSIF: &str = "\
desc: (none)
cmd: ./app --fast
time_unit: i
#-----------
snapshot=0
#-----------
time=0
mem_heap_B=0
heap_tree=empty
#-----------
snapshot=1
#-----------
time=9
mem_heap_B=1000
mem_heap_extra_B=24
heap_tree=peak
n3: 1000 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n2: 900 0x10: node(int (*)(int)) (app.c:3)
  n0: 600 0x20: read (app.c:7)
  n0: 300 0x30: weigh (app.c:9)
 n0: 91 0x40: ??? (in /lib/libx.so)
 n0: 9 in 2 places, all below massif's threshold (1.00%)
#-----------
snapshot=2
#-----------
time=12
mem_heap_B=40
heap_tree=empty
";

const DHAT: &str = r#"{"dhatFileVersion":2,"mode":"rust-heap","cmd":"app","pid":7,
"pps":[{"tb":90,"tbk":3,"gb":60,"eb":30,"fs":[1,2,3]},{"tb":5,"tbk":1,"gb":0,"eb":0,"fs":[]}],
"ftbl":["[root]","0x1: malloc (in /usr/libexec/valgrind/vgpreload_dhat-amd64-linux.so)",
"0x2: app::load (src/main.rs:12:5)","0x3: app::main (src/main.rs:4:9)"]}
"#;

const HEAPTRACK: &str = "\
v 10400 3
X ./app
I 1000 100
s 4 /app
s 4 main
s 5 app.c
s 6 a step
i 10 1 2 3 5
i 20 1 4 3 2 2 3 7
t 1 0
t 2 0
a 64 1
a a 2
+ 1
- 1
+ 0
+ 0
c a
R 3
+ 1
- 0
c 14
";

const JEMALLOC: &str = "\
heap_v2/1024
  t*: 10: 10240 [0: 0]
  t0: 10: 10240 [0: 0] main@thread
@ 0x5001 0x1011 0x1021
  t*: 10: 10240 [0: 0]
  t0: 10: 10240 [0: 0]

MAPPED_LIBRARIES:
1000-2000 r-xp 00000000 08:01 7 /opt/app
5000-6000 r-xp 00000000 08:01 8 /lib/libjemalloc.so.2
";

const GO: &str = "\
heap profile: 1: 64 [2: 128] @ heap/2
1: 64 [2: 128] @ 0x11 0x21
#\t0x10\tmain.load+0x2e\t/src/app.go:12
#\t0x20\tmain.main+0x1\t\t/src/app.go:4

# runtime.MemStats
";

#[test]
fn massif_shows_its_peak_from_the_callers_down() {
    let profile = open(MASSIF);
    let expected = [
        "0x40 in libx.so 91",
        "[below Massif's threshold] 9",
        "read;node(int (*)(int)) 600",
        "weigh;node(int (*)(int)) 300",
    ];
    assert_eq!(stacks(&profile), expected);
    assert!(lines(&profile).contains(&"node(int (*)(int)) app.c:3 900".into()));
    assert!(profile.meta.warnings.is_empty());
    let grown = open(MASSIF.replace("mem_heap_B=40", "mem_heap_B=4000"));
    assert!(warns(&grown, "The heap reached 4.00 kB"));
}

#[test]
fn dhat_ends_its_stacks_at_the_allocators_caller() {
    let profile = open(DHAT);
    assert_eq!(lines(&profile), ["app::load src/main.rs:12 60"]);
    assert_eq!(stacks_in(&profile, Some("live")), ["app::main;app::load 30"]);
    assert_eq!(stacks_in(&profile, Some("allocated")), ["[no stack] 5", "app::main;app::load 90"]);
    assert!(refusal(DHAT.replace("[1,2,3]", "[1,2,9]")).contains("not in `ftbl`"));
}

#[test]
fn heaptrack_has_lifetimes_and_inlined_frames() {
    let profile = open(HEAPTRACK);
    assert_eq!(stacks(&profile), ["main 200", "main;a step 10"]);
    assert_eq!(stacks_in(&profile, Some("live")), ["main 100", "main;a step 10"]);
    assert_eq!(stacks_in(&profile, Some("temporary")), ["main;a step 1"]);
    assert_eq!(profile.resident_sizes[0].bytes, 3 * 4096);
    assert!(refusal(HEAPTRACK.replace("- 0", "- 7")).contains("line 21"));
    assert!(refusal("v 10400 3\nx 4 /app\n").contains("--interpret"));
}

#[test]
fn heaptrack_names_of_rust_lose_their_hash_and_escapes() {
    let written = "s 3b _$LT$app..Cart$u20$as$u20$app..Sum$GT$::add::h54e137c403fbe38c";
    let profile = open(HEAPTRACK.replace("s 6 a step", written));
    assert_eq!(stacks(&profile), ["main 200", "main;<app::Cart as app::Sum>::add 10"]);
}

#[test]
fn heaptrack_knows_no_time_before_the_first_step_of_its_clock() {
    let profile = open(HEAPTRACK.split("c a").next().unwrap());
    assert_eq!(profile.meta.duration, 0);
    let sentences = heap_sentences(&select(&profile, None));
    assert_eq!(sentences[0].to_string(), "At its peak the heap held 200 B, from app.c:5 in main.");
}

#[test]
fn a_sampled_dump_is_scaled_back() {
    // A block as large as the interval is sampled with the chance 1 - 1/e.
    assert_eq!(stacks(&open(JEMALLOC)), ["app+0x20;app+0x10 16199"]);
    assert_eq!(stacks_in(&open(GO), Some("allocated")), ["main.main;main.load 128"]);
}

#[test]
fn line_ends_and_titles_change_nothing_and_a_cut_never_panics() {
    for text in [MASSIF, DHAT, HEAPTRACK, JEMALLOC, GO] {
        let saved = format!("\u{feff}My run\n\n{text}").replace('\n', "\r\n");
        assert_eq!(stacks(&open(saved)), stacks(&open(text)));
        for profile in (0..text.len()).filter_map(|end| try_open(&text[..end]).ok()) {
            profile.validate().unwrap();
        }
    }
}
