//! The connections that the program has accepted or opened, by descriptor.
//!
//! All of this is async-signal-safe and leaves `errno` alone, as the functions that call it must.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use libc::{iovec, msghdr};
use stackglass_protocols::database::Storage;
use stackglass_ring::spans::LOST;

use super::accepted::Accepted;
use super::opened::Opened;
use super::report;
use crate::{session, sys};

/// Higher descriptors are not followed. Only the pages in use take memory.
const DESCRIPTORS: usize = 1 << 17;
/// How many nanoseconds a thread waits at most for another that uses the same connection.
const PATIENCE: u64 = 20_000_000;

/// All zeros is an unused slot.
struct Slot {
    is_followed: AtomicBool,
    /// A thread has begun to write, and has not yet noted what it wrote.
    is_being_written: AtomicBool,
    /// The process one of whose threads is using `contents`, or 0. After `fork` it may be the parent.
    user: AtomicU32,
    contents: UnsafeCell<Contents>,
}

struct Contents {
    /// Tells this socket from whatever gets its descriptor after a close that we did not see.
    inode: u64,
    /// The process that last began, read or wrote it.
    pid: u32,
    /// It stays for the descriptor's next connection.
    storage: *mut Storage,
    /// Written while `is_followed`.
    side: MaybeUninit<Side>,
}

pub(super) enum Side {
    Accepted(Accepted),
    Opened(Opened),
}

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(null_mut());

/// What the program did with a connection.
pub(super) enum Transfer {
    Read(Bytes),
    Wrote(Bytes, Write),
    /// So many bytes were sent straight from a file.
    Sent(u64),
    ShutDown,
    Closed,
}

/// The pieces of memory that one call has moved.
pub(super) struct Bytes {
    /// The first piece if there is no other, and else null.
    only: *const c_void,
    parts: *const iovec,
    left: usize,
}

impl Bytes {
    /// # Safety
    /// If `count` is positive, so many bytes are readable for as long as the result is used.
    pub(super) unsafe fn at(only: *const c_void, count: isize) -> Option<Self> {
        (count > 0).then_some(Self { only, parts: core::ptr::null(), left: count as usize })
    }

    /// # Safety
    /// As for [`at`](Self::at).
    pub(super) unsafe fn in_parts(parts: *const iovec, count: isize) -> Option<Self> {
        (count > 0).then_some(Self { only: core::ptr::null(), parts, left: count as usize })
    }

    /// # Safety
    /// As for [`at`](Self::at).
    pub(super) unsafe fn of_message(message: *const msghdr, count: isize) -> Option<Self> {
        // SAFETY: as the caller promised.
        unsafe { if count > 0 { Self::in_parts((*message).msg_iov, count) } else { None } }
    }

    pub(super) fn for_each(mut self, mut visit: impl FnMut(&[u8])) {
        while self.left > 0 {
            // SAFETY: bytes are left, so there is another piece. An empty one may be null.
            unsafe {
                let (start, length) = match self.parts.as_ref() {
                    Some(part) => (part.iov_base.cast_const(), part.iov_len.min(self.left)),
                    None => (self.only, self.left),
                };
                if length > 0 {
                    visit(core::slice::from_raw_parts(start.cast(), length));
                }
                (self.parts, self.left) = (self.parts.wrapping_add(1), self.left - length);
            }
        }
    }
}

/// A call that writes to a followed descriptor.
pub(super) struct Write {
    fd: c_int,
    /// Taken before the call, since the peer may get the core and answer before that returns.
    pub(super) began: u64,
    pub(super) needs_socket: bool,
}

impl Write {
    pub(super) fn to_any(fd: c_int) -> Self {
        if let Some(slot) = slot(fd) {
            slot.is_being_written.store(true, Relaxed);
        }
        Self { fd, began: sys::now(), needs_socket: false }
    }

    pub(super) fn to_socket(fd: c_int) -> Self {
        Self { needs_socket: true, ..Self::to_any(fd) }
    }

    pub(super) fn end(self, bytes: Option<Bytes>) {
        let fd = self.fd;
        if let Some(bytes) = bytes {
            note(fd, Transfer::Wrote(bytes, self));
        }
        if let Some(slot) = slot(fd) {
            slot.is_being_written.store(false, Release);
        }
    }
}

#[inline]
pub(super) fn follows(fd: c_int) -> bool {
    slot(fd).is_some_and(|slot| slot.is_followed.load(Relaxed))
}

/// Unless it `is_surely_client`, it is no news if the connection carries something other than HTTP.
pub(super) fn accept(fd: c_int, is_surely_client: bool) {
    begin(fd, |_, number| Some(Side::Accepted(Accepted::new(number, is_surely_client))));
}

pub(super) fn open(fd: c_int, port: u16) {
    begin(fd, |contents, number| {
        if contents.storage.is_null() {
            contents.storage = sys::allocate(size_of::<Storage>())? as *mut Storage;
        }
        Some(Side::Opened(Opened::new(number, port)))
    });
}

fn begin(fd: c_int, new: impl FnOnce(&mut Contents, u32) -> Option<Side>) {
    map_slots();
    let (Some(slot), Some(inode), Some(header)) = (slot(fd), inode(fd), session::header()) else {
        return;
    };
    slot.with_contents(|contents| {
        // Some clients call `connect` again to learn how the first call ended.
        if slot.is_followed.load(Relaxed) && contents.inode == inode {
            return;
        }
        slot.abandon(contents);
        if let Some(side) = new(contents, header.connections.fetch_add(1, Relaxed)) {
            (contents.inode, contents.pid) = (inode, sys::pid());
            contents.side.write(side);
            slot.is_being_written.store(false, Relaxed);
            slot.is_followed.store(true, Relaxed);
        }
    });
}

pub(super) fn note(fd: c_int, transfer: Transfer) {
    let Some(slot) = slot(fd) else { return };
    // A reply may be read before the thread that asked for it has run again.
    if matches!(transfer, Transfer::Read(_)) && slot.is_being_written.load(Acquire) {
        // SAFETY: it is only asked which variant a written side is, under the slot's lock.
        let is_opened = |it: &mut Contents| unsafe {
            slot.is_followed.load(Relaxed) && matches!(it.side.assume_init_ref(), Side::Opened(_))
        };
        if slot.with_contents(is_opened) == Some(true)
            && !wait_until(|| !slot.is_being_written.load(Acquire))
        {
            // That write is blocked, and no later read is to wait for it.
            slot.is_being_written.store(false, Relaxed);
        }
    }
    slot.with_contents(|contents| {
        if !slot.is_followed.load(Relaxed) {
            return;
        }
        // A child closes what it has inherited, and that ends nothing. After `vfork` the slot is
        // still its parent's.
        if matches!(transfer, Transfer::Closed) && contents.pid != sys::pid() {
            return slot.is_followed.store(session::own().is_none(), Relaxed);
        }
        contents.pid = slot.user.load(Relaxed);
        // SAFETY: the slot is followed, so its side has been written.
        let side = unsafe { contents.side.assume_init_mut() };
        let is_reused = || inode(fd) != Some(contents.inode);
        if let (Side::Accepted(it), Transfer::Read(_)) = (&*side, &transfer)
            && it.is_between_requests()
            && is_reused()
        {
            return slot.abandon(contents);
        }
        let goes_on = match side {
            Side::Accepted(it) => it.note(transfer),
            // SAFETY: `open` has mapped the storage, any bytes are one, and the slot is locked.
            Side::Opened(it) => it.note(transfer, unsafe { &mut *contents.storage }, is_reused),
        };
        slot.is_followed.store(goes_on, Relaxed);
    });
}

pub(super) fn with_side<T>(fd: c_int, read: impl FnOnce(&mut Side) -> Option<T>) -> Option<T> {
    let slot = slot(fd)?;
    slot.with_contents(|contents| {
        // SAFETY: the side of a slot that is followed has been written.
        slot.is_followed.load(Relaxed).then(|| read(unsafe { contents.side.assume_init_mut() }))?
    })?
}

impl Slot {
    fn with_contents<T>(&self, use_them: impl FnOnce(&mut Contents) -> T) -> Option<T> {
        let pid = session::current()?.pid;
        if !wait_until(|| self.user.swap(pid, Acquire) != pid) {
            // The user is stopped, or is the code that this handler has interrupted.
            self.is_followed.store(false, Relaxed);
            report(LOST, sys::now(), &[]);
            return None;
        }
        // SAFETY: `user` keeps this process's other threads out.
        let result = use_them(unsafe { &mut *self.contents.get() });
        self.user.store(0, Release);
        Some(result)
    }

    /// Ends a connection that was closed unseen, if there is one.
    fn abandon(&self, contents: &mut Contents) {
        if self.is_followed.swap(false, Relaxed) {
            // SAFETY: the slot was followed, so its side has been written.
            match unsafe { contents.side.assume_init_mut() } {
                Side::Accepted(it) => it.abandon(),
                Side::Opened(it) => it.abandon(),
            }
        }
    }
}

/// Gives up after [`PATIENCE`].
fn wait_until(mut is_done: impl FnMut() -> bool) -> bool {
    const PAUSE: u64 = 20_000;
    let mut deadline = None;
    while !is_done() {
        if sys::now() > *deadline.get_or_insert_with(|| sys::now() + PATIENCE) {
            return false;
        }
        sys::sleep(PAUSE);
    }
    true
}

/// `None` unless it is a socket.
fn inode(fd: c_int) -> Option<u64> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills `status` when it returns 0.
    let status = unsafe {
        let found = sys::syscall(libc::SYS_fstat, [fd as usize, status.as_mut_ptr() as usize]) == 0;
        found.then(|| status.assume_init_ref())?
    };
    (status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(status.st_ino)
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
