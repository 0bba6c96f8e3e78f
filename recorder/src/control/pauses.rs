//! Tells a profile's reader that its elapsed time includes pauses.

use std::time::{Duration, Instant};

use stackglass_analysis::model::{Profile, Warning, WarningKind};

pub struct Pauses {
    /// Since the present profile began.
    total: Duration,
    noted: Instant,
}

impl Pauses {
    pub fn new() -> Self {
        Self { total: Duration::ZERO, noted: Instant::now() }
    }

    /// Accounts for the time since the last call.
    pub fn note(&mut self, was_paused: bool) {
        let since = std::mem::replace(&mut self.noted, Instant::now());
        if was_paused {
            self.total += self.noted - since;
        }
    }

    /// The text has no figure, so that a series has it once.
    pub fn mark(&self, mut profile: Profile) -> Profile {
        if self.total * 10 > Duration::from_nanos(profile.meta.duration) {
            profile.meta.has_gaps = true;
            let text = "Sampling was paused for part of the elapsed time.".into();
            profile.meta.warnings.push(Warning {
                kind: WarningKind::Paused,
                text,
                remedy: String::new(),
            });
        }
        profile
    }

    /// For a profile after which the next begins.
    pub fn mark_and_reset(&mut self, profile: Profile) -> Profile {
        std::mem::replace(self, Self::new()).mark(profile)
    }
}
