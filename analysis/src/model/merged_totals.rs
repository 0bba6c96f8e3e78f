//! Keeps totals right when call profiles are added up.
//!
//! A function's total is what the file states, or else the calls to it, or else its self cost and
//! its own calls. Where the parts differ in that, the sum would count only some of them.

use rustc_hash::FxHashMap;

use super::{Edges, FunctionId, Id, ThreadId, cycles};

/// How many rows of `own`, `calls` and `stated` the sum had after one part.
pub(super) type PartEnd = [usize; 3];

#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Below,
    Above,
    Stated,
}

/// States each part's total for the functions on which the parts differ.
pub(super) fn state_mixed_totals(sum: &mut Edges, ends: &[PartEnd], functions: usize) {
    let starts = [[0; 3]].into_iter().chain(ends.iter().copied());
    let parts: Vec<_> =
        starts.zip(ends).map(|(start, end)| [0, 1, 2].map(|at| start[at]..end[at])).collect();
    let Edges { own, own_costs, calls, call_costs, stated, stated_costs, .. } = sum;
    // Inside a cycle the calls give no total to state.
    let mut is_in_cycle = vec![false; functions];
    if !sum.marks_recursion {
        let groups = cycles(functions, calls.iter().map(|call| (call.caller, call.callee)));
        groups.iter().flatten().for_each(|member| is_in_cycle[member.index()] = true);
    }
    let outer_calls = |rows: std::ops::Range<usize>| {
        rows.map(|row| (row, calls[row])).filter(|(_, it)| !it.nested && it.caller != it.callee)
    };

    let mut bases = vec![FxHashMap::<(FunctionId, ThreadId), Basis>::default(); parts.len()];
    let mut common = FxHashMap::default();
    for ([own_rows, call_rows, stated_rows], part) in parts.iter().cloned().zip(&mut bases) {
        let blocks = own[own_rows].iter().map(|block| (block.function, block.thread));
        let callers = outer_calls(call_rows.clone()).map(|(_, call)| (call.caller, call.thread));
        part.extend(blocks.chain(callers).map(|key| (key, Basis::Below)));
        part.extend(outer_calls(call_rows).map(|(_, it)| ((it.callee, it.thread), Basis::Above)));
        part.extend(stated[stated_rows].iter().map(|&key| (key, Basis::Stated)));
        for (&key, &basis) in &*part {
            common
                .entry(key)
                .and_modify(|all: &mut Option<Basis>| *all = all.filter(|&all| all == basis))
                .or_insert(Some(basis));
        }
    }

    for ([own_rows, call_rows, _], part) in parts.into_iter().zip(&bases) {
        let blocks = own_rows
            .map(|row| ((own[row].function, own[row].thread), Basis::Below, &*own_costs, row));
        let ends_of_calls = outer_calls(call_rows).flat_map(|(row, call)| {
            [(call.caller, Basis::Below), (call.callee, Basis::Above)]
                .map(|(function, basis)| ((function, call.thread), basis, &*call_costs, row))
        });
        for (key, basis, costs, row) in blocks.chain(ends_of_calls) {
            if common[&key].is_none() && part[&key] == basis && !is_in_cycle[key.0.index()] {
                stated.push(key);
                stated_costs.push(&costs.row(row).collect::<Vec<_>>());
            }
        }
    }
}
