//! The traced calls of a recording, before their stacks have names.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Id, IoCall, StrId, ThreadId};

use super::pauses::CUT_MARK;
use super::stacks::Node;
use crate::assemble::ProfileAssembler;
use crate::io::{Call, syscalls};

#[derive(Default)]
pub struct Log {
    entries: Vec<Entry>,
    targets: FxHashMap<Box<str>, StrId>,
    callers: Vec<Caller>,
    /// By thread id, the latest of `callers`.
    latest: FxHashMap<u32, u32>,
}

struct Entry {
    start: u64,
    duration: u64,
    result: i64,
    /// No call moves more than 2 GiB.
    bytes: u32,
    number: u16,
    is_cut: bool,
    caller: u32,
    stack: Node,
    target: Option<StrId>,
}

/// A thread in one image of its process.
struct Caller {
    pid: u32,
    tid: u32,
    name: String,
    process: String,
}

impl Log {
    pub fn start_thread(&mut self, pid: u32, tid: u32, name: &str) {
        let first = self.latest.get(&pid).filter(|_| pid != tid);
        let process = first.map_or(name, |&first| &self.callers[first as usize].process).into();
        self.latest.insert(tid, self.callers.len() as u32);
        self.callers.push(Caller { pid, tid, name: name.into(), process });
    }

    pub fn rename_thread(&mut self, tid: u32, name: &str) {
        if let Some(&caller) = self.latest.get(&tid) {
            self.callers[caller as usize].name = name.into();
        }
    }

    /// `recorded` is the part of the call that lies inside the recording.
    pub fn add(&mut self, tid: u32, call: &Call, recorded: Range<u64>, stack: Node) {
        let Some(&caller) = self.latest.get(&tid) else { return };
        let next = StrId::at(self.targets.len());
        let target = call.target.map(|target| match self.targets.get(target) {
            Some(&known) => known,
            None => *self.targets.entry(target.into()).or_insert(next),
        });
        let (start, duration, result) =
            (recorded.start, recorded.end - recorded.start, call.result);
        let (bytes, number) = (call.bytes.try_into().unwrap_or(u32::MAX), call.number as u16);
        let is_cut = call.is_unfinished || duration < call.duration;
        self.entries.push(Entry {
            start,
            duration,
            result,
            bytes,
            number,
            is_cut,
            caller,
            stack,
            target,
        });
    }

    pub fn add_to(&self, assembler: &mut ProfileAssembler) {
        /// The stops at this many calls take some tens of milliseconds.
        const NOTICEABLE: usize = 1000;
        if self.entries.len() >= NOTICEABLE {
            assembler.builder.warn(
                "--io stops the program at each call, which adds to its kernel time and to every call's duration.",
                "Take proportions of time from a recording without it.",
            );
        }
        let mut targets = vec![None; self.targets.len()];
        for (target, id) in &self.targets {
            targets[id.index()] = Some(assembler.builder.target_named(target));
        }
        let mut sampled = FxHashMap::<u32, Vec<ThreadId>>::default();
        for (id, thread) in assembler.builder.threads.entries() {
            sampled.entry(thread.tid).or_default().push(id);
        }
        let (mut threads, mut names) = (vec![None; self.callers.len()], FxHashMap::default());
        assembler.builder.io_calls.reserve_exact(self.entries.len());
        for entry in &self.entries {
            let name = || match syscalls::name(entry.number.into()) {
                name if entry.is_cut => format!("{name}{CUT_MARK}"),
                name => name.into(),
            };
            let thread = || self.thread(entry.caller, &sampled, assembler);
            let call = IoCall {
                thread: *threads[entry.caller as usize].get_or_insert_with(thread),
                call: *names
                    .entry((entry.number, entry.is_cut))
                    .or_insert_with(|| assembler.builder.string(&name())),
                target: entry.target.and_then(|target| targets[target.index()]),
                stack: Some(assembler.stack_at(entry.stack, entry.start)),
                start: assembler.time(entry.start),
                duration: entry.duration,
                bytes: entry.bytes.into(),
                result: entry.result,
            };
            assembler.builder.io_calls.push(call);
        }
    }

    /// An agent tells of its threads at its own pace, and may have seen them under other names.
    fn thread(
        &self,
        caller: u32,
        sampled: &FxHashMap<u32, Vec<ThreadId>>,
        assembler: &mut ProfileAssembler,
    ) -> ThreadId {
        let Caller { pid, tid, name, process } = &self.callers[caller as usize];
        let builder = &mut assembler.builder;
        let images = sampled.get(tid).map_or(&[][..], Vec::as_slice);
        let is_same_program = |id: &&ThreadId| {
            let thread = builder.threads[**id];
            builder.strings[thread.process] == *process || builder.strings[thread.name] == *name
        };
        let same =
            images.iter().rfind(is_same_program).or(images.last().filter(|_| pid != tid)).copied();
        same.unwrap_or_else(|| builder.thread(*pid, *tid, name, process))
    }

    /// The thread's calls have all been added.
    pub fn end_thread(&mut self, tid: u32) {
        self.latest.remove(&tid);
    }

    /// Drops the calls, and the threads that have ended.
    pub fn forget(&mut self) {
        (self.entries, self.targets) = Default::default();
        let mut earlier: Vec<_> = std::mem::take(&mut self.callers).into_iter().map(Some).collect();
        for caller in self.latest.values_mut() {
            let index = std::mem::replace(caller, self.callers.len() as u32);
            self.callers.extend(earlier[index as usize].take());
        }
    }
}
