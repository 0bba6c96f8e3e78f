//! The span functions that the SDKs call.

use stackglass_ring::spans::{BEGIN, END, LOST, MAX_NAME, WHILE_PAUSED};

use crate::adopt;
use crate::thread;
use crate::{session, sys};

/// Opens a span on this thread.
///
/// # Safety
/// `name` points to `length` readable bytes, or is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_span_begin(name: *const u8, length: usize) {
    let Some(thread) = adopt::current_or_adopt() else { return };
    let name = match name.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { core::slice::from_raw_parts(name, length.min(MAX_NAME)) },
    };
    let mut open = thread.open_spans.get();
    open.depth = open.depth.saturating_add(1);
    if open.unwritten_from == 0 {
        let depth = u32::from(open.depth).to_ne_bytes();
        if !thread.write(as_of_now(BEGIN), sys::now(), &[&depth, name]) {
            open.unwritten_from = open.depth;
            open.lost = true;
        }
    }
    thread.open_spans.set(open);
}

/// Closes this thread's innermost span, if it has one.
#[unsafe(no_mangle)]
pub extern "C" fn stackglass_span_end() {
    let Some(thread) = thread::current() else { return };
    let mut open = thread.open_spans.get();
    if open.depth == 0 {
        return;
    }
    if open.unwritten_from == 0 {
        let time = sys::now();
        open.lost |= !thread.write(as_of_now(END), time, &[&u32::from(open.depth).to_ne_bytes()]);
        open.lost = open.lost && !thread.write(LOST, time, &[]);
    } else if open.unwritten_from == open.depth {
        open.unwritten_from = 0;
    }
    open.depth -= 1;
    thread.open_spans.set(open);
}

/// Spans are written during a pause too, since one may outlast it.
pub fn as_of_now(kind: u32) -> u32 {
    if session::is_recording() { kind } else { kind | WHILE_PAUSED }
}
