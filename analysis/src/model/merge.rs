//! Adds profiles up: the threads of one Callgrind run, a series of dumps, several runs.

use std::borrow::Cow;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::*;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MergeError {
    #[error("there is no profile to open")]
    Nothing,
    /// `odd` is the position of a profile that is unlike most, and `usual` that of one of those.
    #[error(
        "profiles that differ in {how} cannot be added up: open them one at a time, or compare them"
    )]
    Differ { how: &'static str, odd: usize, usual: usize },
}

impl Profile {
    /// Keeps the metrics that all of them have. Profiles that know their start keep their
    /// distance in time; others follow one another.
    pub fn merge(mut parts: Vec<Profile>) -> Result<Profile, MergeError> {
        if parts.len() <= 1 {
            return parts.pop().ok_or(MergeError::Nothing);
        }
        count_fractions_alike(&mut parts);
        count_held_blocks_once(&mut parts);
        let metrics = common_metrics(&parts)?;
        let mut sum = ProfileBuilder::default();
        sum.meta = merged_meta(&parts, &metrics);
        if parts.iter().any(|part| part.metrics.len() > metrics.len()) {
            sum.warn(
                "Only the metrics that every file has were kept.",
                "Open one file alone for the rest.",
            );
        }
        sum.metrics = metrics;
        let mut ends = Vec::new();
        let threads = merged_threads::add(&parts, sum.meta.started.is_some(), &mut sum);
        for (part, threads) in parts.iter().zip(threads) {
            let offset = match (sum.meta.started, part.meta.started) {
                (Some(earliest), Some(started)) => started - earliest,
                _ => sum.meta.duration,
            };
            let mut placement = Placement { offset, threads };
            // A part may know its start and not its length, as one of exact counts does.
            if part.end() > 0 {
                sum.meta.duration = sum.meta.duration.max(placement.time(part.end()));
            }
            let mut remapper = Remapper::new(part, &mut sum, &mut placement, None);
            remapper.copy_all_code();
            remapper.copy_measurements();
            ends.extend(
                sum.edges.as_ref().map(|it| [it.own.len(), it.calls.len(), it.stated.len()]),
            );
        }
        let functions = sum.functions.len();
        if let Some(edges) = &mut sum.edges {
            // A part without cycles has no recursion to mark.
            edges.marks_recursion = parts.iter().all(|part| {
                let is_exact =
                    |it: &Edges| it.marks_recursion || !it.has_cycles(part.functions.len());
                part.edges.as_ref().is_some_and(is_exact)
            });
            merged_totals::state_mixed_totals(edges, &ends, functions);
        }
        // Separate runs, or a series that has lost some of its files.
        let covered = parts.iter().map(|part| part.end() as f64).sum::<f64>();
        sum.meta.has_gaps |= covered < sum.meta.duration as f64 * 0.9;
        Ok(sum.finish())
    }
}

/// Every field is named, so that a new one does not compile until it has a rule here.
fn merged_meta(parts: &[Profile], metrics: &[Metric]) -> Meta {
    let first = &parts[0];
    let default = &first.metrics[first.meta.default_metric];
    let all = || parts.iter().map(|part| &part.meta);
    let starts: Option<Vec<u64>> = all().map(|meta| meta.started).collect();
    // Only what holds for every part holds for their sum.
    let mut labels = first.meta.labels.clone();
    labels.retain(|key, value| all().all(|meta| meta.labels.get(key) == Some(value)));
    let is_one_host = all().all(|meta| meta.host == first.meta.host);
    Meta {
        title: first.meta.title.clone(),
        command: first.meta.command.clone(),
        format: first.meta.format.clone(),
        mode: first.meta.mode,
        run: Run::merged(all().map(|meta| meta.run)),
        host: if is_one_host { first.meta.host.clone() } else { String::new() },
        labels,
        default_metric: metrics.iter().position(|metric| metric == default).unwrap_or(0),
        started: starts.and_then(|starts| starts.into_iter().min()),
        // It grows as the parts are placed in time.
        duration: 0,
        has_gaps: all().any(|meta| meta.has_gaps),
        interval: all().map(|meta| meta.interval).max().unwrap_or(0),
        lost: all().map(|meta| meta.lost).fold(0, u64::saturating_add),
        cut_stacks: all().map(|meta| meta.cut_stacks).fold(0, u64::saturating_add),
        project: first.meta.project.clone(),
        warnings: merged_warnings(parts),
        withheld: all().flat_map(|meta| meta.withheld.iter().copied()).collect(),
    }
}

/// A warning's figures, such as a share of the time, are those of its own part. So one that only
/// some of the parts have says so.
fn merged_warnings(parts: &[Profile]) -> Vec<Warning> {
    let mut counts: IndexMap<&Warning, usize> = IndexMap::new();
    for warning in parts.iter().flat_map(|part| &part.meta.warnings) {
        *counts.entry(warning).or_default() += 1;
    }
    let all = parts.len();
    let scoped = |(warning, count): (&Warning, usize)| {
        let mut warning = warning.clone();
        if count < all {
            warning.text.insert_str(0, &format!("In {count} of the {all} merged profiles: "));
        }
        warning
    };
    counts.into_iter().map(scoped).collect()
}

/// Each file of a series has the blocks that the one before still held.
fn count_held_blocks_once(parts: &mut [Profile]) {
    let processes_with_earlier_blocks = |part: &Profile| {
        let earlier = part.allocations.iter().filter(|allocation| allocation.born < 0);
        let pids = earlier.map(|allocation| part.threads[allocation.thread].pid);
        (part.meta.started, part.meta.command.clone(), pids.collect::<BTreeSet<_>>())
    };
    let heirs: Vec<_> = parts.iter().map(processes_with_earlier_blocks).collect();
    for part in parts.iter_mut().filter(|part| !part.allocations.is_empty()) {
        let later = heirs.iter().filter(|(started, command, pids)| {
            *started > part.meta.started
                && *command == part.meta.command
                && part.threads.iter().any(|thread| pids.contains(&thread.pid))
        });
        if let Some((next, started)) = later.filter_map(|heir| heir.0).min().zip(part.meta.started)
        {
            part.hand_held_blocks_on(next - started);
        }
    }
}

/// Folded stacks count samples, unless some count has a fraction. Both kinds measure the same.
fn count_fractions_alike(parts: &mut [Profile]) {
    let fractional = Metric { name: SAMPLES.into(), unit: Unit::Count };
    if parts.iter().any(|part| part.metrics.contains(&fractional)) {
        let metrics = parts.iter_mut().flat_map(|part| &mut part.metrics);
        metrics
            .filter(|metric| metric.name == SAMPLES)
            .for_each(|metric| metric.unit = Unit::Count);
    }
}

fn common_metrics(parts: &[Profile]) -> Result<Vec<Metric>, MergeError> {
    const CANDIDATES: usize = 16;
    let like = |usual: &Profile| {
        let fits = |part: &&Profile| difference(usual, part, &mut usual.metrics.clone()).is_none();
        parts.iter().filter(fits).count()
    };
    let candidates = (0..parts.len().min(CANDIDATES)).rev();
    let usual = candidates.max_by_key(|&usual| like(&parts[usual])).unwrap_or(0);
    let mut metrics = parts[usual].metrics.clone();
    for (odd, part) in parts.iter().enumerate() {
        if let Some(how) = difference(&parts[usual], part, &mut metrics) {
            return Err(MergeError::Differ { how, odd, usual });
        }
    }
    Ok(metrics)
}

/// What keeps `part` from being added to `usual`. Of `metrics`, those that it lacks are removed.
fn difference(usual: &Profile, part: &Profile, metrics: &mut Vec<Metric>) -> Option<&'static str> {
    metrics.retain(|metric| part.metrics.contains(metric));
    let has_only_totals = |it: &Profile| it.allocations.is_empty() && !it.samples.stack.is_empty();
    let differ = |a, b| a != 0 && b != 0 && a != b;
    if part.meta.mode.zip(usual.meta.mode).is_some_and(|(a, b)| a != b) {
        Some("their mode")
    } else if part.edges.is_some() != usual.edges.is_some() {
        Some("whether they hold stacks or only calls")
    } else if has_only_totals(part) && !usual.allocations.is_empty()
        || has_only_totals(usual) && !part.allocations.is_empty()
    {
        Some("whether they say when each block was allocated and freed")
    } else if metrics.is_empty() {
        Some("what they measure")
    } else {
        let are_counted = metrics.iter().all(|metric| metric.unit == Unit::Samples);
        (are_counted && differ(part.meta.interval, usual.meta.interval))
            .then_some("their sampling interval")
    }
}

/// Where one part's threads and times are in the sum. Its text stays as it is.
struct Placement {
    offset: u64,
    threads: Table<ThreadId, ThreadId>,
}

impl Translation for Placement {
    fn function_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        name.into()
    }

    fn file_path<'t>(&mut self, _: FileId, path: &'t str) -> Cow<'t, str> {
        path.into()
    }

    fn library_path<'t>(&mut self, _: LibraryId, path: &'t str) -> Cow<'t, str> {
        path.into()
    }

    fn span_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        name.into()
    }

    fn target<'t>(&mut self, target: Target<&'t str>) -> Option<Cow<'t, str>> {
        Some(target.name.into())
    }

    fn keeps_labels(&self) -> bool {
        true
    }

    fn label_text<'t>(&mut self, _: &str, text: &'t str) -> Cow<'t, str> {
        text.into()
    }

    fn statement<'t>(&mut self, text: &'t str) -> Option<Cow<'t, str>> {
        Some(text.into())
    }

    fn process_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        name.into()
    }

    fn command(&mut self, words: &[String]) -> Vec<String> {
        words.into()
    }

    fn thread(&mut self, _: &Profile, thread: ThreadId, _: &mut ProfileBuilder) -> ThreadId {
        self.threads[thread]
    }

    fn time(&self, time: u64) -> u64 {
        time.saturating_add(self.offset).min(validate::MAX_TIME)
    }

    fn keeps_source(&self) -> bool {
        true
    }
}
