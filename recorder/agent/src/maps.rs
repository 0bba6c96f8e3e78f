//! Sends the memory map at the moments after which the recorder could no longer read it.
//!
//! `dlopen` needs no wrapper, which would lose its caller's run path: the recorder looks up a new
//! address itself. Only unloading changes what an address means.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stackglass_ring::image::File;
use stackglass_ring::{Draft, PAGE, Plain, kind};

use crate::session::{self, Session};
use crate::{next, sys};

/// The present epoch, whose map is sent on first use in case the process dies without warning.
pub fn open_epoch(session: &Session) -> u32 {
    let epoch = session.ring.slot.epoch.load(Relaxed);
    if session.maps.opened.load(Relaxed) != epoch {
        session.maps.opened.store(epoch, Relaxed);
        send(session, epoch);
    }
    epoch
}

/// Sends the map again if it is needed, with the libraries that were loaded in the meantime.
pub fn close_epoch(session: &Session) {
    let epoch = session.ring.slot.epoch.load(Relaxed);
    if session.maps.opened.load(Relaxed) == epoch {
        send(session, epoch);
    }
}

fn send(session: &Session, epoch: u32) {
    if session.maps.is_sending.swap(true, Acquire) {
        return;
    }
    // The first thread's map is empty once it has ended, so this asks for the caller's.
    if let Some(file) = File::open(c"/proc/thread-self/maps")
        && let Some(mut draft) = session.ring.draft()
        && draft.push(u64::from(epoch).bytes())
        && copy_executable_lines(&file, &mut draft)
    {
        draft.commit(kind::MAPS, sys::clock(libc::CLOCK_MONOTONIC));
    }
    session.maps.is_sending.store(false, Release);
}

fn copy_executable_lines(file: &File, draft: &mut Draft) -> bool {
    static mut BUFFER: [u8; 2 * PAGE] = [0; 2 * PAGE];
    // SAFETY: `is_sending` keeps other threads out. The handler's stack may be too small for it.
    let buffer = unsafe { (&raw mut BUFFER).as_mut_unchecked() };
    let mut offset = 0;
    loop {
        // The kernel gives whole lines to a buffer that is larger than its own.
        let length = file.read_at(offset, buffer);
        offset += length as u64;
        let is_code = |line: &&[u8]| {
            line.split(|&byte| byte == b' ').nth(1).is_some_and(|mode| mode.get(2) == Some(&b'x'))
        };
        let mut lines = buffer[..length].split_inclusive(|&byte| byte == b'\n').filter(is_code);
        if length == 0 || !lines.all(|line| draft.push(line)) {
            return length == 0;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let close = next!(c"dlclose" as unsafe extern "C" fn(*mut c_void) -> c_int);
    let session = session::current().filter(|_| session::is_connected());
    if let Some(session) = session {
        close_epoch(session);
    }
    // SAFETY: the caller's argument.
    let result = unsafe { close(handle) };
    if let Some(session) = session {
        session.ring.slot.epoch.fetch_add(1, Release);
    }
    result
}
