//! The `.glass` file: a magic number, a version, then checksummed sections. docs/file-format.md
//! has the layout.

mod container;
mod limits;
mod v1;

use std::io::{self, Read, Write};

use crate::model::{Metric, Profile};
use container::{SectionReader, SectionWriter};

pub const MAGIC: &[u8; 8] = b"\x89GLASS\r\n";
const VERSION: u32 = 1;
/// The most that a file's sections may unpack to.
const MAX_UNPACKED: u64 = if cfg!(target_pointer_width = "32") { 1 << 30 } else { 4 << 30 };

#[derive(Debug, thiserror::Error)]
pub enum GlassError {
    #[error("this is not a .glass file")]
    Foreign,
    #[error("this .glass file has format version {0}, which is newer: upgrade stackglass")]
    Newer(u32),
    #[error("this .glass file has a {0} that this version does not know: upgrade stackglass")]
    Unknown(&'static str),
    #[error("this .glass file is cut off at byte {0}: copy or record it again")]
    Truncated(u64),
    #[error("this .glass file is damaged ({0}): copy or record it again")]
    Damaged(String),
    #[error("this .glass file unpacks to more than the limit of {} MiB: export a part of it", .0 >> 20)]
    TooLarge(u64),
    #[error("the profile has more than the limit of {0}: record less, or export a part of it")]
    TableTooLarge(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a file says of itself up front.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub title: String,
    pub format: String,
    pub metric: Metric,
    pub total: f64,
    /// The functions with the highest self cost, and that cost.
    pub top: Vec<(String, f64)>,
}

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut writer = SectionWriter::start(out, VERSION)?;
    v1::write(profile, &mut writer)?;
    writer.finish()
}

pub fn read(input: impl Read) -> Result<Profile, GlassError> {
    read_within(input, MAX_UNPACKED)
}

/// Like [`read`], with a lower limit on the bytes that the sections unpack to.
pub fn read_within(input: impl Read, max_unpacked: u64) -> Result<Profile, GlassError> {
    let mut profile =
        v1::read(&mut SectionReader::start(input, VERSION, max_unpacked.min(MAX_UNPACKED))?)?;
    if !profile.allocations.is_empty() {
        // Its samples are derived from them below, once they are known to be valid.
        profile.samples.costs.widen(profile.metrics.len());
    }
    profile.validate().map_err(|fault| GlassError::Damaged(fault.to_string()))?;
    profile.type_waits_and_targets();
    profile.derive_samples_of_allocations();
    Ok(profile)
}

/// Verifies every checksum and the size of every table in constant memory, and unpacks only the
/// summary. A section never unpacks to more than it states, so `max_unpacked` bounds what a later
/// `read` takes.
pub fn check(input: impl Read, max_unpacked: u64) -> Result<Summary, GlassError> {
    let mut reader = SectionReader::start(input, VERSION, max_unpacked.min(MAX_UNPACKED))?;
    let summary = v1::read_summary(&mut reader)?;
    while let Some(section) = reader.next_section()? {
        reader.skip(section)?;
    }
    Ok(summary)
}
