//! The kinds of compression that are taken off a file.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    /// How many bytes [`Self::of`] needs.
    pub const HEAD: usize = 6;

    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second is a frame to be skipped, with which `pzstd` starts a file.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Data that is cut off ends in [`ErrorKind::UnexpectedEof`].
    pub fn decoder<'a>(self, source: impl BufRead + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(source)),
            Self::Xz => Box::new(XzReader::new(source, true)),
            Self::Zstd => Box::new(ZstdFrames { source, frame: FrameDecoder::new() }),
        }
    }
}

/// A zstd file is any number of frames, and the library's reader stops after one.
struct ZstdFrames<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Self { source, frame } = self;
        while frame.can_collect() == 0 {
            let step = if !frame.is_finished() {
                frame.decode_blocks(&mut *source, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
            } else if (frame.get_checksum_from_data())
                .is_some_and(|stated| Some(stated) != frame.get_calculated_checksum())
            {
                return Err(io::Error::other("the zstd data fails its checksum"));
            } else if source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                frame.reset(&mut *source)
            };
            match step {
                Ok(()) => {}
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => drop(io::copy(&mut source.by_ref().take(length.into()), &mut io::sink())?),
                Err(_) if source.fill_buf()?.is_empty() => {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        frame.read(into)
    }
}
