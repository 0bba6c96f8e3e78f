//! Reads the rings of all agents, and frees those whose writers are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackglass_analysis::model::FunctionKind;
use stackglass_ring::{
    Plain, Record, Records, Sample, ThreadMark, flag, kind, role, settings, state,
};

use super::arming::{self, Arming};
use super::ledger::{PROCESS_START, Tick};
use super::mirror::Mirror;
use super::recording::{Recording, Source};
use super::rows::Origin;
use super::shared::Shared;
use super::space::Process;
use super::traced::Traced;
use super::{Guests, is_running, now};

pub struct Agents {
    pub shared: Arc<Shared>,
    pub arming: Arming,
    /// By slot number.
    images: BTreeMap<usize, Image>,
    bytes: Vec<u8>,
    last_census: u64,
}

/// A process between one `exec` and the next.
#[derive(Default)]
struct Image {
    pid: u32,
    /// When it was last known to be running.
    alive: u64,
    is_over: bool,
    /// The process runs on, but has asked to be recorded no longer.
    has_left: bool,
    threads: BTreeMap<usize, Reader>,
    /// The slots that hold tables of counted calls.
    tables: BTreeSet<usize>,
}

#[derive(Default)]
struct Reader {
    source: Option<Source>,
    mirror: Mirror,
    epoch: u32,
    /// The thread has said that it ends, and has not gone on since.
    has_closed: bool,
}

impl Agents {
    pub fn new(shared: Shared, period: u64) -> io::Result<Self> {
        let shared = Arc::new(shared);
        let arming = Arming::start(&shared, period)?;
        Ok(Self { shared, arming, images: BTreeMap::new(), bytes: Vec::new(), last_census: 0 })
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
    pub fn answer_requests(
        &mut self,
        recording: &mut Recording,
        guests: &mut Guests,
        traced: &mut Traced,
    ) {
        let shared = self.shared.clone();
        for (number, slot) in shared.published() {
            let (role, pid) = (slot.role.load(Relaxed), slot.pid.load(Relaxed));
            if ![role::TRACE, role::TRACE_CHILD, role::RETIRE].contains(&role) {
                continue;
            }
            if slot.state.load(Acquire) == state::ENDED {
                self.arming.free(number);
            } else if slot.answered.load(Relaxed) == 0 {
                if role == role::RETIRE {
                    self.retire(pid, recording, guests);
                }
                match role {
                    role::TRACE_CHILD => {
                        traced.await_child(pid, slot.tid.load(Relaxed), &shared, recording)
                    }
                    _ => traced.take_on(pid, &shared, recording),
                }
                arming::answer(slot);
            }
        }
    }

    /// Ends a process's threads here, since the tracer accounts for them from now on. Their slots
    /// stay taken: a handler may still be writing.
    fn retire(&mut self, pid: u32, recording: &mut Recording, guests: &mut Guests) {
        self.drain(recording, guests);
        for image in self.images.values_mut().filter(|image| image.pid == pid) {
            for (&thread, reader) in &mut image.threads {
                self.arming.silence(thread);
                reader.close(now(), recording);
            }
        }
    }

    pub fn drain(&mut self, recording: &mut Recording, guests: &mut Guests) {
        /// How often to check for processes that died without a word.
        const CENSUS_PERIOD: u64 = 50_000_000;
        let time = now();
        if time - self.last_census > CENSUS_PERIOD || recording.is_wall && self.images.len() <= 4 {
            self.last_census = time;
            for image in self.images.values_mut() {
                image.is_over |= !is_running(image.pid);
                image.alive = if image.is_over { image.alive } else { time };
            }
        }
        // Addresses mean one thing to a pid at a time, so each image ends before its successor.
        loop {
            let has_successor = self.discover(recording, time);
            let numbers: Vec<_> = self.images.keys().copied().collect();
            numbers.into_iter().for_each(|number| self.drain_image(number, recording, guests));
            if !has_successor {
                break;
            }
        }
    }

    /// Notes new slots. Returns whether some have to wait for an earlier image of their process.
    fn discover(&mut self, recording: &mut Recording, time: u64) -> bool {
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
                recording.forget_process(pid);
                self.images.insert(number, Image { pid, alive: time, ..Image::default() });
            }
        }
        for (number, slot) in self.shared.published() {
            let image = self.images.get_mut(&(slot.process.load(Relaxed) as usize));
            match (slot.role.load(Relaxed), image) {
                (role::THREAD, Some(image)) => _ = image.threads.entry(number).or_default(),
                (role::CALLS, Some(image)) => _ = image.tables.insert(number),
                _ => {}
            }
        }
        has_successor
    }

    fn drain_image(&mut self, number: usize, recording: &mut Recording, guests: &mut Guests) {
        let Some(mut image) = self.images.remove(&number) else { return };
        let epoch = self.shared.slot(number).epoch.load(Acquire);
        image.has_left = self.shared.slot(number).state.load(Acquire) == state::ENDED;
        read_maps(&self.shared, number, recording.process(image.pid));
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
                reader.take(&owner, &record, recording, guests);
                if record.kind == kind::SAMPLE {
                    self.arming.settle(thread, recording.period);
                }
            }
            if let Some(source) = reader.source.filter(|_| slot.muted.load(Relaxed) != 0) {
                recording.add_muted_time(source);
            }
            if let Some(source) = reader.source.filter(|_| slot.beat_was_refused.load(Relaxed) != 0)
            {
                recording.get(source.thread).lacks_beat = true;
            }
            if !self.bytes.is_empty() {
                recording.note_rights(image.pid);
            }
            if slot.lost.load(Relaxed) != 0 {
                recording.lost += u64::from(slot.lost.swap(0, Relaxed));
            }
            if is_over {
                reader.close(image.alive, recording);
                self.arming.free(thread);
            }
            !is_over
        });
        let has_ended =
            |&table: &usize| self.shared.slot(table).state.load(Acquire) == state::ENDED;
        for table in image.tables.extract_if(.., |table| image.is_over || has_ended(table)) {
            guests.calls.read(&self.shared, table, Some(now()), recording);
            self.arming.free(table);
        }
        if image.is_over {
            recording.forget_process(image.pid);
            self.arming.free(number);
        } else {
            // A sample may be on its way with an epoch from a moment ago.
            recording.process(image.pid).forget_before(epoch.saturating_sub(4096));
            self.images.insert(number, image);
        }
    }

    /// Stops the agents, and accounts for the threads that are still running.
    pub fn finish(&mut self, recording: &mut Recording, guests: &mut Guests) {
        self.arming.stop();
        self.drain(recording, guests);
        let time = now();
        for reader in self.images.values_mut().flat_map(|image| image.threads.values_mut()) {
            reader.close(time, recording);
        }
        for table in self.images.values_mut().flat_map(|image| std::mem::take(&mut image.tables)) {
            guests.calls.read(&self.shared, table, Some(time), recording);
        }
    }

    /// Brings the counted calls of running threads up to date.
    pub fn read_tables(&self, recording: &mut Recording, guests: &mut Guests) {
        for &table in self.images.values().flat_map(|image| &image.tables) {
            guests.calls.read(&self.shared, table, None, recording);
        }
    }
}

fn read_maps(shared: &Shared, image: usize, process: &mut Process) {
    let mut bytes = Vec::new();
    shared.read(image, &mut bytes);
    for Record { time, mut payload, .. } in
        Records(&bytes).filter(|record| record.kind == kind::MAPS)
    {
        if let Some(epoch) = u64::take(&mut payload) {
            process.set(epoch as u32, payload, time);
        }
    }
}

/// Where a ring's records come from.
struct RingOwner<'a> {
    shared: &'a Shared,
    /// The slots of the process and of the thread.
    image: usize,
    ring: usize,
    pid: u32,
    tid: u32,
}

impl Reader {
    fn take(
        &mut self,
        owner: &RingOwner,
        record: &Record,
        recording: &mut Recording,
        guests: &mut Guests,
    ) {
        let (mut payload, pid, tid) = (record.payload, owner.pid, owner.tid);
        // Later than now, it can only have been scribbled on.
        let time = record.time.min(now());
        if record.kind == kind::START
            && self.source.is_none()
            && let Some(mark) = ThreadMark::take(&mut payload).filter(|mark| mark.cpu <= time)
        {
            let before = mark.cpu.saturating_sub(mark.accounted);
            let thread =
                recording.start_thread(pid, tid, name(&mark), time - before, mark.cpu - before);
            self.source = Some(Source { pid, tid, thread });
            if recording.is_paused || recording.period == 0 {
                recording.get(thread).ledger.skip_to(mark.cpu);
            } else if pid == tid {
                let node = recording.stacks.push_label(None, PROCESS_START, FunctionKind::Runtime);
                recording.get(thread).ledger.charge(node, time, mark.cpu);
            }
        }
        let Some(source) = self.source else { return };
        match record.kind {
            kind::START => {}
            kind::SAMPLE => {
                if let Some(sample) =
                    Sample::take(&mut payload).filter(|it| it.cpu.max(it.period) <= time)
                {
                    self.has_closed = false;
                    self.sample(owner, (source, time), &sample, payload, recording, guests);
                }
            }
            kind::NAME | kind::END => {
                let Some(mark) = ThreadMark::take(&mut payload).filter(|mark| mark.cpu <= time)
                else {
                    return;
                };
                recording.rename_thread(source.thread, name(&mark));
                if record.kind == kind::END && recording.period != 0 {
                    let is_unsampled =
                        mark.routine != 0 && recording.get(source.thread).ledger.rows.count == 0;
                    let routine = is_unsampled.then(|| recording.code_frame(pid, mark.routine));
                    let routine = routine.map(|frame| recording.stacks.push(None, frame));
                    recording.close_thread(
                        source.thread,
                        time,
                        (mark.accounted == 0).then_some(mark.cpu),
                        routine,
                    );
                    self.has_closed = true;
                }
            }
            _ => guests.record(recording, source, record),
        }
    }

    fn sample(
        &mut self,
        owner: &RingOwner,
        (source, time): (Source, u64),
        sample: &Sample,
        blocks: &[u8],
        recording: &mut Recording,
        guests: &mut Guests,
    ) {
        let (epoch, slot) = (sample.epoch, owner.shared.slot(owner.image));
        self.mirror.update(sample, blocks);
        let mut trail = std::mem::take(&mut recording.get(source.thread).trail);
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            trail = Default::default();
            read_maps(owner.shared, owner.image, recording.process(source.pid));
        }
        let refresh = |process: &mut Process| {
            read_maps(owner.shared, owner.image, process);
            if process.is_older_than(epoch, time) {
                process.refresh(epoch, source.tid, || slot.epoch.load(Acquire) == epoch);
                read_maps(owner.shared, owner.image, process);
            }
        };
        let (registers, memory) = (&sample.registers, &mut self.mirror);
        let stack = recording.unwind_in(
            (source.pid, epoch),
            registers.into(),
            Some(registers),
            memory,
            &mut trail,
            refresh,
        );
        self.mirror.advise(&trail, owner.shared.slot(owner.ring));
        recording.get(source.thread).trail = trail;
        let has = |flag| sample.flags & flag != 0;
        let uses_beat = owner.shared.header().settings.load(Relaxed) & settings::BEAT != 0;
        let lacks_event = owner.shared.slot(owner.ring).beat_was_refused.load(Relaxed) != 0;
        let origin = match (uses_beat || lacks_event && sample.period == 0, has(flag::BEAT)) {
            (false, _) => Origin::Final,
            (true, false) => Origin::Tick,
            (true, true) => Origin::Beat,
        };
        let tick = Tick {
            time,
            cpu: sample.cpu,
            period: sample.period,
            skipped: sample.skipped,
            is_timer: has(flag::TIMER | flag::BEAT),
            origin,
            is_after_gap: has(flag::AFTER_GAP),
        };
        recording.add_sample(source.thread, &tick, stack, guests.ruby.current(source, time, false));
    }

    fn close(&mut self, time: u64, recording: &mut Recording) {
        if let Some(Source { thread, .. }) = self.source.take() {
            if !self.has_closed {
                recording.close_thread(thread, time, None, None);
            }
            recording.drop_thread(thread);
        }
    }
}

fn name(mark: &ThreadMark) -> String {
    String::from_utf8_lossy(mark.name.split(|&byte| byte == 0).next().unwrap_or_default())
        .into_owned()
}
