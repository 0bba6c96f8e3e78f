//! Looks at blocked threads from outside, so that none is ever woken or interrupted.

use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use stackglass_analysis::model::STOPPED;

use crate::event::{Blocked, Event, EventSink, RawStack, Sampler, SpaceId, StackStart, ThreadRef};
use crate::io::target::Targets;
use crate::io::{memory, syscalls};
use crate::now;
use crate::procfs::{self, SchedStat, Stat, thread_name};
use crate::unwind::{Copied, Memory};

/// A stack that leads nowhere has the map read again once in this many nanoseconds.
const REREAD_AFTER: u64 = 20_000_000;

#[derive(Default)]
pub struct BlockedPoller {
    targets: Targets,
    stack: Vec<u8>,
    /// When the first thread is to be looked at again.
    pub due: u64,
}

impl BlockedPoller {
    /// Looks at the threads that are due, `period` nanoseconds apart.
    pub fn look(&mut self, period: u64, sink: &mut dyn EventSink) {
        /// Up to this many threads are looked at in every period. With more, idle ones get a rest.
        const FEW_THREADS: u64 = 16;
        let watched = sink.watched_threads();
        let longest_rest = watched.len() as u64 / FEW_THREADS * period;
        let time = now();
        self.due = if watched.is_empty() { time } else { u64::MAX };
        for thread in watched {
            let Some(watch) = sink.watch(thread) else { continue };
            match (watch.due <= time).then(|| watch.clocks()).flatten() {
                Some(clocks) if watch.blocked != Some(clocks) => {
                    (watch.blocked, watch.active, self.due) = (None, time, time);
                    self.look_closely(thread, clocks, sink);
                }
                Some(_) => {
                    // At common moments, so that the recorder can sleep in between.
                    let rest = ((time - watch.active) / 2).min(longest_rest);
                    watch.due = time.next_multiple_of(rest.next_power_of_two());
                    self.due = self.due.min(watch.due);
                    sink.take(Event::StillBlocked { thread, time });
                }
                None => self.due = self.due.min(watch.due),
            }
        }
    }

    fn look_closely(
        &mut self,
        thread: ThreadRef,
        clocks: SchedStat,
        sink: &mut dyn EventSink,
    ) -> Option<()> {
        let ThreadRef { pid, tid, .. } = thread;
        let watch = sink.watch(thread)?;
        watch.is_held = watch.is_held
            && *watch.held_at.get_or_insert(clocks) == clocks
            && Stat::of(pid, tid).is_some_and(|stat| stat.state == b't');
        let is_held = watch.is_held;
        let mut line = [0; 256];
        let file = procfs::system_call_file(pid, tid);
        match file.and_then(|file| file.read_at(&mut line, 0)) {
            Ok(length) => {
                let call = Call::parse(str::from_utf8(&line[..length]).ok()?)?;
                let state = Stat::of(pid, tid)?.state;
                if b"tSD".contains(&state) {
                    let is_own_wait = state != b't' || is_held;
                    sink.take(Event::OffCore { thread, time: now(), is_own_wait });
                }
                let name = if is_held { STOPPED.into() } else { self.name(thread, &call, state)? };
                self.stack.clear();
                let bytes = &mut self.stack;
                let stack = Some(RawStack {
                    space: SpaceId { pid, sampler: Sampler::Agent },
                    epoch: None,
                    start: StackStart::Blocked { ip: call.ip, sp: call.sp },
                    memory: &mut Remote { tid, start: call.sp, bytes, is_whole: false },
                    refresh: &|space| space.look_for_new_code(tid, now() - REREAD_AFTER, false),
                });
                let call = (call.number >= 0).then_some((call.number, call.arguments));
                sink.take(Event::Blocked(Blocked { thread, clocks, stack, call, name }));
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let name = match Stat::of(pid, tid)?.state {
                    b'S' | b'D' => "[blocked]".into(),
                    b'T' => STOPPED.into(),
                    _ => return None,
                };
                warn_of_refusal(sink);
                sink.take(Event::Blocked(Blocked {
                    thread,
                    clocks,
                    stack: None,
                    call: None,
                    name,
                }));
            }
            Err(_) => return None,
        }
        // A thread may name itself at any time, and one that only waits is never sampled.
        let watch = sink.watch(thread).filter(|watch| watch.blocked.is_some())?;
        watch.waits = watch.waits.wrapping_add(1);
        if watch.waits.is_power_of_two() {
            let name = Some(thread_name(pid, tid)).filter(|name| !name.is_empty())?;
            sink.take(Event::ThreadNamed { thread, name: &name });
        }
        Some(())
    }

    fn name(&mut self, thread: ThreadRef, call: &Call, state: u8) -> Option<String> {
        // A thread that was stopped inside a system call still shows that call.
        match state {
            b'T' => return Some(STOPPED.into()),
            // The tracer's stop is no wait of the thread's.
            b't' => return None,
            _ if call.number >= 0 => {}
            b'D' | b'S' if is_frozen(thread) => return Some(STOPPED.into()),
            b'D' | b'S' => return Some("[page fault]".into()),
            _ => return None,
        }
        let target = self.targets.of_call(thread.pid, thread.tid, call.number, &call.arguments);
        let name = syscalls::name(call.number);
        Some(target.map_or_else(|| format!("[{name}]"), |target| format!("[{name}] {target}")))
    }
}

fn warn_of_refusal(sink: &mut dyn EventSink) {
    let remedy = match nix::unistd::geteuid().is_root() {
        true => {
            "Even root needs CAP_SYS_PTRACE for that: in a container, add `--cap-add SYS_PTRACE`. A security module can also refuse."
        }
        false => {
            "Run as root. A process that changes its user, or leaves its parent under kernel.yama.ptrace_scope=1, is closed to others."
        }
    };
    sink.warn(
        "The system does not let the recorder look at some blocked threads, so their waits have no stacks.",
        remedy,
    );
}

/// Whether a cgroup's freezer holds the thread, as after `docker pause`.
fn is_frozen(ThreadRef { pid, tid, .. }: ThreadRef) -> bool {
    let function = crate::procfs::waiting_function(pid, tid);
    let of_freezer = ["do_freezer_trap", "get_signal", "__refrigerator"];
    function.is_some_and(|function| of_freezer.contains(&&*function))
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
