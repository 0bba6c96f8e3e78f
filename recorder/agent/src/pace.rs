//! When a thread was last sampled, and when it may be again.

use core::cell::Cell;

/// What a thread remembers from one signal to the next. Times are on its CPU clock.
#[derive(Default)]
pub struct Pace {
    pub last_sample: Cell<u64>,
    pub rest_until: Cell<u64>,
    pub skipped: Cell<u32>,
    pub taken: Cell<u32>,
    pub has_gap: Cell<bool>,
}

impl Pace {
    pub fn reset(&self) {
        self.last_sample.take();
        self.rest_until.take();
        self.skipped.take();
        self.taken.take();
        self.has_gap.take();
    }

    pub fn has_gap(&self) -> bool {
        self.has_gap.get()
    }
}
