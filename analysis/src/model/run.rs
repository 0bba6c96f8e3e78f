//! How a recorded command was watched, and how it ended.

use serde::{Deserialize, Serialize};

/// Only `stackglass record` knows these. The default says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// `None` if the command outlasted the profile, or the recorder did not start it.
    pub exit: Option<Exit>,
    /// It was recorded with `--io`.
    pub traced_io: bool,
    /// It was recorded with `--requests`.
    pub traced_requests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    /// The signal that ended it, by Linux's number.
    Signal(u8),
}

impl Run {
    /// For profiles that are added up. One run that failed is enough to spoil their sum.
    pub(super) fn merged(runs: impl Iterator<Item = Self> + Clone) -> Self {
        let exits = runs.clone().filter_map(|run| run.exit);
        Self {
            exit: exits.max_by_key(|exit| (exit.is_crash(), !exit.is_success())),
            traced_io: runs.clone().all(|run| run.traced_io),
            traced_requests: runs.clone().all(|run| run.traced_requests),
        }
    }
}

impl Exit {
    /// As a shell reports it: 128+N after signal N.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }

    pub fn is_success(self) -> bool {
        self == Self::Status(0)
    }

    /// It was ended by a signal that a fault or `abort` raises.
    pub fn is_crash(self) -> bool {
        matches!(self, Self::Signal(4..=8 | 11 | 31))
    }

    /// `crashed with SIGSEGV`, to follow the name of what ran. `None` for a success.
    pub fn failure(self) -> Option<String> {
        let signal = |number: u8| {
            signal_name(number).map_or_else(|| format!("signal {number}"), |it| format!("SIG{it}"))
        };
        Some(match self {
            Self::Status(0) => return None,
            Self::Status(status) => match signal_name(status.saturating_sub(128)) {
                Some(name) => {
                    format!("failed with exit status {status}, which a shell gives after SIG{name}")
                }
                None => format!("failed with exit status {status}"),
            },
            Self::Signal(number) if self.is_crash() => format!("crashed with {}", signal(number)),
            Self::Signal(2) => "was interrupted by SIGINT".into(),
            Self::Signal(number) => format!("was killed by {}", signal(number)),
        })
    }
}

/// The numbers are those of signal(7) for x86 and ARM.
fn signal_name(number: u8) -> Option<&'static str> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
        STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    NAMES.split(' ').nth(usize::from(number).checked_sub(1)?)
}
