//! Looks at blocked threads from outside, so that none is ever woken or interrupted.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use stackglass_analysis::model::{CUT_STACK, FunctionKind, STOPPED};

use super::io::target::Targets;
use super::io::{memory, syscalls};
use super::ledger::Wait;
use super::now;
use super::procfs::{SchedStat, Stat, may_keep, thread_file, thread_name};
use super::recording::{KNOWN, Recording, Source, ThreadKey};
use super::stacks::Frame;
use super::unwind::{Copied, Memory, State};

pub struct Watch {
    ids: (u32, u32),
    /// Kept open where there are descriptors enough.
    schedstat: Option<File>,
    /// As they were when the thread was last found blocked, unless it has run since.
    blocked: Option<SchedStat>,
    /// When it last ran, and when to look again.
    active: u64,
    due: u64,
    waits: u32,
    /// The tracer has said that a signal stopped it. Its state cannot tell that from the brief
    /// stops for a sample or a call.
    is_held: bool,
    /// Its clocks in that stop, which is over once they move.
    held_at: Option<SchedStat>,
}

impl Watch {
    pub fn new(pid: u32, tid: u32) -> Self {
        let schedstat = thread_file(pid, tid, "schedstat").filter(may_keep);
        Self {
            ids: (pid, tid),
            schedstat,
            blocked: None,
            active: 0,
            due: 0,
            waits: 0,
            is_held: false,
            held_at: None,
        }
    }

    pub fn clocks(&self) -> Option<SchedStat> {
        self.schedstat
            .as_ref()
            .map_or_else(|| SchedStat::of(self.ids.0, self.ids.1), SchedStat::read)
    }

    pub fn last_cpu(&self) -> Option<u64> {
        self.blocked.map(|clocks| clocks.cpu)
    }

    /// The tracer holds the thread until its process is continued.
    pub fn note_stop(&mut self) {
        (self.is_held, self.held_at) = (true, None);
        self.wake();
    }

    /// Has the next look be a thorough one, and soon.
    pub fn wake(&mut self) {
        (self.blocked, self.due) = (None, 0);
    }
}

/// A thread that has newly been found blocked.
pub struct Sighting {
    pub source: Source,
    pub time: u64,
    clocks: SchedStat,
    stack: super::Node,
    name: String,
}

#[derive(Default)]
pub struct Watcher {
    targets: Targets,
    stack: Vec<u8>,
    /// When the first thread is to be looked at again.
    pub due: u64,
}

impl Watcher {
    /// Looks at the threads that are due.
    pub fn look(&mut self, recording: &mut Recording) -> Vec<Sighting> {
        /// Up to this many threads are looked at in every period. With more, idle ones get a rest.
        const FEW_THREADS: u64 = 16;
        let mut watched = std::mem::take(&mut recording.watched);
        watched.retain(|&key| recording.get(key).watch.is_some());
        let longest_rest = watched.len() as u64 / FEW_THREADS * recording.period;
        let time = now();
        let mut sightings = Vec::new();
        self.due = if watched.is_empty() { time } else { u64::MAX };
        for &key in &watched {
            let thread = recording.get(key);
            let Some(watch) = &mut thread.watch else { continue };
            match (watch.due <= time).then(|| watch.clocks()).flatten() {
                Some(clocks) if watch.blocked != Some(clocks) => {
                    (watch.blocked, watch.active, self.due) = (None, time, time);
                    sightings.extend(self.look_closely(recording, key, clocks));
                    continue;
                }
                Some(_) => {
                    // On a common beat, so that the recorder can sleep in between.
                    let rest = ((time - watch.active) / 2).min(longest_rest);
                    watch.due = time.next_multiple_of(rest.next_power_of_two());
                    thread.ledger.still_blocked(time);
                }
                None => {}
            }
            self.due = self.due.min(watch.due);
        }
        recording.watched = watched;
        sightings
    }

    fn look_closely(
        &mut self,
        recording: &mut Recording,
        key: ThreadKey,
        clocks: SchedStat,
    ) -> Option<Sighting> {
        let source =
            Source { pid: recording.get(key).pid, tid: recording.get(key).tid, thread: key };
        let Source { pid, tid, .. } = source;
        let watch = recording.get(key).watch.as_mut()?;
        watch.is_held = watch.is_held
            && *watch.held_at.get_or_insert(clocks) == clocks
            && Stat::of(pid, tid).is_some_and(|stat| stat.state == b't');
        let is_held = watch.is_held;
        let mut line = [0; 256];
        let file = File::open(format!("/proc/{pid}/task/{tid}/syscall"));
        let (stack, name) = match file.and_then(|file| file.read_at(&mut line, 0)) {
            Ok(length) => {
                let call = Call::parse(str::from_utf8(&line[..length]).ok()?)?;
                let state = Stat::of(pid, tid)?.state;
                if b"tSD".contains(&state) {
                    recording.get(key).ledger.note_look(now(), state != b't' || is_held);
                }
                let name = if is_held { STOPPED.into() } else { self.name(source, &call, state)? };
                self.stack.clear();
                let mut memory =
                    Remote { tid, start: call.sp, bytes: &mut self.stack, is_whole: false };
                (
                    recording
                        .unwind_now(pid, tid, State::at(call.ip, call.sp), None, &mut memory)
                        .node,
                    name,
                )
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let name = match Stat::of(pid, tid)?.state {
                    b'S' | b'D' => "[blocked]",
                    b'T' => STOPPED,
                    _ => return None,
                };
                let remedy = match nix::unistd::geteuid().is_root() {
                    true => {
                        "Even root needs CAP_SYS_PTRACE for that: in a container, add `--cap-add SYS_PTRACE`. A security module can also refuse."
                    }
                    false => {
                        "Run as root. A process that changes its user, or leaves its parent under kernel.yama.ptrace_scope=1, is closed to others."
                    }
                };
                recording.warn(
                    "The system does not let the recorder look at some blocked threads, so their waits have no stacks.",
                    remedy,
                );
                (recording.stacks.push_label(None, CUT_STACK, FunctionKind::Runtime), name.into())
            }
            Err(_) => return None,
        };
        // What was read is only worth something if the thread has not run meanwhile.
        let (time, thread) = (now(), recording.get(key));
        let watch = thread.watch.as_mut().filter(|watch| watch.clocks() == Some(clocks))?;
        (watch.blocked, watch.waits) = (Some(clocks), watch.waits.wrapping_add(1));
        if watch.waits.is_power_of_two() {
            thread.name = Some(thread_name(pid, tid)).filter(|name| !name.is_empty())?;
        }
        Some(Sighting { source, time, clocks, stack, name })
    }

    fn name(&mut self, source: Source, call: &Call, state: u8) -> Option<String> {
        // A thread that was stopped inside a system call still shows that call.
        match state {
            b'T' => return Some(STOPPED.into()),
            // The tracer's stop is no wait of the thread's.
            b't' => return None,
            _ if call.number >= 0 => {}
            b'D' | b'S' if is_frozen(source) => return Some(STOPPED.into()),
            b'D' | b'S' => return Some("[page fault]".into()),
            _ => return None,
        }
        let target = self.targets.of_call(source.pid, source.tid, call.number, &call.arguments);
        let name = syscalls::name(call.number);
        Some(target.map_or_else(|| format!("[{name}]"), |target| format!("[{name}] {target}")))
    }
}

/// Whether a cgroup's freezer holds the thread, as after `docker pause`.
fn is_frozen(Source { pid, tid, .. }: Source) -> bool {
    let function = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/wchan"));
    let of_freezer = ["do_freezer_trap", "get_signal", "__refrigerator"];
    function.is_ok_and(|function| of_freezer.contains(&function.trim()))
}

impl Sighting {
    pub fn is_stopped(&self) -> bool {
        self.name == STOPPED
    }

    /// `guest` is the thread's interpreter stack.
    pub fn keep(self, recording: &mut Recording, guest: Option<u32>) {
        let stacks = &mut recording.stacks;
        let stack =
            guest.map_or(self.stack, |guest| stacks.push(Some(self.stack), Frame::Guest(guest)));
        let wait =
            Wait { stack, leaf: stacks.push_label(Some(stack), &self.name, FunctionKind::Wait) };
        let ledger = &mut recording.threads.get_mut(&self.source.thread).expect(KNOWN).ledger;
        ledger.block(stacks, self.time, self.clocks.cpu, self.clocks.delay, wait);
    }
}

impl Recording {
    /// Brings the rows of the threads that are blocked, or were when last seen, up to now.
    pub(super) fn flush_waits(&mut self) {
        let time = now();
        for key in &self.watched {
            let thread = self.threads.get_mut(key).expect(KNOWN);
            if let Some(clocks) = thread.watch.as_ref().and_then(|watch| watch.blocked) {
                thread.ledger.flush_wait(&mut self.stacks, time, clocks.cpu, clocks.delay);
            } else if thread.ledger.has_open_wait()
                && let Some(clocks) = thread.watch.as_ref().and_then(Watch::clocks)
            {
                thread.ledger.close(&mut self.stacks, time, clocks.cpu, None, Some(clocks.delay));
            }
        }
    }

    pub(super) fn set_paused(&mut self, is_paused: bool) {
        self.flush_waits();
        self.is_paused = is_paused;
        self.pauses.note(is_paused, now());
        for key in &self.watched {
            let thread = self.threads.get_mut(key).expect(KNOWN);
            thread.ledger.stop_wall();
            if let Some(watch) = thread.watch.as_mut().filter(|_| !is_paused)
                && let Some(clocks) = watch.clocks()
            {
                watch.wake();
                thread.ledger.skip_to(clocks.cpu);
                thread.ledger.start_wall(now(), clocks.delay);
            }
        }
    }
}

/// A line of `/proc/PID/task/TID/syscall`. The number is negative outside a system call.
struct Call {
    number: i64,
    arguments: [u64; 6],
    sp: u64,
    ip: u64,
}

impl Call {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let values: Vec<_> = words
            .filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
            .collect();
        let (arguments, &[sp, ip]) = values.split_last_chunk()?;
        (sp != 0).then(|| Self {
            number,
            arguments: arguments.try_into().unwrap_or_default(),
            sp,
            ip,
        })
    }
}

/// Another process's stack, read as far as the walk gets.
struct Remote<'a> {
    tid: u32,
    start: u64,
    bytes: &'a mut Vec<u8>,
    is_whole: bool,
}

impl Memory for Remote<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        const CHUNK: usize = 8 << 10;
        let known = self.bytes.len();
        let offset = address.wrapping_sub(self.start) as usize;
        // A huge frame or another stack: copying all that lies between would cost more.
        if offset > known + 8 * CHUNK {
            return memory::word(self.tid, address);
        }
        if offset + 8 > known && !self.is_whole {
            self.bytes.resize(offset + CHUNK, 0);
            let read = memory::read(self.tid, self.start + known as u64, &mut self.bytes[known..]);
            self.is_whole = known + read < self.bytes.len();
            self.bytes.truncate(known + read);
        }
        Copied(self.start, self.bytes).word(address).or_else(|| memory::word(self.tid, address))
    }
}
