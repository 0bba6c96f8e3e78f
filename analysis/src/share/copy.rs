//! Copies a profile row by row, taking along only what the kept rows refer to.

use rustc_hash::FxHashSet;

use super::mask::masked_meta;
use super::names::{Names, PROJECT};
use crate::model::*;
use crate::select::{Category, Selection, picked_spans};
use crate::words::counted;

pub struct Copier<'a> {
    selection: &'a Selection,
    from: &'a Profile,
    omitted: &'a [Part],
    /// Only the selection is copied, with its transforms applied.
    cuts: bool,
    pub names: Names,
    to: ProfileBuilder,
    my_files: Table<FileId, bool>,
    my_libraries: Table<LibraryId, bool>,
    /// The libraries' addresses that have been copied, to tell which machine code is needed.
    addresses: Table<LibraryId, FxHashSet<u64>>,
    files: Table<FileId, Option<FileId>>,
    libraries: Table<LibraryId, Option<LibraryId>>,
    functions: Table<FunctionId, Option<FunctionId>>,
    stacks: Table<StackId, Option<StackId>>,
    threads: Table<ThreadId, Option<ThreadId>>,
}

impl<'a> Copier<'a> {
    pub fn new(selection: &'a Selection, omitted: &'a [Part], cuts: bool) -> Self {
        let from: &Profile = selection.profile();
        let (mut my_files, mut my_libraries) = (from.files.with(false), from.libraries.with(false));
        for (id, function) in from.functions.entries() {
            if selection.category(id) == Category::Mine {
                function.file.into_iter().for_each(|file| my_files[file] = true);
                function.library.into_iter().for_each(|library| my_libraries[library] = true);
            }
        }
        Self {
            selection,
            from,
            omitted,
            cuts,
            names: Names::new(omitted),
            to: ProfileBuilder::default(),
            my_files,
            my_libraries,
            addresses: from.libraries.with(FxHashSet::default()),
            files: from.files.with(None),
            libraries: from.libraries.with(None),
            functions: from.functions.with(None),
            stacks: from.stacks.with(None),
            threads: from.threads.with(None),
        }
    }

    pub fn copy_all(&mut self) {
        self.to.metrics = self.from.metrics.clone();
        self.copy_meta();
        self.copy_samples();
        self.copy_spans();
        self.copy_io_calls();
        self.to.edges = self.from.edges.as_ref().map(|edges| self.edges(edges));
        if !self.cuts {
            self.copy_call_stats();
            // A query may name a thread that has no cost.
            self.from.threads.ids().for_each(|thread| _ = self.thread(thread));
        }
        if !self.omitted.contains(&Part::Source) {
            self.copy_machine_code();
        }
    }

    pub fn finish(self) -> Profile {
        self.to.finish()
    }

    fn copy_meta(&mut self) {
        let mut meta = masked_meta(&self.from.meta);
        let lasting = [Part::Source, Part::Paths, Part::Command, Part::IoTargets];
        meta.withheld = lasting.into_iter().filter(|part| self.omitted.contains(part)).collect();
        if self.omitted.contains(&Part::Command) {
            let words = std::mem::take(&mut meta.command);
            let command = words.join(" ");
            // A process that has set its own title has one word, with spaces in it.
            let (program, arguments) = match words.iter().skip(1).all(String::is_empty) {
                true => command.split_once(' ').unwrap_or((&command, "")),
                false => command.split_at(words[0].len()),
            };
            let program = base_name(program);
            if arguments.split(' ').any(|word| !word.is_empty() && meta.title.contains(word)) {
                meta.title = program.into();
            }
            for warning in meta.warnings.iter_mut().filter(|_| !arguments.is_empty()) {
                for text in [&mut warning.text, &mut warning.remedy] {
                    *text = text.replace(&command, program);
                }
            }
        }
        if self.omitted.contains(&Part::Paths) {
            meta.project = PROJECT.into();
            meta.title = self.names.argument(&meta.title);
        }
        // Nothing in a sentence shows that `build/app` is a path, but the profile knows.
        let libraries = self.from.libraries.ids().map(|library| self.from.library_path(library));
        let known = libraries.chain(self.from.meta.command.iter().map(String::as_str));
        let relative: Vec<&str> = known.filter(|path| !path.starts_with('/')).collect();
        for warning in &mut meta.warnings {
            for text in [&mut warning.text, &mut warning.remedy] {
                *text = self.names.text(text);
                for path in &relative {
                    *text = text.replace(path, &self.names.argument(path));
                }
            }
        }
        meta.command.iter_mut().for_each(|argument| *argument = self.names.argument(argument));
        self.to.meta = meta;
        if self.cuts {
            self.to.meta.has_gaps = true;
            // These were counted over the whole, and would be wrong beside the part's samples.
            let Meta { lost, cut_stacks, .. } = &mut self.to.meta;
            let faults = match (std::mem::take(lost) as f64, std::mem::take(cut_stacks) as f64) {
                (0.0, 0.0) => String::new(),
                (lost, cut) => format!(
                    ", which had {} and {}",
                    counted(lost, "lost sample"),
                    counted(cut, "cut stack")
                ),
            };
            let text = format!("This is a selection from a larger profile{faults}.");
            self.to.warn(text, "Ask its sender for the rest.");
        }
    }

    /// How much of a stretch of time is copied, from 0 to 1.
    fn part(&self, thread: ThreadId, start: u64, length: u64) -> f64 {
        if self.cuts { self.selection.filter().part(thread, start, length) } else { 1.0 }
    }

    fn copy_samples(&mut self) {
        let samples = &self.from.samples;
        // Without one, a sample lasts for the interval whatever its costs.
        let has_clock = self.from.metrics.iter().any(|metric| metric.unit == Unit::Nanoseconds);
        let mut costs = Vec::new();
        for (row, (&stack, &thread)) in samples.stack.iter().zip(&samples.thread).enumerate() {
            let (time, length) = (samples.time.get(row).copied(), self.from.sample_length(row));
            let part = self.part(thread, time.unwrap_or(0), length);
            let Some(stack) = (part > 0.0).then(|| self.stack(stack)).flatten() else { continue };
            let copied_thread = self.thread(thread);
            let Some(start) = time.filter(|_| part < 1.0 && has_clock) else {
                costs.clear();
                costs.extend(samples.costs.row(row));
                self.to.sample(stack, copied_thread, time, &costs);
                continue;
            };
            // One wait can outlast the selection many times over, and a saved file has no query
            // that would discount it.
            let mut before = 0.0;
            for piece in self.selection.filter().pieces(thread, start, start + length) {
                let share = (piece.end - piece.start) as f64 / length as f64;
                let cut = |(cost, metric): (f64, &Metric)| match metric.unit {
                    Unit::Nanoseconds => cost * (piece.end - piece.start) as f64 / length as f64,
                    Unit::Samples => (cost * (before + share)).round() - (cost * before).round(),
                    // An event cannot be split.
                    _ if part >= 0.5 && before == 0.0 => cost,
                    _ => 0.0,
                };
                costs.clear();
                costs.extend(samples.costs.row(row).zip(&self.from.metrics).map(cut));
                self.to.sample(stack, copied_thread, Some(piece.start), &costs);
                before += share;
            }
        }
    }

    fn copy_spans(&mut self) {
        let filter = self.selection.query().spans.as_ref().filter(|_| self.cuts);
        let picked: Option<FxHashSet<*const Span>> = filter.map(|filter| {
            picked_spans(self.from, filter).into_iter().map(std::ptr::from_ref).collect()
        });
        for span in &self.from.spans {
            // A span around a picked one would widen the selection if it had the same name.
            let may_overhang =
                picked.as_ref().is_none_or(|picked| picked.contains(&std::ptr::from_ref(span)));
            let part = self.part(span.thread, span.start, span.duration);
            if part == 1.0 || part > 0.0 && may_overhang {
                let name = self.to.string(&self.names.span(&self.from.strings[span.name]));
                let thread = self.thread(span.thread);
                self.to.spans.push(Span { name, thread, ..*span });
            }
        }
    }

    fn copy_io_calls(&mut self) {
        let (text, transforms) = (&self.from.strings, &self.selection.query().transforms);
        for call in &self.from.io_calls {
            if self.part(call.thread, call.start, call.duration) == 0.0 {
                continue;
            }
            let stack = call.stack.and_then(|stack| self.stack(stack));
            if stack.is_none() && self.cuts && !transforms.is_empty() {
                continue;
            }
            let target = call.target.and_then(|target| self.names.target(&text[target]));
            let copy = IoCall {
                call: self.to.string(&text[call.call]),
                target: target.map(|target| self.to.string(&target)),
                thread: self.thread(call.thread),
                stack,
                ..*call
            };
            self.to.io_calls.push(copy);
        }
    }

    fn copy_call_stats(&mut self) {
        for stats in &self.from.call_stats {
            let function = self.function(stats.function);
            let slowest = stats.slowest.map(|(thread, time)| (self.thread(thread), time));
            let copy = self.to.call_stats_of(function, stats.metric);
            copy.costs.merge(&stats.costs);
            copy.slowest = slowest;
        }
    }

    fn copy_machine_code(&mut self) {
        for (id, library) in self.from.libraries.entries() {
            let Some(copy) = self.libraries[id] else { continue };
            let mut used: Vec<u64> = self.addresses[id].drain().collect();
            used.sort_unstable();
            for block in &library.code {
                let next = used.get(used.partition_point(|&address| address < block.address));
                if next.is_some_and(|next| next - block.address < block.bytes.len() as u64)
                    || !self.cuts
                {
                    let lines = block.lines.iter().map(|&place| self.place(None, place)).collect();
                    let block =
                        CodeBlock { address: block.address, bytes: block.bytes.clone(), lines };
                    self.to.libraries[copy].code.push(block);
                }
            }
        }
    }

    fn edges(&mut self, from: &Edges) -> Edges {
        let (selection, cuts) = (self.selection, self.cuts);
        let keeps = |thread| !cuts || selection.keeps_thread(thread);
        let row = |costs: &Costs, row| costs.row(row).collect::<Vec<f64>>();
        let Edges { counts_calls, marks_recursion, .. } = *from;
        let mut to = Edges { counts_calls, marks_recursion, ..Edges::default() };
        for (index, block) in from.own.iter().enumerate().filter(|(_, block)| keeps(block.thread)) {
            from.places.read(&block.places, |place, costs| {
                to.places.push(self.place(Some(block.function), place), costs);
            });
            let (function, thread) = (self.function(block.function), self.thread(block.thread));
            to.own.push(OwnBlock { function, thread, places: to.places.end_block() });
            to.own_costs.push(&row(&from.own_costs, index));
        }
        for (index, call) in from.calls.iter().enumerate().filter(|(_, call)| keeps(call.thread)) {
            to.calls.push(Call {
                caller: self.function(call.caller),
                callee: self.function(call.callee),
                thread: self.thread(call.thread),
                site: self.place(Some(call.caller), call.site),
                ..*call
            });
            to.call_costs.push(&row(&from.call_costs, index));
        }
        for jump in from.jumps.iter().filter(|jump| keeps(jump.thread)) {
            to.jumps.push(Jump {
                function: self.function(jump.function),
                thread: self.thread(jump.thread),
                from: self.place(Some(jump.function), jump.from),
                to: self.place(None, jump.to),
                ..*jump
            });
        }
        for (index, &(function, thread)) in from.stated.iter().enumerate() {
            if keeps(thread) {
                to.stated.push((self.function(function), self.thread(thread)));
                to.stated_costs.push(&row(&from.stated_costs, index));
            }
        }
        to
    }

    /// `None` if the selection drops it.
    fn stack(&mut self, recorded: StackId) -> Option<StackId> {
        let (selection, from, cuts) = (self.selection, self.from, self.cuts);
        let leaf = if cuts { selection.transformed(recorded)? } else { recorded };
        let caller = |stack| if cuts { selection.caller(stack) } else { from.stacks[stack].caller };
        let frames = std::iter::successors(Some(leaf), |&stack| caller(stack));
        let missing: Vec<StackId> =
            frames.take_while(|&stack| self.stacks[stack].is_none()).collect();
        for stack in missing.into_iter().rev() {
            let Location { function, place, inlined } = from.locations[from.stacks[stack].location];
            let (place, function) = (self.place(Some(function), place), self.function(function));
            let location = self.to.location(Location { function, place, inlined });
            let caller = caller(stack).and_then(|caller| self.stacks[caller]);
            self.stacks[stack] = Some(self.to.stack(caller, location));
        }
        self.stacks[leaf]
    }

    fn place(&mut self, within: Option<FunctionId>, place: Place) -> Place {
        let library = within.and_then(|function| self.from.functions[function].library);
        if let Some(library) = library.filter(|_| self.cuts) {
            self.addresses[library].insert(place.address);
        }
        Place { file: place.file.map(|file| self.file(file)), ..place }
    }

    fn function(&mut self, id: FunctionId) -> FunctionId {
        self.functions[id].unwrap_or_else(|| {
            let function = self.from.functions[id];
            let name = self.names.function(self.from.name(id), function.kind);
            let copy = Function {
                name: self.to.string(&name),
                library: function.library.map(|library| self.library(library)),
                file: function.file.map(|file| self.file(file)),
                ..function
            };
            *self.functions[id].insert(self.to.function(copy))
        })
    }

    fn library(&mut self, id: LibraryId) -> LibraryId {
        *self.libraries[id].get_or_insert_with(|| {
            let path = self.names.path(self.from.library_path(id), self.my_libraries[id]);
            self.to.library(&path, &self.from.libraries[id].build_id)
        })
    }

    fn file(&mut self, id: FileId) -> FileId {
        *self.files[id].get_or_insert_with(|| {
            let copy = self.to.file(&self.names.path(self.from.file_path(id), self.my_files[id]));
            if !self.omitted.contains(&Part::Source) {
                let path = self.to.files[copy].path;
                self.to.files[copy] = SourceFile { path, ..self.from.files[id].clone() };
            }
            copy
        })
    }

    fn thread(&mut self, id: ThreadId) -> ThreadId {
        *self.threads[id].get_or_insert_with(|| {
            let Thread { pid, tid, name, process } = self.from.threads[id];
            let [name, process] =
                [name, process].map(|text| self.names.thread(&self.from.strings[text]));
            self.to.thread(pid, tid, &name, &process)
        })
    }
}
