//! Estimates what needs stacks from a file that has only calls.
//!
//! The one assumption is that a function's cost divides among its callers in the same proportions
//! whatever it went on to call. Calls that close a cycle are left out.

use std::sync::Arc;

use super::graph::{CallCost, FunctionCost, Graph};
use super::resolver::Resolver;
use super::tree::{CallTree, arrange};
use crate::model::*;
use crate::query::{GroupAction, Transform};

/// The estimated tree leaves out calls under this share of the total, and stops at this size.
const SMALLEST_SHARE: f64 = 2e-5;
const MOST_NODES: usize = 400_000;
/// How many callers a function keeps when those between are hidden.
const MOST_CALLERS: usize = 64;

/// Functions, each with its share of something.
type Shares = Vec<(FunctionId, f64)>;

pub struct Flow {
    /// Callers come first.
    order: Vec<FunctionId>,
    /// For what its callers' shares leave, a function is a root.
    callers: Table<FunctionId, Shares>,
    own: Table<FunctionId, f64>,
}

pub(super) fn transformed(graph: Graph, resolver: Resolver, transform: &Transform) -> Graph {
    let mut flow = Flow::of(&graph);
    let mut subjects = resolver.subjects(transform);
    match transform {
        Transform::Focus(_)
        | Transform::FocusPath(_)
        | Transform::FocusChosenPath(_)
        | Transform::OnGroup(GroupAction::Focus, _) => flow.focus(&subjects),
        Transform::Exclude(_) | Transform::OnGroup(GroupAction::Exclude, _) => {
            flow.exclude(&subjects)
        }
        Transform::Collapse(_) | Transform::OnGroup(GroupAction::Collapse, _) => {
            flow.collapse(&subjects)
        }
        Transform::CollapseLibrary(_) => {
            let from_inside = |id| flow.under_callers(id, |caller| f64::from(subjects[caller]));
            subjects =
                subjects.entries().map(|(id, &inside)| inside && from_inside(id) > 0.5).collect();
            flow.hide(&subjects);
        }
        Transform::Hide(_)
        | Transform::HideLibrary(_)
        | Transform::MyCode(_)
        | Transform::OnGroup(GroupAction::Hide, _) => flow.hide(&subjects),
        Transform::CollapseRecursion => {}
    }
    flow.graph()
}

impl Flow {
    pub fn of(graph: &Graph) -> Self {
        let (mut callees, mut called) =
            (graph.functions.with(Shares::new()), graph.functions.with(false));
        for (call, &weight) in graph.calls.iter().zip(&graph.weights) {
            if weight > 0.0 && call.caller != call.callee {
                callees[call.caller].push((call.callee, weight));
                called[call.callee] = true;
            }
        }
        callees.iter_mut().for_each(|callees| callees.sort_by(|a, b| b.1.total_cmp(&a.1)));
        let mut starts: Vec<_> = callees.ids().collect();
        let total = |id: FunctionId| graph.functions[id].total;
        starts.sort_by(|&a, &b| called[a].cmp(&called[b]).then(total(b).total_cmp(&total(a))));

        let mut flow = Self {
            order: Vec::new(),
            callers: callees.with(Shares::new()),
            own: graph.functions.map(|function| function.own),
        };
        let (mut entered, mut left) = (callees.with(false), callees.with(false));
        for start in starts {
            let is_new = !std::mem::replace(&mut entered[start], true);
            let mut path = Vec::from_iter(is_new.then(|| (start, callees[start].iter())));
            while let Some((caller, rest)) = path.last_mut() {
                let caller = *caller;
                match rest.next() {
                    Some(&(callee, _)) if entered[callee] && !left[callee] => {}
                    Some(&(callee, weight)) => {
                        flow.callers[callee].push((caller, weight));
                        if !std::mem::replace(&mut entered[callee], true) {
                            path.push((callee, callees[callee].iter()));
                        }
                    }
                    None => {
                        left[caller] = true;
                        flow.order.push(caller);
                        path.pop();
                    }
                }
            }
        }
        flow.order.reverse();
        for (callers, cost) in flow.callers.iter_mut().zip(graph.functions.iter()) {
            // A function may also have run as a root, on another thread or in a merged file.
            let called = callers.iter().map(|&(_, weight)| weight).sum::<f64>() / cost.total;
            let is_partly_root = !cost.recursive && called > 0.0 && called < 0.99;
            scale_to(callers, if is_partly_root { called } else { 1.0 });
        }
        flow
    }

    pub fn tree(&self) -> CallTree {
        let totals = self.totals();
        let mut callees = totals.with(Shares::new());
        for (callee, callers) in self.callers.entries() {
            for &(caller, share) in callers.iter().filter(|&&(caller, _)| totals[caller] > 0.0) {
                callees[caller].push((callee, share * totals[callee] / totals[caller]));
            }
        }
        callees.iter_mut().for_each(|callees| callees.sort_by(|a, b| b.1.total_cmp(&a.1)));
        let smallest = self.own.iter().sum::<f64>() * SMALLEST_SHARE;
        let roots = totals.entries().map(|(id, total)| (None, id, total * self.root_share(id)));
        let mut found: Table<NodeId, _> = roots.filter(|&(.., amount)| amount > 0.0).collect();
        // Breadth first, so that the limit on size cuts the deepest calls.
        let mut next = 0;
        while next < found.len() && found.len() < MOST_NODES {
            let (parent, (_, function, amount)) = (NodeId::at(next), found[NodeId::at(next)]);
            for &(callee, share) in
                callees[function].iter().take_while(|(_, share)| share * amount > smallest)
            {
                found.push((Some(parent), callee, share * amount));
            }
            next += 1;
        }
        let (nodes, position) =
            arrange(&found.map(|node| node.0), &found.map(|node| node.1), totals.len());
        let (mut own, mut total) = (nodes.with(0.0), nodes.with(0.0));
        for (id, &(_, function, amount)) in found.entries() {
            own[position[id]] = self.own[function] * (amount / totals[function]);
            total[position[id]] = amount;
        }
        CallTree { nodes: Arc::new(nodes), own, total }
    }

    fn totals(&self) -> Table<FunctionId, f64> {
        let mut totals = self.own.clone();
        for &callee in self.order.iter().rev() {
            for &(caller, share) in &self.callers[callee] {
                totals[caller] += share * totals[callee];
            }
        }
        totals
    }

    fn graph(&self) -> Graph {
        let (totals, whole) = (self.totals(), self.own.iter().fold(0.0, |sum, own| sum + own));
        let mut calls = Vec::new();
        for (callee, callers) in self.callers.entries().filter(|&(callee, _)| totals[callee] > 0.0)
        {
            calls.extend(callers.iter().filter(|(_, share)| *share > 0.0).map(
                |&(caller, share)| CallCost {
                    caller,
                    callee,
                    cost: Some(whole.min(share * totals[callee])),
                    count: None,
                },
            ));
        }
        let cost = |(id, &own)| FunctionCost {
            own,
            total: whole.min(totals[id]),
            ..FunctionCost::default()
        };
        Graph {
            functions: self.own.entries().map(cost).collect(),
            weights: calls.iter().filter_map(|call| call.cost).collect(),
            cycles: Vec::new(),
            calls,
            whole,
        }
    }

    /// The mean of `value` over a function's callers, by their shares.
    fn under_callers(&self, function: FunctionId, value: impl Fn(FunctionId) -> f64) -> f64 {
        self.callers[function]
            .iter()
            .map(|&(caller, share)| share * value(caller))
            .sum::<f64>()
            .min(1.0)
    }

    fn root_share(&self, function: FunctionId) -> f64 {
        Some(1.0 - self.under_callers(function, |_| 1.0)).filter(|&rest| rest > 1e-9).unwrap_or(0.0)
    }

    /// The share of each function's cost that has a subject on its stack.
    fn inside(&self, subjects: &Table<FunctionId, bool>) -> Table<FunctionId, f64> {
        let mut inside = subjects.with(1.0);
        for &function in self.order.iter().filter(|&&function| !subjects[function]) {
            inside[function] = self.under_callers(function, |caller| inside[caller]);
        }
        inside
    }

    /// Keeps the given part of what each caller contributes, and of the root share.
    fn keep(&mut self, function: FunctionId, of_caller: impl Fn(FunctionId) -> f64, of_root: f64) {
        let kept = self.under_callers(function, &of_caller) + self.root_share(function) * of_root;
        let kept = if kept > 1e-9 { kept } else { 0.0 };
        self.own[function] *= kept;
        for (caller, share) in &mut self.callers[function] {
            *share = if kept > 0.0 { *share * of_caller(*caller) / kept } else { 0.0 };
        }
    }

    fn focus(&mut self, subjects: &Table<FunctionId, bool>) {
        let inside = self.inside(subjects);
        for function in subjects.ids() {
            if subjects[function] {
                self.callers[function]
                    .iter_mut()
                    .for_each(|(caller, share)| *share *= inside[*caller]);
            } else {
                self.keep(function, |caller| inside[caller], 0.0);
            }
        }
    }

    fn exclude(&mut self, subjects: &Table<FunctionId, bool>) {
        let inside = self.inside(subjects);
        for function in subjects.ids() {
            let stays = f64::from(!subjects[function]);
            self.keep(function, |caller| stays * (1.0 - inside[caller]), stays);
        }
    }

    fn collapse(&mut self, subjects: &Table<FunctionId, bool>) {
        let (inside, totals) = (self.inside(subjects), self.totals());
        for function in subjects.ids() {
            if subjects[function] {
                self.own[function] = totals[function];
            }
            self.keep(function, |caller| 1.0 - inside[caller], 1.0);
        }
    }

    fn hide(&mut self, hidden: &Table<FunctionId, bool>) {
        for &function in &self.order {
            let mut shown = Shares::new();
            for &(caller, share) in &self.callers[function] {
                match hidden[caller] {
                    true => shown.extend(
                        self.callers[caller].iter().map(|&(above, part)| (above, part * share)),
                    ),
                    false => shown.push((caller, share)),
                }
            }
            shown.sort_by_key(|&(caller, _)| caller);
            shown.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
            if hidden[function] && shown.len() > MOST_CALLERS {
                let sum = shown.iter().map(|(_, share)| share).sum();
                shown.sort_by(|a, b| b.1.total_cmp(&a.1));
                shown.truncate(MOST_CALLERS);
                scale_to(&mut shown, sum);
            }
            self.callers[function] = shown;
        }
        for function in hidden.ids().filter(|&function| hidden[function]) {
            let own = self.own[function];
            self.own[function] *= self.root_share(function);
            for (caller, share) in std::mem::take(&mut self.callers[function]) {
                self.own[caller] += own * share;
            }
        }
    }
}

fn scale_to(shares: &mut Shares, sum: f64) {
    let present: f64 = shares.iter().map(|(_, share)| share).sum();
    shares.iter_mut().for_each(|(_, share)| *share *= sum / present.max(f64::MIN_POSITIVE));
}
