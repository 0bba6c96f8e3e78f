//! Reads the rings of all agents, and frees those whose writers are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackglass_ring::{Records, kind, role, state};

use super::call_tables;
use super::perf_clocks::{self, PerfClocks};
use super::ring_file::RingFile;
use super::thread_ring::{RingOwner, ThreadRing, send_maps, space_of};
use crate::event::{Event, EventSink, Sampler};
use crate::now;
use crate::procfs::{SchedStat, is_running};
use crate::sources::ptrace::client::TracerClient;

pub struct RingReader {
    pub shared: Arc<RingFile>,
    pub perf_clocks: PerfClocks,
    /// By slot number.
    images: BTreeMap<usize, Image>,
    bytes: Vec<u8>,
    /// When it was last checked which processes still run.
    last_check: u64,
    period: u64,
    is_wall: bool,
}

/// A process between one `exec` and the next.
#[derive(Default)]
struct Image {
    pid: u32,
    /// When it was last known to be running, or else when it was found.
    alive: u64,
    /// When it was last known to be running, or else 0.
    checked: u64,
    is_over: bool,
    /// The process runs on, but has asked to be recorded no longer.
    has_left: bool,
    threads: BTreeMap<usize, ThreadRing>,
    /// The slots that hold tables of counted calls.
    tables: BTreeSet<usize>,
}

impl RingReader {
    pub fn new(shared: RingFile, period: u64, is_wall: bool) -> io::Result<Self> {
        let shared = Arc::new(shared);
        let perf_clocks = PerfClocks::start(&shared, period)?;
        Ok(Self {
            shared,
            perf_clocks,
            images: BTreeMap::new(),
            bytes: Vec::new(),
            last_check: 0,
            period,
            is_wall,
        })
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.images.values().map(|image| image.pid)
    }

    /// Each process, with the ids of the threads that have a ring.
    pub fn threads(&self) -> impl Iterator<Item = (u32, BTreeSet<u32>)> {
        let tid = |&number: &usize| self.shared.slot(number).tid.load(Relaxed);
        let images = self.images.values().filter(|image| !image.has_left);
        images.map(move |image| (image.pid, image.threads.keys().map(tid).collect()))
    }

    /// Has the tracer take on the processes whose agents ask for that.
    pub fn answer_requests(&mut self, sink: &mut dyn EventSink, tracer: &mut TracerClient) {
        let shared = self.shared.clone();
        for (number, slot) in shared.published() {
            let (role, pid) = (slot.role.load(Relaxed), slot.pid.load(Relaxed));
            if ![role::TRACE, role::TRACE_CHILD, role::HAND_OVER].contains(&role) {
                continue;
            }
            if slot.state.load(Acquire) == state::ENDED {
                self.perf_clocks.free(number);
            } else if slot.answered.load(Relaxed) == 0 {
                if role == role::HAND_OVER {
                    self.hand_over(pid, sink);
                }
                match role {
                    role::TRACE_CHILD => {
                        tracer.await_child(pid, slot.tid.load(Relaxed), &shared, sink)
                    }
                    _ => tracer.take_on(pid, &shared, sink),
                }
                perf_clocks::answer(slot);
            }
        }
    }

    /// Ends a process's threads here, since the tracer accounts for them from now on. Their slots
    /// stay taken: a handler may still be writing.
    fn hand_over(&mut self, pid: u32, sink: &mut dyn EventSink) {
        self.drain(sink);
        for image in self.images.values_mut().filter(|image| image.pid == pid) {
            for (&thread, reader) in &mut image.threads {
                self.perf_clocks.silence(thread);
                reader.close(now(), sink);
            }
        }
    }

    pub fn drain(&mut self, sink: &mut dyn EventSink) {
        /// How often to check for processes that died without a word.
        const CHECK_PERIOD: u64 = 50_000_000;
        let time = now();
        if time - self.last_check > CHECK_PERIOD || self.is_wall && self.images.len() <= 4 {
            self.last_check = time;
        }
        // Addresses mean one thing to a pid at a time, so each image ends before its successor.
        loop {
            if self.last_check == time {
                self.discover(sink, time);
                self.check_processes(time);
            }
            // Whatever an image that is over has published can be found now.
            let has_successor = self.discover(sink, time);
            let numbers: Vec<_> = self.images.keys().copied().collect();
            for number in numbers {
                self.drain_image(number, sink);
            }
            if !has_successor {
                break;
            }
        }
        if let time @ 1.. = self.shared.header().lost_free.swap(0, Relaxed) {
            sink.take(Event::FreeLost { time: time.min(now()) });
        }
        if self.last_check == time {
            sink.take(Event::ReadUntil { time });
        }
    }

    /// Finds which images are over, of those that have not been checked at `time` already.
    fn check_processes(&mut self, time: u64) {
        for image in self.images.values_mut().filter(|image| image.checked < time) {
            image.is_over = image.is_over || !is_running(image.pid);
            if !image.is_over {
                (image.alive, image.checked) = (time, time);
            }
        }
    }

    /// Has the next [`drain`](Self::drain) look for processes that have died.
    pub fn check_processes_soon(&mut self) {
        self.last_check = 0;
    }

    /// Notes new slots. Returns whether some have to wait for an earlier image of their process.
    fn discover(&mut self, sink: &mut dyn EventSink, time: u64) -> bool {
        let is_new = |number, slot: &stackglass_ring::Slot| {
            slot.role.load(Relaxed) == role::PROCESS && !self.images.contains_key(&number)
        };
        let mut new: Vec<_> =
            self.shared.published().filter(|&(number, slot)| is_new(number, slot)).collect();
        new.sort_by_key(|(_, slot)| slot.born.load(Relaxed));
        let mut has_successor = false;
        for (number, slot) in new {
            let pid = slot.pid.load(Relaxed);
            if let Some(earlier) = self.images.values_mut().find(|image| image.pid == pid) {
                (earlier.is_over, has_successor) = (true, true);
            } else {
                sink.take(Event::ImageEnded { space: space_of(pid) });
                self.images.insert(number, Image { pid, alive: time, ..Image::default() });
            }
        }
        for (number, slot) in self.shared.published() {
            let image = self.images.get_mut(&(slot.process.load(Relaxed) as usize));
            match (slot.role.load(Relaxed), image) {
                (role::THREAD | role::HEAP, Some(image)) => {
                    _ = image.threads.entry(number).or_default()
                }
                (role::CALLS, Some(image)) => _ = image.tables.insert(number),
                _ => {}
            }
        }
        has_successor
    }

    fn drain_image(&mut self, number: usize, sink: &mut dyn EventSink) {
        let Some(mut image) = self.images.remove(&number) else { return };
        let epoch = self.shared.slot(number).epoch.load(Acquire);
        image.has_left = self.shared.slot(number).state.load(Acquire) == state::ENDED;
        let space = space_of(image.pid);
        send_maps(&self.shared, number, space, sink);
        image.threads.retain(|&thread, reader| {
            let slot = self.shared.slot(thread);
            let is_over =
                image.is_over || image.has_left || slot.state.load(Acquire) == state::ENDED;
            self.shared.read(thread, &mut self.bytes);
            let owner = RingOwner {
                shared: &self.shared,
                image: number,
                ring: thread,
                pid: image.pid,
                tid: slot.tid.load(Relaxed),
            };
            for record in Records(&self.bytes) {
                reader.take(&owner, &record, sink);
                if record.kind == kind::SAMPLE {
                    self.perf_clocks.set_period(thread, self.period);
                }
            }
            if let Some(thread) = reader.thread {
                if slot.muted.load(Relaxed) != 0
                    && let Some(SchedStat { cpu, .. }) = SchedStat::of(thread.pid, thread.tid)
                {
                    sink.take(Event::Muted { thread, cpu });
                }
                if slot.beat_was_refused.load(Relaxed) != 0 {
                    sink.take(Event::BeatRefused { thread });
                }
            }
            if slot.lost.load(Relaxed) != 0 {
                let samples = slot.lost.swap(0, Relaxed).into();
                sink.take(Event::Lost { sampler: Sampler::Agent, samples });
            }
            if is_over {
                reader.close(image.alive, sink);
                self.perf_clocks.free(thread);
            }
            !is_over
        });
        let has_ended =
            |&table: &usize| self.shared.slot(table).state.load(Acquire) == state::ENDED;
        for table in image.tables.extract_if(.., |table| image.is_over || has_ended(table)) {
            call_tables::read(&self.shared, table, Some(now()), sink);
            self.perf_clocks.free(table);
        }
        if let samples @ 1.. = self.shared.slot(number).lost.swap(0, Relaxed).into() {
            sink.take(Event::Lost { sampler: Sampler::Agent, samples });
        }
        if image.is_over {
            sink.take(Event::HeapEnded { pid: image.pid, alive: image.checked });
            sink.take(Event::ImageEnded { space });
            self.perf_clocks.free(number);
        } else {
            sink.take(Event::AgentRead { space, process: self.shared.slot(number) });
            // A sample may be on its way with an epoch from a moment ago.
            sink.take(Event::EpochsPassed { space, before: epoch.saturating_sub(4096) });
            self.images.insert(number, image);
        }
    }

    /// Stops the agents, and accounts for the threads that are still running.
    pub fn finish(&mut self, sink: &mut dyn EventSink) {
        self.perf_clocks.stop();
        self.check_processes_soon();
        self.drain(sink);
        sink.take(Event::ReadUntil { time: u64::MAX });
        let time = now();
        for reader in self.images.values_mut().flat_map(|image| image.threads.values_mut()) {
            reader.close(time, sink);
        }
        for table in self.images.values_mut().flat_map(|image| std::mem::take(&mut image.tables)) {
            call_tables::read(&self.shared, table, Some(time), sink);
        }
    }

    /// Brings the counted calls of running threads up to date.
    pub fn read_tables(&self, sink: &mut dyn EventSink) {
        for &table in self.images.values().flat_map(|image| &image.tables) {
            call_tables::read(&self.shared, table, None, sink);
        }
    }

    /// Has the agents count calls from zero again, once [`read_tables`](Self::read_tables) has
    /// put them in a profile.
    pub fn restart_tables(&self) {
        for &table in self.images.values().flat_map(|image| &image.tables) {
            call_tables::restart(&self.shared, table);
        }
    }
}
