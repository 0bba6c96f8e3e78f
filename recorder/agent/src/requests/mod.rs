//! `record --requests`: watches what the program reads from and writes to its connections.
//!
//! Each function here is libc's, and for any other descriptor it only jumps there. Without
//! `--requests` the recorder hides them all from the loader, by their section.

mod accepted;
mod connections;
mod node;
mod opened;
mod sqlite;
mod statements;

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;

use connections::{Bytes, Transfer, Write, follows, note};
use libc::{epoll_event, iovec, msghdr, off_t, sigset_t, sockaddr, socklen_t};
use stackglass_ring::Plain;
use stackglass_ring::requests::EVENT_LOOP;
use stackglass_ring::settings::{NO_RUNTIMES, QUERIES, REQUESTS};
use stackglass_ring::spans::LOST;

use crate::sys::{self, Next};
use crate::{session, thread};

/// Defines functions that call libc's. If `$when`, they evaluate `$before` first and `$after` last.
macro_rules! watch {
    ($($symbol:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        where $when:expr $(, $state:ident = $before:expr)? => |$value:pat_param| $after:expr;)*) => {
        struct Libc { $($name: Next),* }
        static LIBC: Libc = Libc { $($name: Next::new($symbol)),* };

        /// A program's first `write` may be in a signal handler, where looking it up is unsafe.
        pub fn find_next() {
            $(LIBC.$name.address();)*
            READ.address();
        }

        $(#[unsafe(no_mangle)]
        #[allow(clippy::no_effect, reason = "some have nothing to do afterwards")]
        #[unsafe(link_section = "stackglass_requests")]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: the arguments are the caller's. They are read only once the call has
            // succeeded, and its result then says how much of their memory was moved.
            unsafe {
                let real = transmute::<*mut c_void, Real>(LIBC.$name.address());
                if !$when {
                    return real($($argument),*);
                }
                $(let $state = $before;)?
                let result = real($($argument),*);
                let $value = result;
                $after;
                result
            }
        })*
    };
}

static READ: Next = Next::new(c"read");

type Buffer = *mut c_void;
type Source = *const c_void;
type Address = *mut sockaddr;

watch! {
    c"accept" fn accept(fd: c_int, peer: Address, size: *mut socklen_t) -> c_int
        where has_setting(REQUESTS) => |new| on_accept(new);
    c"accept4" fn accept4(fd: c_int, peer: Address, size: *mut socklen_t, flags: c_int) -> c_int
        where has_setting(REQUESTS) => |new| on_accept(new);
    c"connect" fn connect(fd: c_int, peer: *const sockaddr, size: socklen_t) -> c_int
        where has_setting(QUERIES) => |status| on_connect(fd, peer, size, status);

    c"__read_chk" fn __read_chk(fd: c_int, into: Buffer, size: usize, room: usize) -> isize
        where follows(fd) => |count| on_read(fd, Bytes::at(into, count));
    c"recv" fn recv(fd: c_int, into: Buffer, size: usize, flags: c_int) -> isize
        where consumes(fd, flags) => |count| on_read(fd, Bytes::at(into, count));
    c"__recv_chk" fn __recv_chk(fd: c_int, into: Buffer, size: usize, room: usize, flags: c_int)
        -> isize
        where consumes(fd, flags) => |count| on_read(fd, Bytes::at(into, count));
    c"recvfrom" fn recvfrom(
        fd: c_int, into: Buffer, size: usize, flags: c_int, peer: Address, length: *mut socklen_t
    ) -> isize
        where consumes(fd, flags) => |count| on_read(fd, Bytes::at(into, count));
    c"__recvfrom_chk" fn __recvfrom_chk(
        fd: c_int, into: Buffer, size: usize, room: usize, flags: c_int, peer: Address,
        length: *mut socklen_t
    ) -> isize
        where consumes(fd, flags) => |count| on_read(fd, Bytes::at(into, count));
    c"readv" fn readv(fd: c_int, parts: *const iovec, length: c_int) -> isize
        where follows(fd) => |count| on_read(fd, Bytes::in_parts(parts, count));
    c"recvmsg" fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize
        where has_setting(REQUESTS) => |count| on_message(fd, message, flags, count);

    c"write" fn write(fd: c_int, from: Source, size: usize) -> isize
        where follows(fd), write = Write::to_any(fd) => |count| write.end(Bytes::at(from, count));
    c"writev" fn writev(fd: c_int, parts: *const iovec, length: c_int) -> isize
        where follows(fd), write = Write::to_any(fd)
        => |count| write.end(Bytes::in_parts(parts, count));
    c"send" fn send(fd: c_int, from: Source, size: usize, flags: c_int) -> isize
        where follows(fd), write = Write::to_socket(fd) => |count| write.end(Bytes::at(from, count));
    c"sendto" fn sendto(
        fd: c_int, from: Source, size: usize, flags: c_int, peer: *const sockaddr, length: socklen_t
    ) -> isize
        where follows(fd), write = Write::to_socket(fd) => |count| write.end(Bytes::at(from, count));
    c"sendmsg" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize
        where follows(fd), write = Write::to_socket(fd)
        => |count| write.end(Bytes::of_message(message, count));
    c"sendfile" fn sendfile(fd: c_int, file: c_int, offset: *mut off_t, size: usize) -> isize
        where follows(fd) => |count| on_sendfile(fd, count);
    c"sendfile64" fn sendfile64(fd: c_int, file: c_int, offset: *mut off_t, size: usize) -> isize
        where follows(fd) => |count| on_sendfile(fd, count);

    c"shutdown" fn shutdown(fd: c_int, how: c_int) -> c_int
        where follows(fd) && how != libc::SHUT_RD => |_| note(fd, Transfer::ShutDown);
    // The rest only act first, and then jump to libc's.
    c"close" fn close(fd: c_int) -> c_int where { before_close(fd); false } => |_| ();
    c"epoll_wait" fn epoll_wait(fd: c_int, events: *mut epoll_event, most: c_int, limit: c_int)
        -> c_int
        where { before_epoll(); false } => |_| ();
    c"epoll_pwait" fn epoll_pwait(
        fd: c_int, events: *mut epoll_event, most: c_int, limit: c_int, mask: *const sigset_t
    ) -> c_int
        where { before_epoll(); false } => |_| ();
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "stackglass_requests")]
pub unsafe extern "C" fn read(fd: c_int, into: Buffer, size: usize) -> isize {
    type Real = unsafe extern "C" fn(c_int, Buffer, usize) -> isize;
    // SAFETY: as for the functions above. Only our own script reads `node::DESCRIPTOR`.
    unsafe {
        let real = transmute::<*mut c_void, Real>(READ.address());
        if fd == node::DESCRIPTOR && size == size_of::<node::Message>() {
            return node::answer(into.cast());
        } else if !follows(fd) {
            return real(fd, into, size);
        }
        let count = real(fd, into, size);
        on_read(fd, Bytes::at(into, count));
        count
    }
}

/// A recorder has connected.
pub fn on_start() {
    if has_setting(REQUESTS) {
        sqlite::watch_new_objects();
        if !has_setting(NO_RUNTIMES) {
            node::find_v8();
        }
    }
}

/// Call it first, because another thread may get this descriptor as soon as it is free.
#[inline]
pub fn before_close(fd: c_int) {
    if follows(fd) {
        note(fd, Transfer::Closed);
    }
}

fn before_epoll() {
    let Some(thread) = thread::current() else { return };
    let session = thread.link().map_or(0, |(session, _)| session.id);
    if thread.requests.is_loop_in.replace(session) != session {
        report(EVENT_LOOP, sys::now(), &[]);
    }
    node::end_turn(thread);
}

fn on_accept(fd: c_int) {
    if fd >= 0 {
        connections::accept(fd, true);
        node::follow_callbacks();
    }
}

/// # Safety
/// These were the arguments and the result of `connect`.
unsafe fn on_connect(fd: c_int, peer: *const sockaddr, size: socklen_t, status: c_int) {
    // SAFETY: with these results the kernel has read the address. IPv6 has its port where IPv4 has.
    unsafe {
        let goes_on = || matches!(*libc::__errno_location(), libc::EINPROGRESS | libc::EINTR);
        if (status == 0 || goes_on()) && size >= 4 {
            let [family, port] = peer.cast::<[u16; 2]>().read_unaligned();
            match c_int::from(family) {
                libc::AF_INET | libc::AF_INET6 => connections::open(fd, u16::from_be(port)),
                libc::AF_UNIX => connections::open(fd, 0),
                _ => {}
            }
        }
    }
}

fn on_read(fd: c_int, bytes: Option<Bytes>) {
    if let Some(bytes) = bytes {
        note(fd, Transfer::Read(bytes));
    }
}

fn on_sendfile(fd: c_int, count: isize) {
    if count > 0 {
        note(fd, Transfer::Sent(count as u64));
    }
}

/// A worker of Node.js's cluster gets its connections in messages from the process that accepts.
///
/// # Safety
/// These were the arguments and the result of `recvmsg`.
unsafe fn on_message(fd: c_int, message: *const msghdr, flags: c_int, count: isize) {
    if count < 0 {
        return;
    }
    // SAFETY: the kernel has filled the message, and its control data has the stated lengths.
    unsafe {
        if consumes(fd, flags) {
            on_read(fd, Bytes::of_message(message, count));
        }
        if let Some(header) = libc::CMSG_FIRSTHDR(message).as_ref()
            && (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS)
            && header.cmsg_len == libc::CMSG_LEN(size_of::<c_int>() as u32) as usize
        {
            connections::accept(libc::CMSG_DATA(header).cast::<c_int>().read_unaligned(), false);
            node::follow_callbacks();
        }
    }
}

fn has_setting(bit: u32) -> bool {
    session::header().is_some_and(|header| header.settings.load(Relaxed) & bit != 0)
}

/// Whether a receive with `flags` takes bytes from the stream and puts them in the buffer.
fn consumes(fd: c_int, flags: c_int) -> bool {
    let others = libc::MSG_PEEK | libc::MSG_TRUNC | libc::MSG_OOB | libc::MSG_ERRQUEUE;
    follows(fd) && flags & others == 0
}

/// Writes a record to the calling thread's ring, and says whether that succeeded.
fn report(kind: u32, time: u64, parts: &[&[u8]]) -> bool {
    let Some(thread) = thread::current() else { return false };
    let (is_written, has_lost) = (thread.write(kind, time, parts), &thread.requests.has_lost);
    has_lost.set(!is_written || has_lost.get() && !thread.write(LOST, time, &[]));
    is_written
}

/// Like [`report`], and faster, for the records that every statement has.
#[inline(always)]
fn report_value<T: Plain>(kind: u32, time: u64, value: T) -> bool {
    let thread = thread::known().filter(|thread| !thread.requests.has_lost.get());
    thread.and_then(|it| it.with_ring(|ring| ring.write_value(kind, time, value))) == Some(true)
        || report(kind, time, &[value.bytes()])
}
