//! Reads another process's memory.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

const PAGE: u64 = 4096;

/// Fills as much of `buffer` as is mapped, and says how much that was.
pub fn read(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
    process_vm_readv(Pid::from_raw(tid as i32), &mut [IoSliceMut::new(buffer)], &[remote])
        .unwrap_or(0)
}

pub fn array<const N: usize>(tid: u32, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (read(tid, address, &mut bytes) == N).then_some(bytes)
}

pub fn word(tid: u32, address: u64) -> Option<u64> {
    array(tid, address).map(u64::from_ne_bytes)
}

pub fn int(tid: u32, address: u64) -> Option<i32> {
    array(tid, address).map(i32::from_ne_bytes)
}

/// A C string of up to `PATH_MAX` bytes.
pub fn path(tid: u32, mut address: u64) -> Option<Vec<u8>> {
    let mut path = Vec::new();
    let mut piece = [0; 256];
    while path.len() < libc::PATH_MAX as usize {
        let wanted = piece.len().min((PAGE - address % PAGE) as usize);
        let length = read(tid, address, &mut piece[..wanted]);
        let end = memchr::memchr(0, &piece[..length]);
        path.extend(&piece[..end.unwrap_or(length)]);
        if end.is_some() {
            return Some(path);
        }
        if length == 0 {
            break;
        }
        address += length as u64;
    }
    None
}
