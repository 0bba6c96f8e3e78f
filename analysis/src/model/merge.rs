//! Adds profiles up: the threads of one Callgrind run, a series of dumps, several runs.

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
        let metrics = common_metrics(&parts)?;
        let first = &parts[0];
        let mut sum = ProfileBuilder::default();
        let default = &first.metrics[first.meta.default_metric];
        let starts: Option<Vec<u64>> = parts.iter().map(|part| part.meta.started).collect();
        sum.meta = Meta {
            run: Run::merged(parts.iter().map(|part| part.meta.run)),
            default_metric: metrics.iter().position(|metric| metric == default).unwrap_or(0),
            started: starts.and_then(|starts| starts.into_iter().min()),
            interval: parts.iter().map(|part| part.meta.interval).max().unwrap_or(0),
            duration: 0,
            lost: 0,
            cut_stacks: 0,
            withheld: parts.iter().flat_map(|part| part.meta.withheld.iter().copied()).collect(),
            ..first.meta.clone()
        };
        if parts.iter().any(|part| part.metrics.len() > metrics.len()) {
            sum.warn(
                "Only the metrics that every file has were kept.",
                "Open one file alone for the rest.",
            );
        }
        sum.metrics = metrics;
        let mut edges = first.edges.as_ref().map(|_| Edges {
            counts_calls: true,
            marks_recursion: true,
            ..Edges::default()
        });
        let mut ends = Vec::new();
        let threads = merged_threads::add(&parts, sum.meta.started.is_some(), &mut sum);
        for (part, threads) in parts.iter().zip(threads) {
            let offset = match (sum.meta.started, part.meta.started) {
                (Some(earliest), Some(started)) => started - earliest,
                _ => sum.meta.duration,
            };
            let ids = Renumbering::new(part, offset, threads, &mut sum);
            ids.add_measurements(part, &mut sum);
            if let (Some(sum), Some(part)) = (&mut edges, &part.edges) {
                ids.add_edges(part, sum);
                ends.push([sum.own.len(), sum.calls.len(), sum.stated.len()]);
            }
        }
        if let Some(edges) = &mut edges {
            merged_totals::state_mixed_totals(edges, &ends, sum.functions.len());
        }
        // Separate runs, or a series that has lost some of its files.
        let covered = parts.iter().map(|part| part.end() as f64).sum::<f64>();
        sum.meta.has_gaps =
            parts.iter().any(|part| part.meta.has_gaps) || covered < sum.meta.duration as f64 * 0.9;
        sum.edges = edges;
        Ok(sum.finish())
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
    let differ = |a, b| a != 0 && b != 0 && a != b;
    if part.meta.mode.zip(usual.meta.mode).is_some_and(|(a, b)| a != b) {
        Some("their mode")
    } else if part.edges.is_some() != usual.edges.is_some() {
        Some("whether they hold stacks or only calls")
    } else if metrics.is_empty() {
        Some("what they measure")
    } else {
        let are_counted = metrics.iter().all(|metric| metric.unit == Unit::Samples);
        (are_counted && differ(part.meta.interval, usual.meta.interval))
            .then_some("their sampling interval")
    }
}

/// What one part's ids and times are in the sum.
struct Renumbering {
    offset: u64,
    /// For each of the sum's metrics, the part's.
    metrics: Vec<usize>,
    files: Table<FileId, FileId>,
    functions: Table<FunctionId, FunctionId>,
    stacks: Table<StackId, StackId>,
    threads: Table<ThreadId, ThreadId>,
}

impl Renumbering {
    fn new(
        part: &Profile,
        offset: u64,
        threads: Table<ThreadId, ThreadId>,
        sum: &mut ProfileBuilder,
    ) -> Self {
        let text = &part.strings;
        let position = |metric| part.metrics.iter().position(|own| own == metric);
        let mut ids = Self {
            offset,
            metrics: sum.metrics.iter().filter_map(position).collect(),
            files: part.files.map(|file| add_file(&text[file.path], file, sum)),
            functions: Table::default(),
            stacks: Table::default(),
            threads,
        };
        let libraries =
            part.libraries.map(|library| ids.add_library(&text[library.path], library, sum));
        ids.functions = part.functions.map(|function| {
            let name = sum.string(&text[function.name]);
            let library = function.library.map(|library| libraries[library]);
            let file = function.file.map(|file| ids.files[file]);
            sum.function(Function { name, library, file, ..*function })
        });
        let locations = part.locations.map(|&Location { function, place, inlined }| {
            let (function, place) = (ids.functions[function], ids.place(place));
            sum.location(Location { function, place, inlined })
        });
        for stack in part.stacks.iter() {
            let caller = stack.caller.map(|caller| ids.stacks[caller]);
            ids.stacks.push(sum.stack(caller, locations[stack.location]));
        }
        ids
    }

    fn place(&self, place: Place) -> Place {
        Place { file: place.file.map(|file| self.files[file]), ..place }
    }

    fn time(&self, time: u64) -> u64 {
        time.saturating_add(self.offset).min(validate::MAX_TIME)
    }

    fn costs(&self, costs: &Costs, row: usize) -> Vec<f64> {
        self.metrics.iter().map(|&metric| costs.columns[metric][row]).collect()
    }

    fn add_library(&self, path: &str, library: &Library, sum: &mut ProfileBuilder) -> LibraryId {
        let id = sum.library(path, &library.build_id);
        let code = &mut sum.libraries[id].code;
        code.extend(library.code.iter().map(|block| CodeBlock {
            address: block.address,
            bytes: block.bytes.clone(),
            lines: block.lines.iter().map(|&place| self.place(place)).collect(),
        }));
        code.sort_by_key(|block| block.address);
        code.dedup_by_key(|block| block.address);
        id
    }

    fn add_measurements(&self, part: &Profile, sum: &mut ProfileBuilder) {
        sum.meta.duration = sum.meta.duration.max(self.time(part.end()));
        sum.meta.lost = sum.meta.lost.saturating_add(part.meta.lost);
        sum.meta.cut_stacks = sum.meta.cut_stacks.saturating_add(part.meta.cut_stacks);
        for warning in &part.meta.warnings {
            sum.warn(&warning.text, &warning.remedy);
        }
        let samples = &part.samples;
        for (row, (&stack, &thread)) in samples.stack.iter().zip(&samples.thread).enumerate() {
            let time = samples.time.get(row).map(|&time| self.time(time));
            let costs = self.costs(&samples.costs, row);
            sum.sample(self.stacks[stack], self.threads[thread], time, &costs);
        }
        for span in &part.spans {
            let (name, thread) = (sum.string(&part.strings[span.name]), self.threads[span.thread]);
            sum.spans.push(Span { name, thread, start: self.time(span.start), ..*span });
        }
        for call in &part.io_calls {
            let call = IoCall {
                call: sum.string(&part.strings[call.call]),
                target: call.target.map(|target| sum.string(&part.strings[target])),
                thread: self.threads[call.thread],
                stack: call.stack.map(|stack| self.stacks[stack]),
                start: self.time(call.start),
                ..*call
            };
            sum.io_calls.push(call);
        }
        for stats in &part.call_stats {
            let Some(metric) = self.metrics.iter().position(|&own| own == stats.metric) else {
                continue;
            };
            let merged = sum.call_stats_of(self.functions[stats.function], metric);
            if merged.costs.count == 0 || stats.costs.max > merged.costs.max {
                merged.slowest =
                    stats.slowest.map(|(thread, at)| (self.threads[thread], self.time(at)));
            }
            merged.costs.merge(&stats.costs);
        }
    }

    fn add_edges(&self, part: &Edges, sum: &mut Edges) {
        let Self { functions, threads, .. } = self;
        sum.counts_calls &= part.counts_calls;
        sum.marks_recursion &= part.marks_recursion || !part.has_cycles(functions.len());
        let mut kept = Vec::new();
        for (row, block) in part.own.iter().enumerate() {
            part.places.read(&block.places, |place, costs| {
                kept.clear();
                kept.extend(self.metrics.iter().map(|&metric| costs.get(metric).unwrap_or(&0)));
                sum.places.push(self.place(place), &kept);
            });
            let (function, thread) = (functions[block.function], threads[block.thread]);
            sum.own.push(OwnBlock { function, thread, places: sum.places.end_block() });
            sum.own_costs.push(&self.costs(&part.own_costs, row));
        }
        for (row, call) in part.calls.iter().enumerate() {
            let (caller, callee) = (functions[call.caller], functions[call.callee]);
            let (thread, site) = (threads[call.thread], self.place(call.site));
            sum.calls.push(Call { caller, callee, thread, site, ..*call });
            sum.call_costs.push(&self.costs(&part.call_costs, row));
        }
        sum.jumps.extend(part.jumps.iter().map(|jump| Jump {
            function: functions[jump.function],
            thread: threads[jump.thread],
            from: self.place(jump.from),
            to: self.place(jump.to),
            ..*jump
        }));
        for (row, &(function, thread)) in part.stated.iter().enumerate() {
            sum.stated.push((functions[function], threads[thread]));
            sum.stated_costs.push(&self.costs(&part.stated_costs, row));
        }
    }
}

fn add_file(path: &str, file: &SourceFile, sum: &mut ProfileBuilder) -> FileId {
    let id = sum.file(path);
    sum.files[id].merge(file);
    id
}
