//! Has threads with an agent take a sample on the beat, where there are no perf events.
//!
//! A plain signal could cut a system call short. So the tracer attaches to a running thread, stops
//! it, sends the signal only if it can do no harm there, and detaches again. Between these visits
//! the program is not traced. The agent takes the sample, with Ruby's frames and in order with spans.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use libc::c_int;
use rustc_hash::FxHashMap;
use stackglass_ring::{MAX_SLOTS, SIGNAL, Slot, role, state};

use super::beat::{self, Moment, RunWatch};
use super::ptrace::{self, SYSCALL_STOP};
use super::syscall_restart::{self, Restart};
use crate::arch::tracee::TraceeRegisters;
use crate::procfs::{Stat, Status, is_running};
use crate::sources::agent::slot_table::SlotTable;

/// A thread that is ending refuses once or twice.
const MOST_REFUSALS: u32 = 3;
/// After that many, it is tried again at every so many beats.
const RETRY_AFTER: u32 = 64;

pub struct Visits {
    table: SlotTable,
    /// The threads that have an agent, by id.
    threads: FxHashMap<u32, AgentThread>,
    /// Those of them that the tracer is attached to at present.
    open: FxHashMap<u32, Visit>,
}

struct AgentThread {
    pid: u32,
    slot: usize,
    /// `None` if its ids could not be proved.
    watch: Option<RunWatch>,
    refusals: u32,
    /// When its slot was last seen.
    seen: u64,
}

struct Visit {
    pid: u32,
    /// The slots of the thread and of its process.
    slots: [usize; 2],
    /// The rest of a call that the interrupt has cut short, and whether the thread is inside it.
    restart: Option<(Restart, bool)>,
}

impl Visits {
    pub fn new(table: SlotTable) -> Self {
        Self { table, threads: FxHashMap::default(), open: FxHashMap::default() }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn are_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The threads that have a core and could take a sample.
    pub fn running(&mut self, moment: Moment) -> Vec<u32> {
        if self.table.header().paused.load(Relaxed) != 0 {
            return Vec::new();
        }
        self.read_slots(moment.time);
        let threads = self.threads.iter_mut().filter(|(tid, _)| !self.open.contains_key(tid));
        beat::running(threads.filter_map(|(&tid, it)| Some((tid, it.watch.as_mut()?))), moment)
    }

    fn read_slots(&mut self, time: u64) {
        let is_sampled = |slot: &Slot| {
            slot.role.load(Relaxed) == role::THREAD
                && slot.state.load(Acquire) == state::LIVE
                && slot.muted.load(Relaxed) == 0
                && self.table.slot(self.table.process_of(slot)).beat_holds.load(Relaxed) == 0
        };
        let with_ring =
            self.table.published().map(|(number, slot)| (number, slot.tid.load(Relaxed)));
        // A thread that is invited to join has no slot yet, and is visited under another's.
        let invited = (self.table.header().invited.iter())
            .map(|it| (it.sibling.load(Relaxed) as usize % MAX_SLOTS, it.tid.load(Relaxed)));
        for (number, tid) in with_ring.chain(invited).filter(|&(_, tid)| tid != 0) {
            let slot = self.table.slot(number);
            if !is_sampled(slot) || self.threads.get(&tid).is_some_and(|it| it.seen == time) {
                continue;
            }
            let pid = slot.pid.load(Relaxed);
            match self.threads.get_mut(&tid) {
                Some(known) if (known.pid, known.slot) == (pid, number) => known.seen = time,
                _ => {
                    let watch =
                        RunWatch::new(pid, tid).filter(|_| self.table.is_recorded(pid, tid));
                    if watch.is_none() && is_running(pid) && Stat::of(pid, tid).is_some() {
                        slot.beat_was_refused.store(1, Relaxed);
                    }
                    let thread = AgentThread { pid, slot: number, watch, refusals: 0, seen: time };
                    self.threads.insert(tid, thread);
                }
            }
        }
        self.threads.retain(|_, thread| thread.seen == time);
    }

    /// Attaches to a thread that [`running`](Self::running) gave, and interrupts it.
    pub fn begin(&mut self, tid: u32) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (header, slot) = (self.table.header(), self.table.slot(thread.slot));
        if thread.refusals >= MOST_REFUSALS && !thread.refusals.is_multiple_of(RETRY_AFTER) {
            thread.refusals += 1;
            return None;
        }
        let slots = [thread.slot, self.table.process_of(slot)];
        let visit = Visit { pid: thread.pid, slots, restart: None };
        let slots = slots.map(|number| self.table.slot(number));
        slots.iter().for_each(|slot| _ = slot.visits.fetch_add(1, SeqCst));
        let is_welcome = slots.iter().all(|slot| slot.beat_holds.load(SeqCst) == 0)
            && thread.watch.as_ref().is_some_and(RunWatch::is_runnable);
        match is_welcome.then(|| ptrace::seize_briefly(tid)) {
            Some(Ok(())) => {
                ptrace::interrupt(tid);
                thread.refusals = 0;
                header.beat_was_allowed.store(1, Relaxed);
                self.open.insert(tid, visit);
                return Some(());
            }
            Some(Err(_)) => {
                thread.refusals += 1;
                if thread.refusals >= MOST_REFUSALS {
                    slot.beat_was_refused.store(1, Relaxed);
                    header.beat_was_refused.store(1, Relaxed);
                }
            }
            None => {}
        }
        self.count_ended(&visit);
        None
    }

    fn count_ended(&self, visit: &Visit) {
        for number in visit.slots {
            // The slot may have been freed meanwhile.
            let visits = &self.table.slot(number).visits;
            let _ = visits.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        }
    }

    /// Whether the thread is waiting in a call that an interrupt would end.
    pub fn is_held(&self, tid: u32) -> bool {
        self.threads
            .get(&tid)
            .is_some_and(|it| self.table.slot(it.slot).beat_holds.load(Relaxed) != 0)
    }

    pub fn is_open(&self, tid: u32) -> bool {
        self.open.contains_key(&tid)
    }

    /// For a thread that is traced anyway, at the stop that follows an interrupt.
    pub fn ask_for_sample(&mut self, tid: u32) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && thread.watch.as_mut().is_some_and(RunWatch::was_running)
        {
            send_beat(thread.pid, tid);
        }
    }

    /// Answers what `waitpid` gave, and says whether the thread was being visited.
    pub fn on_status(&mut self, tid: u32, status: c_int) -> bool {
        let Some(mut visit) = self.open.remove(&tid) else { return false };
        let registers = libc::WIFSTOPPED(status).then(|| ptrace::registers(tid)).flatten();
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        let leaving = match registers {
            None => Some(0),
            Some(registers) if visit.restart.is_some() => {
                finish_call(tid, &mut visit, registers, signal, event)
            }
            Some(registers) => self.on_first_stop(tid, &mut visit, registers, signal, event),
        };
        match leaving {
            Some(signal) => {
                ptrace::resume(tid, libc::PTRACE_DETACH, signal);
                self.count_ended(&visit);
            }
            None => _ = self.open.insert(tid, visit),
        }
        true
    }

    /// Gives the signal to detach with, or `None` if the thread has been resumed and will stop again.
    fn on_first_stop(
        &mut self,
        tid: u32,
        visit: &mut Visit,
        registers: TraceeRegisters,
        signal: c_int,
        event: c_int,
    ) -> Option<c_int> {
        let is_interrupt = event == libc::PTRACE_EVENT_STOP && signal == libc::SIGTRAP;
        let delivered = if event == 0 { signal } else { 0 };
        if syscall_restart::restart_if_just_begun(tid, &registers) {
            // The agent's handler would turn the restart into EINTR, so its timer's signal must go.
            if is_interrupt && is_agents_signal_next(tid) {
                ptrace::resume(tid, libc::PTRACE_CONT, 0);
                return None;
            }
            return Some(if ptrace::is_agents_signal(tid, delivered) { 0 } else { delivered });
        }
        if let Some(restart) = Restart::of(visit.pid, tid, &registers, None) {
            restart.rewind(tid);
            visit.restart = Some((restart, false));
            return finish_call(tid, visit, registers, signal, event);
        }
        if is_interrupt {
            self.ask_for_sample(tid);
        }
        Some(delivered)
    }
}

/// Leads a thread through the rest of a call. The result is as for [`Visits::on_first_stop`].
fn finish_call(
    tid: u32,
    visit: &mut Visit,
    registers: TraceeRegisters,
    signal: c_int,
    event: c_int,
) -> Option<c_int> {
    let (mut restart, mut is_inside) = visit.restart.take()?;
    let is_programs =
        event == 0 && signal != SYSCALL_STOP && !ptrace::is_agents_signal(tid, signal);
    let delivered = if is_programs { signal } else { 0 };
    let is_group_stop = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
    // Alone, these would have ended the call too.
    if is_group_stop || is_programs && Status::of(tid).is_none_or(|it| it.has_handler_for(signal)) {
        restart.end(tid);
        return Some(delivered);
    }
    if signal == SYSCALL_STOP {
        is_inside = !is_inside;
        if !is_inside && restart.is_done_by(&registers) {
            restart.end(tid);
            send_beat(visit.pid, tid);
            return Some(0);
        } else if !is_inside {
            restart.rewind(tid);
        }
    }
    visit.restart = Some((restart, is_inside));
    ptrace::resume(tid, libc::PTRACE_SYSCALL, delivered);
    None
}

fn is_agents_signal_next(tid: u32) -> bool {
    Status::of(tid).is_some_and(|status| {
        status.signals("SigPnd").has(SIGNAL) && !status.signals("SigBlk").has(SIGNAL)
    })
}

/// A blocked signal would stay pending, and could end a later wait that unblocks it.
fn send_beat(pid: u32, tid: u32) {
    if ptrace::blocked_signals(tid).is_some_and(|blocked| !blocked.has(SIGNAL)) {
        ptrace::queue_signal(pid, tid, SIGNAL, stackglass_ring::BEAT_MARK);
    }
}
