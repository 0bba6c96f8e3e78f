//! Heap mode: samples allocations by their bytes, and reports the frees of those that it sampled.
//!
//! This is in a second build of the agent, so that no other mode stands between a program and its
//! allocator. That build's constructors run before those of every other library.

mod allocator;
mod exports;
mod mappings;
mod python;
mod records;
mod sampled;
mod spare_rings;

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stackglass_ring::heap::{Change, action};

use crate::heap_sampler::Sampler;
use crate::{environment, session};

/// What is allocated before this is set is the agent's own.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `variables` is what the loader gives to constructors, and no other thread runs.
pub unsafe fn prepare(variables: environment::Strings) {
    // SAFETY: as the caller promised.
    unsafe {
        environment::provide(variables);
        mappings::find_next();
        allocator::find_next();
        python::watch_allocators();
    }
}

/// The agent has joined its recorder.
pub fn begin() {
    // SAFETY: `getauxval` has no preconditions.
    let address = unsafe { libc::getauxval(libc::AT_ENTRY) };
    if let Some(session) = session::current() {
        crate::maps::open_epoch(session);
    }
    records::send_now(Change { action: action::BEGIN, address, ..Change::default() });
    HAS_BEGUN.store(true, Relaxed);
}

pub fn after_fork() {
    spare_rings::forget();
    Sampler::own().reset();
}

pub fn before_leaving() {
    records::send_now(Change { action: action::LEAVE, ..Change::default() });
}

pub fn after_failed_exec() {
    records::send_now(Change { action: action::STAY, ..Change::default() });
}

/// Calls an allocator for a block of `size` bytes.
///
/// One entrance may call another, as `operator new` calls `malloc`. The innermost counts the block.
#[inline(always)]
fn allocate(size: usize, call: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let sampler = Sampler::own();
    let before = sampler.allocations.get();
    let block = call();
    if sampler.allocations.get() == before && !block.is_null() && !sampler.passes_over(size) {
        consider(block as usize, size);
    }
    block
}

#[cold]
#[inline(never)]
fn consider(address: usize, size: usize) {
    let Some(header) = session::header().filter(|_| HAS_BEGUN.load(Relaxed)) else { return };
    let sampler = Sampler::own();
    let Some(interval) = sampler.picks(size, header) else { return };
    if !session::is_recording() {
        return;
    }
    // A block whose free would go unnoticed must not be reported.
    if sampled::insert(address) {
        let (address, size) = (address as u64, size as u64);
        let change = Change { action: action::ALLOCATE, address, size, detail: interval, tid: 0 };
        if let Some(time) = records::send_with_stack(change) {
            return sampler.note_sample(time);
        }
    }
    sampled::remove(address);
    records::count_lost_sample();
}

/// Call before an allocator frees `block`.
#[inline(always)]
fn release(block: *mut c_void) {
    #[cold]
    #[inline(never)]
    fn report(address: usize) {
        records::send_now(withdraw(address));
    }
    if sampled::contains(block as usize) {
        report(block as usize);
    }
}

/// Stops following a sampled block, and returns the change that says so.
fn withdraw(address: usize) -> Change {
    sampled::remove(address);
    let detail = Sampler::own().time_of_latest_allocation();
    Change { action: action::FREE, address: address as u64, detail, ..Change::default() }
}

/// Calls an allocator to resize `block`, which counts as a free and an allocation.
#[inline(always)]
fn reallocate(block: *mut c_void, size: usize, call: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if !sampled::contains(block as usize) {
        return allocate(size, call);
    }
    // Another thread can be given the address before the call returns.
    let (freed, time) = (withdraw(block as usize), records::next_time());
    allocate(size, || {
        let resized = call();
        if resized.is_null() && size != 0 {
            sampled::insert(block as usize);
        } else {
            records::send(freed, time);
        }
        resized
    })
}
