//! Takes off what a CI job, a container or a terminal adds to each line that passes through its log.

use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex_lite::Regex;

use super::{Input, strace, text};

/// How many lines show whether a file is a log.
const LINES_TO_JUDGE: usize = 200;
const LONGEST_PREFIX: usize = 256;
const ESCAPE: &[u8] = b"\x1b[";

static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d/\d\d/\d{4} |[A-Z][a-z]{2} [ \d]\d ";
    let time = format!(r"(?:{date})?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC| ?[-+]\d\d:?\d\d)?");
    // `gh run view --log` puts the job and the step first. GitLab and Kubernetes add the stream.
    let (step, stream) = (r"[^\t]+\t[^\t]+\t\x{feff}?", r" \d\d[OE]\+?| std(?:out|err) [FP]");
    let stamp = format!(r"(?:{step})?(?:{time}(?:{stream}|:)?|\[{time}\]:?)");
    // Seconds from the kernel's log, from a Docker build, or since 1970.
    let seconds = r"\[ *\d+\.\d+\]|#\d+ \d+\.\d+|\d{10}\.\d+";
    let service = r"[\w.-]+ +\|";
    let pattern = format!(r"^(?:(?:{service} )?(?:{stamp})|{seconds}|{service})(?:[ \t]|$)");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A text without its colours and, if most lines have one, without the prefix of each line.
pub(super) struct LogLines<'a> {
    input: Input<'a>,
    has_prefixes: bool,
    line: Vec<u8>,
    /// How much of `line` has been passed on.
    done: usize,
}

impl<'a> LogLines<'a> {
    /// `input` itself, unless the text that it starts with, `head`, has something to take off.
    pub fn around(input: Input<'a>, head: &[u8]) -> Input<'a> {
        let (mut lines, mut prefixed, mut plain) = (0, 0, Vec::new());
        for line in text::lines(head).filter(|line| !line.is_empty()).take(LINES_TO_JUDGE) {
            without_colours(line, &mut plain);
            (lines, prefixed) = (lines + 1, prefixed + usize::from(prefix_length(&plain) > 0));
        }
        let has_prefixes = 2 * prefixed > lines;
        if !has_prefixes && !head.contains_str(ESCAPE) {
            return input;
        }
        input.through(|input| Self { input, has_prefixes, line: Vec::new(), done: 0 })
    }
}

impl Read for LogLines<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.done == self.line.len() {
            let Some(line) = self.input.next_line().map_err(io::Error::other)? else {
                return if self.input.is_cut() {
                    Err(ErrorKind::UnexpectedEof.into())
                } else {
                    Ok(0)
                };
            };
            without_colours(line.text, &mut self.line);
            self.done = if self.has_prefixes { prefix_length(&self.line) } else { 0 };
            self.line.extend(line.ended.then_some(b'\n'));
        }
        let read = (&self.line[self.done..]).read(into)?;
        self.done += read;
        Ok(read)
    }
}

fn prefix_length(line: &[u8]) -> usize {
    // strace's own times are part of its log.
    if strace::is_line(line) {
        return 0;
    }
    let start = line[..line.len().min(LONGEST_PREFIX)].utf8_chunks().next();
    start.and_then(|start| PREFIX.find(start.valid())).map_or(0, |prefix| prefix.end())
}

/// Copies `line` without the codes that set a colour or clear the line.
fn without_colours(line: &[u8], plain: &mut Vec<u8>) {
    let mut pieces = line.split_str(ESCAPE);
    pieces.next().unwrap_or_default().clone_into(plain);
    for piece in pieces {
        let numbers = piece.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
        match &piece[numbers..] {
            [b'm' | b'K', rest @ ..] => plain.extend_from_slice(rest),
            _ => plain.extend(ESCAPE.iter().chain(piece)),
        }
    }
}
