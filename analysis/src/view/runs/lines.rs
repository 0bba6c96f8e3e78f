//! The self costs of source lines in two sets of runs, followed through edits.

use rustc_hash::FxHashMap;

use super::Runs;
use crate::model::{FileId, Profile};
use crate::pairing::Side;
use crate::view::diff::Change;
use crate::view::table::{self, Grouping};
use crate::view::tally::Map;

pub struct LineChange<'s> {
    /// As After has it, unless the line is gone.
    pub path: &'s str,
    pub line: u32,
    /// Only Before's source has it.
    pub is_gone: bool,
    pub own: Change,
}

impl<'s> Runs<'s> {
    /// The lines that have a self cost in some run, the largest change first.
    pub fn lines(&self) -> Vec<LineChange<'s>> {
        let before = self.sums.before.profile();
        let files: FxHashMap<_, _> =
            before.files.ids().map(|id| (before.file_path(id), id)).collect();
        let mut costs = Map::<(&str, u32, bool), [Vec<f64>; 2]>::default();
        for (side, runs) in self.sides.iter().enumerate() {
            for (index, run) in runs.iter().enumerate() {
                let profile: &'s Profile = run.selection.profile();
                for row in table::rows(run.selection, Grouping::Line) {
                    let Some(file) = row.file.filter(|_| row.line != 0 && row.own != 0.0) else {
                        continue;
                    };
                    let (path, line) = (profile.file_path(file), row.line);
                    let key = if side == 0 {
                        self.successor(files.get(path).copied(), path, line)
                    } else {
                        (path, line, false)
                    };
                    let zeros = || self.counts().map(|count| vec![0.0; count]);
                    costs.entry(key).or_insert_with(zeros)[side][index] += row.own;
                }
            }
        }
        let changes = costs.into_iter().map(|((path, line, is_gone), costs)| LineChange {
            path,
            line,
            is_gone,
            own: self.change(&costs),
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by(|a, b| b.own.difference().abs().total_cmp(&a.own.difference().abs()));
        changes
    }

    /// Where a line of Before is in After, and whether it is gone, in which case it keeps its place.
    fn successor(&self, file: Option<FileId>, path: &'s str, line: u32) -> (&'s str, u32, bool) {
        let (pairing, after): (_, &'s Profile) = (&self.sums.pairing, self.sums.after.profile());
        let partner = file.and_then(|file| {
            Some((pairing.files.partner(Side::Before, file)?, pairing.lines(Side::Before, file)?))
        });
        let Some((new, lines)) = partner else { return (path, line, false) };
        let line_now = lines.partner(Side::Before, line);
        line_now.map_or((path, line, true), |line| (after.file_path(new), line, false))
    }
}
