//! What a reader should know before trusting a profile.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Warning {
    /// Code tells warnings apart by this, and never by their words.
    pub kind: WarningKind,
    /// A sentence.
    pub text: String,
    /// A sentence that says what to do. May be empty.
    pub remedy: String,
}

/// Its name in snake case is promised in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    #[default]
    Other,
    /// The command crashed, was killed or failed.
    Failure,
    /// The file is cut off, or some of its lines were left out.
    IncompleteFile,
    /// Some code has no names.
    MissingNames,
    /// Some code has no source lines or inlined functions.
    MissingLines,
    /// Some time that the kernel counted, or some memory, is not in the profile.
    NotRecorded,
    LostSamples,
    CutStacks,
    FewSamples,
    /// The system allowed fewer samples than were asked for, or only biased ones.
    LimitedSampling,
    /// CPU time is a small part of the time that elapsed.
    MostlyWaited,
    Paused,
    /// It is a selection from a larger profile.
    Selection,
    /// The figures are estimates, beyond their sampling error.
    Estimated,
    /// Shares are not taken of the total.
    LargerWhole,
    /// It is uncertain which code is the user's.
    MyCode,
    /// The waits of suspended tasks are not in the profile.
    SuspendedTasks,
    /// Some time in a database has no statement text.
    MissingQueries,
}

impl WarningKind {
    pub fn warning(self, text: impl Into<String>, remedy: impl Into<String>) -> Warning {
        Warning { kind: self, text: text.into(), remedy: remedy.into() }
    }
}
