//! The contended locks: how long threads waited for each, where, and what its holder was doing.

mod deadlocks;
mod pools;
mod sentences;

use rustc_hash::{FxHashMap, FxHashSet};

use super::sentence::Site;
use super::tally::{Map, heaviest};
use crate::model::*;
use crate::query::Query;
use crate::select::{Category, SelectedRow, Selection};
pub use deadlocks::{Deadlock, StuckThread, deadlocks};
use pools::{Pools, waits_for_work};
pub use sentences::{contention, deadlock};

#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// Its variable, or else its address, or else the function that waited for it.
    pub name: String,
    /// The leaf of the stacks that waited for it.
    pub wait: FunctionId,
    /// Nanoseconds, added up over the waiting threads.
    pub waited: f64,
    /// Both by cost. A holder's is the others' waiting while it held the lock.
    pub waiters: Vec<Party>,
    pub holders: Vec<Party>,
    /// The waiting during which no holder's stack is known.
    pub unknown: f64,
    pub why_unknown: &'static str,
}

/// A function of the user's that waited for a lock, or held it.
#[derive(Clone, Debug, PartialEq)]
pub struct Party {
    /// Its costliest line.
    pub site: Site,
    pub cost: f64,
    /// The costliest of that line's stacks.
    pub stack: StackId,
    pub threads: usize,
}

impl Party {
    /// What its stack was in, if that is not the function itself: a callee or a wait.
    pub fn activity(&self, profile: &Profile) -> Option<FunctionId> {
        Some(profile.leaf(self.stack)).filter(|&leaf| leaf != self.site.function)
    }
}

/// What tells one lock from another. An address means a lock only in one process, and without one
/// the waiting function has to stand for the lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    Variable(FunctionId),
    Address(FunctionId, u32),
    WaitedForIn(FunctionId),
}

#[derive(Default)]
struct Tally {
    waiters: Map<(StackId, ThreadId), f64>,
    holders: Map<(StackId, ThreadId), f64>,
    has_owner: bool,
}

/// By the time waited, the longest first. Idle threads count, since one that is stuck looks idle.
pub fn locks(selection: &Selection) -> Vec<Lock> {
    let profile = &**selection.profile();
    if !profile.waits.values().any(|wait| wait.kind == WaitKind::Futex) {
        return Vec::new();
    }
    let query = Query { metric: None, hide_idle_threads: false, ..selection.query().clone() };
    let other = (query != *selection.query()).then(|| selection.requery(&query).ok()).flatten();
    let selection = other.as_ref().unwrap_or(selection);
    if selection.metric().unit != Unit::Nanoseconds {
        return Vec::new();
    }
    let (mut stacks, holds) = (WaitSites::new(selection), holds_by_waiter(profile));
    let pools = Pools::find(selection, |stack| stacks.site(stack).function);
    let mut tallies = Map::<Identity, Tally>::default();
    for row in selection.rows().filter(|row| row.cost > 0.0) {
        let during = overlapping(&holds[row.thread], row.time, row.time + row.length);
        let Some(identity) = stacks.lock_of(&row, !during.is_empty()) else { continue };
        let workers = (stacks.site(row.stack).function, profile.threads[row.thread].pid);
        let mut holders = during.iter().filter_map(|hold| hold.stack);
        if pools.had_no_work(workers, &row) && holders.all(|stack| waits_for_work(profile, stack)) {
            continue;
        }
        let tally = tallies.entry(identity).or_default();
        *tally.waiters.entry((row.stack, row.thread)).or_default() += row.cost;
        tally.has_owner |= !during.is_empty();
        let mut left = row.cost;
        for (hold, stack) in during.iter().filter_map(|hold| Some((hold, hold.stack?))) {
            let start = hold.start.max(row.time);
            let length =
                (hold.start + hold.duration).min(row.time + row.length).saturating_sub(start);
            let cost =
                (selection.filter().part(row.thread, start, length) * length as f64).min(left);
            left -= cost;
            *tally.holders.entry((stack, hold.holder)).or_default() += cost;
        }
    }
    let mut locks: Vec<_> = tallies.iter().filter_map(|(&id, it)| stacks.lock(id, it)).collect();
    locks.sort_by(|a, b| b.waited.total_cmp(&a.waited));
    locks
}

/// Whether [`locks`] may find any.
pub fn has_waits_for_locks(profile: &Profile) -> bool {
    let is_lock = |(id, stack): (StackId, &Stack)| {
        profile.wait_at(id).filter(|wait| wait.kind == WaitKind::Futex).is_some_and(|wait| {
            wait.target_kind() == Some(TargetKind::NamedLock)
                || stack.caller.is_some_and(|caller| profile.lock_kind(caller).is_some())
        })
    };
    !profile.holds.is_empty() || !profile.waits.is_empty() && profile.stacks.entries().any(is_lock)
}

/// What to say where a view of locks is empty.
pub fn no_locks(profile: &Profile) -> &'static str {
    match profile.meta.mode == Some(Mode::Wall) && profile.meta.format == RECORDING {
        true => "No thread was seen blocked on a lock. A lock that spins shows as running time.",
        false => "Record with `stackglass record --mode wall` to see waiting for locks.",
    }
}

fn holds_by_waiter(profile: &Profile) -> Table<ThreadId, Vec<&Hold>> {
    let mut holds = profile.threads.with(Vec::new());
    for hold in &profile.holds {
        holds[hold.waiter].push(hold);
    }
    holds
}

/// Of one waiter's holds, which follow one another.
fn overlapping<'h, 'p>(holds: &'h [&'p Hold], start: u64, end: u64) -> &'h [&'p Hold] {
    let later = &holds[holds.partition_point(|hold| hold.start + hold.duration <= start)..];
    &later[..later.partition_point(|hold| hold.start < end)]
}

/// What is known of recorded stacks. A holder's may be one that the query's transforms drop.
struct WaitSites<'s> {
    selection: &'s Selection,
    profile: &'s Profile,
    sites: FxHashMap<StackId, Site>,
    kinds: FxHashMap<StackId, Option<LockKind>>,
}

impl<'s> WaitSites<'s> {
    fn new(selection: &'s Selection) -> Self {
        let (sites, kinds) = Default::default();
        Self { selection, profile: selection.profile(), sites, kinds }
    }

    /// The innermost frame of the user's code, or else of any code above the C library.
    fn site(&mut self, stack: StackId) -> Site {
        /// These are linked into the program, and without paths they pass for the user's code.
        const LOCK_LIBRARIES: [&str; 4] =
            ["parking_lot::", "parking_lot_core::", "lock_api::", "absl::"];
        let (selection, profile) = (self.selection, self.profile);
        *self.sites.entry(stack).or_insert_with(|| {
            let is_in_lock = |frame: &Location| {
                let name = profile.name(frame.function).trim_start_matches('<');
                LOCK_LIBRARIES.iter().any(|start| name.starts_with(start))
            };
            let frames = || {
                profile
                    .stacks
                    .frames(stack)
                    .map(|id| profile.locations[id])
                    .filter(|it| !is_in_lock(it))
            };
            let is_mine = |frame: &Location| selection.category(frame.function) == Category::Mine;
            let is_above_libc = |frame: &Location| {
                let function = &profile.functions[frame.function];
                let library = function.library.map_or("", |id| profile.library_name(id));
                matches!(function.kind, FunctionKind::Code | FunctionKind::Unnamed)
                    && !["libc.so", "libc-", "libpthread"].iter().any(|it| library.starts_with(it))
            };
            let found = frames().find(is_mine).or_else(|| frames().find(is_above_libc));
            let frame = found.unwrap_or(profile.locations[profile.stacks[stack].location]);
            Site::at(frame.function, frame.place)
        })
    }

    fn lock_of(&mut self, row: &SelectedRow, has_owner: bool) -> Option<Identity> {
        let (profile, leaf) = (self.profile, self.profile.leaf(row.stack));
        let wait = profile.wait(leaf).filter(|wait| wait.kind == WaitKind::Futex)?;
        let by_name = || profile.lock_kind(profile.stacks[row.stack].caller?);
        let kind = *self.kinds.entry(row.stack).or_insert_with(by_name);
        match (wait.target_kind(), kind) {
            (Some(TargetKind::NamedLock), _) => Some(Identity::Variable(leaf)),
            // Version 0.1 called every futex a lock.
            (Some(TargetKind::LockAt(_)), kind)
                if has_owner || kind.is_some_and(|kind| kind != LockKind::Parked) =>
            {
                Some(Identity::Address(leaf, profile.threads[row.thread].pid))
            }
            (_, Some(_)) => Some(Identity::WaitedForIn(self.site(row.stack).function)),
            (_, None) => None,
        }
    }

    fn lock(&mut self, identity: Identity, tally: &Tally) -> Option<Lock> {
        let (waiters, holders) = (self.parties(&tally.waiters), self.parties(&tally.holders));
        let sum = |parties: &[Party]| parties.iter().fold(0.0, |sum, party| sum + party.cost);
        let wait = self.profile.leaf(waiters.first()?.stack);
        Some(Lock {
            name: match identity {
                Identity::Variable(_) | Identity::Address(..) => name_of(self.profile, wait),
                Identity::WaitedForIn(function) => format!("(in {})", self.profile.name(function)),
            },
            wait,
            waited: sum(&waiters),
            unknown: (sum(&waiters) - sum(&holders)).max(0.0),
            why_unknown: match (tally.has_owner, holders.is_empty()) {
                (true, false) => "It was between two holders, or its holder was not sampled.",
                (true, true) => "Its holder was never sampled while it held it, or had ended.",
                (false, _) => {
                    "No holder was seen. Only glibc's mutexes, and its read-write locks under a writer, record their owner."
                }
            },
            waiters,
            holders,
        })
    }

    fn parties(&mut self, costs: &Map<(StackId, ThreadId), f64>) -> Vec<Party> {
        let mut by_function = Map::<FunctionId, Vec<_>>::default();
        for (&(stack, thread), &cost) in costs.iter().filter(|(_, cost)| **cost > 0.0) {
            let site = self.site(stack);
            by_function.entry(site.function).or_default().push((site, stack, thread, cost));
        }
        let party = |parts: &Vec<(Site, StackId, ThreadId, f64)>| {
            let (site, _) = heaviest(parts.iter().map(|part| (part.0, part.3)))?;
            let of_line = parts.iter().filter(|part| part.0 == site);
            Some(Party {
                site,
                cost: parts.iter().map(|part| part.3).sum(),
                stack: heaviest(of_line.map(|part| (part.1, part.3)))?.0,
                threads: parts.iter().map(|part| part.2).collect::<FxHashSet<_>>().len(),
            })
        };
        let mut parties: Vec<_> = by_function.values().filter_map(party).collect();
        parties.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        parties
    }
}

/// The variable or the address in the name of a wait for a lock.
fn name_of(profile: &Profile, wait: FunctionId) -> String {
    let target = profile.wait(wait).and_then(|wait| wait.target.as_ref());
    target.map_or("(unnamed)", |target| target.borrowed().split().1).into()
}
