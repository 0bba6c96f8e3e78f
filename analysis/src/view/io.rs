//! I/O calls added up by target, by system call, or by the line that made them.

use serde::{Deserialize, Serialize};

use super::io_callers::IoCallers;
use super::resource::Database;
use super::sentence::Site;
use super::tally::Map;
use crate::model::*;
use crate::select::Selection;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IoGrouping {
    /// By file or peer.
    #[default]
    Target,
    Call,
    /// By the user's nearest function.
    Function,
    CallAndTarget,
}

/// What the calls of a group have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IoKey {
    pub call: Option<StrId>,
    pub target: Option<StrId>,
    pub function: Option<FunctionId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IoGroup {
    pub key: IoKey,
    /// `PostgreSQL, port 5432`.
    pub database: Option<String>,
    pub count: u64,
    pub failed: u64,
    pub bytes: u64,
    /// Nanoseconds.
    pub time: u64,
    pub slowest: u64,
}

impl IoGroup {
    pub fn sum(groups: &[Self]) -> Self {
        let mut sum = Self::default();
        groups.iter().for_each(|group| sum.add(group));
        sum
    }

    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.failed += other.failed;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time = self.time.saturating_add(other.time);
        self.slowest = self.slowest.max(other.slowest);
    }
}

impl IoKey {
    pub fn name(&self, profile: &Profile, grouping: IoGrouping) -> String {
        let text = |id: Option<StrId>| id.map(|id| &profile.strings[id]);
        let (call, target) = (text(self.call).unwrap_or_default(), text(self.target));
        match grouping {
            IoGrouping::Target => target.unwrap_or("[no target]").into(),
            IoGrouping::Call => call.into(),
            IoGrouping::Function => {
                self.function.map_or(NO_STACK, |function| profile.name(function)).into()
            }
            IoGrouping::CallAndTarget => {
                format!("{call} {}", target.unwrap_or_default()).trim_end().into()
            }
        }
    }
}

/// The calls that a selection keeps, as one grouping sorts them.
pub struct IoCalls<'s> {
    selection: &'s Selection,
    grouping: IoGrouping,
    callers: IoCallers<'s>,
}

impl<'s> IoCalls<'s> {
    pub fn new(selection: &'s Selection, grouping: IoGrouping) -> Self {
        Self { selection, grouping, callers: IoCallers::new(selection) }
    }

    /// Those that took the most time come first, then those with the most calls.
    pub fn groups(&self) -> Vec<IoGroup> {
        let profile = self.selection.profile();
        let mut groups = Map::<IoKey, IoGroup>::default();
        for call in self.selection.io_calls() {
            let group = groups.entry(self.key(call)).or_insert_with_key(|&key| {
                let database = key
                    .target
                    .and(call.target)
                    .and_then(|target| Database::at(profile, call.thread, profile.target(target)));
                let database =
                    database.map(|(database, evidence)| format!("{}, {evidence}", database.name));
                IoGroup { key, database, ..IoGroup::default() }
            });
            let (bytes, time, failed) = (call.bytes, call.duration, call.failed().into());
            group.add(&IoGroup {
                count: 1,
                failed,
                bytes,
                time,
                slowest: time,
                ..IoGroup::default()
            });
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse((group.time, group.count)));
        groups
    }

    /// The calls of one group, in order.
    pub fn of(&self, group: IoKey) -> impl Iterator<Item = &'s IoCall> {
        self.selection.io_calls().filter(move |call| self.key(call) == group)
    }

    /// The line to blame for a call.
    pub fn site(&self, call: &IoCall) -> Option<Site> {
        self.callers.nearest(call.stack?)
    }

    fn key(&self, call: &IoCall) -> IoKey {
        let (none, target) = (IoKey::default(), call.target.map(|target| target.name));
        match self.grouping {
            IoGrouping::Target => IoKey { target, ..none },
            IoGrouping::Call => IoKey { call: Some(call.call), ..none },
            IoGrouping::Function => {
                IoKey { function: self.site(call).map(|site| site.function), ..none }
            }
            IoGrouping::CallAndTarget => IoKey { call: Some(call.call), target, ..none },
        }
    }
}
