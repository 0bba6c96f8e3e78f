//! An interpreter's stacks that have been read, and await the native stacks of the same moments.

use rustc_hash::FxHashMap;

use super::Moment;
use crate::procfs::is_running;

/// Why a stack was read. A thread may be sampled while a call of its is under way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Sample,
    Call,
    Wait,
}

/// The latest stack of each thread for each purpose, with its time.
pub struct Pending<T>(FxHashMap<(u32, Purpose), (u64, T)>);

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Pending<T> {
    pub fn add(&mut self, tid: u32, purpose: Purpose, time: u64, stack: T) {
        self.0.insert((tid, purpose), (time, stack));
    }

    pub fn take(&mut self, tid: u32, moment: Moment) -> Option<T> {
        let Moment::Running(time) = moment else { return self.take_wait(tid) };
        let keys = [Purpose::Sample, Purpose::Call].map(|purpose| (tid, purpose));
        let key = keys.iter().find(|key| self.0.get(key).is_some_and(|it| it.0 == time))?;
        self.0.remove(key).map(|(_, stack)| stack)
    }

    pub fn take_wait(&mut self, tid: u32) -> Option<T> {
        self.0.remove(&(tid, Purpose::Wait)).map(|(_, stack)| stack)
    }

    pub fn forget_ended_threads(&mut self) {
        self.0.retain(|&(tid, _), _| is_running(tid));
    }
}
