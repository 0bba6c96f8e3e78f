//! Object mode's rows. A program makes millions of objects a second, so alike ones share a row.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{SAMPLES, Unit};

use super::Splicer;
use crate::assemble::ProfileAssembler;
use crate::event::ThreadKey;

/// Nanoseconds for which a row takes in its stack's allocations.
const ROW_LENGTH: u64 = 50_000_000;

#[derive(Default)]
pub struct Allocations {
    rows: Vec<AllocationSample>,
    /// For each thread, when its open rows began and which they are, by stack.
    open: FxHashMap<ThreadKey, (u64, FxHashMap<u32, usize>)>,
}

struct AllocationSample {
    thread: ThreadKey,
    time: u64,
    stack: u32,
    objects: u64,
    samples: u64,
}

impl Allocations {
    pub fn add(&mut self, thread: ThreadKey, time: u64, stack: u32, objects: u64) {
        let (since, open) = self.open.entry(thread).or_default();
        if time.saturating_sub(*since) > ROW_LENGTH {
            *since = time;
            open.clear();
        }
        let row = *open.entry(stack).or_insert_with(|| {
            self.rows.push(AllocationSample { thread, time, stack, objects: 0, samples: 0 });
            self.rows.len() - 1
        });
        self.rows[row].objects += objects;
        self.rows[row].samples += 1;
    }

    /// A span begins or ends here, and no row may lie on both sides of that.
    pub fn start_new_rows(&mut self, thread: ThreadKey) {
        self.open.remove(&thread);
    }

    pub fn add_to(&self, assembler: &mut ProfileAssembler, mut splicer: Splicer) {
        assembler.builder.metric("allocations", Unit::Count);
        assembler.builder.metric(SAMPLES, Unit::Samples);
        if self.rows.is_empty() {
            let remedy = "Object mode sees Ruby 3.1 and later, while it is not paused, and not with --pid. Use --mode cpu for other programs.";
            assembler.builder.warn("No allocation of a Ruby object was recorded.", remedy);
        }
        for row in &self.rows {
            let stack = splicer.stack(row.stack, &mut assembler.builder);
            let (thread, time) = (assembler.thread(row.thread), assembler.time(row.time));
            assembler.builder.sample(
                stack,
                thread,
                Some(time),
                &[row.objects as f64, row.samples as f64],
            );
        }
    }
}
