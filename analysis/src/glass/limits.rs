//! How large each table of a `.glass` file may be. Compression lets a small file state a huge table,
//! so a section is judged by its header and its first number, before the rest is unpacked.

use super::GlassError;
use super::container::Tag;
use crate::words;

struct Limit {
    tag: Tag,
    noun: &'static str,
    rows: u64,
    /// The most bytes that a row takes, in a table whose other columns are as long as its first.
    row_bytes: u64,
    /// The most bytes beside those.
    bytes: u64,
}

const MILLION: u64 = 1_000_000;
/// Room for the lengths and units of a table's columns.
const HEADINGS: u64 = 1 << 16;

const fn rows(tag: &Tag, noun: &'static str, millions: u64) -> Limit {
    Limit { tag: *tag, noun, rows: millions * MILLION, row_bytes: 0, bytes: u64::MAX }
}

const fn columns(tag: &Tag, noun: &'static str, millions: u64, row_bytes: u64) -> Limit {
    Limit { row_bytes, bytes: HEADINGS, ..rows(tag, noun, millions) }
}

/// Each of these sections starts with its number of rows, but for `meta` and `orig`, which have none.
/// docs/limits.md lists the figures.
const LIMITS: [Limit; 25] = [
    Limit { rows: u64::MAX, bytes: 16 << 20, ..rows(b"meta", "description and warnings", 0) },
    Limit { rows: u64::MAX, bytes: 1 << 20, ..rows(b"orig", "labels", 0) },
    columns(b"warn", "warnings", 10, 1),
    rows(b"strs", "names and paths", 20),
    Limit { bytes: 512 << 20, ..rows(b"libs", "libraries", 1) },
    columns(b"arch", "libraries", 1, 3),
    rows(b"srcs", "source files", 5),
    Limit { bytes: 256 << 20, ..rows(b"omit", "marks of what was left out", 1) },
    rows(b"func", "functions", 20),
    columns(b"locs", "places in code", 50, 32),
    columns(b"stks", "stacks", 100, 10),
    rows(b"thrd", "threads", 5),
    // A cost takes up to 10 bytes, and pprof's files may have 256 metrics.
    columns(b"smpl", "samples", 250, 25 + 10 * 256),
    columns(b"slbl", "labels of samples", 50, 31),
    rows(b"edge", "blocks of costs", 50),
    columns(b"span", "spans", 100, 30),
    columns(b"rqst", "requests that shared a thread", 100, 31),
    columns(b"turn", "turns of requests", 100, 46),
    columns(b"xchg", "queries and other exchanges", 100, 47),
    Limit { bytes: 512 << 20, ..rows(b"proc", "processes", 5) },
    columns(b"ioca", "I/O calls", 100, 60),
    columns(b"allo", "allocations", 50, 100),
    columns(b"rss.", "resident sizes", 50, 25),
    columns(b"hold", "holders of locks", 100, 35),
    rows(b"stat", "figures for single calls", 20),
];

/// The rows of each table so far. A section that comes twice counts twice.
#[derive(Default)]
pub struct TableSizes([u64; LIMITS.len()]);

impl TableSizes {
    /// How many of a section's first bytes [`Self::admit`] needs.
    pub const START: u64 = 10;

    /// `start` is how the section begins, and `unpacked` is its whole length.
    pub fn admit(&mut self, tag: Tag, start: &[u8], unpacked: u64) -> Result<(), GlassError> {
        let Some((limit, sum)) = LIMITS.iter().zip(&mut self.0).find(|(it, _)| it.tag == tag)
        else {
            return Ok(());
        };
        let rows = postcard::from_bytes::<u64>(start).unwrap_or(0);
        *sum = sum.saturating_add(rows);
        let bytes = limit.bytes.saturating_add(rows.saturating_mul(limit.row_bytes));
        let excess = if *sum > limit.rows {
            format!("{} {}", words::count(limit.rows as f64), limit.noun)
        } else if unpacked > bytes {
            format!("{} bytes for its {}", words::count(bytes as f64), limit.noun)
        } else {
            return Ok(());
        };
        Err(GlassError::TableTooLarge(excess))
    }
}
