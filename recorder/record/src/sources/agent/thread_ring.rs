//! Turns the records of one thread's ring into events.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use stackglass_ring::heap::{self, Change};
use stackglass_ring::requests::CALLER;
use stackglass_ring::{Plain, Record, Records, Sample, ThreadMark, flag, kind, settings};

use super::mirror::Mirror;
use super::ring_file::RingFile;
use crate::event::{
    Event, EventSink, Origin, RawStack, Sampler, SpaceId, StackStart, ThreadRef, ThreadStart, Tick,
};
use crate::now;
use crate::unwind::address_space::{AddressSpace, MemoryMap};

#[derive(Default)]
pub struct ThreadRing {
    pub thread: Option<ThreadRef>,
    mirror: Mirror,
    epoch: u32,
}

/// Where a ring's records come from.
pub struct RingOwner<'a> {
    pub shared: &'a RingFile,
    /// The slots of the process and of the thread.
    pub image: usize,
    pub ring: usize,
    pub pid: u32,
    pub tid: u32,
}

impl ThreadRing {
    pub fn take(&mut self, owner: &RingOwner, record: &Record, sink: &mut dyn EventSink) {
        let (mut payload, pid, tid) = (record.payload, owner.pid, owner.tid);
        // Later than now, it can only have been scribbled on.
        let time = record.time.min(now());
        let mut mark = || ThreadMark::take(&mut payload).filter(|mark| mark.cpu <= time);
        match (record.kind, self.thread) {
            (kind::START, None) => {
                self.thread = mark().map(|mark| {
                    sink.start_thread(ThreadStart {
                        pid,
                        tid,
                        name: &name(&mark),
                        process: None,
                        sampler: Sampler::Agent,
                        time,
                        cpu: mark.cpu,
                        startup: mark.cpu.saturating_sub(mark.accounted),
                    })
                });
            }
            (heap::CHANGE, _) => self.change_heap(owner, record, sink),
            (kind::START, _) | (_, None) => {}
            (kind::NAME | kind::END, Some(thread)) => {
                let Some(mark) = mark() else { return };
                sink.take(Event::ThreadNamed { thread, name: &name(&mark) });
                if record.kind == kind::END && owner.shared.header().period.load(Relaxed) != 0 {
                    let cpu = (mark.accounted == 0).then_some(mark.cpu);
                    let routine = (mark.routine != 0).then_some(mark.routine);
                    sink.take(Event::ThreadEnding { thread, time, cpu, routine });
                }
            }
            (kind::COMMAND, Some(_)) => {
                if let Some(parent) = u64::take(&mut payload) {
                    sink.take(Event::ImageBegan {
                        pid,
                        parent: parent as u32,
                        time,
                        command: payload,
                    });
                }
            }
            (CALLER, Some(thread)) => {
                if let Some(sample) = Sample::take(&mut payload) {
                    self.mirror.update(&sample, payload);
                    self.lend_stack(owner, (thread, time), &sample, sink, |stack, sink| {
                        sink.take(Event::Caller { thread, time, stack });
                    });
                }
            }
            (kind::SAMPLE, Some(thread)) => {
                if let Some(sample) =
                    Sample::take(&mut payload).filter(|it| it.cpu.max(it.period) <= time)
                {
                    self.mirror.update(&sample, payload);
                    self.sample(owner, (thread, time), &sample, sink);
                }
            }
            (_, Some(thread)) => sink.take(Event::Record { thread, record }),
        }
    }

    fn change_heap(&mut self, owner: &RingOwner, record: &Record, sink: &mut dyn EventSink) {
        /// The agent moves a time on by nanoseconds, to make it unique.
        const SLACK: u64 = 1_000_000;
        let (mut payload, time) = (record.payload, record.time.min(now() + SLACK));
        // No block is larger than the address space.
        let Some(change) = Change::take(&mut payload).filter(|it| it.size < 1 << 48) else {
            return;
        };
        match self.thread.zip(Sample::take(&mut payload)) {
            Some((thread, sample)) => {
                self.mirror.update(&sample, payload);
                self.lend_stack(owner, (thread, time), &sample, sink, |stack, sink| {
                    sink.take(Event::Allocated { thread, time, change, stack });
                });
            }
            None => sink.take(Event::HeapChanged { pid: owner.pid, time, change }),
        }
    }

    /// Gives `take` the stack of the sample that the mirror was last updated with.
    fn lend_stack(
        &mut self,
        owner: &RingOwner,
        (thread, time): (ThreadRef, u64),
        sample: &Sample,
        sink: &mut dyn EventSink,
        take: impl FnOnce(RawStack, &mut dyn EventSink),
    ) {
        let (epoch, space) = (sample.epoch, space_of(thread.pid));
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.mirror.mark_all_changed();
            send_maps(owner.shared, owner.image, space, sink);
        }
        let refresh = |space: &mut AddressSpace| {
            let read = |space: &mut AddressSpace| {
                read_maps(owner.shared, owner.image, |epoch, map| space.set(epoch, map));
            };
            read(space);
            if space.is_older_than(epoch, time) {
                let is_current = || owner.shared.slot(owner.image).epoch.load(Acquire) == epoch;
                space.refresh(epoch, thread.tid, is_current);
                read(space);
            }
        };
        let stack = RawStack {
            space,
            epoch: Some(epoch),
            start: StackStart::Running(&sample.registers),
            memory: &mut self.mirror,
            refresh: &refresh,
        };
        take(stack, sink);
        self.mirror.advise(owner.shared.slot(owner.ring));
    }

    fn sample(
        &mut self,
        owner: &RingOwner,
        (thread, time): (ThreadRef, u64),
        sample: &Sample,
        sink: &mut dyn EventSink,
    ) {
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
        self.lend_stack(owner, (thread, time), sample, sink, |stack, sink| {
            sink.take(Event::Sample { thread, tick, stack });
        });
    }

    pub fn close(&mut self, time: u64, sink: &mut dyn EventSink) {
        if let Some(thread) = self.thread.take() {
            sink.take(Event::ThreadGone { thread, time });
        }
    }
}

fn name(mark: &ThreadMark) -> String {
    String::from_utf8_lossy(mark.name.split(|&byte| byte == 0).next().unwrap_or_default())
        .into_owned()
}

pub fn space_of(pid: u32) -> SpaceId {
    SpaceId { pid, sampler: Sampler::Agent }
}

/// Empties the ring of the process in slot `image`, which holds its maps, each with its epoch.
fn read_maps(shared: &RingFile, image: usize, mut take: impl FnMut(u32, MemoryMap)) {
    let mut bytes = Vec::new();
    shared.read(image, &mut bytes);
    for Record { time, mut payload, .. } in
        Records(&bytes).filter(|record| record.kind == kind::MAPS)
    {
        if let Some(epoch) = u64::take(&mut payload) {
            take(epoch as u32, MemoryMap::parse(payload, time));
        }
    }
}

pub fn send_maps(shared: &RingFile, image: usize, space: SpaceId, sink: &mut dyn EventSink) {
    read_maps(shared, image, |epoch, map| sink.take(Event::Mapped { space, epoch, map }));
}
