//! Copies the parts of a thread's stacks that changed since its last sample.
//!
//! A stack with megabytes of locals costs a comparison, and hardly any room in the ring.

use core::cell::Cell;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::arch::{RED_ZONE, copy};
use stackglass_ring::{
    BLOCK_BYTES, Block, Draft, HugeFrame, OTHER_STACK_BYTES, OWN_STACK_BYTES, PAGE, Plain, Sample,
    Slot, flag, other_stack_offset, own_stack_offset,
};

use crate::arch;
use crate::sys::{self, syscall};

/// The mirror of any other stack, and a buffer to read into.
pub const AREA_BYTES: usize = 2 * OTHER_STACK_BYTES;
/// How much is taken of a stack whose end is unknown.
const UNKNOWN_STACK_BYTES: u64 = 64 << 10;
const BLOCK: u64 = BLOCK_BYTES as u64;

pub struct StackCopier {
    /// The end of the thread's own stack, and how much below it is surely that stack.
    top: Cell<u64>,
    size: Cell<u64>,
    /// The address and length of the mirror of the thread's own stack.
    own_stack: Cell<(usize, usize)>,
    other_stack: usize,
}

// SAFETY: glibc's loader defines it with this type, and sets it before any library runs.
unsafe extern "C" {
    static __libc_stack_end: *const c_void;
}

impl StackCopier {
    pub fn new(area: usize) -> Self {
        Self {
            top: Cell::new(0),
            size: Cell::new(0),
            own_stack: Cell::new((0, 0)),
            other_stack: area,
        }
    }

    /// Notes the stack size of a thread that is about to be created.
    ///
    /// # Safety
    /// `attributes` is null or initialised.
    pub unsafe fn expect(&self, attributes: *const libc::pthread_attr_t) {
        let (mut defaults, mut size) = (MaybeUninit::uninit(), 0);
        // SAFETY: fresh attributes own no memory, and state the default size.
        unsafe {
            libc::pthread_attr_init(defaults.as_mut_ptr());
            libc::pthread_attr_getstacksize(
                attributes.as_ref().unwrap_or(defaults.assume_init_ref()),
                &mut size,
            );
        }
        // The thread's descriptor takes up to a page of that, above the top.
        self.size.set(size.saturating_sub(PAGE).min(OWN_STACK_BYTES) as u64);
    }

    /// On a thread that has just begun. Its variables lie above this frame, and are left out.
    pub fn locate_new(&self) {
        /// More than the frames between here and the thread's entry point, sanitizers included.
        const ENTRY_FRAMES: u64 = 2048;
        let end = arch::thread_pointer() & !(BLOCK - 1);
        let top = end.min((&raw const end as u64 + ENTRY_FRAMES) & !(BLOCK - 1));
        self.top.set(top);
        self.size.set(self.size.get().saturating_sub(end - top));
    }

    /// On a thread that began without us.
    pub fn locate_running(&self) {
        if sys::tid() != sys::pid() {
            return self.top.set(arch::thread_pointer() & !(BLOCK - 1));
        }
        let mut limits = [0u64; 2];
        // SAFETY: `limits` is laid out as an `rlimit`; the loader set the variable long ago.
        unsafe {
            syscall(libc::SYS_getrlimit, [libc::RLIMIT_STACK as _, limits.as_mut_ptr() as _]);
            self.top.set((__libc_stack_end as u64).next_multiple_of(BLOCK));
        }
        // The arguments and the environment count against the limit, with at most a quarter of it.
        self.size.set((limits[0] / 4 * 3).min(OWN_STACK_BYTES as u64));
    }

    /// Returns both mirrors to zeros, as a new ring's reader has them.
    pub fn reset(&self) {
        let (address, length) = self.own_stack.take();
        // SAFETY: both are ours, and the handler is not running.
        unsafe {
            if length > 0 {
                sys::release(address, length);
            }
            sys::advise(self.other_stack, OTHER_STACK_BYTES, libc::MADV_DONTNEED);
        }
    }

    /// Appends the changed blocks to `draft`, and notes in `sample` what is now mirrored.
    pub fn copy(
        &self,
        sample: &mut Sample,
        signal_stack: &libc::stack_t,
        slot: &Slot,
        draft: &mut Draft,
    ) {
        sample.top = self.top.get();
        let mut sp = sample.registers.sp();
        if !self.is_own(sp) {
            let (start, bytes) = self.read_other_stack(sp, signal_stack);
            let mirror = |address| self.other_stack + other_stack_offset(address);
            let end = start + bytes.len() as u64;
            sample.other_stack = [start, send(start, end, bytes.as_ptr(), mirror, draft)];
            sp = interrupted_sp(bytes, signal_stack).unwrap_or(0);
            // A block's address has to say which mirror it is for.
            if end > lowest_used(sp) && start < sample.top {
                return;
            }
        }
        let start = lowest_used(sp);
        if self.is_own(sp)
            && let Some(own_stack) = self.own_stack_mirror((sample.top - start) as usize)
        {
            let top = sample.top;
            let mirror = |address| own_stack + own_stack_offset(top, address);
            let mut from = start;
            if let Some(frame) =
                huge_frame(slot, start..top).filter(|_| sample.other_stack == [0; 2])
            {
                sample.flags |= flag::HUGE_FRAME;
                draft.push(frame.bytes());
                let inside = frame.inside();
                from = send(start, inside.start, start as *const u8, mirror, draft);
                from = if from == inside.start { inside.end } else { from };
            }
            sample.own_stack = [start, send(from, top, from as *const u8, mirror, draft)];
        }
    }

    pub fn is_own(&self, sp: u64) -> bool {
        sp < self.top.get() && self.top.get() - lowest_used(sp) <= self.size.get()
    }

    fn own_stack_mirror(&self, needed: usize) -> Option<usize> {
        let (address, length) = self.own_stack.get();
        if needed <= length {
            return Some(address);
        }
        let grown = needed.next_power_of_two().max(16 * PAGE);
        let address = if length == 0 {
            sys::allocate(grown)?
        } else {
            let arguments = [address, length, grown, libc::MREMAP_MAYMOVE as usize];
            // SAFETY: the mirror is ours, and only `self.own_stack` points to it.
            usize::try_from(unsafe { syscall(libc::SYS_mremap, arguments) }).ok()?
        };
        self.own_stack.set((address, grown));
        Some(address)
    }

    /// Reads a stack whose bounds are uncertain through the kernel, which stops at a gap.
    fn read_other_stack(&self, sp: u64, signal_stack: &libc::stack_t) -> (u64, &[u8]) {
        let start = lowest_used(sp);
        let signal_top = signal_stack.ss_sp as u64 + signal_stack.ss_size as u64;
        let length = if (signal_stack.ss_sp as u64..signal_top).contains(&sp) {
            signal_top.next_multiple_of(BLOCK) - start
        } else {
            let to_top = self.top.get().wrapping_sub(start);
            if to_top <= OTHER_STACK_BYTES as u64 { to_top } else { UNKNOWN_STACK_BYTES }
        };
        let (buffer, length) =
            (self.other_stack + OTHER_STACK_BYTES, OTHER_STACK_BYTES.min(length as usize));
        let (to, from) = ([buffer, length], [start as usize, length]);
        let arguments = [sys::tid() as usize, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1];
        // SAFETY: the buffer is ours and holds `OTHER_STACK_BYTES`; both arrays are laid out as an `iovec`.
        unsafe {
            let read = syscall(libc::SYS_process_vm_readv, arguments).max(0) as usize;
            (start, core::slice::from_raw_parts(buffer as *const u8, read & !(BLOCK_BYTES - 1)))
        }
    }
}

/// The frame that the recorder has named, if it is still on the `live` part of the stack.
fn huge_frame(slot: &Slot, live: Range<u64>) -> Option<HugeFrame> {
    let ends = slot.huge_frame.each_ref().map(|end| end.each_ref().map(|it| it.load(Relaxed)));
    let stays = |&[address, word]: &[u64; 2]| {
        // SAFETY: the address has just been found aligned, and inside the live stack.
        live.contains(&address)
            && address % 8 == 0
            && unsafe { (address as *const u64).read_volatile() } == word
    };
    let frame = HugeFrame { ends: ends.map(|[address, _]| address) };
    (ends.iter().all(stays) && !frame.inside().is_empty()).then_some(frame)
}

/// The first block to copy. The page below the stack pointer's may be a guard.
fn lowest_used(sp: u64) -> u64 {
    sp.saturating_sub(RED_ZONE).max(sp & !(PAGE as u64 - 1)) & !(BLOCK - 1)
}

/// Sends the blocks from `start` to `end` that differ from their mirror, reading them at `source`.
/// Returns the address that it reached before the ring was full.
fn send(
    start: u64,
    end: u64,
    source: *const u8,
    mirror: impl Fn(u64) -> usize,
    draft: &mut Draft,
) -> u64 {
    for address in (start..end).step_by(BLOCK_BYTES) {
        let mirror = mirror(address) as *mut u8;
        // SAFETY: the source is live stack or our buffer, the mirror is ours, and both are aligned.
        unsafe {
            let block = source.add((address - start) as usize);
            if arch::blocks_differ(block, mirror) {
                if !draft.fits(size_of::<Block>()) {
                    return address;
                }
                // Another thread may be writing here, so both sides get one and the same copy.
                copy(block, mirror, BLOCK_BYTES);
                draft.push(address.bytes());
                draft.push(core::slice::from_raw_parts(mirror, BLOCK_BYTES));
            }
        }
    }
    end
}

/// Where the thread was before one of the program's handlers took it to the alternate stack.
fn interrupted_sp(stack: &[u8], signal_stack: &libc::stack_t) -> Option<u64> {
    // SAFETY: any bytes are a number.
    let (_, words, _) = unsafe { stack.align_to::<u64>() };
    let (base, size) = (signal_stack.ss_sp as u64, signal_stack.ss_size as u64);
    let is_frame = |frame: &&[u64]| {
        frame[arch::FRAME_STACK_BASE] == base && frame[arch::FRAME_STACK_BASE + 2] == size
    };
    let outermost = words.windows(arch::FRAME_SP + 1).rev().find(is_frame);
    outermost.filter(|_| size > 0).map(|frame| frame[arch::FRAME_SP])
}
