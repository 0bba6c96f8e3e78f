//! The command that `record` started: passes signals on to it, and waits for it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libc::c_int;
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, getpgid, getpgrp};
use stackglass_analysis::model;

use super::inherited;
use super::signals::{self, SignalSet};
use crate::procfs::Status;

/// How a command ended.
#[derive(Clone, Copy, Default)]
pub struct Exit {
    /// As a shell reports it: 128+N after signal N.
    pub status: u8,
    /// It died of a SIGINT that its whole process group got, as from Ctrl-C.
    pub is_interrupted: bool,
    /// Its CPU time, with that of the children that it waited for.
    pub cpu: Duration,
    /// `None` if there was no command, or the recorder ended it.
    pub own_end: Option<model::Exit>,
}

impl Exit {
    /// Ends this process as Ctrl-C ended the command. A shell takes any other end to mean that the
    /// command dealt with the signal, and goes on with its script.
    pub fn repeat_interrupt(self) {
        if self.is_interrupted {
            signals::set_action(libc::SIGINT, libc::SIG_DFL);
            let _ = nix::sys::signal::raise(nix::sys::signal::SIGINT);
        }
    }
}

pub struct RunningCommand {
    pub pid: u32,
    exit: Option<Exit>,
    witness: Option<GroupWitness>,
    group_was_interrupted: bool,
}

impl RunningCommand {
    /// Has `spawn` start the command, with the signal actions and streams that we were started with.
    pub fn start<E: From<io::Error>>(
        command: &mut Command,
        spawn: impl FnOnce(&mut Command) -> Result<Child, E>,
    ) -> Result<Self, E> {
        signals::listen(true)?;
        inherited::pass_on(command);
        let pid = spawn(command)?.id();
        Ok(Self { pid, exit: None, witness: GroupWitness::start(), group_was_interrupted: false })
    }

    /// Gives the command those of `wanted` that have come for it to us alone. Returns all that came.
    pub fn pass_signals_on(&mut self, wanted: SignalSet) -> SignalSet {
        let received = signals::take(wanted);
        if received == SignalSet::default() {
            return received;
        }
        let from_kernel = signals::take_from_kernel(received);
        let to_group = match &mut self.witness {
            Some(witness) => witness.take(),
            // A terminal signals its whole foreground group, but a hang-up only the leader.
            None => SignalSet(from_kernel.0 & !SignalSet::of(&[libc::SIGHUP]).0),
        };
        let received = SignalSet(received.0 | signals::take(SignalSet(to_group.0 & wanted.0)).0);
        self.group_was_interrupted |= to_group.has(libc::SIGINT);
        let is_in_group = getpgid(Some(Pid::from_raw(self.pid as i32))) == Ok(getpgrp());
        for signal in received.iter().filter(|&signal| !(is_in_group && to_group.has(signal))) {
            self.signal(signal);
        }
        received
    }

    /// Passes every signal on until the command has ended, and calls `meanwhile` every few milliseconds.
    pub fn wait(&mut self, mut meanwhile: impl FnMut()) -> Exit {
        loop {
            self.pass_signals_on(signals::ANY);
            if let Some(exit) = self.poll() {
                signals::release();
                return exit;
            }
            meanwhile();
            signals::sleep(Duration::from_millis(10));
        }
    }

    pub fn signal(&self, signal: c_int) {
        // Once it has been waited for, its id may be another process's.
        if self.exit.is_none() {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(self.pid as i32, signal) };
        }
    }

    /// How it ended, if it has. This also waits for every other child that has ended: as a
    /// container's first process, the recorder is the parent of all orphans.
    pub fn poll(&mut self) -> Option<Exit> {
        // SAFETY: zeros are a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        let length =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        // SAFETY: both are valid for a write.
        while let pid @ 1.. = unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage) } {
            if pid as u32 == self.pid && self.exit.is_none() {
                let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
                let end = match signal {
                    Some(signal) => model::Exit::Signal(signal as u8),
                    None => model::Exit::Status(libc::WEXITSTATUS(status) as u8),
                };
                self.exit = Some(Exit {
                    status: end.status(),
                    own_end: Some(end),
                    is_interrupted: signal == Some(libc::SIGINT),
                    cpu: length(usage.ru_utime) + length(usage.ru_stime),
                });
            }
        }
        let exit = self.exit?;
        // The command can end of a signal to the group before ours has been taken.
        if exit.is_interrupted && !self.group_was_interrupted {
            let to_group = self.witness.take().map(|witness| witness.pending());
            self.group_was_interrupted = to_group.is_some_and(|it| it.has(libc::SIGINT));
        }
        Some(Exit { is_interrupted: exit.is_interrupted && self.group_was_interrupted, ..exit })
    }
}

/// A signal does not say whether it was sent to one process or to its whole group. This process in
/// our group blocks every signal, so those that are pending for it went to the group.
///
/// It runs `cat`, which ends when we do, and which nobody signals by stackglass's name.
struct GroupWitness(Child);

impl GroupWitness {
    fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().current_dir("/").stdin(Stdio::piped());
        // SAFETY: the hook makes one system call.
        unsafe { cat.pre_exec(|| Ok(SigSet::all().thread_set_mask()?)) };
        cat.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }

    fn pending(&self) -> SignalSet {
        Status::of(self.0.id()).map(|status| status.signals("ShdPnd")).unwrap_or_default()
    }

    /// The signals that the group has got since the last call.
    fn take(&mut self) -> SignalSet {
        /// A supervisor may signal the processes of a service one after another.
        const SENDER_FINISHES: Duration = Duration::from_millis(5);
        std::thread::sleep(SENDER_FINISHES);
        // Only a new process has nothing pending.
        match Self::start() {
            Some(next) => std::mem::replace(self, next).pending(),
            None => self.pending(),
        }
    }
}
