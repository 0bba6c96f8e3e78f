//! Lengths of time as users type them.

use std::time::Duration;

/// A time with units, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|it| !it.is_zero())
        .ok_or_else(|| "give a time above zero, such as 500ms, 30s or 5m".into())
}
