//! `record --requests`: watches what the program reads from and writes to the connections that it
//! accepts. Each function here is libc's, and for any other descriptor it only jumps there.

mod connections;

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::slice::from_raw_parts;
use core::sync::atomic::Ordering::Relaxed;

use connections::{Transfer, follows, note};
use libc::{iovec, msghdr, off_t, sockaddr, socklen_t};
use stackglass_ring::settings::REQUESTS;

use crate::session;
use crate::sys::Next;

/// Defines functions that call libc's and then, if `$when` and they succeeded, run `$then`.
macro_rules! watch {
    ($($symbol:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        where $when:expr => |$value:ident| $then:expr;)*) => {
        struct Libc { $($name: Next),* }
        static LIBC: Libc = Libc { $($name: Next::new($symbol)),* };

        /// A program's first `write` may be in a signal handler, where looking it up is unsafe.
        extern "C" fn find_libc() {
            $(LIBC.$name.address();)*
            CLOSE.address();
        }

        $(#[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: the arguments are the caller's. Once the call has succeeded, they describe
            // readable memory, of which the result says how much was moved.
            unsafe {
                let real = transmute::<*mut c_void, Real>(LIBC.$name.address());
                if !$when {
                    return real($($argument),*);
                }
                let $value = real($($argument),*);
                if $value >= 0 {
                    $then;
                }
                $value
            }
        })*
    };
}

static CLOSE: Next = Next::new(c"close");

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = find_libc;

type Buffer = *mut c_void;
type Bytes = *const c_void;
type Address = *mut sockaddr;

watch! {
    c"accept" fn accept(fd: c_int, peer: Address, size: *mut socklen_t) -> c_int
        where wanted() => |accepted| connections::accepted(accepted);
    c"accept4" fn accept4(fd: c_int, peer: Address, size: *mut socklen_t, flags: c_int) -> c_int
        where wanted() => |accepted| connections::accepted(accepted);
    c"read" fn read(fd: c_int, into: Buffer, size: usize) -> isize
        where follows(fd) => |count| note(fd, Transfer::Read(moved(into, count)));
    c"__read_chk" fn __read_chk(fd: c_int, into: Buffer, size: usize, room: usize) -> isize
        where follows(fd) => |count| note(fd, Transfer::Read(moved(into, count)));
    c"recv" fn recv(fd: c_int, into: Buffer, size: usize, flags: c_int) -> isize
        where consumes(fd, flags) => |count| note(fd, Transfer::Read(moved(into, count)));
    c"__recv_chk" fn __recv_chk(fd: c_int, into: Buffer, size: usize, room: usize, flags: c_int)
        -> isize
        where consumes(fd, flags) => |count| note(fd, Transfer::Read(moved(into, count)));
    c"recvfrom" fn recvfrom(
        fd: c_int, into: Buffer, size: usize, flags: c_int, peer: Address, length: *mut socklen_t
    ) -> isize
        where consumes(fd, flags) => |count| note(fd, Transfer::Read(moved(into, count)));
    c"readv" fn readv(fd: c_int, parts: *const iovec, length: c_int) -> isize
        where follows(fd) => |count| each(parts, count, |part| note(fd, Transfer::Read(part)));
    c"recvmsg" fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize
        where consumes(fd, flags)
        => |count| each((*message).msg_iov, count, |part| note(fd, Transfer::Read(part)));
    c"write" fn write(fd: c_int, from: Bytes, size: usize) -> isize
        where follows(fd) => |count| note(fd, Transfer::Wrote(moved(from, count)));
    c"send" fn send(fd: c_int, from: Bytes, size: usize, flags: c_int) -> isize
        where follows(fd) => |count| note(fd, Transfer::Wrote(moved(from, count)));
    c"sendto" fn sendto(
        fd: c_int, from: Bytes, size: usize, flags: c_int, peer: *const sockaddr, length: socklen_t
    ) -> isize
        where follows(fd) => |count| note(fd, Transfer::Wrote(moved(from, count)));
    c"writev" fn writev(fd: c_int, parts: *const iovec, length: c_int) -> isize
        where follows(fd) => |count| each(parts, count, |part| note(fd, Transfer::Wrote(part)));
    c"sendmsg" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize
        where follows(fd)
        => |count| each((*message).msg_iov, count, |part| note(fd, Transfer::Wrote(part)));
    c"sendfile" fn sendfile(fd: c_int, file: c_int, offset: *mut off_t, size: usize) -> isize
        where follows(fd) => |count| note(fd, Transfer::Sent(count as u64));
    c"sendfile64" fn sendfile64(fd: c_int, file: c_int, offset: *mut off_t, size: usize) -> isize
        where follows(fd) => |count| note(fd, Transfer::Sent(count as u64));
    c"shutdown" fn shutdown(fd: c_int, how: c_int) -> c_int
        where follows(fd) && how != libc::SHUT_RD => |_status| note(fd, Transfer::Closed);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    // First, because another thread may accept with this descriptor as soon as it is free.
    if follows(fd) {
        note(fd, Transfer::Closed);
    }
    // SAFETY: the caller's.
    unsafe { transmute::<*mut c_void, unsafe extern "C" fn(c_int) -> c_int>(CLOSE.address())(fd) }
}

fn wanted() -> bool {
    session::header().is_some_and(|header| header.settings.load(Relaxed) & REQUESTS != 0)
}

/// Whether a receive with `flags` takes bytes from the stream and puts them in the buffer.
fn consumes(fd: c_int, flags: c_int) -> bool {
    let others = libc::MSG_PEEK | libc::MSG_TRUNC | libc::MSG_OOB | libc::MSG_ERRQUEUE;
    follows(fd) && flags & others == 0
}

/// # Safety
/// `count` bytes at `start` are readable.
unsafe fn moved<'a>(start: Bytes, count: isize) -> &'a [u8] {
    // SAFETY: the caller's promise. An empty buffer may be null.
    if count == 0 { &[] } else { unsafe { from_raw_parts(start.cast(), count as usize) } }
}

/// # Safety
/// `parts` describe at least `count` readable bytes.
unsafe fn each(mut parts: *const iovec, mut count: isize, mut visit: impl FnMut(&[u8])) {
    while count > 0 {
        // SAFETY: bytes are left, so there is another part.
        unsafe {
            let length = count.min((*parts).iov_len as isize);
            visit(moved((*parts).iov_base, length));
            (parts, count) = (parts.add(1), count - length);
        }
    }
}
