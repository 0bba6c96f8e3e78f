//! heaptrack's file: every allocation and free, after its interpreter has named their addresses.
//!
//! A line is a letter and hexadecimal numbers. A free does not say which block it is of, only its size
//! and stack, so it is taken to be of the latest of those. The file has no threads.

use rustc_hash::FxHashMap;

use crate::import::error::quote;
use crate::import::input::Line;
use crate::import::{Input, OpenError, OpenOptions, elf, frames, text};
use crate::model::*;

/// `v 10400 3`, and then a line of another kind.
pub(in crate::import) fn recognises(data: &[u8]) -> bool {
    let mut lines = text::lines(data).filter(|line| !line.is_empty());
    data.starts_with(b"v ")
        && lines.next().is_some_and(|line| matches!(numbers(&line[1..]).as_deref(), Some([_, _])))
        && lines
            .next()
            .is_some_and(|line| matches!(line, [b'X' | b'x' | b'I' | b's' | b'A', b' ', ..]))
}

fn numbers(fields: &[u8]) -> Option<Vec<u64>> {
    fields.split(|&byte| byte == b' ').filter(|field| !field.is_empty()).map(text::hex).collect()
}

/// heaptrack reads a Rust symbol as C++, which leaves its escapes and the hash that ends it. That
/// hash differs from build to build. So the parts are joined into a symbol again, and read as Rust.
fn demangle(name: &str) -> String {
    let hash = name.rsplit_once("::h").map(|(_, hash)| hash);
    if !hash.is_some_and(|hash| hash.len() == 16 && text::hex(hash.as_bytes()).is_some()) {
        return elf::demangle(name).into();
    }
    let parts: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    rustc_demangle::try_demangle(&format!("_ZN{parts}E"))
        .map_or_else(|_| name.into(), |symbol| format!("{symbol:#}"))
}

/// Allocations of one size from one stack.
struct Kind {
    size: u64,
    stack: StackId,
    live: Vec<LiveBlock<StackId>>,
}

struct Reader {
    builder: ProfileBuilder,
    thread: ThreadId,
    version: u64,
    page_size: u64,
    /// The file counts these three from 1, and has 0 for none.
    strings: Vec<String>,
    /// The frames at each address, outermost first.
    addresses: Vec<Vec<LocationId>>,
    traces: Vec<Option<StackId>>,
    /// The file counts these from 0.
    kinds: Vec<Kind>,
    /// The kind of the last allocation, unless something was freed since.
    last_allocated: Option<u64>,
    time: u64,
    lifetimes: Lifetimes<StackId>,
    modules: FxHashMap<u64, LibraryId>,
}

pub(in crate::import) fn import(
    input: &mut Input,
    _: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    use HeapMetric::*;
    let mut builder = super::builder("heaptrack", &[Peak, Live, Allocated, Allocations, Temporary]);
    let mut reader = Reader {
        thread: builder.thread(0, 0, "", ""),
        builder,
        version: 0,
        page_size: 4096,
        strings: vec![String::new()],
        addresses: vec![Vec::new()],
        traces: vec![None],
        kinds: Vec::new(),
        last_allocated: None,
        time: 0,
        lifetimes: Lifetimes::new(0),
        modules: FxHashMap::default(),
    };
    while let Some(line) = input.next_line()? {
        if !line.ended {
            input.cut_short();
            break;
        }
        reader.read(&line)?;
    }
    let Reader { mut builder, thread, kinds, lifetimes, time, .. } = reader;
    let held = kinds.into_iter().flat_map(|kind| kind.live);
    builder.allocations = lifetimes.finish(held, time, |stack, _| (stack, thread));
    // A run that ended before the first step of the file's clock has no known length.
    let last = builder.allocations.iter().map(|allocation| allocation.until).max();
    builder.meta.duration = if time == 0 { 0 } else { last.unwrap_or(0).max(time) };
    let title = builder.meta.title.clone();
    builder.threads[thread].process = builder.string(&title);
    Ok(super::finish(builder))
}

impl Reader {
    fn read(&mut self, line: &Line) -> Result<(), OpenError> {
        let Some((&letter, rest)) = line.text.split_first() else { return Ok(()) };
        let rest = rest.get(1..).unwrap_or_default();
        let understood = match letter {
            b'+' => text::hex(rest.trim_ascii()).and_then(|kind| self.allocate(kind)),
            b'-' => text::hex(rest.trim_ascii()).and_then(|kind| self.free(kind)),
            b's' => {
                // From version 3 on, its length comes first.
                let sized = text::split_once(rest, b' ').filter(|_| self.version >= 3);
                self.strings.push(text::lossy(sized.map_or(rest, |(_, text)| text)).into());
                Some(())
            }
            b'X' => {
                super::set_command(&mut self.builder, &text::lossy(rest));
                Some(())
            }
            b'x' | b'm' => {
                return Err(line
                    .error("this is a raw recording, whose addresses have no names yet")
                    .remedy("Run `heaptrack --interpret FILE`, and open what that writes."));
            }
            b'v' | b'I' | b'i' | b't' | b'a' | b'c' | b'R' => {
                numbers(rest).and_then(|numbers| self.define(letter, &numbers))
            }
            // Comments, suppressions, and the mark of a recording that attached.
            _ => Some(()),
        };
        if letter == b'v' && !(1..=3).contains(&self.version) {
            let cause = format!("its format version is {}, and 1 to 3 are read", self.version);
            return Err(line
                .error(cause)
                .remedy("Convert it with `heaptrack_print --print-flamegraph`."));
        }
        understood.ok_or_else(|| line.error(format!("{} is damaged", quote(line.text))))
    }

    fn define(&mut self, letter: u8, numbers: &[u64]) -> Option<()> {
        match (letter, numbers) {
            (b'v', &[_, version]) => self.version = version,
            (b'I', &[page_size, ..]) => self.page_size = page_size,
            (b'c', &[milliseconds]) => {
                self.time = milliseconds.checked_mul(1_000_000).filter(|&it| it < 1 << 61)?;
            }
            (b'R', &[pages]) => {
                let (thread, time, bytes) =
                    (self.thread, self.time, pages.checked_mul(self.page_size)?);
                self.builder.resident_sizes.push(ResidentSize { thread, time, bytes });
            }
            (b'i', &[address, module, ref frames @ ..]) => {
                let locations = self.locations(address, module, frames)?;
                self.addresses.push(locations);
            }
            (b't', &[address, caller]) => {
                let mut stack = *self.traces.get(caller as usize)?;
                for &location in self.addresses.get(address as usize)? {
                    stack = Some(self.builder.stack(stack, location));
                }
                self.traces.push(stack);
            }
            (b'a', &[size, trace]) => {
                let stack = *self.traces.get(trace as usize)?;
                let stack = stack.unwrap_or_else(|| super::no_stack(&mut self.builder));
                self.kinds.push(Kind { size, stack, live: Vec::new() });
            }
            _ => return None,
        }
        Some(())
    }

    /// `fields` are a function, a file and a line for each frame, innermost first. Those that are
    /// unknown at the end are left out.
    fn locations(&mut self, address: u64, module: u64, fields: &[u64]) -> Option<Vec<LocationId>> {
        let Self { builder, strings, modules, .. } = self;
        let path = strings.get(module as usize)?;
        let library = (module != 0)
            .then(|| *modules.entry(module).or_insert_with(|| builder.library(path, &[])));
        let fields = if fields.is_empty() { &[0] } else { fields };
        let locate = |(depth, frame): (usize, &[u64])| {
            let field = |index: usize| frame.get(index).copied().unwrap_or(0);
            let (name, file) = (strings.get(field(0) as usize)?, strings.get(field(1) as usize)?);
            let function = if name.is_empty() {
                let place = if path.is_empty() { "" } else { " in " };
                let name = builder.string(&format!("{address:#x}{place}{}", base_name(path)));
                Function { kind: FunctionKind::Unnamed, ..Function::named(name) }
            } else {
                frames::in_source(builder, &demangle(name), file)
            };
            let location =
                frames::at_line(builder, Function { library, ..function }, field(2) as u32);
            Some(builder.location(Location { inlined: depth > 0, ..location }))
        };
        fields.chunks(3).rev().enumerate().map(locate).collect()
    }

    fn allocate(&mut self, index: u64) -> Option<()> {
        let Kind { size, stack, live } = self.kinds.get_mut(index as usize)?;
        live.push(self.lifetimes.begin(
            *stack,
            AllocationKind::Block,
            self.time,
            Weight::exact(*size),
        ));
        self.last_allocated = Some(index);
        Some(())
    }

    fn free(&mut self, index: u64) -> Option<()> {
        let is_temporary = self.last_allocated.take() == Some(index);
        match self.kinds.get_mut(index as usize)?.live.pop() {
            Some(block) if is_temporary => self.lifetimes.end_temporary(block, self.time),
            Some(block) => self.lifetimes.end(block, self.time, Fate::Freed),
            None => {}
        }
        Some(())
    }
}
