//! The sampling loop: each turn polls every source.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use stackglass_analysis::model::Mode;

use super::Session;
use crate::collect::recording::Recording;
use crate::now;
use crate::program::signals;

impl Session {
    /// Waits a moment and gathers what has happened. Returns false once the recording is over.
    pub fn turn(&mut self) -> bool {
        const LONGEST_TURN: Duration = Duration::from_millis(10);
        let is_watching = self.collector.recording.is_wall && !self.collector.recording.is_paused;
        let period = Duration::from_nanos(self.collector.recording.period);
        let rest = Duration::from_nanos(self.poller.due.saturating_sub(now())).max(period);
        signals::sleep(match self.options.mode {
            _ if is_watching => rest.min(LONGEST_TURN),
            // Allocations can fill a ring in a few milliseconds.
            Mode::Heap if self.was_active => LONGEST_TURN / 20,
            Mode::Heap => LONGEST_TURN / 3,
            _ => LONGEST_TURN,
        });
        let activity = |recording: &Recording| (recording.ticks, recording.thread_count);
        let (has_ended, before) = (self.stop.poll(), activity(&self.collector.recording));
        self.follow_pause();
        if is_watching {
            self.poller.look(self.collector.recording.period, &mut self.collector);
        }
        // With a thousand sleeping threads, reading every ring in every period is the main cost.
        let is_due = self.collector.has_new_waits() || now() - self.drained > 3_000_000;
        if !is_watching || has_ended || is_due {
            self.drain();
        }
        self.was_active = activity(&self.collector.recording) != before;
        if self.was_active {
            self.poller.due = 0;
        }
        self.collector.locks.publish(self.samplers.agents.shared.header(), now());
        self.resident.look(self.samplers.pids(), self.start.0, &mut self.collector);
        self.collector.recording.modules.observe_generated_code();
        // In a short run, reading symbols beside the program would be a noticeable part of it.
        if now() - self.start.0 > 1_000_000_000 {
            self.names.prepare(&self.collector.recording.modules);
        }
        let counts_time =
            !self.collector.recording.is_paused && self.collector.recording.period != 0;
        self.untracked.scan(
            &self.samplers.agents,
            &mut self.samplers.tracer,
            counts_time,
            &mut self.collector,
        );
        match self.stop.exit() {
            Some(exit) => self.balance.on_exit(exit.cpu),
            None if !has_ended => {
                // An agent that joined a running process has a thread of its own.
                let own_threads = usize::from(self.header().owner_pid.load(Relaxed) != 0);
                self.balance.look(
                    self.samplers.agents.threads(),
                    &self.collector.recording,
                    own_threads,
                );
            }
            None => {}
        }
        !self.stop.is_over(self.collector.recording.ticks, || self.samplers.has_survivors())
    }

    pub(super) fn drain(&mut self) {
        self.drained = now();
        self.samplers.drain(&mut self.collector);
        self.collector.add_new_waits();
    }

    /// Runs `work` on another thread, and goes on sampling until it is done.
    pub fn beside<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let (done, finished) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _done = done;
                work()
            });
            // Most work takes less time than a turn sleeps.
            let _ = finished.recv_timeout(Duration::from_millis(3));
            while !worker.is_finished() && self.turn() {}
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
