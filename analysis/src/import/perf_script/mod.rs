//! The text that `perf script` prints: a line for each sample, then its frames, innermost first.
//!
//! An address there may be a process's or a file's, and the text does not say which. So addresses
//! are not kept.

mod line;
mod recognise;

use line::{Frame, Header};
pub(super) use recognise::recognises;

use super::byte_map::ByteMap;
use super::frames::{self, StackPath};
use super::text::{self, Skipped};
use super::{Input, OpenError, OpenOptions, PerfEvents, elf};
use crate::model::*;

/// Bounds the memory of the cache of lines, in a file that seldom repeats one.
const MOST_CACHED_LINES: usize = 1 << 17;
const INLINED: &[u8] = b"inlined";

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut reader = Reader { builder: ProfileBuilder::new("perf script"), ..Reader::default() };
    while let Some(line) = input.next_line()? {
        if !line.ended && reader.is_cut(line.text) {
            // The sample has lost its outer frames, or the line that says what it is.
            if line.text.starts_with(b"\t") {
                reader.mark_cut();
            }
            input.cut_short();
            break;
        }
        reader.line(line.text, line.number).map_err(|error| error.on_line(line.number))?;
    }
    reader.end_sample()?;
    let Reader { mut builder, events, skipped, .. } = reader;
    skipped.refuse_an_excerpt(events.count())?;
    skipped.report(&mut builder, "a sample or a frame");
    options.origin.clock = events.first_time();
    events.finish(&mut builder);
    Ok(builder.finish())
}

#[derive(Default)]
struct Reader {
    builder: ProfileBuilder,
    events: PerfEvents,
    skipped: Skipped,
    known_lines: ByteMap<(LocationId, u64)>,
    /// By symbol and object, for the lines that differ from a known one only in their addresses.
    known_symbols: ByteMap<LocationId>,
    key: Vec<u8>,
    paths: Table<ThreadId, StackPath>,
    /// What the file's first sample showed of its fields.
    layout: Option<Layout>,
    names_objects: bool,
    /// Some time had six decimals.
    has_microseconds: bool,
    /// No blank line or other text has come since the open sample's last line.
    is_in_sample: bool,
    sample: Option<Sample>,
    event: Vec<u8>,
    /// The open sample's frames with their addresses, innermost first.
    frames: Vec<(LocationId, u64)>,
    /// `frames` holds the frame from the sample's own line, which a call graph replaces.
    is_flat: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Timed,
    Untimed,
    /// Neither a time nor an event, and no call graph.
    Flat,
    TaskOnly,
    /// Only blank lines separate the samples.
    FramesOnly,
}

struct Sample {
    thread: ThreadId,
    time: Option<u64>,
    period: Option<u64>,
}

impl Reader {
    /// A call of its own lets a browser optimise it mid-file.
    #[inline(never)]
    fn line(&mut self, line: &[u8], number: u64) -> Result<(), OpenError> {
        if line.starts_with(b"\t") && self.frame(line)? {
            return Ok(());
        }
        if line.trim_ascii().is_empty() {
            // Where each line is followed by a blank one, only the frames tell where a sample ends.
            self.is_in_sample &= self.frames.is_empty();
            return if self.layout == Some(Layout::FramesOnly) {
                self.end_sample()
            } else {
                Ok(())
            };
        }
        if let Some(mut header) = self.header(line) {
            // simpleperf separates its fields with tabs.
            self.has_microseconds |=
                header.decimals == 6 || header.decimals < 6 && line.contains(&b'\t');
            if self.has_microseconds {
                header.restore_microseconds();
            }
            self.end_sample()?;
            self.begin_sample(&header);
            self.is_in_sample = true;
        } else if !(line[0] == b'#'
            || (line[0] == b' ' || self.is_unindented_frame(line)) && self.frame(line)?
            || (line[0] == b' ' || self.is_in_sample && !line.contains(&b' '))
                && self.source_line(line))
        {
            self.skipped.add(number);
            self.is_in_sample = false;
        }
        Ok(())
    }

    /// Pasted text may have lost its indentation, and a word such as `added` is no address.
    fn is_unindented_frame(&self, line: &[u8]) -> bool {
        let has_digit = text::word(line).0.iter().any(u8::is_ascii_digit);
        self.sample.is_some()
            && Frame::parse(line).is_some_and(|frame| match self.names_objects {
                true => !frame.object.is_empty(),
                false => self.is_in_sample && has_digit,
            })
    }

    fn header<'a>(&mut self, line: &'a [u8]) -> Option<Header<'a>> {
        let layouts = [Layout::Timed, Layout::Untimed, Layout::Flat, Layout::TaskOnly].into_iter();
        let mut allowed = layouts.filter(|&layout| self.layout.is_none_or(|known| known == layout));
        let (layout, header) = allowed.find_map(|layout| {
            let header = match layout {
                _ if line.starts_with(b"# ") => None,
                Layout::Timed => Header::timed(line),
                Layout::Untimed => Header::untimed(line),
                Layout::Flat => Header::flat(line),
                // perf ends this line with a space, which is all that tells a bare name.
                _ => Some(Header::of_task_and_period(line)).filter(|header| {
                    header.tid != 0
                        || header.period.is_some()
                        || line.ends_with(b" ") && line[0] != b' '
                }),
            };
            Some((layout, header?))
        })?;
        self.layout = Some(layout);
        Some(header)
    }

    fn begin_sample(&mut self, header: &Header) {
        // `--show-lost-events` and its kin print records that are not samples.
        let record = if header.event.is_empty() { text::word(header.rest).0 } else { header.event };
        if record.starts_with(b"PERF_RECORD_") {
            if record == b"PERF_RECORD_LOST" {
                let lost = text::decimal(text::last_word(header.rest).1).unwrap_or(0);
                self.builder.meta.lost = self.builder.meta.lost.saturating_add(lost);
            }
            return;
        }
        let comm = text::lossy(header.comm);
        if self.builder.meta.title.is_empty() && !comm.starts_with("perf") {
            self.builder.meta.title = comm.to_string();
        }
        let thread = self.builder.thread(header.pid, header.tid, &comm, "");
        if !self.paths.has(thread) {
            self.paths.push(StackPath::default());
        }
        self.sample = Some(Sample { thread, time: header.time, period: header.period });
        header.event.clone_into(&mut self.event);
        let frame = self.look_up(header.rest, Frame::on_header);
        self.is_flat = frame.is_some();
        self.frames.extend(frame);
    }

    /// Returns whether the line is a frame.
    fn frame(&mut self, line: &[u8]) -> Result<bool, OpenError> {
        let Some((frame, address)) = self.look_up(line, Frame::parse) else { return Ok(false) };
        if self.sample.is_none()
            && *self.layout.get_or_insert(Layout::FramesOnly) == Layout::FramesOnly
        {
            self.begin_sample(&Header::default());
        }
        if std::mem::take(&mut self.is_flat) {
            self.frames.clear();
        }
        if self.frames.len() == MAX_DEPTH {
            return Err(OpenError::too_deep());
        }
        if self.frames.last().is_some_and(|&(_, inner)| inner == address) {
            self.lend_library(frame, address);
        }
        self.frames.push((frame, address));
        Ok(true)
    }

    fn look_up<'a>(
        &mut self,
        text: &'a [u8],
        parse: fn(&'a [u8]) -> Option<Frame<'a>>,
    ) -> Option<(LocationId, u64)> {
        if let Some(known) = self.known_lines.get(text) {
            return Some(known);
        }
        let frame = parse(text)?;
        self.names_objects |= !frame.object.is_empty();
        if self.known_lines.len() == MOST_CACHED_LINES {
            self.known_lines.clear();
        }
        let known = (self.location(&frame), frame.address);
        Some(self.known_lines.insert(text, known))
    }

    fn location(&mut self, frame: &Frame) -> LocationId {
        if matches!(frame.symbol, b"" | b"[unknown]") {
            return location(&mut self.builder, frame);
        }
        self.key.clear();
        for part in [frame.symbol, b"\n", frame.object, &[frame.is_at_kernel_address().into()]] {
            self.key.extend_from_slice(part);
        }
        let known = self.known_symbols.get(&self.key);
        known.unwrap_or_else(|| {
            self.known_symbols.insert(&self.key, location(&mut self.builder, frame))
        })
    }

    /// An inlined frame names no object. It is in that of the frame which has its address.
    fn lend_library(&mut self, outer: LocationId, address: u64) {
        let builder = &mut self.builder;
        let outer = builder.locations[outer];
        if outer.inlined {
            return;
        }
        let Function { library, kind, .. } = builder.functions[outer.function];
        for (frame, _) in self.frames.iter_mut().rev().take_while(|frame| frame.1 == address) {
            let inner = builder.locations[*frame];
            if !inner.inlined {
                break;
            }
            let function = Function { library, kind, ..builder.functions[inner.function] };
            let function = builder.function(function);
            *frame = builder.location(Location { function, ..inner });
        }
    }

    /// `-F +srcline` prints `FILE:LINE` or `OBJECT[ADDRESS]` under each frame.
    fn source_line(&mut self, line: &[u8]) -> bool {
        let Some((frame, _)) = self.frames.last_mut() else { return false };
        let line = line.trim_ascii();
        let position = line.strip_suffix(b" (inlined)").unwrap_or(line);
        let Some(colon) = memchr::memrchr(b':', position) else { return position.ends_with(b"]") };
        let Some(number) = text::decimal(&position[colon + 1..]) else {
            return position.ends_with(b"?");
        };
        if number > 0 {
            let file = self.builder.file(&text::lossy(&position[..colon]));
            let place = Place { file: Some(file), line: number as u32, address: 0 };
            let location =
                Location { place, inlined: position != line, ..self.builder.locations[*frame] };
            *frame = self.builder.location(location);
        }
        true
    }

    fn end_sample(&mut self) -> Result<(), OpenError> {
        if let Some(Sample { thread, time, period }) = self.sample.take() {
            if self.frames.is_empty() {
                self.frames.push((frames::named(&mut self.builder, NO_STACK), 0));
            }
            let frames = self.frames.iter().rev().map(|&(frame, _)| frame);
            if let Some(stack) = self.paths[thread].stack(&mut self.builder, frames)? {
                self.events.add(&self.event, period, stack, thread, time)?;
            }
        }
        self.frames.clear();
        Ok(())
    }

    /// Whether a last line with no line end stops short of its last field.
    fn is_cut(&self, line: &[u8]) -> bool {
        let line = line.trim_ascii();
        let has_object = Frame::parse(line).or_else(|| Frame::on_header(Header::timed(line)?.rest));
        self.names_objects
            && !line.is_empty()
            && has_object.is_none_or(|frame| frame.object.is_empty())
    }

    fn mark_cut(&mut self) {
        if self.frames.is_empty() {
            self.sample = None;
        } else {
            self.frames.push((frames::named(&mut self.builder, CUT_STACK), 0));
            self.builder.meta.cut_stacks += 1;
        }
    }
}

fn location(builder: &mut ProfileBuilder, frame: &Frame) -> LocationId {
    let object = text::lossy(frame.object);
    let is_vmlinux = object.starts_with("[kernel.") || base_name(&object).starts_with("vmlinux");
    let in_kernel = is_vmlinux || frame.is_at_kernel_address() && object != "[unknown]";
    let library = match frame.object {
        b"" | b"[unknown]" | INLINED => None,
        _ => Some(builder.library(if is_vmlinux { KERNEL } else { &object }, &[])),
    };
    let (name, kind) = match (frame.symbol, library) {
        (b"" | b"[unknown]", Some(library)) if !in_kernel => {
            return elf::unnamed(builder, library, frame.address);
        }
        (b"" | b"[unknown]", _) if in_kernel => (KERNEL.into(), FunctionKind::Kernel),
        (b"" | b"[unknown]", _) => ("[unknown]".into(), FunctionKind::Unnamed),
        (symbol, _) if in_kernel => (text::lossy(symbol), FunctionKind::Kernel),
        (symbol, _) => (text::lossy(symbol), FunctionKind::Code),
    };
    let name = frames::without_tier(&name);
    let function =
        Function { library, kind, ..Function::named(builder.string(&elf::demangle(&name))) };
    let function = builder.function(function);
    builder.location(Location { inlined: frame.object == INLINED, ..Location::of(function) })
}
