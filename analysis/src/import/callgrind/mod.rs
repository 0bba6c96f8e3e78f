//! Callgrind's format, which Cachegrind, Xdebug and several converters write too.
//!
//! It has self costs by line and instruction, and calls with their inclusive cost, but no stacks.
//! The specification is the chapter "Callgrind Format Specification" of Valgrind's manual.

mod aliases;
mod cost_sums;
mod events;
mod fields;
mod functions;
mod header;
mod parser;
mod plain_line;
mod single_calls;
#[cfg(test)]
mod tests;

use std::io::BufRead;

use super::elf::Binary;
use super::{Input, OpenError, OpenOptions};
use crate::model::Profile;
pub(crate) use events::stated_unit;
pub(crate) use header::UNCOUNTED_CALLS;
use parser::Parser;

/// Whether header lines lead from here to `events:`.
pub(super) fn recognises(text: &[u8]) -> bool {
    const MOST_HEADER_LINES: usize = 200;
    if text.starts_with(b"# callgrind format") {
        return true;
    }
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut lines = lines.filter(|line| !line.is_empty()).take(MOST_HEADER_LINES).enumerate();
    let mut named_by = false;
    let events = lines.find(|&(number, line)| {
        named_by |= line.starts_with(b"creator:") || line.starts_with(b"cmd:");
        // A command's arguments may hold line ends.
        line.starts_with(b"events:")
            || !(header::is_header_line(line) || named_by || number > 0 && line.starts_with(b"#"))
    });
    let has_body =
        || named_by || lines.any(|(_, line)| matches!(line, [b'f', b'n' | b'l', b'=', ..]));
    events.is_some_and(|(_, line)| line.starts_with(b"events:")) && { has_body }()
}

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut parser = Parser::new();
    let (mut cut, mut plain_lines) = (false, 0);
    while let Some(line) = input.next_line()? {
        parser.line = line.number + plain_lines;
        if line.ended {
            parser
                .read(line.text)
                .map_err(|cause| OpenError::at_line(line.number + plain_lines, cause))?;
        } else {
            cut = !parser.read_unended(line.text);
        }
        let (bytes, lines) = parser.read_plain_lines(input.peek(0)?);
        input.consume(bytes);
        plain_lines += lines;
    }
    if cut || parser.expects_more() {
        input.cut_short();
    }
    options.origin.dump = parser.first_dump();
    let has_addresses = parser.has_addresses();
    let mut profile = parser.finish(options.as_written)?;
    if has_addresses {
        attach_code(&mut profile, options);
    }
    Ok(profile)
}

/// The file has its own names, so a binary that is not at hand only means no assembly.
fn attach_code(profile: &mut Profile, options: &mut OpenOptions) {
    for library in profile.libraries.ids() {
        if let Some(bytes) = options.binary(profile.library_path(library), &[])
            && let Ok(binary) = Binary::parse(bytes)
        {
            binary.attach_code(profile, library);
        }
    }
}
