//! Gives each frame that Ruby shows a slot, keeps it alive, and tells the recorder its name.
//!
//! A handler only adds frames. Naming allocates, so it is done later, with the GVL. There are two
//! tables: when one has filled, the other is emptied and takes over, which lets go of old code.

use core::ffi::CStr;
use core::hint::black_box;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use stackglass_ring::ruby::FRAME;

use super::api::{self, Api, DataType, Value, is_object};
use crate::sys;
use crate::thread::{self, Thread};
use crate::zeroed::Zeroed;

const SLOTS: usize = 1 << 16;
/// A table is replaced once it has this many frames, and refuses more at twice as many.
const ENOUGH: usize = SLOTS / 4;
const MAX_TEXT: usize = 4096;

pub struct Table {
    /// Unique within the process, across `exec`.
    identity: AtomicU64,
    frames: [AtomicUsize; SLOTS],
    /// The frames in the order of their coming, each with its slot in the low bits, so that every
    /// collection reads a few pages and not all of `frames`. 0 is an entry still being made.
    order: [AtomicUsize; SLOTS],
    count: AtomicUsize,
    /// How many of `order` the recorder has been told of.
    named: AtomicUsize,
}

// SAFETY: a table is made of atomic integers, and is empty when they are 0. The tables are allocated
// before Ruby counts as found.
static TABLES: Zeroed<[Table; 2]> = unsafe { Zeroed::new() };
static CURRENT: AtomicUsize = AtomicUsize::new(0);

pub fn allocate() -> bool {
    TABLES.allocate()
}

pub fn current() -> &'static Table {
    &TABLES[CURRENT.load(Acquire) & 1]
}

/// Makes the object through which the collector sees the tables.
///
/// # Safety
/// This thread has the GVL.
pub unsafe fn root(api: &Api) {
    static TYPE: DataType = DataType { name: &b"stackglass\0"[0], mark, rest: [0; 14] };
    forget();
    // SAFETY: class 0 hides the object. Ruby marks only data that is not null.
    unsafe { (api.rb_gc_register_mark_object)((api.rb_data_typed_object_wrap)(0, 1, &TYPE)) };
}

/// Marking this way also pins a frame, so that compaction leaves its address alone.
extern "C" fn mark(_: usize) {
    let Some(api) = api::get() else { return };
    for table in &*TABLES {
        for (_, frame) in (0..table.count.load(Acquire)).filter_map(|index| table.entry(index)) {
            // SAFETY: the collector is calling, and it ignores what is not an object.
            unsafe { (api.rb_gc_mark_maybe)(frame) };
        }
    }
}

/// Empties both tables. No other thread may be using them.
pub fn forget() {
    TABLES.iter().for_each(Table::clear);
}

/// Has every frame named again, for a new recorder.
pub fn rename() {
    TABLES.iter().for_each(|table| table.named.store(0, Release));
}

/// # Safety
/// This thread has the GVL, and no other is in this function.
pub unsafe fn name_new(api: &Api, thread: &Thread) {
    for table in &*TABLES {
        // SAFETY: the caller's promise.
        unsafe { table.name_new(api, thread) };
    }
    if current().count.load(Relaxed) >= ENOUGH {
        let other = CURRENT.load(Relaxed) ^ 1;
        TABLES[other & 1].clear();
        CURRENT.store(other, Release);
    }
}

impl Table {
    pub fn identity(&self) -> u64 {
        self.identity.load(Relaxed)
    }

    pub fn has_unnamed(&self) -> bool {
        self.named.load(Relaxed) < self.count.load(Relaxed)
    }

    /// The slot of `frame`, which is added if it is new and `is_valid`. Async-signal-safe.
    #[inline]
    pub fn slot(&self, frame: Value, is_valid: impl Fn() -> bool) -> Option<u32> {
        let mut slot = frame.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOTS.ilog2());
        loop {
            let mut held = self.frames[slot].load(Relaxed);
            if held == 0 {
                let fits = frame <= usize::MAX / SLOTS && self.count.load(Relaxed) < 2 * ENOUGH;
                if !fits || !is_valid() {
                    return None;
                }
                held = self.frames[slot].compare_exchange(0, frame, AcqRel, Relaxed).map_or_else(
                    |other| other,
                    |_| {
                        let index = self.count.fetch_add(1, AcqRel);
                        self.order[index % SLOTS].store(frame * SLOTS + slot, Release);
                        frame
                    },
                );
            }
            if held == frame {
                return Some(slot as u32);
            }
            slot = (slot + 1) % SLOTS;
        }
    }

    fn entry(&self, index: usize) -> Option<(u32, Value)> {
        let entry = self.order.get(index)?.load(Acquire);
        (entry != 0).then_some(((entry % SLOTS) as u32, entry / SLOTS))
    }

    fn clear(&self) {
        let count = self.count.swap(0, AcqRel);
        // All of it, since a thread that is gone after a fork may have left an entry half made.
        if count > 0 {
            self.frames.iter().filter(|frame| frame.load(Relaxed) != 0).for_each(|frame| {
                frame.store(0, Relaxed);
            });
            self.order.iter().take(count).for_each(|slot| slot.store(0, Relaxed));
        }
        self.named.store(0, Relaxed);
        self.identity.store(sys::clock(libc::CLOCK_MONOTONIC), Relaxed);
    }

    /// # Safety
    /// This thread has the GVL, and no other is in this function.
    unsafe fn name_new(&self, api: &Api, thread: &Thread) {
        let mut index = self.named.load(Acquire);
        while let Some((slot, frame)) = self.entry(index) {
            let mut request = Request { table: self.identity(), slot, frame, ring_is_full: false };
            let mut raised = 0;
            // SAFETY: the GVL is held, and `name` is given its request.
            unsafe {
                if super::faults::attempt(thread, || api.is_frame(frame)) == Some(true) {
                    (api.rb_protect)(name, &raw mut request as Value, &mut raised);
                }
            }
            if request.ring_is_full
                || self.named.compare_exchange(index, index + 1, AcqRel, Relaxed).is_err()
            {
                return;
            }
            index += 1;
        }
    }
}

struct Request {
    table: u64,
    slot: u32,
    frame: Value,
    ring_is_full: bool,
}

/// Ruby may leave this by raising, for instance at a name that holds a NUL.
extern "C" fn name(request: Value) -> Value {
    let (Some(api), Some(thread)) = (api::get(), thread::current()) else { return 0 };
    // SAFETY: `name_new` passes a request for a live frame, with the GVL. The strings stay on this
    // stack, where the collector finds them, until their bytes have been copied.
    unsafe {
        let request = &mut *(request as *mut Request);
        let mut strings = [0, (api.rb_profile_frame_path)(request.frame)];
        if is_object(strings[1]) {
            let absolute = (api.rb_profile_frame_absolute_path)(request.frame);
            strings[1] = if is_object(absolute) { absolute } else { strings[1] };
        }
        black_box(&mut strings)[0] = (api.rb_profile_frame_full_label)(request.frame);
        let [label, path] = strings.each_mut().map(|string| match is_object(*string) {
            true => CStr::from_ptr((api.rb_string_value_cstr)(string)).to_bytes(),
            false => &[],
        });
        let [label, path] = [label, path].map(|text| &text[..text.len().min(MAX_TEXT)]);
        let line = (api.rb_profile_frame_first_lineno)(request.frame) as isize;
        let line = if line & 1 == 1 { (line >> 1).max(0) as u32 } else { 0 };
        let numbers = [request.slot, line, label.len() as u32].map(u32::to_ne_bytes);
        let parts = [&request.table.to_ne_bytes(), numbers.as_flattened(), label, path];
        request.ring_is_full = !thread.write(FRAME, sys::now(), &parts);
        black_box(&strings);
    }
    0
}
