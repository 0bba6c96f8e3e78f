//! Looks up what a query names, in one profile or in one side of a comparison.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::my_code;
use crate::model::*;
use crate::pairing::{Matching, Pairing, Side};
use crate::query::{CodeGroup, FunctionKey, MyCode, Transform};

#[derive(Clone, Copy)]
pub(super) struct Resolver<'a> {
    pub profile: &'a Profile,
    /// In a comparison: the pairing, and the side that `profile` is.
    pub paired: Option<(&'a Pairing, Side)>,
}

impl<'a> Resolver<'a> {
    /// The other side of a comparison.
    pub fn other(self) -> Option<&'a Profile> {
        self.paired.map(|(pairing, side)| &**pairing.profile(side.other()))
    }

    /// The rows that `find` picks. The two rows of a pair are always picked together: by After's
    /// names, or by Before's if After has no such name.
    pub fn pick<I: Id>(
        self,
        matching: fn(&Pairing) -> &Matching<I>,
        find: impl Fn(&Profile) -> Table<I, bool>,
    ) -> Table<I, bool> {
        let Some((pairing, side)) = self.paired else { return find(self.profile) };
        let found = Side::BOTH.map(|side| find(pairing.profile(side)));
        let leads =
            if found[Side::After as usize].contains(&true) { Side::After } else { Side::Before };
        let picked = found[side as usize].entries().map(|(id, &is_found)| {
            match matching(pairing).partner(side, id) {
                Some(partner) if side != leads => found[leads as usize][partner],
                _ => is_found,
            }
        });
        picked.collect()
    }

    pub fn functions(self, key: &FunctionKey) -> Table<FunctionId, bool> {
        self.pick(
            |pairing| &pairing.functions,
            |profile| profile.functions.ids().map(|id| key.matches(profile, id)).collect(),
        )
    }

    /// For each step of a call path, the functions that it may be.
    pub fn path(self, path: &[FunctionKey]) -> Vec<Vec<FunctionId>> {
        let mut known = FxHashMap::<&FunctionKey, Vec<FunctionId>>::default();
        let find = |key| self.functions(key).entries().filter(|it| *it.1).map(|it| it.0).collect();
        path.iter().map(|key| known.entry(key).or_insert_with(|| find(key)).clone()).collect()
    }

    /// The threads that only wait for work. In a comparison, their partners must too.
    pub fn idle_threads(self) -> Table<ThreadId, bool> {
        let idle = super::idle_threads(self.profile);
        let Some((pairing, side)) = self.paired else { return idle };
        let others = super::idle_threads(pairing.profile(side.other()));
        let is_partner_idle = |id| pairing.threads.partner(side, id).is_none_or(|it| others[it]);
        idle.entries().map(|(id, &is_idle)| is_idle && is_partner_idle(id)).collect()
    }

    pub fn my_code(self, rule: &MyCode) -> Cow<'_, MyCode> {
        self.paired
            .map_or(Cow::Borrowed(rule), |(pairing, side)| Cow::Owned(pairing.my_code(side, rule)))
    }

    /// The functions that a transform is about.
    pub fn subjects(self, transform: &Transform) -> Table<FunctionId, bool> {
        let functions = &self.profile.functions;
        let last = |path: &[FunctionKey]| {
            path.last().map_or(functions.with(false), |key| self.functions(key))
        };
        match transform {
            Transform::Focus(key)
            | Transform::Hide(key)
            | Transform::Collapse(key)
            | Transform::Exclude(key) => self.functions(key),
            Transform::FocusPath(path) => last(path),
            Transform::FocusChosenPath(path) => last(&path.functions),
            Transform::HideLibrary(name) | Transform::CollapseLibrary(name) => {
                let is_member = self.group(&CodeGroup::Library(name.clone()));
                functions.map(|function| is_member(function, None))
            }
            Transform::OnGroup(_, group) => {
                let is_member = self.group(group);
                functions.map(|function| is_member(function, None))
            }
            Transform::CollapseRecursion => functions.with(false),
            Transform::MyCode(rule) => {
                let mine = my_code::mine(self.profile, &self.my_code(rule));
                let remains = |id| {
                    mine[id] || is_wait(&functions[id]) || functions[id].kind == FunctionKind::Gc
                };
                mine.ids().map(|id| !remains(id)).collect()
            }
        }
    }

    /// The frames that a transform is about. A function may have code from several files.
    pub fn subject_frames(self, transform: &Transform) -> Table<LocationId, bool> {
        let Profile { locations, functions, .. } = self.profile;
        if let Transform::OnGroup(_, group) = transform {
            let is_member = self.group(group);
            return locations.map(|frame| is_member(&functions[frame.function], frame.place.file));
        }
        let subjects = self.subjects(transform);
        locations.map(|frame| subjects[frame.function])
    }

    /// Tells whether a function's code, which may be from another file than its own, is in `group`.
    fn group(self, group: &CodeGroup) -> MembershipTest {
        match group {
            CodeGroup::Library(name) => {
                let named = self.pick(
                    |pairing| &pairing.libraries,
                    |it| it.libraries.ids().map(|id| it.library_name(id) == name).collect(),
                );
                Box::new(move |function, _| function.library.is_some_and(|id| named[id]))
            }
            CodeGroup::File(path) => {
                let named = self.pick(
                    |pairing| &pairing.files,
                    |it| it.files.ids().map(|id| it.file_path(id) == path).collect(),
                );
                Box::new(move |function, file| file.or(function.file).is_some_and(|id| named[id]))
            }
            CodeGroup::Waiting => Box::new(|function, _| is_wait(function)),
            CodeGroup::NoLibrary => Box::new(|it, _| it.library.is_none() && !is_wait(it)),
            CodeGroup::NoFile => Box::new(|function, file| file.or(function.file).is_none()),
        }
    }
}

type MembershipTest = Box<dyn Fn(&Function, Option<FileId>) -> bool>;

fn is_wait(function: &Function) -> bool {
    matches!(function.kind, FunctionKind::Wait | FunctionKind::Runnable)
}
