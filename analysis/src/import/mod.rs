//! Opens a profile of any supported format, which is found by content.

pub(crate) mod callgrind;
mod detect;
pub mod elf;
mod error;
mod gperftools;
mod gprof;
mod input;
mod json;
mod oprofile;
mod options;
mod stackprof;

use std::io::BufRead;

use detect::Mark;
pub use error::{OpenError, Position};
use input::Input;
pub use options::{OpenOptions, WantedBinary};

use crate::model::{MAX_DEPTH, Profile};

/// A format that can be opened.
struct Format {
    /// As errors name it.
    name: &'static str,
    mark: Mark,
    import: fn(&mut Input, &mut OpenOptions) -> Result<Profile, OpenError>,
}

/// Where two formats claim the same data, the earlier one has it.
static FORMATS: &[Format] = &[
    Format {
        name: "Stackprof",
        mark: Mark::Bytes(stackprof::recognises),
        import: stackprof::import,
    },
    Format {
        name: "gperftools",
        mark: Mark::Bytes(gperftools::recognises),
        import: gperftools::import,
    },
    Format { name: "gprof", mark: Mark::Bytes(gprof::recognises), import: gprof::import },
    Format {
        name: "Callgrind",
        mark: Mark::Line(callgrind::recognises),
        import: callgrind::import,
    },
    Format { name: "OProfile", mark: Mark::Line(oprofile::recognises), import: oprofile::import },
    Format {
        name: "Stackprof",
        mark: Mark::Keys(stackprof::JSON_KEYS),
        import: stackprof::import_json,
    },
];

/// Reads one profile, gzipped or not. A file that was cut off opens as far as it goes, with a
/// warning.
pub fn open(bytes: impl BufRead, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut input = Input::unwrap(bytes, options.limit)?;
    let format = detect::find(&mut input)?;
    let result = (format.import)(&mut input, options).and_then(within_depth);
    let mut profile = result.map_err(|error| error.in_format(format.name))?;
    profile.meta.warnings.extend(input.warnings());
    Ok(profile)
}

/// Whether a file that starts with these bytes is an executable or a library. Such a file is no
/// profile, but it can name one: see [`OpenOptions::binaries`].
pub fn is_binary(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF")
}

fn within_depth(profile: Profile) -> Result<Profile, OpenError> {
    if profile.stacks.len() > MAX_DEPTH {
        let mut depths = profile.stacks.with(0u32);
        for (id, stack) in profile.stacks.entries() {
            depths[id] = stack.caller.map_or(0, |caller| depths[caller]) + 1;
            if depths[id] as usize > MAX_DEPTH {
                return Err(OpenError::too_deep());
            }
        }
    }
    Ok(profile)
}
