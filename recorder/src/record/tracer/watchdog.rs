//! Lets processes go on that a killed tracer has left stopped.
//!
//! The tracer samples with SIGSTOP, which it swallows. If it is killed while one is on its way, the
//! kernel delivers that one. The watchdog is a process that waits for this, since the recorder may
//! have been killed as well.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::record::procfs::{Stat, thread_file};

pub const NAME: &str = "glass-watchdog";
/// How long after the tracer's death a stop may still be the tracer's.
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
    command.arg0(NAME).stdin(Stdio::piped()).stdout(Stdio::null());
    let pipe = command.spawn().ok()?.stdin?;
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).ok()?;
    Some(pipe)
}

/// The watchdog's own process.
pub fn serve() {
    const LOOKS: u32 = 125;
    let _ = std::fs::write("/proc/self/comm", NAME);
    // The tracer ends when it has no tracees and no children left, so this must not be its child.
    let _ = nix::unistd::daemon(true, true);
    // An open `stat` file stays with its process, so no other is ever signalled.
    let (mut watched, mut message) = (FxHashMap::<i32, File>::default(), [0; 4]);
    while io::stdin().read_exact(&mut message).is_ok() {
        match i32::from_ne_bytes(message) {
            pid @ 1.. => {
                watched.extend(thread_file(pid as u32, pid as u32, "stat").map(|it| (pid, it)))
            }
            negative => _ = watched.remove(&-negative),
        }
    }
    for _ in 0..LOOKS {
        watched.retain(|&pid, stat| match Stat::read(stat) {
            Some(stat) if stat.state == b'T' => kill(Pid::from_raw(pid), Signal::SIGCONT).is_err(),
            stat => stat.is_some(),
        });
        if watched.is_empty() {
            return;
        }
        std::thread::sleep(WATCHES_FOR / LOOKS);
    }
}
