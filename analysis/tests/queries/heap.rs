//! Allocations: their lifetimes, and the levels that queries read from them.

use stackglass_analysis::query::TimeRange;
use stackglass_analysis::view::diff::Comparison;
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::{glass, share};

use super::*;

type Site = (StackId, ThreadId);

/// A scripted heap.
pub struct Heap {
    builder: ProfileBuilder,
    lifetimes: Lifetimes<Site>,
    held: Vec<LiveBlock<Site>>,
}

impl Heap {
    pub fn new() -> Self {
        let mut builder = ProfileBuilder::new(RECORDING);
        builder.meta.mode = Some(Mode::Heap);
        builder.metrics = HeapMetric::ALL.map(HeapMetric::metric).into();
        Self { builder, lifetimes: Lifetimes::new(0), held: Vec::new() }
    }

    fn site(&mut self, frames: &str, pid: u32) -> Site {
        (add_stack(&mut self.builder, frames), self.builder.thread(pid, pid, "app", "app"))
    }

    fn begin(&mut self, site: Site, time: u64, weight: Weight) -> LiveBlock<Site> {
        self.lifetimes.begin(site, AllocationKind::Block, time, weight)
    }

    pub fn allocate(&mut self, frames: &str, time: u64, weight: Weight) -> LiveBlock<Site> {
        let site = self.site(frames, 1);
        self.begin(site, time, weight)
    }

    pub fn keep(&mut self, frames: &str, time: u64, weight: Weight) {
        let block = self.allocate(frames, time, weight);
        self.held.push(block);
    }

    pub fn free(&mut self, block: LiveBlock<Site>, time: u64) {
        self.lifetimes.end(block, time, Fate::Freed);
    }

    pub fn finish(mut self, end: u64) -> Profile {
        self.builder.meta.duration = end;
        self.builder.allocations = self.lifetimes.finish(self.held, end, |site, _| site);
        self.builder.finish()
    }
}

fn query(metric: &str, range: Option<(u64, u64)>) -> Query {
    let range = range.map(|(start, end)| TimeRange { start, end });
    Query { metric: Some(metric.into()), range, ..Query::default() }
}

fn shown(profile: &Profile, metric: &str, range: Option<(u64, u64)>) -> String {
    functions(&select(profile, query(metric, range)))
}

/// `early` lasts from 10 to 50, `spike` from 20 to 30, and `late` from 60 on.
fn phases() -> Profile {
    let mut heap = Heap::new();
    let early = heap.allocate("early", 10, Weight::exact(100));
    let spike = heap.allocate("spike", 20, Weight::exact(500));
    heap.free(spike, 30);
    heap.free(early, 50);
    heap.keep("late", 60, Weight::exact(7));
    heap.finish(100)
}

#[test]
fn a_level_is_read_at_a_moment_and_a_flow_adds_up() {
    let profile = phases();
    assert_eq!(shown(&profile, "peak", None), "early 100/100, spike 500/500");
    assert_eq!(shown(&profile, "peak", Some((35, 100))), "early 100/100");
    assert_eq!(shown(&profile, "live", None), "late 7/7");
    assert_eq!(shown(&profile, "live", Some((0, 40))), "early 100/100");
    assert_eq!(shown(&profile, "live", Some((15, 25))), "spike 500/500");
    assert_eq!(shown(&profile, "allocated", Some((15, 100))), "late 7/7, spike 500/500");
}

#[test]
fn what_an_ended_process_left_is_live_but_no_part_of_a_later_peak() {
    let mut heap = Heap::new();
    for (pid, name, size) in [(1, "first", 30), (2, "second", 40)] {
        let (site, time) = (heap.site(name, pid), u64::from(pid) * 10);
        let block = heap.begin(site, time, Weight::exact(size));
        heap.lifetimes.end(block, time + 5, Fate::Abandoned);
    }
    let profile = heap.finish(100);
    assert_eq!(shown(&profile, "peak", None), "second 40/40");
    assert_eq!(shown(&profile, "live", Some((0, 90))), "first 30/30, second 40/40");
    let first = Query { threads: vec!["1".into()], ..query("peak", None) };
    assert_eq!(functions(&select(&profile, first)), "first 30/30");
}

#[test]
fn a_long_run_keeps_few_rows_and_its_exact_figures() {
    const ROUNDS: u64 = 250_000;
    let mut heap = Heap::new();
    let (churn, spike) = (heap.site("churn", 1), heap.site("spike", 1));
    let mut previous = heap.begin(churn, 0, Weight::exact(10));
    for round in 1..=ROUNDS {
        let next = heap.begin(churn, round * 100, Weight::exact(10));
        heap.free(std::mem::replace(&mut previous, next), round * 100 + 10);
        if round == 77_777 {
            let block = heap.begin(spike, round * 100 + 20, Weight::exact(999));
            heap.lifetimes.end_temporary(block, round * 100 + 21);
        }
    }
    heap.held.push(previous);
    let profile = heap.finish(ROUNDS * 200);
    assert!(profile.allocations.len() < 100_000, "{}", profile.allocations.len());
    assert_eq!(shown(&profile, "peak", None), "churn 10/10, spike 999/999");
    assert_eq!(shown(&profile, "live", Some((0, 1_234_567))), "churn 10/10");
    assert_eq!(shown(&profile, "allocations", None), "churn 250001/250001, spike 1/1");
    assert_eq!(shown(&profile, "temporary", None), "spike 1/1");
}

#[test]
fn one_sample_of_a_tight_loop_is_not_the_peak() {
    let mut heap = Heap::new();
    let table = heap.allocate("table", 10, Weight::sampled(100_000, 1000));
    heap.free(table, 20);
    let brief = heap.allocate("loop", 30, Weight::sampled(100, 4_000_000));
    heap.free(brief, 31);
    let profile = heap.finish(100);
    assert_eq!(shown(&profile, "peak", None), "table 100000/100000");
    assert_eq!(select(&profile, query("peak", None)).uncertainty(), None);
    let margin = select(&profile, query("allocated", None)).uncertainty().unwrap().margin();
    assert!((margin / 8e6 - 1.0).abs() < 0.001, "{margin}");
}

#[test]
fn a_file_and_a_shared_selection_keep_the_figures() {
    let mut profile = phases();
    let thread = ThreadId::at(0);
    profile.resident_sizes.push(ResidentSize { thread, time: 4, bytes: 4096 });
    profile.holds.push(Hold { waiter: thread, holder: thread, stack: None, start: 1, duration: 2 });
    let mut bytes = Vec::new();
    glass::write(&profile, &mut bytes).unwrap();
    assert_eq!(glass::read(&bytes[..]).unwrap(), profile);

    let range = Some((15, 25));
    let selection = select(&profile, query("live", range));
    let part = share::without(&selection, &[Part::Unselected], &mut []).unwrap().profile;
    for metric in ["peak", "live", "allocated"] {
        let expected = shown(&profile, metric, range);
        assert_eq!([shown(&part, metric, range), shown(&part, metric, None)], [&*expected; 2]);
    }
}

#[test]
fn the_files_of_a_series_count_a_block_once() {
    let mut first = Heap::new();
    first.keep("kept", 10, Weight::exact(100));
    let mut kept = first.held[0];
    let mut second = Heap { lifetimes: Lifetimes::new(100), ..Heap::new() };
    kept.site = second.site("kept", 1);
    second.lifetimes.carry_over(&mut kept);
    second.held.push(kept);
    second.keep("new", 150, Weight::exact(5));
    let mut parts = [first.finish(100), second.finish(200)];
    parts[1].meta.duration = 100;
    (parts[0].meta.started, parts[1].meta.started) = (Some(1000), Some(1100));
    assert_eq!(shown(&parts[1], "allocated", None), "new 5/5");
    let whole = Profile::merge(parts.into()).unwrap();
    for metric in ["peak", "live", "allocated"] {
        assert_eq!(shown(&whole, metric, None), "kept 100/100, new 5/5", "{metric}");
    }
    assert_eq!(shown(&whole, "live", Some((50, 200))), "new 5/5");
}

fn said(profile: &Profile, query: Query) -> String {
    let sentences = overview(&select(profile, query)).sentences;
    sentences.iter().map(|sentence| format!("{sentence}\n")).collect()
}

#[test]
fn the_overview_tells_a_leak_from_what_was_set_up_once() {
    let leaking = |times: &[u64]| {
        let mut heap = Heap::new();
        for time in 1..=100 {
            if times.contains(&time) {
                heap.keep("main;remember@6", time * MS, Weight::exact(1000));
            }
            let block = heap.allocate("main;parse@9", time * MS + 1, Weight::exact(10));
            heap.lifetimes.end_temporary(block, time * MS + 2);
        }
        heap.finish(101 * MS)
    };
    let steady = leaking(&Vec::from_iter((1..=100).step_by(2)));
    assert_eq!(
        said(&steady, query("live", None)),
        "50.0 kB had not been freed by the end, from app.c:6 in remember, and it grew steadily.\n\
         At its peak, at 99.0 ms, the heap held 50.0 kB, from app.c:6 in remember.\n\
         There were 150 allocations, 66.7% of that from app.c:9 in parse, where 100% were temporary.\n"
    );
    assert!(
        said(&leaking(&[1, 2, 3]), query("live", None)).contains("added nothing after 3.00 ms")
    );
    assert_eq!(
        said(&steady, query("peak", Some((10 * MS, 10 * MS + 1)))),
        "At 10.0 ms the heap held 5.00 kB, from app.c:6 in remember.\n"
    );
}

#[test]
fn an_estimate_is_given_with_its_error() {
    let mut heap = Heap::new();
    for time in 0..100 {
        heap.keep("main;remember@6", time, Weight::sampled(10, 10_000));
    }
    heap.keep("main;load@3", 100, Weight::sampled(1_000_000, 10_000));
    let profile = heap.finish(MS);
    assert!(said(&profile, query("live", None)).starts_with("2.00 MB (±200 kB) "));
    let selection = select(&profile, query("live", None));
    let margins = |name| {
        let function = profile.functions.ids().find(|&id| profile.name(id) == name).unwrap();
        selection.uncertainty_in(function).unwrap().map(|it| (it.margin() / 1e3).round())
    };
    assert_eq!(["main", "remember", "load"].map(margins), [[0.0, 200.0], [200.0; 2], [0.0; 2]]);
    // Half of the bytes may carry all of the error.
    assert_eq!((selection.uncertainty_behind(1e6).unwrap().margin() / 1e3).round(), 200.0);
}

#[test]
fn two_sampled_heaps_differ_only_by_more_than_their_error() {
    let of_samples = |count| {
        let mut heap = Heap::new();
        (0..count).for_each(|time| heap.keep("main", time, Weight::sampled(10, 10_000)));
        select(&heap.finish(MS), query("live", None))
    };
    let is_noise = |after| {
        Comparison::new(&of_samples(100), &of_samples(after), false).unwrap().total().is_noise
    };
    assert!(is_noise(115) && !is_noise(160));
}

#[test]
fn only_a_resident_size_that_keeps_growing_points_to_heap_mode() {
    let points_to_heap_mode = |megabytes: fn(u64) -> u64| {
        let mut builder = timed("main 1000");
        builder.meta.duration = 1000 * MS;
        for step in 0..100 {
            let (time, bytes) = (step * 10 * MS, megabytes(step) * 1_000_000);
            builder.resident_sizes.push(ResidentSize { thread: ThreadId::at(0), time, bytes });
        }
        said(&builder.finish(), Query::default()).contains("--mode heap")
    };
    assert!(points_to_heap_mode(|step| 10 + step));
    assert!(!points_to_heap_mode(|step| 10 + step.min(40) * 5));
    assert!(!points_to_heap_mode(|step| 10 + step % 20 * 5));
    assert!(!points_to_heap_mode(|step| 10 + step / 20));
}

#[test]
fn a_growing_process_is_pointed_to_heap_mode_only_where_that_works() {
    let advises_heap_mode = |function: &str, library: &str| {
        let mut builder = ProfileBuilder::new("test");
        builder.metric("cpu", Unit::Nanoseconds);
        builder.meta.duration = 1_000_000_000;
        let (thread, library) = (builder.thread(1, 1, "", "app"), builder.library(library, &[]));
        let function =
            Function { library: Some(library), ..Function::named(builder.string(function)) };
        let function = builder.function(function);
        let location = builder.location(Location::of(function));
        let stack = builder.stack(None, location);
        builder.sample(stack, thread, Some(0), &[1e9]);
        builder.resident_sizes.extend((0..10).map(|step| ResidentSize {
            thread,
            time: step * 100_000_000,
            bytes: (step + 1) * 20_000_000,
        }));
        let said = said(&builder.finish(), Query::default());
        assert!(said.contains("The resident size of app kept growing, to 200 MB"), "{said}");
        said.contains("--mode heap")
    };
    assert!(advises_heap_mode("__libc_start_main", "/lib/libc.so.6"));
    assert!(!advises_heap_mode("__libc_start_main", "/opt/app"));
    assert!(!advises_heap_mode("runtime.main", "/opt/app"));
    assert!(!advises_heap_mode("malloc", "/lib/ld-musl-x86_64.so.1"));
}
