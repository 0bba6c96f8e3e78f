//! Scripted events, with no process behind them, and the profile that they make.

use std::process::Command;

use object::{Object, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;
use stackglass_analysis::model::Profile;
use stackglass_ring::arch::Registers;
use std::os::unix::fs::MetadataExt;

use super::collector::Collector;
use super::recording::Recording;
use crate::arch::unwind::{BP, IP, SP};
use crate::assemble::{ProfileAssembler, SymbolCache};
use crate::event::*;
use crate::unwind::Memory;
use crate::unwind::address_space::{Mapping, MemoryMap};

const MS: u64 = 1_000_000;
/// No process can have this id.
const PID: u32 = 1 << 23;
const SPACE: SpaceId = SpaceId { pid: PID, sampler: Sampler::Agent };
const BASE: u64 = 0x7000_0000_0000;
const GENERATED: u64 = 0x5000_0000;
const STACK: u64 = 0x10_0000;

/// A function's `_at` label is in its body, after a call if it makes one.
const PROGRAM: &str = r"
    .macro function name
    .type \name, @function
    \name: .cfi_startproc
    .endm
    .macro end name
    \name\()_at: nop
    ret
    .cfi_endproc
    .size \name, . - \name
    .endm

    function root
    .cfi_undefined rip
    call by_offset
    end root

    function by_offset
    sub $24, %rsp
    .cfi_def_cfa_offset 32
    call by_pointer
    end by_offset

    function by_pointer
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    sub $32, %rsp
    call leaf
    end by_pointer

    function leaf
    end leaf

    function other_leaf
    end other_leaf
";

/// Words from [`STACK`] upwards, of which those from the second field on have not changed.
struct Words(Vec<u64>, u64);

impl Memory for Words {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.get(address.checked_sub(STACK)? as usize / 8).copied()
    }

    fn unchanged_from(&self) -> u64 {
        self.1
    }
}

struct Script {
    collector: Collector,
    library: tempfile::NamedTempFile,
    labels: FxHashMap<String, u64>,
    /// The offset and the address of the library's code.
    code: (u64, u64),
}

impl Script {
    fn new() -> Self {
        let source = tempfile::Builder::new().suffix(".s").tempfile().unwrap();
        let library = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&source, PROGRAM).unwrap();
        let mut assemble = Command::new("cc");
        assemble.args(["-shared", "-nostdlib", "-o"]).args([library.path(), source.path()]);
        assert!(assemble.status().unwrap().success());
        let bytes = std::fs::read(&library).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let labels =
            file.symbols().map(|it| (it.name().unwrap().into(), BASE + it.address())).collect();
        let code = file.segments().find(|it| it.permissions().executable()).unwrap();
        let mut collector = Collector::default();
        collector.recording = Recording::new(MS, false, false);
        collector.recording.modules.is_replayed = true;
        let mut script =
            Self { collector, library, labels, code: (code.file_range().0, code.address()) };
        script.map(0, true);
        script
    }

    fn map(&mut self, epoch: u32, has_library: bool) {
        let (path, inode) = (self.library.path(), self.library.path().metadata().unwrap().ino());
        let start = BASE + self.code.1;
        let generated = |start| Mapping::of_code(start..start + 4096, 0, 0, String::new());
        let library =
            Mapping::of_code(start..start + 4096, self.code.0, inode, path.display().to_string());
        let mappings =
            vec![generated(GENERATED), if has_library { library } else { generated(start) }];
        self.collector.take(Event::Mapped {
            space: SPACE,
            epoch,
            map: MemoryMap::new(mappings, 0),
        });
    }

    fn start(&mut self, tid: u32, name: &str, time: u64, cpu: u64, startup: u64) -> ThreadRef {
        let (process, sampler) = (Some("app"), Sampler::Agent);
        self.collector.start_thread(ThreadStart {
            pid: PID,
            tid,
            name,
            process,
            sampler,
            time,
            cpu,
            startup,
        })
    }

    fn at(&self, function: &str) -> u64 {
        self.labels[&format!("{function}_at")]
    }

    /// A leaf's return address, and the frames of its callers. The frame pointer is `STACK + 40`.
    fn stack(&self) -> Words {
        let mut words = vec![self.at("by_pointer"), 0, 0, 0, 0];
        words.extend([0, self.at("by_offset"), 0, 0, 0, self.at("root")]);
        Words(words, u64::MAX)
    }

    /// The thread has run since time 0 without a break.
    fn sample(
        &mut self,
        thread: ThreadRef,
        time: u64,
        (epoch, ip): (u32, u64),
        memory: &mut Words,
    ) {
        let mut registers = Registers::default();
        (registers.values[IP], registers.values[SP], registers.values[BP]) =
            (ip, STACK, STACK + 40);
        self.sample_from(thread, time, epoch, StackStart::Running(&registers), memory);
    }

    fn sample_from(
        &mut self,
        thread: ThreadRef,
        time: u64,
        epoch: u32,
        start: StackStart,
        memory: &mut Words,
    ) {
        let (origin, is_timer, is_after_gap) = (Origin::Final, false, false);
        let tick = Tick { time, cpu: time, period: MS, skipped: 0, is_timer, origin, is_after_gap };
        let stack = RawStack { space: SPACE, epoch: Some(epoch), start, memory, refresh: &|_| {} };
        self.collector.take(Event::Sample { thread, tick, stack });
    }

    fn profile(&self) -> Profile {
        let (recording, mut names) = (&self.collector.recording, SymbolCache::default());
        names.update(&recording.modules);
        let mut assembler = ProfileAssembler::new(recording, &names, Vec::new(), 0);
        assembler.add_samples("cpu");
        assembler.finish().with_code()
    }

    /// Each row, as `thread;caller;leaf milliseconds`.
    fn rows(&self) -> Vec<String> {
        let profile = self.profile();
        let row = |row: usize| {
            let frames = profile.stacks.frames(profile.samples.stack[row]);
            let mut names: Vec<_> =
                frames.map(|it| profile.name(profile.locations[it].function)).collect();
            names.push(&profile.strings[profile.threads[profile.samples.thread[row]].name]);
            names.reverse();
            format!("{} {}", names.join(";"), profile.sample_length(row) as f64 / MS as f64)
        };
        (0..profile.samples.stack.len()).map(row).collect()
    }

    /// The stack of one sample of a new thread.
    fn unwound(mut self, ip: u64, mut memory: Words) -> String {
        let thread = self.start(PID, "main", 0, 0, 0);
        self.sample(thread, MS, (0, ip), &mut memory);
        self.rows().concat()
    }
}

#[test]
fn frames_are_followed_by_offset_and_by_frame_pointer() {
    let script = Script::new();
    let (ip, memory) = (script.at("leaf"), script.stack());
    assert_eq!(script.unwound(ip, memory), "main;root;by_offset;by_pointer;leaf 1");
}

#[test]
fn a_stack_that_ends_early_or_leads_nowhere_is_cut() {
    for damage in
        [|words: &mut Vec<u64>| words.truncate(8), |words: &mut Vec<u64>| words[10] = 0x1234]
    {
        let script = Script::new();
        let (ip, mut memory) = (script.at("leaf"), script.stack());
        damage(&mut memory.0);
        assert_eq!(script.unwound(ip, memory), "main;[cut stack];by_offset;by_pointer;leaf 1");
    }
}

#[test]
fn generated_code_is_followed_by_its_frame_pointer() {
    let script = Script::new();
    let memory = script.stack();
    assert_eq!(script.unwound(GENERATED + 5, memory), "main;root;by_offset;[jit] 1");
}

#[test]
fn a_blocked_threads_frame_pointer_is_found_on_its_stack() {
    let mut script = Script::new();
    let thread = script.start(PID, "main", 0, 0, 0);
    // The calling convention aligns a frame pointer, and a leaf's stack pointer lies 8 below that.
    let mut memory = script.stack();
    memory.0.insert(0, 0);
    let start = StackStart::Blocked { ip: script.at("leaf"), sp: STACK + 8 };
    script.sample_from(thread, MS, 0, start, &mut memory);
    assert_eq!(script.rows(), ["main;root;by_offset;by_pointer;leaf 1"]);
}

#[test]
fn the_unchanged_part_of_a_stack_is_not_walked_again() {
    let mut script = Script::new();
    let thread = script.start(PID, "main", 0, 0, 0);
    script.sample(thread, MS, (0, script.at("leaf")), &mut script.stack());
    let mut top = Words(vec![script.at("by_pointer")], STACK + 8);
    script.sample(thread, 2 * MS, (0, script.at("other_leaf")), &mut top);
    assert_eq!(script.rows()[1], "main;root;by_offset;by_pointer;other_leaf 1");
}

#[test]
fn an_address_is_named_by_the_map_of_its_own_epoch() {
    let mut script = Script::new();
    let thread = script.start(PID, "main", 0, 0, 0);
    script.map(1, false);
    for (time, epoch) in [(MS, 0), (2 * MS, 1)] {
        script.sample(thread, time, (epoch, script.at("leaf")), &mut script.stack());
    }
    let rows = script.rows();
    assert!(rows[0].ends_with(";leaf 1") && rows[1].ends_with(";[jit] 1"), "{rows:?}");
}

#[test]
fn all_of_a_threads_clock_is_in_its_rows_and_nothing_after_it_is_gone() {
    let mut script = Script::new();
    let thread = script.start(PID, "main", 2 * MS, 2 * MS, 2 * MS);
    for time in [3 * MS, 4 * MS] {
        script.sample(thread, time, (0, script.at("leaf")), &mut script.stack());
    }
    let end = 4 * MS + MS / 2;
    script.collector.take(Event::ThreadEnding { thread, time: end, cpu: Some(end), routine: None });
    script.collector.take(Event::ThreadGone { thread, time: end });
    script.sample(thread, 9 * MS, (0, script.at("other_leaf")), &mut script.stack());
    let profile = script.profile();
    assert_eq!(profile.samples.costs.columns[0].iter().sum::<f64>(), end as f64);
    assert_eq!(script.rows()[0], "main;[process start] 2");
}

#[test]
fn threads_that_are_gone_and_libraries_that_nothing_maps_are_forgotten() {
    let mut script = Script::new();
    let thread = script.start(PID, "main", 0, 0, 0);
    script.sample(thread, MS, (0, script.at("leaf")), &mut script.stack());
    script.collector.take(Event::ThreadGone { thread, time: MS });
    script.collector.take(Event::ImageEnded { space: SPACE });
    let mut left = Vec::new();
    for cut in [MS, u64::MAX] {
        script.collector.forget(cut);
        let recording = &mut script.collector.recording;
        recording.forget_libraries();
        left.push((
            recording.threads.len(),
            recording.modules.libraries.len(),
            recording.stacks.count(),
        ));
    }
    assert_eq!(left, [(1, 1, 0), (0, 0, 0)]);
}

#[test]
fn the_first_cut_that_is_well_after_its_end_forgets_a_thread() {
    let mut script = Script::new();
    let [ended, living] = [PID + 1, PID].map(|tid| script.start(tid, "main", 0, 0, 0));
    script.collector.take(Event::ThreadGone { thread: ended, time: MS });
    script.collector.forget(u64::MAX);
    script.sample(ended, 2 * MS, (0, script.at("leaf")), &mut script.stack());
    assert!(script.collector.recording.threads.keys().eq([&living.key]));
}
