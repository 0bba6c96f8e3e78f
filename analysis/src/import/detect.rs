//! Finds a file's format, and where its data starts below any title or program output.
//!
//! A format is accepted only on evidence that other text does not have.

use super::error::quote;
use super::json::keys::Search;
use super::log_lines::LogLines;
use super::{FORMATS, Format, Input, OpenError, folded, foreign, json};

/// How much of the file is looked at in one go.
const WINDOW: usize = 256 << 10;
/// How much other text may stand above the data.
const LONGEST_PREAMBLE: u64 = 32 << 20;
/// How far a window may grow to reach a JSON key or the end of a line.
const WIDEST_WINDOW: usize = 128 << 20;

/// What shows a format. Each function gets a window of the file, which may end anywhere.
pub(super) enum Mark {
    /// The start of the file.
    Bytes(fn(&[u8]) -> bool),
    /// The start of the data. It is tried at every line that is not blank, so it looks at a few
    /// lines at most.
    Line(fn(&[u8]) -> bool),
    /// JSON with any of these keys: see [`json::keys`].
    Keys(&'static [&'static str]),
    /// A format that other text can resemble, tried once the others have failed on a whole window.
    /// The function gets whole lines, and returns the offset of the first that is data.
    Loose(fn(&Window) -> Option<usize>),
}

/// Some lines of a file.
pub(super) struct Window<'a> {
    pub text: &'a [u8],
    pub starts_the_file: bool,
    /// The file's name, which may be empty.
    pub name: &'a str,
}

enum Finding {
    /// The data starts at this offset.
    Data(&'static Format, usize),
    /// There is no data before this offset.
    Nothing(usize),
    /// The window is too narrow to tell.
    Undecided,
}

/// Returns the input at the start of the data. `name` is the file's, or empty.
pub(super) fn find<'a>(
    mut input: Input<'a>,
    name: &str,
) -> Result<(Input<'a>, &'static Format), OpenError> {
    let head = input.peek(WINDOW)?.to_vec();
    if let Some(error) = foreign::by_its_start(&head) {
        return Err(error);
    }
    let by_bytes = |format: &&Format| matches!(format.mark, Mark::Bytes(fits) if fits(&head));
    if let Some(format) = FORMATS.iter().find(by_bytes) {
        return Ok((input, format));
    }
    if let Some(error) = fault_in_text(&head) {
        return Err(if input.is_cut() { error.after_a_cut() } else { error });
    }
    let (mut input, mut width) = (LogLines::around(input, &head), WINDOW);
    let head = input.peek(WINDOW)?.to_vec();
    while input.offset() < LONGEST_PREAMBLE && width <= WIDEST_WINDOW {
        let starts_the_file = input.offset() == 0;
        let text = input.peek(width)?;
        let last = text.len() < width;
        match search(Window { text, starts_the_file, name }, last) {
            Finding::Data(format, start) => {
                skip(&mut input, start)?;
                return Ok((input, format));
            }
            Finding::Nothing(_) if last => break,
            Finding::Nothing(length) => skip(&mut input, length)?,
            Finding::Undecided => width *= 2,
        }
    }
    let error = foreign::by_a_line(&head).unwrap_or_else(|| unknown(&head));
    Err(if input.is_cut() { error.after_a_cut() } else { error })
}

fn search(whole: Window, last: bool) -> Finding {
    let window = whole.text;
    let keys = FORMATS.iter().flat_map(|format| {
        let keys = if let Mark::Keys(keys) = format.mark { keys } else { &[] };
        keys.iter().map(move |&key| (key, format))
    });
    let keys: Vec<_> = keys.collect();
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
                match json::keys::first(text, &keys) {
                    Search::Found(format) => return Finding::Data(format, start),
                    Search::RanOut if !last => return Finding::Undecided,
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
    let lines = Window { text: &window[..start], ..whole };
    let loosely = |format: &'static Format| match format.mark {
        Mark::Loose(data_start) => Some(Finding::Data(format, data_start(&lines)?)),
        _ => None,
    };
    FORMATS.iter().find_map(loosely).unwrap_or(Finding::Nothing(start))
}

/// Passes over whole lines, so that later ones keep their numbers.
fn skip(input: &mut Input, length: usize) -> Result<(), OpenError> {
    let end = input.offset() + length as u64;
    while input.offset() < end && input.next_line()?.is_some() {}
    Ok(())
}

/// Why a file that starts with `head` is no text in which to look for a profile.
fn fault_in_text(head: &[u8]) -> Option<OpenError> {
    let start = &head[..head.len().min(512)];
    let is_utf16 = |half: usize| {
        start.len() > 8
            && start.iter().skip(half).step_by(2).all(|&byte| byte == 0)
            && start[1 - half] != 0
    };
    Some(if head.trim_ascii().is_empty() && head.len() < WINDOW {
        OpenError::empty("the file is empty")
            .remedy("Check that the profiled program ended normally: most profilers write at exit.")
    } else if is_utf16(0) || is_utf16(1) {
        OpenError::new("it is UTF-16 without a byte order mark").remedy("Save it as UTF-8.")
    } else if start.iter().filter(|&&byte| byte < b'\x07').count() > 4 {
        unknown(head)
    } else if has_only_returns(head) {
        OpenError::new("its lines end in a lone CR").remedy("Convert them with `tr '\\r' '\\n'`.")
    } else {
        return None;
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
    if let Some(error) = json::syntax_error(head).or_else(|| folded::doubt(head)) {
        return error;
    }
    let first = head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    names.sort_by_key(|name| name.to_lowercase());
    names.dedup();
    OpenError::new(format!("this is not a known profile format: it starts {}", quote(first)))
        .remedy(format!("Give a file in one of these: {}.", names.join(", ")))
}
