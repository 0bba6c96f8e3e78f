//! Requests from the recorded program. `stackglass_ring::control` has the protocol.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use stackglass_record::procfs;
use stackglass_ring::control;

/// A request is sent straight after connecting, so only a starved program takes this long.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: u64 = libc::PATH_MAX as u64 + 32;

pub struct Socket {
    listener: UnixListener,
    /// The process that started this recorder, if one did.
    owner: Option<u32>,
}

pub struct Request {
    pub verb: u8,
    pub path: PathBuf,
    /// By `CLOCK_MONOTONIC`. What came before is not wanted.
    pub since: u64,
    stream: UnixStream,
}

impl Socket {
    pub fn open(owner: Option<u32>) -> io::Result<Self> {
        let name = format!("{}{}", control::SOCKET, std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, owner })
    }

    /// Does not wait for one.
    pub fn next(&self) -> Option<Request> {
        let (stream, _) = self.listener.accept().ok()?;
        let peer = getsockopt(&stream, PeerCredentials).ok()?;
        let is_same_user = peer.uid() == nix::unistd::geteuid().as_raw();
        let is_owner = self.owner == Some(peer.pid() as u32);
        if !is_same_user && !is_owner {
            return None;
        }
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        let mut message = Vec::new();
        BufReader::new(&stream).take(LONGEST_REQUEST).read_until(0, &mut message).ok()?;
        let [verb, ref path @ .., 0] = message[..] else { return None };
        let has_time = [control::COPY_SINCE, control::SAVE_SINCE].contains(&verb);
        let (since, path) = if has_time { split_time(path)? } else { (0, path) };
        let folder = procfs::working_folder(peer.pid() as u32).unwrap_or_default();
        let request =
            Request { verb, path: folder.join(Path::new(OsStr::from_bytes(path))), since, stream };
        // A program that has given up root may not choose where root writes.
        if !(if verb == control::SAVE || has_time { is_same_user } else { is_owner }) {
            request.answer(libc::EPERM);
            return None;
        }
        Some(request)
    }
}

fn split_time(message: &[u8]) -> Option<(u64, &[u8])> {
    let space = memchr::memchr(b' ', message)?;
    Some((str::from_utf8(&message[..space]).ok()?.parse().ok()?, &message[space + 1..]))
}

impl Request {
    /// `error` is an error number, or 0.
    pub fn answer(mut self, error: i32) {
        let _ = self.stream.write_all(&[error as u8]);
    }
}
