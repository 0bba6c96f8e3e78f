//! Checks a profile once, so that everything else can trust its indices.

use super::*;

/// Far above any real time, and low enough that a start plus a length cannot overflow.
pub(super) const MAX_TIME: u64 = 1 << 62;
/// Far above any real cost, and low enough that sums and squares stay finite.
const MAX_COST: f64 = 1e100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("its {0} are inconsistent")]
    Table(&'static str),
    #[error("a stack has more than the limit of {MAX_DEPTH} frames")]
    TooDeep,
    #[error("a cost is infinite or not a number")]
    Cost,
    #[error("a time is more than a century after its start")]
    Time,
}

fn all<T>(rows: &[T], table: &'static str, valid: impl FnMut(&T) -> bool) -> Result<(), Invalid> {
    rows.iter().all(valid).then_some(()).ok_or(Invalid::Table(table))
}

impl<I: Id, T> Table<I, T> {
    fn allows(&self, id: Option<I>) -> bool {
        id.is_none_or(|id| self.has(id))
    }
}

impl Profile {
    pub fn validate(&self) -> Result<(), Invalid> {
        all(&[self.meta.default_metric], "metrics", |&metric| metric < self.metrics.len())?;
        self.validate_code()?;
        self.validate_samples()?;
        self.validate_sample_labels()?;
        self.validate_events()?;
        self.validate_memory_and_locks()?;
        self.validate_requests()?;
        self.edges.as_ref().map_or(Ok(()), |edges| self.validate_edges(edges))
    }

    fn validate_code(&self) -> Result<(), Invalid> {
        let Self { strings, libraries, files, functions, .. } = self;
        all(libraries, "libraries", |library| {
            let fits = |block: &CodeBlock| {
                block.address.checked_add(block.bytes.len() as u64).is_some()
                    && block.lines.iter().all(|place| files.allows(place.file))
            };
            strings.has(library.path) && library.code.iter().all(fits)
        })?;
        all(files, "source files", |file| strings.has(file.path))?;
        all(functions, "functions", |function| {
            strings.has(function.name)
                && libraries.allows(function.library)
                && files.allows(function.file)
        })?;
        all(&self.locations, "locations", |location| {
            functions.has(location.function) && files.allows(location.place.file)
        })
    }

    fn validate_samples(&self) -> Result<(), Invalid> {
        let mut depths: Vec<u32> = Vec::with_capacity(self.stacks.len());
        for stack in self.stacks.iter() {
            let above = stack.caller.map_or(Some(&0), |caller| depths.get(caller.index()));
            match above.filter(|_| self.locations.has(stack.location)) {
                None => return Err(Invalid::Table("stacks")),
                Some(&above) if above as usize >= MAX_DEPTH => return Err(Invalid::TooDeep),
                Some(&above) => depths.push(above + 1),
            }
        }
        all(&self.threads, "threads", |thread| {
            self.strings.has(thread.name) && self.strings.has(thread.process)
        })?;
        let Samples { stack, thread, time, costs } = &self.samples;
        all(stack, "samples", |&stack| self.stacks.has(stack))?;
        all(thread, "samples", |&thread| self.threads.has(thread))?;
        let timed = if time.is_empty() { stack.len() } else { time.len() };
        all(&[thread.len(), timed], "samples", |&rows| rows == stack.len())?;
        self.validate_costs(costs, stack.len())?;
        if !self.samples_are_in_order() {
            return Err(Invalid::Table("sample times"));
        }
        let spans = self.spans.iter().flat_map(|span| [span.start, span.duration]);
        let calls = self.io_calls.iter().flat_map(|call| [call.start, call.duration]);
        let mut times = time.iter().copied().chain(spans).chain(calls).chain([self.meta.duration]);
        times.all(|time| time <= MAX_TIME).then_some(()).ok_or(Invalid::Time)
    }

    fn validate_sample_labels(&self) -> Result<(), Invalid> {
        let mut latest = 0;
        all(&self.sample_labels, "labels of samples", |label| {
            let (LabelValue::Text(text) | LabelValue::Number(_, text)) = label.value;
            std::mem::replace(&mut latest, label.sample) <= label.sample
                && (label.sample as usize) < self.samples.stack.len()
                && self.strings.has(label.key)
                && self.strings.has(text)
        })
    }

    fn validate_events(&self) -> Result<(), Invalid> {
        let Self { strings, threads, .. } = self;
        all(&self.spans, "spans", |span| strings.has(span.name) && threads.has(span.thread))?;
        all(&self.io_calls, "I/O calls", |call| {
            strings.has(call.call)
                && call.target.is_none_or(|target| strings.has(target.name))
                && threads.has(call.thread)
                && self.stacks.allows(call.stack)
        })?;
        let in_order = self.spans.is_sorted_by_key(|span| span.start)
            && self.io_calls.is_sorted_by_key(|call| call.start);
        all(&[in_order], "start times", |&in_order| in_order)?;
        all(&self.call_stats, "call statistics", |stats| {
            self.functions.has(stats.function)
                && stats.metric < self.metrics.len()
                && stats.costs.buckets.len() <= u64::BITS as usize + 1
                && threads.allows(stats.slowest.map(|(thread, _)| thread))
        })
    }

    fn validate_memory_and_locks(&self) -> Result<(), Invalid> {
        let Self { stacks, threads, .. } = self;
        all(&self.allocations, "allocations", |it| {
            let Weight { bytes, blocks, temporary, variance, samples } = it.weight;
            stacks.has(it.stack)
                && threads.has(it.thread)
                && it.from <= it.until
                && it.until.max(it.born.unsigned_abs()) <= MAX_TIME
                && [bytes, blocks, temporary, variance]
                    .iter()
                    .all(|it| (0.0..=MAX_COST).contains(it))
                && samples < 1 << 36
        })?;
        // Each allocation has a cost in each metric.
        let metrics = if self.allocations.is_empty() { 0 } else { self.metrics.len() };
        all(&[metrics], "allocations", |&metrics| metrics <= HeapMetric::ALL.len())?;
        all(&self.resident_sizes, "resident sizes", |it| {
            threads.has(it.thread) && it.time <= MAX_TIME
        })?;
        all(&self.holds, "holders of locks", |it| {
            threads.has(it.waiter)
                && threads.has(it.holder)
                && stacks.allows(it.stack)
                && it.start.max(it.duration) <= MAX_TIME
        })?;
        let in_order = self.resident_sizes.is_sorted_by_key(|it| it.time)
            && self.holds.is_sorted_by_key(|it| it.start);
        all(&[in_order], "start times", |&in_order| in_order)
    }

    fn validate_requests(&self) -> Result<(), Invalid> {
        let Self { strings, threads, turns, exchanges, .. } = self;
        all(turns, "turns", |turn| {
            threads.has(turn.thread) && turn.start.max(turn.duration) <= MAX_TIME
        })?;
        all(exchanges, "exchanges", |it| {
            it.text.is_none_or(|text| strings.has(text))
                && threads.has(it.thread)
                && self.stacks.allows(it.stack)
                && it.start.max(it.duration) <= MAX_TIME
        })?;
        let in_order = turns.is_sorted_by_key(|turn| turn.start)
            && exchanges.is_sorted_by_key(|exchange| exchange.start);
        all(&[in_order], "start times", |&in_order| in_order)?;
        all(&self.processes, "processes", |process| {
            strings.has(process.name) && process.threads.iter().all(|&thread| threads.has(thread))
        })
    }

    fn validate_edges(&self, edges: &Edges) -> Result<(), Invalid> {
        let Self { files, functions, threads, .. } = self;
        let mut read_up_to = 0;
        all(&edges.own, "self costs", |block| {
            let mut valid = functions.has(block.function) && threads.has(block.thread);
            // Blocks that overlapped could make reading them all take quadratic time.
            read_up_to += block.places.len();
            valid &= read_up_to <= edges.places.bytes.len();
            let whole = edges.places.read(&block.places, |place, costs| {
                valid &= files.allows(place.file) && costs.len() <= self.metrics.len();
            });
            valid && whole.is_some()
        })?;
        all(&edges.calls, "calls", |call| {
            functions.has(call.caller)
                && functions.has(call.callee)
                && threads.has(call.thread)
                && files.allows(call.site.file)
        })?;
        all(&edges.jumps, "jumps", |jump| {
            functions.has(jump.function)
                && threads.has(jump.thread)
                && files.allows(jump.from.file)
                && files.allows(jump.to.file)
        })?;
        all(&edges.stated, "totals", |&(function, thread)| {
            functions.has(function) && threads.has(thread)
        })?;
        self.validate_costs(&edges.own_costs, edges.own.len())?;
        self.validate_costs(&edges.call_costs, edges.calls.len())?;
        self.validate_costs(&edges.stated_costs, edges.stated.len())
    }

    fn validate_costs(&self, costs: &Costs, rows: usize) -> Result<(), Invalid> {
        all(&[costs.columns.len()], "costs", |&columns| columns == self.metrics.len())?;
        all(&costs.columns, "costs", |column| column.len() == rows)?;
        let mut values = costs.columns.iter().flatten();
        values.all(|cost| cost.abs() <= MAX_COST).then_some(()).ok_or(Invalid::Cost)
    }
}
