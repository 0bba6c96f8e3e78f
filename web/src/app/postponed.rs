//! A change of the URL that waits until the user has stopped panning or zooming.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use gloo::timers::callback::Timeout;

const DELAY_MS: u32 = 250;

type Slot = RefCell<Option<Box<dyn FnOnce()>>>;

thread_local! {
    static LATEST: RefCell<Weak<Slot>> = RefCell::default();
}

/// Dropping it cancels the change.
pub struct Postponed {
    _change: Rc<Slot>,
    _timer: Timeout,
}

impl Postponed {
    /// `change` runs after a moment, or just before the next step in the history, so that Back
    /// returns to it.
    pub fn new(change: impl FnOnce() + 'static) -> Self {
        let slot: Rc<Slot> = Rc::new(RefCell::new(Some(Box::new(change))));
        LATEST.set(Rc::downgrade(&slot));
        let timed = Rc::downgrade(&slot);
        Self { _change: slot, _timer: Timeout::new(DELAY_MS, move || run(&timed)) }
    }
}

fn run(slot: &Weak<Slot>) {
    if let Some(change) = slot.upgrade().and_then(|slot| slot.take()) {
        change();
    }
}

pub(super) fn flush() {
    run(&LATEST.take());
}

/// Drops the change, which belongs to the place in the history that the user has just left.
pub(super) fn forget() {
    if let Some(slot) = LATEST.take().upgrade() {
        slot.take();
    }
}
