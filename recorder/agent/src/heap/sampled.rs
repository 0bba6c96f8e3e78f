//! The addresses of the sampled blocks that are live, as one bit for every eight bytes.
//!
//! Every `free` asks, so that takes two loads and no lock. Only pages with a set bit take memory.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::sys;

/// Linux gives higher addresses only to a program that asks for them.
const ADDRESS_BITS: u32 = 47;
const REGION_BITS: u32 = 28;
const ALIGNMENT: usize = 8;
const WORDS: usize = (1 << REGION_BITS) / ALIGNMENT / 64;

type Bitmap = [AtomicU64; WORDS];

static REGIONS: [AtomicPtr<Bitmap>; 1 << (ADDRESS_BITS - REGION_BITS)] =
    [const { AtomicPtr::new(null_mut()) }; _];

#[inline(always)]
fn bit_of(address: usize) -> Option<(&'static AtomicU64, u64)> {
    // SAFETY: a bitmap is never unmapped.
    let bitmap = unsafe { REGIONS.get(address >> REGION_BITS)?.load(Acquire).as_ref() }?;
    let index = address / ALIGNMENT;
    Some((&bitmap[index / 64 % WORDS], 1 << (index % 64)))
}

#[inline(always)]
pub fn contains(address: usize) -> bool {
    bit_of(address).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
        && address.is_multiple_of(ALIGNMENT)
}

/// False if the address cannot be kept.
pub fn insert(address: usize) -> bool {
    let region = REGIONS.get(address >> REGION_BITS);
    let Some(region) = region.filter(|_| address.is_multiple_of(ALIGNMENT)) else { return false };
    if region.load(Acquire).is_null()
        && let Some(new) = sys::allocate(size_of::<Bitmap>())
    {
        // SAFETY: the memory is ours, and nothing else knows of it unless the exchange succeeds.
        unsafe {
            sys::advise(new, size_of::<Bitmap>(), libc::MADV_NOHUGEPAGE);
            if region.compare_exchange(null_mut(), new as *mut _, AcqRel, Acquire).is_err() {
                sys::release(new, size_of::<Bitmap>());
            }
        }
    }
    bit_of(address).map(|(word, bit)| word.fetch_or(bit, Relaxed)).is_some()
}

pub fn remove(address: usize) {
    if let Some((word, bit)) = bit_of(address).filter(|_| address.is_multiple_of(ALIGNMENT)) {
        word.fetch_and(!bit, Relaxed);
    }
}
