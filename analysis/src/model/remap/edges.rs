//! Copies the costs, calls and jumps of a profile that has no stacks.

use super::{Remapper, Translation};
use crate::model::{Call, Edges, Jump, OwnBlock};

impl<T: Translation> Remapper<'_, T> {
    pub(super) fn copy_edges(&mut self, edges: &Edges) {
        let Edges {
            own,
            own_costs,
            places,
            calls,
            call_costs,
            jumps,
            stated,
            stated_costs,
            counts_calls,
            marks_recursion,
        } = edges;
        let empty = || Edges { counts_calls: true, marks_recursion: true, ..Edges::default() };
        let mut to = self.to.edges.take().unwrap_or_else(empty);
        to.counts_calls &= counts_calls;
        to.marks_recursion &= marks_recursion;
        let subset = self.subset;
        let keeps = |thread| subset.is_none_or(|subset| subset.has_thread(thread));

        let mut place_costs = Vec::new();
        for (row, OwnBlock { function, thread, places: block }) in own.iter().enumerate() {
            if !keeps(*thread) {
                continue;
            }
            places.read(block, |place, costs| {
                place_costs.clear();
                place_costs.extend(self.metrics.iter().map(|&it| costs.get(it).unwrap_or(&0)));
                let used = place_costs.iter().rposition(|&cost| cost != 0).map_or(0, |at| at + 1);
                to.places.push(self.place(Some(*function), place), &place_costs[..used]);
            });
            let (function, thread) = (self.function(*function), self.thread(*thread));
            to.own.push(OwnBlock { function, thread, places: to.places.end_block() });
            to.own_costs.push(&Vec::from_iter(self.costs(own_costs, row)));
        }
        for (row, &Call { caller, callee, thread, site, count, nested, enters_recursion }) in
            calls.iter().enumerate()
        {
            if keeps(thread) {
                to.calls.push(Call {
                    caller: self.function(caller),
                    callee: self.function(callee),
                    thread: self.thread(thread),
                    site: self.place(Some(caller), site),
                    count,
                    nested,
                    enters_recursion,
                });
                to.call_costs.push(&Vec::from_iter(self.costs(call_costs, row)));
            }
        }
        for &Jump { function, thread, from, to: destination, taken, executed } in jumps {
            if keeps(thread) {
                to.jumps.push(Jump {
                    function: self.function(function),
                    thread: self.thread(thread),
                    from: self.place(Some(function), from),
                    to: self.place(None, destination),
                    taken,
                    executed,
                });
            }
        }
        for (row, &(function, thread)) in stated.iter().enumerate() {
            if keeps(thread) {
                to.stated.push((self.function(function), self.thread(thread)));
                to.stated_costs.push(&Vec::from_iter(self.costs(stated_costs, row)));
            }
        }
        self.to.edges = Some(to);
    }
}
