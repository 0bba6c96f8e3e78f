//! Threads that, when their process or the recording ended, waited for locks that would never be free.

use rustc_hash::FxHashMap;

use super::{WaitSites, holds_by_waiter, name_of};
use crate::model::*;
use crate::select::Selection;
use crate::view::sentence::Site;

/// Two looks are not made at one moment, so a cycle has to last this long to be believed.
const SHORTEST: u64 = 50_000_000;
/// What a thread does for so long after its last wait is only its process being ended.
const SHUTDOWN: u64 = 30_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Deadlock {
    /// Each waits for the next, and the last for the first, unless its holder has ended.
    pub threads: Vec<StuckThread>,
    /// When the last of them began to wait.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StuckThread {
    pub thread: ThreadId,
    pub lock: String,
    pub holder: ThreadId,
    pub site: Site,
    pub stack: StackId,
}

impl Deadlock {
    /// The lock's holder ended without unlocking it.
    pub fn is_abandoned(&self) -> bool {
        self.threads.last().map(|last| last.holder) != self.threads.first().map(|it| it.thread)
    }
}

/// A thread's last wait for a lock.
#[derive(Clone, Copy)]
struct LastWait {
    holder: ThreadId,
    stack: StackId,
    start: u64,
    end: u64,
}

/// They are those of the whole profile, whatever the query.
pub fn deadlocks(selection: &Selection) -> Vec<Deadlock> {
    let profile = &**selection.profile();
    if profile.holds.is_empty() || !profile.has_timestamps() {
        return Vec::new();
    }
    let (ends, waits) = last_waits(profile);
    let mut stacks = WaitSites::new(selection);
    let mut visited_from = profile.threads.with(None);
    let mut found = Vec::new();
    for first in profile.threads.ids() {
        let (mut path, mut next) = (Vec::new(), first);
        while let (None, Some(wait)) = (visited_from[next], waits[next]) {
            visited_from[next] = Some(first);
            path.push((next, wait));
            next = wait.holder;
        }
        let Some(&(_, last)) = path.last() else { continue };
        let has_ended = waits[next].is_none() && ends[next] > 0 && ends[next] + SHORTEST < last.end;
        let stuck = match path.iter().position(|&(thread, _)| thread == next) {
            Some(start) => &path[start..],
            None if has_ended => &path[path.len() - 1..],
            None => continue,
        };
        let since = stuck.iter().map(|(_, wait)| wait.start).max().unwrap_or(0);
        if stuck.iter().all(|(_, wait)| wait.end >= since + SHORTEST) {
            let thread = |&(thread, LastWait { holder, stack, .. }): &(ThreadId, LastWait)| {
                let lock = name_of(profile, profile.leaf(stack));
                StuckThread { thread, lock, holder, site: stacks.site(stack), stack }
            };
            found.push(Deadlock { threads: stuck.iter().map(thread).collect(), since });
        }
    }
    found
}

/// When each thread ended, and the wait for a lock that it was in until its process did.
fn last_waits(profile: &Profile) -> (Table<ThreadId, u64>, Table<ThreadId, Option<LastWait>>) {
    let (samples, holds) = (&profile.samples, holds_by_waiter(profile));
    let (mut ends, mut rows) = (profile.threads.with(0), profile.threads.with(None));
    let mut process_ends = FxHashMap::<u32, u64>::default();
    for (row, (&thread, &time)) in samples.thread.iter().zip(&samples.time).enumerate() {
        ends[thread] = time + profile.sample_length(row);
        let end = process_ends.entry(profile.threads[thread].pid).or_default();
        *end = ends[thread].max(*end);
        if holds[thread].last().is_some_and(|hold| time < hold.start + hold.duration) {
            rows[thread] = Some(row);
        }
    }
    let last_wait = |thread: ThreadId| {
        let (last, row) = (holds[thread].last()?, rows[thread]?);
        let (stack, end) = (samples.stack[row], last.start + last.duration);
        let mut start = last.start;
        for hold in holds[thread].iter().rev().skip(1) {
            if hold.holder != last.holder || hold.start + hold.duration != start {
                break;
            }
            start = hold.start;
        }
        let lasts = end + SHUTDOWN >= process_ends[&profile.threads[thread].pid];
        (lasts && !has_time_limit(profile, stack)).then_some(LastWait {
            holder: last.holder,
            stack,
            start,
            end,
        })
    };
    let waits = profile.threads.ids().map(last_wait).collect();
    (ends, waits)
}

fn has_time_limit(profile: &Profile, stack: StackId) -> bool {
    const NEAR: usize = 8;
    let names = profile.stacks.frames(stack).map(|id| profile.name(profile.locations[id].function));
    let mut of_libc = names.take(NEAR).filter(|name| name.contains("pthread_"));
    of_libc.any(|name| name.contains("_timed") || name.contains("_clock"))
}
