//! Ruby stacks from the agent or read from outside, and their place among the native ones.

mod allocations;
mod extension;
pub mod outside;
mod splice;
mod stacks;
mod waits;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{Mode, base_name};
use stackglass_ring::{Header, Record, requests, ruby as kind, settings, spans};

use super::library_kind::LibraryKind;
use super::pending::{Pending, Purpose};
use super::{BlockedThread, Moment, NativeStack, Runtime};
use crate::Options;
use crate::assemble::{FrameNamer, ProfileAssembler};
use crate::collect::stacks::Node;
use crate::event::{SpaceId, ThreadKey, ThreadRef};
use crate::now;
use allocations::Allocations;
use outside::OutsideReader;
use outside::binary::Binary;
use splice::Splicer;
use stacks::{FrameTable, ReadBy, RubyStacks};

/// A thread may have begun this many more waits by the time that its ring is read.
const WAITS_KEPT: usize = 32;

#[derive(Default)]
pub struct Ruby {
    stacks: RubyStacks,
    threads: FxHashMap<ThreadKey, Latest>,
    /// In object mode.
    allocations: Option<Allocations>,
    /// The processes whose agents send stacks.
    with_agent: FxHashSet<u32>,
    /// By pid, for the blocked threads of the other processes.
    readers: FxHashMap<u32, OutsideReader>,
    /// The stacks that were read from outside.
    pending: Pending<(ReadBy, Vec<u8>)>,
}

/// The stacks that a thread's samples and waits may yet ask for.
#[derive(Default)]
struct Latest {
    pid: u32,
    tid: u32,
    sample: Stretch,
    waits: VecDeque<Stretch>,
}

/// A stack as the agent wrote it. Few waits are sampled, so it is interned only when asked for.
#[derive(Default)]
struct Stretch {
    start: u64,
    end: u64,
    stack: Vec<u8>,
}

impl Stretch {
    fn set(&mut self, record: &Record, end: u64) {
        (self.start, self.end) = (record.time, end);
        record.payload.clone_into(&mut self.stack);
    }
}

impl Ruby {
    pub fn new(options: &Options, header: &Header) -> Self {
        let allocations = (options.mode == Mode::Object).then(|| {
            header.object_interval.store(options.object_interval, Relaxed);
            header.settings.fetch_or(settings::OBJECTS, Relaxed);
            Allocations::default()
        });
        Self { allocations, ..Self::default() }
    }

    /// The Ruby stack that the thread had at `time`, if it had one.
    fn current(&mut self, from: ThreadRef, time: u64, blocked: bool) -> Option<u32> {
        let latest = self.threads.get(&from.key)?;
        let covers = |stretch: &&Stretch| (stretch.start..=stretch.end).contains(&time);
        let stretch = match blocked {
            true => latest.waits.iter().rfind(covers),
            false => Some(&latest.sample).filter(covers),
        };
        self.stacks.intern(ReadBy::Agent(from.pid), &stretch?.stack).map(|(stack, _)| stack)
    }

    /// The Ruby stack of a thread that was stopped at `time`: that of its wait, or else that of its
    /// last sample, if it has not waited since.
    fn when_stopped(&mut self, from: ThreadRef, time: u64) -> Option<u32> {
        self.current(from, time, true).or_else(|| {
            let latest = self.threads.get(&from.key)?;
            let sampled = latest.sample.start;
            let has_waited = latest.waits.back().is_some_and(|wait| wait.start > sampled);
            self.current(from, sampled, false).filter(|_| !has_waited)
        })
    }

    fn read_from_outside(&mut self, from: ThreadRef, moment: Moment) -> Option<u32> {
        let (reader, stack) = self.pending.take(from.tid, moment)?;
        self.stacks.intern(reader, &stack).map(|(stack, _)| stack)
    }

    fn latest(&mut self, from: ThreadRef) -> &mut Latest {
        self.with_agent.insert(from.pid);
        let new = || Latest { pid: from.pid, tid: from.tid, ..Latest::default() };
        self.threads.entry(from.key).or_insert_with(new)
    }
}

impl Runtime for Ruby {
    fn take_record(&mut self, from: ThreadRef, record: &Record) {
        match record.kind {
            kind::SAMPLE => self.latest(from).sample.set(record, record.time),
            kind::WAIT => {
                let waits = &mut self.latest(from).waits;
                let oldest = (waits.len() == WAITS_KEPT).then(|| waits.pop_front());
                let mut wait = oldest.flatten().unwrap_or_default();
                wait.set(record, u64::MAX);
                waits.push_back(wait);
            }
            kind::WAIT_END => {
                let start = record.payload.first_chunk().map(|&bytes| u64::from_ne_bytes(bytes));
                let mut waits = self.latest(from).waits.iter_mut().rev();
                if let Some(wait) = waits.find(|wait| Some(wait.start) == start) {
                    wait.end = record.time;
                }
            }
            kind::FRAME => self.stacks.add_name(ReadBy::Agent(from.pid), record.payload),
            kind::TRACED_FRAME => self.stacks.add_name(ReadBy::Tracer(from.pid), record.payload),
            kind::TRACED_SAMPLE | kind::TRACED_CALL => {
                let purpose =
                    if record.kind == kind::TRACED_CALL { Purpose::Call } else { Purpose::Sample };
                let stack = (ReadBy::Tracer(from.pid), record.payload.into());
                self.pending.add(from.tid, purpose, record.time, stack);
            }
            kind::ALLOCATION => {
                if let Some(allocations) = &mut self.allocations
                    && let Some((stack, flags)) =
                        self.stacks.intern(ReadBy::Agent(from.pid), record.payload)
                {
                    allocations.add(from.key, record.time, stack, flags >> kind::COUNT_SHIFT);
                }
            }
            spans::BEGIN | spans::END | requests::REQUEST | requests::REPLY => {
                self.allocations.iter_mut().for_each(|it| it.start_new_rows(from.key));
            }
            _ => {}
        }
    }

    fn read_blocked(&mut self, blocked: &mut BlockedThread) -> Option<&'static str> {
        let ThreadRef { pid, tid, .. } = blocked.thread;
        self.pending.take_wait(tid);
        (!self.with_agent.contains(&pid)).then_some(())?;
        let binary =
            LibraryKind::all_in(blocked.space, blocked.modules).find_map(|it| match it {
                (LibraryKind::Ruby(binary), bias) => Some(binary.moved_by(bias.wrapping_neg())),
                _ => None,
            })?;
        let reader = self.readers.entry(pid).or_insert_with(|| OutsideReader::new(binary));
        let time = now();
        let reading = reader.read(tid, blocked.frames.last()?.sp, time);
        for name in reading.new_names {
            self.stacks.add_name(ReadBy::Recorder(pid), &name);
        }
        self.pending.add(tid, Purpose::Wait, time, (ReadBy::Recorder(pid), reading.stack?));
        None
    }

    /// One frame stands for the whole Ruby stack. It takes the place of the interpreter's frames
    /// when those have their names.
    fn interleave(&mut self, stack: &mut NativeStack) -> Option<Node> {
        let from_outside = self.read_from_outside(stack.thread, stack.moment);
        let id = match stack.moment {
            Moment::Running(time) => self.current(stack.thread, time, false),
            Moment::Blocked(time) => self.current(stack.thread, time, true),
            Moment::Stopped(time) => self.when_stopped(stack.thread, time),
        };
        Some(stack.push_own(Some(stack.unwound.node), id.or(from_outside)?))
    }

    fn namer(&self) -> Box<dyn FrameNamer + '_> {
        Box::new(Splicer::new(self))
    }

    /// Adds the rows of object mode, and corrects those of wall mode.
    fn add_to(&self, assembler: &mut ProfileAssembler) {
        self.allocations.iter().for_each(|it| it.add_to(assembler, Splicer::new(self)));
        for library in &assembler.modules().libraries {
            if let LibraryKind::Ruby(Binary { version: (major, minor), layout: None, .. }) =
                LibraryKind::of(library)
                && self.with_agent.is_empty()
            {
                let (file, known) = (base_name(&library.path), outside::VERSIONS);
                assembler.builder.warn(
                    format!("{file} is Ruby {major}.{minor}, whose methods could not be read, so its native frames are shown."),
                    format!("Ruby {known} show their own methods, and so do later versions that stackglass starts."),
                );
            }
        }
        if assembler.builder.meta.mode == Some(Mode::Wall) {
            waits::name_sleeps(&mut assembler.builder);
            waits::leave_out_timer_threads(&mut assembler.builder);
        }
    }

    fn end_image(&mut self, space: SpaceId) {
        self.readers.remove(&space.pid);
    }

    /// Drops all but what threads that go on will still refer to.
    fn forget(&mut self) {
        self.allocations.iter_mut().for_each(|it| *it = Allocations::default());
        let is_alive = |pid| crate::procfs::is_listed(pid, pid);
        self.threads.retain(|_, it| crate::procfs::is_listed(it.pid, it.tid));
        self.pending.forget_ended_threads();
        self.with_agent.retain(|&pid| is_alive(pid));
        self.readers.retain(|&pid, _| is_alive(pid));
        let waited_on: FxHashSet<FrameTable> = (self.threads.values())
            .filter_map(|it| FrameTable::of(ReadBy::Agent(it.pid), &it.waits.back()?.stack))
            .collect();
        self.stacks.forget(&waited_on, is_alive);
    }
}
