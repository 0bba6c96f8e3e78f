//! The signals that ask the recorder to end, and the sleep that they cut short.

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static WAKER: OnceLock<EventFd> = OnceLock::new();
/// The last signal, negated if a terminal sent it.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

pub struct Interrupt {
    pub signal: Signal,
    /// A terminal signals the whole foreground group, so the command has it already.
    pub is_from_terminal: bool,
}

/// Call it after starting the command, which must inherit the dispositions that we did.
pub fn listen() -> io::Result<()> {
    let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    WAKER.get_or_init(|| waker);
    let action =
        SigAction::new(SigHandler::SigAction(on_signal), SaFlags::SA_RESTART, SigSet::empty());
    let ignore = SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler is async-signal-safe.
    unsafe {
        for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGCHLD] {
            sigaction(signal, &action)?;
        }
        // Under `nohup` it stays ignored.
        if matches!(sigaction(Signal::SIGHUP, &action)?.handler(), SigHandler::SigIgn) {
            sigaction(Signal::SIGHUP, &ignore)?;
        }
        // A profile that is too large is then an error to report.
        sigaction(Signal::SIGXFSZ, &ignore)?;
    }
    Ok(())
}

/// Lets these signals end the process again, as whatever follows the recording expects.
pub fn release() {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
        // SAFETY: it installs no handler.
        unsafe { sigaction(signal, &default) }.ok();
    }
}

extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last();
    if signal != libc::SIGCHLD {
        // SAFETY: the kernel passes it with SA_SIGINFO.
        let is_from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
        RECEIVED.store(if is_from_terminal { -signal } else { signal }, Relaxed);
    }
    wake_loop();
    errno.set();
}

pub fn take() -> Option<Interrupt> {
    let received = RECEIVED.swap(0, Relaxed);
    Some(Interrupt { signal: received.abs().try_into().ok()?, is_from_terminal: received < 0 })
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
