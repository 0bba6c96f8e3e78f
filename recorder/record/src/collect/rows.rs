//! A thread's samples, packed into a few bytes each until the profile is built.

use serde::{Deserialize, Serialize};

use super::stacks::Node;
use crate::event::Origin;

/// Times are whole microseconds, which makes the file a third smaller.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleRow {
    pub node: Node,
    pub start: u64,
    pub length: u64,
    pub samples: u32,
    pub origin: Origin,
}

/// Rows that never overlap.
#[derive(Default)]
pub struct Rows {
    /// Each row's start counts from the end of the one before.
    packed: Vec<u8>,
    packed_end: u64,
    last: Option<SampleRow>,
    /// Nanoseconds that rounding has left over.
    remainder: u64,
    pub count: usize,
    /// Some rows are not yet [`Origin::Final`].
    pub has_choice: bool,
}

impl Rows {
    /// Adds a row, or lengthens the last if `may_join` and it has the same stack. Takes nanoseconds.
    pub fn push(&mut self, row: SampleRow, may_join: bool) {
        let length = row.length.saturating_add(self.remainder);
        self.remainder = length % 1000;
        self.push_microseconds(
            SampleRow { start: row.start / 1000, length: length / 1000, ..row },
            may_join,
        );
    }

    /// Takes a row as [`iter`](Self::iter) gives them.
    pub fn push_microseconds(&mut self, row: SampleRow, may_join: bool) {
        let SampleRow { node, start, length, samples, origin } = row;
        self.has_choice |= origin != Origin::Final;
        let end = self.last.map_or(0, |last| last.start + last.length);
        // Gaps of a few microseconds only come from reading two clocks.
        let start = if start < end + 20 { end } else { start };
        match &mut self.last {
            _ if length == 0 => {}
            Some(last) if may_join && last.node == node && start == end => {
                last.length += length;
                last.samples = last.samples.saturating_add(samples);
            }
            last => {
                if let Some(done) = last.replace(SampleRow { start, ..row }) {
                    let row = SampleRow { start: done.start - self.packed_end, ..done };
                    postcard::to_io(&row, &mut self.packed).ok();
                    self.packed_end = end;
                }
                self.count += 1;
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = SampleRow> {
        let (mut bytes, mut end) = (&self.packed[..], 0);
        let packed = std::iter::from_fn(move || {
            let row: SampleRow;
            (row, bytes) = postcard::take_from_bytes(bytes).ok()?;
            end += row.start + row.length;
            Some(SampleRow { start: end - row.length, ..row })
        });
        packed.chain(self.last)
    }
}
