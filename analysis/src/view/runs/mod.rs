//! Compares several runs a side, and judges each change by the spread between the runs.

mod lines;
mod spread;

use rustc_hash::FxHashMap;

use super::diff::{Change, Comparison, FunctionChange, largest_first};
use crate::model::*;
use crate::select::Selection;
pub use lines::LineChange;
use spread::Figures;

/// One timed run a side says nothing of how much runs vary. Where the user gives no limit, a change
/// must then exceed this share.
const LIMIT_FOR_SINGLE_RUNS: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    Faster,
    Same,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
        }
    }
}

/// Every figure is the mean of a run, in After's unit. Arrays have Before first, then After.
pub struct Runs<'s> {
    /// Each side's runs added up. It pairs their functions.
    pub sums: &'s Comparison<'s>,
    sides: [Vec<ScaledRun<'s>>; 2],
    /// What one sample costs, or 0 where costs were counted.
    step: f64,
}

struct ScaledRun<'s> {
    selection: &'s Selection,
    /// What one of its units is in After's.
    scale: f64,
}

/// What makes two functions one when profiles are added up.
type Identity<'p> = (&'p str, Option<(&'p str, &'p [u8])>, Option<&'p str>, u32, FunctionKind);

fn identity(profile: &Profile, id: FunctionId) -> Identity<'_> {
    let Function { name, library, file, line, kind } = profile.functions[id];
    let library = library.map(|id| (profile.library_path(id), &profile.libraries[id].build_id[..]));
    (&profile.strings[name], library, file.map(|id| profile.file_path(id)), line, kind)
}

impl<'s> Runs<'s> {
    /// No side may be empty. With one run a side, `sums` compares those very selections.
    /// `as_shares` scales every run to After's mean.
    pub fn new(sums: &'s Comparison<'s>, runs: [Vec<&'s Selection>; 2], as_shares: bool) -> Self {
        let after = Figures::of(runs[1].iter().map(|run| run.whole())).mean;
        let scaled = |runs: &[&'s Selection], scale: f64| -> Vec<_> {
            let run = |&selection: &&'s Selection| match selection.whole() {
                whole if as_shares && whole > 0.0 => ScaledRun { selection, scale: after / whole },
                _ => ScaledRun { selection, scale },
            };
            runs.iter().map(run).collect()
        };
        let sides = [scaled(&runs[0], sums.scale), scaled(&runs[1], 1.0)];
        let step = |run: &ScaledRun| match run.selection.samples() {
            Some(samples) if samples > 0.0 => (run.selection.total() * run.scale / samples).abs(),
            _ => 0.0,
        };
        Self { sums, step: sides.iter().flatten().map(step).fold(0.0, f64::max), sides }
    }

    pub fn counts(&self) -> [usize; 2] {
        self.sides.each_ref().map(Vec::len)
    }

    /// Whether there is more than one run on some side, and so a spread to judge by.
    pub fn has_spread(&self) -> bool {
        self.counts() != [1, 1]
    }

    /// `costs` has a figure for each run, in that run's own unit.
    fn change(&self, costs: &[Vec<f64>; 2]) -> Change {
        if !self.has_spread() {
            return self.sums.change(costs[0][0], costs[1][0]);
        }
        let [before, after] = [0, 1].map(|side| {
            Figures::of(self.sides[side].iter().zip(&costs[side]).map(|(run, it)| it * run.scale))
        });
        let is_noise = !spread::differ(before, after, self.step);
        Change { before: before.mean, after: after.mean, is_noise }
    }

    pub fn total(&self) -> Change {
        let totals = |side: &Vec<ScaledRun>| side.iter().map(|it| it.selection.total()).collect();
        match self.has_spread() {
            true => self.change(&self.sides.each_ref().map(totals)),
            false => self.sums.total(),
        }
    }

    /// The standard deviation of a run's total, on a side that has several runs.
    pub fn spreads(&self) -> [Option<f64>; 2] {
        self.sides.each_ref().map(|side| {
            let totals = side.iter().map(|run| run.selection.total() * run.scale);
            Figures::of(totals).variance.map(f64::sqrt)
        })
    }

    /// The share of Before's total that a change must exceed to count.
    pub fn limit(&self, given: Option<f64>) -> f64 {
        let is_timed = self.sums.after.metric().unit == Unit::Nanoseconds;
        given.unwrap_or(if is_timed && !self.has_spread() { LIMIT_FOR_SINGLE_RUNS } else { 0.0 })
    }

    /// What the totals alone say. A change counts if it is past both the noise and the limit.
    pub fn verdict_of_totals(&self, limit: Option<f64>) -> Verdict {
        let total = self.total();
        match total.difference() {
            _ if total.is_noise => Verdict::Same,
            it if it.abs() <= total.before.abs() * self.limit(limit) => Verdict::Same,
            more if more > 0.0 => Verdict::Slower,
            _ => Verdict::Faster,
        }
    }

    /// `None` where a run that failed leaves it open, since it may have done only part of the work.
    /// Commands that all end with one status, as `grep` may, are still compared, but are never
    /// called faster.
    pub fn verdict(&self, limit: Option<f64>) -> Option<Verdict> {
        let verdict = self.verdict_of_totals(limit);
        let exits: Vec<_> = self.exits(0).chain(self.exits(1)).collect();
        let Some(&failed) = exits.iter().flatten().find(|exit| !exit.is_success()) else {
            return Some(verdict);
        };
        let is_usual =
            matches!(failed, Exit::Status(_)) && exits.iter().all(|&it| it == Some(failed));
        (is_usual && verdict != Verdict::Faster).then_some(verdict)
    }

    /// The first of After's runs that ended in a way in which Before's did not, and how.
    pub fn new_failure(&self) -> Option<(usize, String)> {
        self.exits(1).enumerate().find_map(|(run, exit)| {
            let exit = exit?;
            let is_new = self.exits(0).any(|before| before.is_some_and(Exit::is_success))
                || self.exits(0).all(|before| before != Some(exit));
            Some((run, exit.failure().filter(|_| is_new)?))
        })
    }

    /// `After's run 2 crashed with SIGSEGV.`, for each run that did not end well.
    pub fn failures(&self) -> Vec<String> {
        let of_side = |(side, name): (usize, &'static str)| {
            self.exits(side).zip(1..).filter_map(move |(exit, run)| {
                let failure = exit?.failure()?;
                Some(match self.sides[side].len() {
                    1 => format!("{name} {failure}."),
                    _ => format!("{name}'s run {run} {failure}."),
                })
            })
        };
        ["Before", "After"].into_iter().enumerate().flat_map(of_side).collect()
    }

    fn exits(&self, side: usize) -> impl Iterator<Item = Option<Exit>> {
        self.sides[side].iter().map(|run| run.selection.profile().meta.run.exit)
    }

    /// The functions that have a cost in some run, the largest change of self cost first. Their ids
    /// are those of [`Runs::sums`].
    pub fn functions(&self) -> Vec<FunctionChange> {
        if !self.has_spread() {
            return self.sums.functions();
        }
        let costs_of_run = |run: &ScaledRun<'s>| {
            let mut costs = FxHashMap::<_, [f64; 2]>::default();
            for (id, cost) in run.selection.functions().entries() {
                let sum = costs.entry(identity(run.selection.profile(), id)).or_default();
                *sum = [sum[0] + cost.own, sum[1] + cost.total];
            }
            costs
        };
        let costs = self.sides.each_ref().map(|side| Vec::from_iter(side.iter().map(costs_of_run)));
        // The peak of several runs' sum is that of one run, so it need not have every function.
        largest_first(self.sums.all_functions().map(|mut change| {
            let ids = [(self.sums.before, change.before), (self.sums.after, change.after)];
            let keys = ids.map(|(sum, id)| id.map(|id| identity(sum.profile(), id)));
            [change.own, change.total] = [0, 1].map(|figure| {
                self.change(&[0, 1].map(|side| {
                    let found = costs[side].iter().map(|run| run.get(keys[side].as_ref()?));
                    found.map(|cost| cost.map_or(0.0, |cost| cost[figure])).collect()
                }))
            });
            let (own, total) = (change.own, change.total);
            change.before = change.before.filter(|_| own.before != 0.0 || total.before != 0.0);
            change.after = change.after.filter(|_| own.after != 0.0 || total.after != 0.0);
            change
        }))
    }
}
