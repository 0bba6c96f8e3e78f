//! The snapshots of Valgrind's Massif. A few of them have a tree of callers, from the allocator outwards.
//!
//! The trees leave out the allocator's own overhead and the threads' stacks, and so do we.

use super::valgrind_frames::Frame;
use crate::import::error::quote;
use crate::import::{Input, OpenError, OpenOptions, text};
use crate::model::*;

/// The leaf of what Massif found too small to list.
const BELOW_THRESHOLD: &str = "[below Massif's threshold]";

pub(in crate::import) fn recognises(data: &[u8]) -> bool {
    let mut first = text::lines(data).filter(|line| !line.is_empty()).take(4);
    data.starts_with(b"desc:") && first.any(|line| line.starts_with(b"time_unit:"))
}

#[derive(Clone, Default)]
struct Snapshot {
    bytes: u64,
    is_peak: bool,
    /// In the file's order, without the root.
    nodes: Vec<Node>,
}

#[derive(Clone)]
struct Node {
    /// 0 for a direct caller of the allocator.
    depth: usize,
    bytes: u64,
    label: String,
}

impl Snapshot {
    fn has_tree(&self) -> bool {
        !self.nodes.is_empty() || self.bytes == 0
    }
}

pub(in crate::import) fn import(
    input: &mut Input,
    _: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    let mut builder = super::builder("Massif", &[HeapMetric::Peak]);
    let (mut last, mut peak, mut highest) = (None::<Snapshot>, None::<Snapshot>, 0);
    let mut keep_if_highest = |snapshot: Option<Snapshot>| {
        let rank = |it: &Snapshot| (it.bytes, it.is_peak);
        if let Some(snapshot) = snapshot.filter(Snapshot::has_tree)
            && peak.as_ref().is_none_or(|peak| rank(&snapshot) > rank(peak))
        {
            peak = Some(snapshot);
        }
    };
    let mut is_cut = false;
    while let Some(line) = input.next_line()? {
        let whole = text::lossy(line.text);
        let content = whole.trim();
        let fault = || line.error(format!("{} is not a line of Massif's", quote(content)));
        if let Some(command) = content.strip_prefix("cmd:") {
            super::set_command(&mut builder, command);
        } else if content.starts_with("snapshot=") {
            keep_if_highest(last.take());
        } else if let Some(bytes) = content.strip_prefix("mem_heap_B=").filter(|_| line.ended) {
            let bytes = bytes.parse().map_err(|_| fault())?;
            (last, highest) = (Some(Snapshot { bytes, ..Snapshot::default() }), highest.max(bytes));
        } else if let Some(snapshot) = &mut last {
            snapshot.is_peak |= content == "heap_tree=peak";
            let indent = whole.len() - whole.trim_start().len();
            if content.starts_with('n') && indent > 0 {
                let deepest = snapshot.nodes.last().map_or(0, |node| node.depth + 1);
                match node(content, indent - 1).filter(|node| node.depth <= deepest) {
                    Some(node) if node.depth >= MAX_DEPTH => return Err(OpenError::too_deep()),
                    Some(node) => snapshot.nodes.push(node),
                    None if line.ended => return Err(fault()),
                    None => is_cut = true,
                }
            }
        }
    }
    if is_cut {
        input.cut_short();
    }
    keep_if_highest(last.clone());
    let peak = peak.filter(|peak| peak.bytes > 0 || highest == 0).ok_or_else(|| {
        OpenError::new("none of its snapshots has a tree of callers")
            .remedy("Run Massif again with `--detailed-freq=1`.")
    })?;
    // Massif takes a tree only when memory is freed, and only of a peak that is 1% above the last.
    if highest as f64 > peak.bytes as f64 * 1.02 {
        let [highest, shown] =
            [highest, peak.bytes].map(|it| crate::words::amount(it as f64, Unit::Bytes));
        builder.warn(
            format!("The heap reached {highest}, but the highest snapshot that has callers is of {shown}."),
            "Run Massif with `--detailed-freq=1`, or use `stackglass record --mode heap`.",
        );
    }
    add(&mut builder, &peak, 0);
    if let Some(last) = last.filter(Snapshot::has_tree) {
        // The last snapshot is not taken at the exit, so it does not show what was never freed.
        let metric = builder.metric("last-snapshot", Unit::Bytes);
        add(&mut builder, &last, metric);
    }
    Ok(super::finish(builder))
}

/// `n2: 8192 0x1093AC: main (app.c:28)`
fn node(line: &str, depth: usize) -> Option<Node> {
    let (_, rest) = line.split_once(": ")?;
    let (bytes, label) = rest.split_once(' ')?;
    Some(Node { depth, bytes: bytes.parse().ok()?, label: label.into() })
}

/// Each node gets the bytes that none of its callers has.
fn add(builder: &mut ProfileBuilder, snapshot: &Snapshot, metric: usize) {
    let title = builder.meta.title.clone();
    let thread = builder.thread(0, 0, "", &title);
    let sample = |builder: &mut ProfileBuilder, path: &[(Frame, u64)], bytes: u64| {
        if bytes > 0 {
            let stack = Frame::stack(builder, path.iter().rev().map(|(frame, _)| frame));
            let mut costs = vec![0.0; metric + 1];
            costs[metric] = bytes as f64;
            builder.sample(stack, thread, None, &costs);
        }
    };
    // From the allocator outwards, each with the bytes that it has left.
    let (mut path, mut unlisted) = (Vec::<(Frame, u64)>::new(), snapshot.bytes);
    for node in snapshot.nodes.iter().map(Some).chain([None]) {
        while let Some(&(_, left)) = path[node.map_or(0, |node| node.depth)..].last() {
            sample(builder, &path, left);
            path.pop();
        }
        let Some(node) = node else { break };
        let left = path.last_mut().map_or(&mut unlisted, |(_, left)| left);
        *left = left.saturating_sub(node.bytes);
        let is_summary = node.label.starts_with("in ") && node.label.contains("threshold");
        let label = if is_summary { BELOW_THRESHOLD } else { &node.label };
        path.push((Frame::parse(builder, label), node.bytes));
    }
    sample(builder, &[], unlisted);
}
