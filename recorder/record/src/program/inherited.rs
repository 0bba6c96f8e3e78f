//! What this process was started with, for the command to start with the same.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in place of a closed standard
//! stream. So the original state is read earlier still, in a constructor.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use nix::sys::signal::SigSet;

use super::signals::SignalSet;

#[derive(Clone, Copy)]
struct Inherited {
    ignored: SignalSet,
    blocked: SigSet,
    /// Whether each standard stream was closed.
    closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    let is_ignored = |&signal: &libc::c_int| swap_handler(signal, None) == libc::SIG_IGN;
    INHERITED.get_or_init(|| Inherited {
        ignored: SignalSet::of(&Vec::from_iter((1..=64).filter(is_ignored))),
        blocked: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        // SAFETY: the request takes no argument.
        closed: [0, 1, 2].map(|descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0),
    });
}

/// Gives a signal's handler, and may set it to `SIG_IGN` or `SIG_DFL`. libc's function refuses the two
/// signals that libc keeps for itself, which are inherited like the others.
fn swap_handler(signal: libc::c_int, new: Option<usize>) -> usize {
    let (new, mut old) = (new.map(|handler| [handler, 0, 0, 0]), [0; 4]);
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: both arrays are laid out as the kernel's `sigaction`, whose mask has 8 bytes.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &mut old, 8) };
    old[0]
}

pub fn ignored_signals() -> SignalSet {
    INHERITED.get().map(|inherited| inherited.ignored).unwrap_or_default()
}

/// Has `command` start with our original signal actions, signal mask and standard streams.
pub fn pass_on(command: &mut Command) {
    let Some(&Inherited { ignored, blocked, closed }) = INHERITED.get() else { return };
    let restore = move || {
        for signal in 1..=64 {
            swap_handler(
                signal,
                Some(if ignored.has(signal) { libc::SIG_IGN } else { libc::SIG_DFL }),
            );
        }
        for descriptor in (0..3).filter(|&descriptor| closed[descriptor as usize]) {
            // SAFETY: the child uses its standard streams no more.
            unsafe { libc::close(descriptor) };
        }
        Ok(blocked.thread_set_mask()?)
    };
    // SAFETY: the hook only makes system calls: it neither allocates nor locks.
    unsafe { command.pre_exec(restore) };
}
