//! Accounts for a thread's time: decides how much of it each sample and each wait stands for.
//!
//! The kernel's clocks give the totals and the samples only say where, so the rows add up to the
//! thread's CPU clock, and in wall mode to its lifetime.

use stackglass_analysis::model::{FunctionKind, KERNEL, STOPPED_BY_RECORDER, WAITING_FOR_A_CORE};

use super::rows::{Rows, SampleRow};
use super::stacks::{AddressStacks, Node};
use crate::event::{Origin, Tick};

/// The CPU time of a thread that ended before its first sample.
const TOO_SHORT: &str = "[too short to sample]";
/// That of a thread which ran for long and could not be sampled.
pub const NOT_SAMPLED: &str = "[not sampled]";
/// What the kernel and the loader do before a program's own code runs.
pub const PROCESS_START: &str = "[process start]";
/// A wait that was over before the recorder looked.
pub const UNSEEN_WAIT: &str = "[blocked]";

/// Once this much kernel time has found no sample in the kernel, the present stack gets it. Such samples
/// come no closer than the kernel's tick, whatever the rate.
pub fn most_unplaced_kernel_time(interval: u64) -> u64 {
    16 * interval.max(2_000_000)
}

/// Where a thread was seen blocked: the stack, and the same with the wait's name as its leaf.
#[derive(Clone, Copy)]
pub struct Wait {
    pub stack: Node,
    pub leaf: Node,
}

#[derive(Default)]
pub struct TimeAccount {
    pub rows: Rows,
    /// The CPU time that has ever been put in rows.
    pub cpu_in_rows: u64,
    interval: u64,
    /// The reading of the CPU clock up to which time is in a row or in `unplaced_kernel`.
    cpu: u64,
    /// Kernel time, for the next sample that is taken in the kernel.
    unplaced_kernel: u64,
    period: u64,
    last: Option<Node>,
    /// That of the latest sample.
    origin: Origin,
    last_in_kernel: Option<Node>,
    /// The tracer stops the thread for samples or calls.
    is_traced: bool,
    wall: Option<Wall>,
}

#[derive(Default)]
struct Wall {
    /// Where the next row starts.
    cursor: u64,
    /// How much of the thread's waiting for a core is in rows.
    delay: u64,
    /// The last wait that was seen, and when.
    wait: Option<(Wait, u64)>,
    /// No sample has come since.
    is_open: bool,
    /// When a look last found the thread in a wait of its own, however short, unless a later one
    /// found it stopped by the tracer.
    own_wait: Option<u64>,
}

impl TimeAccount {
    pub fn new(interval: u64, cpu: u64) -> Self {
        Self { interval, cpu, ..Self::default() }
    }

    /// Accounts for all time from `time` on, at which the thread had waited for a core for `delay`.
    pub fn start_wall(&mut self, time: u64, delay: u64) {
        self.wall = Some(Wall { cursor: time, delay, ..Wall::default() });
    }

    pub fn stop_wall(&mut self) {
        self.wall = None;
    }

    pub fn expect_stops(&mut self) {
        self.is_traced = true;
    }

    /// A look found the thread off the CPU. Time that no look explains goes the way of the latest.
    pub fn note_look(&mut self, time: u64, is_own_wait: bool) {
        if let Some(wall) = &mut self.wall {
            wall.own_wait = is_own_wait.then_some(time);
        }
    }

    /// Leaves out the CPU time up to this reading.
    pub fn skip_to(&mut self, cpu: u64) {
        self.cpu = cpu;
    }

    /// Gives a sample its share of the CPU clock. `delay` tells how long the thread has waited for a
    /// core in all.
    ///
    /// Say that the perf event, which sees only user time, has a period of 1 ms, and that a sample
    /// in `parse` comes when the clock has advanced by 5 ms. `parse` gets 1 ms. The other 4 ms were
    /// spent in the kernel, and wait in `unplaced_kernel` for the next timer sample that finds the
    /// thread there. If that is in `read`, they become a row of `read` with the leaf `[kernel]`.
    pub fn tick(
        &mut self,
        stacks: &mut AddressStacks,
        tick: &Tick,
        (node, is_in_kernel): (Node, bool),
        delay: impl FnOnce() -> Option<u64>,
    ) {
        let most_unplaced = most_unplaced_kernel_time(self.interval);
        let period = tick.period;
        self.origin = tick.origin;
        self.is_traced |= tick.origin == Origin::Beat;
        if tick.is_after_gap {
            let skipped = tick.cpu.saturating_sub(self.cpu).saturating_sub(self.interval);
            self.cpu += skipped;
            if let Some(wall) = &mut self.wall {
                wall.cursor = wall.cursor.saturating_add(skipped).min(tick.time);
            }
        }
        let passed = tick.cpu.saturating_sub(self.cpu);
        self.account_until(stacks, tick.time, tick.cpu, node, None, delay);
        let length = if period == 0 {
            self.cpu += passed;
            passed
        } else if tick.is_timer {
            // Each whole period without a perf signal ended in the kernel.
            let missed = passed.saturating_sub(period / 4) / period * period;
            (self.cpu, self.unplaced_kernel) = (self.cpu + missed, self.unplaced_kernel + missed);
            let is_due = is_in_kernel || self.unplaced_kernel >= most_unplaced;
            if is_due { std::mem::take(&mut self.unplaced_kernel) } else { 0 }
        } else {
            let covered = period.saturating_mul(u64::from(tick.skipped) + 1);
            // A new period starts afresh, on top of what had passed of the old one.
            let slack = if self.period == period { period / 2 } else { period };
            let length = if passed < covered.saturating_add(slack) { passed } else { covered };
            (self.cpu, self.unplaced_kernel, self.period) =
                (tick.cpu.max(self.cpu), self.unplaced_kernel + passed - length, period);
            length
        };
        let is_kernel = tick.is_timer && (is_in_kernel || period != 0);
        let leaf = if is_kernel {
            stacks.push_label(Some(node), KERNEL, FunctionKind::Kernel)
        } else {
            node
        };
        if is_kernel && is_in_kernel {
            self.last_in_kernel = Some(leaf);
        } else {
            self.last = Some(node);
        }
        if !tick.is_timer && self.unplaced_kernel >= most_unplaced {
            let kernel = stacks.push_label(Some(node), KERNEL, FunctionKind::Kernel);
            let unplaced = std::mem::take(&mut self.unplaced_kernel);
            self.run(kernel, tick.time.saturating_sub(length), unplaced, None);
        }
        self.run(
            leaf,
            tick.time.saturating_sub(self.unaccounted(tick.cpu)),
            length,
            Some(tick.origin),
        );
    }

    /// Gives the CPU time up to this reading, which ended at `time`, to `node`.
    pub fn charge(&mut self, node: Node, time: u64, cpu: u64) {
        let length = cpu.saturating_sub(self.cpu);
        self.cpu += length;
        self.run(node, time, length, None);
    }

    /// The thread is blocked in `wait`, and has run since it was last seen so.
    pub fn block(
        &mut self,
        stacks: &mut AddressStacks,
        time: u64,
        cpu: u64,
        delay: u64,
        wait: Wait,
    ) {
        /// About as long as a timer's sample in the kernel usually takes to come.
        const MOST_CARRIED: u64 = 4_000_000;
        self.note_look(time, true);
        // Kernel time that is carried past the wait would put all later rows that much too early,
        // and so outside their requests.
        if self.wall.is_some() && self.unplaced_kernel >= MOST_CARRIED.max(2 * self.interval) {
            let kernel = self.latest_in_kernel(stacks, self.last.unwrap_or(wait.stack));
            let unplaced = std::mem::take(&mut self.unplaced_kernel);
            self.run(kernel, time, unplaced, None);
        }
        self.account_until(stacks, time, cpu, wait.stack, Some(wait), || Some(delay));
    }

    /// The stack of the last sample in the kernel, or else the kernel under `node`.
    fn latest_in_kernel(&self, stacks: &mut AddressStacks, node: Node) -> Node {
        self.last_in_kernel
            .unwrap_or_else(|| stacks.push_label(Some(node), KERNEL, FunctionKind::Kernel))
    }

    /// The thread has not run since it was last seen blocked.
    pub fn still_blocked(&mut self, time: u64) {
        if let Some(Wall { wait: Some((_, seen)), .. }) = &mut self.wall {
            *seen = time;
        }
        self.note_look(time, true);
    }

    /// Whether no sample has come since the last wait, whose end is therefore in no row yet.
    pub fn has_open_wait(&self) -> bool {
        self.wall.as_ref().is_some_and(|wall| wall.is_open)
    }

    /// Puts the wait that the thread is in into a row, up to `time`.
    pub fn flush_wait(&mut self, stacks: &mut AddressStacks, time: u64, cpu: u64, delay: u64) {
        if let Some(Wall { wait: Some((wait, _)), is_open: true, .. }) = self.wall {
            self.block(stacks, time, cpu, delay, wait);
        }
    }

    /// Accounts for all up to the thread's end. `routine` is the function that it was started on.
    pub fn close(
        &mut self,
        stacks: &mut AddressStacks,
        time: u64,
        cpu: u64,
        routine: Option<Node>,
        delay: Option<u64>,
    ) {
        if cpu <= self.cpu && self.unplaced_kernel == 0 && self.wall.is_none() {
            return;
        }
        let last = self.last.or(self.last_in_kernel);
        let label = if self.unsampled(cpu) > 16 * self.interval.max(2_000_000) {
            NOT_SAMPLED
        } else {
            TOO_SHORT
        };
        let node = last.unwrap_or_else(|| stacks.push_label(routine, label, FunctionKind::Runtime));
        self.account_until(stacks, time, cpu, node, None, || delay);
        let unplaced = std::mem::take(&mut self.unplaced_kernel);
        let kernel = self.latest_in_kernel(stacks, node);
        self.run(kernel, time.saturating_sub(self.unaccounted(cpu)), unplaced, None);
        // In a thread that lives in the kernel, the last user sample may be long ago.
        let is_in_kernel = cpu > self.cpu + 2 * self.interval && self.period != 0;
        let length = cpu.saturating_sub(self.cpu);
        self.cpu += length;
        let (node, origin) =
            if is_in_kernel { (kernel, Origin::Final) } else { (node, self.origin) };
        self.add_running(SampleRow {
            node,
            start: time.saturating_sub(length),
            length,
            samples: 0,
            origin,
        });
    }

    /// Drops the rows, and every stack: their tree is gone.
    pub fn forget(&mut self) {
        (self.rows, self.last, self.last_in_kernel) = (Rows::default(), None, None);
        if let Some(wall) = &mut self.wall {
            (wall.wait, wall.is_open) = (None, false);
        }
    }

    /// The CPU time from the last sample up to this reading.
    pub fn unsampled(&self, cpu: u64) -> u64 {
        cpu.saturating_sub(self.cpu)
    }

    fn unaccounted(&self, cpu: u64) -> u64 {
        self.unsampled(cpu).saturating_add(self.unplaced_kernel)
    }

    /// `sample` is the origin of the sample that the time comes with, if it has one.
    fn run(&mut self, node: Node, end: u64, length: u64, sample: Option<Origin>) {
        let (samples, origin) = (sample.is_some().into(), sample.unwrap_or_default());
        self.add_running(SampleRow {
            node,
            start: end.saturating_sub(length),
            length,
            samples,
            origin,
        });
    }

    fn add_running(&mut self, mut row: SampleRow) {
        self.cpu_in_rows += row.length;
        if let Some(wall) = &mut self.wall {
            row.start = wall.cursor;
            wall.cursor += row.length;
        }
        self.rows.push(row, false);
    }

    /// Puts the time off the CPU before `time` into rows. The thread is now at `node`, or in `now`.
    ///
    /// Say that 10 ms have passed since the last row, of which the CPU clock has 2 and the wait for a
    /// core 1. The other 7 ms were blocked, and go to the wait that was last seen. If the thread is
    /// in another wait now, the two share them at the midpoint between the looks.
    fn account_until(
        &mut self,
        stacks: &mut AddressStacks,
        time: u64,
        cpu: u64,
        node: Node,
        now: Option<Wait>,
        delay: impl FnOnce() -> Option<u64>,
    ) {
        /// Less than this is noise, and stays for later.
        const NOISE: u64 = 50_000;
        /// Waits between two looks are like the last that was seen, if that was this recently.
        const RECENT: u64 = 100_000_000;
        let (unaccounted, interval) = (self.unaccounted(cpu), self.interval.max(1));
        let Some(wall) = &mut self.wall else { return };
        let before = wall.wait.filter(|&(_, seen)| wall.is_open || time < seen + RECENT);
        let off = time.saturating_sub(wall.cursor).saturating_sub(unaccounted);
        if off >= NOISE {
            let unexplained = if wall.is_open { 0 } else { off };
            let mut runnable =
                delay().map_or(unexplained, |delay| delay.saturating_sub(wall.delay).min(off));
            wall.delay += runnable;
            let has_waited = wall.is_open || wall.own_wait.is_some_and(|seen| time < seen + RECENT);
            let stopped = if self.is_traced && !has_waited { off - runnable } else { 0 };
            let blocked = off - runnable - stopped;
            let earlier = match (before, now) {
                (Some((_, seen)), Some(_)) if wall.is_open => {
                    blocked.min(seen.midpoint(time).saturating_sub(wall.cursor))
                }
                (Some(_), None) => blocked,
                _ => 0,
            };
            let mut later = blocked - earlier;
            // Interrupts and a hypervisor take the core away without the scheduler's knowing.
            if now.is_none() && later < interval / 4 {
                runnable += std::mem::take(&mut later);
            }
            let woken = before.filter(|_| wall.is_open).map_or(node, |(wait, _)| wait.stack);
            let mut add = |length: u64, leaf: &mut dyn FnMut() -> Node| {
                if length > 0 {
                    // As many as a sampler with a fixed beat would have taken.
                    let samples = (wall.cursor + length) / interval - wall.cursor / interval;
                    let (start, samples, origin) = (wall.cursor, samples as u32, Origin::Final);
                    self.rows
                        .push(SampleRow { node: leaf(), start, length, samples, origin }, true);
                    wall.cursor += length;
                }
            };
            add(earlier, &mut || before.map_or(node, |(wait, _)| wait.leaf));
            add(runnable, &mut || {
                stacks.push_label(Some(woken), WAITING_FOR_A_CORE, FunctionKind::Runnable)
            });
            add(stopped, &mut || {
                stacks.push_label(Some(node), STOPPED_BY_RECORDER, FunctionKind::Runnable)
            });
            add(later, &mut || {
                now.map_or_else(
                    || stacks.push_label(Some(node), UNSEEN_WAIT, FunctionKind::Wait),
                    |wait| wait.leaf,
                )
            });
        }
        wall.is_open = now.is_some();
        wall.wait = now.map(|wait| (wait, time)).or(wall.wait);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::stacks::Frame;

    const MS: u64 = 1_000_000;

    struct Bench(AddressStacks, TimeAccount);

    impl Bench {
        fn new() -> Self {
            Self(AddressStacks::default(), TimeAccount::new(MS, 0))
        }

        fn node(&mut self, name: &str) -> Node {
            self.0.push_label(None, name, FunctionKind::Code)
        }

        /// A timer's sample is in the kernel if its function is `read`.
        fn tick(&mut self, name: &str, time: u64, cpu: u64, is_timer: bool, delay: u64) {
            let tick = Tick {
                time: time * MS,
                cpu: cpu * MS,
                period: MS,
                skipped: 0,
                is_timer,
                origin: Origin::Final,
                is_after_gap: false,
            };
            let at = (self.node(name), name == "read");
            self.1.tick(&mut self.0, &tick, at, || Some(delay * MS));
        }

        fn rows(&self) -> Vec<String> {
            let name = |node| match self.0.get(node) {
                (caller, Frame::Label(label)) => (caller, self.0.label_text(label).0),
                _ => unreachable!(),
            };
            let row = |row: SampleRow| {
                let (caller, leaf) = name(row.node);
                format!("{}{leaf} {}", caller.map_or("", |it| name(it).1), row.length / 1000)
            };
            self.1.rows.iter().map(row).collect()
        }
    }

    #[test]
    fn kernel_time_waits_for_a_sample_in_the_kernel() {
        let mut bench = Bench::new();
        bench.tick("parse", 1, 1, false, 0);
        bench.tick("parse", 4, 4, false, 0);
        bench.tick("parse", 4, 4, true, 0);
        bench.tick("read", 7, 7, true, 0);
        assert_eq!(bench.rows(), ["parse 1", "parse 1", "read[kernel] 4"]);
    }

    #[test]
    fn kernel_time_that_no_sample_finds_stays_near_where_it_arose() {
        let mut bench = Bench::new();
        bench.tick("parse", 1, 1, false, 0);
        bench.tick("parse", 42, 42, false, 0);
        bench.tick("read", 44, 44, true, 0);
        assert_eq!(bench.rows(), ["parse 1", "parse[kernel] 40", "parse 1", "read[kernel] 1"]);
    }

    #[test]
    fn a_traced_threads_unseen_time_goes_the_way_of_the_latest_look() {
        let mut bench = Bench::new();
        bench.1.start_wall(0, 0);
        bench.1.expect_stops();
        bench.tick("parse", 3, 1, false, 0);
        bench.1.note_look(4 * MS, true);
        bench.tick("parse", 7, 2, false, 0);
        bench.1.note_look(8 * MS, false);
        bench.tick("parse", 12, 3, false, 0);
        let waits: Vec<_> = bench.rows().into_iter().filter(|row| row.contains('[')).collect();
        let stopped = "parse[stopped by the recorder]";
        assert_eq!(waits, [&format!("{stopped} 2"), "parse[blocked] 3", &format!("{stopped} 4")]);
    }

    #[test]
    fn kernel_time_before_a_wait_does_not_move_what_follows_it() {
        let mut bench = Bench::new();
        bench.1.start_wall(0, 0);
        bench.tick("import", 1, 1, false, 0);
        bench.tick("import", 20, 20, false, 0);
        let stack = bench.node("serve");
        let leaf = bench.0.push_label(Some(stack), "[accept]", FunctionKind::Wait);
        bench.1.block(&mut bench.0, 20 * MS, 20 * MS, 0, Wait { stack, leaf });
        bench.tick("handle", 101, 21, false, 0);
        assert_eq!(bench.1.rows.iter().last().unwrap().start * 1000, 100 * MS);
        assert!(bench.rows().contains(&"import[kernel] 18".into()), "{:?}", bench.rows());
    }

    #[test]
    fn wall_time_is_split_by_the_kernels_clocks() {
        let mut bench = Bench::new();
        bench.1.start_wall(0, 0);
        bench.tick("parse", 1, 1, false, 0);
        let stack = bench.node("load");
        let leaf = bench.0.push_label(Some(stack), "[read]", FunctionKind::Wait);
        bench.1.block(&mut bench.0, 3 * MS, MS, 0, Wait { stack, leaf });
        bench.tick("parse", 50, 2, false, 8);
        assert_eq!(
            bench.rows(),
            ["parse 1", "load[read] 40", "load[waiting for a core] 8", "parse 1"]
        );
    }
}
