//! When and where a profile was recorded, how its command ended, and its labels.

use std::time::{Duration, UNIX_EPOCH};

use crate::model::{Exit, Meta};

/// What the profile knows of these, each as a few words.
pub fn facts(meta: &Meta) -> Vec<String> {
    let origin = match (meta.started.map(date), &*meta.host) {
        (None, "") => None,
        (None, host) => Some(format!("Recorded on {host}")),
        (Some(date), "") => Some(format!("Started {date}")),
        (Some(date), host) => Some(format!("Started {date} on {host}")),
    };
    origin.into_iter().chain(meta.run.exit.map(ending)).chain(labels(meta)).collect()
}

/// `2026-03-01 14:05:09 UTC`, from nanoseconds since 1970.
pub(crate) fn date(time: u64) -> String {
    let date = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(time));
    date.to_string().replace('T', " ").replace('Z', " UTC")
}

pub(crate) fn ending(exit: Exit) -> String {
    format!("exit status {}", exit.status())
}

/// Each as `KEY=VALUE`.
pub(crate) fn labels(meta: &Meta) -> impl Iterator<Item = String> {
    meta.labels.iter().map(|(key, value)| format!("{key}={value}"))
}
