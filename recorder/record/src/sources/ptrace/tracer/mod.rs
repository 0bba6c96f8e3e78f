//! Follows a program with ptrace: for `--io`, for `--pid`, and for images that the agent cannot
//! be loaded into. Where there are no perf events, it also chooses when the agents take samples.
//!
//! The tracer is a process of its own. It answers each stop at once, whatever the recorder is
//! doing, and it stays behind to serve the seccomp filter of `--io`, whose calls would fail
//! without a tracer. This file is the recorder's end.

pub mod agent_libraries;
mod beat;
mod calls;
mod clock;
mod filter;
mod maps;
mod privileged;
mod process;
mod ptrace;
mod stack;
mod stops;
mod syscall_restart;
mod tracees;
mod visits;
mod watchdog;
mod wire;

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::now;
use crate::procfs::{Stat, Status};
pub use process::serve_if_asked;
pub use watchdog::WATCHES_FOR;
pub use wire::Event;
use wire::{Receiver, Request};

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub io: bool,
    /// See [`agent_libraries`].
    pub agent_needs_libraries: bool,
    /// Interpreters' stacks are read too.
    pub runtimes: bool,
    /// The processes that a tracee starts are traced too.
    pub follows_children: bool,
    /// Nanoseconds of CPU time between samples.
    pub interval: u64,
    /// The path of the agents' shared memory, if they are to be sampled on the beat.
    pub beat_ring_path: Option<String>,
}

pub struct Tracer {
    pid: u32,
    io: bool,
    control: Arc<UnixStream>,
    events: Receiver,
}

impl Tracer {
    pub fn start(settings: &Settings) -> Result<Self> {
        let (control, their_control) = UnixStream::pair()?;
        control.set_read_timeout(Some(Duration::from_millis(20)))?;
        let (events, their_events) = io::pipe()?;
        let child = Command::new("/proc/self/exe")
            .arg0(process::NAME)
            .arg(serde_json::to_string(settings)?)
            // Not yet a session: the scheduler groups those apart, which slows each stop.
            .process_group(0)
            .current_dir("/")
            .stdin(OwnedFd::from(their_control))
            .stdout(their_events)
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the tracer")?;
        let events = Receiver::new(events);
        Ok(Self { pid: child.id(), io: settings.io, control: control.into(), events })
    }

    /// Has `command` traced from its first instruction. Add any other `pre_exec` hook first.
    pub fn prepare(&self, command: &mut Command) {
        let (tracer, control) = (self.pid, Arc::clone(&self.control));
        let filter = self.io.then(filter::Filter::new);
        let hook = move || {
            // Yama lets only ancestors trace, unless the tracee names another process.
            // SAFETY: the call takes no pointer.
            unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(tracer)) };
            Request::Launch(std::process::id()).ask(&control, || ())?;
            filter.as_ref().map_or(Ok(()), filter::Filter::install)
        };
        // SAFETY: the hook only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(hook) };
    }

    /// Traces every thread of a process and its future children. The tracer samples its present
    /// image, and after an exec wherever no agent is preloaded.
    pub fn attach(&mut self, pid: u32) -> Result<()> {
        self.ask(pid, &Request::Attach(pid))
    }

    /// Traces the next process that this thread starts, from its birth.
    pub fn await_child(&mut self, pid: u32, tid: u32) -> Result<()> {
        self.ask(pid, &Request::AwaitChild { pid, tid })
    }

    fn ask(&self, pid: u32, request: &Request) -> Result<()> {
        (request.ask(&self.control, || self.keep_running()))
            .map_err(|error| anyhow!("cannot trace process {pid}: {}", refusal(pid, &error)))
    }

    /// Hands over the events that have arrived, without waiting. Returns false if the tracer has died.
    pub fn drain(&mut self, visit: impl FnMut(Event)) -> bool {
        self.events.drain(visit)
    }

    /// A tracer that somebody has stopped would hold the program at its next stop.
    pub fn keep_running(&self) {
        let is_stopped = |stat: Stat| stat.state == b'T' && stat.parent == std::process::id();
        if Stat::of(self.pid, self.pid).is_some_and(is_stopped) {
            let _ = kill(Pid::from_raw(self.pid as i32), Signal::SIGCONT);
        }
    }

    /// Ends the tracing, and hands over the last events.
    pub fn finish(&mut self, visit: impl FnMut(Event)) {
        self.keep_running();
        let _ = self.control.shutdown(Shutdown::Both);
        self.events.drain_to_end(visit);
    }
}

/// Why the system refused to let `pid` be traced, and what to do about it.
pub fn refusal(pid: u32, error: &io::Error) -> String {
    let Some(status) = Status::of(pid) else {
        return "there is no such process. `ps` lists the running ones".into();
    };
    let scope = crate::procfs::kernel_setting("yama/ptrace_scope").unwrap_or(0);
    let user = nix::unistd::geteuid();
    let owner = crate::procfs::memory_owner(pid);
    match (status.number("TracerPid"), scope) {
        _ if error.raw_os_error() == Some(libc::ENOEXEC) => "it is a 32-bit program".into(),
        _ if error.raw_os_error() != Some(libc::EPERM) => error.to_string(),
        (Some(tracer @ 1..), _) => {
            format!("process {tracer} is already tracing it. Detach that debugger or tracer first")
        }
        (_, 3) => "kernel.yama.ptrace_scope is 3, which forbids tracing until a reboot".into(),
        _ if !user.is_root() && owner.is_ok_and(|owner| owner != user.as_raw()) => {
            "it belongs to another user, or is setuid. Run stackglass with sudo".into()
        }
        (_, 1 | 2) if !user.is_root() => format!(
            "kernel.yama.ptrace_scope is {scope}. \
             Run stackglass with sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => "a seccomp filter or security module refuses ptrace. \
              In a container, add the capability SYS_PTRACE"
            .into(),
    }
}
