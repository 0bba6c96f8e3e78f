//! One thread's table of calls, and its private index.
//!
//! Every call that is entered is counted exactly once: when it returns, when it is found to have
//! been left by `longjmp` or an exception, or by the recorder if it is open at the end.

use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::compiler_fence;

use stackglass_ring::calls::{
    Frame, Function, Head, MAX_DEPTH, MAX_TALLIES, Tally, frame_offset, tally_offset,
};
use stackglass_ring::{RING_BYTES, Slot, role, state};

use crate::session::{self, Session};
use crate::{maps, sys};

const INDEX_SIZE: usize = (2 * MAX_TALLIES).next_power_of_two();
/// The stack pointer of a frame on a foreign stack, which is never taken to be abandoned.
const ELSEWHERE: u64 = u64::MAX;

/// All zeros at first.
pub struct Counter {
    /// The id of the table's session. A forked child has another, and not the table.
    session: u64,
    slot: *const Slot,
    table: usize,
    epoch: u64,
    /// How many of the open calls are too deep to have a frame.
    unframed: u64,
    /// Open addressing, by function address. An entry is a tally's number plus one.
    index: [u16; INDEX_SIZE],
}

impl Counter {
    #[inline]
    pub fn enter(&mut self, address: u64, place: u64, stack_pointer: Option<u64>) {
        let Some(session) = self.prepare() else { return };
        if let Some(pointer) = stack_pointer {
            self.close_abandoned(session, pointer, place);
        }
        let depth = self.head().depth as usize;
        if depth == MAX_DEPTH || !self.has_room() && self.renew(session).is_none() {
            self.unframed += 1;
            return self.head().missed += 1;
        }
        let function = Function { address, epoch: self.epoch };
        let stack_pointer = stack_pointer.unwrap_or(ELSEWHERE);
        *self.frame(depth) = Frame { function, place, stack_pointer, began: sys::now() };
        compiler_fence(Release);
        (self.head().depth, self.head().left) = (depth as u32 + 1, 0);
    }

    /// In a tail call of the hook, the function has already given its stack back.
    #[inline]
    pub fn exit(&mut self, address: u64, stack_pointer: Option<u64>, is_tail_call: bool) {
        let now = sys::now();
        let Some(session) = self.prepare() else { return };
        let (depth, mut kept) = (self.head().depth as usize, self.depth_at(stack_pointer));
        if self.unframed > 0 && kept == depth {
            return self.unframed -= 1;
        }
        if !is_tail_call || kept == depth {
            let is_own = |&level: &usize| self.frame(level).function.address == address;
            kept = (0..kept).rfind(is_own).unwrap_or(kept);
        }
        self.close_down_to(session, kept, now);
    }

    pub fn note_leaving(&mut self) {
        if self.is_current() {
            self.head().left = sys::now();
        }
    }

    pub fn end(&mut self) {
        if self.is_current() {
            self.note_leaving();
            self.hand_over();
        } else {
            self.drop_closed_table();
        }
    }

    fn drop_closed_table(&mut self) {
        if self.table != 0 && session::has_mapped(self.session) {
            // SAFETY: the table is ours, and its session has closed.
            unsafe { sys::release(core::mem::take(&mut self.table), RING_BYTES) };
        }
    }

    fn is_current(&self) -> bool {
        session::current().is_some_and(|session| session.id == self.session)
    }

    /// Sees to it that there is a table, and that the index suits the libraries now loaded.
    #[inline]
    fn prepare(&mut self) -> Option<&'static Session> {
        let session = session::current()?;
        if session.id != self.session {
            self.drop_closed_table();
            (self.table, self.unframed) = (0, 0);
            self.renew(session)?;
            self.epoch = maps::open_epoch(session).into();
        }
        // SAFETY: a session's table of slots is never unmapped.
        if unsafe { &*self.slot }.answered.load(Relaxed) != 0 {
            // The recorder has taken these figures, and wants the next ones from zero.
            self.renew(session)?;
        }
        if u64::from(session.ring.slot.epoch.load(Relaxed)) != self.epoch {
            self.epoch = maps::open_epoch(session).into();
            self.index.fill(0);
        }
        Some(session)
    }

    /// Moves the open calls to an empty table, and leaves the old one for the recorder to add up.
    #[cold]
    fn renew(&mut self, session: &'static Session) -> Option<()> {
        let (_, ring) = session::claim_ring(session.table, role::CALLS, session.pid)?;
        let mut head = Head::default();
        if self.table != 0 {
            head.depth = core::mem::take(&mut self.head().depth);
            let length = head.depth as usize * size_of::<Frame>();
            let frames = |table: usize| (table + RING_BYTES - length) as *mut u8;
            // SAFETY: both tables are ours, and the frames fit in either.
            unsafe { ptr::copy_nonoverlapping(frames(self.table), frames(ring.address()), length) };
            self.hand_over();
        }
        (self.session, self.slot, self.table) = (session.id, ring.slot, ring.address());
        *self.head() = head;
        self.index.fill(0);
        ring.slot.tid.store(sys::tid(), Relaxed);
        ring.slot.process.store(session.slot, Relaxed);
        ring.slot.state.store(state::LIVE, Release);
        Some(())
    }

    fn hand_over(&mut self) {
        // SAFETY: the table is ours and is not used again; the slot stays mapped.
        unsafe {
            sys::release(self.table, RING_BYTES);
            (*self.slot).state.store(state::ENDED, Release);
        }
    }

    /// Whether one more tally and one more frame would fit.
    fn has_room(&mut self) -> bool {
        let Head { tallies, depth, .. } = *self.head();
        tally_offset(tallies as usize + 1) <= frame_offset(depth as usize)
    }

    /// How many frames lie at or above `stack_pointer`. Those below have been left.
    #[inline]
    fn depth_at(&mut self, stack_pointer: Option<u64>) -> usize {
        let mut depth = self.head().depth as usize;
        while depth > 0 && Some(self.frame(depth - 1).stack_pointer) < stack_pointer {
            depth -= 1;
        }
        depth
    }

    /// Inlined functions share their caller's stack pointer, but no two open ones share a place too.
    #[inline]
    fn close_abandoned(&mut self, session: &'static Session, stack_pointer: u64, place: u64) {
        let mut kept = self.depth_at(Some(stack_pointer));
        for level in (0..kept).rev() {
            match self.frame(level) {
                frame if frame.stack_pointer != stack_pointer => break,
                frame if frame.place == place => kept = level,
                _ => {}
            }
        }
        if kept < self.head().depth as usize {
            self.close_down_to(session, kept, sys::now());
        }
    }

    #[inline]
    fn close_down_to(&mut self, session: &'static Session, kept: usize, now: u64) {
        for level in (kept..self.head().depth as usize).rev() {
            let Frame { function, began, .. } = *self.frame(level);
            match self.tally_of(session, function) {
                Some(number) => self.tally(number).add(began, now),
                None => self.head().missed += 1,
            }
            (self.head().depth, self.unframed) = (level as u32, 0);
        }
    }

    #[inline]
    fn tally_of(&mut self, session: &'static Session, function: Function) -> Option<usize> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let home =
            (function.address.wrapping_mul(GOLDEN_RATIO) >> (64 - INDEX_SIZE.ilog2())) as usize;
        let mut place = home;
        while let Some(number) = usize::from(self.index[place]).checked_sub(1) {
            if self.tally(number).function == function && !self.tally(number).is_full() {
                return Some(number);
            }
            place = (place + 1) % INDEX_SIZE;
        }
        if !self.has_room() {
            self.renew(session)?;
            place = home;
        }
        let number = self.head().tallies as usize;
        *self.tally(number) = Tally::new(function);
        compiler_fence(Release);
        self.head().tallies += 1;
        self.index[place] = number as u16 + 1;
        Some(number)
    }

    fn head(&mut self) -> &mut Head {
        // SAFETY: the table is mapped, and only this counter writes to it.
        unsafe { &mut *(self.table as *mut Head) }
    }

    fn tally(&mut self, number: usize) -> &mut Tally {
        // SAFETY: as for `head`; `has_room` keeps the tallies and the frames apart.
        unsafe { &mut *((self.table + tally_offset(number)) as *mut Tally) }
    }

    fn frame(&mut self, level: usize) -> &mut Frame {
        // SAFETY: as for `tally`.
        unsafe { &mut *((self.table + frame_offset(level)) as *mut Frame) }
    }
}
