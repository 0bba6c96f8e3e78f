//! The Firefox Profiler's processed format, which samply writes too, and the Gecko format.
//!
//! Markers, counters and allocations are left out. A layout is told by the fields that are there,
//! not by the version number.

mod file;
mod gecko;

use file::{File, Lib, Thread, entry};

use super::binaries::{Address, Binaries};
use super::json::values::{Index, Text};
use super::{Input, OpenError, OpenOptions, frames, json, text};
use crate::model::*;

pub(super) const KEYS: &[&str] = &[
    "meta.preprocessedProfileVersion",
    "meta.stackwalk",
    "shared.stackTable",
    "threads[].stackTable",
    "processes[].threads[].stackTable",
    "profile.threads[].stackTable",
];

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut file: File = json::read(input)?;
    let (builder, is_cut) = (ProfileBuilder::new("Firefox"), input.is_cut());
    let reader =
        Reader { builder, options, binaries: Binaries::default(), is_cut, is_vernier: false };
    reader.read(file.profile.take().map_or(file, |wrapped| *wrapped))
}

struct Reader<'a, 'b> {
    builder: ProfileBuilder,
    options: &'a mut OpenOptions<'b>,
    binaries: Binaries,
    is_cut: bool,
    /// Vernier states an interval of 1 ms, whichever it used, and joins equal samples into one row.
    is_vernier: bool,
}

impl Reader<'_, '_> {
    fn read(mut self, file: File) -> Result<Profile, OpenError> {
        let start = file.meta.start_time.unwrap_or(0.0);
        self.builder.meta.title = file.meta.product.to_string();
        self.builder.meta.interval = (file.meta.interval.unwrap_or(0.0) * 1e6).round() as u64;
        self.is_vernier = file.meta.product.contains("Vernier");
        if self.is_vernier {
            self.builder.meta.interval = measured_interval(&file.threads);
        }
        let mut processes = vec![file];
        while let Some(mut process) = processes.pop() {
            processes.extend(process.processes.drain(..).rev());
            process.threads.iter_mut().for_each(gecko::to_columns);
            let shift = process.meta.start_time.map_or(0.0, |own| own - start);
            let shared = self.stacks(&process.shared, &process)?;
            for thread in process.threads.iter().filter(|thread| !thread.samples.stack.is_empty()) {
                let own = self.stacks(thread, &process)?;
                self.samples(
                    thread,
                    if own.is_empty() { &shared } else { &own },
                    &process.meta,
                    shift,
                )?;
            }
        }
        let Self { mut builder, binaries, is_vernier, .. } = self;
        if builder.metrics.is_empty() {
            return Err(OpenError::new("no thread has any samples").remedy("Record for longer."));
        }
        binaries.report(&mut builder);
        let origin = builder.samples.time.iter().copied().min().unwrap_or(0);
        builder.samples.time.iter_mut().for_each(|time| *time -= origin);
        if let Some(&last) = builder.samples.time.iter().max() {
            builder.meta.duration = last.saturating_add(builder.meta.interval);
            builder.meta.started =
                (start > 0.0 && !is_vernier).then(|| origin.saturating_add((start * 1e6) as u64));
        }
        Ok(builder.finish())
    }

    /// The stack of each row of the stack table in `tables`.
    fn stacks(&mut self, tables: &Thread, file: &File) -> Result<Vec<StackId>, OpenError> {
        let frames = match tables.frame_table.schema.is_empty() {
            true => (0..tables.frame_table.func.len())
                .map(|row| self.frame(tables, file, row))
                .collect(),
            false => self.gecko_frames(tables, &file.libs),
        }?;
        let table = &tables.stack_table;
        let mut stacks: Vec<StackId> = Vec::with_capacity(table.frame.len());
        for (row, frame) in table.frame.iter().enumerate() {
            let prefix = match entry(&table.prefix_offset, row).get() {
                Some(0) => None,
                Some(offset) => Some(row.wrapping_sub(offset)),
                None if row >= table.prefix.len() && self.is_cut => break,
                None => entry(&table.prefix, row).get(),
            };
            let late = || OpenError::new(format!("stack {row} does not come after its caller"));
            let mut stack =
                prefix.map(|prefix| stacks.get(prefix).copied().ok_or_else(late)).transpose()?;
            let locations = frame.get().and_then(|frame| frames.get(frame));
            for &location in locations.into_iter().flatten() {
                stack = Some(self.builder.stack(stack, location));
            }
            match stack.filter(|_| locations.is_some()) {
                Some(stack) => stacks.push(stack),
                None if self.is_cut => break,
                None => {
                    return Err(OpenError::new(format!(
                        "the frame of stack {row} is not in the file"
                    )));
                }
            }
        }
        Ok(stacks)
    }

    /// The locations of a frame of the processed format: several, if it is named here and inlined.
    fn frame(
        &mut self,
        tables: &Thread,
        file: &File,
        row: usize,
    ) -> Result<Vec<LocationId>, OpenError> {
        let (frames, funcs) = (&tables.frame_table, &tables.func_table);
        let strings = if tables.string_array.is_empty() {
            &file.shared.string_array
        } else {
            &tables.string_array
        };
        let libs = if tables.libs.is_empty() { &file.libs } else { &tables.libs };
        let follow =
            |index: Index, column: &[Index]| index.get().map_or(index, |row| entry(column, row));
        let func = frames.func[row];
        let name = self.string(strings, follow(func, &funcs.name))?;
        let of_resource = follow(follow(func, &funcs.resource), &tables.resource_table.lib);
        let lib = entry(&frames.lib, row).get().or(of_resource.get()).and_then(|lib| libs.get(lib));
        let library = lib.map(|lib| self.library(lib));
        let is_address =
            name.strip_prefix("0x").is_some_and(|digits| text::hex(digits.as_bytes()).is_some());
        if let (true, Some(library), Some(address)) =
            (is_address, library, entry(&frames.address, row).get())
        {
            let address = Address::Relative(address as u64);
            return Ok(self.binaries.locations(&mut self.builder, self.options, library, address));
        }
        let source = follow(follow(func, &funcs.source), &file.shared.sources.filename);
        let path = source
            .get()
            .or(follow(func, &funcs.file_name).get())
            .and_then(|path| strings.get(path));
        let mut function = frames::in_source(&mut self.builder, name, path.map_or("", |path| path));
        (function.library, function.line) = (library, follow(func, &funcs.line_number).line());
        if is_address {
            function.kind = FunctionKind::Unnamed;
        } else if library.is_some_and(|library| self.builder.library_path(library) == KERNEL) {
            function.kind = FunctionKind::Kernel;
        }
        let location =
            frames::at_line(&mut self.builder, function, entry(&frames.line, row).line());
        let inlined = entry(&frames.inline_depth, row).get() > Some(0);
        Ok(vec![self.builder.location(Location { inlined, ..location })])
    }

    fn string<'s>(&self, strings: &'s [Text], index: Index) -> Result<&'s str, OpenError> {
        match index.get().and_then(|index| strings.get(index)) {
            Some(text) => Ok(text),
            None if self.is_cut => Ok("[unknown]"),
            None => Err(OpenError::new("a frame's name is not in the table of strings")),
        }
    }

    fn library(&mut self, lib: &Lib) -> LibraryId {
        let path = if lib.path.is_empty() { &lib.name } else { &lib.path };
        let is_kernel = lib.name.starts_with("[kernel.") || lib.name.starts_with("vmlinux");
        self.builder.library(
            if is_kernel { KERNEL } else { path },
            &hex::decode(&*lib.code_id).unwrap_or_default(),
        )
    }

    /// `shift` is when the thread's process began its clock, in milliseconds.
    fn samples(
        &mut self,
        thread: &Thread,
        stacks: &[StackId],
        meta: &file::Meta,
        shift: f64,
    ) -> Result<(), OpenError> {
        let (builder, samples) = (&mut self.builder, &thread.samples);
        let (weighed, scale) = match &*samples.weight_type {
            "tracing-ms" => (builder.metric("time", Unit::Nanoseconds), 1e6),
            "bytes" => (builder.metric("bytes", Unit::Bytes), 1.0),
            _ => (builder.metric(SAMPLES, Unit::Samples), 1.0),
        };
        let units = meta.sample_units.as_ref();
        let has_clock = units.is_none_or(|units| &*units.time != "bytes")
            && !(self.is_vernier && &*samples.weight_type == "bytes");
        let interval = builder.meta.interval as f64;
        let is_sampled =
            builder.metrics[weighed].unit == Unit::Samples && interval > 0.0 && has_clock;
        let elapsed = is_sampled.then(|| builder.metric("time", Unit::Nanoseconds));
        let cpu_scale = match units.map(|units| &*units.cpu) {
            Some("ns") => Some(1.0),
            Some("µs") => Some(1e3),
            _ => None,
        };
        let cpu = samples.cpu.as_ref().zip(cpu_scale);
        let cpu =
            cpu.map(|(deltas, scale)| (builder.metric("cpu", Unit::Nanoseconds), deltas, scale));
        let id =
            builder.thread(thread.pid.id(), thread.tid.id(), &thread.name, &thread.process_name);
        let (mut costs, mut since_start) = (vec![0.0; builder.metrics.len()], 0.0);
        for (row, stack) in samples.stack.iter().enumerate() {
            let at = |column: &Option<Vec<f64>>| {
                column.as_ref().and_then(|column| column.get(row)).copied()
            };
            let delta = at(&samples.time_deltas).inspect(|delta| since_start += delta);
            let time = delta.map(|_| since_start).or(at(&samples.time)).filter(|_| has_clock);
            let stack = match stack.get().map(|stack| stacks.get(stack)) {
                Some(Some(&stack)) => stack,
                Some(None) if !self.is_cut => {
                    return Err(OpenError::new(format!(
                        "the stack of sample {row} is not in the file"
                    )));
                }
                _ => continue,
            };
            let weight = at(&samples.weight).unwrap_or(1.0);
            costs[weighed] = weight * scale;
            if let Some(elapsed) = elapsed {
                let next = samples
                    .time
                    .as_ref()
                    .and_then(|times| times.get(row + 1))
                    .filter(|_| self.is_vernier);
                costs[elapsed] = next
                    .zip(time)
                    .map_or(weight * interval, |(next, time)| ((next - time) * 1e6).max(0.0));
            }
            if let Some((metric, deltas, scale)) = cpu {
                costs[metric] = deltas.get(row).copied().flatten().unwrap_or(0.0) * scale;
            }
            builder.sample(stack, id, time.map(|time| ((time + shift) * 1e6) as u64), &costs);
        }
        Ok(())
    }
}

/// The usual nanoseconds between two samples by the rows' own times, or 0 if they do not show it.
fn measured_interval(threads: &[Thread]) -> u64 {
    let mut intervals = Vec::new();
    for samples in
        threads.iter().map(|thread| &thread.samples).filter(|it| &*it.weight_type != "bytes")
    {
        let times = samples.time.as_deref().unwrap_or_default().windows(2);
        let weights = samples.weight.iter().flatten().chain(std::iter::repeat(&1.0));
        intervals.extend(
            times
                .zip(weights)
                .map(|(pair, weight)| ((pair[1] - pair[0]) * 1e6 / weight).round() as u64),
        );
    }
    intervals.sort_unstable();
    intervals.get(intervals.len() / 2).copied().unwrap_or(0)
}
