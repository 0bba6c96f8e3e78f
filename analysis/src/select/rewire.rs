//! Transforms on stacks. They only re-link the profile's own stacks, so each takes one pass.

use super::my_code;
use super::tree::depth_first;
use crate::model::*;
use crate::query::{FunctionKey, Transform};

pub struct Rewired {
    /// Each stack's caller now. Its id is lower, as in the profile.
    pub caller: Table<StackId, Option<StackId>>,
    /// The stack that each recorded stack's cost goes to, unless it is dropped.
    pub leaf: Table<StackId, Option<StackId>>,
}

/// The functions that a transform is about.
pub fn subjects(profile: &Profile, transform: &Transform) -> Table<FunctionId, bool> {
    let matching =
        |key: &FunctionKey| profile.functions.ids().map(|id| key.matches(profile, id)).collect();
    match transform {
        Transform::Focus(key)
        | Transform::Hide(key)
        | Transform::Collapse(key)
        | Transform::Exclude(key) => matching(key),
        Transform::FocusPath(path) => path.last().map_or(profile.functions.with(false), matching),
        Transform::HideLibrary(name) | Transform::CollapseLibrary(name) => {
            let named = |library| profile.library_name(library) == name;
            profile.functions.map(|function| function.library.is_some_and(named))
        }
        Transform::CollapseRecursion => profile.functions.with(false),
        Transform::MyCode(rule) => {
            use FunctionKind::{Gc, Runnable, Wait};
            let mine = my_code::mine(profile, rule);
            let remains =
                |id| mine[id] || matches!(profile.functions[id].kind, Wait | Runnable | Gc);
            mine.ids().map(|id| !remains(id)).collect()
        }
    }
}

impl Rewired {
    pub fn new(profile: &Profile, transforms: &[Transform]) -> Self {
        let mut stacks = Self {
            caller: profile.stacks.map(|stack| stack.caller),
            leaf: profile.stacks.ids().map(Some).collect(),
        };
        for transform in transforms {
            let moved = stacks.apply(profile, transform);
            stacks.leaf.iter_mut().for_each(|leaf| *leaf = leaf.and_then(|stack| moved[stack]));
        }
        stacks
    }

    /// Re-links the callers, and returns where each stack's cost goes.
    fn apply(
        &mut self,
        profile: &Profile,
        transform: &Transform,
    ) -> Table<StackId, Option<StackId>> {
        let subjects = subjects(profile, transform);
        let is_subject = |stack| subjects[profile.leaf(stack)];
        match transform {
            Transform::Focus(_) => {
                let outermost = self.outermost(is_subject);
                self.make_roots(&outermost)
            }
            Transform::FocusPath(path) => {
                let ends = self.path_ends(profile, path);
                let outermost = self.outermost(|stack| ends[stack]);
                self.make_roots(&outermost)
            }
            Transform::Collapse(_) => {
                self.outermost(is_subject).entries().map(|(id, above)| above.or(Some(id))).collect()
            }
            Transform::Exclude(_) => self
                .outermost(is_subject)
                .entries()
                .map(|(id, above)| above.is_none().then_some(id))
                .collect(),
            Transform::Hide(_) | Transform::HideLibrary(_) | Transform::MyCode(_) => {
                self.hide(|stack, _| is_subject(stack))
            }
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

    /// The stacks whose functions are exactly `path`.
    fn path_ends(&self, profile: &Profile, path: &[FunctionKey]) -> Table<StackId, bool> {
        let mut matched: Table<StackId, Option<usize>> = self.caller.with(None);
        for (stack, caller) in self.caller.entries() {
            let above = caller.map_or(Some(0), |caller| matched[caller]);
            let fits = |&steps: &usize| {
                path.get(steps).is_some_and(|key| key.matches(profile, profile.leaf(stack)))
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

    /// A frame whose function is already on the path takes that frame's place.
    fn collapse_recursion(&mut self, profile: &Profile) -> Table<StackId, Option<StackId>> {
        struct Undo {
            stack: StackId,
            length: usize,
            replaced: Option<StackId>,
            position: usize,
        }
        // `path[..length]` is the collapsed path. What lies beyond is kept for the way back.
        let (mut path, mut length): (Vec<Option<StackId>>, usize) = (Vec::new(), 0);
        let mut position = profile.functions.with(0);
        let mut open: Vec<Undo> = Vec::new();
        for stack in depth_first(&self.caller) {
            // A stack's own link is read here before it is rewritten below.
            while let Some(undo) = open.pop_if(|undo| Some(undo.stack) != self.caller[stack]) {
                path[length - 1] = undo.replaced;
                (length, position[profile.leaf(undo.stack)]) = (undo.length, undo.position);
            }
            let function = profile.leaf(stack);
            let before = position[function];
            let is_running = before < length
                && path[before].is_some_and(|frame| profile.leaf(frame) == function);
            let place = if is_running { before } else { length };
            path.resize(path.len().max(place + 1), None);
            open.push(Undo {
                stack,
                length,
                replaced: path[place].replace(stack),
                position: before,
            });
            (length, position[function]) = (place + 1, place);
            self.caller[stack] = place.checked_sub(1).and_then(|above| path[above]);
        }
        self.caller.ids().map(Some).collect()
    }
}
