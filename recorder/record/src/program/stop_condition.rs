//! Decides when a recording is over, and with what exit status.

use std::time::{Duration, Instant};

use stackglass_analysis::model::{Warning, WarningKind};

use super::command::{Exit, RunningCommand};
use super::signals::{self, ENDING, SignalSet};
use crate::procfs::is_running;

/// A command that takes longer than this to end when asked may be killed next, and the recorder too.
const GRACE: Duration = Duration::from_secs(3);
/// Children that outlive the command are recorded while they are busy, at most for this long.
const LINGER: Duration = Duration::from_secs(5);
const QUIET: Duration = Duration::from_millis(300);

pub struct StopCondition {
    /// The process that was started or named.
    pub pid: u32,
    /// The others that were named and still run.
    pub others: Vec<u32>,
    command: Option<RunningCommand>,
    /// The signals that are the command's.
    passed_on: SignalSet,
    duration: Option<Duration>,
    began: Instant,
    /// When to write the profile so far, if the command is still running then.
    early_save: Option<Instant>,
    last_interrupt: Option<Instant>,
    ended: Option<Instant>,
    /// The number of samples, and when it last grew.
    activity: (u64, Instant),
    is_stopped: bool,
}

impl StopCondition {
    pub fn new(
        pid: u32,
        command: Option<RunningCommand>,
        passed_on: SignalSet,
        duration: Option<Duration>,
    ) -> Self {
        let now = Instant::now();
        Self {
            pid,
            others: Vec::new(),
            command,
            passed_on,
            duration,
            began: now,
            early_save: None,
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
        let received = match self.command.as_mut().filter(|_| self.ended.is_none()) {
            Some(command) => command.pass_signals_on(self.passed_on),
            None => signals::take(ENDING),
        };
        if received.meets(ENDING) {
            self.on_interrupt(received);
        }
        let has_ended = match &mut self.command {
            Some(command) => command.poll().is_some(),
            None => {
                self.others.retain(|&pid| is_running(pid));
                !is_running(self.pid) && self.others.is_empty()
            }
        };
        if has_ended && self.ended.is_none() {
            self.ended = Some(Instant::now());
            self.activity.1 = Instant::now();
        }
        self.ended.is_some()
    }

    fn on_interrupt(&mut self, received: SignalSet) {
        let now = Instant::now();
        let is_repeated = self
            .last_interrupt
            .replace(now)
            .is_some_and(|last| now - last < Duration::from_secs(1));
        if self.command.is_none() || self.ended.is_some() {
            self.stop();
        } else if is_repeated {
            self.early_save = Some(now);
        } else if !received.has(libc::SIGINT) {
            // A shell or a debugger takes Ctrl-C and goes on, so one alone means nothing.
            self.early_save.get_or_insert(now + GRACE);
        }
    }

    /// How the command ended, once [`poll`](Self::poll) has found that it has.
    pub fn exit(&mut self) -> Option<Exit> {
        self.command.as_mut().filter(|_| self.ended.is_some())?.poll()
    }

    /// True once, when the command has been asked to end and is slow to.
    pub fn wants_early_save(&mut self) -> bool {
        self.ended.is_none() && self.early_save.take_if(|due| Instant::now() >= *due).is_some()
    }

    fn is_time_up(&self) -> bool {
        self.duration.is_some_and(|duration| self.began.elapsed() >= duration)
    }

    /// `ticks` counts the samples so far. `has_survivors` tells whether other recorded processes run.
    pub fn is_over(&mut self, ticks: u64, has_survivors: impl FnOnce() -> bool) -> bool {
        let now = Instant::now();
        if ticks != self.activity.0 {
            self.activity = (ticks, now);
        }
        let lingers = |ended| {
            let was_interrupted = self.last_interrupt.is_some_and(|last| ended - last < GRACE);
            let is_busy = now - self.activity.1 < QUIET && now - ended < LINGER;
            !was_interrupted && (self.duration.is_some() || is_busy) && has_survivors()
        };
        self.is_stopped || self.is_time_up() || self.ended.is_some_and(|ended| !lingers(ended))
    }

    /// A command that is still running when its time is up is terminated, which the warning says.
    pub fn conclude(&mut self) -> (Exit, Option<Warning>) {
        let duration = self.duration.filter(|_| self.is_time_up());
        let Some(command) = &mut self.command else { return Default::default() };
        let (None, Some(duration)) = (command.poll(), duration) else {
            return (command.poll().unwrap_or_default(), None);
        };
        command.signal(libc::SIGTERM);
        let start = Instant::now();
        while command.poll().is_none() && start.elapsed() < GRACE {
            signals::sleep(GRACE / 30);
        }
        let outcome = match command.poll() {
            Some(_) => "it was ended with SIGTERM before it had finished".into(),
            None => format!("it was sent SIGTERM. It is still running, as process {}", self.pid),
        };
        let duration = humantime::format_duration(duration);
        let warning = Warning {
            kind: WarningKind::Other,
            text: format!(
                "The command was still running after --duration {duration}, so {outcome}."
            ),
            remedy: "To let a program run on, start it yourself and record it with --pid.".into(),
        };
        (Exit::default(), Some(warning))
    }
}
