//! The order of the costliest functions, in which waiting for work never leads.

use super::table::TableRow;
use crate::select::{Selection, WaitingForWork};
use crate::words::{quantity, share};

/// Orders rows of functions by their self cost without waiting for work. If that changes their
/// order, it returns a sentence that says so.
pub fn put_waiting_for_work_last(selection: &Selection, rows: &mut [TableRow]) -> Option<String> {
    let waiting = WaitingForWork::of(selection)?;
    let rank = |row: &TableRow| row.own - waiting.of_function[row.function];
    let order = |one: &TableRow, other: &TableRow| rank(other).total_cmp(&rank(one));
    if rows.is_sorted_by(|one, other| order(one, other).is_le()) {
        return None;
    }
    rows.sort_by(order);
    Some(format!(
        "The order leaves out the {} ({}) in which threads waited for work, or for others that \
         were at work.",
        quantity(waiting.total, selection.metric()),
        share(waiting.total, selection.whole())
    ))
}
