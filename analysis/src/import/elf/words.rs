//! Numbers as the profiled machine wrote them.

/// The size and byte order of a number.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    pub size: usize,
    pub little_endian: bool,
}

impl Words {
    pub const ALL: [Self; 4] = [
        Self { size: 8, little_endian: true },
        Self { size: 4, little_endian: true },
        Self { size: 8, little_endian: false },
        Self { size: 4, little_endian: false },
    ];

    /// The whole words of `bytes`.
    pub fn split(self, bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
        let append = |value, &byte: &u8| value << 8 | u64::from(byte);
        bytes.chunks_exact(self.size).map(move |word| match self.little_endian {
            true => word.iter().rfold(0, append),
            false => word.iter().fold(0, append),
        })
    }
}
