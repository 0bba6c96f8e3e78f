//! What is known of a thread's waiting in wall mode. The poller of blocked threads keeps it up to
//! date, and the collector reads the thread's clocks through it.

use std::fs::File;

use crate::procfs::{SchedStat, may_keep, thread_file};

pub struct WaitState {
    ids: (u32, u32),
    /// Kept open where there are descriptors enough.
    schedstat: Option<File>,
    /// As they were when the thread was last found blocked, unless it has run since.
    pub blocked: Option<SchedStat>,
    /// When it last ran, and when to look again.
    pub active: u64,
    pub due: u64,
    pub waits: u32,
    /// The tracer has said that a signal stopped it. Its state cannot tell that from the brief
    /// stops for a sample or a call.
    pub is_held: bool,
    /// Its clocks in that stop, which is over once they move.
    pub held_at: Option<SchedStat>,
}

impl WaitState {
    pub fn new(pid: u32, tid: u32) -> Self {
        let schedstat = thread_file(pid, tid, "schedstat").filter(may_keep);
        Self {
            ids: (pid, tid),
            schedstat,
            blocked: None,
            active: 0,
            due: 0,
            waits: 0,
            is_held: false,
            held_at: None,
        }
    }

    pub fn clocks(&self) -> Option<SchedStat> {
        self.schedstat
            .as_ref()
            .map_or_else(|| SchedStat::of(self.ids.0, self.ids.1), SchedStat::read)
    }

    pub fn last_cpu(&self) -> Option<u64> {
        self.blocked.map(|clocks| clocks.cpu)
    }

    /// The tracer holds the thread until its process is continued.
    pub fn note_stop(&mut self) {
        (self.is_held, self.held_at) = (true, None);
        self.wake();
    }

    /// Has the next look be a thorough one, and soon.
    pub fn wake(&mut self) {
        (self.blocked, self.due) = (None, 0);
    }
}
