//! Finds the threads that did not start through our `pthread_create`, when the agent joins a running
//! program. Each gets one signal once it uses the CPU, and its handler does the rest.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32};

use stackglass_ring::image::File;
use stackglass_ring::{role, state, wait_while, wake};

use crate::session::{self, Session};
use crate::{next, signals, sys, timers};

const NANOSECONDS_BETWEEN_LOOKS: u64 = 50_000_000;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// A futex that is raised when a session closes.
static CLOSINGS: AtomicU32 = AtomicU32::new(0);

pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed) && session::is_connected()
}

pub fn start() {
    IS_ACTIVE.store(true, Relaxed);
    type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
    let create = next!(
        c"pthread_create"
            as unsafe extern "C" fn(
                *mut libc::pthread_t,
                *const c_void,
                Routine,
                *mut c_void,
            ) -> c_int
    );
    // The new thread inherits the mask, and so takes none of the program's signals.
    let _blocked = signals::Blocked::new();
    let mut id = 0;
    // SAFETY: `id` is writable, and is that of a thread if the call succeeds.
    unsafe {
        if create(&mut id, null(), watch, null_mut()) == 0 {
            libc::pthread_setname_np(id, c"stackglass".as_ptr());
            libc::pthread_detach(id);
        }
    }
}

/// Has the thread that `start` made end now, and not at its next look.
pub fn stop() {
    CLOSINGS.fetch_add(1, Relaxed);
    wake(&CLOSINGS);
}

pub fn after_fork() {
    // A preloaded agent sees every new thread, and a child begins with only one.
    if IS_ACTIVE.load(Relaxed) && !is_preloaded() {
        start();
    }
}

/// Whether the program's calls come to our wrappers.
fn is_preloaded() -> bool {
    let (mut first, mut ours) =
        (core::mem::MaybeUninit::zeroed(), core::mem::MaybeUninit::zeroed());
    // SAFETY: zeros are a valid `Dl_info`, and both calls only look addresses up.
    unsafe {
        libc::dladdr(
            libc::dlsym(libc::RTLD_DEFAULT, c"pthread_create".as_ptr()),
            first.as_mut_ptr(),
        );
        libc::dladdr(watch as *const c_void, ours.as_mut_ptr());
        first.assume_init().dli_fbase == ours.assume_init().dli_fbase
    }
}

extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    let closings = CLOSINGS.load(Relaxed);
    let Some(session) = session::current() else { return null_mut() };
    let looks_once = is_preloaded();
    let mut timers = [0; 1024];
    while session::is_connected() && CLOSINGS.load(Relaxed) == closings {
        let mut count = 0;
        for_each_thread(|tid| {
            if count < timers.len()
                && tid != sys::tid()
                && !has_slot(session, tid)
                && !blocks_our_signal(tid)
                && let Some(timer) = timers::start(cpu_clock(tid), tid, 1, 0)
            {
                timers[count] = timer;
                count += 1;
            }
        });
        if looks_once && count == 0 {
            break;
        }
        wait_while(&CLOSINGS, closings, NANOSECONDS_BETWEEN_LOOKS);
        timers[..count].iter().copied().for_each(timers::delete);
        session.check_recorder();
    }
    null_mut()
}

/// The kernel's id for the scheduler's clock of another thread.
fn cpu_clock(tid: u32) -> libc::clockid_t {
    (!tid << 3 | 6) as libc::clockid_t
}

fn has_slot(session: &Session, tid: u32) -> bool {
    let used = session.table.header.used.load(Acquire) as usize;
    session.table.slots.iter().take(used).any(|slot| {
        slot.tid.load(Relaxed) == tid
            && slot.state.load(Acquire) == state::LIVE
            && slot.role.load(Relaxed) == role::THREAD
    })
}

/// Such a thread could not be adopted, and might receive the signal from `sigwait`.
fn blocks_our_signal(tid: u32) -> bool {
    const BLOCKED_FIELD: usize = 32;
    let path = format_args!("/proc/self/task/{tid}/stat");
    let mask = sys::with_stat_field(path, BLOCKED_FIELD, sys::number);
    mask.is_none_or(|mask| mask >> (stackglass_ring::SIGNAL - 1) & 1 == 1)
}

fn for_each_thread(mut visit: impl FnMut(u32)) {
    /// Where a `linux_dirent64` has its length and its name.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let Some(folder) = File::open(c"/proc/self/task") else { return };
    let mut buffer = [0u8; 4096];
    loop {
        let arguments = [folder.0, buffer.as_mut_ptr() as usize, buffer.len()];
        // SAFETY: the buffer is writable for its length.
        let length = unsafe { sys::syscall(libc::SYS_getdents64, arguments) };
        if length <= 0 {
            return;
        }
        let mut entries = &buffer[..length as usize];
        while entries.len() > NAME {
            let name = CStr::from_bytes_until_nul(&entries[NAME..]).unwrap_or_default();
            if let Some(tid) = sys::number(name.to_bytes()) {
                visit(tid as u32);
            }
            entries = &entries[u16::from_ne_bytes([entries[LENGTH], entries[LENGTH + 1]]).into()..];
        }
    }
}
