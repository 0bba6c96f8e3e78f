//! Each thread's CPU time, from the records of context switches.
//!
//! An inherited perf event cannot put its thread's clock in a sample. Counting samples instead would
//! miss every thread that lives for less than a period, and all kernel time where that is hidden.

use rustc_hash::FxHashMap;

use super::records::Stream;

#[derive(Default)]
pub struct Clocks {
    cores: Vec<CoreState>,
    threads: FxHashMap<u32, ThreadClock>,
    pub is_paused: bool,
}

#[derive(Clone, Default)]
struct CoreState {
    running: Option<u32>,
    /// Up to here, the core's time is on a thread's clock.
    counted: u64,
    loses_samples: bool,
    loses_switches: bool,
}

#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct ThreadClock {
    /// Nanoseconds on a core, without those in which its samples were paused or lost.
    pub cpu: u64,
    /// A bit for each core that it has run on, modulo 128.
    cores: u128,
}

impl ThreadClock {
    pub fn core_count(self) -> u64 {
        self.cores.count_ones().into()
    }
}

impl Clocks {
    pub fn new(cores: usize) -> Self {
        Self { cores: vec![CoreState::default(); cores], ..Self::default() }
    }

    pub fn of(&self, tid: u32) -> ThreadClock {
        self.threads.get(&tid).copied().unwrap_or_default()
    }

    /// The next thread with this id starts from 0.
    pub fn remove(&mut self, tid: u32) -> ThreadClock {
        self.threads.remove(&tid).unwrap_or_default()
    }

    pub fn core_count(&self) -> usize {
        self.cores.len()
    }

    /// Counts the core's time up to `time`, and returns the thread that runs on it.
    pub fn advance(&mut self, core: usize, time: u64) -> Option<u32> {
        let state = &mut self.cores[core];
        let passed = time.saturating_sub(state.counted);
        state.counted += passed;
        let (tid, is_counted) = (state.running?, !state.loses_samples);
        if is_counted {
            self.add(core, tid, passed);
        }
        Some(tid)
    }

    fn add(&mut self, core: usize, tid: u32, time: u64) {
        if !self.is_paused {
            let clock = self.threads.entry(tid).or_default();
            clock.cpu += time;
            clock.cores |= 1 << (core % 128);
        }
    }

    /// From `time` on the core runs `next`, or no recorded thread. Returns the one that ran before.
    pub fn switch(&mut self, core: usize, time: u64, next: Option<u32>) -> Option<u32> {
        let previous = self.advance(core, time);
        let state = &mut self.cores[core];
        state.running = next.filter(|_| !state.loses_switches);
        previous
    }

    /// A sample shows that the thread runs. If its switch was not seen, it counts for one period.
    pub fn note_sample(&mut self, core: usize, time: u64, tid: u32, period: u64) {
        if self.switch(core, time, Some(tid)) != Some(tid) {
            self.add(core, tid, period);
        }
    }

    pub fn note_full(&mut self, core: usize, time: u64, stream: Stream, is_full: bool) {
        self.advance(core, time);
        let state = &mut self.cores[core];
        match stream {
            Stream::Samples => state.loses_samples = is_full,
            Stream::Changes => (state.loses_switches, state.running) = (is_full, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_has_its_time_on_every_core_and_none_of_its_waits() {
        let mut clocks = Clocks::new(2);
        clocks.switch(0, 100, Some(7));
        clocks.note_sample(0, 110, 7, 10);
        clocks.switch(0, 115, None);
        clocks.switch(1, 500, Some(7));
        clocks.advance(1, 530);
        assert_eq!((clocks.of(7).cpu, clocks.of(7).core_count()), (45, 2));
    }

    #[test]
    fn time_whose_samples_were_lost_goes_to_no_later_sample() {
        let mut clocks = Clocks::new(1);
        clocks.switch(0, 100, Some(7));
        clocks.note_full(0, 120, Stream::Samples, true);
        clocks.note_full(0, 900, Stream::Samples, false);
        clocks.note_sample(0, 905, 7, 10);
        assert_eq!(clocks.of(7).cpu, 25);
    }

    #[test]
    fn without_switches_each_sample_is_one_period() {
        let mut clocks = Clocks::new(1);
        clocks.switch(0, 100, Some(7));
        clocks.note_full(0, 103, Stream::Changes, true);
        for time in [200, 900] {
            clocks.note_sample(0, time, 7, 10);
        }
        assert_eq!(clocks.of(7).cpu, 23);
    }
}
