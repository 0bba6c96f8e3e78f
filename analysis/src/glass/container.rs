//! The framing of a `.glass` file, which is the same in every version.

use std::io::{self, Read, Write};

use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcReader, CrcWriter};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::limits::TableSizes;
use super::{GlassError, MAGIC};

pub type Tag = [u8; 4];
const END: Tag = *b"end.";

pub struct SectionWriter<W> {
    out: W,
}

impl<W: Write> SectionWriter<W> {
    pub fn start(mut out: W, version: u32) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        out.write_all(&version.to_le_bytes())?;
        Ok(Self { out })
    }

    pub fn section(&mut self, tag: Tag, content: &impl Serialize) -> io::Result<()> {
        let plain = postcard::to_stdvec(content).map_err(io::Error::other)?;
        // No file is written that could not be read.
        TableSizes::default().admit(tag, &plain, plain.len() as u64).map_err(io::Error::other)?;
        let mut packer = DeflateEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&plain)?;
        let packed = packer.finish()?;
        let mut out = CrcWriter::new(&mut self.out);
        out.write_all(&tag)?;
        out.write_all(&(packed.len() as u64).to_le_bytes())?;
        out.write_all(&(plain.len() as u64).to_le_bytes())?;
        out.write_all(&packed)?;
        let checksum = out.crc().sum();
        self.out.write_all(&checksum.to_le_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.section(END, &())?;
        self.out.flush()
    }
}

/// A section whose header has been read.
pub struct Section {
    pub tag: Tag,
    packed: u64,
    pub unpacked: u64,
}

pub struct SectionReader<R> {
    input: CrcReader<R>,
    offset: u64,
    unpacked: u64,
    limit: u64,
    tables: TableSizes,
}

impl<R: Read> SectionReader<R> {
    pub fn start(input: R, newest: u32, limit: u64) -> Result<Self, GlassError> {
        let (input, tables) = (CrcReader::new(input), TableSizes::default());
        let mut reader = Self { input, offset: 0, unpacked: 0, limit, tables };
        match reader.array() {
            Ok(magic) if &magic == MAGIC => {}
            Err(GlassError::Io(error)) => return Err(error.into()),
            _ => return Err(GlassError::Foreign),
        }
        match u32::from_le_bytes(reader.array()?) {
            0 => Err(GlassError::Damaged("its version is 0".into())),
            version if version > newest => Err(GlassError::Newer(version)),
            _ => Ok(reader),
        }
    }

    /// `None` at the end mark. The caller must `skip` or `decode` a section before the next.
    pub fn next_section(&mut self) -> Result<Option<Section>, GlassError> {
        self.input.reset();
        let tag = self.array()?;
        let packed = u64::from_le_bytes(self.array()?);
        let unpacked = u64::from_le_bytes(self.array()?);
        self.unpacked = self.unpacked.saturating_add(unpacked);
        if self.unpacked > self.limit || packed > self.limit {
            return Err(GlassError::TooLarge(self.limit));
        }
        let section = Section { tag, packed, unpacked };
        if tag != END {
            return Ok(Some(section));
        }
        self.skip(section)?;
        match io::copy(&mut (&mut self.input).take(1), &mut io::sink())? {
            0 => Ok(None),
            _ => Err(GlassError::Damaged(format!(
                "there is more after its end, at byte {}",
                self.offset
            ))),
        }
    }

    pub fn skip(&mut self, section: Section) -> Result<(), GlassError> {
        // The table's length is in the section's first bytes, so only those are unpacked.
        let (mut packed, mut start) = ((&mut self.input).take(section.packed), Vec::new());
        // The checksum tells whether a section that does not unpack is damaged.
        let _ = DeflateDecoder::new(&mut packed).take(TableSizes::START).read_to_end(&mut start);
        let left = packed.limit();
        self.offset += section.packed - left;
        self.body(&section, left, &mut io::sink())?;
        self.tables.admit(section.tag, &start, section.unpacked)
    }

    pub fn decode<T: DeserializeOwned>(&mut self, section: Section) -> Result<T, GlassError> {
        let (mut packed, mut plain) = (Vec::new(), Vec::new());
        self.body(&section, section.packed, &mut packed)?;
        let mut unpacker = DeflateDecoder::new(&packed[..]).take(section.unpacked);
        let began = (&mut unpacker).take(TableSizes::START).read_to_end(&mut plain).is_ok();
        self.tables.admit(section.tag, &plain, section.unpacked)?;
        let ended = began && unpacker.read_to_end(&mut plain).is_ok();
        let whole = ended && plain.len() as u64 == section.unpacked;
        match postcard::take_from_bytes(&plain) {
            Ok((content, [])) if whole => Ok(content),
            _ => Err(section.damaged("cannot be decoded")),
        }
    }

    /// Copies the last `left` bytes of the section's body, and verifies its checksum.
    fn body(
        &mut self,
        section: &Section,
        left: u64,
        out: &mut impl Write,
    ) -> Result<(), GlassError> {
        self.copy(left, out)?;
        let checksum = self.input.crc().sum();
        if u32::from_le_bytes(self.array()?) != checksum {
            return Err(section.damaged("fails its checksum"));
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], GlassError> {
        let mut bytes = [0; N];
        self.copy(N as u64, &mut &mut bytes[..])?;
        Ok(bytes)
    }

    fn copy(&mut self, length: u64, out: &mut impl Write) -> Result<(), GlassError> {
        let copied = io::copy(&mut (&mut self.input).take(length), out)?;
        self.offset += copied;
        if copied < length { Err(GlassError::Truncated(self.offset)) } else { Ok(()) }
    }
}

impl Section {
    pub fn damaged(&self, how: &str) -> GlassError {
        GlassError::Damaged(format!("section `{}` {how}", self.tag.escape_ascii()))
    }
}
