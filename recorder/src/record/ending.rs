//! Decides when a recording is over, and with what exit status.

use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::interrupts::{self, Interrupt};
use super::is_running;

/// How long a command has to end after it was asked to.
const GRACE: Duration = Duration::from_secs(3);
/// Children that outlive the command are recorded while they are busy, at most for this long.
const LINGER: Duration = Duration::from_secs(5);
const QUIET: Duration = Duration::from_millis(300);

pub struct Ending {
    /// The process that was started or named.
    pub pid: u32,
    child: Option<Child>,
    status: Option<u8>,
    /// When `--duration` is up.
    deadline: Option<Instant>,
    /// When to stop waiting for the command after a signal, and that signal.
    patience: Option<(Instant, Signal)>,
    last_interrupt: Option<Instant>,
    ended: Option<Instant>,
    /// The number of samples, and when it last grew.
    activity: (u64, Instant),
    is_stopped: bool,
}

impl Ending {
    pub fn new(pid: u32, child: Option<Child>, duration: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            pid,
            child,
            status: None,
            deadline: duration.and_then(|duration| now.checked_add(duration)),
            patience: None,
            last_interrupt: None,
            ended: None,
            activity: (0, now),
            is_stopped: false,
        }
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether the process has exited. Ask before reading the rings, so that they hold all it wrote.
    pub fn poll(&mut self) -> bool {
        if let Some(interrupt) = interrupts::take() {
            self.on_interrupt(interrupt);
        }
        if self.ended.is_none() {
            let status = self.child.as_mut().and_then(|child| child.try_wait().ok()?);
            self.status =
                status.map(|it| it.code().unwrap_or(128 + it.signal().unwrap_or(0)) as u8);
            if status.is_some() || self.child.is_none() && !is_running(self.pid) {
                self.ended = Some(Instant::now());
                self.activity.1 = Instant::now();
            }
        }
        self.ended.is_some()
    }

    fn on_interrupt(&mut self, Interrupt { signal, is_from_terminal }: Interrupt) {
        let now = Instant::now();
        let is_repeated = self
            .last_interrupt
            .replace(now)
            .is_some_and(|last| now - last < Duration::from_secs(1));
        if self.child.is_none() || self.ended.is_some() {
            self.stop();
        } else if is_from_terminal && signal != Signal::SIGHUP {
            // A shell or a debugger takes Ctrl-C and goes on, so one alone does not end the recording.
            self.patience = is_repeated.then_some((now, signal));
        } else {
            self.signal(signal);
            self.patience.get_or_insert((now + GRACE, signal));
        }
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid as i32), signal).ok();
    }

    /// `ticks` counts the samples so far. `has_survivors` tells whether other recorded processes run.
    pub fn is_over(&mut self, ticks: u64, has_survivors: impl FnOnce() -> bool) -> bool {
        let now = Instant::now();
        if ticks != self.activity.0 {
            self.activity = (ticks, now);
        }
        let is_past = |limit: Option<Instant>| limit.is_some_and(|limit| now >= limit);
        let lingers = |ended| {
            let was_interrupted = self.last_interrupt.is_some_and(|last| ended - last < GRACE);
            let is_busy = now - self.activity.1 < QUIET && now - ended < LINGER;
            !was_interrupted && (self.deadline.is_some() || is_busy) && has_survivors()
        };
        self.is_stopped
            || is_past(self.deadline)
            || is_past(self.patience.map(|it| it.0))
            || self.ended.is_some_and(|ended| !lingers(ended))
    }

    /// The status to exit with. A command that is still running when its time is up is terminated.
    pub fn conclude(&mut self) -> u8 {
        let start = Instant::now();
        if self.child.is_some() && !self.poll() && self.deadline.is_some_and(|it| start >= it) {
            self.signal(Signal::SIGTERM);
            while !self.poll() && start.elapsed() < GRACE {
                interrupts::sleep(GRACE / 30);
            }
            return 0;
        }
        self.status.or(self.patience.map(|(_, signal)| 128 + signal as u8)).unwrap_or(0)
    }
}
