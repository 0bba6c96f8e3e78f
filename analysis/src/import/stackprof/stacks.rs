//! The samples of a dump taken with `raw: true`.

use rustc_hash::FxHashMap;

use super::{Dump, Frames, sum, without_frames};
use crate::import::OpenError;
use crate::import::line_dealer::LineDealer;
use crate::model::*;

/// Consecutive samples with one stack.
pub(super) struct Run<'a> {
    /// From the root.
    frames: &'a [u64],
    pub count: u64,
}

/// The whole runs of `raw`.
pub(super) fn runs(mut raw: &[u64]) -> impl Iterator<Item = Run<'_>> {
    std::iter::from_fn(move || {
        let depth = usize::try_from(*raw.split_off_first()?).ok()?;
        Some(Run { frames: raw.split_off(..depth)?, count: *raw.split_off_first()? })
    })
}

pub(super) fn add(
    dump: &Dump,
    frames: Frames,
    thread: ThreadId,
    builder: &mut ProfileBuilder,
) -> Result<(), OpenError> {
    let stacked = sum(runs(&dump.raw).map(|run| run.count));
    let timed = dump.raw_timestamp_deltas.len() as u64 >= stacked;
    let mut deltas = dump.raw_timestamp_deltas.iter().filter(|_| timed);
    // Only wall samples stand for the time between them.
    let weighed = timed && builder.meta.mode == Some(Mode::Wall);
    if weighed {
        builder.metric("wall", Unit::Nanoseconds);
    }
    let metrics = builder.metrics.len();
    let has_lines = dump.raw_lines.len() == dump.raw.len();
    let mut line_runs = runs(&dump.raw_lines).filter(|_| has_lines);
    let mut dealers = FxHashMap::default();
    let mut now = 0u64;
    for run in runs(&dump.raw) {
        let leaf = run.frames.last().copied();
        let callers = &run.frames[..run.frames.len().saturating_sub(1)];
        let lines = line_runs.next().map_or(&[][..], |run| run.frames);
        let stated_line = |depth: usize| lines.get(depth).map(|&line| line as u32);
        let mut caller = None;
        for (depth, &frame) in callers.iter().enumerate() {
            let line = stated_line(depth)
                .unwrap_or_else(|| frames.calling_line(frame, run.frames[depth + 1]));
            let location = locate(builder, &frames, Some(frame), line)?;
            caller = Some(builder.stack(caller, location));
        }
        let dealer = dealers.entry(leaf).or_insert_with(|| {
            let lines = leaf
                .and_then(|leaf| dump.frames.get(&leaf))
                .into_iter()
                .flat_map(|frame| &frame.lines);
            LineDealer::new(lines.map(|(&line, &(_, own))| (line, own)))
        });
        let mut left = run.count;
        while left > 0 {
            let wanted = if timed { 1 } else { left };
            let (line, count) = stated_line(callers.len())
                .map_or_else(|| dealer.deal(wanted), |line| (line, wanted));
            let location = locate(builder, &frames, leaf, line)?;
            let stack = builder.stack(caller, location);
            let length = deltas.next().map_or(0, |&delta| delta.saturating_mul(1000).max(0) as u64);
            builder.sample(
                stack,
                thread,
                timed.then_some(now),
                &[count as f64, length as f64][..metrics],
            );
            now = now.saturating_add(length);
            left -= count;
        }
    }
    builder.meta.duration = now;
    if dump.samples > stacked {
        let location = without_frames(builder);
        let stack = builder.stack(None, location);
        builder.sample(stack, thread, timed.then_some(now), &[(dump.samples - stacked) as f64]);
    }
    if !has_lines && dump.frames.values().any(|frame| frame.lines.len() > 1) {
        builder.warn(
            "This dump's stacks have no lines. Self by line is exact for the whole profile and an \
             estimate for a part of it, and some calls have no line.",
            "Upgrade Stackprof, which now keeps a line for every frame.",
        );
    }
    Ok(())
}

/// A run with no frames has no `frame` for a leaf.
fn locate(
    builder: &mut ProfileBuilder,
    frames: &Frames,
    frame: Option<u64>,
    line: u32,
) -> Result<LocationId, OpenError> {
    let Some(frame) = frame else { return Ok(without_frames(builder)) };
    let unknown = || OpenError::new(format!("`raw` has the frame {frame}, and `frames` does not"));
    Ok(builder.location(frames.location(frame, line).ok_or_else(unknown)?))
}
