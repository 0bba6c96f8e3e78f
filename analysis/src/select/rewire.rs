//! Transforms on stacks. They only re-link the profile's own stacks, so each takes one pass.

use super::resolver::Resolver;
use super::tree::depth_first;
use crate::model::*;
use crate::query::{ChosenPath, GroupAction, Transform};

pub struct Rewired {
    /// Each stack's caller now. Its id is lower, as in the profile.
    pub caller: Table<StackId, Option<StackId>>,
    /// The stack that each recorded stack's cost goes to, unless it is dropped.
    pub leaf: Table<StackId, Option<StackId>>,
}

impl Rewired {
    pub(super) fn new(resolver: Resolver, transforms: &[Transform]) -> Self {
        let profile = resolver.profile;
        let mut stacks = Self {
            caller: profile.stacks.map(|stack| stack.caller),
            leaf: profile.stacks.ids().map(Some).collect(),
        };
        for transform in transforms {
            let moved = stacks.apply(resolver, transform);
            stacks.leaf.iter_mut().for_each(|leaf| *leaf = leaf.and_then(|stack| moved[stack]));
        }
        stacks
    }

    /// Re-links the callers, and returns where each stack's cost goes.
    fn apply(
        &mut self,
        resolver: Resolver,
        transform: &Transform,
    ) -> Table<StackId, Option<StackId>> {
        let (profile, subjects) = (resolver.profile, resolver.subject_frames(transform));
        let is_subject = |stack: StackId| subjects[profile.stacks[stack].location];
        match transform {
            Transform::Focus(_) | Transform::OnGroup(GroupAction::Focus, _) => {
                let outermost = self.outermost(is_subject);
                self.make_roots(&outermost)
            }
            Transform::FocusPath(path) => {
                let path = ChosenPath { functions: path.clone(), ..ChosenPath::default() };
                self.focus_on_path(resolver, &path)
            }
            Transform::FocusChosenPath(path) => self.focus_on_path(resolver, path),
            Transform::Collapse(_) | Transform::OnGroup(GroupAction::Collapse, _) => {
                self.outermost(is_subject).entries().map(|(id, above)| above.or(Some(id))).collect()
            }
            Transform::Exclude(_) | Transform::OnGroup(GroupAction::Exclude, _) => self
                .outermost(is_subject)
                .entries()
                .map(|(id, above)| above.is_none().then_some(id))
                .collect(),
            Transform::Hide(_)
            | Transform::HideLibrary(_)
            | Transform::MyCode(_)
            | Transform::OnGroup(GroupAction::Hide, _) => self.hide(|stack, _| is_subject(stack)),
            Transform::CollapseLibrary(_) => {
                self.hide(|stack, caller| is_subject(stack) && caller.is_some_and(is_subject))
            }
            Transform::CollapseRecursion => self.collapse_recursion(profile),
        }
    }

    /// For each stack, its outermost frame that is `wanted`.
    fn outermost(&self, wanted: impl Fn(StackId) -> bool) -> Table<StackId, Option<StackId>> {
        let mut found = self.caller.with(None);
        for (stack, caller) in self.caller.entries() {
            found[stack] =
                caller.and_then(|caller| found[caller]).or(wanted(stack).then_some(stack));
        }
        found
    }

    fn make_roots(
        &mut self,
        outermost: &Table<StackId, Option<StackId>>,
    ) -> Table<StackId, Option<StackId>> {
        outermost.iter().flatten().for_each(|&root| self.caller[root] = None);
        outermost.entries().map(|(stack, root)| root.and(Some(stack))).collect()
    }

    fn focus_on_path(
        &mut self,
        resolver: Resolver,
        path: &ChosenPath,
    ) -> Table<StackId, Option<StackId>> {
        let (profile, steps) = (resolver.profile, resolver.path(&path.functions));
        let pinned = path.under.as_ref().map(|transforms| Self::new(resolver, transforms));
        let tree = pinned.as_ref().unwrap_or(self);
        if path.inverted {
            let is_kept = tree.leaf.map(|leaf| {
                let mut frames = std::iter::successors(*leaf, |&frame| tree.caller[frame]);
                steps
                    .iter()
                    .all(|step| frames.next().is_some_and(|it| step.contains(&profile.leaf(it))))
            });
            for (stack, _) in is_kept.entries().filter(|(_, is_kept)| !**is_kept) {
                self.leaf[stack] = None;
            }
            return self.caller.ids().map(Some).collect();
        }
        let ends = tree.path_ends(profile, &steps);
        let outermost = self.outermost(|stack| ends[stack]);
        self.make_roots(&outermost)
    }

    /// The stacks whose functions are exactly those of `path`.
    fn path_ends(&self, profile: &Profile, path: &[Vec<FunctionId>]) -> Table<StackId, bool> {
        let mut matched: Table<StackId, Option<usize>> = self.caller.with(None);
        for (stack, caller) in self.caller.entries() {
            let above = caller.map_or(Some(0), |caller| matched[caller]);
            let fits = |&steps: &usize| {
                path.get(steps).is_some_and(|it| it.contains(&profile.leaf(stack)))
            };
            matched[stack] = above.filter(fits).map(|steps| steps + 1);
        }
        matched.map(|&steps| steps == Some(path.len()))
    }

    /// A hidden frame with no caller left keeps its own cost, so that the total stays.
    fn hide(
        &mut self,
        hidden: impl Fn(StackId, Option<StackId>) -> bool,
    ) -> Table<StackId, Option<StackId>> {
        let mut nearest_shown = self.caller.with(None);
        for stack in self.caller.ids() {
            let caller = self.caller[stack].and_then(|caller| nearest_shown[caller]);
            self.caller[stack] = caller;
            nearest_shown[stack] = if hidden(stack, caller) { caller } else { Some(stack) };
        }
        nearest_shown.entries().map(|(stack, shown)| shown.or(Some(stack))).collect()
    }

    /// Callees pass over a frame whose function is already running. The frame itself stays for its
    /// self cost, and directly under its own function it takes that frame's place, with its line.
    fn collapse_recursion(&mut self, profile: &Profile) -> Table<StackId, Option<StackId>> {
        let mut activations = profile.functions.with(0u32);
        let mut ancestors: Vec<StackId> = Vec::new();
        // For each frame, the frame that its callees are linked to.
        let mut stand_in = self.caller.with(None);
        for stack in depth_first(self.caller.len(), |stack| self.caller[stack]) {
            let (caller, function) = (self.caller[stack], profile.leaf(stack));
            while let Some(ended) = ancestors.pop_if(|ancestor| Some(*ancestor) != caller) {
                activations[profile.leaf(ended)] -= 1;
            }
            let above: Option<StackId> = caller.and_then(|caller| stand_in[caller]);
            let replaced = above.filter(|&above| profile.leaf(above) == function);
            self.caller[stack] = replaced.map_or(above, |replaced| self.caller[replaced]);
            let is_passed_over = activations[function] > 0 && replaced.is_none();
            stand_in[stack] = if is_passed_over { above } else { Some(stack) };
            activations[function] += 1;
            ancestors.push(stack);
        }
        self.caller.ids().map(Some).collect()
    }
}
