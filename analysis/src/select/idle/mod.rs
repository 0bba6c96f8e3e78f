//! Finds the idle threads: those that wait for work, and for which nobody waits.
//!
//! A profile does not say who waits for whom, so that is inferred. Each process has threads that
//! *lead* it: its main thread or, in a server, each thread while it serves a request. While one of
//! them is blocked, any thread that sleeps, reads or waits for a lock may be the cause. Where in
//! doubt a thread is kept, since that costs the reader a row and hiding it could cost the answer.

mod for_work;
mod pools;
mod waits;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::*;
pub use for_work::WaitingForWork;
use waits::Awaited;

/// A thread that ran for less than this share of its time may be idle.
const IDLE_SHARE: f64 = 0.001;
/// A runtime's helpers run more, though for less than this share of their time. So may any thread
/// be idle that ran for less than this share both of its time and of the busiest thread's running.
const HELPER_SHARE: f64 = 0.02;
/// The share of a thread's time from which its waiting matters to those who wait for it.
const NOTICEABLE_SHARE: f64 = 0.1;
/// A thread that ends this many nanoseconds before its process has ended by itself.
const SHUTDOWN: u64 = 20_000_000;
/// The waits in which a thread may be in the middle of a job.
const MID_JOB: [Awaited; 4] = [Awaited::Lock, Awaited::Timer, Awaited::Pipe, Awaited::Socket];

/// A thread that served a span is never idle. Where all would be, the waiting is all that there is
/// to see, so none is.
pub fn idle_threads(profile: &Profile) -> Table<ThreadId, bool> {
    let is_wait = |function: &Function| function.kind == FunctionKind::Wait;
    if !profile.functions.iter().any(is_wait) {
        return profile.threads.with(false);
    }
    let threads = activities(profile);
    let busiest = threads.iter().map(|thread| thread.running).max().unwrap_or(0);
    let mut idle = threads.map(|thread| thread.has_hardly_run(busiest));
    let mut processes = FxHashMap::<u32, Vec<ThreadId>>::default();
    for id in threads.ids().filter(|&id| threads[id].length > 0) {
        processes.entry(profile.threads[id].pid).or_default().push(id);
    }
    let first =
        threads.entries().filter(|(_, it)| it.length > 0).min_by_key(|(_, it)| it.life.start);
    let first_process = first.map(|(id, _)| profile.threads[id].pid);
    let processes: Vec<Process> = (processes.into_iter())
        .map(|(pid, members)| Process::new(&threads, members, Some(pid) == first_process))
        .collect();

    let mut at_work = Vec::new();
    for process in &processes {
        for &id in &process.members {
            let thread = &threads[id];
            let is_at_work = !thread.is_helper && process.is_at_work(thread);
            idle[id] &= !(is_at_work || process.is_first && process.is_led_by(thread));
            if is_at_work || thread.share(thread.running) >= HELPER_SHARE {
                at_work.push(id);
            }
        }
    }
    at_work.sort_unstable();
    for process in &processes {
        for id in process.causes_of_unexplained_waiting(&threads, &at_work) {
            idle[id] = false;
        }
    }
    if threads.entries().all(|(id, it)| idle[id] || it.length == 0) {
        idle.with(false)
    } else {
        idle
    }
}

/// How one thread spent its time, in nanoseconds.
#[derive(Clone, Default)]
struct Activity {
    pid: u32,
    is_main: bool,
    /// One of a runtime's own threads, by its name.
    is_helper: bool,
    life: Range<u64>,
    length: u64,
    running: u64,
    /// In order of time.
    waits: Vec<(Awaited, Range<u64>)>,
    /// By [`Awaited`].
    waited: [u64; Awaited::COUNT],
    spans: Vec<Range<u64>>,
}

impl Activity {
    fn share(&self, time: u64) -> f64 {
        time as f64 / self.length as f64
    }

    fn share_of(&self, kinds: &[Awaited]) -> f64 {
        kinds.iter().map(|&kind| self.share(self.waited[kind as usize])).sum()
    }

    fn stretches(&self, kinds: &[Awaited]) -> impl Iterator<Item = Range<u64>> {
        self.waits.iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, time)| time.clone())
    }

    fn has_hardly_run(&self, busiest: u64) -> bool {
        let is_housekeeping = self.is_helper || self.share_of(&[Awaited::Outside]) > 0.9;
        let measure = if is_housekeeping { self.length } else { self.length.min(busiest) };
        let limit = (self.length as f64 * IDLE_SHARE).max(measure as f64 * HELPER_SHARE);
        (self.running as f64) < limit && self.spans.is_empty()
    }
}

fn activities(profile: &Profile) -> Table<ThreadId, Activity> {
    let mut threads = profile.threads.map(|thread| Activity {
        pid: thread.pid,
        is_main: thread.tid == thread.pid,
        is_helper: waits::is_helper_thread(&profile.strings[thread.name]),
        ..Activity::default()
    });
    let (samples, lengths) = (&profile.samples, profile.sample_lengths());
    let kind = |stack: StackId| profile.functions[profile.leaf(stack)].kind;
    let blocked = samples.stack.iter().copied().filter(|&stack| kind(stack) == FunctionKind::Wait);
    let awaited = waits::classify(profile, &blocked.collect());
    // The `java` command runs the program on a second thread, and its first only waits for that.
    let java_main = profile.functions.ids().find(|&id| profile.name(id) == "JavaMain");
    let mut seen = FxHashSet::default();
    for (row, (&stack, &id)) in samples.stack.iter().zip(&samples.thread).enumerate() {
        let (thread, length) = (&mut threads[id], lengths.of(row));
        let start = samples.time.get(row).copied().unwrap_or(thread.life.end);
        let end = start.saturating_add(length);
        thread.life = if thread.length == 0 { start } else { thread.life.start }..end;
        thread.length = thread.length.saturating_add(length);
        match kind(stack) {
            FunctionKind::Runnable => {}
            FunctionKind::Wait => {
                let total = &mut thread.waited[awaited[&stack] as usize];
                *total = total.saturating_add(length);
                thread.waits.push((awaited[&stack], start..end));
                if java_main.is_some() && seen.insert((id, stack)) {
                    let mut frames = profile.stacks.frames(stack);
                    thread.is_main |=
                        frames.any(|it| Some(profile.locations[it].function) == java_main);
                }
            }
            _ => thread.running = thread.running.saturating_add(length),
        }
    }
    for span in &profile.spans {
        threads[span.thread].spans.push(span.start..span.start + span.duration);
    }
    threads
}

struct Process {
    members: Vec<ThreadId>,
    /// It is the command that was recorded, and the user waits for it.
    is_first: bool,
    /// Threads other than the main one serve its spans, and the main one only waits for the end.
    is_server: bool,
    end: u64,
    /// When a leading thread was blocked.
    held_up: Stretches,
    /// When one was waiting for another thread.
    joining: Stretches,
    /// When one was waiting for another process.
    reaping: Stretches,
}

impl Process {
    fn new(threads: &Table<ThreadId, Activity>, members: Vec<ThreadId>, is_first: bool) -> Self {
        use Awaited::*;
        let own = || members.iter().map(|&id| &threads[id]);
        let is_server = own().any(|thread| !thread.spans.is_empty())
            && own().all(|thread| !thread.is_main || thread.spans.is_empty());
        let leading = |kinds: &[Awaited]| {
            let mut all = Vec::new();
            for thread in own() {
                if thread.is_main && !is_server {
                    all.extend(thread.stretches(kinds));
                } else if !thread.spans.is_empty() {
                    let spans = Stretches::new(thread.spans.clone());
                    all.extend(thread.stretches(kinds).flat_map(|wait| spans.within(wait)));
                }
            }
            Stretches::new(all)
        };
        Self {
            is_first,
            is_server,
            end: own().map(|thread| thread.life.end).max().unwrap_or(0),
            held_up: leading(&[Queue, Events, Thread, Lock, Timer, Pipe, Socket]),
            joining: leading(&[Queue, Thread, Lock]),
            reaping: leading(&[Child]),
            members,
        }
    }

    fn is_led_by(&self, thread: &Activity) -> bool {
        thread.is_main && !self.is_server && thread.share_of(&[Awaited::Outside]) < 0.5
    }

    /// Whether the thread's waits are part of a job, and not for the next one.
    fn is_at_work(&self, thread: &Activity) -> bool {
        use Awaited::*;
        if thread.is_main {
            // A parent's wait for its child says nothing that the child's own samples do not, and
            // a process that reads a pipe is a later stage of a pipeline, or a pool's worker.
            return !self.is_server
                && thread.share_of(&[Operation, Lock, Timer, Socket]) >= NOTICEABLE_SHARE;
        }
        let holding_up = |kinds| thread.share(self.held_up.overlap(thread.stretches(kinds)));
        let has_finished = thread.life.end.saturating_add(SHUTDOWN) < self.end;
        let has_answers = !self.is_server && thread.stretches(&[Socket]).count() > 2;
        // Of many threads that take turns, each has the lock only briefly, and an interpreter's
        // lock cannot be told from its queues.
        let takes_turns = holding_up(&MID_JOB) >= 0.01
            && holding_up(&MID_JOB) + holding_up(&[Thread]) >= NOTICEABLE_SHARE;
        thread.share_of(&[Operation, Child]) >= NOTICEABLE_SHARE
            || holding_up(&[Operation, Child]) >= HELPER_SHARE
            || takes_turns
            || (has_finished || has_answers) && thread.share_of(&MID_JOB) >= 0.5
            || has_finished && holding_up(&[Events]) >= 0.5
    }

    /// If a leading thread waits for others and none of them is seen at work, it is waiting for
    /// some of those whose waits say nothing: on a semaphore, say, or in an event loop.
    fn causes_of_unexplained_waiting(
        &self,
        threads: &Table<ThreadId, Activity>,
        at_work: &[ThreadId],
    ) -> Vec<ThreadId> {
        use Awaited::*;
        let pid = threads[self.members[0]].pid;
        let is_worker = |id: &&ThreadId| threads[**id].pid == pid && !threads[**id].is_main;
        let is_elsewhere = |id: &&ThreadId| threads[**id].pid != pid;
        let explains = |waiting: &Stretches, ids: &mut dyn Iterator<Item = &ThreadId>| {
            let lives = Stretches::new(ids.map(|&id| threads[id].life.clone()).collect());
            waiting.overlap(lives.0.into_iter())
                >= waiting.overlap(std::iter::once(0..u64::MAX)) / 2
        };
        let may_cause = |id: ThreadId, waiting: &Stretches, kinds: &[Awaited]| {
            let thread = &threads[id];
            !thread.is_helper
                && thread.share(waiting.overlap(thread.stretches(kinds))) >= NOTICEABLE_SHARE
        };
        let mut causes = Vec::new();
        let workers = || self.members.iter().filter(is_worker);
        let mut workers_at_work = workers().filter(|id| at_work.binary_search(id).is_ok());
        if !explains(&self.joining, &mut workers_at_work) {
            // Whoever waits for another process does so on its descriptors.
            let waits_for_children =
                self.is_first && explains(&self.joining, &mut at_work.iter().filter(is_elsewhere));
            let kinds: &[Awaited] = if waits_for_children { &[Events] } else { &[Events, Thread] };
            causes.extend(workers().filter(|&&id| may_cause(id, &self.joining, kinds)));
        }
        // Only the command's own waiting is followed into other processes.
        if self.is_first && !explains(&self.reaping, &mut at_work.iter().filter(is_elsewhere)) {
            let children = threads.ids().filter(|id| is_elsewhere(&id) && threads[*id].is_main);
            causes.extend(
                children.filter(|&id| may_cause(id, &self.reaping, &[Events, Thread, Pipe])),
            );
        }
        causes
    }
}

/// Stretches of time, in order and apart.
struct Stretches(Vec<Range<u64>>);

impl Stretches {
    fn new(mut stretches: Vec<Range<u64>>) -> Self {
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        Self(stretches)
    }

    /// The parts of `time` that lie in these.
    fn within(&self, time: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self.0[self.0.partition_point(|own| own.end <= time.start)..];
        let meeting = later.iter().take_while(move |own| own.start < time.end);
        meeting.map(move |own| own.start.max(time.start)..own.end.min(time.end))
    }

    fn overlap(&self, times: impl Iterator<Item = Range<u64>>) -> u64 {
        let parts = times.flat_map(|time| self.within(time));
        parts.fold(0, |sum, part| sum.saturating_add(part.end - part.start))
    }
}
