//! Costs by function and by call, and how stacks give them.

use rustc_hash::FxHashMap;

use super::CallTree;
use crate::model::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FunctionCost {
    pub own: f64,
    /// Counts each sample once, however often the function recurs.
    pub total: f64,
    pub calls: Option<u64>,
    /// It calls itself, directly or through others.
    pub recursive: bool,
    /// Its index in [`Selection::cycles`](super::Selection::cycles). Its total is then a lower
    /// bound: its self cost and its calls that leave the group.
    pub cycle: Option<u32>,
}

impl FunctionCost {
    pub fn is_empty(&self) -> bool {
        self.own == 0.0 && self.total == 0.0 && self.calls.unwrap_or(0) == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallCost {
    pub caller: FunctionId,
    pub callee: FunctionId,
    /// `None` inside a recursion that the file counts once for every level.
    pub cost: Option<f64>,
    pub count: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cycle {
    pub members: Vec<FunctionId>,
    pub own: f64,
    pub total: f64,
}

/// An edge profile's figures.
pub struct Graph {
    pub functions: Table<FunctionId, FunctionCost>,
    pub calls: Vec<CallCost>,
    /// For each call, its cost as the file has it. Only their proportions hold inside a cycle.
    pub weights: Vec<f64>,
    pub cycles: Vec<Cycle>,
    pub whole: f64,
}

/// These counts cover the whole profile, so they hold for no narrower query.
pub fn add_call_counts(profile: &Profile, functions: &mut Table<FunctionId, FunctionCost>) {
    for stats in &profile.call_stats {
        functions[stats.function].calls = Some(stats.costs.count);
    }
}

/// Counts a call once for each sample, however often it is on the stack.
pub fn calls_of(tree: &CallTree) -> Vec<CallCost> {
    let mut calls: Vec<CallCost> = Vec::new();
    let mut known = FxHashMap::<_, (usize, u32)>::default();
    for (id, node) in tree.nodes.entries().filter(|&(id, _)| tree.total[id] != 0.0) {
        let Some(parent) = node.parent else { continue };
        let (caller, callee) = (tree.nodes[parent].function, node.function);
        let (row, counted_until) = known.entry((caller, callee)).or_insert_with(|| {
            calls.push(CallCost { caller, callee, cost: None, count: None });
            (calls.len() - 1, 0)
        });
        if id.index() as u32 >= *counted_until {
            *calls[*row].cost.get_or_insert(0.0) += tree.total[id];
            *counted_until = node.end;
        }
    }
    calls
}
