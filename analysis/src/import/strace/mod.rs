//! strace's log, from `-o` or from stderr. Each call that returned is a sample whose leaf is the
//! call, and an I/O call.
//!
//! The metrics are `calls` and, with `-T`, `time`: wall time, as `strace -c -w` adds it up.

mod line;
mod recognise;
mod targets;
mod tasks;

use line::{Body, Line, Outcome, Stamp};
pub(super) use recognise::{is_line, recognises};
use targets::Role;
use tasks::{Tasks, Unfinished};

use super::byte_map::ByteMap;
use super::frames::StackPath;
use super::text::{self, Skipped};
use super::{Input, OpenError, OpenOptions, elf};
use crate::model::*;

const CALLS: usize = 0;
const TIME: usize = 1;
const UNFINISHED: &[u8] = b" <unfinished ...>";

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut reader = Reader { builder: ProfileBuilder::new("strace"), ..Reader::default() };
    reader.builder.metric("calls", Unit::Count);
    while let Some(line) = input.next_line()? {
        let is_read = reader.line(line.text).map_err(|error| error.on_line(line.number))?;
        if !line.ended && (!is_read || reader.broken.is_some()) {
            input.cut_short();
        } else if !is_read {
            reader.skipped.add(line.number);
        }
    }
    options.origin.clock = reader.clock.first_of_day;
    options.origin.children = std::mem::take(&mut reader.children);
    reader.finish()
}

/// A system call's name.
#[derive(Clone, Copy)]
struct Kind {
    name: StrId,
    frame: LocationId,
    /// The stack that has only the call.
    alone: StackId,
    role: Role,
}

#[derive(Default)]
struct Reader {
    builder: ProfileBuilder,
    tasks: Tasks,
    clock: Clock,
    skipped: Skipped,
    kinds: ByteMap<Kind>,
    /// The task whose line strace's message or the program's output broke in two.
    broken: Option<ThreadId>,
    /// The log has ids, so children are traced too.
    follows: bool,
    /// In a log without ids, the id of each child, and whether it is a thread.
    children: Vec<(u32, bool)>,
    /// The first call started a program.
    has_start: bool,
    /// How many lines had been skipped by the last exit.
    skipped_before_exit: Option<u64>,
    in_summary: bool,
    /// The call that `-k` frames belong to, and those frames, innermost first.
    last_call: Option<Kind>,
    callers: Vec<LocationId>,
    known_callers: ByteMap<LocationId>,
    path: StackPath,
}

impl Reader {
    /// Returns whether the line made sense. A call of its own lets a browser optimise it mid-file.
    #[inline(never)]
    fn line(&mut self, text: &[u8]) -> Result<bool, OpenError> {
        if let Some(frame) = text.strip_prefix(b" > ") {
            self.caller(frame)?;
            return Ok(true);
        }
        let Some(Line { pid, stamp, body }) = Line::parse(text) else {
            return Ok(self.other_line(text));
        };
        self.attach_callers()?;
        let time = stamp.map(|stamp| self.clock.read(stamp));
        let task = self.tasks.of_line(&mut self.builder, pid, matches!(body, Body::Resumed(..)));
        self.follows |= pid.is_some();
        (self.broken, self.in_summary) = (None, false);
        match body {
            Body::Signal => {}
            Body::Exit => {
                self.skipped_before_exit = Some(self.skipped.count());
                self.tasks.exited(&self.builder, task);
            }
            Body::Call(name, rest) => {
                let call = self.kind(name);
                match Outcome::parse(rest) {
                    Some(outcome) => self.returned(task, call, time, outcome.arguments, &outcome),
                    None => self.suspend(
                        task,
                        Unfinished { call, start: time, arguments: Vec::new() },
                        rest,
                    ),
                }
            }
            Body::Resumed(name, rest) => {
                let call = self.kind(name);
                let begun = self.tasks.all[task]
                    .unfinished
                    .take()
                    .filter(|begun| begun.call.name == call.name);
                self.resume(
                    task,
                    begun.unwrap_or(Unfinished { call, start: time, arguments: Vec::new() }),
                    rest,
                );
            }
        }
        Ok(true)
    }

    /// strace's own messages and summary, dumps of data, and the program's output.
    fn other_line(&mut self, text: &[u8]) -> bool {
        self.note_attachment(text);
        if let Some(task) = self.broken
            && (text.ends_with(UNFINISHED) || Outcome::parse(text).is_some())
            && let Some(begun) = self.tasks.all[task].unfinished.take()
        {
            self.broken = None;
            self.resume(task, begun, text);
            return true;
        }
        let (first, last) = (text::word(text).0, text::last_word(text).1);
        self.in_summary |=
            [first, last].contains(&&b"syscall"[..]) || text.starts_with(b"System call usage");
        self.in_summary
            || self.broken.is_some()
            || matches!(first, b"" | b"|" | b"*")
            || first.ends_with(b"strace:")
    }

    fn note_attachment(&mut self, text: &[u8]) {
        if let Some(message) = text.trim_ascii_end().strip_suffix(b" attached") {
            self.tasks.announced = text::decimal(text::last_word(message).1).map(|id| id as u32);
            self.follows = true;
        }
    }

    fn suspend(&mut self, task: ThreadId, mut call: Unfinished, text: &[u8]) {
        let arguments = text.trim_ascii_end().strip_suffix(UNFINISHED);
        if arguments.is_none() && !text.trim_ascii_end().ends_with(b" ...>") {
            self.broken = Some(task);
            self.note_attachment(text);
        }
        if call.call.role == Role::Spawn {
            self.tasks.begins_to_spawn(task);
        }
        call.arguments.extend_from_slice(arguments.unwrap_or(text));
        self.tasks.all[task].unfinished = Some(call);
    }

    fn resume(&mut self, task: ThreadId, mut begun: Unfinished, text: &[u8]) {
        let Some(outcome) = Outcome::parse(text) else { return self.suspend(task, begun, text) };
        begun.arguments.extend_from_slice(outcome.arguments);
        self.returned(task, begun.call, begun.start, &begun.arguments, &outcome);
    }

    fn returned(
        &mut self,
        thread: ThreadId,
        call: Kind,
        start: Option<u64>,
        arguments: &[u8],
        outcome: &Outcome,
    ) {
        let Some(result) = outcome.result else { return };
        let builder = &mut self.builder;
        let descriptors = &self.tasks.all[thread].descriptors;
        let target =
            descriptors.borrow_mut().target(builder, call.role, arguments, result, outcome.note);
        match (call.role, target) {
            (Role::Spawn, _) if result > 0 => {
                if !self.follows {
                    let is_thread = memchr::memmem::find(arguments, b"CLONE_THREAD").is_some();
                    self.children.push((result as u32, is_thread));
                }
                self.tasks.spawned(builder, thread, result as u32, arguments, self.follows)
            }
            (Role::Execute, Some(path)) if result == 0 => {
                let program = base_name(&builder.strings[path]).to_owned();
                let name = builder.string(&program);
                builder.threads[thread] = Thread { name, process: name, ..builder.threads[thread] };
                if builder.meta.title.is_empty() {
                    builder.meta.title = program;
                    self.has_start = builder.io_calls.len() <= 1;
                }
            }
            _ => {}
        }
        if outcome.duration.is_some() && builder.metrics.len() == TIME {
            builder.meta.default_metric = builder.metric("time", Unit::Nanoseconds);
        }
        let duration = outcome.duration.unwrap_or(0);
        let costs = [1.0, duration as f64];
        let metrics = builder.metrics.len();
        builder.sample(call.alone, thread, start, &costs[..metrics]);
        let moves_bytes = matches!(call.role, Role::Transfer | Role::Message);
        let bytes = if moves_bytes { result.max(0) as u64 } else { 0 };
        let start = start.unwrap_or(0);
        // Without `-k` the call itself is all that its I/O can be charged to.
        let stack = Some(call.alone);
        let target =
            target.map(|name| Target { kind: TargetKind::of(&builder.strings[name]), name });
        builder.io_calls.push(IoCall {
            call: call.name,
            target,
            thread,
            stack,
            start,
            duration,
            bytes,
            result,
        });
        self.last_call = Some(call);
    }

    #[inline]
    fn kind(&mut self, name: &[u8]) -> Kind {
        if let Some(kind) = self.kinds.get(name) {
            return kind;
        }
        let text = text::lossy(name);
        let frame = self.builder.frame(&text, FunctionKind::Kernel);
        let alone = self.builder.stack(None, frame);
        let kind = Kind { name: self.builder.string(&text), frame, alone, role: Role::of(&text) };
        self.kinds.insert(name, kind)
    }

    fn caller(&mut self, text: &[u8]) -> Result<(), OpenError> {
        if self.callers.len() + 1 == MAX_DEPTH {
            return Err(OpenError::too_deep());
        }
        let known = self.known_callers.get(text);
        self.callers.push(known.unwrap_or_else(|| {
            let frame = caller_frame(&mut self.builder, &text::lossy(text));
            self.known_callers.insert(text, frame)
        }));
        Ok(())
    }

    /// Gives the frames that were read to the call above them. A signal has frames too.
    #[inline]
    fn attach_callers(&mut self) -> Result<(), OpenError> {
        if let Some(call) = self.last_call.take().filter(|_| !self.callers.is_empty()) {
            let callers = self.path.stack(&mut self.builder, self.callers.iter().rev().copied())?;
            let row = self.builder.io_calls.len() - 1;
            self.builder.io_calls[row].stack = callers;
            self.builder.samples.stack[row] = self.builder.stack(callers, call.frame);
        }
        self.callers.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<Profile, OpenError> {
        self.attach_callers()?;
        let mut builder = self.builder;
        if builder.io_calls.is_empty() {
            return Err(OpenError::empty("the log has no call that returned")
                .remedy("Trace more calls, or for longer."));
        }
        // A program that strace started may print far more lines to stderr than strace does. Its
        // log then begins with its start, or has an exit near its end.
        const LINES_AFTER_END: u64 = 50;
        let after_exit = self.skipped_before_exit.map(|before| self.skipped.count() - before);
        if !self.has_start && after_exit.is_none_or(|lines| lines > LINES_AFTER_END) {
            self.skipped.refuse_more_than(5 + builder.io_calls.len(), builder.io_calls.len())?;
        }
        self.skipped.report(&mut builder, "a system call");
        let has_times = builder.samples.time.len() == builder.io_calls.len();
        let metric = if builder.metrics.len() > TIME { TIME } else { CALLS };
        for row in 0..builder.io_calls.len() {
            let IoCall { thread, start, duration, .. } = builder.io_calls[row];
            let function = builder.leaf(builder.samples.stack[row]);
            let cost = builder.samples.costs.columns[metric][row];
            builder.single_call(function, metric, cost, has_times.then_some((thread, start)));
            if has_times {
                builder.meta.duration = builder.meta.duration.max(start.saturating_add(duration));
            }
        }
        builder.meta.started = self.clock.started;
        Ok(builder.finish())
    }
}

/// From `OBJECT(SYMBOL+0xOFFSET) [0xADDRESS]`. The symbol may be missing.
fn caller_frame(builder: &mut ProfileBuilder, text: &str) -> LocationId {
    let parts = text.rsplit_once(") [0x").and_then(|(place, rest)| {
        Some((place.split_once('(')?, text::hex(rest.split_once(']')?.0.as_bytes())?))
    });
    let Some(((object, symbol), address)) = parts else {
        return builder.frame(CUT_STACK, FunctionKind::Runtime);
    };
    let library = builder.library(object, &[]);
    match symbol.rsplit_once('+').map_or(symbol, |(name, _)| name) {
        "" => elf::unnamed(builder, library, address),
        name => {
            let function = Function {
                library: Some(library),
                ..Function::named(builder.string(&elf::demangle(name)))
            };
            let function = builder.function(function);
            builder.location(Location::of(function))
        }
    }
}

/// Turns each kind of timestamp into nanoseconds since the first line.
#[derive(Default)]
struct Clock {
    now: u64,
    last: Option<u64>,
    started: Option<u64>,
    /// The first line's time of day.
    first_of_day: Option<u64>,
}

impl Clock {
    #[inline]
    fn read(&mut self, stamp: Stamp) -> u64 {
        const DAY: i64 = 86_400_000_000_000;
        if let Stamp::OfDay(time) = stamp {
            self.first_of_day.get_or_insert(time);
        }
        let mut since_last =
            |time: u64| time as i64 - self.last.replace(time).unwrap_or(time) as i64;
        let step = match stamp {
            Stamp::SinceLastLine(step) => step as i64,
            Stamp::Since1970(time) => {
                self.started.get_or_insert(time);
                since_last(time)
            }
            Stamp::OfDay(time) => match since_last(time) {
                past_midnight if past_midnight < -DAY / 2 => past_midnight + DAY,
                step => step,
            },
        };
        self.now = self.now.saturating_add_signed(step).min(1 << 62);
        self.now
    }
}
