//! What `/proc` says of processes and threads.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use stackglass_ring::limits::soft_limit;

use crate::program::signals::SignalSet;

/// Some fields of `/proc/PID/task/TID/stat`.
pub struct Stat {
    /// The letter that `ps` shows.
    pub state: u8,
    pub parent: u32,
    /// Nanoseconds of CPU time of the children that its process has waited for, to the nearest 10 ms.
    pub children_cpu: u64,
    /// In its process.
    pub threads: usize,
    /// When it began, in nanoseconds of `CLOCK_BOOTTIME`, to the nearest 10 ms.
    pub started: u64,
    pub stack_start: u64,
    /// The core that it runs on, or last ran on.
    pub core: usize,
}

impl Stat {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        Self::read(&thread_file(pid, tid, "stat")?)
    }

    /// An open file stays with its thread: reading fails once that has ended, whoever has its id.
    pub fn read(file: &File) -> Option<Self> {
        let mut line = [0; 1024];
        let length = file.read_at(&mut line, 0).ok()?;
        Self::parse(&line[..length])
    }

    fn parse(line: &[u8]) -> Option<Self> {
        /// The unit of times, which is the same on every system.
        const CLOCK_TICK: u64 = 10_000_000;
        // The name is the second field, and may hold anything.
        let after_name = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = (3..).zip(after_name.split_ascii_whitespace());
        // The numbers are those of proc_pid_stat(5).
        let mut field = |wanted: u32| Some(fields.find(|&(number, _)| number == wanted)?.1);
        Some(Self {
            state: field(3)?.bytes().next()?,
            parent: field(4)?.parse().ok()?,
            children_cpu: (field(16)?.parse::<u64>().ok()? + field(17)?.parse::<u64>().ok()?)
                * CLOCK_TICK,
            threads: field(20)?.parse().ok()?,
            started: field(22)?.parse::<u64>().ok()? * CLOCK_TICK,
            stack_start: field(28)?.parse().ok()?,
            core: field(39)?.parse().ok()?,
        })
    }
}

/// The scheduler's account of a thread, from `/proc/PID/task/TID/schedstat`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SchedStat {
    /// Nanoseconds on a core. While the thread runs, this is up to a kernel tick behind.
    pub cpu: u64,
    /// Nanoseconds spent ready to run, without a core.
    pub delay: u64,
    /// How often it has been given a core.
    pub slices: u64,
}

impl SchedStat {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        Self::read(&thread_file(pid, tid, "schedstat")?)
    }

    pub fn read(file: &File) -> Option<Self> {
        let mut line = [0; 64];
        let length = file.read_at(&mut line, 0).ok()?;
        let mut numbers = str::from_utf8(&line[..length]).ok()?.split_ascii_whitespace();
        let mut next = || numbers.next()?.parse().ok();
        Some(Self { cpu: next()?, delay: next()?, slices: next()? })
    }
}

/// The text of `/proc/TID/status`.
pub struct Status(String);

impl Status {
    pub fn of(tid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{tid}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    pub fn numbers(&self, name: &str) -> Option<impl Iterator<Item = u32>> {
        Some(self.field(name)?.split_whitespace().flat_map(str::parse))
    }

    /// The id by which a thread knows itself, which differs in a container.
    pub fn id_in_own_namespace(tid: u32) -> u32 {
        let own = |status: Self| status.numbers("NSpid")?.last();
        Self::of(tid).and_then(own).unwrap_or(tid)
    }

    pub fn bits(&self, name: &str) -> u64 {
        self.field(name).and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0)
    }

    pub fn signals(&self, name: &str) -> SignalSet {
        SignalSet(self.bits(name))
    }

    pub fn has_handler_for(&self, signal: i32) -> bool {
        self.signals("SigCgt").has(signal)
    }

    /// Whether a SIGSTOP is on its way to this one thread.
    pub fn is_being_stopped(&self) -> bool {
        self.signals("SigPnd").has(libc::SIGSTOP)
    }

    pub fn has_signal_to_take(&self) -> bool {
        (self.signals("SigPnd").0 | self.signals("ShdPnd").0) & !self.signals("SigBlk").0 != 0
    }
}

/// Whether `/proc` is there, and is that of our own pid namespace.
pub fn is_ours() -> bool {
    let ids = fs::read_to_string("/proc/self/status").map(Status);
    ids.is_ok_and(|ids| {
        ids.field("NSpid").or(ids.field("Pid")) == Some(&std::process::id().to_string())
    })
}

/// From Linux 5.9 on, a CPU timer's signal is sent on the way back to user code, and no sooner.
pub fn has_harmless_timers() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse::<u32>().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).is_none_or(|version| version >= (5, 9))
}

/// Whether a descriptor may be kept open for long. Some must stay free, since a process whose files
/// cannot be opened would be taken to have ended.
pub fn may_keep(descriptor: &impl AsRawFd) -> bool {
    const RESERVE: u64 = 96;
    descriptor.as_raw_fd() as u64 + RESERVE < soft_limit(libc::RLIMIT_NOFILE)
}

/// Raises the recorder's limit on descriptors as far as it may. A command that has been started keeps
/// the limit that it was given.
pub fn allow_most_descriptors() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
}

/// A number under `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// How many nanoseconds our time namespace puts `CLOCK_MONOTONIC` ahead of the kernel's.
pub fn time_offset() -> i64 {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let parts = line.split_whitespace().flat_map(str::parse::<i64>);
    parts.zip([1_000_000_000, 1]).map(|(part, unit)| part.saturating_mul(unit)).sum()
}

pub fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The text of a thread's `maps`. A thread that has ended has none, though its process may go on.
pub fn maps(pid: u32, tid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok()
}

/// The environment that a process began with, each entry ended by a zero.
pub fn environment(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}

pub fn mount_table(pid: u32) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/mountinfo")).unwrap_or_default()).into()
}

/// The processes that one thread has started.
pub fn children(pid: u32, tid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    list.split_ascii_whitespace().flat_map(str::parse).collect()
}

/// The kernel's function in which a thread waits.
pub fn waiting_function(pid: u32, tid: u32) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/{pid}/task/{tid}/wchan")).ok()?.trim().into())
}

pub fn resident_bytes(pid: u32) -> Option<u64> {
    let of = |tid: u32| {
        let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/statm")).ok()?;
        text.split(' ').nth(1)?.parse::<u64>().ok().filter(|&pages| pages > 0)
    };
    // A first thread that has ended shows no memory, though the others go on.
    Some(of(pid).or_else(|| of(*threads(pid).last()?))? * stackglass_ring::PAGE as u64)
}

/// A process's first thread is listed until the whole process has been waited for.
pub fn is_listed(pid: u32, tid: u32) -> bool {
    fs::exists(format!("/proc/{pid}/task/{tid}")).unwrap_or(false)
}

pub fn thread_file(pid: u32, tid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/task/{tid}/{name}")).ok()
}

/// The file that says in which system call a thread waits. Reading it needs the right to trace.
pub fn system_call_file(pid: u32, tid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/task/{tid}/syscall"))
}

/// A path that leads to the program of a process, even if that has been deleted or replaced.
pub fn program(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

/// A path that leads to the root folder of a process, as that process sees it.
pub fn root(pid: u32) -> PathBuf {
    format!("/proc/{pid}/root").into()
}

/// A path that leads to the file that is mapped at exactly these addresses.
pub fn mapped_file(pid: u32, addresses: &Range<u64>) -> PathBuf {
    format!("/proc/{pid}/map_files/{:x}-{:x}", addresses.start, addresses.end).into()
}

/// A path that leads to what a descriptor has open.
pub fn descriptor(tid: u32, descriptor: i32) -> PathBuf {
    format!("/proc/{tid}/fd/{descriptor}").into()
}

/// The same for every descriptor of a process.
pub fn descriptors(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().map(|it| it.path())
}

/// The text of `fdinfo`. It is empty if the descriptor is closed.
pub fn descriptor_info(tid: u32, descriptor: i32) -> String {
    fs::read_to_string(format!("/proc/{tid}/fdinfo/{descriptor}")).unwrap_or_default()
}

pub fn working_folder(tid: u32) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/{tid}/cwd"))
}

/// Whether a link such as `root` or `ns/mnt` leads elsewhere for a process than for us. Root in a
/// container may be refused these links for a process of another user, and they then count as ours.
pub fn differs_from_ours(pid: u32, link: &str) -> bool {
    let identity = |path: String| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    identity(format!("/proc/{pid}/{link}"))
        .is_some_and(|theirs| Some(theirs) != identity(format!("/proc/self/{link}")))
}

/// An open file stays with one image of its process, whoever has the pid later.
pub fn memory(pid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/mem"))
}

pub fn writable_memory(pid: u32) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

/// It is root for a process that is not dumpable, whichever user that runs as.
pub fn memory_owner(pid: u32) -> io::Result<u32> {
    Ok(fs::metadata(format!("/proc/{pid}/mem"))?.uid())
}

pub fn auxiliary_vector(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/auxv")).ok()
}

/// The tables of the TCP sockets in a process's network namespace, for IPv4 and IPv6.
pub fn tcp_tables(pid: u32) -> impl Iterator<Item = File> {
    ["tcp", "tcp6"].into_iter().flat_map(move |name| File::open(format!("/proc/{pid}/net/{name}")))
}

pub fn kernel_symbols() -> Option<String> {
    fs::read_to_string("/proc/kallsyms").ok()
}

/// Whether a process exists, and has a thread that has not exited.
pub fn is_running(pid: u32) -> bool {
    Stat::of(pid, pid).is_some_and(|stat| !b"ZX".contains(&stat.state) || stat.threads > 1)
}

/// How long ago a process began.
pub fn age(pid: u32) -> Option<Duration> {
    let now = Duration::from(nix::time::ClockId::CLOCK_BOOTTIME.now().ok()?);
    Some(now.saturating_sub(Duration::from_nanos(Stat::of(pid, pid)?.started)))
}

/// Empty if the thread has ended.
pub fn thread_name(pid: u32, tid: u32) -> String {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii_end()).into_owned()
}

/// The words of a command, each ended by a zero. It is empty if the process has ended.
pub fn whole_command_line(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

/// As much of [`whole_command_line`] as a recording keeps.
pub fn command_line(pid: u32) -> Vec<u8> {
    let mut line = whole_command_line(pid);
    line.truncate(stackglass_ring::MAX_COMMAND);
    line
}

/// A process that has set its own title leaves the rest of its line as zeros or spaces.
pub fn command_words(line: &[u8]) -> Vec<String> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_end_matches(['\0', ' ']);
    line.split('\0').filter(|_| !line.is_empty()).map(String::from).collect()
}

/// The living descendants of `roots`, each after its parent. This process and its own are left out.
pub fn descendants(roots: &[u32]) -> Vec<u32> {
    let mut children = rustc_hash::FxHashMap::<u32, Vec<u32>>::default();
    for pid in processes().filter(|&pid| pid != std::process::id() && !roots.contains(&pid)) {
        if let Some(stat) = Stat::of(pid, pid) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let (mut found, mut next) = (roots.to_vec(), 0);
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found.drain(roots.len()..).filter(|&pid| is_running(pid)).collect()
}

pub fn threads(pid: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_other_fields() {
        let numbers: String = (4..=52).map(|number| format!(" {number}")).collect();
        let stat = Stat::parse(format!("7 (a) R 1 (b) S{numbers}\n").as_bytes()).unwrap();
        let Stat { state, parent, threads, stack_start, core, children_cpu, started } = stat;
        assert_eq!((children_cpu, started), (330_000_000, 220_000_000));
        assert_eq!((state, parent, threads, stack_start, core), (b'S', 4, 20, 28, 39));
    }
}
