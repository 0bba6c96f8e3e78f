//! Recognises pools in which one worker holds a lock while it waits for a job, and the other workers
//! wait for that lock. They wait for work, and not for one another.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::*;
use crate::query::Query;
use crate::select::{SelectedRow, Selection};

/// The function that workers run, and their process.
type Workers = (FunctionId, u32);

/// For each kind of worker that takes turns, the times in which one waited for work, in order.
#[derive(Default)]
pub struct Pools(FxHashMap<Workers, Vec<RangeInclusive<u64>>>);

#[derive(Default)]
struct Waits {
    for_work: Vec<RangeInclusive<u64>>,
    locks: FxHashSet<FunctionId>,
}

impl Pools {
    /// Looks at the whole profile. `function_of` gives the user's function in a stack.
    pub fn find(selection: &Selection, mut function_of: impl FnMut(StackId) -> FunctionId) -> Self {
        let profile = selection.profile();
        let for_work: FxHashSet<StackId> =
            profile.stacks.ids().filter(|&stack| waits_for_work(profile, stack)).collect();
        let query = Query { hide_idle_threads: false, ..Query::default() };
        let whole = (!for_work.is_empty()).then(|| selection.requery(&query).ok()).flatten();
        let mut all = FxHashMap::<Workers, Waits>::default();
        for row in whole.iter().flat_map(Selection::rows) {
            let Some(wait) = profile.wait_at(row.stack) else { continue };
            let waits =
                all.entry((function_of(row.stack), profile.threads[row.thread].pid)).or_default();
            if for_work.contains(&row.stack) {
                waits.for_work.push(row.time..=row.time + row.length);
            } else if wait.kind == WaitKind::Futex {
                waits.locks.insert(profile.leaf(row.stack));
            }
        }
        Self(all.into_iter().filter_map(|(workers, it)| Some((workers, it.turns()?))).collect())
    }

    /// Whether another of the `workers` was waiting for work during most of `row`.
    pub fn had_no_work(&self, workers: Workers, row: &SelectedRow) -> bool {
        let Some(turns) = self.0.get(&workers).filter(|it| !it.is_empty()) else { return false };
        let (start, end) = (row.time, row.time + row.length);
        let later = &turns[turns.partition_point(|turn| *turn.end() < start)..];
        let during = later.iter().take_while(|turn| *turn.start() <= end);
        let shared: u64 = during.map(|turn| end.min(*turn.end()) - start.max(*turn.start())).sum();
        2 * shared >= row.length
    }
}

impl Waits {
    /// The waits for work, joined. `None` if more threads waited at once than the locks let in, as
    /// they do when each has a channel of its own.
    fn turns(mut self) -> Option<Vec<RangeInclusive<u64>>> {
        /// Sampled waits overlap a little at their ends.
        const SLACK: f64 = 1.25;
        let length = |waits: &[RangeInclusive<u64>]| {
            waits.iter().map(|wait| (wait.end() - wait.start()) as f64).sum::<f64>()
        };
        self.for_work.sort_by_key(|wait| *wait.start());
        let mut joined: Vec<RangeInclusive<u64>> = Vec::new();
        for wait in &self.for_work {
            match joined.last_mut().filter(|last| last.contains(wait.start())) {
                Some(last) => *last = *last.start()..=*last.end().max(wait.end()),
                None => joined.push(wait.clone()),
            }
        }
        let most = length(&joined) * self.locks.len() as f64 * SLACK;
        (length(&self.for_work) <= most).then_some(joined)
    }
}

/// Whether a thread on this stack is blocked until a client or a message comes.
pub fn waits_for_work(profile: &Profile, stack: StackId) -> bool {
    const NEAR: usize = 12;
    let names = profile.stacks.frames(stack).map(|id| profile.name(profile.locations[id].function));
    let is_receive = |name: &str| name.contains("std::sync::mp") && name.contains("::recv");
    profile
        .wait_at(stack)
        .is_some_and(|wait| wait.kind == WaitKind::Accept || names.take(NEAR).any(is_receive))
}
