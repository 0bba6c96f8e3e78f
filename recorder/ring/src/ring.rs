//! A ring of records with one writer and one reader.
//!
//! A record is its length and kind as two `u32`, its time as a `u64`, and its payload. It shows only
//! once `head` has moved past it, so a writer that is killed halfway spoils nothing.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Plain, RING_BYTES, Slot, arch};

const PREFIX: usize = 16;

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub slot: &'a Slot,
    bytes: *mut u8,
}

impl<'a> Ring<'a> {
    /// # Safety
    /// `bytes` points to the slot's [`RING_BYTES`], which stay mapped while the ring is used.
    pub unsafe fn new(slot: &'a Slot, bytes: *mut u8) -> Self {
        Self { slot, bytes }
    }

    pub fn address(&self) -> usize {
        self.bytes as usize
    }

    /// Begins a record, unless the ring is full. Only one draft may be open at a time.
    pub fn draft(self) -> Option<Draft<'a>> {
        let start = self.slot.head.load(Relaxed);
        let unread = start.wrapping_sub(self.slot.tail.load(Acquire)) as usize;
        // Beginning again at the first byte keeps to the few pages that are mapped and cached.
        if unread == 0 {
            self.slot.origin.store(start, Relaxed);
        }
        let room = RING_BYTES.checked_sub(unread)?.checked_sub(PREFIX)?;
        Some(Draft { ring: self, start, length: 0, room })
    }

    /// Writes one record, or returns false if it does not fit.
    pub fn write(self, kind: u32, time: u64, parts: &[&[u8]]) -> bool {
        let Some(mut draft) = self.draft() else { return false };
        let fits = parts.iter().all(|part| draft.push(part));
        if fits {
            draft.commit(kind, time);
        }
        fits
    }

    /// Writes a record of one value with plain stores, which is much faster than copying so few bytes.
    /// Returns false if it does not fit before the point where the ring wraps.
    #[inline(always)]
    pub fn write_value<T: Plain>(self, kind: u32, time: u64, value: T) -> bool {
        let Some(draft) = self.draft().filter(|it| it.fits(size_of::<T>())) else { return false };
        let (offset, length) = (self.offset(draft.start), PREFIX + size_of::<T>());
        if offset + length > RING_BYTES {
            return false;
        }
        // SAFETY: the record lies inside the ring, where the reader does not look until `head` moves.
        unsafe {
            let record = self.bytes.add(offset);
            let prefix = [u64::from(kind) << 32 | size_of::<T>() as u64, time];
            record.cast::<[u64; 2]>().write_unaligned(prefix);
            record.add(PREFIX).cast::<T>().write_unaligned(value);
        }
        self.slot.head.store(draft.start + length as u64, Release);
        true
    }

    /// How many bytes [`read`](Self::read) has to give.
    pub fn unread(&self) -> usize {
        let unread = self.slot.head.load(Acquire).wrapping_sub(self.slot.tail.load(Relaxed));
        (unread as usize).min(RING_BYTES)
    }

    /// Moves the oldest bytes to `out`, whose length came from [`unread`](Self::unread).
    pub fn read(&self, out: &mut [u8]) {
        let tail = self.slot.tail.load(Relaxed);
        for (offset, done, length) in self.pieces(tail, out.len()) {
            // SAFETY: `pieces` stays inside the ring and inside `out`.
            unsafe { arch::copy(self.bytes.add(offset), out.as_mut_ptr().add(done), length) };
        }
        self.slot.tail.store(tail.wrapping_add(out.len() as u64), Release);
    }

    fn put(&self, position: u64, bytes: &[u8]) {
        for (offset, done, length) in self.pieces(position, bytes.len()) {
            // SAFETY: `pieces` stays inside the ring and inside `bytes`.
            unsafe { arch::copy(bytes.as_ptr().add(done), self.bytes.add(offset), length) };
        }
    }

    #[inline]
    fn offset(&self, position: u64) -> usize {
        position.wrapping_sub(self.slot.origin.load(Relaxed)) as usize % RING_BYTES
    }

    /// Splits a stretch where the ring wraps: each piece's place in the ring, in the stretch, and length.
    fn pieces(&self, position: u64, length: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        let (offset, length) = (self.offset(position), length.min(RING_BYTES));
        let first = length.min(RING_BYTES - offset);
        [(offset, 0, first), (0, first, length - first)].into_iter().filter(|piece| piece.2 > 0)
    }
}

/// A record that the reader cannot see yet. Dropping it abandons it.
pub struct Draft<'a> {
    ring: Ring<'a>,
    start: u64,
    length: usize,
    room: usize,
}

impl Draft<'_> {
    pub fn fits(&self, length: usize) -> bool {
        length <= self.room - self.length
    }

    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let fits = self.fits(bytes.len());
        if fits {
            self.ring.put(self.start + (PREFIX + self.length) as u64, bytes);
            self.length += bytes.len();
        }
        fits
    }

    /// Replaces what was pushed, from `offset` on.
    pub fn rewrite(&mut self, offset: usize, bytes: &[u8]) {
        let length = bytes.len().min(self.length.saturating_sub(offset));
        self.ring.put(self.start + (PREFIX + offset) as u64, &bytes[..length]);
    }

    pub fn commit(self, kind: u32, time: u64) {
        self.ring.put(self.start, (u64::from(kind) << 32 | self.length as u64).bytes());
        self.ring.put(self.start + 8, time.bytes());
        self.ring.slot.head.store(self.start + (PREFIX + self.length) as u64, Release);
    }
}

pub struct Record<'a> {
    pub kind: u32,
    /// `CLOCK_MONOTONIC` nanoseconds.
    pub time: u64,
    pub payload: &'a [u8],
}

/// The records in bytes that were read from a ring. It ends at the first that is malformed.
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let (word, time) = (u64::take(&mut self.0)?, u64::take(&mut self.0)?);
        let payload = self.0.split_off(..word as u32 as usize)?;
        Some(Record { kind: (word >> 32) as u32, time, payload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_ring(test: impl FnOnce(Ring)) {
        // SAFETY: a slot is made of atomic integers.
        let slot: Slot = unsafe { core::mem::zeroed() };
        let mut bytes = vec![0; RING_BYTES];
        // SAFETY: `bytes` outlives the ring.
        test(unsafe { Ring::new(&slot, bytes.as_mut_ptr()) });
    }

    fn drain(ring: Ring) -> Vec<(u32, u64, Vec<u8>)> {
        let mut bytes = vec![0; ring.unread()];
        ring.read(&mut bytes);
        Records(&bytes).map(|record| (record.kind, record.time, record.payload.into())).collect()
    }

    #[test]
    fn records_survive_the_wrap() {
        with_ring(|ring| {
            let payload: Vec<u8> = (0..300_001).map(|at| (at % 251) as u8).collect();
            // The reader stays a record behind, so that the ring is never empty.
            assert!(ring.write(7, 0, &[&payload]));
            for time in 0..20 {
                let mut bytes = vec![0; ring.unread()];
                assert!(ring.write(7, time + 1, &[&payload[..5], &payload[5..]]));
                ring.read(&mut bytes);
                let record = Records(&bytes).next().unwrap();
                assert_eq!((record.time, record.payload), (time, &payload[..]));
            }
        });
    }

    #[test]
    fn a_value_is_written_like_any_record_unless_it_would_wrap() {
        with_ring(|ring| {
            assert!(ring.write(1, 1, &[&vec![0; RING_BYTES - PREFIX - 30]]));
            let mut first = vec![0; ring.unread()];
            assert!(ring.write_value(2, 3, 4u64));
            ring.read(&mut first);
            assert!(!ring.write_value(2, 5, 6u64));
            assert_eq!(drain(ring), [(2, 3, 4u64.bytes().into())]);
        });
    }

    #[test]
    fn a_ring_that_is_read_promptly_uses_only_its_start() {
        with_ring(|ring| {
            for time in 0..20 {
                assert!(ring.write(7, time, &[&[9; 100]]));
                assert_eq!(drain(ring), [(7, time, vec![9; 100])]);
            }
            // SAFETY: the ring is larger.
            assert_eq!(unsafe { *ring.bytes.add(PREFIX + 100).cast::<[u8; 100]>() }, [0; 100]);
        });
    }

    #[test]
    fn a_full_ring_refuses_and_keeps_what_it_has() {
        with_ring(|ring| {
            let half = vec![1; RING_BYTES / 2];
            assert!(ring.write(1, 1, &[&half]));
            assert!(!ring.write(2, 2, &[&half]));
            assert_eq!(drain(ring), [(1, 1, half)]);
        });
    }

    #[test]
    fn an_unfinished_record_is_invisible() {
        with_ring(|ring| {
            assert!(ring.draft().unwrap().push(b"half"));
            assert_eq!(drain(ring), []);
        });
    }

    #[test]
    fn a_scribbled_head_is_harmless() {
        with_ring(|ring| {
            assert!(ring.write(1, 1, &[&[0xff; 64]]));
            ring.slot.tail.store(16, Relaxed);
            ring.slot.head.store(u64::MAX, Relaxed);
            assert_eq!(drain(ring), []);
        });
    }
}
