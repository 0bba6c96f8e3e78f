//! The list of database statements, as the overview and the Requests view show it.

use serde::{Deserialize, Serialize};

use crate::query::FunctionKey;
use crate::select::Selection;
use crate::view::queries::{self, Caller, QueryRow};

#[derive(Serialize, Deserialize)]
pub struct QueryList {
    pub lines: Vec<QueryLine>,
    /// How many more statements there are.
    pub more: usize,
}

#[derive(Serialize, Deserialize)]
pub struct QueryLine {
    pub row: QueryRow,
    /// In the order of the row's.
    pub callers: Vec<NamedCaller>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedCaller {
    pub label: String,
    pub function: FunctionKey,
    pub file: Option<String>,
    pub line: u32,
    pub count: u64,
}

impl QueryList {
    /// The `most` statements that took the most time.
    pub(super) fn of(selection: &Selection, most: usize) -> Self {
        let (profile, rows) = (selection.profile(), queries::rows(selection));
        let caller = |caller: &Caller| NamedCaller {
            label: caller.label(profile),
            function: selection.key(caller.site.function),
            file: caller.site.file.map(|file| profile.file_path(file).into()),
            line: caller.site.line,
            count: caller.count,
        };
        let line =
            |row: QueryRow| QueryLine { callers: row.callers.iter().map(caller).collect(), row };
        let more = rows.len().saturating_sub(most);
        Self { lines: rows.into_iter().take(most).map(line).collect(), more }
    }
}
