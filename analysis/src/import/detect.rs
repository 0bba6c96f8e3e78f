//! Finds a file's format, and where its data starts below any title or program output.

use super::error::quote;
use super::{FORMATS, Format, Input, OpenError, is_binary, json};

/// How much of the file is looked at in one go.
const WINDOW: usize = 256 << 10;
/// How much other text may stand above the data.
const LONGEST_PREAMBLE: u64 = 32 << 20;
/// How far a window may grow to reach a JSON key or the end of a line.
const WIDEST_WINDOW: usize = 128 << 20;

const LEGACY_PPROF: [&str; 7] = [
    "heap profile: ",
    "--- heapz",
    "--- contention",
    "--- mutex",
    "--- threadz",
    "goroutine profile: ",
    "threadcreate profile: ",
];

/// What shows a format. Each function gets a window of the file, which may end anywhere.
pub(super) enum Mark {
    /// The start of the file.
    Bytes(fn(&[u8]) -> bool),
    /// The start of the data. It is tried at every line that is not blank, so it looks at a few
    /// lines at most.
    Line(fn(&[u8]) -> bool),
    /// JSON with any of these keys: see [`json::first_key`].
    Keys(&'static [&'static str]),
    /// A format that other text can resemble, tried once the others have failed on a whole window.
    /// The function gets whole lines, and returns the offset of the first that is data.
    Loose(fn(&[u8]) -> Option<usize>),
}

enum Finding {
    /// The data starts at this offset.
    Data(&'static Format, usize),
    /// There is no data before this offset.
    Nothing(usize),
    /// The window is too narrow to tell.
    Undecided,
}

/// Leaves `input` at the start of the data.
pub(super) fn find(input: &mut Input) -> Result<&'static Format, OpenError> {
    let head = input.peek(WINDOW)?;
    let by_bytes = |format: &&Format| matches!(format.mark, Mark::Bytes(fits) if fits(head));
    if let Some(format) = FORMATS.iter().find(by_bytes) {
        return Ok(format);
    }
    if let Some(error) = known_stranger(head) {
        return Err(error);
    }
    let unknown = unknown(head);
    let mut width = WINDOW;
    while input.offset() < LONGEST_PREAMBLE && width <= WIDEST_WINDOW {
        let window = input.peek(width)?;
        let last = window.len() < width;
        match search(window, last) {
            Finding::Data(format, start) => {
                skip(input, start)?;
                return Ok(format);
            }
            Finding::Nothing(_) if last => break,
            Finding::Nothing(length) => skip(input, length)?,
            Finding::Undecided => width *= 2,
        }
    }
    Err(unknown)
}

fn search(window: &[u8], last: bool) -> Finding {
    // A profile may lie inside other JSON, but trying every level would take quadratic time.
    let (mut start, mut json_read) = (0, 0);
    // Marks look a little way ahead, so the end of a window is left for the next one.
    let searched = if last { window.len() } else { window.len() / 2 };
    while start < searched {
        let text = &window[start..];
        let length = memchr::memchr(b'\n', text).map(|length| length + 1);
        let line = &text[..length.unwrap_or(text.len())];
        if !line.trim_ascii_start().is_empty() {
            let by_line = |format: &&Format| matches!(format.mark, Mark::Line(fits) if fits(text));
            if json_read <= 8 * window.len() {
                match json::first_key(text, by_key) {
                    json::Search::Found(format) => return Finding::Data(format, start),
                    json::Search::RanOut if !last => return Finding::Undecided,
                    _ => json_read += json::value_length(text),
                }
            }
            if let Some(format) = FORMATS.iter().find(by_line) {
                return Finding::Data(format, start);
            }
        }
        if length.is_none() && !last {
            return Finding::Undecided;
        }
        start += line.len();
    }
    let loosely = |format: &'static Format| match format.mark {
        Mark::Loose(data_start) => Some(Finding::Data(format, data_start(&window[..start])?)),
        _ => None,
    };
    FORMATS.iter().find_map(loosely).unwrap_or(Finding::Nothing(start))
}

fn by_key(key: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| matches!(format.mark, Mark::Keys(keys) if keys.contains(&key)))
}

/// Passes over whole lines, so that later ones keep their numbers.
fn skip(input: &mut Input, length: usize) -> Result<(), OpenError> {
    let end = input.offset() + length as u64;
    while input.offset() < end && input.next_line()?.is_some() {}
    Ok(())
}

/// Files that people mistake for a profile that can be opened here.
fn known_stranger(head: &[u8]) -> Option<OpenError> {
    let packed = |name: &str, tool: &str| {
        OpenError::new(format!("the file is packed with {name}, and only gzip is read"))
            .remedy(format!("Unpack it with `{tool}` first."))
    };
    Some(match head {
        _ if head.trim_ascii().is_empty() && head.len() < WINDOW => OpenError::new("the file is empty")
            .remedy("Check that the profiled program ended normally: most profilers write at exit."),
        _ if is_binary(head) => OpenError::new("this is a program or a library, not a profile").remedy(
            "Open it together with the profile that needs its names (`--binary`), or run it under \
             `stackglass record`.",
        ),
        _ if head.starts_with(b"PERFILE2") => {
            OpenError::new("perf.data opens only on the command line, and not gzipped")
                .remedy("Run `stackglass view perf.data`, or open the output of `perf script`.")
        }
        _ if LEGACY_PPROF.iter().any(|start| head.starts_with(start.as_bytes())) => {
            OpenError::new("this is one of pprof's old text formats")
                .remedy("Convert it with `go tool pprof -proto PROGRAM FILE > profile.pb.gz`.")
        }
        _ if head.starts_with(b"% time     seconds") => {
            OpenError::new("this is strace's summary, which has no single calls")
                .remedy("Record a log: `strace -f -ttt -T -y -o FILE COMMAND`.")
        }
        _ if has_only_returns(head) => OpenError::new("its lines end in a lone CR")
            .remedy("Convert them with `tr '\\r' '\\n'`."),
        [b'P', b'K', 3, 4, ..] => packed("zip", "unzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => packed("zstd", "unzstd"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => packed("xz", "unxz"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => packed("bzip2", "bunzip2"),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => packed("tar", "tar xf"),
        _ => return None,
    })
}

/// Such a file is one long line, which could pass for a folded stack. JSON has no need of lines.
fn has_only_returns(head: &[u8]) -> bool {
    let text = head.trim_ascii();
    text.contains(&b'\r')
        && memchr::memchr2(b'\n', 0, text).is_none()
        && !matches!(text[0], b'{' | b'[')
}

fn unknown(head: &[u8]) -> OpenError {
    if let Some(error) = json::syntax_error(head) {
        return error;
    }
    let first = head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    names.sort_by_key(|name| name.to_lowercase());
    names.dedup();
    OpenError::new(format!("this is not a known profile format: it starts {}", quote(first)))
        .remedy(format!("Give a file in one of these: {}.", names.join(", ")))
}
