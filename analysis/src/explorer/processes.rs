//! The tree of processes on the overview.

use serde::{Deserialize, Serialize};

use super::Session;
use crate::view::processes::{self, ProcessRow};
use crate::words::quantity;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Processes {
    pub most: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ProcessTree {
    pub lines: Vec<ProcessLine>,
    pub more: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ProcessLine {
    pub row: ProcessRow,
    /// Its own cost and that with its descendants', in words.
    pub amounts: [String; 2],
    /// The latter as a share of the whole.
    pub fraction: f64,
    /// The labels of its own threads.
    pub threads: Vec<String>,
}

impl Processes {
    pub fn answer(self, session: &mut Session) -> Result<ProcessTree, String> {
        let rows = session.cached((), |session| processes::rows(&session.side(false)));
        let selection = session.side(false);
        let line = |row: &ProcessRow| ProcessLine {
            amounts: [row.own, row.total].map(|cost| quantity(cost, selection.metric())),
            fraction: row.total / selection.whole(),
            threads: row.threads.iter().map(|&it| selection.profile().thread_label(it)).collect(),
            row: row.clone(),
        };
        let lines = rows.iter().take(self.most).map(line).collect();
        Ok(ProcessTree { lines, more: rows.len().saturating_sub(self.most) })
    }
}
