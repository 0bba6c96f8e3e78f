//! Copies a profile's tables into another profile, with new ids. Merging and sharing both use it.
//!
//! The profile and its rows are taken apart and rebuilt here without `..`, so that a new table or
//! field does not compile until it is copied, or left out on purpose. Text passes through
//! [`Translation`], whose methods have no defaults: a new kind of text needs a new method, and so a
//! decision on what a shared copy says in its place.

mod edges;
mod memory;
mod requests;

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::*;

/// What names, threads and times become in the copy.
pub(crate) trait Translation {
    fn function_name<'t>(&mut self, name: &'t str) -> Cow<'t, str>;
    fn file_path<'t>(&mut self, file: FileId, path: &'t str) -> Cow<'t, str>;
    fn library_path<'t>(&mut self, library: LibraryId, path: &'t str) -> Cow<'t, str>;
    fn span_name<'t>(&mut self, name: &'t str) -> Cow<'t, str>;
    /// `None` leaves the target out.
    fn target<'t>(&mut self, target: Target<&'t str>) -> Option<Cow<'t, str>>;
    /// Whether the labels of samples are copied.
    fn keeps_labels(&self) -> bool;
    fn label_text<'t>(&mut self, key: &str, text: &'t str) -> Cow<'t, str>;
    /// `None` leaves the text of a database statement out.
    fn statement<'t>(&mut self, text: &'t str) -> Option<Cow<'t, str>>;
    fn process_name<'t>(&mut self, name: &'t str) -> Cow<'t, str>;
    /// A process's command line.
    fn command(&mut self, words: &[String]) -> Vec<String>;
    /// Adds the thread to `to`, unless it is there already.
    fn thread(&mut self, from: &Profile, thread: ThreadId, to: &mut ProfileBuilder) -> ThreadId;
    fn time(&self, time: u64) -> u64;
    /// Whether source text and machine code are copied.
    fn keeps_source(&self) -> bool;
}

/// The part of a profile that is copied, where that is not all of it.
pub(crate) trait Subset {
    fn has_thread(&self, thread: ThreadId) -> bool;
    /// How much of a stretch of a thread's time is in it, from 0 to 1.
    fn share_of(&self, thread: ThreadId, start: u64, length: u64) -> f64;
    /// The pieces of a stretch of a thread's time that are in it.
    fn pieces_of(&self, thread: ThreadId, stretch: Range<u64>) -> Vec<Range<u64>>;
    /// The innermost frame of `stack` that remains, or `None` if the stack is dropped.
    fn leaf(&self, stack: StackId) -> Option<StackId>;
    /// The nearest frame above `stack` that remains.
    fn caller(&self, stack: StackId) -> Option<StackId>;
    fn has_span(&self, span: &Span) -> bool;
    fn has_exchange(&self, exchange: &Exchange) -> bool;
    fn has_calls_without_stack(&self) -> bool;
    /// What is left of an allocation.
    fn allocation(&self, allocation: &Allocation) -> Option<Allocation>;
}

/// A row is copied when a measurement first refers to it, so nothing else lingers in the copy.
pub(crate) struct Remapper<'a, T> {
    from: &'a Profile,
    to: &'a mut ProfileBuilder,
    translation: &'a mut T,
    subset: Option<&'a dyn Subset>,
    /// For each of the copy's metrics, the original's.
    metrics: Vec<usize>,
    /// The addresses that a subset refers to, which tell what machine code it needs.
    addresses: Table<LibraryId, FxHashSet<u64>>,
    files: Table<FileId, Option<FileId>>,
    libraries: Table<LibraryId, Option<LibraryId>>,
    functions: Table<FunctionId, Option<FunctionId>>,
    locations: Table<LocationId, Option<LocationId>>,
    stacks: Table<StackId, Option<StackId>>,
    threads: Table<ThreadId, Option<ThreadId>>,
}

impl<'a, T: Translation> Remapper<'a, T> {
    /// The caller sets the `meta` of `to`, and its `metrics`, all of which `from` must have.
    pub fn new(
        from: &'a Profile,
        to: &'a mut ProfileBuilder,
        translation: &'a mut T,
        subset: Option<&'a dyn Subset>,
    ) -> Self {
        let position = |metric| from.metrics.iter().position(|own| own == metric);
        let metrics = match to.metrics == from.metrics {
            true => (0..to.metrics.len()).collect(),
            false => to.metrics.iter().filter_map(position).collect(),
        };
        Self {
            from,
            to,
            translation,
            subset,
            metrics,
            addresses: from.libraries.with(FxHashSet::default()),
            files: from.files.with(None),
            libraries: from.libraries.with(None),
            functions: from.functions.with(None),
            locations: from.locations.with(None),
            stacks: from.stacks.with(None),
            threads: from.threads.with(None),
        }
    }

    /// Copies every file, library, function and stack in its order, even those without a cost.
    pub fn copy_all_code(&mut self) {
        let from = self.from;
        from.files.ids().for_each(|file| _ = self.file(file));
        from.libraries.ids().for_each(|library| _ = self.library(library));
        from.functions.ids().for_each(|function| _ = self.function(function));
        from.locations.ids().for_each(|location| _ = self.location(location));
        from.stacks.ids().for_each(|stack| _ = self.stack(stack));
    }

    /// Copies what was measured, and all that it refers to.
    pub fn copy_measurements(mut self) {
        let Profile {
            // The caller has set these.
            meta: _,
            metrics: _,
            // The rows of these are copied as they are referred to.
            strings: _,
            files: _,
            functions: _,
            waits: _,
            locations: _,
            stacks: _,
            sample_labels: _,
            libraries,
            threads,
            samples,
            edges,
            spans,
            turns,
            exchanges,
            processes,
            io_calls,
            call_stats,
            allocations,
            resident_sizes,
            holds,
        } = self.from;
        // The samples of allocations are derived again in the copy.
        if allocations.is_empty() {
            self.copy_samples(samples);
        }
        allocations.iter().for_each(|allocation| self.copy_allocation(allocation));
        resident_sizes.iter().for_each(|size| self.copy_resident_size(size));
        holds.iter().for_each(|hold| self.copy_hold(hold));
        spans.iter().for_each(|span| self.copy_span(span));
        turns.iter().for_each(|turn| self.copy_turn(turn));
        exchanges.iter().for_each(|exchange| self.copy_exchange(exchange));
        io_calls.iter().for_each(|call| self.copy_io_call(call));
        if let Some(edges) = edges {
            self.copy_edges(edges);
        }
        if self.subset.is_none() {
            call_stats.iter().for_each(|stats| self.copy_call_stats(stats));
            // A query may name a thread that has no cost.
            threads.ids().for_each(|thread| _ = self.thread(thread));
        }
        processes.iter().for_each(|process| self.copy_process(process));
        if self.translation.keeps_source() {
            libraries.entries().for_each(|(id, library)| self.copy_machine_code(id, library));
        }
    }

    /// How much of a stretch of time is copied, from 0 to 1.
    fn share_of(&self, thread: ThreadId, start: u64, length: u64) -> f64 {
        self.subset.map_or(1.0, |subset| subset.share_of(thread, start, length))
    }

    /// A row of costs, in the copy's metrics.
    fn costs(&self, costs: &Costs, row: usize) -> impl Iterator<Item = f64> {
        self.metrics.iter().map(move |&metric| costs.columns[metric][row])
    }

    fn copy_samples(&mut self, Samples { stack, thread, time, costs }: &Samples) {
        // Without a clock, a sample lasts for the interval whatever its costs.
        let has_clock = self.from.metrics.iter().any(|metric| metric.unit == Unit::Nanoseconds);
        let lengths = self.from.sample_lengths();
        let mut copied_costs = Vec::new();
        for (row, (&stack, &thread)) in stack.iter().zip(thread).enumerate() {
            let (time, length) = (time.get(row).copied(), lengths.of(row));
            let kept = self.share_of(thread, time.unwrap_or(0), length);
            let Some(stack) = (kept > 0.0).then(|| self.stack(stack)).flatten() else { continue };
            let copied_thread = self.thread(thread);
            let Some((start, subset)) = time.zip(self.subset).filter(|_| kept < 1.0 && has_clock)
            else {
                copied_costs.clear();
                copied_costs.extend(self.costs(costs, row));
                let time = time.map(|time| self.translation.time(time));
                self.to.sample(stack, copied_thread, time, &copied_costs);
                self.copy_labels_of_sample(row);
                continue;
            };
            // One wait can outlast the subset many times over, and a saved file has no query that
            // would discount it.
            let mut before = 0.0;
            for piece in subset.pieces_of(thread, start..start + length) {
                let share = (piece.end - piece.start) as f64 / length as f64;
                let cut = |(cost, metric): (f64, &Metric)| match metric.unit {
                    Unit::Nanoseconds => cost * (piece.end - piece.start) as f64 / length as f64,
                    Unit::Samples => (cost * (before + share)).round() - (cost * before).round(),
                    // An event cannot be split.
                    _ if kept >= 0.5 && before == 0.0 => cost,
                    _ => 0.0,
                };
                copied_costs.clear();
                copied_costs.extend(self.costs(costs, row).zip(&self.to.metrics).map(cut));
                let time = self.translation.time(piece.start);
                self.to.sample(stack, copied_thread, Some(time), &copied_costs);
                self.copy_labels_of_sample(row);
                before += share;
            }
        }
    }

    /// Gives them to the sample that was copied last.
    fn copy_labels_of_sample(&mut self, row: usize) {
        if !self.translation.keeps_labels() {
            return;
        }
        let (strings, sample) = (&self.from.strings, self.to.samples.stack.len() as u32 - 1);
        for &SampleLabel { sample: _, key, value } in self.from.labels_of_sample(row) {
            let value = match value {
                LabelValue::Text(text) => {
                    let text = self.translation.label_text(&strings[key], &strings[text]);
                    LabelValue::Text(self.to.string(&text))
                }
                LabelValue::Number(number, unit) => {
                    LabelValue::Number(number, self.to.string(&strings[unit]))
                }
            };
            let key = self.to.string(&strings[key]);
            self.to.sample_labels.push(SampleLabel { sample, key, value });
        }
    }

    fn copy_span(&mut self, span: &Span) {
        if self.subset.is_some_and(|subset| !subset.has_span(span)) {
            return;
        }
        let Span { name, thread, start, duration, work } = *span;
        let name = self.translation.span_name(&self.from.strings[name]);
        let copy = Span {
            name: self.to.string(&name),
            thread: self.thread(thread),
            start: self.translation.time(start),
            duration,
            work,
        };
        self.to.spans.push(copy);
    }

    fn copy_io_call(&mut self, io_call: &IoCall) {
        let IoCall { call, target, thread, stack, start, duration, bytes, result } = *io_call;
        if self.share_of(thread, start, duration) == 0.0 {
            return;
        }
        let stack = stack.and_then(|stack| self.stack(stack));
        if stack.is_none() && self.subset.is_some_and(|subset| !subset.has_calls_without_stack()) {
            return;
        }
        let text = &self.from.strings;
        let target = target.and_then(|target| self.translation.target(self.from.target(target)));
        let copy = IoCall {
            // The name of a system call tells nothing about the user.
            call: self.to.string(&text[call]),
            target: target.map(|target| self.to.target_named(&target)),
            thread: self.thread(thread),
            stack,
            start: self.translation.time(start),
            duration,
            bytes,
            result,
        };
        self.to.io_calls.push(copy);
    }

    fn copy_call_stats(&mut self, CallStats { function, metric, costs, slowest }: &CallStats) {
        let Some(metric) = self.metrics.iter().position(|own| own == metric) else { return };
        let function = self.function(*function);
        let slowest = slowest.map(|(thread, at)| (self.thread(thread), self.translation.time(at)));
        let copy = self.to.call_stats_of(function, metric);
        if copy.costs.count == 0 || costs.max > copy.costs.max {
            copy.slowest = slowest;
        }
        copy.costs.merge(costs);
    }

    fn copy_machine_code(&mut self, id: LibraryId, library: &Library) {
        let Library { path: _, build_id: _, code, architecture } = library;
        let Some(copy) = self.libraries[id] else { return };
        // Without build ids, builds for two processors can share a path. The first keeps its code.
        let earlier = &mut self.to.libraries[copy];
        if !earlier.code.is_empty() && earlier.architecture != *architecture {
            return;
        }
        earlier.architecture = *architecture;
        let mut used: Vec<u64> = self.addresses[id].drain().collect();
        used.sort_unstable();
        for CodeBlock { address, bytes, lines } in code {
            let next = used.get(used.partition_point(|used| used < address));
            let is_used = next.is_some_and(|next| next - address < bytes.len() as u64);
            if is_used || self.subset.is_none() {
                let lines = lines.iter().map(|&place| self.place(None, place)).collect();
                let block = CodeBlock { address: *address, bytes: bytes.clone(), lines };
                self.to.libraries[copy].code.push(block);
            }
        }
        let code = &mut self.to.libraries[copy].code;
        code.sort_by_key(|block| block.address);
        code.dedup_by_key(|block| block.address);
    }

    /// `None` if the subset drops it.
    fn stack(&mut self, recorded: StackId) -> Option<StackId> {
        let (from, subset) = (self.from, self.subset);
        let leaf = subset.map_or(Some(recorded), |subset| subset.leaf(recorded))?;
        if self.stacks[leaf].is_some() {
            return self.stacks[leaf];
        }
        let caller = |stack| subset.map_or(from.stacks[stack].caller, |it| it.caller(stack));
        let frames = std::iter::successors(Some(leaf), |&stack| caller(stack));
        let missing: Vec<StackId> =
            frames.take_while(|&stack| self.stacks[stack].is_none()).collect();
        for stack in missing.into_iter().rev() {
            let Stack { caller: _, location } = from.stacks[stack];
            let location = self.location(location);
            let caller = caller(stack).and_then(|caller| self.stacks[caller]);
            self.stacks[stack] = Some(self.to.stack(caller, location));
        }
        self.stacks[leaf]
    }

    fn location(&mut self, id: LocationId) -> LocationId {
        self.locations[id].unwrap_or_else(|| {
            let Location { function, place, inlined } = self.from.locations[id];
            let place = self.place(Some(function), place);
            let copy = Location { function: self.function(function), place, inlined };
            *self.locations[id].insert(self.to.location(copy))
        })
    }

    fn place(&mut self, within: Option<FunctionId>, Place { file, line, address }: Place) -> Place {
        if self.subset.is_some()
            && let Some(library) = within.and_then(|id| self.from.functions[id].library)
        {
            self.addresses[library].insert(address);
        }
        Place { file: file.map(|file| self.file(file)), line, address }
    }

    fn function(&mut self, id: FunctionId) -> FunctionId {
        self.functions[id].unwrap_or_else(|| {
            let Function { name, library, file, line, kind } = self.from.functions[id];
            let name = match self.from.wait(id) {
                Some(Wait { kind: _, call, target: Some(target) }) => {
                    let target = self.translation.target(target.borrowed());
                    Wait::new(call, target.map(|name| Target::named(name.into())))
                        .to_string()
                        .into()
                }
                _ => self.translation.function_name(&self.from.strings[name]),
            };
            let copy = Function {
                name: self.to.string(&name),
                library: library.map(|library| self.library(library)),
                file: file.map(|file| self.file(file)),
                line,
                kind,
            };
            *self.functions[id].insert(self.to.function(copy))
        })
    }

    fn library(&mut self, id: LibraryId) -> LibraryId {
        *self.libraries[id].get_or_insert_with(|| {
            // The code is copied last, once it is known which addresses are used.
            let Library { path, build_id, code: _, architecture: _ } = &self.from.libraries[id];
            self.to.library(&self.translation.library_path(id, &self.from.strings[*path]), build_id)
        })
    }

    fn file(&mut self, id: FileId) -> FileId {
        *self.files[id].get_or_insert_with(|| {
            let file = &self.from.files[id];
            let SourceFile { path, text: _, changed: _, left_out: _ } = file;
            let copy = self.to.file(&self.translation.file_path(id, &self.from.strings[*path]));
            if self.translation.keeps_source() {
                self.to.files[copy].merge(file);
            }
            copy
        })
    }

    fn thread(&mut self, id: ThreadId) -> ThreadId {
        *self.threads[id].get_or_insert_with(|| self.translation.thread(self.from, id, self.to))
    }
}
