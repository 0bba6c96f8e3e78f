//! Object mode: a stack for every so many allocations.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use stackglass_ring::ruby::{ALLOCATION, COUNT_SHIFT};
use stackglass_ring::settings::OBJECTS;
use stackglass_ring::wait_while;

use super::api::{self, Api, Value};
use super::stack::{self, Outcome};
use super::{BUSY, has_setting};
use crate::adopt;
use crate::{session, sys};

static TRACEPOINT: AtomicUsize = AtomicUsize::new(0);
static ENABLED: AtomicBool = AtomicBool::new(false);
/// Allocations since the last stack. The GVL orders its uses.
static UNCOUNTED: AtomicU32 = AtomicU32::new(0);

/// Turns the hook on or off, as the recorder wants it.
///
/// # Safety
/// This thread has the GVL.
pub unsafe fn follow_setting(api: &Api) {
    const NEW_OBJECT: u32 = 0x10_0000;
    let wanted = has_setting(OBJECTS);
    if ENABLED.swap(wanted, Relaxed) == wanted {
        return;
    }
    // SAFETY: the caller's promise. The tracepoint is kept from the collector.
    unsafe {
        if TRACEPOINT.load(Relaxed) == 0 {
            TRACEPOINT.store((api.rb_tracepoint_new)(0, NEW_OBJECT, on_allocation, 0), Relaxed);
            (api.rb_gc_register_mark_object)(TRACEPOINT.load(Relaxed));
        }
        let switch = if wanted { api.rb_tracepoint_enable } else { api.rb_tracepoint_disable };
        switch(TRACEPOINT.load(Relaxed));
    }
}

extern "C" fn on_allocation(_: Value, _: usize) {
    let Some(api) = api::get() else { return };
    let Some(header) = session::header().filter(|_| has_setting(OBJECTS)) else {
        // SAFETY: Ruby is running on this thread.
        return unsafe { api.postpone(super::with_gvl) };
    };
    // While busy, the objects are the names that we asked for.
    if !session::is_recording() || BUSY.load(Relaxed) {
        return;
    }
    let count = UNCOUNTED.load(Relaxed) + 1;
    let is_due = count >= header.object_interval.load(Relaxed);
    UNCOUNTED.store(if is_due { 0 } else { count }, Relaxed);
    let Some(thread) = is_due.then(adopt::current_or_adopt).flatten() else { return };
    let flags = u64::from(count) << COUNT_SHIFT;
    // Counts matter here and time does not, so a full ring is waited for while the recorder lives.
    while let Outcome::RingIsFull = stack::write(api, thread, ALLOCATION, sys::now(), flags)
        && let Some(session) = session::current().filter(|_| session::is_recording())
    {
        wait_while(&AtomicU32::new(0), 0, 500_000);
        session.check_recorder();
    }
}
