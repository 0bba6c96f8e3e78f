//! Asks the recorder to write a file. All of it is async-signal-safe.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{Header, control};

use super::{Descriptor, retrying};
use crate::sys::{self, Text, syscall};

/// Waits until it has been done, unless the recorder is stopped. That does it when it goes on.
pub fn make(header: &Header, verb: u8, parts: &[&[u8]]) -> c_int {
    let answered = send(header, verb, parts).and_then(|socket| {
        while !has_answer_soon(&socket)? {
            if is_stopped(header.recorder_pid.load(Relaxed)) {
                return Err(libc::EINPROGRESS);
            }
        }
        let mut answer = libc::ECONNRESET as u8;
        let buffer = &raw mut answer as usize;
        // SAFETY: `answer` is writable.
        retrying(|| unsafe { syscall(libc::SYS_read, [socket.0, buffer, 1]) })?;
        Ok(answer.into())
    });
    answered.unwrap_or_else(|error| error)
}

fn has_answer_soon(socket: &Descriptor) -> Result<bool, c_int> {
    const MILLISECONDS: usize = 200;
    let mut wanted = libc::pollfd { fd: socket.0 as c_int, events: libc::POLLIN, revents: 0 };
    let wanted = &raw mut wanted as usize;
    // SAFETY: `wanted` is one `pollfd`, which outlives the call.
    Ok(retrying(|| unsafe { syscall(libc::SYS_poll, [wanted, 1, MILLISECONDS]) })? > 0)
}

fn is_stopped(pid: u32) -> bool {
    const STATE_FIELD: usize = 3;
    let is_stopped = |state: &[u8]| Some(state == b"T");
    sys::with_stat_field(format_args!("/proc/{pid}/stat"), STATE_FIELD, is_stopped) == Some(true)
}

pub fn send(header: &Header, verb: u8, parts: &[&[u8]]) -> Result<Descriptor, c_int> {
    let socket = connect(header.recorder_pid.load(Relaxed))?;
    for mut part in [&[verb][..]].into_iter().chain(parts.iter().copied()).chain([&[0][..]]) {
        while !part.is_empty() {
            let arguments =
                [socket.0, part.as_ptr() as usize, part.len(), libc::MSG_NOSIGNAL as usize];
            // SAFETY: `part` is readable for its length.
            let sent = retrying(|| unsafe { syscall(libc::SYS_sendto, arguments) })?;
            part = part.get(sent..).unwrap_or_default();
        }
    }
    Ok(socket)
}

fn connect(recorder: u32) -> Result<Descriptor, c_int> {
    let name =
        Text::<64>::formatted(format_args!("{}{recorder}", control::SOCKET)).ok_or(libc::EINVAL)?;
    let name = name.as_c_str().to_bytes();
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    // The leading zero makes the name abstract.
    address.sun_path.iter_mut().skip(1).zip(name).for_each(|(to, &from)| *to = from as _);
    let length = size_of::<libc::sa_family_t>() + 1 + name.len();

    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;
    // SAFETY: every pointer is to a local of the size that is passed with it.
    let socket = unsafe {
        let socket =
            Descriptor(retrying(|| syscall(libc::SYS_socket, [libc::AF_UNIX as usize, kind]))?);
        retrying(|| syscall(libc::SYS_connect, [socket.0, &raw const address as usize, length]))?;
        let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
        syscall(
            libc::SYS_getsockopt,
            [socket.0, level, option, &raw mut peer as usize, &raw mut size as usize],
        );
        socket
    };
    // Anyone may take an abstract name.
    if peer.pid as u32 == recorder { Ok(socket) } else { Err(libc::ECONNREFUSED) }
}
