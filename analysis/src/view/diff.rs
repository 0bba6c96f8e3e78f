//! What changed between two profiles.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::table::{self, Grouping, TableRow};
use crate::model::*;
use crate::pairing::{Pairing, Side};
use crate::select::{Category, Selection};
use crate::words::{amount, exact_amount, exact_quantity, metric_label, quantity, share};

/// A change must exceed this many standard errors, which chance does once in 100.
const STANDARD_ERRORS: f64 = 2.58;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Incomparable {
    #[error(
        "one profile measures {0} and the other {1}: choose a metric that both have, or compare them as shares"
    )]
    Metrics(String, String),
    #[error(
        "one profile was recorded in {} mode and the other in {} mode: record both in one mode, or compare them as shares",
        .0.name(),
        .1.name()
    )]
    Modes(Mode, Mode),
}

/// Two selections, lined up. Every cost that it gives is in After's unit.
pub struct Comparison<'s> {
    pub before: &'s Selection,
    pub after: &'s Selection,
    /// What one of Before's units is in After's.
    pub scale: f64,
    /// `scale` makes Before's total After's.
    pub as_shares: bool,
    pub pairing: Arc<Pairing>,
    /// If clocks measured them: the time of Before's selected threads, and of After's.
    pub clocked: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// Sampling alone could explain the difference.
    pub is_noise: bool,
}

impl Change {
    pub fn difference(&self) -> f64 {
        self.after - self.before
    }

    /// `+1.20 s`, `−300 ms`.
    pub fn signed(&self, unit: Unit) -> String {
        let sign = ["−", "", "+"]
            [(self.difference() >= 0.0) as usize + (self.difference() > 0.0) as usize];
        format!("{sign}{}", amount(self.difference().abs(), unit))
    }
}

/// A function of either profile, or of both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionChange {
    pub before: Option<FunctionId>,
    pub after: Option<FunctionId>,
    pub own: Change,
    pub total: Change,
    /// A side has only a lower bound for the total, so the difference of the two says nothing.
    pub total_is_bound: bool,
}

impl FunctionChange {
    /// What follows the name of a function that only one side has.
    pub fn mark(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => " (new)",
            (_, None) => " (gone)",
            _ => "",
        }
    }
}

/// The functions that some side has, the largest change of self cost first.
pub(super) fn largest_first(changes: impl Iterator<Item = FunctionChange>) -> Vec<FunctionChange> {
    let mut changes: Vec<_> = changes.filter(|it| it.before.or(it.after).is_some()).collect();
    let size = |change: Change| change.difference().abs();
    changes.sort_by(|a, b| {
        size(b.own).total_cmp(&size(a.own)).then(size(b.total).total_cmp(&size(a.total)))
    });
    changes
}

impl<'s> Comparison<'s> {
    /// `as_shares` scales Before to After's total, for runs of unequal length.
    pub fn new(
        before: &'s Selection,
        after: &'s Selection,
        as_shares: bool,
    ) -> Result<Self, Incomparable> {
        let label = |selection: &Selection| metric_label(selection.metric());
        let scale = match as_shares {
            true if before.whole() > 0.0 => after.whole() / before.whole(),
            true => 1.0,
            false => scale((before.profile(), before.metric()), (after.profile(), after.metric()))
                .ok_or_else(|| match before.profile().meta.mode.zip(after.profile().meta.mode) {
                    Some((old, new)) if old != new => Incomparable::Modes(old, new),
                    _ => Incomparable::Metrics(label(before), label(after)),
                })?,
        };
        let is_theirs = |pairing: &&Arc<Pairing>| {
            Arc::ptr_eq(pairing.profile(Side::Before), before.profile())
                && Arc::ptr_eq(pairing.profile(Side::After), after.profile())
        };
        let pairing = after.pairing().filter(is_theirs).cloned();
        let pairing = pairing
            .unwrap_or_else(|| Pairing::new(before.profile().clone(), after.profile().clone()));
        let clocked = clocked_total(before).zip(clocked_total(after));
        Ok(Self { before, after, scale, as_shares, pairing, clocked })
    }

    /// Takes `before` in Before's own unit.
    pub fn change(&self, before: f64, after: f64) -> Change {
        let per_sample = |selection: &Selection| match selection.samples() {
            Some(samples) if samples > 0.0 => (selection.total() / samples).abs(),
            // In a sampled heap, the variance is the cost times the mean weight of a sample.
            _ => {
                let cost = before.max(after).min(selection.total()).max(f64::MIN_POSITIVE);
                selection.uncertainty_behind(cost).map_or(0.0, |it| it.variance / cost)
            }
        };
        let (old, new) = (per_sample(self.before) * self.scale, per_sample(self.after));
        let before = before * self.scale;
        // Samples arrive like a Poisson process. If nothing changed, both sides measured one cost,
        // and the finer side says more about it: so each cost goes with the other's step.
        let mut variance = before.abs() * new + after.abs() * old;
        // Where clocks gave the totals, samples only divide them, and the count is binomial. One
        // more sample for and one against keep a share of 100% from looking certain.
        if let Some((all_before, all_after)) = self.clocked {
            let (all, step) = (all_before * self.scale + all_after, old + new);
            let elsewhere = (all - before - after).max(0.0);
            variance *= (elsewhere + step) / (all + 2.0 * step).max(f64::MIN_POSITIVE);
        }
        let noise = (STANDARD_ERRORS * variance.sqrt()).max(after.abs() * 1e-12);
        Change { before, after, is_noise: (after - before).abs() <= noise }
    }

    pub fn total(&self) -> Change {
        let (before, after) = (self.before.total(), self.after.total());
        let change = self.change(before, after);
        let is_same = |one: f64, other: f64| (one - other).abs() <= one.abs() * 1e-12;
        match self.clocked {
            Some(all) if is_same(all.0, before) && is_same(all.1, after) => {
                Change { is_noise: is_same(change.before, change.after), ..change }
            }
            _ => change,
        }
    }

    /// `After crashed with SIGSEGV.`, for each side that did not end well.
    pub fn failures(&self) -> Vec<String> {
        let failure = |(side, selection): (&str, &Selection)| {
            Some(format!("{side} {}.", selection.profile().meta.run.exit?.failure()?))
        };
        [("Before", self.before), ("After", self.after)].into_iter().filter_map(failure).collect()
    }

    /// `8.60 s → 3.80 s, 55.8% less`.
    pub fn headline(&self) -> String {
        self.headline_of(self.total(), "sampling noise", [1, 1])
    }

    /// `noise` names what a change of the total may be within. Each side is the sum of so many
    /// `runs`.
    pub fn headline_of(&self, total: Change, noise: &str, runs: [usize; 2]) -> String {
        let metric = self.after.metric();
        if self.as_shares {
            let [before, after] = [(self.before, runs[0]), (self.after, runs[1])]
                .map(|(it, runs)| quantity(it.total() / runs as f64, it.metric()));
            return format!("{before} → {after}, with Before scaled to After's total");
        }
        let verdict = match total.difference() {
            0.0 => "no change".into(),
            more if more > 0.0 && total.before <= 0.0 => "all new".into(),
            more if more > total.before => {
                format!("{:.2} times as much", total.after / total.before)
            }
            more if more > 0.0 => format!("{} more", share(more, total.before)),
            less => format!("{} less", share(-less, total.before)),
        };
        let noise = if total.is_noise && total.difference() != 0.0 {
            format!(", within {noise}")
        } else {
            String::new()
        };
        format!(
            "{} → {}, {verdict}{noise}",
            amount(total.before, metric.unit),
            quantity(total.after, metric)
        )
    }

    /// The functions that have a cost in either, the largest change of self cost first.
    pub fn functions(&self) -> Vec<FunctionChange> {
        let (before, after) = (self.before.functions(), self.after.functions());
        largest_first(self.all_functions().map(|change| FunctionChange {
            before: change.before.filter(|&id| !before[id].is_empty()),
            after: change.after.filter(|&id| !after[id].is_empty()),
            ..change
        }))
    }

    /// Those without a cost too.
    pub(super) fn all_functions(&self) -> impl Iterator<Item = FunctionChange> {
        let (before, after) = (self.before.functions(), self.after.functions());
        let pairs = &self.pairing.functions;
        let old = before.ids().map(|id| (Some(id), pairs.partner(Side::Before, id)));
        let new = after
            .ids()
            .filter(|&id| pairs.partner(Side::After, id).is_none())
            .map(|id| (None, Some(id)));
        old.chain(new).map(move |(old, new)| {
            let was = old.map(|id| before[id]).unwrap_or_default();
            let is = new.map(|id| after[id]).unwrap_or_default();
            FunctionChange {
                before: old,
                after: new,
                own: self.change(was.own, is.own),
                total: self.change(was.total, is.total),
                total_is_bound: was.cycle.or(is.cycle).is_some(),
            }
        })
    }

    /// The rows of both sides' tables, each with its partner, by side. After's rows come first.
    pub fn rows(&self, grouping: Grouping) -> Vec<[Option<TableRow>; 2]> {
        let mut rows = Vec::new();
        let mut indices = FxHashMap::default();
        for (side, selection) in [(Side::After, self.after), (Side::Before, self.before)] {
            for row in table::rows(selection, grouping) {
                let index =
                    *indices.entry(self.row_key(side, &row, grouping)).or_insert(rows.len());
                rows.resize(rows.len().max(index + 1), [None; 2]);
                rows[index][side as usize] = Some(row);
            }
        }
        rows
    }

    fn row_key(&self, side: Side, row: &TableRow, grouping: Grouping) -> RowKey {
        let pairing = &self.pairing;
        let file = row.file.map(|file| pairing.files.common(side, file));
        match grouping {
            Grouping::Function => RowKey::Function(pairing.functions.common(side, row.function)),
            Grouping::Library => RowKey::Library {
                library: row.library.map(|library| pairing.libraries.common(side, library)),
                is_waiting: row.category == Category::Waiting,
            },
            Grouping::File => RowKey::Line(file, 0),
            Grouping::Line => match row
                .file
                .filter(|_| side == Side::Before)
                .and_then(|it| pairing.lines(side, it))
            {
                Some(lines) => lines
                    .partner(side, row.line)
                    .map_or(RowKey::RemovedLine(file, row.line), |line| RowKey::Line(file, line)),
                None => RowKey::Line(file, row.line),
            },
        }
    }

    /// The profile that has the function, After's if both do, and its id there.
    pub fn function_of(&self, change: &FunctionChange) -> (&'s Profile, FunctionId) {
        match (change.after, change.before) {
            (Some(function), _) => (self.after.profile(), function),
            (None, function) => (self.before.profile(), function.expect("it is in one of the two")),
        }
    }

    /// Explains a change in what `name` cost.
    pub fn explain(&self, name: &str, change: Change) -> String {
        let metric = self.after.metric();
        let (before, after) =
            (exact_amount(change.before, metric.unit), exact_quantity(change.after, metric));
        let noise = match change.is_noise && change.difference() != 0.0 {
            true => " Sampling alone could explain that.",
            false => "",
        };
        format!("{name} went from {before} to {after}: {}.{noise}", change.signed(metric.unit))
    }
}

/// What the two rows of a pair share, in the pairing's common ids and After's line numbers.
#[derive(PartialEq, Eq, Hash)]
enum RowKey {
    Function(FunctionId),
    Library { library: Option<LibraryId>, is_waiting: bool },
    Line(Option<FileId>, u32),
    RemovedLine(Option<FileId>, u32),
}

/// The time of the selected threads, if their clocks measured it. In a recording each sample weighs
/// the time since the last, so the sum has no sampling error. A file with gaps may hold only a
/// selection, whose sum is as uncertain as that of any other part of the samples.
fn clocked_total(selection: &Selection) -> Option<f64> {
    let profile = selection.profile();
    let is_clocked = profile.meta.format == RECORDING
        && selection.metric().unit == Unit::Nanoseconds
        && !profile.meta.has_gaps;
    let costs = &profile.samples.costs.columns[selection.metric_index().filter(|_| is_clocked)?];
    let rows = profile.samples.thread.iter().zip(costs);
    Some(rows.filter(|(thread, _)| selection.keeps_thread(**thread)).map(|(_, cost)| cost).sum())
}

/// What one unit of Before's metric is in After's, if the two measure the same thing.
pub(crate) fn scale(before: (&Profile, &Metric), after: (&Profile, &Metric)) -> Option<f64> {
    let nanoseconds = |(profile, metric): (&Profile, &Metric)| match (metric.unit, &profile.meta) {
        (Unit::Nanoseconds, _) => Some(1.0),
        (Unit::Samples, meta) if meta.interval > 0 && meta.mode != Some(Mode::Object) => {
            Some(meta.interval as f64)
        }
        _ => None,
    };
    let modes = before.0.meta.mode.zip(after.0.meta.mode);
    let (old, new) = (before.1, after.1);
    match nanoseconds(before).zip(nanoseconds(after)) {
        _ if modes.is_some_and(|(old, new)| old != new) => None,
        Some((old, new)) => Some(old / new),
        // Folded stacks count samples, whether or not some count has a fraction.
        None if old.name == SAMPLES && new.name == SAMPLES => Some(1.0),
        None => (old.unit == new.unit && (old.unit == Unit::Bytes || old.name == new.name))
            .then_some(1.0),
    }
}
