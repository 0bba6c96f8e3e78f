//! Lets processes go on that a killed tracer has left stopped.
//!
//! The tracer samples with SIGSTOP, which it swallows. If it is killed while one is on its way, the
//! kernel delivers that one. The watchdog is a process that waits for this, since the recorder may
//! have been killed as well.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::procfs::{SchedStat, Stat, Status, is_running, thread_file, threads};

pub const NAME: &str = "glass-watchdog";
/// How long after the tracer's death a stop may still be the tracer's, unless the machine is busy.
pub const WATCHES_FOR: Duration = Duration::from_millis(250);

/// The tracer's end. It sends a pid when the process may get a SIGSTOP of ours, and its negative when
/// it no longer may, or has been stopped by somebody else.
#[derive(Default)]
pub struct Watchdog {
    /// Started when it is first needed.
    pipe: Option<ChildStdin>,
    watched: FxHashSet<u32>,
}

impl Watchdog {
    pub fn watch(&mut self, pid: u32) {
        if self.watched.insert(pid) {
            self.pipe = self.pipe.take().or_else(start);
            self.send(pid as i32);
        }
    }

    pub fn release(&mut self, pid: u32) {
        if self.watched.remove(&pid) {
            self.send(-(pid as i32));
        }
    }

    /// Call before the tracer ends in good order.
    pub fn release_all(&mut self) {
        self.watched.clone().into_iter().for_each(|pid| self.release(pid));
    }

    fn send(&mut self, message: i32) {
        if let Some(pipe) = &mut self.pipe {
            let _ = pipe.write(&message.to_ne_bytes());
        }
    }
}

fn start() -> Option<ChildStdin> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).arg(std::process::id().to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::null());
    let pipe = command.spawn().ok()?.stdin?;
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).ok()?;
    Some(pipe)
}

/// The watchdog's own process.
pub fn serve() {
    const PAUSE: Duration = Duration::from_millis(2);
    /// A thread can wait for a disk or a core for long, but the watchdog does not stay for good.
    const PATIENCE: Duration = Duration::from_secs(60);
    let Some(tracer) = std::env::args().nth(1).and_then(|pid| pid.parse().ok()) else { return };
    let _ = std::fs::write("/proc/self/comm", NAME);
    // The tracer ends when it has no tracees and no children left, so this must not be its child.
    let _ = nix::unistd::daemon(true, true);
    let (mut watched, mut message) = (FxHashMap::<i32, Watched>::default(), [0; 4]);
    while io::stdin().read_exact(&mut message).is_ok() {
        match i32::from_ne_bytes(message) {
            pid @ 1.. => watched.extend(Watched::new(pid as u32).map(|it| (pid, it))),
            negative => _ = watched.remove(&-negative),
        }
    }
    let died = Instant::now();
    while !watched.is_empty() && died.elapsed() < PATIENCE {
        watched.retain(|_, process| process.look(tracer));
        std::thread::sleep(PAUSE);
    }
}

struct Watched {
    pid: u32,
    /// An open `stat` file stays with its process, so no other is ever signalled.
    stat: File,
    /// The CPU time of each thread that was ready to run when the tracer had let go of it.
    ready: FxHashMap<u32, Option<u64>>,
    /// When a stop of the tracer's could last have been on its way.
    in_danger: Option<Instant>,
}

impl Watched {
    fn new(pid: u32) -> Option<Self> {
        let stat = thread_file(pid, pid, "stat")?;
        Some(Self { pid, stat, ready: FxHashMap::default(), in_danger: None })
    }

    /// Continues the process if it is stopped. Returns whether to look again.
    fn look(&mut self, tracer: u32) -> bool {
        // A dying tracer may close the pipe well before its perf events, which go on sending.
        if is_running(tracer) {
            self.in_danger = Some(Instant::now());
        }
        let mut is_stopped = false;
        for tid in threads(self.pid) {
            is_stopped |= Stat::of(self.pid, tid).is_some_and(|stat| stat.state == b'T');
            if self.may_yet_stop(tid, tracer) {
                self.in_danger = Some(Instant::now());
            }
        }
        if Stat::read(&self.stat).is_none() {
            return false;
        }
        if is_stopped {
            let _ = kill(Pid::from_raw(self.pid as i32), Signal::SIGCONT);
        }
        self.in_danger.get_or_insert_with(Instant::now).elapsed() < WATCHES_FOR
    }

    /// A signal that the tracer was holding is no longer pending, and takes effect when the thread
    /// next runs.
    fn may_yet_stop(&mut self, tid: u32, tracer: u32) -> bool {
        let Some(status) = Status::of(tid) else { return false };
        if status.number("TracerPid") == Some(tracer) || status.is_being_stopped() {
            self.ready.remove(&tid);
            return true;
        }
        let is_ready = status.field("State").is_some_and(|state| state.starts_with('R'));
        let cpu = SchedStat::of(self.pid, tid).filter(|_| is_ready).map(|clocks| clocks.cpu);
        *self.ready.entry(tid).or_insert(cpu) == cpu && cpu.is_some()
    }
}
