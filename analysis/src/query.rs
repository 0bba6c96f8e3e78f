//! Which part of a profile to look at: the command line's flags, the page's URL, the worker's
//! message.

use serde::{Deserialize, Serialize};

use crate::model::{FunctionId, Profile};

/// The default asks for the whole profile in its own default metric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// One of the profile's metrics or, if it has I/O calls, `io-calls`, `io-bytes` or `io-time`.
    pub metric: Option<String>,
    /// Threads to keep, each by its id, its name, or its process's id or name. Empty keeps all.
    pub threads: Vec<String>,
    /// Leaves out threads that did next to nothing but wait.
    pub hide_idle_threads: bool,
    pub range: Option<TimeRange>,
    pub spans: Option<SpanFilter>,
    /// Applied in order.
    pub transforms: Vec<Transform>,
}

/// Nanoseconds from the profile's start; `end` is not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    pub start: u64,
    pub end: u64,
}

/// Keeps what a span's own thread did for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpanFilter {
    /// A span's name, its route, or a pattern in which `*` stands for any part of a path's segment.
    pub name: String,
    pub pick: SpanPick,
}

/// Which of the spans of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SpanPick {
    All,
    /// Counted from 1, in order of start.
    Number(u32),
    /// The slowest tenth, and at least one.
    Slow,
    /// The middle half by duration.
    Typical,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transform {
    /// Makes the function the root and drops samples without it.
    Focus(FunctionKey),
    /// Like `Focus` on the last function, for this one path from the root.
    FocusPath(Vec<FunctionKey>),
    /// Gives the function's self cost to its callers.
    Hide(FunctionKey),
    /// `Hide` for every function of the library with this file name.
    HideLibrary(String),
    /// Makes what the function calls its self cost.
    Collapse(FunctionKey),
    /// Keeps only the outermost frame of each run of calls inside the library.
    CollapseLibrary(String),
    /// Drops the samples that have the function.
    Exclude(FunctionKey),
    /// Leaves out each frame whose function is already on the stack, but for the innermost frame,
    /// so that no function's self or total cost changes.
    CollapseRecursion,
    /// Gives other code's cost to the calling line of my code. Waits and GC remain.
    MyCode(MyCode),
    /// Keeps the samples of a call path that `FocusPath` cannot name.
    FocusChosenPath(ChosenPath),
    /// Acts on all the code of a library or of a source file.
    OnGroup(GroupAction, CodeGroup),
}

/// A call path, with the tree that it was chosen in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChosenPath {
    pub functions: Vec<FunctionKey>,
    /// The path leads from the innermost frame outwards. The stacks that end in it are kept whole.
    pub inverted: bool,
    /// The transforms that made the tree, unless they are those before this one.
    pub under: Option<Vec<Transform>>,
}

/// Each is the [`Transform`] of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupAction {
    Focus,
    Hide,
    Collapse,
    Exclude,
}

/// A row of the table of libraries or of files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CodeGroup {
    /// By its file name.
    Library(String),
    /// By its path.
    File(String),
    Waiting,
    /// The code without a library, other than waits.
    NoLibrary,
    NoFile,
}

impl Query {
    /// Removes a transform. The call paths after it go on meaning the samples that they meant.
    pub fn remove_transform(&mut self, index: usize) {
        self.pin_paths_after(index);
        self.transforms.remove(index);
    }

    /// Makes the call paths after a transform independent of it, so that it can be changed.
    #[doc(hidden)]
    pub fn pin_paths_after(&mut self, index: usize) {
        let reshapes = |transform: &Transform| {
            !matches!(
                transform,
                Transform::Exclude(_) | Transform::OnGroup(GroupAction::Exclude, _)
            )
        };
        if !reshapes(&self.transforms[index]) {
            return;
        }
        for later in (index + 1..self.transforms.len()).rev() {
            let (earlier, rest) = self.transforms.split_at_mut(later);
            if let Transform::FocusPath(path) = &mut rest[0] {
                let functions = std::mem::take(path);
                rest[0] =
                    Transform::FocusChosenPath(ChosenPath { functions, ..ChosenPath::default() });
            }
            if let Transform::FocusChosenPath(path) = &mut rest[0] {
                path.under.get_or_insert_with(|| {
                    earlier.iter().filter(|it| reshapes(it)).cloned().collect()
                });
            }
        }
    }
}

/// Names functions in a way that survives a rebuild. A part left out matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FunctionKey {
    pub name: String,
    /// The library's file name.
    pub library: Option<String>,
    /// The source file's path.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl FunctionKey {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    #[doc(hidden)]
    pub fn of(profile: &Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        Self {
            name: profile.name(id).into(),
            library: function.library.map(|library| profile.library_name(library).into()),
            file: function.file.map(|file| profile.file_path(file).into()),
            line: (function.line != 0).then_some(function.line),
        }
    }

    #[doc(hidden)]
    pub fn matches(&self, profile: &Profile, id: FunctionId) -> bool {
        let function = &profile.functions[id];
        let fits =
            |want: &Option<String>, has: Option<&str>| want.is_none() || want.as_deref() == has;
        profile.name(id) == self.name
            && fits(&self.library, function.library.map(|library| profile.library_name(library)))
            && fits(&self.file, function.file.map(|file| profile.file_path(file)))
            && self.line.is_none_or(|line| line == function.line)
    }

    /// The matching function that is the closest fit.
    #[doc(hidden)]
    pub fn find(&self, profile: &Profile) -> Option<FunctionId> {
        let matching = profile.functions.ids().filter(|&id| self.matches(profile, id));
        matching.min_by_key(|&id| Self::of(profile, id) != *self)
    }
}

/// Which sources are "my code".
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MyCode {
    /// Folders. If there are none: the profile's project, or else all but system folders.
    pub folders: Vec<String>,
    /// Parts of paths that mark dependencies, beside the usual ones such as `/node_modules/`.
    pub except: Vec<String>,
}
