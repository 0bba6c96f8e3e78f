//! What a span's time went to.

use serde::{Deserialize, Serialize};

use super::resource::{Resource, Resources};
use crate::model::*;
use crate::query::TimeRange;
use crate::select::SpanIndex;

/// A span's duration and its parts, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub duration: f64,
    /// By [`Resource`]. `None` is a part that the profile cannot tell.
    pub parts: [Option<f64>; Resource::ALL.len()],
}

impl Split {
    pub fn of(&self, resource: Resource) -> Option<f64> {
        self.parts[resource as usize]
    }

    pub fn is_known(&self) -> bool {
        self.parts.iter().any(Option::is_some)
    }

    /// The parts that took any time.
    pub fn spent(&self) -> impl Iterator<Item = (Resource, f64)> + use<> {
        let parts = Resource::ALL.into_iter().zip(self.parts);
        parts.filter_map(|(resource, part)| Some((resource, part.filter(|&part| part > 0.0)?)))
    }

    /// The sum of those of `splits` that are known, and how many they are.
    pub(super) fn sum(splits: impl Iterator<Item = Self>) -> (Self, u64) {
        let (mut sum, mut count) = (Self::default(), 0);
        for split in splits.filter(Self::is_known) {
            count += 1;
            sum.duration += split.duration;
            for (sum, part) in sum.parts.iter_mut().zip(split.parts) {
                *sum = part.map(|part| part + sum.unwrap_or(0.0));
            }
        }
        (sum, count)
    }

    pub(super) fn divided_by(self, count: f64) -> Self {
        let parts = self.parts.map(|part| Some(part? / count));
        Self { duration: self.duration / count, parts }
    }
}

pub(super) struct Splitter<'p> {
    profile: &'p Profile,
    resources: Resources<'p>,
    index: SpanIndex<'p>,
    /// Each thread's rows of `samples`, in time order.
    rows: Table<ThreadId, Vec<u32>>,
    has_database_exchanges: bool,
}

impl<'p> Splitter<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let mut rows = profile.threads.with(Vec::new());
        let timed = profile.samples.thread.iter().take(profile.samples.time.len());
        (0..).zip(timed).for_each(|(row, &thread)| rows[thread].push(row));
        Self {
            profile,
            resources: Resources::new(profile),
            index: SpanIndex::new(profile),
            rows,
            has_database_exchanges: profile.exchanges.iter().any(|it| it.peer.is_database()),
        }
    }

    /// Samples say what the thread did in the span's own time. The rest of the span is the time of
    /// the peers that owed it a reply, or else other waiting.
    pub fn split(&self, span: &Span) -> Split {
        use Resource::{Cpu, Database, Gc, Network, Other};
        let (duration, mode) = (span.duration as f64, self.profile.meta.mode);
        if span.work == Work::Unknown || !matches!(mode, None | Some(Mode::Cpu | Mode::Wall)) {
            return Split { duration, ..Split::default() };
        }
        let (mut parts, mut explained) = ([0.0; Resource::ALL.len()], Vec::new());
        let mut measured = MeasuredTurns::default();
        for (time, cpu) in self.index.own_time_with_cpu(span) {
            let samples = self.samples(span.thread, time);
            if let Some(cpu) = cpu {
                measured.add(self, span.thread, (time, cpu), samples);
                explained.push(time);
                continue;
            }
            for (stack, piece) in samples {
                parts[self.resources.of(stack, span.thread) as usize] += length(piece);
                match explained.last_mut().filter(|last: &&mut TimeRange| last.end == piece.start) {
                    Some(last) => last.end = piece.end,
                    None => explained.push(piece),
                }
            }
        }
        measured.share_out(&mut parts);
        let (mut covered, end) = (covered_length(&mut explained), span.start + span.duration);
        for resource in [Database, Network] {
            let exchanges = self.index.exchanges(span);
            let owed = exchanges.filter(|it| it.peer.is_database() == (resource == Database));
            explained.extend(
                owed.map(|it| TimeRange { start: it.start, end: end.min(it.start + it.duration) }),
            );
            let before = std::mem::replace(&mut covered, covered_length(&mut explained));
            parts[resource as usize] += (covered - before) as f64;
        }
        if span.work == Work::Turns {
            parts[Other as usize] += span.duration.saturating_sub(covered) as f64;
        }
        if span.work == Work::Whole {
            self.correct_database_time(span, &mut parts);
        }
        let lacks_waiting = mode == Some(Mode::Cpu);
        // The work of a database's client alone would pass for the database's time.
        if lacks_waiting && !self.has_database_exchanges {
            parts[Cpu as usize] += parts[Database as usize];
        }
        let is_known = |resource| match resource {
            Cpu | Gc => true,
            Database => !lacks_waiting || self.has_database_exchanges,
            _ => !lacks_waiting,
        };
        Split { duration, parts: Resource::ALL.map(|it| is_known(it).then(|| parts[it as usize])) }
    }

    /// Samples miss or overstate a query that is shorter than they are. So where they differ from the
    /// queries' exact time by no more than their own length explains, the exact time is taken.
    fn correct_database_time(&self, span: &Span, parts: &mut [f64]) {
        let [cpu, database, gc] =
            [Resource::Cpu, Resource::Database, Resource::Gc].map(|it| it as usize);
        let queries = self.index.exchanges(span).filter(|it| it.peer.is_database());
        let end = span.start + span.duration;
        let mut times = Vec::from_iter(
            queries.map(|it| TimeRange { start: it.start, end: end.min(it.start + it.duration) }),
        );
        let queried = covered_length(&mut times) as f64;
        // A sample of CPU time stands for work on both sides of a wait, and so may lie over the wait.
        if self.profile.meta.mode == Some(Mode::Cpu) {
            let not_running = span.duration as f64 - parts[cpu] - parts[gc];
            parts[database] = parts[database].max(queried.min(not_running));
        }
        // A wait that was too short to be seen has no name, and its time is placed only roughly.
        let [other, runnable] = [Resource::Other, Resource::Runnable].map(|it| it as usize);
        let unseen = (queried - parts[database] - parts[runnable]).min(parts[other]).max(0.0);
        parts[other] -= unseen;
        parts[database] += unseen;
        let room = parts.iter().sum::<f64>().min(span.duration as f64) - parts[gc];
        let exact = room.min(queried);
        if times.is_empty()
            || (exact - parts[database]).abs() > 2.0 * self.profile.meta.interval as f64
        {
            return;
        }
        let is_other = |&resource: &usize| resource != database && resource != gc;
        let others = (0..parts.len()).filter(is_other);
        match others.clone().map(|resource| parts[resource]).sum::<f64>() {
            0.0 => parts[cpu] = room - exact,
            sum => others.for_each(|resource| parts[resource] *= (room - exact) / sum),
        }
        parts[database] = exact;
    }

    /// The stacks that `thread` had in `time`, each with its piece of that.
    fn samples(
        &self,
        thread: ThreadId,
        time: TimeRange,
    ) -> impl Iterator<Item = (StackId, TimeRange)> {
        let (samples, rows) = (&self.profile.samples, &self.rows[thread]);
        let lengths = self.profile.sample_lengths();
        let later = rows.partition_point(|&row| samples.time[row as usize] <= time.start);
        let rows = rows[later.saturating_sub(1)..].iter().map(|&row| row as usize);
        let mut counted_until = time.start;
        rows.take_while(move |&row| samples.time[row] < time.end).filter_map(move |row| {
            let start = samples.time[row].max(counted_until);
            let end = time.end.min(samples.time[row] + lengths.of(row));
            counted_until = counted_until.max(end);
            (start < end).then(|| (samples.stack[row], TimeRange { start, end }))
        })
    }
}

/// A turn may be far shorter than a sample. So the CPU clock says how long turns ran and did not,
/// and their samples only say on what.
#[derive(Default)]
struct MeasuredTurns {
    /// On the CPU and off it: the measured time, and the sampled time by resource.
    states: [(f64, [f64; Resource::ALL.len()]); 2],
}

impl MeasuredTurns {
    fn add(
        &mut self,
        splitter: &Splitter,
        thread: ThreadId,
        (time, cpu): (TimeRange, u64),
        samples: impl Iterator<Item = (StackId, TimeRange)>,
    ) {
        let (profile, cpu) = (splitter.profile, length(time).min(cpu as f64));
        self.states[0].0 += cpu;
        self.states[1].0 += length(time) - cpu;
        for (stack, piece) in samples {
            // A loop waits between turns, and never in one.
            let is_epoll = profile.wait_at(stack).is_some_and(|wait| wait.kind == WaitKind::Epoll);
            if !is_epoll && !splitter.resources.awaits_a_peer(stack) {
                let kind = profile.functions[profile.leaf(stack)].kind;
                let is_off = matches!(kind, FunctionKind::Wait | FunctionKind::Runnable);
                let resource = splitter.resources.of(stack, thread);
                self.states[usize::from(is_off)].1[resource as usize] += length(piece);
            }
        }
    }

    fn share_out(self, parts: &mut [f64]) {
        for ((measured, mut sampled), usual) in
            self.states.into_iter().zip([Resource::Cpu, Resource::Other])
        {
            // Other views give the time of garbage collection too, and have only its samples.
            let gc = std::mem::take(&mut sampled[Resource::Gc as usize]).min(measured);
            parts[Resource::Gc as usize] += gc;
            let measured = measured - gc;
            match sampled.iter().sum::<f64>() {
                0.0 => parts[usual as usize] += measured,
                sum => parts
                    .iter_mut()
                    .zip(sampled)
                    .for_each(|(part, it)| *part += measured * it / sum),
            }
        }
    }
}

fn length(time: TimeRange) -> f64 {
    (time.end - time.start) as f64
}

/// How much time lies in at least one of `times`.
fn covered_length(times: &mut [TimeRange]) -> u64 {
    times.sort_by_key(|time| time.start);
    let (mut length, mut reached) = (0, 0);
    for time in times {
        length += time.end.saturating_sub(time.start.max(reached));
        reached = reached.max(time.end);
    }
    length
}
