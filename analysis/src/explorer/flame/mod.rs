//! Call paths merged into a tree, downwards or upwards, of one profile or of two.
//!
//! A branch is split into its children only when someone looks there, since an inverted tree can
//! be many times the size of the profile.

mod draw;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::selections::ComparedSelections;
use crate::model::{FunctionId, Id, NodeId};
use crate::query::{ChosenPath, FunctionKey, Transform};
use crate::select::CallTree;
use crate::view::diff::Change;

const AFTER: usize = 0;
const BEFORE: usize = 1;
/// The branch above the first row.
pub(super) const TRUNK: usize = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FlameKind {
    /// From the roots down.
    Plain,
    /// From the leaves up.
    Inverted,
    Callers(FunctionKey),
    Callees(FunctionKey),
}

pub struct Flame {
    pub(super) selections: Rc<ComparedSelections>,
    pub(super) branches: Vec<Branch>,
    shape: FlameKind,
    /// The side whose costs are the widths.
    wide: usize,
    /// For each function, its place among the children being gathered. Otherwise all `None`.
    slots: Vec<Option<u32>>,
}

pub(super) struct Branch {
    pub function: FunctionId,
    pub parent: usize,
    /// 0 for the trunk, 1 for the first row.
    pub depth: u32,
    /// A hash of the names from the first row down to it.
    pub path: u64,
    /// By side, each in its own unit.
    pub total: [f64; 2],
    pub own: [f64; 2],
    start: f64,
    width: f64,
    /// The nodes that it stands for, until it is split.
    members: Vec<Member>,
    children: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Member {
    node: NodeId,
    is_before: bool,
    cost: f64,
}

impl Flame {
    /// With `flipped`, a comparison's widths are Before's.
    pub fn new(selections: Rc<ComparedSelections>, shape: FlameKind, flipped: bool) -> Self {
        let wide = if flipped && selections.before().is_some() { BEFORE } else { AFTER };
        let slots = vec![None; selections.function_count()];
        let trunk = Branch::new(FunctionId::at(0), TRUNK);
        let mut flame = Self { selections, branches: vec![trunk], shape, wide, slots };
        let first_row = flame.first_row();
        let width = first_row.iter().filter(|member| usize::from(member.is_before) == wide);
        flame.branches[TRUNK].width = width.map(|member| member.cost.max(0.0)).sum();
        flame.gather(TRUNK, first_row);
        flame
    }

    pub(super) fn is_upward(&self) -> bool {
        matches!(self.shape, FlameKind::Inverted | FlameKind::Callers(_))
    }

    /// The widest first.
    pub(super) fn children(&mut self, branch: usize) -> Range<usize> {
        if let Some(children) = &self.branches[branch].children {
            return children.clone();
        }
        let (selections, upward) = (self.selections.clone(), self.is_upward());
        let mut members = std::mem::take(&mut self.branches[branch].members);
        if upward {
            members.retain_mut(|member| {
                let parent = tree(&selections, member.is_before).nodes[member.node].parent;
                parent.map(|parent| member.node = parent).is_some()
            });
        } else {
            let below = members.iter().flat_map(|&Member { node, is_before, .. }| {
                let tree = tree(&selections, is_before);
                let child = move |node| Member { node, is_before, cost: tree.total[node] };
                tree.children(Some(node)).map(child)
            });
            members = below.collect();
        }
        self.gather(branch, members)
    }

    /// Whether it has children, without working out which.
    pub(super) fn has_children(&self, branch: usize) -> bool {
        let Branch { children, members, .. } = &self.branches[branch];
        children.as_ref().is_some_and(|children| !children.is_empty())
            || members.iter().any(|member| {
                let tree = tree(&self.selections, member.is_before);
                match self.is_upward() {
                    true => tree.nodes[member.node].parent.is_some(),
                    false => tree.children(Some(member.node)).any(|child| tree.total[child] != 0.0),
                }
            })
    }

    /// `branch` and those above it, without the trunk.
    pub(super) fn ancestry(&self, branch: usize) -> impl Iterator<Item = usize> {
        let up = std::iter::successors(Some(branch), |&branch| Some(self.branches[branch].parent));
        up.take_while(|&branch| branch != TRUNK)
    }

    pub(super) fn change(&self, costs: [f64; 2]) -> Option<Change> {
        Some(self.selections.comparison()?.change(costs[BEFORE], costs[AFTER]))
    }

    /// The branch of `function` on `path`, or else its widest.
    pub(super) fn locate(&mut self, function: FunctionId, path: Option<u64>) -> Option<usize> {
        let on_path = |branch: &Branch| branch.function == function && Some(branch.path) == path;
        if let Some(seen) = self.branches.iter().skip(1).position(on_path) {
            return Some(seen + 1);
        }
        let route = match self.shape {
            FlameKind::Plain => self.route(function, path)?,
            _ => vec![function],
        };
        route.into_iter().try_fold(TRUNK, |above, function| {
            self.children(above).find(|&child| self.branches[child].function == function)
        })
    }

    /// The transform that keeps the samples of the box with this `path`. `None` if this tree has
    /// no such box. Without a path it is the function's widest box.
    pub fn path_focus(&mut self, key: &FunctionKey, path: Option<u64>) -> Option<Transform> {
        let branch = self.locate(self.selections.find(key)?, path)?;
        if path.is_some_and(|path| path != self.branches[branch].path) {
            return None;
        }
        let keys = self.ancestry(branch).map(|at| self.selections.key(self.branches[at].function));
        let mut functions: Vec<_> = keys.collect();
        functions.reverse();
        Some(match self.shape {
            FlameKind::Inverted => {
                Transform::FocusChosenPath(ChosenPath { functions, inverted: true, under: None })
            }
            _ => Transform::FocusPath(functions),
        })
    }

    fn route(&self, function: FunctionId, path: Option<u64>) -> Option<Vec<FunctionId>> {
        let selections = &self.selections;
        let sides = [self.wide == BEFORE, self.wide != BEFORE];
        sides.into_iter().filter(|&is_before| !is_before || selections.before().is_some()).find_map(
            |is_before| {
                let tree = tree(selections, is_before);
                let function_of =
                    |node| function_of(selections, Member { node, is_before, cost: 0.0 });
                let mut places: Vec<_> = tree
                    .nodes
                    .ids()
                    .filter(|&node| tree.total[node] != 0.0 && function_of(node) == function)
                    .collect();
                places.sort_by(|&one, &other| tree.total[other].total_cmp(&tree.total[one]));
                let mut paths = FxHashMap::default();
                let is_on_path = |&&node: &&NodeId| {
                    let unknown: Vec<_> =
                        tree.ancestry(node).take_while(|at| !paths.contains_key(at)).collect();
                    for at in unknown.into_iter().rev() {
                        let above = tree.nodes[at].parent.map_or(0, |parent| paths[&parent]);
                        paths.insert(at, selections.extend_path(above, function_of(at)));
                    }
                    Some(paths[&node]) == path
                };
                let node = path.and_then(|_| places.iter().find(is_on_path)).or(places.first())?;
                let mut route: Vec<_> = tree.ancestry(*node).map(function_of).collect();
                route.reverse();
                Some(route)
            },
        )
    }

    fn first_row(&self) -> Vec<Member> {
        let selections = &self.selections;
        let mut members = Vec::new();
        for is_before in
            [false, true].into_iter().take(1 + usize::from(selections.before().is_some()))
        {
            let tree = tree(selections, is_before);
            let whole = |node| Member { node, is_before, cost: tree.total[node] };
            match &self.shape {
                FlameKind::Plain => members.extend(tree.children(None).map(whole)),
                FlameKind::Inverted => {
                    let leaves = tree.own.entries().filter(|(_, own)| **own != 0.0);
                    members.extend(leaves.map(|(node, &cost)| Member { node, is_before, cost }));
                }
                FlameKind::Callers(key) | FlameKind::Callees(key) => {
                    let function = selections.find(key);
                    let outermost =
                        tree.nodes.ids().filter(|&node| !tree.nodes[node].nested).map(whole);
                    members.extend(
                        outermost
                            .filter(|&member| Some(function_of(selections, member)) == function),
                    );
                }
            }
        }
        members
    }

    /// Makes the children of `parent`: one for each function among `members`.
    fn gather(&mut self, parent: usize, members: Vec<Member>) -> Range<usize> {
        let (selections, upward, first) =
            (self.selections.clone(), self.is_upward(), self.branches.len());
        let is_leaf_row = parent == TRUNK && self.shape == FlameKind::Inverted;
        for member in members.into_iter().filter(|member| member.cost != 0.0) {
            let function = function_of(&selections, member);
            let slot = *self.slots[function.index()].get_or_insert_with(|| {
                self.branches.push(Branch::new(function, parent));
                self.branches.len() as u32 - 1
            });
            let (branch, side) = (&mut self.branches[slot as usize], usize::from(member.is_before));
            branch.total[side] += member.cost;
            if is_leaf_row || !upward {
                branch.own[side] += tree(&selections, member.is_before).own[member.node];
            }
            branch.members.push(member);
        }
        let Branch { mut start, width, depth, path, .. } = self.branches[parent];
        let (end, wide) = (start + width, self.wide);
        self.branches[first..].sort_by(|one, other| {
            let by = |side: usize| other.total[side].total_cmp(&one.total[side]);
            by(wide).then(by(1 - wide)).then(one.function.cmp(&other.function))
        });
        for branch in &mut self.branches[first..] {
            self.slots[branch.function.index()] = None;
            // Only a profile with negative costs has a child wider than its parent.
            (branch.start, branch.width) = (start, branch.total[wide].min(end - start).max(0.0));
            (branch.depth, branch.path) =
                (depth + 1, selections.extend_path(path, branch.function));
            start += branch.width;
        }
        self.branches[parent].children = Some(first..self.branches.len());
        first..self.branches.len()
    }
}

impl Branch {
    fn new(function: FunctionId, parent: usize) -> Self {
        Self {
            function,
            parent,
            depth: 0,
            path: 0,
            total: [0.0; 2],
            own: [0.0; 2],
            start: 0.0,
            width: 0.0,
            members: Vec::new(),
            children: None,
        }
    }
}

fn tree(selections: &ComparedSelections, is_before: bool) -> &CallTree {
    selections.before().filter(|_| is_before).unwrap_or(&selections.after).tree()
}

fn function_of(selections: &ComparedSelections, member: Member) -> FunctionId {
    let function = tree(selections, member.is_before).nodes[member.node].function;
    if member.is_before { selections.of_before(function) } else { function }
}
