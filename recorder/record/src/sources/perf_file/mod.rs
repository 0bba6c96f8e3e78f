//! Opens `perf.data`, with no need of perf: its stacks go through the recorder's own unwinder and
//! naming.

mod binaries;
mod compressed;
mod file;
pub(super) mod mappings;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use file::{Event, File};
use linux_perf_data::linux_perf_event_reader::{
    ClockId, CpuMode, EventRecord, Mmap2FileId, PerfClock, PerfEventType, RawData, SampleRecord,
    SamplingPolicy, SoftwareCounterType,
};
use rustc_hash::FxHashMap;
use stackglass_analysis::import::OpenOptions;
use stackglass_analysis::model::{KERNEL, Profile, WarningKind, base_name};
use stackglass_ring::arch::Registers;

use crate::assemble::{ProfileAssembler, SymbolCache};
use crate::collect::collector::Collector;
use crate::event::{
    self, Counted, EventSink, RawStack, Sampler, StackStart, ThreadRef, ThreadStart, UserStack,
};
use crate::symbols::KernelSymbols;
use crate::unwind::Copied;
use crate::unwind::library::Contents;
use mappings::{Mapped, Mappings};

/// In a call chain, a value from here up says whose frames follow.
const CONTEXT_MARKS: u64 = -4095i64 as u64;
const USER_CONTEXT: u64 = -512i64 as u64;
const KERNEL_PATH: &str = "[kernel.kallsyms]";

pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(file::MAGIC)
}

/// `stream` is the whole of the file, and is read if `path` cannot be mapped, as a pipe cannot.
/// `binaries` are files that the user gave, to be tried before those that the recording names.
pub fn load(path: &Path, stream: impl Read, binaries: &[PathBuf]) -> Result<Profile> {
    if path.is_file() {
        // SAFETY: it is only read. A running perf appends to it, and moves it aside to start anew.
        let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }?;
        return read(&bytes, binaries);
    }
    let (options, mut bytes) = (OpenOptions::default(), Vec::new());
    options.admit(stream.take(options.limit + 1).read_to_end(&mut bytes)? as u64)?;
    read(&bytes, binaries)
}

fn read(bytes: &[u8], binaries: &[PathBuf]) -> Result<Profile> {
    let mut unpacked = Vec::new();
    let file = File::parse(bytes, &mut unpacked).context("perf.data")?;
    let events = file.events.iter().enumerate().map(event_name).collect();
    let mut reader = PerfFileReader { binaries, events, ..PerfFileReader::default() };
    reader.collector.recording.modules.is_replayed = true;
    for record in &file.records {
        let parsed = file.raw(record).parse().with_context(|| {
            format!("perf.data, byte {}: the record is damaged; record it again", record.offset)
        })?;
        reader.record(&file, record.event, parsed);
    }
    ensure!(
        !reader.collector.counted.is_empty(),
        "perf.data: it has no samples; record for longer"
    );
    let profile = reader.finish(&file)?;
    profile.validate().context("perf.data is damaged; record it again")?;
    Ok(profile)
}

#[derive(Default)]
struct PerfFileReader<'a> {
    binaries: &'a [PathBuf],
    collector: Collector,
    mappings: Mappings,
    /// The name of each of the file's events.
    events: Vec<Vec<u8>>,
    /// The file to read for each path and build id.
    found: FxHashMap<(String, Vec<u8>), Option<PathBuf>>,
    /// Where the recording says that one of the kernel's symbols was, and the kernel's build id.
    kernel_anchor: Option<(String, u64, Vec<u8>)>,
    kernel: Option<KernelSymbols>,
    /// An index into `names`, by thread id.
    name_of: FxHashMap<i32, usize>,
    names: Vec<String>,
    threads: FxHashMap<Task, ThreadRef>,
    /// The name of the first sampled process that is not perf itself.
    title: Option<String>,
    warnings: BTreeSet<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Task {
    pid: i32,
    tid: i32,
    name: Option<usize>,
    process: Option<usize>,
}

impl PerfFileReader<'_> {
    fn record(&mut self, file: &File, event: usize, record: EventRecord) {
        match record {
            EventRecord::Sample(sample) => self.sample(file, event, &sample),
            EventRecord::Lost(lost) => self
                .collector
                .take(event::Event::Lost { sampler: Sampler::Perf, samples: lost.count }),
            EventRecord::Comm(comm) => {
                self.name_of.insert(comm.tid, self.names.len());
                self.names.push(text(comm.name));
                if comm.is_execve {
                    self.mappings.exec(comm.pid as u32);
                }
            }
            EventRecord::Fork(fork) => {
                if let Some(&name) = self.name_of.get(&fork.ptid) {
                    self.name_of.insert(fork.tid, name);
                }
                if fork.pid != fork.ppid {
                    self.mappings.fork(fork.ppid as u32, fork.pid as u32);
                }
            }
            EventRecord::Mmap(map) if map.is_executable => {
                self.map(file, map.pid, (map.address, map.length, map.page_offset), map.path, None);
            }
            // With `--buildid-mmap`, perf describes the kernel in this form, with no protection.
            EventRecord::Mmap2(map)
                if map.protection & libc::PROT_EXEC as u32 != 0
                    || map.cpu_mode == CpuMode::Kernel =>
            {
                let build_id = match &map.file_id {
                    Mmap2FileId::BuildId(id) => Some(&id[..]),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                self.map(
                    file,
                    map.pid,
                    (map.address, map.length, map.page_offset),
                    map.path,
                    build_id,
                );
            }
            _ => {}
        }
    }

    fn map(
        &mut self,
        file: &File,
        pid: i32,
        (start, length, offset): (u64, u64, u64),
        path: RawData,
        build_id: Option<&[u8]>,
    ) {
        let build_id =
            build_id.or_else(|| file.build_ids.get(&*path.as_slice()).copied()).unwrap_or_default();
        let path = text(path);
        if let Some(symbol) = path.strip_prefix(KERNEL_PATH) {
            let listed = file.build_ids.get(KERNEL_PATH.as_bytes()).copied();
            self.kernel_anchor = Some((symbol.into(), offset, listed.unwrap_or(build_id).into()));
        } else if pid >= 0 {
            let found = self.found.entry((path.clone(), build_id.into()));
            let file =
                found.or_insert_with(|| binaries::find(&path, build_id, self.binaries)).clone();
            let addresses = start..start.saturating_add(length);
            self.mappings.map(pid as u32, Mapped { addresses, offset, path, file, inode: None });
        }
    }

    fn sample(&mut self, file: &File, event: usize, sample: &SampleRecord) {
        let (pid, tid) = (sample.pid.unwrap_or(0), sample.tid.unwrap_or(0));
        // Both innermost first.
        let (mut user, mut kernel) = (Vec::new(), Vec::new());
        let mut in_user = sample.cpu_mode == CpuMode::User;
        let chain = sample
            .callchain
            .iter()
            .flat_map(|chain| (0..chain.len()).filter_map(|at| chain.get(at)));
        for address in chain {
            match address {
                CONTEXT_MARKS.. => in_user = address == USER_CONTEXT,
                _ if in_user => user.push(address),
                _ => kernel.push(address),
            }
        }
        if user.is_empty() && kernel.is_empty() {
            if sample.cpu_mode == CpuMode::User { &mut user } else { &mut kernel }
                .extend(sample.ip);
        }
        let (thread, registers) = (self.thread(pid, tid), self.registers(file, sample));
        if !kernel.is_empty() && self.kernel.is_none() {
            let anchor = self.kernel_anchor.as_ref();
            let read = |(name, at, build_id): &(String, u64, Vec<u8>)| {
                KernelSymbols::read((name, *at), build_id)
            };
            self.kernel = Some(anchor.and_then(read).unwrap_or_default());
        }
        let kernel_names =
            self.kernel.as_ref().map(|it| it.names_of_chain(&kernel)).unwrap_or_default();
        if kernel_names.contains(&KERNEL) {
            self.warnings.insert((
                "Some of the kernel's functions have no names.",
                "Open the file as root on the computer that recorded it, or open the output of `perf script`.",
            ));
        }
        let attributes = &file.events[event].attributes;
        let fixed_period = match attributes.sampling_policy {
            SamplingPolicy::Period(period) => Some(period.get()),
            _ => None,
        };
        let space = self.mappings.space(pid as u32, &mut self.collector);
        let (copy, used) = sample
            .user_stack
            .as_ref()
            .map_or((Default::default(), 0), |it| (it.0.as_slice(), it.1));
        let mut memory = Copied(0, &copy[..copy.len().min(used as usize)]);
        let user = match &registers {
            Some(registers) => {
                memory.0 = registers.sp();
                let (start, memory) = (StackStart::Running(registers), &mut memory);
                UserStack::Raw(RawStack { space, epoch: None, start, memory, refresh: &|_| {} })
            }
            None => UserStack::Chain(space, &user),
        };
        self.collector.take(event::Event::Counted(Counted {
            thread,
            event: &self.events[event],
            period: sample.period.or(fixed_period),
            time: sample.timestamp,
            is_monotonic: matches!(attributes.clock, PerfClock::ClockId(ClockId::Monotonic)),
            user,
            kernel: &kernel_names,
        }));
    }

    /// A thread that takes another name is another thread.
    fn thread(&mut self, pid: i32, tid: i32) -> ThreadRef {
        let [name, process] = [tid, pid].map(|id| self.name_of.get(&id).copied());
        *self.threads.entry(Task { pid, tid, name, process }).or_insert_with(|| {
            let [name, process] = [name, process].map(|it| it.map_or("", |it| &self.names[it]));
            if self.title.is_none() && !base_name(process).starts_with("perf") {
                self.title = Some(base_name(process).into());
            }
            self.collector.start_thread(ThreadStart {
                pid: pid.max(0) as u32,
                tid: tid.max(0) as u32,
                name,
                process: Some(process),
                sampler: Sampler::Perf,
                time: 0,
                cpu: 0,
                startup: 0,
            })
        })
    }

    /// Under `--call-graph dwarf`, samples hold the registers and the top of the stack.
    fn registers(&mut self, file: &File, sample: &SampleRecord) -> Option<Registers> {
        let known = sample.user_regs.as_ref()?;
        sample.user_stack.as_ref().and(sample.pid)?;
        if !file.arch.is_empty() && file.arch != crate::arch::NAME.as_bytes() {
            self.warnings.insert((
                "Only x86-64 stacks are unwound, so callers are missing.",
                "Open the output of `perf script`.",
            ));
            return None;
        }
        let values = crate::arch::PERF_REGISTERS.map(|number| known.get(number).unwrap_or(0));
        Some(Registers { values, flags: 0 })
    }

    fn finish(mut self, file: &File) -> Result<Profile> {
        let (modules, mut names) = (&mut self.collector.recording.modules, SymbolCache::default());
        names.update(modules);
        let mut lost = Vec::new();
        for library in &mut modules.libraries {
            if let Some(path) = self.mappings.moved.get(&library.path) {
                library.path.clone_from(path);
            }
            lost.extend(matches!(library.contents, Contents::Lost).then(|| library.path.clone()));
        }
        let recording = &self.collector.recording;
        let mut assembler = ProfileAssembler::new(recording, &names, Vec::new(), 0);
        self.collector.counted.add_to(&mut assembler)?;
        let builder = &mut assembler.builder;
        let words = file.command.iter().map(|word| String::from_utf8_lossy(word).into_owned());
        builder.meta.command = words.collect();
        builder.meta.title = self.title.unwrap_or_default();
        builder.meta.format = "perf.data".into();
        builder.meta.lost = recording.lost;
        for (text, remedy) in self.warnings {
            builder.warn(text, remedy);
        }
        if file.is_cut {
            builder.warn_of(
                WarningKind::IncompleteFile,
                "The file is cut off, so this is the profile as far as it goes, named from the files that are here now.",
                "Stop `perf record` with Ctrl-C, so that it can finish the file.",
            );
        }
        if let [first, others @ ..] = &lost[..] {
            let more = match others.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            builder.warn_of(
                WarningKind::MissingNames,
                format!("Functions have no names, for want of the build that was profiled: {first}{more}."),
                "Give each file with `--binary`.",
            );
        }
        Ok(assembler.finish().with_code())
    }
}

/// A recording that was killed has lost its events' names.
fn event_name((index, event): (usize, &Event)) -> Vec<u8> {
    match event.attributes.type_ {
        _ if !event.name.is_empty() => event.name.clone(),
        PerfEventType::Software(SoftwareCounterType::CpuClock) => "cpu-clock".into(),
        PerfEventType::Software(SoftwareCounterType::TaskClock) => "task-clock".into(),
        _ => format!("event {}", index + 1).into(),
    }
}

fn text(bytes: RawData) -> String {
    String::from_utf8_lossy(&bytes.as_slice()).into_owned()
}
