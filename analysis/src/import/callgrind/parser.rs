//! Follows a file line by line: which function, file and position each cost belongs to.

use super::aliases::{self, Aliases};
use super::cost_sums::CostSums;
use super::events::Events;
use super::fields::{CostColumns, Fault, Fields};
use super::functions::WrittenFunctions;
use super::header::{Column, Header, Writer, is_header_line};
use super::plain_line;
use crate::import::OpenError;
use crate::import::error::quote;
use crate::model::*;

pub(super) struct Parser {
    builder: ProfileBuilder,
    header: Header,
    events: Events,
    columns: CostColumns,
    sums: CostSums,
    functions: WrittenFunctions,
    library_aliases: Aliases<Option<LibraryId>>,
    file_aliases: Aliases<Option<FileId>>,
    function_aliases: Aliases<FunctionId>,
    at: Context,
    /// The number of the line that is being read.
    pub line: u64,
    /// `None` from a header line until the part's first cost.
    thread: Option<ThreadId>,
    /// The line that its writer ends a file with has come since the last cost.
    complete: bool,
}

/// What earlier lines have set.
#[derive(Default)]
struct Context {
    library: Option<LibraryId>,
    /// From `fl=`.
    function_file: Option<FileId>,
    /// From `fl=`, `fi=` or `fe=`.
    file: Option<FileId>,
    function: Option<FunctionId>,
    /// The position that relative ones count from, by [`Column`].
    base: [u64; 3],
    /// These two hold for one call or jump.
    target_library: Option<Option<LibraryId>>,
    target_file: Option<Option<FileId>>,
    callee: Option<FunctionId>,
    next: Option<Transfer>,
}

/// A call or jump whose source is on the next cost line.
enum Transfer {
    Call { callee: FunctionId, count: u64 },
    Jump { to: Place, taken: u64, executed: Option<u64> },
}

impl Parser {
    pub fn new() -> Self {
        Self {
            builder: ProfileBuilder::default(),
            header: Header::new(),
            events: Events::default(),
            columns: CostColumns::default(),
            sums: CostSums::default(),
            functions: WrittenFunctions::default(),
            library_aliases: Aliases::new(),
            file_aliases: Aliases::new(),
            function_aliases: Aliases::new(),
            at: Context::default(),
            line: 0,
            thread: None,
            complete: false,
        }
    }

    #[inline]
    pub fn read(&mut self, line: &[u8]) -> Result<(), Fault> {
        match line.trim_ascii_start() {
            line @ [b'0'..=b'9' | b'+' | b'-' | b'*', ..] if self.sums.is_open() => {
                self.costs(line)
            }
            [] | [b'#', ..] => Ok(()),
            line => self.other_line(line),
        }
    }

    /// Reads the self costs that `text` starts with, for as long as they are written plainly.
    /// Returns how many bytes and lines that was.
    ///
    /// Browsers optimise a function only between two calls of it, so this stays out of the file's loop.
    #[inline(never)]
    pub fn read_plain_lines(&mut self, text: &[u8]) -> (usize, u64) {
        let (mut bytes, mut lines, mut position) = (0, 0, self.at.base);
        if !self.sums.is_open() || self.at.next.is_some() || self.columns.relative {
            return (0, 0);
        }
        let (columns, costs) = (&self.header.columns, &mut self.columns.values);
        while let Some((length, count)) =
            plain_line::read(&text[bytes..], columns, &mut position, costs)
        {
            self.at.base = position;
            self.sums.own(place(self.at.file, position), self.events.by_metric(&costs[..count]));
            (bytes, lines) = (bytes + length, lines + 1);
        }
        (bytes, lines)
    }

    /// Reads a last line that has no line end, unless that could mislead. Returns whether it was read.
    pub fn read_unended(&mut self, line: &[u8]) -> bool {
        let is_last = |key: &str| line.starts_with(key.as_bytes());
        if self.header.last_key().is_some_and(is_last) {
            self.complete = true;
            return true;
        }
        // Half a name would be another name. Half a cost is still part of that cost.
        let may_be_cut = !self.complete && self.header.last_key().is_some();
        !(may_be_cut && line.contains(&b'=')) && self.read(line).is_ok()
    }

    pub fn expects_more(&self) -> bool {
        self.at.next.is_some() || self.header.last_key().is_some() && !self.complete
    }

    pub fn first_dump(&self) -> Option<u32> {
        self.header.first_dump
    }

    pub fn has_addresses(&self) -> bool {
        self.header.has_addresses
    }

    #[inline]
    fn costs(&mut self, line: &[u8]) -> Result<(), Fault> {
        let mut fields = Fields::new(line);
        let position = self.position(&mut fields)?;
        let place = place(self.at.file, position);
        let costs = self.events.by_metric(self.columns.read(fields)?);
        let Some(transfer) = &self.at.next else {
            self.at.base = position;
            self.sums.own(place, costs);
            return Ok(());
        };
        match *transfer {
            Transfer::Call { callee, count } => {
                let may_repeat = self.header.writer != Writer::Callgrind;
                self.sums.call(callee, place, count, costs, may_repeat);
            }
            Transfer::Jump { to, taken, executed } => {
                self.sums.jump(place, to, taken, executed);
                if !costs.is_empty() {
                    self.sums.own(place, costs);
                }
            }
        }
        // Callgrind itself counts on from the last self cost (`fprint_jcc` in its dump.c).
        if self.header.writer != Writer::Callgrind {
            self.at.base = position;
        }
        self.at.next = None;
        Ok(())
    }

    #[inline(always)]
    fn position(&self, fields: &mut Fields) -> Result<[u64; 3], Fault> {
        let mut position = self.at.base;
        for &column in &self.header.columns {
            position[column as usize] = fields.position(position[column as usize])?;
        }
        Ok(position)
    }

    fn other_line(&mut self, line: &[u8]) -> Result<(), Fault> {
        let length = line.iter().position(|byte| !byte.is_ascii_alphabetic());
        match line.split_at(length.unwrap_or(line.len())) {
            (key @ [_, ..], [b'=', value @ ..]) => self.specification(key, value),
            (key @ [_, ..], [b':', value @ ..]) if is_header_line(line) => self
                .header_line(&String::from_utf8_lossy(key), String::from_utf8_lossy(value).trim()),
            // The rest of a command with line ends in it, or what follows the profile in a log.
            _ if self.at.function.is_none() && self.events.count() == 0 => Ok(()),
            ([], [b'0'..=b'9' | b'+' | b'-' | b'*', ..]) => {
                self.open_block()?;
                self.costs(line)
            }
            _ if self.complete => Ok(()),
            ([_, ..], [b':', ..]) | ([], [b'=', b'=', ..]) => Ok(()),
            _ => Err(format!("expected costs or a line like `fn=NAME`, found {}", quote(line))),
        }
    }

    fn header_line(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        self.sums.close();
        self.thread = None;
        match key {
            "events" => {
                self.events.set_names(value)?;
                self.columns.set_width(self.events.count());
                self.sums.take_sum();
            }
            "event" => self.events.declare(value),
            "totals" => self.check_totals(value),
            "summary" => {}
            _ => self.header.read(key, value)?,
        }
        self.complete = self.header.last_key() == Some(key);
        Ok(())
    }

    fn check_totals(&mut self, totals: &str) {
        let sum = self.sums.take_sum();
        if self.header.writer == Writer::Callgrind
            && let Ok(totals) = self.columns.read(Fields::new(totals.as_bytes()))
            && let Some(&stated) = self.events.by_metric(totals).first()
            && stated != sum
            && self.builder.meta.warnings.is_empty()
        {
            self.builder.warn(
                format!("The file's `totals:` line says {stated}, but its costs add up to {sum}."),
                "Check that nothing edited the file, and that only one process wrote it.",
            );
        }
    }

    fn specification(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        match key {
            b"ob" => self.at.library = self.library(value),
            b"cob" => self.at.target_library = Some(self.library(value)),
            b"fl" => {
                self.at.file = self.file(value);
                self.at.function_file = self.at.file;
            }
            b"fi" | b"fe" => self.at.file = self.file(value),
            b"cfi" | b"cfl" | b"jfi" => self.at.target_file = Some(self.file(value)),
            b"fn" => {
                self.sums.close();
                (self.at.target_library, self.at.target_file) = (None, None);
                self.at.file = self.at.function_file;
                self.at.function = Some(self.function(value));
            }
            b"cfn" => {
                self.at.callee = Some(self.function(value));
                (self.at.target_library, self.at.target_file) = (None, None);
            }
            b"jfn" | b"frfn" => _ = self.function(value),
            b"calls" => {
                let callee = self.at.callee.ok_or("`calls=` comes before any `cfn=`")?;
                self.expect(Transfer::Call { callee, count: Fields::new(value).number()? })?;
                self.header.rule_out_cachegrind();
            }
            b"jump" | b"jcnd" => self.jump(key == b"jcnd", Fields::new(value))?,
            _ => {}
        }
        Ok(())
    }

    fn jump(&mut self, conditional: bool, mut fields: Fields) -> Result<(), Fault> {
        let first = fields.number()?;
        // Valgrind writes `taken/executed`, and its manual `executed taken`.
        let (taken, executed) = match conditional {
            false => (first, None),
            true if fields.take(b'/') => (first, Some(fields.number()?)),
            true => (fields.number()?, Some(first)),
        };
        let file = self.at.target_file.take().unwrap_or(self.at.file);
        let to = place(file, self.position(&mut fields)?);
        self.expect(Transfer::Jump { to, taken, executed })
    }

    fn expect(&mut self, transfer: Transfer) -> Result<(), Fault> {
        match self.at.next.replace(transfer) {
            Some(Transfer::Call { .. }) => {
                Err("the `calls=` line before this has no cost line".into())
            }
            _ => Ok(()),
        }
    }

    fn library(&mut self, text: &[u8]) -> Option<LibraryId> {
        self.library_aliases
            .read(text, self.line, |path| is_known(path).then(|| self.builder.library(path, &[])))
    }

    fn file(&mut self, text: &[u8]) -> Option<FileId> {
        self.file_aliases
            .read(text, self.line, |path| is_known(path).then(|| self.builder.file(path)))
    }

    fn function(&mut self, text: &[u8]) -> FunctionId {
        let spelled_out = self.spelled_out(text);
        self.function_aliases.read(text, self.line, |name| {
            let name = spelled_out.as_deref().unwrap_or(if name.is_empty() { "???" } else { name });
            self.functions.id(Function {
                library: self.at.target_library.unwrap_or(self.at.library),
                file: self.at.target_file.unwrap_or(self.at.file),
                ..Function::named(self.builder.string(name))
            })
        })
    }

    /// With `--compress-mangled=yes`, a declaration such as `(6) (4)'2'(2)` gives a function and
    /// its callers by their numbers.
    fn spelled_out(&self, text: &[u8]) -> Option<String> {
        // Names made of names could otherwise double with each line.
        const LONGEST_NAME: usize = 16 << 10;
        let (_, written @ [b'(', ..]) = aliases::split(text.trim_ascii())? else { return None };
        let mut name = String::new();
        for part in written.split(|&byte| byte == b'\'') {
            let part = match aliases::split(part) {
                Some((id, [])) => {
                    &self.builder.strings
                        [self.functions.rows[self.function_aliases.get(id)?].function.name]
                }
                _ => str::from_utf8(part).ok().filter(|level| level.parse::<u32>().is_ok())?,
            };
            if name.is_empty() || name.len() + part.len() < LONGEST_NAME {
                name.extend([if name.is_empty() { "" } else { "'" }, part]);
            }
        }
        Some(name)
    }

    fn apply_late_names(&mut self) -> Result<(), OpenError> {
        let unnamed = [
            self.library_aliases.first_unnamed(),
            self.file_aliases.first_unnamed(),
            self.function_aliases.first_unnamed(),
        ];
        if let Some((line, id)) = unnamed.into_iter().flatten().min() {
            return Err(OpenError::at_line(line, format!("no line says what ({id}) stands for")));
        }
        let builder = &mut self.builder;
        for (library, path) in &self.library_aliases.late {
            let path = builder.string(path);
            library.iter().for_each(|&library| builder.libraries[library].path = path);
        }
        for (file, path) in &self.file_aliases.late {
            let path = builder.string(path);
            file.iter().for_each(|&file| builder.files[file].path = path);
        }
        for (function, name) in &self.function_aliases.late {
            self.functions.rows[*function].function.name = builder.string(name);
        }
        Ok(())
    }

    fn open_block(&mut self) -> Result<(), Fault> {
        if self.events.count() == 0 {
            return Err("costs come before the `events:` line that names them".into());
        }
        let thread = match self.thread {
            Some(thread) => thread,
            None => self.begin_part()?,
        };
        let function = match self.at.function {
            Some(function) => function,
            None => self.function(b""),
        };
        let written = &mut self.functions.rows[function];
        if written.blocks == 0 {
            // A name may have been declared where another file or object was current.
            (written.function.library, written.function.file) =
                (self.at.library, self.at.function_file);
        }
        // Callgrind's blocks are long and repeat only between parts: packed, they take less room.
        let repeats = written.blocks > 0 && self.header.writer != Writer::Callgrind;
        written.blocks += 1;
        self.sums.open(function, thread, repeats, self.builder.metrics.len());
        self.complete = false;
        Ok(())
    }

    fn begin_part(&mut self) -> Result<ThreadId, Fault> {
        self.events.settle(self.header.writer, &mut self.builder)?;
        let Header { pid, thread, .. } = self.header;
        let program = base_name(self.header.command.split(' ').next().unwrap_or_default());
        Ok(*self.thread.insert(self.builder.thread(pid, thread, "", program)))
    }

    pub fn finish(mut self, as_written: bool) -> Result<Profile, OpenError> {
        if self.events.count() == 0 {
            return Err(OpenError::new("the file ends before its `events:` line"));
        }
        self.apply_late_names()?;
        if self.builder.threads.is_empty() {
            self.begin_part().map_err(OpenError::new)?;
        }
        let Self { mut builder, header, functions, .. } = self;
        let (mut edges, single_calls) = self.sums.finish();
        let sampled = header.uncounted_calls || builder.metrics[0].unit == Unit::Samples;
        // pprof writes `calls=0`, and converters of samples write their number there.
        edges.counts_calls = header.writer == Writer::Callgrind
            || !sampled && edges.calls.iter().any(|call| call.count > 0);
        let block_per_call = header.writer == Writer::Xdebug
            || edges.counts_calls && single_calls.match_blocks(&functions.rows);
        let ids = functions.resolve(&mut builder, &mut edges, header.writer, as_written);
        if block_per_call {
            single_calls.keep(&mut builder, &ids);
        }
        if self.columns.saw_negative {
            builder.warn("Some costs are negative, as freed memory can be. They count as 0.", "");
        }
        let meta = &mut builder.meta;
        meta.format = header.format().into();
        meta.command = header.command.split_whitespace().map(Into::into).collect();
        meta.title = meta.command.first().map_or("", |program| base_name(program)).into();
        let exact =
            matches!(header.writer, Writer::Callgrind | Writer::Cachegrind | Writer::Xdebug);
        meta.mode = exact.then_some(Mode::Exact);
        builder.edges = Some(edges);
        Ok(builder.finish())
    }
}

#[inline]
fn place(file: Option<FileId>, position: [u64; 3]) -> Place {
    let line = u32::try_from(position[Column::Line as usize]).unwrap_or(0);
    Place { file, line, address: position[Column::Instruction as usize] }
}

fn is_known(path: &str) -> bool {
    !matches!(path, "" | "???" | "??" | "<cfunc>" | "php:internal")
}
