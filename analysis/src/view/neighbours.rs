//! A function's callers and callees.

use serde::{Deserialize, Serialize};

use crate::model::FunctionId;
use crate::select::{CallCost, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    pub function: FunctionId,
    /// The cost of the calls between the two. `None` inside a recursion of a file without stacks.
    pub cost: Option<f64>,
    pub calls: Option<u64>,
}

/// The costliest first.
pub fn callers(selection: &Selection, function: FunctionId) -> Vec<Neighbour> {
    neighbours(selection, |call| (call.callee == function).then_some(call.caller))
}

/// The costliest first.
pub fn callees(selection: &Selection, function: FunctionId) -> Vec<Neighbour> {
    neighbours(selection, |call| (call.caller == function).then_some(call.callee))
}

fn neighbours(
    selection: &Selection,
    other: impl Fn(&CallCost) -> Option<FunctionId>,
) -> Vec<Neighbour> {
    let neighbour =
        |call| Some(Neighbour { function: other(call)?, cost: call.cost, calls: call.count });
    let mut found: Vec<_> = selection.calls().iter().filter_map(neighbour).collect();
    found.sort_by(|a, b| b.cost.unwrap_or(0.0).total_cmp(&a.cost.unwrap_or(0.0)));
    found
}
