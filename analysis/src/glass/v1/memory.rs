//! The sections of allocations, resident sizes and held locks. Their wire types are as frozen as
//! those of [`wire`](super::wire).

use serde::{Deserialize, Serialize};

use super::columns::{cost_columns, costs, id, number, optional_id, optional_number, rows};
use super::wire::{CostColumn, Numbers};
use crate::glass::container::Tag;
use crate::model::{Allocation, AllocationKind, Costs, Fate, Hold, ResidentSize, Weight};

/// With this section there are no samples in the file, since they are derived from it.
pub const ALLOCATIONS: Tag = *b"allo";
pub const RESIDENT_SIZES: Tag = *b"rss.";
pub const HOLDS: Tag = *b"hold";

const KINDS: [AllocationKind; 3] =
    [AllocationKind::Block, AllocationKind::EarlierBlock, AllocationKind::Mapping];
const FATES: [Fate; 3] = [Fate::Freed, Fate::Abandoned, Fate::Held];

fn position<T: PartialEq>(list: &[T], value: T) -> u8 {
    list.iter().take_while(|entry| **entry != value).count() as u8
}

#[derive(Serialize, Deserialize)]
pub struct Allocations {
    stack: Vec<u32>,
    thread: Vec<u32>,
    /// Positions in [`KINDS`] and [`FATES`].
    kind: Vec<u8>,
    fate: Vec<u8>,
    /// Steps from the row before.
    from: Numbers,
    /// Both count from the row's `from`.
    born: Vec<i64>,
    until: Vec<u64>,
    samples: Vec<u64>,
    /// Bytes, blocks, temporary blocks and variance.
    weights: Vec<CostColumn>,
}

impl Allocations {
    pub fn of(rows: &[Allocation]) -> Self {
        let mut weights = Costs::default();
        for Weight { bytes, blocks, temporary, variance, .. } in rows.iter().map(|it| it.weight) {
            weights.push(&[bytes, blocks, temporary, variance]);
        }
        Self {
            stack: rows.iter().map(|it| number(it.stack)).collect(),
            thread: rows.iter().map(|it| number(it.thread)).collect(),
            kind: rows.iter().map(|it| position(&KINDS, it.kind)).collect(),
            fate: rows.iter().map(|it| position(&FATES, it.fate)).collect(),
            from: Numbers::steps_of(rows.iter().map(|it| it.from)),
            born: rows.iter().map(|it| it.born.wrapping_sub_unsigned(it.from)).collect(),
            until: rows.iter().map(|it| it.until.wrapping_sub(it.from)).collect(),
            samples: rows.iter().map(|it| it.weight.samples).collect(),
            weights: cost_columns(&weights),
        }
    }

    pub fn rows(self) -> Option<Vec<Allocation>> {
        let Self { stack, thread, kind, fate, from, born, until, samples, weights } = self;
        let from = from.running_sums();
        let weights: [Vec<f64>; 4] = costs(weights, stack.len()).columns.try_into().ok()?;
        let [bytes, blocks, temporary, variance] = &weights;
        let lengths = [
            [stack.len(), thread.len(), kind.len(), fate.len()],
            [from.len(), born.len(), until.len(), samples.len()],
            weights.each_ref().map(Vec::len),
        ];
        rows(lengths.as_flattened(), |row| {
            Some(Allocation {
                stack: id(stack[row]),
                thread: id(thread[row]),
                kind: *KINDS.get(usize::from(kind[row]))?,
                born: born[row].wrapping_add_unsigned(from[row]),
                from: from[row],
                until: from[row].wrapping_add(until[row]),
                fate: *FATES.get(usize::from(fate[row]))?,
                weight: Weight {
                    bytes: bytes[row],
                    blocks: blocks[row],
                    temporary: temporary[row],
                    variance: variance[row],
                    samples: samples[row],
                },
            })
        })?
    }
}

#[derive(Serialize, Deserialize)]
pub struct ResidentSizes {
    thread: Vec<u32>,
    /// Both are steps from the row before.
    time: Numbers,
    bytes: Numbers,
}

impl ResidentSizes {
    pub fn of(rows: &[ResidentSize]) -> Self {
        Self {
            thread: rows.iter().map(|it| number(it.thread)).collect(),
            time: Numbers::steps_of(rows.iter().map(|it| it.time)),
            bytes: Numbers::steps_of(rows.iter().map(|it| it.bytes)),
        }
    }

    pub fn rows(self) -> Option<Vec<ResidentSize>> {
        let (time, bytes) = (self.time.running_sums(), self.bytes.running_sums());
        rows(&[self.thread.len(), time.len(), bytes.len()], |row| ResidentSize {
            thread: id(self.thread[row]),
            time: time[row],
            bytes: bytes[row],
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Holds {
    waiter: Vec<u32>,
    holder: Vec<u32>,
    stack: Vec<u32>,
    /// Steps from the row before.
    start: Numbers,
    duration: Vec<u64>,
}

impl Holds {
    pub fn of(rows: &[Hold]) -> Self {
        Self {
            waiter: rows.iter().map(|it| number(it.waiter)).collect(),
            holder: rows.iter().map(|it| number(it.holder)).collect(),
            stack: rows.iter().map(|it| optional_number(it.stack)).collect(),
            start: Numbers::steps_of(rows.iter().map(|it| it.start)),
            duration: rows.iter().map(|it| it.duration).collect(),
        }
    }

    pub fn rows(self) -> Option<Vec<Hold>> {
        let Self { waiter, holder, stack, start, duration } = self;
        let start = start.running_sums();
        rows(&[waiter.len(), holder.len(), stack.len(), start.len(), duration.len()], |row| Hold {
            waiter: id(waiter[row]),
            holder: id(holder[row]),
            stack: optional_id(stack[row]),
            start: start[row],
            duration: duration[row],
        })
    }
}
