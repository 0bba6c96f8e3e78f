//! Opens a profile of any supported format, which is found by content.

mod austin;
mod binaries;
mod byte_map;
pub(crate) mod callgrind;
mod compression;
mod detect;
mod dotnet_names;
pub mod elf;
mod error;
mod file_set;
mod firefox;
mod folded;
mod foreign;
mod frames;
mod gperftools;
mod gprof;
mod heap;
mod input;
#[doc(hidden)]
pub mod java_names;
mod jfr;
mod json;
mod line_dealer;
mod log_lines;
mod oprofile;
mod options;
mod perf_events;
mod perf_script;
pub(crate) mod pprof;
mod pstats;
mod speedscope;
mod stack_counts;
mod stackprof;
mod strace;
mod text;
mod trace_event;
mod v8;

use std::io::BufRead;

use detect::Mark::{self, Bytes, Keys, Line, Loose};
pub use error::{OpenError, Position};
pub use file_set::{FileSet, FileSetError};
use input::Input;
pub use options::{OpenOptions, WantedBinary};
#[doc(hidden)]
pub use perf_events::PerfEvents;

use crate::glass::{self, GlassError};
use crate::model::{Invalid, Profile};

/// A format that can be opened.
struct Format {
    /// As errors name it.
    name: &'static str,
    mark: Mark,
    import: Import,
}

type Import = fn(&mut Input, &mut OpenOptions) -> Result<Profile, OpenError>;

const fn format(name: &'static str, mark: Mark, import: Import) -> Format {
    Format { name, mark, import }
}

/// Where two formats claim the same data, the earlier one has it.
static FORMATS: &[Format] = &[
    format("stackglass", Bytes(|head| head.starts_with(glass::MAGIC)), import_glass),
    format("Stackprof", Bytes(stackprof::recognises), stackprof::import),
    format("gperftools", Bytes(gperftools::recognises), gperftools::import),
    format("gprof", Bytes(gprof::recognises), gprof::import),
    format("JFR", Bytes(jfr::recognises), jfr::import),
    format("cProfile", Bytes(pstats::recognises), pstats::import),
    format("pprof", Bytes(pprof::recognises), pprof::import),
    format("heaptrack", Line(heap::heaptrack::recognises), heap::heaptrack::import),
    format("Massif", Line(heap::massif::recognises), heap::massif::import),
    format("jemalloc", Line(heap::dump::is_of_jemalloc), heap::dump::import),
    format("gperftools", Line(heap::dump::is_of_gperftools), heap::dump::import),
    format("Callgrind", Line(callgrind::recognises), callgrind::import),
    format("OProfile", Line(oprofile::recognises), oprofile::import),
    format("strace", Line(strace::recognises), strace::import),
    format("Austin", Line(austin::recognises), austin::import),
    format("bpftrace", Line(stack_counts::bpftrace::recognises), stack_counts::bpftrace::import),
    format("bcc", Line(stack_counts::bcc::recognises), stack_counts::bcc::import),
    format("perf script", Line(perf_script::recognises), perf_script::import),
    format("Stackprof", Keys(stackprof::JSON_KEYS), stackprof::import_json),
    format("DHAT", Keys(heap::dhat::KEYS), heap::dhat::import),
    format("speedscope", Keys(speedscope::KEYS), speedscope::import),
    format("cpuprofile", Keys(v8::KEYS), v8::import),
    format("trace events", Keys(trace_event::KEYS), trace_event::import),
    format("Firefox", Keys(firefox::KEYS), firefox::import),
    format("folded stacks", Loose(folded::data_start), folded::import),
];

/// Reads one profile, compressed or not. A file that was cut off opens as far as it goes, with a
/// warning.
///
/// ```
/// use stackglass_analysis::import::{OpenOptions, open};
///
/// let profile = open(&b"main;parse 3\nmain;draw 5\n"[..], &mut OpenOptions::default())?;
/// assert_eq!(profile.functions.len(), 3);
/// # Ok::<(), stackglass_analysis::import::OpenError>(())
/// ```
pub fn open(bytes: impl BufRead, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let (mut input, format) = detect::find(Input::unwrap(bytes, options.limit)?, &options.name)?;
    input.expected = options.size;
    match (format.import)(&mut input, options).and_then(checked) {
        Ok(mut profile) => {
            profile.meta.warnings.extend(input.warnings());
            Ok(profile)
        }
        Err(error) if input.is_cut() => Err(error.after_a_cut().in_format(format.name)),
        Err(error) => Err(error.in_format(format.name)),
    }
}

/// Whether a file that starts with these bytes is an executable or a library. Such a file is no
/// profile, but it can name one: see [`OpenOptions::binaries`].
pub fn is_binary(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF")
}

/// Refuses stacks, times and costs past the limits. Edges have only integers, and checking their
/// places would be a second reading of the file.
fn checked(profile: Profile) -> Result<Profile, OpenError> {
    match profile.edges.as_ref().map_or_else(|| profile.validate(), |_| Ok(())) {
        Ok(()) => Ok(profile),
        Err(Invalid::TooDeep) => Err(OpenError::too_deep()),
        Err(invalid) => Err(OpenError::new(invalid.to_string())),
    }
}

fn import_glass(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    glass::read_within(&mut *input, options.limit).map_err(|error| match error {
        GlassError::Io(error) => error.into(),
        GlassError::TooLarge(limit) => OpenError::too_large(limit).remedy("Export a part of it."),
        GlassError::Newer(version) => {
            OpenError::new(format!("its format version, {version}, is newer"))
                .remedy("Upgrade stackglass.")
        }
        GlassError::Unknown(noun) => {
            OpenError::new(format!("it has a {noun} that this version does not know"))
                .remedy("Upgrade stackglass.")
        }
        GlassError::TableTooLarge(limit) => {
            OpenError::new(format!("it has more than the limit of {limit}"))
                .remedy("Record for a shorter time or at a lower rate.")
        }
        GlassError::Truncated(offset) => {
            OpenError::at_offset(offset, "the file is cut off").remedy("Copy or record it again.")
        }
        GlassError::Damaged(cause) => {
            OpenError::at_offset(input.offset(), format!("the file is damaged: {cause}"))
                .remedy("Copy or record it again.")
        }
        GlassError::Foreign => OpenError::new(error.to_string()),
    })
}
