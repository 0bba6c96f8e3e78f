//! perf's names for the events that the kernel and the processor can count.

use anyhow::{Result, bail};
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_CPU_MIGRATIONS,
    PERF_COUNT_SW_DUMMY, PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE,
    PERF_TYPE_RAW, PERF_TYPE_SOFTWARE,
};

/// In the order of `enum perf_hw_id`. Each entry has all the names of one event.
const HARDWARE: [&str; 10] = [
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles",
];
/// In the order of `enum perf_sw_ids`.
const SOFTWARE: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
/// In the order of `enum perf_hw_cache_id`.
const CACHES: [&str; 7] = ["l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node"];
/// In the order of `enum perf_hw_cache_op_id`: the accesses, and those that miss.
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Something to sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    /// As the user gave it.
    pub name: String,
    /// `type` and `config` of `perf_event_attr`.
    pub kind: u32,
    pub config: u64,
    pub in_user: bool,
    pub in_kernel: bool,
}

impl Counter {
    fn software(name: &str, config: u32) -> Self {
        let (name, kind, config) = (name.into(), PERF_TYPE_SOFTWARE, config.into());
        Self { name, kind, config, in_user: true, in_kernel: true }
    }

    /// CPU time: that of each core for the whole machine, or else that of each thread.
    pub fn clock(is_whole_machine: bool) -> Self {
        match is_whole_machine {
            true => Self::software("cpu-clock", PERF_COUNT_SW_CPU_CLOCK),
            false => Self::software("task-clock", PERF_COUNT_SW_TASK_CLOCK),
        }
    }

    /// It never fires, and serves to get the kernel's other records.
    pub fn dummy() -> Self {
        Self { in_kernel: false, ..Self::software("dummy", PERF_COUNT_SW_DUMMY) }
    }

    /// As `perf record -e` takes it, with `:u` or `:k` for user code or the kernel alone.
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let (base, modifier) = lower.split_once(':').unwrap_or((&lower, ""));
        let listed = |list: &[&str]| {
            list.iter().position(|names| names.split(' ').any(|it| it == base)).map(|it| it as u64)
        };
        let raw = || u64::from_str_radix(base.strip_prefix('r')?, 16).ok();
        let found = (listed(&HARDWARE).map(|config| (PERF_TYPE_HARDWARE, config)))
            .or(listed(&SOFTWARE).map(|config| (PERF_TYPE_SOFTWARE, config)))
            .or(cache_event(base).map(|config| (PERF_TYPE_HW_CACHE, config)))
            .or(raw().map(|config| (PERF_TYPE_RAW, config)));
        let Some((kind, config)) = found else {
            bail!(
                "there is no event called {name}. Give one of perf's hardware, cache or software \
                 events, such as cycles, cache-misses, LLC-load-misses or page-faults, or a raw \
                 one such as r01c4"
            );
        };
        let (in_user, in_kernel) = match modifier {
            "" | "uk" | "ku" => (true, true),
            "u" => (true, false),
            "k" => (false, true),
            _ => bail!("{name}: of perf's modifiers, only :u and :k are known"),
        };
        Ok(Self { name: name.into(), kind, config, in_user, in_kernel })
    }

    fn is_software(&self, configs: [u32; 2]) -> bool {
        !self.is_hardware() && configs.map(u64::from).contains(&self.config)
    }

    pub fn is_hardware(&self) -> bool {
        self.kind != PERF_TYPE_SOFTWARE
    }

    /// Whether it counts nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.is_software([PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK])
    }

    /// Without the kernel, such an event opens and then never fires.
    pub fn is_only_in_kernel(&self) -> bool {
        !self.in_user
            || self.is_software([PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS])
    }
}

fn cache_event(name: &str) -> Option<u64> {
    (0..).zip(CACHES).find_map(|(cache, prefix)| {
        let rest = name.strip_prefix(prefix)?.strip_prefix('-')?;
        (0..).zip(CACHE_OPERATIONS).find_map(|(operation, names)| {
            let result = names.iter().position(|&it| it == rest)? as u64;
            Some(cache | operation << 8 | result << 16)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers are those that `perf stat -vv -e NAME` prints.
    #[test]
    fn names_have_the_numbers_that_perf_gives_them() {
        for (name, kind, config) in [
            ("cycles", 0, 0),
            ("ref-cycles", 0, 9),
            ("cache-misses:u", 0, 3),
            ("faults", 1, 2),
            ("major-faults", 1, 6),
            ("LLC-store-misses", 3, 0x10102),
            ("branch-loads", 3, 5),
            ("r01c4", 4, 0x1c4),
        ] {
            let counter = Counter::named(name).unwrap();
            assert_eq!((counter.kind, counter.config), (kind, config), "{name}");
        }
        assert!(Counter::named("cycle").is_err() && Counter::named("cycles:ppp").is_err());
    }
}
