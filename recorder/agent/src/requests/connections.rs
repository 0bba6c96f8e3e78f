//! The connections that the program has accepted, by descriptor.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8};

use stackglass_ring::http::{Connection, Event};
use stackglass_ring::spans::{NOT_HTTP, PIPELINED, REPLY, REQUEST};

use crate::spans::as_of_now;
use crate::{sys, thread};

/// Higher descriptors are not followed. Only the pages in use take memory.
const DESCRIPTORS: usize = 1 << 17;

const UNUSED: u8 = 0;
const IDLE: u8 = 1;
const BUSY: u8 = 2;

/// All zeros is an unused slot.
struct Slot {
    state: AtomicU8,
    followed: UnsafeCell<MaybeUninit<Followed>>,
}

#[derive(Default)]
struct Followed {
    connection: Connection,
    /// Tells this socket from whatever gets its descriptor after a close that we did not see.
    inode: u64,
    first_byte: u64,
    /// The thread that read the request line, if the recorder was told of it.
    reader: Option<u32>,
}

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(null_mut());

/// What the program did with a connection.
pub(super) enum Transfer<'a> {
    Read(&'a [u8]),
    Wrote(&'a [u8]),
    Sent(u64),
    Closed,
}

/// Whether `fd` is an accepted connection. Without `--requests` this is one load.
#[inline]
pub(super) fn follows(fd: c_int) -> bool {
    slot(fd).is_some_and(|slot| slot.state.load(Relaxed) != UNUSED)
}

pub(super) fn accepted(fd: c_int) {
    map_slots();
    let (Some(slot), Some(inode)) = (slot(fd), inode(fd)) else { return };
    if slot.state.swap(BUSY, Acquire) != BUSY {
        // SAFETY: having changed the state to BUSY, this thread alone uses the slot.
        unsafe { (*slot.followed.get()).write(Followed { inode, ..Followed::default() }) };
        slot.state.store(IDLE, Release);
    }
}

/// Async-signal-safe, and leaves `errno` alone, as the functions that call it must.
pub(super) fn note(fd: c_int, transfer: Transfer) {
    let Some(slot) = slot(fd) else { return };
    // Two threads at once on one connection cannot be put in order, and neither may wait here.
    if slot.state.compare_exchange(IDLE, BUSY, Acquire, Relaxed).is_err() {
        return;
    }
    // SAFETY: a slot becomes IDLE only once written, and BUSY keeps other threads out.
    let followed = unsafe { (*slot.followed.get()).assume_init_mut() };
    let goes_on = followed.note(fd, transfer);
    slot.state.store(if goes_on { IDLE } else { UNUSED }, Release);
}

impl Followed {
    /// Returns whether to go on following the connection.
    fn note(&mut self, fd: c_int, transfer: Transfer) -> bool {
        let mut events = 0;
        let tell = |event| events |= 1 << event as u8;
        match transfer {
            Transfer::Read(bytes) => self.connection.read(bytes, tell),
            Transfer::Wrote(bytes) => self.connection.wrote(bytes, tell),
            Transfer::Sent(count) => self.connection.sent(count, tell),
            Transfer::Closed => self.connection.closed(tell),
        }
        let happened = |event: Event| events & 1 << event as u8 != 0;
        if happened(Event::FirstByte) {
            self.first_byte = sys::now();
            if inode(fd) != Some(self.inode) {
                return false;
            }
        }
        if happened(Event::Request) {
            let told = write(as_of_now(REQUEST), self.first_byte, &[self.connection.name()]);
            self.reader = told.then(sys::tid);
        }
        if happened(Event::Reply)
            && let Some(reader) = self.reader
        {
            let name = self.connection.name();
            write(
                as_of_now(REPLY),
                sys::now(),
                &[&self.first_byte.to_ne_bytes(), &reader.to_ne_bytes(), name],
            );
        }
        for (event, kind) in [(Event::NotHttp, NOT_HTTP), (Event::Pipelined, PIPELINED)] {
            if happened(event) {
                write(kind, sys::now(), &[]);
                return false;
            }
        }
        !matches!(transfer, Transfer::Closed)
    }
}

fn write(kind: u32, time: u64, parts: &[&[u8]]) -> bool {
    thread::current().is_some_and(|thread| thread.write(kind, time, parts))
}

fn inode(fd: c_int) -> Option<u64> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills `status` when it returns 0.
    unsafe {
        let found = sys::syscall(libc::SYS_fstat, [fd as usize, status.as_mut_ptr() as usize]) == 0;
        found.then(|| status.assume_init_ref().st_ino)
    }
}

#[inline]
fn slot(fd: c_int) -> Option<&'static Slot> {
    let slots = SLOTS.load(Acquire);
    // SAFETY: the mapping holds DESCRIPTORS slots and is never unmapped.
    (!slots.is_null() && (fd as usize) < DESCRIPTORS).then(|| unsafe { &*slots.add(fd as usize) })
}

fn map_slots() {
    if !SLOTS.load(Acquire).is_null() {
        return;
    }
    let size = DESCRIPTORS * size_of::<Slot>();
    if let Some(slots) = sys::allocate(size)
        && SLOTS.compare_exchange(null_mut(), slots as *mut Slot, AcqRel, Acquire).is_err()
    {
        // SAFETY: another thread was first, and none has seen this mapping.
        unsafe { sys::release(slots, size) };
    }
}
