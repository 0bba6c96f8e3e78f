//! For formats that count a function's samples by line, apart from the samples themselves.

use std::collections::BinaryHeap;

/// Gives each sample a line, spreading each line's samples evenly over the run.
pub(super) struct LineDealer(BinaryHeap<Pile>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pile {
    /// The share that is left, as the bits of a positive float, which sort as it does.
    fullness: u64,
    line: u32,
    left: u64,
    size: u64,
}

impl LineDealer {
    /// From each line and its number of samples.
    pub fn new(lines: impl Iterator<Item = (u32, u64)>) -> Self {
        let piles = lines.map(|(line, size)| Pile { fullness: u64::MAX, line, left: size, size });
        Self(piles.filter(|pile| pile.left > 0).collect())
    }

    /// A line, or 0 once none is left, and how many of the `wanted` samples are on it.
    pub fn deal(&mut self, wanted: u64) -> (u32, u64) {
        let Some(pile) = self.0.pop() else { return (0, wanted) };
        let (line, dealt) = (pile.line, wanted.min(pile.left));
        let left = pile.left - dealt;
        if left > 0 {
            self.0.push(Pile {
                fullness: (left as f64 / pile.size as f64).to_bits(),
                left,
                ..pile
            });
        }
        (line, dealt)
    }
}
