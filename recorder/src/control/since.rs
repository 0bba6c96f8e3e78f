//! The end of a profile, for a program that asks for one stretch of a longer recording.

use stackglass_analysis::model::{Profile, Samples, Unit};

/// Drops what came before `start`, in nanoseconds from the profile's start, and has it start there.
pub fn since(mut profile: Profile, start: u64) -> Profile {
    let (old, mut kept) = (&profile.samples, Samples::default());
    if start == 0 || old.time.len() != old.stack.len() {
        return profile;
    }
    kept.costs.columns.resize(old.costs.columns.len(), Vec::new());
    for (row, &time) in old.time.iter().enumerate() {
        let (length, before) = (profile.sample_length(row), start.saturating_sub(time));
        if before > 0 && before >= length {
            continue;
        }
        // One wait may have begun long before.
        let part = 1.0 - before as f64 / length.max(1) as f64;
        let costs = old.costs.row(row).zip(&profile.metrics).map(|(cost, metric)| {
            if metric.unit == Unit::Samples { (cost * part).ceil() } else { (cost * part).round() }
        });
        kept.costs.push(&costs.collect::<Vec<_>>());
        kept.stack.push(old.stack[row]);
        kept.thread.push(old.thread[row]);
        kept.time.push(time.saturating_sub(start));
    }
    profile.samples = kept;
    // Part of a span or a call would pass for a quick one.
    profile.spans.retain(|span| span.start >= start);
    profile.spans.iter_mut().for_each(|span| span.start -= start);
    profile.turns.retain(|turn| turn.start >= start);
    profile.turns.iter_mut().for_each(|turn| turn.start -= start);
    profile.exchanges.retain(|exchange| exchange.start >= start);
    profile.exchanges.iter_mut().for_each(|exchange| exchange.start -= start);
    profile.io_calls.retain(|call| call.start >= start);
    profile.io_calls.iter_mut().for_each(|call| call.start -= start);
    profile.meta.started = profile.meta.started.map(|started| started + start);
    profile.meta.duration = profile.meta.duration.saturating_sub(start);
    profile
}
