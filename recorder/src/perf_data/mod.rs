//! Opens `perf.data`, with no need of perf: its stacks go through the recorder's own unwinder and
//! naming.

mod binaries;
mod compressed;
mod file;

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
use stackglass_analysis::import::{OpenOptions, PerfEvents};
use stackglass_analysis::model::{KERNEL, Profile, ThreadId, base_name};
use stackglass_ring::arch::Registers;

use crate::record::replay::{Mapped, Replay, Stack};
use crate::symbols::KernelSymbols;

/// In a call chain, a value from here up says whose frames follow.
const CONTEXT_MARKS: u64 = -4095i64 as u64;
const USER_CONTEXT: u64 = -512i64 as u64;
const KERNEL_PATH: &str = "[kernel.kallsyms]";
/// perf's number for each x86-64 register, in DWARF's order.
const REGISTERS: [u64; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];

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
    let mut reader = Reader { binaries, ..Reader::default() };
    for record in &file.records {
        let parsed = file.raw(record).parse().with_context(|| {
            format!("perf.data, byte {}: the record is damaged; record it again", record.offset)
        })?;
        reader.record(&file, record.event, parsed);
    }
    ensure!(!reader.rows.is_empty(), "perf.data: it has no samples; record for longer");
    let profile = reader.finish(&file)?;
    profile.validate().context("perf.data is damaged; record it again")?;
    Ok(profile)
}

#[derive(Default)]
struct Reader<'a> {
    binaries: &'a [PathBuf],
    replay: Replay,
    /// The file to read for each path and build id.
    found: FxHashMap<(String, Vec<u8>), Option<PathBuf>>,
    /// Where the recording says that one of the kernel's symbols was, and the kernel's build id.
    kernel_anchor: Option<(String, u64, Vec<u8>)>,
    kernel: Option<KernelSymbols>,
    /// An index into `names`, by thread id.
    name_of: FxHashMap<i32, usize>,
    names: Vec<String>,
    rows: Vec<Row>,
    lost: u64,
    cut_stacks: u64,
    warnings: BTreeSet<(&'static str, &'static str)>,
}

struct Row {
    event: usize,
    stack: Stack,
    thread: Task,
    time: Option<u64>,
    period: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Task {
    pid: i32,
    tid: i32,
    name: Option<usize>,
    process: Option<usize>,
}

impl Reader<'_> {
    fn record(&mut self, file: &File, event: usize, record: EventRecord) {
        match record {
            EventRecord::Sample(sample) => self.sample(file, event, &sample),
            EventRecord::Lost(lost) => self.lost = self.lost.saturating_add(lost.count),
            EventRecord::Comm(comm) => {
                self.name_of.insert(comm.tid, self.names.len());
                self.names.push(text(comm.name));
                if comm.is_execve {
                    self.replay.exec(comm.pid as u32);
                }
            }
            EventRecord::Fork(fork) => {
                if let Some(&name) = self.name_of.get(&fork.ptid) {
                    self.name_of.insert(fork.tid, name);
                }
                if fork.pid != fork.ppid {
                    self.replay.fork(fork.ppid as u32, fork.pid as u32);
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
            self.replay.map(pid as u32, Mapped { addresses, offset, path, file });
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
        let mut stack = self.unwind(file, sample).or_else(|| self.replay.chain(pid as u32, &user));
        for (depth, &address) in kernel.iter().enumerate().rev() {
            let symbols = self.kernel.get_or_insert_with(|| {
                let anchor = self.kernel_anchor.as_ref();
                anchor
                    .and_then(|(name, at, build_id)| KernelSymbols::read((name, *at), build_id))
                    .unwrap_or_default()
            });
            let name = symbols.name(address.wrapping_sub(u64::from(depth > 0)));
            if name.is_none() {
                self.warnings.insert((
                    "Some of the kernel's functions have no names.",
                    "Open the file as root on the computer that recorded it, or open the output of `perf script`.",
                ));
            }
            stack = Some(self.replay.in_kernel(stack, name.unwrap_or(KERNEL)));
        }
        let fixed_period = match file.events[event].attributes.sampling_policy {
            SamplingPolicy::Period(period) => Some(period.get()),
            _ => None,
        };
        let [name, process] = [tid, pid].map(|id| self.name_of.get(&id).copied());
        self.rows.push(Row {
            event,
            stack: stack.unwrap_or_else(|| self.replay.unknown(None)),
            thread: Task { pid, tid, name, process },
            time: sample.timestamp,
            period: sample.period.or(fixed_period),
        });
    }

    /// For `--call-graph dwarf`, whose samples hold the registers and the top of the stack.
    fn unwind(&mut self, file: &File, sample: &SampleRecord) -> Option<Stack> {
        let (known, (memory, used)) = (sample.user_regs.as_ref()?, sample.user_stack.as_ref()?);
        if !matches!(file.arch, b"x86_64" | b"") {
            self.warnings.insert((
                "Only x86-64 stacks are unwound, so callers are missing.",
                "Open the output of `perf script`.",
            ));
            return None;
        }
        let registers =
            Registers { values: REGISTERS.map(|number| known.get(number).unwrap_or(0)), flags: 0 };
        let memory = memory.as_slice();
        let memory = &memory[..memory.len().min(*used as usize)];
        let (stack, is_cut) = self.replay.unwind(sample.pid? as u32, &registers, memory);
        self.cut_stacks += u64::from(is_cut);
        Some(stack)
    }

    fn finish(self, file: &File) -> Result<Profile> {
        let events: Vec<_> = file.events.iter().enumerate().map(event_name).collect();
        let name = |index: Option<usize>| index.map_or("", |index| &self.names[index]);
        self.replay.into_profile(|naming| {
            let (mut samples, mut threads) = (PerfEvents::default(), FxHashMap::<Task, ThreadId>::default());
            for row in &self.rows {
                let Task { pid, tid, .. } = row.thread;
                let thread = *threads.entry(row.thread).or_insert_with(|| {
                    naming.builder.thread(pid.max(0) as u32, tid.max(0) as u32, name(row.thread.name), name(row.thread.process))
                });
                // Only this clock is that of a jitdump file.
                let stack = match (file.events[row.event].attributes.clock, row.time) {
                    (PerfClock::ClockId(ClockId::Monotonic), Some(time)) => naming.stack_at(row.stack, time),
                    _ => naming.stack(row.stack),
                };
                samples.add(&events[row.event], row.period, stack, thread, row.time)?;
            }
            let builder = &mut naming.builder;
            samples.finish(builder);
            let words = file.command.iter().map(|word| String::from_utf8_lossy(word).into_owned());
            builder.meta.command = words.collect();
            builder.meta.title = self.rows.iter().map(|row| base_name(name(row.thread.process))).find(|name| !name.starts_with("perf")).unwrap_or_default().into();
            builder.meta.format = "perf.data".into();
            (builder.meta.lost, builder.meta.cut_stacks) = (self.lost, self.cut_stacks);
            self.warnings.iter().for_each(|&(text, remedy)| builder.warn(text, remedy));
            if file.is_cut {
                builder.warn(
                    "The file is cut off, so this is the profile as far as it goes, named from the files that are here now.",
                    "Stop `perf record` with Ctrl-C, so that it can finish the file.",
                );
            }
            Ok(())
        })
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
