//! gperftools' CPU profiles: stacks of addresses, then the process's mappings as text.
//!
//! The layout is in gperftools' `docs/cpuprofile-fileformat.html`. There are no names, threads or
//! times in the file.

use std::io::BufRead;

use rustc_hash::FxHashMap;

use super::elf::Words;
use super::elf::{self, Binary};
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

/// The header is the words `0 3 VERSION PERIOD 0`. Version 1 is from a Java agent.
fn words_of(head: &[u8]) -> Option<Words> {
    Words::ALL.into_iter().find(|words| {
        matches!(words.split(head).take(5).collect::<Vec<_>>()[..], [0, 3, 0 | 1, _, 0])
    })
}

pub(super) fn recognises(head: &[u8]) -> bool {
    words_of(head).is_some()
}

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let head = input.peek(40)?;
    let words = words_of(head).ok_or_else(|| OpenError::at_offset(0, "the header is damaged"))?;
    let header: Vec<_> = words.split(head).take(5).collect();
    input.consume(5 * words.size);
    let records = read_records(input, words)?;

    let mut builder = ProfileBuilder::new("gperftools");
    let period = header[3].saturating_mul(1000);
    (builder.meta.mode, builder.meta.interval) = (Some(Mode::Cpu), period);
    builder.metric("cpu", Unit::Nanoseconds);
    builder.metric(SAMPLES, Unit::Samples);
    let mut names = Names::read(input, &mut builder, options)?;
    let is_java = header[2] == 1;
    let handler = signal_frames(&records, &mut names, &mut builder);
    let thread = builder.thread(0, 0, "", "");
    for (addresses, count) in &records {
        let mut callers = &addresses[1 + handler..];
        // Some unwinders repeat the interrupted address, which the signal's context gave.
        if callers.first() == addresses.first() {
            callers = &callers[1..];
        }
        // A return address can be the first of the next line, or of the next function.
        let callers = callers.iter().rev().map(|address| address.saturating_sub((!is_java).into()));
        let mut stack = None;
        for address in callers.chain([addresses[0]]) {
            for &location in names.locations(&mut builder, address) {
                stack = Some(builder.stack(stack, location));
            }
        }
        if let Some(stack) = stack {
            builder.sample(stack, thread, None, &[count * period as f64, *count]);
        }
    }
    let mut profile = builder.finish();
    names.attach_code(&mut profile);
    Ok(profile)
}

/// Each distinct stack, leaf first and never empty, with its number of samples.
type Records = indexmap::IndexMap<Vec<u64>, f64, rustc_hash::FxBuildHasher>;

fn read_records(input: &mut Input, words: Words) -> Result<Records, OpenError> {
    let mut records = Records::default();
    loop {
        let offset = input.offset();
        let head: Vec<_> = words.split(input.peek(2 * words.size)?).take(2).collect();
        let [count, depth] = head[..] else { break };
        if depth > MAX_DEPTH as u64 {
            return Err(OpenError::too_deep().at(super::Position::Offset(offset)));
        }
        let size = (2 + depth as usize) * words.size;
        let Some(record) = input.peek(size)?.get(..size) else { break };
        let mut addresses: Vec<_> = words.split(record).skip(2).collect();
        input.consume(size);
        if count == 0 && addresses == [0] {
            return Ok(records);
        }
        addresses.resize(addresses.len().max(1), 0);
        *records.entry(addresses).or_default() += count as f64;
    }
    input.rest()?;
    input.cut_short();
    Ok(records)
}

/// How many frames above every leaf are the profiler's own signal trampoline. `google-pprof`
/// drops any frame that all stacks share there, and with it the real callers of a simple program.
fn signal_frames(records: &Records, names: &mut Names, builder: &mut ProfileBuilder) -> usize {
    let mut seconds = records.keys().map(|addresses| addresses.get(1));
    let Some(Some(&second)) = seconds.next() else { return 0 };
    if !seconds.all(|other| other == Some(&second)) {
        return 0;
    }
    let in_the_system = names.mapping(second).is_some_and(|mapping| {
        let name = base_name(&mapping.path);
        ["libc.", "libc-", "libpthread", "[vdso]"].iter().any(|start| name.starts_with(start))
    });
    let location = names.locations(builder, second)[0];
    let function = builder.locations[location].function;
    let is_trampoline = match builder.functions[function].kind {
        FunctionKind::Unnamed => in_the_system,
        _ => {
            ["__restore", "__restore_rt", "__kernel_rt_sigreturn"].contains(&builder.name(function))
        }
    };
    is_trampoline.into()
}

struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    path: String,
}

impl Mapping {
    /// A line of `/proc/PID/maps`, or the older `START-END: PATH`.
    fn parse(line: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (range, rest) = line.trim().split_once(' ')?;
        let (start, end) = range.trim_end_matches(':').split_once('-')?;
        let fields: Vec<_> = rest.splitn(5, ' ').collect();
        let (offset, path) = match fields[..] {
            _ if range.ends_with(':') => (0, rest),
            [permissions, offset, _, _, path] if permissions.contains('x') => (hex(offset)?, path),
            _ => return None,
        };
        let path = path.trim().trim_end_matches(" (deleted)").into();
        Some(Self { start: hex(start)?, end: hex(end)?, offset, path })
    }
}

/// Gives each address its frames.
pub(super) struct Names<'a, 'options> {
    options: &'a mut OpenOptions<'options>,
    /// In address order.
    mappings: Vec<Mapping>,
    program: String,
    binaries: indexmap::IndexMap<LibraryId, Option<Binary>>,
    frames: FxHashMap<u64, Vec<LocationId>>,
}

impl<'a, 'options> Names<'a, 'options> {
    pub fn read(
        input: &mut Input,
        builder: &mut ProfileBuilder,
        options: &'a mut OpenOptions<'options>,
    ) -> Result<Self, OpenError> {
        let (mut mappings, mut frames, mut build) =
            (Vec::new(), FxHashMap::default(), String::new());
        while let Some(line) = input.next_line()? {
            let line = String::from_utf8_lossy(line.text);
            if let Some(folder) = line.trim().strip_prefix("build=") {
                build = folder.into();
            } else if let Some(mut mapping) = Mapping::parse(&line) {
                mapping.path = mapping.path.replacen("$build", &build, 1);
                mappings.push(mapping);
            } else if let Some((address, location)) = java_frame(&line, builder) {
                frames.insert(address, vec![location]);
            }
        }
        mappings.sort_by_key(|mapping| mapping.start);
        let mut paths = mappings.iter().map(|mapping| &*mapping.path);
        let program =
            paths.find(|path| !path.starts_with('[') && !path.contains(".so")).unwrap_or("");
        builder.meta.title = base_name(program).into();
        Ok(Self {
            options,
            program: program.into(),
            mappings,
            binaries: Default::default(),
            frames,
        })
    }

    pub fn attach_code(&self, profile: &mut Profile) {
        for (library, binary) in
            self.binaries.iter().flat_map(|(id, file)| Some((id, file.as_ref()?)))
        {
            binary.attach_code(profile, *library);
        }
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        let after = self.mappings.partition_point(|mapping| mapping.start <= address);
        self.mappings[..after].last().filter(|mapping| address < mapping.end)
    }

    pub fn locations(&mut self, builder: &mut ProfileBuilder, address: u64) -> &[LocationId] {
        if !self.frames.contains_key(&address) {
            let locations = self.look_up(builder, address);
            self.frames.insert(address, locations);
        }
        &self.frames[&address]
    }

    fn look_up(&mut self, builder: &mut ProfileBuilder, address: u64) -> Vec<LocationId> {
        let mapping = self.mapping(address);
        let offset = mapping.map(|mapping| (address - mapping.start).wrapping_add(mapping.offset));
        let path = mapping.map_or("", |mapping| &mapping.path).to_owned();
        let extent = mapping
            .filter(|mapping| mapping.offset != 0)
            .map(|mapping| (mapping.offset, mapping.end - mapping.start));
        let library = builder.library(if path.is_empty() { "[unknown]" } else { &path }, &[]);
        // Without mappings, as from Go or in a cut file, addresses are the executable's own.
        let is_program = path == self.program;
        let file = self.binaries.entry(library).or_insert_with(|| {
            let is_file = is_program || !path.is_empty() && !path.starts_with('[');
            let file = is_file
                .then(|| elf::load(self.options, builder, (&path, &[]), is_program))
                .flatten();
            let fits = |binary: &Binary| {
                extent.is_none_or(|(offset, length)| binary.could_map(offset, length))
            };
            if is_program && file.is_none() || file.as_ref().is_some_and(|file| !fits(file)) {
                let (name, fault) = (
                    if path.is_empty() { "The program" } else { base_name(&path) },
                    if file.is_none() {
                        "was not found"
                    } else {
                        "is another build than the one profiled"
                    },
                );
                builder.warn_of(
                    WarningKind::MissingNames,
                    format!("{name} {fault}, so its functions have no names."),
                    "Give the file that was profiled with `--binary PATH`, or drop it on the page.",
                );
            }
            file.filter(fits)
        });
        let named = file.as_ref().and_then(|binary| {
            let address =
                offset.map_or(Some(address), |offset| binary.address_at_offset(offset))?;
            Some(binary.locations(builder, library, address))
        });
        named.unwrap_or_else(|| vec![elf::unnamed(builder, library, offset.unwrap_or(address))])
    }
}

/// `0x45 com.example.Shop.load (Shop.java:45)`
fn java_frame(line: &str, builder: &mut ProfileBuilder) -> Option<(u64, LocationId)> {
    let (address, rest) = line.trim().strip_prefix("0x")?.split_once(' ')?;
    let address = u64::from_str_radix(address, 16).ok()?;
    let (name, source) = rest.trim().rsplit_once(" (").unwrap_or((rest.trim(), ""));
    let source = source.trim_end_matches(')').rsplit_once(':');
    let file = source.map(|(file, _)| builder.file(file));
    let line = source.and_then(|(_, line)| line.parse().ok()).unwrap_or(0);
    let function = Function { file, ..Function::named(builder.string(name)) };
    let function = builder.function(function);
    let place = Place { file, line, address: 0 };
    Some((address, builder.location(Location { function, place, inlined: false })))
}

#[cfg(test)]
mod tests {
    use crate::import::{OpenOptions, open};

    const MAPS: &str = "1000-2000 r-xp 00003000 08:01 7    /opt/my app\n5000-6000 r-xp 00000000 08:01 8 /lib/libc.so.6\n";

    /// The stacks from their leaves, and the warnings.
    fn read(records: &[u32], word: fn(u32) -> Vec<u8>, maps: &str) -> (Vec<String>, String) {
        let words = [0, 3, 0, 10_000, 0].iter().chain(records).flat_map(|&number| word(number));
        let bytes: Vec<u8> = words.chain(maps.bytes()).collect();
        let profile = open(&*bytes, &mut OpenOptions::default()).unwrap();
        let stacks = profile.samples.stack.iter().zip(&profile.samples.costs.columns[1]).map(
            |(&stack, count)| {
                let frames = profile
                    .stacks
                    .frames(stack)
                    .map(|at| profile.name(profile.locations[at].function));
                format!("{} {count}", frames.collect::<Vec<_>>().join(";"))
            },
        );
        (stacks.collect(), profile.meta.warnings.iter().map(|warning| &*warning.text).collect())
    }

    fn little_64(number: u32) -> Vec<u8> {
        u64::from(number).to_le_bytes().into()
    }

    #[test]
    fn any_word_size_and_order_gives_offsets_in_files() {
        let records = [2, 2, 0x1010, 0x1021, 3, 2, 0x1010, 0x1021, 0, 1, 0];
        let (stacks, warnings) = read(&records, little_64, MAPS);
        assert_eq!(stacks, ["my app+0x3010;my app+0x3020 5"]);
        assert!(warnings.contains("my app was not found"));
        assert_eq!(read(&records, |number| number.to_be_bytes().into(), MAPS).0, stacks);
    }

    #[test]
    fn the_signal_trampoline_is_dropped() {
        let records = [1, 3, 0x1010, 0x5000, 0x1021, 1, 3, 0x1014, 0x5000, 0x1021, 0, 1, 0];
        assert_eq!(read(&records, little_64, MAPS).0[0], "my app+0x3010;my app+0x3020 1");
    }

    #[test]
    fn a_cut_file_keeps_its_whole_records() {
        let (stacks, warnings) = read(&[2, 1, 0x1010, 3, 2, 0x1010], little_64, "");
        assert_eq!(stacks, ["[unknown]+0x1010 2"]);
        assert!(warnings.contains("cut off"));
    }
}
