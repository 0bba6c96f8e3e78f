//! The tracer's process: it waits for stops, the recorder's requests and its own beat.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::FromRawFd;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, getsid, setpgid, setsid};

use super::beat::Beat;
use super::ptrace::wait;
use super::tracees::Tracees;
use super::visits::Visits;
use super::wire::{Request, Sender};
use super::{Settings, now, watchdog};
use crate::sources::agent::slot_table::SlotTable;

/// Unlike the recorder's, so that killing the recorder by name spares the tracer.
pub const NAME: &str = "glass-tracer";

const FLUSH_EVERY: u64 = 10_000_000;
/// A tracee that makes call after call stops again within this many nanoseconds.
const SPIN_FOR: u64 = 60_000;

static WOKEN: AtomicBool = AtomicBool::new(true);
static HAS_REQUEST: AtomicBool = AtomicBool::new(true);

/// Runs the tracer or its watchdog, if that is what this process was started as.
pub fn serve_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    let name = arguments.next()?;
    if name == watchdog::NAME {
        watchdog::serve();
        return Some(ExitCode::SUCCESS);
    } else if name != NAME {
        return None;
    }
    let settings = serde_json::from_str(arguments.next()?.to_str()?).ok()?;
    Some(serve(settings).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn serve(settings: Settings) -> io::Result<()> {
    stand_apart()?;
    // SAFETY: the recorder made these two descriptors for us, and nothing else here uses them.
    let (mut control, events) = unsafe { (File::from_raw_fd(0), File::from_raw_fd(1)) };
    // The thread that writes inherits the mask, so that the wakes all come to this one.
    SigSet::all().thread_set_mask()?;
    let events = Sender::new(events)?;
    SigSet::empty().thread_set_mask()?;
    Beat::ask_for_prompt_wakes();
    let visits = settings.beat_ring_path.as_ref().map(|ring_path| {
        let file = File::options().read(true).write(true).open(ring_path)?;
        SlotTable::map(&file, std::os::unix::process::parent_id()).map(Visits::new)
    });
    let mut waiter = Waiter::new(settings.io);
    let mut tracees = Tracees::new(settings, events, visits.transpose()?);
    let (mut stops, mut flushed) = (Vec::new(), 0);
    loop {
        if WOKEN.swap(false, Relaxed) && tracees.are_recorded() {
            if HAS_REQUEST.swap(false, Relaxed) {
                answer(&mut control, &mut tracees);
            }
            wake_after(tracees.on_beat().unwrap_or(FLUSH_EVERY).min(FLUSH_EVERY));
            if now() - flushed >= FLUSH_EVERY / 2 {
                tracees.events.flush();
                flushed = now();
            }
            continue;
        }
        if !tracees.are_recorded() && !tracees.need_a_tracer() {
            // A signal whose stop is left unanswered would be delivered.
            let Ok(Some((tid, status))) = wait(-1, libc::WNOHANG) else { break };
            tracees.on_status(tid, status);
            continue;
        }
        match waiter.collect(&mut stops, tracees.threads.len() > 2) {
            Err(Errno::ECHILD) if tracees.are_recorded() => nix::unistd::pause(),
            Err(Errno::ECHILD) => break,
            Err(_) if !tracees.are_recorded() => set_timer(0, 0),
            _ => stops.drain(..).for_each(|(tid, status)| tracees.on_status(tid, status)),
        }
    }
    tracees.watchdog.release_all();
    drop(tracees);
    // This thread's end lets the tracees go. The process stays until the other thread has given
    // the last events to the recorder, which may be stopped.
    // SAFETY: no other thread uses this one's stack.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
    Ok(())
}

/// Keeps the signals meant for the program or the recorder away, and holds nothing of theirs open.
fn stand_apart() -> nix::Result<()> {
    extern "C" fn wake(signal: libc::c_int) {
        HAS_REQUEST.fetch_or(signal == libc::SIGIO, Relaxed);
        WOKEN.store(true, Relaxed);
    }
    let _ = std::fs::write("/proc/self/comm", NAME);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    let ignored = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
    let handlers = (ignored.map(|signal| (signal, SigHandler::SigIgn)).into_iter())
        .chain([Signal::SIGALRM, Signal::SIGIO].map(|signal| (signal, SigHandler::Handler(wake))))
        .chain([(Signal::SIGCHLD, SigHandler::SigDfl)]);
    for (signal, handler) in handlers {
        // Without SA_RESTART a wake ends `waitpid`. SA_NOCLDSTOP saves a signal at each stop.
        let action = SigAction::new(handler, SaFlags::SA_NOCLDSTOP, SigSet::empty());
        // SAFETY: the handler only stores to atomics.
        unsafe { sigaction(signal, &action) }?;
    }
    // SAFETY: no pointers are passed, and nothing in this process owns a descriptor above 2 yet.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::fcntl(0, libc::F_SETOWN, libc::getpid());
        Errno::result(libc::fcntl(0, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK)).map(drop)
    }
}

/// A daemon must not lose its tracer when the session is killed. A group's leader cannot start a
/// session, so the tracer first joins another group.
fn leave_session() {
    let _ =
        getsid(None).and_then(|leader| setpgid(Pid::from_raw(0), leader)).and_then(|()| setsid());
}

/// The timer repeats, since a wake that comes just before `waitpid` does not end it.
fn wake_after(nanoseconds: u64) {
    const MICROSECOND: u64 = 1000;
    set_timer(nanoseconds + MICROSECOND, nanoseconds.max(1000 * MICROSECOND));
}

/// Takes nanoseconds.
fn set_timer(first: u64, period: u64) {
    let time = |nanoseconds: u64| libc::timeval {
        tv_sec: (nanoseconds / 1_000_000_000) as i64,
        tv_usec: (nanoseconds % 1_000_000_000 / 1000) as i64,
    };
    let timer = libc::itimerval { it_interval: time(period), it_value: time(first) };
    // SAFETY: `timer` is valid, and the old value is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}

/// The end of the control socket says that the recorder has finished, or died.
fn answer(control: &mut File, tracees: &mut Tracees) {
    let mut request = [0; Request::SIZE];
    loop {
        let outcome =
            match control.read_exact(&mut request).map(|()| postcard::from_bytes(&request)) {
                Ok(Ok(Request::Launch(pid))) => tracees.launch(pid),
                Ok(Ok(Request::Attach(pid))) => tracees.attach(pid),
                Ok(Ok(Request::AwaitChild { pid, tid })) => tracees.await_child(pid, tid),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => {
                    leave_session();
                    return tracees.stop_recording();
                }
            };
        let _ = control.write_all(&outcome.map_or_else(|error| error as i32, |()| 0).to_ne_bytes());
    }
}

/// Going to sleep and being woken is half the cost of a stop, so while stops come thick and fast
/// the tracer spins instead. Where that does not pay, as on a full machine, it backs off.
struct Waiter {
    may_spin: bool,
    misses: u32,
    sleeps_left: u32,
}

impl Waiter {
    fn new(io: bool) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { may_spin: io && cores > 1, misses: 0, sleeps_left: 0 }
    }

    /// With `all`, takes every stop that is ready: `waitpid` alone favours the same few threads.
    fn collect(&mut self, stops: &mut Vec<(u32, i32)>, all: bool) -> nix::Result<()> {
        stops.extend(match self.spin()? {
            Some(stop) => Some(stop),
            None => wait(-1, 0)?,
        });
        while all && let Ok(Some(stop)) = wait(-1, libc::WNOHANG) {
            stops.push(stop);
        }
        Ok(())
    }

    fn spin(&mut self) -> nix::Result<Option<(u32, i32)>> {
        if !self.may_spin || self.sleeps_left > 0 {
            self.sleeps_left = self.sleeps_left.saturating_sub(1);
            return Ok(None);
        }
        let deadline = now() + SPIN_FOR;
        while now() < deadline {
            if let Some(stop) = wait(-1, libc::WNOHANG)? {
                self.misses = self.misses.saturating_sub(1);
                return Ok(Some(stop));
            }
        }
        self.misses = (self.misses + 2).min(10);
        self.sleeps_left = (1 << self.misses) / 8;
        Ok(None)
    }
}
