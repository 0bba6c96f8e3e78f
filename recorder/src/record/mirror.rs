//! The recorder's copy of a thread's stacks, which each sample brings up to date.

use std::ops::Range;

use stackglass_ring::{
    AWAY_BYTES, BLOCK_BYTES, Block, HOME_BYTES, Plain, Sample, away_offset, home_offset,
};

use super::unwind::Memory;

#[derive(Default)]
pub struct Mirror {
    top: u64,
    home: Vec<u8>,
    away: Vec<u8>,
    home_valid: Range<u64>,
    away_valid: Range<u64>,
    unchanged_from: u64,
}

impl Mirror {
    pub fn update(&mut self, sample: &Sample, mut blocks: &[u8]) {
        // A walk that left the thread's own stack depends on more than these addresses.
        let is_comparable = self.away_valid.is_empty() && sample.away[0] == sample.away[1];
        self.unchanged_from = if is_comparable { 0 } else { u64::MAX };
        self.top = sample.top;
        self.home_valid = sample.home[0]..sample.home[1];
        self.away_valid = sample.away[0]..sample.away[1];
        while let Some(Block { address, bytes }) = Block::take(&mut blocks) {
            let (mirror, offset) = if self.away_valid.contains(&address) {
                (&mut self.away, away_offset(address))
            } else {
                (&mut self.home, home_offset(self.top, address))
            };
            if offset < HOME_BYTES.max(AWAY_BYTES) {
                mirror.resize(mirror.len().max(offset + BLOCK_BYTES), 0);
                mirror[offset..offset + BLOCK_BYTES].copy_from_slice(&bytes);
            }
            self.unchanged_from =
                self.unchanged_from.max(address.saturating_add(BLOCK_BYTES as u64));
        }
    }
}

impl Memory for Mirror {
    fn word(&mut self, address: u64) -> Option<u64> {
        let within = address % BLOCK_BYTES as u64;
        let (mirror, offset) = if !address.is_multiple_of(8) {
            return None;
        } else if self.away_valid.contains(&address) {
            (&self.away, away_offset(address))
        } else if self.home_valid.contains(&address) {
            (&self.home, home_offset(self.top, address - within).checked_add(within as usize)?)
        } else {
            return None;
        };
        // A block that was never sent holds zeros.
        Some(
            mirror
                .get(offset..)
                .and_then(|it| it.first_chunk())
                .map_or(0, |it| u64::from_ne_bytes(*it)),
        )
    }

    fn unchanged_from(&self) -> u64 {
        self.unchanged_from
    }
}
