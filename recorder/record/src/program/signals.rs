//! The signals that the recorder receives, and the sleep that they cut short.

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use libc::c_int;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::inherited;

static WAKER: OnceLock<EventFd> = OnceLock::new();
/// The signals that have come and have not been taken.
static RECEIVED: AtomicU64 = AtomicU64::new(0);
/// Those of them that the kernel sent, as it does for a terminal.
static FROM_KERNEL: AtomicU64 = AtomicU64::new(0);
static LATEST_USER_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// A set of signals, as the kernel and `/proc` write it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const fn of(signals: &[c_int]) -> Self {
        match signals {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << (*first - 1) | Self::of(rest).0),
        }
    }

    pub fn has(self, signal: c_int) -> bool {
        self.meets(Self::of(&[signal]))
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = c_int> {
        (1..=64).filter(move |&signal| self.has(signal))
    }
}

/// These ask a program to end.
pub const ENDING: SignalSet =
    SignalSet::of(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM]);
pub const STEERING: SignalSet = SignalSet::of(&[libc::SIGUSR1, libc::SIGUSR2]);
pub const ANY: SignalSet = SignalSet(u64::MAX);

/// What a user or a supervisor may send a program, beside those above.
fn others() -> impl Iterator<Item = c_int> {
    use libc::*;
    [SIGABRT, SIGALRM, SIGVTALRM, SIGPROF, SIGWINCH, SIGURG, SIGIO, SIGPWR]
        .into_iter()
        .chain(SIGRTMIN()..=SIGRTMAX())
}

/// With `has_command`, it also takes the signals that mean nothing to us, to pass them on.
pub fn listen(has_command: bool) -> io::Result<()> {
    let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    WAKER.get_or_init(|| waker);
    // Under `nohup`, a hang-up does not end the recording of a running process.
    let is_wanted = |&signal: &c_int| {
        has_command || signal != libc::SIGHUP || !inherited::ignored_signals().has(signal)
    };
    let own = ENDING.iter().chain(STEERING.iter()).chain([libc::SIGCHLD]).filter(is_wanted);
    for signal in own.chain(others().filter(|_| has_command)) {
        set_action(signal, on_signal as *const () as usize);
    }
    // A profile that is too large is then an error to report.
    set_action(libc::SIGXFSZ, libc::SIG_IGN);
    Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)
}

/// Lets these signals end the process again, as whatever follows the recording expects.
pub fn release() {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        set_action(signal, libc::SIG_DFL);
    }
}

/// `handler` is `SIG_DFL`, `SIG_IGN` or [`on_signal`].
pub fn set_action(signal: c_int, handler: usize) {
    // SAFETY: zeros are a valid action, and the one handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last();
    // SAFETY: a signal that a process sent has that process's id.
    let is_own = info.si_code <= 0 && unsafe { info.si_pid() } as u32 == std::process::id();
    if signal != libc::SIGCHLD && !is_own {
        let bit = SignalSet::of(&[signal]).0;
        if info.si_code == libc::SI_KERNEL {
            FROM_KERNEL.fetch_or(bit, Relaxed);
        }
        if STEERING.has(signal) {
            LATEST_USER_SIGNAL.store(signal, Relaxed);
        }
        RECEIVED.fetch_or(bit, Relaxed);
    }
    wake_loop();
    errno.set();
}

/// Takes those of `wanted` that have come since they were last taken.
pub fn take(wanted: SignalSet) -> SignalSet {
    SignalSet(RECEIVED.fetch_and(!wanted.0, Relaxed) & wanted.0)
}

/// Which of the signals just taken came from the kernel.
pub fn take_from_kernel(taken: SignalSet) -> SignalSet {
    SignalSet(FROM_KERNEL.fetch_and(!taken.0, Relaxed) & taken.0)
}

/// Whether to be paused, if SIGUSR1 or SIGUSR2 has come since the last call.
pub fn take_steering() -> Option<bool> {
    take(STEERING).meets(STEERING).then(|| LATEST_USER_SIGNAL.load(Relaxed) == libc::SIGUSR2)
}

pub fn wake_loop() {
    WAKER.get().map(|waker| waker.write(1));
}

/// Sleeps for `limit`, or until a signal or [`wake_loop`].
pub fn sleep(limit: Duration) {
    if let Some(waker) = WAKER.get()
        && ppoll(&mut [PollFd::new(waker.as_fd(), PollFlags::POLLIN)], Some(limit.into()), None)
            != Ok(0)
    {
        waker.read().ok();
    }
}
