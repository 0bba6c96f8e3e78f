//! SIGUSR1 to the recorder starts sampling, and SIGUSR2 stops it.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static LATEST: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: libc::c_int) {
    LATEST.store(signal, Relaxed);
}

/// A program inherits that a signal is ignored, but not a handler. So until it has been started,
/// pass `spare_ignored`.
pub fn listen(spare_ignored: bool) -> nix::Result<()> {
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGUSR1, Signal::SIGUSR2] {
        // SAFETY: the handler only stores to an atomic, and what is put back is no handler.
        unsafe {
            let before = sigaction(signal, &action)?;
            if spare_ignored && matches!(before.handler(), SigHandler::SigIgn) {
                sigaction(signal, &before)?;
            }
        }
    }
    Ok(())
}

/// Whether to be paused, if a signal has come since the last call.
pub fn take() -> Option<bool> {
    Some(LATEST.swap(0, Relaxed))
        .filter(|&signal| signal != 0)
        .map(|signal| signal == libc::SIGUSR2)
}
