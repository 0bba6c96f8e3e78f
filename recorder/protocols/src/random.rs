//! Seeded choices for the tests that fuzz.

/// Marsaglia's xorshift.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Changes, adds, drops or repeats a few bytes.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        let start = self.below(bytes.len() + 1);
        let part = start..bytes.len().min(start + self.below(6));
        let any = self.below(256) as u8;
        let new = match self.below(4) {
            0 => Vec::new(),
            1 => bytes[part.clone()].repeat(2),
            2 => vec![any],
            _ => vec![self.pick(&[0, 1, 0xfe, 0xff, b'9', b'\n']); part.len()],
        };
        bytes.splice(part, new);
    }
}
