//! The traced processes and threads: how they join, leave and are sampled.

use std::fs;
use std::io::Read;

use nix::errno::Errno;
use rustc_hash::FxHashMap;

use super::agent_libraries::Loading;
use super::beat::{self, Beat, Moment};
use super::calls::OpenCall;
use super::clock::Clock;
use super::maps::Maps;
use super::stack::StackCopy;
use super::syscall_restart::Restart;
use super::visits::Visits;
use super::watchdog::Watchdog;
use super::wire::{Event, Loss, Sender};
use super::{Settings, now, privileged, ptrace};
use crate::arch::tracee::TraceeRegisters;
use crate::io::target::Targets;
use crate::procfs::{self, SchedStat, Stat, Status};
use crate::runtimes::traced::{Stop, TracedInterpreters};

/// About ten times what a look at one thread's CPU time takes, in nanoseconds.
const PERIOD_PER_THREAD: u64 = 40_000;
/// The beat looks at most threads only now and then, so each lengthens it by less.
const BEAT_PER_THREAD: u64 = 4_000;
/// A beat faster than this would leave the program no time between its stops.
const SHORTEST_BEAT: u64 = 200_000;

pub struct Tracees {
    pub settings: Settings,
    pub events: Sender,
    pub threads: FxHashMap<u32, Thread>,
    pub processes: FxHashMap<u32, Process>,
    pub targets: Targets,
    /// The tracees have the seccomp filter, and so need a tracer for as long as they live.
    pub filtered: bool,
    /// How the paths of the recorder's descriptors begin. The agent is preloaded from one.
    pub recorder_files: String,
    /// Where threads with an agent are sampled on the beat.
    pub visits: Option<Visits>,
    pub watchdog: Watchdog,
    beat: Beat,
    interpreters: TracedInterpreters,
    /// Without [`Settings::follows_children`], the only processes that are traced.
    named: Vec<u32>,
}

#[derive(Default)]
pub struct Thread {
    pub pid: u32,
    pub clock: Option<Clock>,
    /// The tracer has interrupted it for a sample, which its next stop gives.
    pub interrupted: bool,
    /// It is traced only until it starts a process, which is then traced instead.
    pub awaits_child: bool,
    /// It is let go at its next stop.
    pub is_leaving: bool,
    /// It has stopped since it was attached to.
    pub has_stopped: bool,
    /// Its next system call stop is the call's exit.
    pub in_call: bool,
    /// It has begun a setuid program, and is let go at that stop.
    pub starts_again: bool,
    pub call: Option<OpenCall>,
    pub restart: Option<Restart>,
}

#[derive(Default)]
pub struct Process {
    pub sampled: bool,
    is_announced: bool,
    /// It is still a copy of the recorder, looking for the command.
    pub launching: bool,
    pub maps: Maps,
    pub loading: Loading,
    pub stack_top: u64,
    /// When a thread was last woken by something that would not have woken it alone.
    pub disturbed: u64,
}

impl Tracees {
    pub fn new(settings: Settings, events: Sender, visits: Option<Visits>) -> Self {
        Self {
            settings,
            events,
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            targets: Targets::remembering(),
            filtered: false,
            visits,
            watchdog: Watchdog::default(),
            beat: Beat::default(),
            interpreters: TracedInterpreters::default(),
            named: Vec::new(),
            recorder_files: format!("/proc/{}/fd/", std::os::unix::process::parent_id()),
        }
    }

    pub fn are_recorded(&self) -> bool {
        self.events.is_open()
    }

    /// Whether the tracer's exit, which detaches it, would harm a tracee.
    pub fn need_a_tracer(&mut self) -> bool {
        self.filtered
            || self.visits.as_ref().is_some_and(Visits::are_open)
            || self.threads.iter_mut().fold(false, |needed, (&tid, thread)| {
                // A last stop makes sure that no SIGSTOP of ours is still on its way.
                if thread.clock.take().is_some_and(|clock| clock.watch.is_runnable()) {
                    thread.interrupted = ptrace::interrupt(tid);
                }
                let is_stopping =
                    || Status::of(tid).is_some_and(|status| status.is_being_stopped());
                needed
                    || thread.starts_again
                    || thread.interrupted
                    || thread.restart.is_some()
                    || is_stopping()
            })
    }

    pub fn stop_recording(&mut self) {
        let time = now();
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.report_unfinished_call(tid, time);
        }
        self.events.close();
    }

    pub fn launch(&mut self, pid: u32) -> nix::Result<()> {
        ptrace::seize(pid, self.settings.io)?;
        self.filtered = self.settings.io;
        self.processes.insert(pid, Process { launching: true, ..Process::default() });
        self.threads.insert(pid, Thread { pid, ..Thread::default() });
        Ok(())
    }

    /// Under Yama only the tracee can name its tracer, which a program without the agent never does.
    /// So the tracer attaches to its parent, and inherits the child.
    pub fn await_child(&mut self, pid: u32, tid: u32) -> nix::Result<()> {
        if !self.threads.contains_key(&tid) {
            self.finish_visit(tid);
            ptrace::seize(tid, false)?;
            self.threads.insert(tid, Thread { pid, awaits_child: true, ..Thread::default() });
        }
        Ok(())
    }

    /// A visit ends by detaching, so it has to be over before the thread is attached to for good.
    fn finish_visit(&mut self, tid: u32) {
        const PATIENCE: u64 = 100_000_000;
        let deadline = now() + PATIENCE;
        while self.visits.as_ref().is_some_and(|it| it.is_open(tid)) && now() < deadline {
            match ptrace::wait(tid as i32, libc::WNOHANG) {
                Ok(Some((tid, status))) => self.on_status(tid, status),
                _ => std::thread::sleep(std::time::Duration::from_micros(100)),
            }
        }
    }

    pub fn attach(&mut self, pid: u32) -> nix::Result<()> {
        if is_32_bit(pid) {
            return Err(Errno::ENOEXEC);
        }
        self.named.extend(Some(pid).filter(|_| !self.settings.follows_children));
        let mut refusal = Errno::ESRCH;
        // A thread that is not yet seized may start another.
        let mut found_more = true;
        while std::mem::take(&mut found_more) {
            for tid in procfs::threads(pid) {
                if self.threads.get(&tid).is_some_and(|thread| !thread.awaits_child) {
                    continue;
                }
                self.finish_visit(tid);
                refusal = ptrace::seize(tid, false).err().unwrap_or(refusal);
                if self.adopt(tid, Some(true)) {
                    found_more = true;
                    if self.stops_at_every_call() {
                        ptrace::interrupt(tid);
                    }
                }
            }
        }
        let process = self.processes.get_mut(&pid).ok_or(refusal)?;
        if !std::mem::replace(&mut process.sampled, true) {
            procfs::threads(pid).into_iter().for_each(|tid| self.announce(tid));
        }
        Ok(())
    }

    /// A running process cannot be given the filter.
    pub fn stops_at_every_call(&self) -> bool {
        self.settings.io && !self.filtered && self.are_recorded()
    }

    /// Takes in a thread, if it is ours. A new process is `sampled` or not, or else as its parent.
    pub fn adopt(&mut self, tid: u32, sampled: Option<bool>) -> bool {
        let ours =
            Status::of(tid).filter(|status| status.number("TracerPid") == Some(std::process::id()));
        let Some((pid, parent)) =
            ours.and_then(|status| status.number("Tgid").zip(status.number("PPid")))
        else {
            return false;
        };
        if !self.settings.follows_children && !self.named.contains(&pid) {
            self.threads.insert(tid, Thread { pid, is_leaving: true, ..Thread::default() });
            return true;
        }
        let inherited = self.processes.get(&parent).is_some_and(|parent| parent.sampled);
        self.processes
            .entry(pid)
            .or_insert_with(|| Process::new(pid, tid, sampled.unwrap_or(inherited)));
        self.threads.insert(tid, Thread { pid, ..Thread::default() });
        self.announce(tid);
        true
    }

    fn announce(&mut self, tid: u32) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.events.is_open()) else {
            return;
        };
        let pid = thread.pid;
        let sampled = self.processes.get(&pid).is_some_and(|process| process.sampled);
        let (interval, watch) = (self.settings.interval, || self.watchdog.watch(pid));
        let has_clock = sampled && interval > 0;
        thread.clock = has_clock.then(|| Clock::start(pid, tid, interval, watch)).flatten();
        if sampled
            && let Some(process) = self.processes.get_mut(&pid)
            && !std::mem::replace(&mut process.is_announced, true)
        {
            // The first thread may have ended, and then has no command line.
            let (parent, command) =
                (Stat::of(pid, tid).map_or(0, |it| it.parent), procfs::command_line(tid));
            self.events.send(&Event::Image { pid, parent, time: now(), command: &command });
        }
        // The recorder takes a first thread for a new image, and forgets the map.
        if let Some(process) = self.processes.get_mut(&pid).filter(|_| pid == tid) {
            (process.maps, process.loading) = Default::default();
        }
        let (name, cpu) = (&procfs::thread_name(pid, tid), cpu_time(pid, tid));
        self.events.send(&Event::Thread { pid, tid, name, time: now(), sampled, cpu });
    }

    /// The thread that called exec has taken the process's id, and the others are gone.
    pub fn on_exec(&mut self, pid: u32) {
        let former = ptrace::event_thread(pid).unwrap_or(pid);
        // The exec that launched the command is told as the new program's first call.
        if self.processes.get(&pid).is_some_and(|process| !process.launching) {
            self.close_call(former, 0, now());
        }
        let is_32_bit = is_32_bit(pid);
        let is_privileged = privileged::lacks_its_privileges(pid);
        let starts_again = is_privileged && !self.filtered && !is_32_bit;
        let Thread { in_call, call, .. } = self.threads.remove(&former).unwrap_or_default();
        let in_call = in_call || starts_again;
        let thread =
            Thread { pid, has_stopped: true, in_call, call, starts_again, ..Thread::default() };
        self.threads.insert(pid, Thread { is_leaving: is_32_bit && !self.filtered, ..thread });
        let sampled = !starts_again && !is_32_bit && !self.preloads_agent(pid);
        self.processes.insert(pid, Process::new(pid, pid, sampled));
        self.targets.forget(pid);
        self.interpreters.end_image(pid);
        if former != pid {
            self.on_gone(former);
        }
        self.announce(pid);
        if is_32_bit {
            let text = &format!(
                "{} is a 32-bit program, so it was not recorded.",
                procfs::thread_name(pid, pid)
            );
            self.events.send(&Event::NotRecorded { text, remedy: "Build it for x86-64." });
        } else if is_privileged {
            let outcome = match starts_again {
                true => "so it was not recorded",
                false => "but ran without its privileges because of --io",
            };
            let text =
                &format!("{} is setuid or setgid, {outcome}.", procfs::thread_name(pid, pid));
            let remedy =
                if nix::unistd::geteuid().is_root() { "" } else { "Run stackglass as root." };
            self.events.send(&Event::NotRecorded { text, remedy });
        }
    }

    fn preloads_agent(&self, pid: u32) -> bool {
        let environment = procfs::environment(pid);
        let mut lists = environment
            .split(|&byte| byte == 0)
            .filter_map(|entry| entry.strip_prefix(b"LD_PRELOAD="));
        lists.any(|list| memchr::memmem::find(list, self.recorder_files.as_bytes()).is_some())
    }

    /// The thread is about to end, and `/proc` still knows it.
    pub fn on_exiting(&mut self, tid: u32) {
        self.report_unfinished_call(tid, now());
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let pid = thread.pid;
        *thread = Thread { pid, ..Thread::default() };
        let (name, cpu) = (&procfs::thread_name(pid, tid), cpu_time(pid, tid));
        self.events.send(&Event::Exit { tid, time: now(), cpu, name });
    }

    /// A main thread's end is reported after all the others'.
    pub fn on_gone(&mut self, tid: u32) {
        self.events.send(&Event::Gone { tid, time: now() });
        self.threads.remove(&tid);
        if self.processes.remove(&tid).is_some() {
            self.targets.forget(tid);
            self.interpreters.end_image(tid);
            self.watchdog.release(tid);
        }
    }

    /// If a beat is due, interrupts the threads that are to be sampled at it. Says when to come
    /// again, in nanoseconds, if any thread is sampled.
    pub fn on_beat(&mut self) -> Option<u64> {
        if self.beat.is_due() {
            let clocks = self.threads.values().filter_map(|thread| thread.clock.as_ref());
            let (with_event, without): (Vec<_>, Vec<_>) = clocks.partition(|it| it.has_event());
            let on_beat =
                self.visits.as_ref().map(Visits::thread_count).map(|it| it + without.len());
            let on_beat = on_beat.or((!without.is_empty()).then_some(without.len()));
            let (with_event, interval) = (with_event.len() as u64, self.settings.interval);
            let period = match on_beat {
                Some(threads) => interval.max(SHORTEST_BEAT).max(threads as u64 * BEAT_PER_THREAD),
                None if with_event > 0 => (2 * interval).clamp(1_000_000, 8_000_000),
                None => return None,
            };
            if let Some(moment) = self.beat.take().filter(|_| on_beat.is_some()) {
                self.interrupt_running(moment);
            }
            self.catch_up_with_kernel_time();
            self.beat.schedule(period.max(with_event * PERIOD_PER_THREAD));
        }
        Some(self.beat.remaining())
    }

    fn interrupt_running(&mut self, moment: Moment) {
        let watches = self.threads.iter_mut().filter(|(_, thread)| !thread.interrupted).filter_map(
            |(&tid, thread)| {
                Some((tid, &mut thread.clock.as_mut().filter(|it| !it.has_event())?.watch))
            },
        );
        let mut running = beat::running(watches, moment);
        running.extend(self.visits.iter_mut().flat_map(|visits| visits.running(moment)));
        for tid in running {
            match (self.threads.get_mut(&tid), &mut self.visits) {
                (_, Some(visits)) if visits.is_held(tid) => {}
                (Some(thread), _) => thread.interrupt_for_sample(tid),
                (None, Some(visits)) => _ = visits.begin(tid),
                (None, None) => {}
            }
        }
    }

    fn catch_up_with_kernel_time(&mut self) {
        let is_behind =
            |clock: &Clock| clock.has_event() && clock.is_behind_by(3) && clock.watch.is_runnable();
        for (&tid, thread) in &mut self.threads {
            if thread.clock.as_ref().is_some_and(is_behind) {
                thread.interrupt_for_sample(tid);
            }
        }
    }

    pub fn sample(&mut self, tid: u32, registers: TraceeRegisters, timer: bool) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (pid, time, cpu) = (thread.pid, now(), thread.clock.as_mut()?.sample(timer));
        if !self.events.is_open() {
            thread.clock = None;
            return None;
        }
        if !self.events.admits(Loss::Sample) {
            return None;
        }
        let process = self.processes.get_mut(&pid)?;
        process.maps.refresh(pid, tid, registers.ip(), time, &mut self.events);
        let stack = StackCopy::take(tid, registers, process.stack_top);
        self.send_interpreters_stack((pid, tid), &registers, time, false);
        self.events.send_with_stack(tid, stack, |stack| Event::Sample {
            pid,
            tid,
            time,
            cpu,
            timer,
            stack,
        });
        Some(())
    }

    /// `time` is that of a sample, or of the start of a call. The thread must be stopped.
    pub fn send_interpreters_stack(
        &mut self,
        (pid, tid): (u32, u32),
        registers: &TraceeRegisters,
        time: u64,
        is_call: bool,
    ) {
        if !self.settings.runtimes || !self.events.has_room() {
            return;
        }
        if let Some(code) = self.processes.get_mut(&pid).and_then(|it| it.maps.take_change()) {
            self.interpreters.on_maps(pid, code);
        }
        let stop = Stop {
            pid,
            tid,
            thread_pointer: registers.thread_pointer(),
            sp: registers.sp(),
            time,
            is_call,
        };
        self.interpreters.read(&stop, |kind, payload| {
            self.events.send(&Event::Record { pid, tid, kind, time, payload });
        });
    }
}

impl Thread {
    fn interrupt_for_sample(&mut self, tid: u32) {
        // Some calls undo their work when they are interrupted, and would never get to their end.
        let would_start_over = self.restart.as_ref().is_some_and(|restart| !restart.is_transfer());
        if !self.interrupted && !would_start_over {
            self.interrupted = ptrace::interrupt(tid);
        }
    }
}

impl Process {
    fn new(pid: u32, tid: u32, sampled: bool) -> Self {
        let stack_top = Stat::of(pid, tid).map_or(0, |stat| stat.stack_start);
        Self { sampled, stack_top, ..Self::default() }
    }
}

fn cpu_time(pid: u32, tid: u32) -> u64 {
    SchedStat::of(pid, tid).map_or(0, |counters| counters.cpu)
}

/// Such a program is left alone: a system call of its that tracing cut short could not be finished.
fn is_32_bit(pid: u32) -> bool {
    let mut identity = [0; libc::EI_NIDENT];
    let program = fs::File::open(procfs::program(pid));
    program.and_then(|mut program| program.read_exact(&mut identity)).is_ok()
        && identity[libc::EI_CLASS] == libc::ELFCLASS32
}
