//! The call tree, by function.

use std::sync::Arc;

use super::shape::Shape;
use crate::model::*;

/// Nodes are in depth-first order, so a subtree is a range of ids. Those that the query's
/// threads, range or spans leave empty stay, with a total of 0.
pub struct CallTree {
    pub nodes: Arc<Table<NodeId, Node>>,
    pub own: Table<NodeId, f64>,
    /// In an estimate this can exceed `own` plus the children: the rest is smaller calls.
    pub total: Table<NodeId, f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub function: FunctionId,
    pub parent: Option<NodeId>,
    /// The index after its last descendant.
    pub end: u32,
    /// 0 for a root.
    pub depth: u32,
    /// Its function is also among its ancestors, whose totals have its cost.
    pub nested: bool,
}

impl CallTree {
    pub(super) fn summed(nodes: Arc<Table<NodeId, Node>>, own: Table<NodeId, f64>) -> Self {
        let mut total = own.clone();
        for (id, node) in nodes.entries().rev() {
            if let Some(parent) = node.parent {
                total[parent] += total[id];
            }
        }
        Self { nodes, own, total }
    }

    /// The children of a node, or the roots for `None`, empty ones included.
    pub fn children(&self, parent: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        let (first, end) = match parent {
            Some(parent) => (parent.index() + 1, self.nodes[parent].end as usize),
            None => (0, self.nodes.len()),
        };
        let within = move |index: usize| (index < end).then(|| NodeId::at(index));
        std::iter::successors(within(first), move |&child| within(self.nodes[child].end as usize))
    }

    /// `node` and then its ancestors.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }
}

/// Joins the stacks that have the same functions, and says which node each stack became.
pub(super) fn by_function(shape: &Shape) -> (Table<NodeId, Node>, Table<StackId, Option<NodeId>>) {
    let (profile, stacks) = (&*shape.profile, &shape.profile.stacks);
    let mut in_use = stacks.with(false);
    stacks.ids().filter_map(|stack| shape.leaf(stack)).for_each(|leaf| in_use[leaf] = true);
    for stack in stacks.ids().rev() {
        if let Some(caller) = shape.caller(stack).filter(|_| in_use[stack]) {
            in_use[caller] = true;
        }
    }
    let mut parents = Table::<NodeId, Option<NodeId>>::default();
    let mut functions = Table::<NodeId, FunctionId>::default();
    let mut node_of = stacks.with(None::<NodeId>);
    let mut children = ByOwner::<NodeId>::default();
    for stack in stacks.ids().filter(|&stack| in_use[stack]) {
        let key @ (parent, function) =
            (shape.caller(stack).and_then(|caller| node_of[caller]), profile.leaf(stack));
        let (owner, new) =
            (parent.map_or(0, |parent| parent.index() + 1), NodeId::at(parents.len()));
        let node =
            children.find_or_add(owner, key, |node| (parents[node], functions[node]) == key, new);
        if node == new {
            parents.push(parent);
            functions.push(function);
        }
        node_of[stack] = Some(node);
    }
    drop(children);
    let (nodes, renumbered) = arrange(&parents, &functions, profile.functions.len());
    node_of.iter_mut().flatten().for_each(|node| *node = renumbered[*node]);
    (nodes, node_of)
}

/// Puts a tree whose parents precede their children in depth-first order. Also gives the new ids.
pub fn arrange(
    parents: &Table<NodeId, Option<NodeId>>,
    functions: &Table<NodeId, FunctionId>,
    function_count: usize,
) -> (Table<NodeId, Node>, Table<NodeId, NodeId>) {
    let blank = Node { function: FunctionId::at(0), parent: None, end: 0, depth: 0, nested: false };
    let mut nodes = parents.with(blank);
    let mut renumbered = Table::<NodeId, NodeId>::from(Vec::with_capacity(parents.len()));
    let place = |old: NodeId, position: u32, size: u32| {
        let parent = parents[old].map(|parent| renumbered[parent]);
        let depth = parent.map_or(0, |parent| nodes[parent].depth + 1);
        let (new, end) = (NodeId::at(position as usize), position + size);
        nodes[new] = Node { function: functions[old], parent, end, depth, nested: false };
        renumbered.push(new);
    };
    visit_positions(parents.len(), |node| parents[node], place);
    let mut running_until = vec![0; function_count];
    for (index, node) in (0..).zip(nodes.iter_mut()) {
        let until = &mut running_until[node.function.index()];
        node.nested = index < *until;
        *until = node.end.max(*until);
    }
    (nodes, renumbered)
}

/// The ids of a tree of `count` nodes whose parents precede their children, in depth-first order.
pub(super) fn depth_first<I: Id>(count: usize, parent: impl Fn(I) -> Option<I>) -> Vec<I> {
    let mut order = vec![I::at(0); count];
    visit_positions(count, parent, |id, position, _| order[position as usize] = id);
    order
}

/// Visits each node by id, with its place in depth-first order and the size of its subtree.
fn visit_positions<I: Id>(
    count: usize,
    parent: impl Fn(I) -> Option<I>,
    mut visit: impl FnMut(I, u32, u32),
) {
    // A node's size until it is visited, and from then on the place of its next child.
    let mut numbers = Table::<I, u32>::from(vec![1; count]);
    for id in numbers.ids().rev() {
        if let Some(parent) = parent(id) {
            numbers[parent] += numbers[id];
        }
    }
    let mut next_root = 0;
    for id in numbers.ids() {
        let size = numbers[id];
        let next = parent(id).map_or(&mut next_root, |parent| &mut numbers[parent]);
        let position = std::mem::replace(next, *next + size);
        numbers[id] = position + 1;
        visit(id, position, size);
    }
}
