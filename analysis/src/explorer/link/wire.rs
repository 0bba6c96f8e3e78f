//! A query's parts as a link holds them. **Frozen**: released links have these names of fields and
//! variants. Add to them, and rename none.

use serde::{Deserialize, Serialize};

use crate::query::{
    ChosenPath, CodeGroup, FunctionKey, GroupAction, MyCode, SpanFilter, SpanPick, Transform,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    name: String,
    library: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Spans {
    name: String,
    pick: Pick,
}

#[derive(Serialize, Deserialize)]
enum Pick {
    All,
    Number(u32),
    Slow,
    Typical,
}

#[derive(Serialize, Deserialize)]
pub enum Group {
    Library(String),
    File(String),
    Waiting,
    NoLibrary,
    NoFile,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    Focus(Function),
    FocusPath(Vec<Function>),
    Hide(Function),
    HideLibrary(String),
    Collapse(Function),
    CollapseLibrary(String),
    Exclude(Function),
    CollapseRecursion,
    MyCode {
        #[serde(default)]
        folders: Vec<String>,
        #[serde(default)]
        except: Vec<String>,
    },
    FocusChosenPath {
        functions: Vec<Function>,
        inverted: bool,
        under: Option<Vec<Step>>,
    },
    FocusGroup(Group),
    HideGroup(Group),
    CollapseGroup(Group),
    ExcludeGroup(Group),
}

fn all<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

impl From<&FunctionKey> for Function {
    fn from(key: &FunctionKey) -> Self {
        let FunctionKey { name, library, file, line } = key.clone();
        Self { name, library, file, line }
    }
}

impl From<Function> for FunctionKey {
    fn from(Function { name, library, file, line }: Function) -> Self {
        Self { name, library, file, line }
    }
}

impl From<&SpanFilter> for Spans {
    fn from(SpanFilter { name, pick }: &SpanFilter) -> Self {
        let pick = match *pick {
            SpanPick::All => Pick::All,
            SpanPick::Number(number) => Pick::Number(number),
            SpanPick::Slow => Pick::Slow,
            SpanPick::Typical => Pick::Typical,
        };
        Self { name: name.clone(), pick }
    }
}

impl From<Spans> for SpanFilter {
    fn from(Spans { name, pick }: Spans) -> Self {
        let pick = match pick {
            Pick::All => SpanPick::All,
            Pick::Number(number) => SpanPick::Number(number),
            Pick::Slow => SpanPick::Slow,
            Pick::Typical => SpanPick::Typical,
        };
        Self { name, pick }
    }
}

impl From<&CodeGroup> for Group {
    fn from(group: &CodeGroup) -> Self {
        match group.clone() {
            CodeGroup::Library(name) => Self::Library(name),
            CodeGroup::File(path) => Self::File(path),
            CodeGroup::Waiting => Self::Waiting,
            CodeGroup::NoLibrary => Self::NoLibrary,
            CodeGroup::NoFile => Self::NoFile,
        }
    }
}

impl From<Group> for CodeGroup {
    fn from(group: Group) -> Self {
        match group {
            Group::Library(name) => Self::Library(name),
            Group::File(path) => Self::File(path),
            Group::Waiting => Self::Waiting,
            Group::NoLibrary => Self::NoLibrary,
            Group::NoFile => Self::NoFile,
        }
    }
}

impl From<&Transform> for Step {
    fn from(transform: &Transform) -> Self {
        match transform {
            Transform::Focus(key) => Self::Focus(key.into()),
            Transform::FocusPath(path) => Self::FocusPath(all(path)),
            Transform::Hide(key) => Self::Hide(key.into()),
            Transform::HideLibrary(name) => Self::HideLibrary(name.clone()),
            Transform::Collapse(key) => Self::Collapse(key.into()),
            Transform::CollapseLibrary(name) => Self::CollapseLibrary(name.clone()),
            Transform::Exclude(key) => Self::Exclude(key.into()),
            Transform::CollapseRecursion => Self::CollapseRecursion,
            Transform::MyCode(MyCode { folders, except }) => {
                Self::MyCode { folders: folders.clone(), except: except.clone() }
            }
            Transform::FocusChosenPath(ChosenPath { functions, inverted, under }) => {
                Self::FocusChosenPath {
                    functions: all(functions),
                    inverted: *inverted,
                    under: under.as_ref().map(all),
                }
            }
            Transform::OnGroup(GroupAction::Focus, group) => Self::FocusGroup(group.into()),
            Transform::OnGroup(GroupAction::Hide, group) => Self::HideGroup(group.into()),
            Transform::OnGroup(GroupAction::Collapse, group) => Self::CollapseGroup(group.into()),
            Transform::OnGroup(GroupAction::Exclude, group) => Self::ExcludeGroup(group.into()),
        }
    }
}

impl From<Step> for Transform {
    fn from(step: Step) -> Self {
        match step {
            Step::Focus(function) => Self::Focus(function.into()),
            Step::FocusPath(path) => Self::FocusPath(all(path)),
            Step::Hide(function) => Self::Hide(function.into()),
            Step::HideLibrary(name) => Self::HideLibrary(name),
            Step::Collapse(function) => Self::Collapse(function.into()),
            Step::CollapseLibrary(name) => Self::CollapseLibrary(name),
            Step::Exclude(function) => Self::Exclude(function.into()),
            Step::CollapseRecursion => Self::CollapseRecursion,
            Step::MyCode { folders, except } => Self::MyCode(MyCode { folders, except }),
            Step::FocusChosenPath { functions, inverted, under } => {
                Self::FocusChosenPath(ChosenPath {
                    functions: all(functions),
                    inverted,
                    under: under.map(all),
                })
            }
            Step::FocusGroup(group) => Self::OnGroup(GroupAction::Focus, group.into()),
            Step::HideGroup(group) => Self::OnGroup(GroupAction::Hide, group.into()),
            Step::CollapseGroup(group) => Self::OnGroup(GroupAction::Collapse, group.into()),
            Step::ExcludeGroup(group) => Self::OnGroup(GroupAction::Exclude, group.into()),
        }
    }
}
