//! Reports every anonymous mapping, and whatever may end one. libc's own calls do not come here.

use core::ffi::{c_int, c_void};

use libc::{MAP_FAILED, off_t};
use stackglass_ring::PAGE;
use stackglass_ring::heap::{Change, action};

use super::exports::wrappers;
use super::records;
use crate::session;

type Pages = *mut c_void;

wrappers! {
    "mmap" fn mmap(at: Pages, size: usize, access: c_int, flags: c_int, file: c_int, offset: off_t) -> Pages,
        else MAP_FAILED, |next| map(size, flags, next);
    "mmap64" fn mmap64(at: Pages, size: usize, access: c_int, flags: c_int, file: c_int, offset: off_t) -> Pages,
        else MAP_FAILED, |next| map(size, flags, next);
    "munmap" fn munmap(at: Pages, size: usize) -> c_int, else -1, |next| {
        let (time, result) = (records::next_time(), next());
        if result == 0 {
            records::send(change(action::UNMAP, at, size), time);
        }
        result
    };
    // It is variadic, and the last argument is passed as a fixed one would be.
    "mremap" fn mremap(at: Pages, size: usize, new_size: usize, flags: c_int, to: Pages) -> Pages,
        else MAP_FAILED, |next| {
            let (time, moved) = (records::next_time(), next());
            if moved != MAP_FAILED {
                let keeps_old = flags & libc::MREMAP_DONTUNMAP != 0;
                let unmapped = change(action::MOVE_FROM, at, if keeps_old { 0 } else { size });
                records::send(unmapped, time);
                report(Change { detail: time, ..change(action::MOVE_TO, moved, new_size) });
            }
            moved
        };
}

fn change(action: u32, at: Pages, size: usize) -> Change {
    let size = size.next_multiple_of(PAGE) as u64;
    Change { action, address: at as u64, size, ..Change::default() }
}

fn map(size: usize, flags: c_int, call: impl FnOnce() -> Pages) -> Pages {
    let at = call();
    if at == MAP_FAILED {
        return at;
    }
    if flags & libc::MAP_ANONYMOUS != 0 {
        report(change(action::MAP, at, size));
    } else if flags & libc::MAP_FIXED != 0 {
        records::send_now(change(action::UNMAP, at, size));
    }
    at
}

/// A mapping that is not recorded still replaces those that it covers.
fn report(mapping: Change) {
    if session::is_recording() {
        if records::send_with_stack(mapping).is_some() {
            return;
        }
        records::count_lost_sample();
    }
    records::send_now(Change { action: action::UNMAP, ..mapping });
}
