//! Shares each wait for a lock out among the holders that the looks found.
//!
//! Every moment of a wait goes by the nearest look, and the stack of a running holder by the
//! nearest sample that it took with the lock held.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Hold, LockKind, Profile, StackId, TargetKind};

use super::{Holder, Locks, Look};
use crate::assemble::ProfileAssembler;
use crate::collect::recording::Recording;
use crate::collect::rows::SampleRow;
use crate::collect::stacks::{Frame, Node};
use crate::event::ThreadKey;

/// A look or a sample says nothing of a time that is further from it than this.
const REACH: u64 = 250_000_000;

/// A stretch of one thread's wait, the holder, and its stack with the time of that.
type Piece = (Range<u64>, ThreadKey, Option<(u64, Node)>);

impl Locks {
    pub fn add_to(&self, assembler: &mut ProfileAssembler, recording: &Recording) {
        let (mut of_traced, mut kinds) = (FxHashMap::default(), FxHashMap::default());
        let mut waiters: Vec<_> = self.looks.iter().collect();
        waiters.sort_by_key(|(key, _)| **key);
        for (&key, looks) in waiters {
            let mut pieces: Vec<Piece> = Vec::new();
            for row in recording.threads[&key].account.rows.iter() {
                let Some((futex, is_rwlock)) = lock_of(&row, &mut kinds, assembler, recording)
                else {
                    continue;
                };
                let times = row.start * 1000..(row.start + row.length) * 1000;
                for (times, look) in nearest(looks, times, |look| (look.first, look.last)) {
                    let is_same = address_of(look.frame, recording) == Some(futex);
                    let Some(holder) =
                        look.holder.filter(|it| is_same && it.is_writer == is_rwlock)
                    else {
                        continue;
                    };
                    let samples = match recording.threads[&holder.thread].is_sampled_by_tracer {
                        true => {
                            let all = of_traced.entry(holder.thread);
                            within(all.or_insert_with(|| running(recording, holder.thread)), look)
                        }
                        false => {
                            self.holding.get(&(holder.thread, holder.lock)).map_or(&[][..], |it| it)
                        }
                    };
                    add_pieces(&mut pieces, times, holder, samples);
                }
            }
            for (times, holder, stack) in pieces {
                let (start, end) = (assembler.time(times.start), assembler.time(times.end));
                let hold = Hold {
                    waiter: assembler.thread(key),
                    holder: assembler.thread(holder),
                    stack: stack.map(|(time, node)| assembler.stack_at(node, time)),
                    start,
                    duration: end - start,
                };
                assembler.builder.holds.push(hold);
            }
        }
    }
}

/// The address of the futex that the row waits on, if its stack shows that to be a lock, and whether
/// it is a read-write lock. Only the stack tells that from other memory that looks like one.
fn lock_of(
    row: &SampleRow,
    kinds: &mut FxHashMap<StackId, bool>,
    assembler: &mut ProfileAssembler,
    recording: &Recording,
) -> Option<(u64, bool)> {
    let address = address_of(recording.stacks.get(row.node).1, recording)?;
    let stack = assembler.stack_at(row.node, (row.start + row.length) * 1000);
    let target = assembler.builder.wait_at(stack)?.target_kind()?;
    let is_lock = matches!(target, TargetKind::NamedLock | TargetKind::LockAt(_));
    is_lock.then(|| {
        (address, *kinds.entry(stack).or_insert_with(|| is_rwlock(&assembler.builder, stack)))
    })
}

fn is_rwlock(profile: &Profile, stack: StackId) -> bool {
    let caller = profile.stacks[stack].caller;
    caller.and_then(|caller| profile.lock_kind(caller)) == Some(LockKind::PosixReadWrite)
}

fn address_of(frame: Frame, recording: &Recording) -> Option<u64> {
    match frame {
        Frame::Futex(id) => Some(recording.stacks.futex(id).address),
        _ => None,
    }
}

/// A thread's samples on a core.
fn running(recording: &Recording, thread: ThreadKey) -> Vec<(u64, Node)> {
    let rows = recording.threads[&thread].account.rows.iter().filter(|row| row.samples > 0);
    let rows = rows.filter(|row| !recording.stacks.is_off_core(row.node));
    rows.map(|row| ((row.start + row.length) * 1000, row.node)).collect()
}

/// The tracer cannot mark samples. Those count that lie amid many looks at one wait with the same holder.
fn within<'s>(samples: &'s [(u64, Node)], look: &Look) -> &'s [(u64, Node)] {
    const SHORTEST_HOLD: u64 = 10_000_000;
    let before = |time: u64| samples.partition_point(|sample| sample.0 < time);
    let is_long = look.last >= look.first + SHORTEST_HOLD;
    if is_long { &samples[before(look.first)..before(look.last)] } else { &[] }
}

fn add_pieces(pieces: &mut Vec<Piece>, times: Range<u64>, holder: Holder, samples: &[(u64, Node)]) {
    let mut add = |times: Range<u64>, stack: Option<(u64, Node)>| match pieces.last_mut() {
        _ if times.is_empty() => {}
        Some((last, thread, known))
            if last.end == times.start
                && *thread == holder.thread
                && known.map(|it| it.1) == stack.map(|it| it.1) =>
        {
            last.end = times.end;
        }
        _ => pieces.push((times, holder.thread, stack)),
    };
    if let Some(stack) = holder.stack {
        return add(times.clone(), Some((times.start, stack)));
    }
    let mut reached = times.start;
    for (part, &sample) in nearest(samples, times.clone(), |sample| (sample.0, sample.0)) {
        add(reached..part.start, None);
        reached = part.end;
        add(part, Some(sample));
    }
    add(reached..times.end, None);
}

/// Divides `times` among the nearest of `items`, which are in order and each last from one time to
/// another. What none reaches is left out.
fn nearest<T>(
    items: &[T],
    times: Range<u64>,
    extent: impl Fn(&T) -> (u64, u64),
) -> impl Iterator<Item = (Range<u64>, &T)> {
    let first = items.partition_point(|item| extent(item).0 <= times.start).saturating_sub(1);
    let parts = (first..items.len()).map(move |index| {
        let (from, until) = extent(&items[index]);
        let before = index.checked_sub(1).map_or(0, |it| extent(&items[it]).1.midpoint(from));
        let after = items.get(index + 1).map_or(u64::MAX, |it| extent(it).0.midpoint(until));
        (before.max(from.saturating_sub(REACH))..after.min(until + REACH), &items[index])
    });
    let parts = parts.take_while(move |(part, _)| part.start < times.end);
    let parts =
        parts.map(move |(part, it)| (part.start.max(times.start)..part.end.min(times.end), it));
    parts.filter(|(part, _)| !part.is_empty())
}
