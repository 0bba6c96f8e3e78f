//! The memory of a running virtual machine. It changes as it is read, so nothing in it is trusted.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::procfs;

/// It stays with one image of its process, whoever has the pid later.
pub struct ProcessMemory(File);

/// Whether `word` can be an address of a program. Adding an offset to one cannot overflow.
pub fn as_address(word: u64) -> Option<u64> {
    (4096..1 << 56).contains(&word).then_some(word)
}

impl ProcessMemory {
    pub fn open(pid: u32) -> io::Result<Self> {
        procfs::memory(pid).map(Self)
    }

    /// Fills as much of `buffer` as is mapped, and says how much that was.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address).unwrap_or(0)
    }

    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    /// Refuses a length that no table or source text has.
    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        const LONGEST: u64 = 128 << 20;
        let mut bytes = vec![0; Some(length).filter(|&it| it <= LONGEST)? as usize];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        (self.read(address, words.as_flattened_mut()) == 8 * N)
            .then(|| words.map(u64::from_ne_bytes))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    pub fn pointer(&self, address: u64) -> Option<u64> {
        as_address(self.word(address)?)
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_ne_bytes)
    }

    pub fn u16(&self, address: u64) -> Option<u16> {
        self.array(address).map(u16::from_ne_bytes)
    }

    /// The C string at `address`, up to 127 bytes of it.
    pub fn name(&self, address: u64) -> Option<String> {
        let mut bytes = [0; 128];
        (self.read(address, &mut bytes[..127]) > 0).then_some(())?;
        Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, &bytes)?]).into())
    }
}
