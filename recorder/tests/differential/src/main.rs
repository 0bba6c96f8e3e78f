//! Closures, traits and generics, most of them inlined.

use std::collections::BTreeMap;
use std::hint::black_box;

trait Job {
    fn run(&self, input: usize) -> usize;
}

struct Parser;
struct Writer;

impl Job for Parser {
    fn run(&self, input: usize) -> usize {
        black_box(input) * 3
    }
}

impl Job for Writer {
    fn run(&self, input: usize) -> usize {
        black_box(input) * 5
    }
}

#[inline(never)]
fn total(job: impl Job, count: usize) -> usize {
    let odd = (0..count).filter(|&n| black_box(n) % 2 == 1);
    odd.map(|n| job.run(n)).sum()
}

fn main() {
    let lengths: BTreeMap<_, _> = std::env::args().map(|word| (word.len(), word)).collect();
    println!("{}", total(Parser, lengths.len()) + total(Writer, lengths.len()));
}
