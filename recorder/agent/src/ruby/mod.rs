//! Ruby stacks, through Ruby's public C API. In any other program this does nothing.

mod api;
mod faults;
mod frames;
mod objects;
mod stack;
mod waits;

use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use api::Api;
use stackglass_ring::ruby::SAMPLE;
use stackglass_ring::settings::{NO_RUNTIMES, OBJECTS, WALL};

use crate::adopt;
use crate::session;
use crate::thread::Thread;

/// The collector knows of our frames, and faults are survived: stacks may be taken.
static ATTACHED: AtomicBool = AtomicBool::new(false);
/// A thread is in [`with_gvl`]. Each Ractor has a GVL of its own.
static BUSY: AtomicBool = AtomicBool::new(false);

/// A recorder has connected.
pub fn on_start() {
    let Some(api) = api::find().filter(|_| !has_setting(NO_RUNTIMES)) else { return };
    frames::rename();
    // With no timer in object mode, Ruby's reading of the script is the first chance to attach.
    if has_setting(WALL) || has_setting(OBJECTS) && !api.runs_here() {
        waits::watch_new_objects(api);
    }
}

/// In the signal handler, just before the native sample with the same time.
#[inline]
pub fn on_sample(thread: &Thread, time: u64) {
    if let Some(api) = api::get().filter(|api| !has_setting(NO_RUNTIMES) && is_attached(api)) {
        stack::write(api, thread, SAMPLE, time, 0);
    }
}

pub fn after_fork() {
    if ATTACHED.load(Relaxed) {
        BUSY.store(false, Relaxed);
        frames::forget();
        stack::after_fork();
        waits::after_fork();
    }
}

/// For the gem: attaches now, not at the next sample.
///
/// # Safety
/// This thread has the GVL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_ruby_attach() {
    with_gvl(core::ptr::null_mut());
}

/// Whether this thread's stack may be taken. If it is too early, asks Ruby for a safe moment.
#[inline]
fn is_attached(api: &Api) -> bool {
    if !api.runs_here() {
        return false;
    }
    let attached = ATTACHED.load(Acquire);
    if !attached {
        // SAFETY: this is a thread of a VM that is built.
        unsafe { api.postpone(with_gvl) };
    }
    attached
}

/// Ruby calls this between two instructions: all that allocates or changes the VM is done here.
extern "C" fn with_gvl(_: *mut c_void) {
    let Some(api) = api::get() else { return };
    if BUSY.swap(true, Acquire) {
        return;
    }
    // SAFETY: the GVL is held, and BUSY keeps other Ractors out. Ruby runs jobs between a failed
    // call and its look at `errno`, so that is put back.
    unsafe {
        let errno = *libc::__errno_location();
        if !ATTACHED.load(Relaxed) {
            (api.ruby_vm_at_exit)(api::on_vm_exit);
            frames::root(api);
            faults::install();
            ATTACHED.store(true, Release);
        }
        objects::follow_setting(api);
        if let Some(thread) = adopt::current_or_adopt() {
            frames::name_new(api, thread);
        }
        *libc::__errno_location() = errno;
    }
    BUSY.store(false, Release);
}

fn has_setting(bit: u32) -> bool {
    session::header().is_some_and(|header| header.settings.load(Relaxed) & bit != 0)
}
