//! What the overview says of memory: of the heap in heap mode, and of the resident size in any.

use rustc_hash::FxHashMap;

use super::sentence::{Blame, Link, Sentence, Site};
use crate::model::*;
use crate::query::Query;
use crate::select::{SelectedRow, Selection, is_go_runtime};
use crate::words::{amount, quantity, share};

/// The sentence of the query's own metric, then those of the others that have something to say.
pub fn heap_sentences(selection: &Selection) -> Vec<Sentence> {
    use HeapMetric::*;
    let Some(own) = selection.heap_metric() else { return Vec::new() };
    if selection.profile().samples.stack.is_empty() {
        return vec![Sentence::default().text("No allocation was recorded.")];
    }
    let blame = Blame::new(selection);
    let in_metric = |metric: HeapMetric| {
        let query = Query { metric: Some(metric.name().into()), ..selection.query().clone() };
        selection.requery(&query).ok()
    };
    let is_moment = moment(selection).is_some();
    let others =
        [Peak, Live, Allocations, Mapped].into_iter().filter(|&it| it != own && !is_moment);
    let others: Vec<_> = others.filter_map(|metric| Some((metric, in_metric(metric)?))).collect();
    let all = || std::iter::once((own, selection)).chain(others.iter().map(|(it, of)| (*it, of)));
    let peak = all().find(|(metric, _)| *metric == Peak).map(|(_, peak)| peak.total());
    let is_notable = |&(metric, selection): &(HeapMetric, &Selection)| {
        let least = if metric == Mapped { peak.unwrap_or(0.0).max(4e6) / 4.0 } else { 0.0 };
        metric == own || metric == Live || selection.total() > least
    };
    let sentence = |(metric, selection)| Writer { selection, metric, blame: &blame }.sentence();
    let mut sentences: Vec<_> = all().filter(is_notable).map(sentence).collect();
    sentences.extend(peak.and_then(|peak| beyond_the_heap(selection, peak)));
    sentences
}

/// The time that the query has chosen, if its range is only a moment.
pub fn moment(selection: &Selection) -> Option<u64> {
    selection.query().range.filter(|it| it.end == it.start.saturating_add(1)).map(|it| it.start)
}

/// `205 MB`, or `205 MB (±4.10 MB)` for an estimate.
pub fn with_margin(cost: f64, margin: f64, metric: &Metric) -> String {
    let cost = quantity(cost.round(), metric);
    match margin.round() {
        0.0 => cost,
        margin => format!("{cost} (±{})", amount(margin, metric.unit)),
    }
}

/// An earlier time is not shown. Before the first step of heaptrack's clock, a time is only a count
/// that keeps the events in order.
const EARLIEST_TIME: u64 = 1_000_000;

fn time(nanoseconds: u64) -> String {
    amount(nanoseconds as f64, Unit::Nanoseconds)
}

struct Writer<'s> {
    selection: &'s Selection,
    metric: HeapMetric,
    blame: &'s Blame<'s>,
}

impl Writer<'_> {
    fn sentence(&self) -> Sentence {
        let (selection, start) = (self.selection, Sentence::default());
        let margin = selection.uncertainty().map_or(0.0, |it| it.margin());
        let total = with_margin(selection.total(), margin, selection.metric());
        let link = Link::Metric(self.metric);
        let within = if selection.query().range.is_some() { " in this range" } else { "" };
        let text = match (self.metric, moment(selection)) {
            (HeapMetric::Peak, Some(moment)) => {
                start.text(format!("At {} the heap held ", time(moment))).strong(total, link)
            }
            (HeapMetric::Peak, None) => {
                let when = selection.filter().peak_time(selection.profile());
                let when = when.filter(|&it| it >= EARLIEST_TIME);
                let when = when.map(|it| format!(", at {},", time(it))).unwrap_or_default();
                start.text(format!("At its peak{within}{when} the heap held ")).strong(total, link)
            }
            (HeapMetric::Live, _) if selection.total() == 0.0 => {
                let sampled = if self.has_estimates() { "sampled " } else { "" };
                start.text(format!("Every {sampled}block{within} was ")).strong("freed", link)
            }
            (HeapMetric::Live, _) => start.strong(total, link).text(self.how_unfreed()),
            (HeapMetric::Allocated, _) => {
                start.strong(total, link).text(format!(" were allocated{within}"))
            }
            (HeapMetric::Allocations, _) => {
                start.text("There were ").strong(total, link).text(within)
            }
            (HeapMetric::Temporary, _) => {
                start.strong(total, link).text(" were freed before their thread's next allocation")
            }
            (HeapMetric::Mapped, _) => {
                start.strong(total, link).text(" of anonymous mappings, touched or not, were left")
            }
        };
        self.with_largest_part(text).text(".")
    }

    fn has_estimates(&self) -> bool {
        self.selection.profile().allocations.iter().any(|it| it.weight.variance > 0.0)
    }

    fn allocations<'r>(
        &'r self,
        rows: impl Iterator<Item = SelectedRow> + 'r,
    ) -> impl Iterator<Item = &'r Allocation> {
        rows.filter(|row| row.cost > 0.0)
            .filter_map(|row| self.selection.profile().allocations.get(row.index))
    }

    fn how_unfreed(&self) -> &'static str {
        let mut unfreed = self.allocations(self.selection.rows()).peekable();
        match self.selection.query().range {
            Some(_) => " were allocated in this range and not freed by its end",
            None if unfreed.peek().is_some() && unfreed.all(|it| it.fate == Fate::Abandoned) => {
                " were never freed"
            }
            None => " had not been freed by the end",
        }
    }

    fn with_largest_part(&self, text: Sentence) -> Sentence {
        let (selection, profile) = (self.selection, &**self.selection.profile());
        let mut costs = profile.stacks.with(0.0);
        selection.rows().for_each(|row| costs[row.stack] += row.cost);
        let costs = || costs.entries().filter(|(_, cost)| **cost > 0.0);
        let sites: FxHashMap<StackId, Site> =
            costs().filter_map(|(stack, _)| Some((stack, self.blame.site(stack)?))).collect();
        let blamed = costs().filter_map(|(stack, &cost)| Some((*sites.get(&stack)?, cost)));
        let Some((site, cost)) = Site::heaviest(blamed) else { return text };
        let part = match cost >= selection.total() * 0.995 {
            true => ", from ".into(),
            false => format!(", {} of that from ", share(cost, selection.whole())),
        };
        let text = text.text(part).site(profile, site);
        let is_here =
            |row: &SelectedRow| sites.get(&row.stack).is_some_and(|it| it.key() == site.key());
        let here: Vec<_> = self.allocations(selection.rows().filter(is_here)).collect();
        let temporary: f64 = here.iter().map(|it| it.weight.temporary).sum();
        text.text(match self.metric {
            HeapMetric::Live => self.growth(&here),
            HeapMetric::Allocations if temporary > cost / 4.0 => {
                format!(", where {} were temporary", share(temporary, cost))
            }
            _ => String::new(),
        })
    }

    /// How these blocks, which were not freed, came about over time.
    fn growth(&self, blocks: &[&Allocation]) -> String {
        const PARTS: usize = 8;
        let profile = self.selection.profile();
        let (start, end) =
            self.selection.query().range.map_or((0, u64::MAX), |it| (it.start, it.end));
        let mut times =
            profile.allocations.iter().map(Allocation::time).filter(|it| (start..end).contains(it));
        let (Some(first), Some(last), Some(latest)) =
            (times.next(), times.next_back(), blocks.last())
        else {
            return String::new();
        };
        let mut parts = [0.0; PARTS];
        for block in blocks.iter().filter(|it| it.kind == AllocationKind::Block) {
            let place = block.time().saturating_sub(first) as f64 / (last + 1 - first) as f64;
            parts[((place * PARTS as f64) as usize).min(PARTS - 1)] += block.weight.bytes;
        }
        let mean = blocks.iter().map(|it| it.weight.bytes).sum::<f64>() / PARTS as f64;
        let growing = parts.iter().filter(|&&bytes| bytes > mean / 4.0).count();
        // With few samples, the last one's time says little of the last block's.
        let is_sure = blocks.iter().all(|it| it.weight.variance == 0.0) || blocks.len() >= 20;
        match latest.time().saturating_sub(first) < (last - first) / 2 {
            _ if growing >= PARTS - 1 => ", and it grew steadily".into(),
            true if is_sure && latest.time() >= EARLIEST_TIME => {
                format!(", which added nothing after {}", time(latest.time()))
            }
            _ => String::new(),
        }
    }
}

/// Each time at which the resident size of the chosen processes changes, and their sum from then on.
pub fn resident_sums(selection: &Selection) -> Vec<(u64, u64)> {
    let profile = selection.profile();
    let kept = profile.threads.entries().filter(|(id, _)| selection.keeps_thread(*id));
    let mut sizes: FxHashMap<u32, u64> = kept.map(|(_, thread)| (thread.pid, 0)).collect();
    let (mut sums, mut sum) = (Vec::<(u64, u64)>::new(), 0u64);
    for &ResidentSize { thread, time, bytes } in &profile.resident_sizes {
        let Some(size) = sizes.get_mut(&profile.threads[thread].pid) else { continue };
        sum = sum.saturating_sub(std::mem::replace(size, bytes)).saturating_add(bytes);
        sums.pop_if(|last| last.0 == time);
        sums.push((time, sum));
    }
    sums
}

/// Each process's resident sizes, without the 0 at its end.
pub fn resident_by_process(profile: &Profile) -> Vec<Vec<ResidentSize>> {
    let mut processes = super::tally::Map::<u32, Vec<_>>::default();
    for &size in profile.resident_sizes.iter().filter(|size| size.bytes > 0) {
        processes.entry(profile.threads[size.thread].pid).or_default().push(size);
    }
    processes.into_values().collect()
}

/// Says so where most of a process's memory is not the heap's, whose `peak` is given.
fn beyond_the_heap(selection: &Selection, peak: f64) -> Option<Sentence> {
    let is_whole = Query { metric: None, ..selection.query().clone() } == Query::default();
    let resident = selection.profile().resident_sizes.iter().map(|it| it.bytes).max()? as f64;
    (is_whole && resident > 2.0 * peak + 32e6).then(|| {
        Sentence::default().text(format!(
            "The resident size reached {}. The rest is mappings, code, stacks, static data, or memory that the allocator kept.",
            amount(resident, Unit::Bytes)
        ))
    })
}

/// Outside heap mode: that a process's resident size rose through all of its life.
pub fn resident_growth(selection: &Selection) -> Option<Sentence> {
    const SHORTEST_LIFE: u64 = 500_000_000;
    const LEAST_GROWTH: u64 = 16_000_000;
    const PARTS: usize = 5;
    let profile = selection.profile();
    let ended = profile.resident_sizes.iter().filter(|size| size.bytes == 0);
    let ends: FxHashMap<_, _> = ended.map(|it| (profile.threads[it.thread].pid, it.time)).collect();
    let growth = |sizes: Vec<ResidentSize>| {
        let first = sizes.first()?;
        let end = ends.get(&profile.threads[first.thread].pid).unwrap_or(&profile.meta.duration);
        let life = end.checked_sub(first.time).filter(|&life| life >= SHORTEST_LIFE)?;
        let mut highest = [0; PARTS];
        for size in &sizes {
            let part = (size.time - first.time) / life.div_ceil(PARTS as u64);
            let part = &mut highest[(part as usize).min(PARTS - 1)];
            *part = size.bytes.max(*part);
        }
        // Any program grows as it starts, so the first part only sets the level.
        let grown = highest[PARTS - 1].saturating_sub(highest[0]);
        let is_steady =
            highest.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) >= grown / 10);
        (is_steady && grown >= LEAST_GROWTH.max(highest[0] / 10)).then_some((
            grown,
            first.thread,
            highest[PARTS - 1],
        ))
    };
    let growing = resident_by_process(profile).into_iter().filter_map(growth);
    let (_, thread, reached) = growing.max_by_key(|found| found.0)?;
    let process = &profile.strings[profile.threads[thread].process];
    let reached = amount(reached as f64, Unit::Bytes);
    let text = Sentence::default()
        .text(format!("The resident size of {process} kept growing, to {reached}"));
    if ["java", "node"].contains(&process) || is_beyond_heap_mode(profile) {
        return Some(text.text("."));
    }
    Some(text.text("; ").command("stackglass record --mode heap").text(" shows what holds it."))
}

/// Whether the profile shows Go, musl or a static C library, with which heap mode does not work, or
/// a JVM. Heap mode sees the heap of that, and of Node.js, only as large mappings.
fn is_beyond_heap_mode(profile: &Profile) -> bool {
    profile.functions.entries().any(|(id, function)| {
        let (name, library) =
            (profile.name(id), function.library.map(|it| profile.library_name(it)));
        let is_in_a_program = library.is_some_and(|it| !it.starts_with("libc"));
        is_go_runtime(name)
            || library.is_some_and(|it| it.starts_with("ld-musl") || it == "libjvm.so")
            || name.starts_with("__libc_start_") && is_in_a_program
    })
}
