//! Tells folded stacks from the many other texts whose lines end in a number.
//!
//! The evidence is chains of calls: most of the lines, or several in a row that start alike.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::line::{has_frames, is_call_chain, is_remark, reads_as_prose, split};
use crate::import::detect::Window;
use crate::import::{OpenError, text};
use crate::model::base_name;

/// How many more lines of other text than of stacks a file may have, if its stacks are few.
const TITLE_LINES: usize = 5;
/// So many chains in a row are no accident, even if no two start alike.
const LONG_RUN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Several frames, and a count or an attempt at one.
    Chain,
    /// One name and a count.
    Name,
    /// Other text that ends in a number.
    Counted,
    Other,
}

struct Line<'a> {
    offset: usize,
    text: &'a [u8],
    kind: Kind,
}

impl Line<'_> {
    fn root(&self) -> Option<&[u8]> {
        text::split_once(self.text.trim_ascii_start(), b';').map(|(root, _)| root)
    }
}

/// The offset of the first line that is a stack.
pub(in crate::import) fn data_start(window: &Window) -> Option<usize> {
    let name = base_name(window.name).to_ascii_lowercase();
    let is_named = name.split(['.', '-', '_']).any(|part| matches!(part, "folded" | "collapsed"));
    let lines = lines(window.text, is_named);
    let is_chain = |line: &&Line| line.kind == Kind::Chain;
    let Some(first) = lines.iter().position(|line| line.kind == Kind::Chain) else {
        let start = lines.iter().position(|line| line.kind != Kind::Other)?;
        let is_flat = match is_named {
            true => 2 * start <= lines.len(),
            false => is_flat(&lines) && lines.iter().any(|line| names_code(line.text)),
        };
        return (is_flat && window.starts_the_file).then_some(lines[start].offset);
    };
    let stacks = lines.iter().filter(|line| matches!(line.kind, Kind::Chain | Kind::Name)).count();
    let chains = lines.iter().filter(is_chain).count();
    let run = if window.starts_the_file
        && lines.len() - stacks <= stacks + TITLE_LINES
        && 20 * chains >= stacks
    {
        &lines[first..]
    } else {
        lines.split(|line| line.kind == Kind::Other).find(|run| {
            let chains = || run.iter().filter(is_chain);
            let (count, roots) =
                (chains().count(), chains().map(Line::root).collect::<FxHashSet<_>>());
            let is_most = 2 * count >= run.len() || count >= 10 * LONG_RUN;
            is_most && (roots.len() < count || count >= LONG_RUN)
        })?
    };
    // A line that starts as the stacks do is one of them, even with a bad count.
    let roots: FxHashSet<_> = run.iter().filter(is_chain).filter_map(Line::root).collect();
    let first =
        lines.iter().position(|line| line.root().is_some_and(|root| roots.contains(root)))?;
    let start = lines[..first].iter().rposition(|line| line.kind == Kind::Other);
    Some(lines[start.map_or(0, |other| other + 1)].offset)
}

/// The refusal of a text that could be folded stacks, but has no evidence of it.
pub(in crate::import) fn doubt(head: &[u8]) -> Option<OpenError> {
    let lines = lines(head, false);
    let is_list = !lines.is_empty() && lines.iter().all(|line| line.kind != Kind::Other);
    is_list.then(|| {
        OpenError::new("this is not a known profile format: its lines end in numbers, but have no chains of calls")
            .remedy("If it is folded stacks, give it a name that ends in `.folded`.")
    })
}

fn lines(text: &[u8], is_named: bool) -> Vec<Line<'_>> {
    let mut offset = 0;
    let lines = text.split_inclusive(|&byte| byte == b'\n').filter_map(|text| {
        offset += text.len();
        (!is_remark(text)).then(|| Line {
            offset: offset - text.len(),
            text,
            kind: kind(text, is_named),
        })
    });
    lines.collect()
}

fn kind(line: &[u8], is_named: bool) -> Kind {
    let (stack, count) = text::last_word(line);
    let in_a_number = |byte: &u8| byte.is_ascii_digit() || b"+-.,eE".contains(byte);
    let is_number = count.iter().all(in_a_number) && count.iter().any(u8::is_ascii_digit)
        || count.to_str().is_ok_and(|count| count.parse::<f64>().is_ok());
    let stack = stack.trim_ascii();
    match split(line) {
        // No tool pads a count with zeros, and tables of codes do.
        _ if matches!(count, [b'0', b'0'..=b'9', ..]) && !is_named => Kind::Other,
        _ if is_number && (is_call_chain(stack) || is_named && has_frames(stack)) => Kind::Chain,
        Some(_) if reads_as_prose(stack) || has_frames(stack) => Kind::Counted,
        Some(_) => Kind::Name,
        None => Kind::Other,
    }
}

/// Whether every line is a count after a name, and few of the names read as sentences.
fn is_flat(lines: &[Line]) -> bool {
    let names = lines.iter().filter(|line| line.kind == Kind::Name).count();
    2 * names > lines.len() && lines.iter().all(|line| line.kind != Kind::Other)
}

/// Whether a line's name is one that only a function has.
fn names_code(line: &[u8]) -> bool {
    let name = text::last_word(line).0.trim_ascii();
    let is_joined_by = |mark: &str| {
        let in_name = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphabetic);
        name.split_once_str(mark).is_some_and(|(owner, own)| {
            in_name(owner.last()) && in_name(own.first()) && !owner.contains(&b' ')
        })
    };
    matches!(name, b"main" | b"[unknown]") || is_joined_by("::") || is_joined_by("#")
}
