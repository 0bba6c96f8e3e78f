//! Tells waiting for work from waiting that holds a job up, within the threads that are kept.
//!
//! A thread waits for work when it is blocked on a queue, on a listening socket or, in a server,
//! outside any request. A thread that joins another, or sits in a worker's event loop, holds nothing
//! up either for as long as another thread is at work, since that work is what it waits for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::waits::{self, Awaited};
use super::{Stretches, idle_threads};
use crate::model::*;
use crate::select::{Filter, SelectedRow, Selection};

/// The cost of a selection's waiting for work. None of its figures change: this is for ranking.
pub struct WaitingForWork {
    pub total: f64,
    /// By recorded stack.
    pub of_stack: Table<StackId, f64>,
    /// The part of each function's self cost.
    pub of_function: Table<FunctionId, f64>,
}

impl WaitingForWork {
    /// `None` if there is none.
    pub fn of(selection: &Selection) -> Option<Self> {
        let (profile, query) = (&**selection.profile(), selection.query());
        // All the waiting inside a request holds that request up.
        if profile.waits.is_empty() || selection.metric_index().is_none() || query.spans.is_some() {
            return None;
        }
        let blocked = || selection.rows().filter(|row| profile.wait_at(row.stack).is_some());
        let in_requests = (query.range.is_none() && !profile.spans.is_empty())
            .then(|| Filter::any_span(profile))
            .filter(|spans| {
                selection.rows().any(|it| spans.part(it.thread, it.time, it.length) > 0.0)
            });
        let part: Box<dyn Fn(&SelectedRow) -> f64> = match in_requests {
            Some(spans) => Box::new(move |row| 1.0 - spans.part(row.thread, row.time, row.length)),
            None => {
                let work = Work::new(selection, &blocked().map(|row| row.stack).collect());
                Box::new(move |row| work.part_without_job(row))
            }
        };
        let (nodes, mut total) = (&selection.tree().nodes, 0.0);
        let (mut of_stack, mut of_function) =
            (profile.stacks.with(0.0), profile.functions.with(0.0));
        for row in blocked() {
            let cost = row.cost * part(&row);
            total += cost;
            of_stack[row.stack] += cost;
            of_function[nodes[row.node].function] += cost;
        }
        (total > 0.0).then_some(Self { total, of_stack, of_function })
    }
}

/// When the kept threads were at work.
struct Work<'p> {
    profile: &'p Profile,
    awaited: FxHashMap<StackId, Awaited>,
    /// The stacks that wait for a thread's end or for a condition, and not for a lock.
    joins: FxHashSet<StackId>,
    is_helper: Table<ThreadId, bool>,
    /// By process: when a thread was running, or waiting for an operation that it had begun.
    busy: FxHashMap<u32, Stretches>,
    /// By process: that, and when one was sleeping, reading or waiting for a lock.
    in_a_job: FxHashMap<u32, Stretches>,
    /// The same for all processes together.
    any_job: Stretches,
}

impl<'p> Work<'p> {
    fn new(selection: &'p Selection, blocked: &FxHashSet<StackId>) -> Self {
        use Awaited::*;
        let profile = &**selection.profile();
        let (awaited, idle) = (waits::classify(profile, blocked), idle_threads(profile));
        let (mut busy, mut in_a_job) = (FxHashMap::default(), FxHashMap::default());
        for row in selection.rows().filter(|row| !idle[row.thread] && row.length > 0) {
            let add = |to: &mut FxHashMap<u32, Vec<_>>| {
                let time = row.time..row.time.saturating_add(row.length);
                to.entry(profile.threads[row.thread].pid).or_default().push(time);
            };
            let kind = awaited.get(&row.stack);
            if matches!(kind, None | Some(Operation)) {
                add(&mut busy);
            }
            if matches!(kind, None | Some(Operation | Lock | Timer | Pipe | Socket)) {
                add(&mut in_a_job);
            }
        }
        let joined = |all: FxHashMap<u32, Vec<_>>| -> FxHashMap<_, _> {
            all.into_iter().map(|(pid, times)| (pid, Stretches::new(times))).collect()
        };
        let in_a_job = joined(in_a_job);
        Self {
            profile,
            joins: blocked.iter().copied().filter(|&it| waits::is_join(profile, it)).collect(),
            is_helper: profile.threads.map(|it| waits::is_helper_thread(&profile.strings[it.name])),
            awaited,
            busy: joined(busy),
            any_job: Stretches::new(in_a_job.values().flat_map(|it| it.0.clone()).collect()),
            in_a_job,
        }
    }

    /// How much of a blocked row is waiting for work, from 0 to 1.
    fn part_without_job(&self, row: &SelectedRow) -> f64 {
        use Awaited::*;
        let thread = self.profile.threads[row.thread];
        let is_main = thread.tid == thread.pid;
        let is_epoll =
            || self.profile.wait_at(row.stack).is_some_and(|it| it.kind == WaitKind::Epoll);
        let explanation = match self.awaited[&row.stack] {
            Outside => return 1.0,
            // A collector's or a compiler's thread that has run too much to be idle.
            Thread | Lock | Timer if self.is_helper[row.thread] => return 1.0,
            Queue if !is_main => return 1.0,
            // The main event loop may be waiting for the job's own answers.
            Events if is_main => self.busy.get(&thread.pid),
            // So may that of a worker thread in Node.js.
            Socket if is_epoll() => self.busy.get(&thread.pid),
            Thread if !is_main && !self.joins.contains(&row.stack) => None,
            Events | Thread => self.in_a_job.get(&thread.pid),
            // A main thread's queue may be filled by another process, as in a pool of processes.
            Child | Queue => Some(&self.any_job),
            Lock | Timer | Pipe | Socket | Operation => None,
        };
        let time = std::iter::once(row.time..row.time.saturating_add(row.length));
        explanation.map_or(0.0, |work| work.overlap(time) as f64 / row.length.max(1) as f64)
    }
}
