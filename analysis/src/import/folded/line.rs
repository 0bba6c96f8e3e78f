//! What one line is: a stack with its count, a remark, or other text.

use bstr::ByteSlice;

use crate::import::error::quote;
use crate::import::text;

/// Names hold spaces and digits, so only the last word is the count.
pub(super) fn split(line: &[u8]) -> Option<(&[u8], f64)> {
    let (stack, count) = text::last_word(line);
    let whole = text::decimal(count).map(|count| count as f64);
    let count = whole.or_else(|| str::from_utf8(count).ok()?.parse().ok())?;
    (!stack.is_empty() && (0.0..1e30).contains(&count)).then_some((stack.trim_ascii(), count))
}

pub(super) fn is_remark(line: &[u8]) -> bool {
    // Ruby's `#<Class:Foo>#bar` is a frame.
    matches!(
        line.trim_ascii(),
        [] | [b'#'] | [b'#', b' ' | b'#' | b'\t', ..] | [b'/', b'/', b' ', ..]
    )
}

/// Whether the semicolon that `rest` starts with is part of the name before it, as in Rust's
/// `[u8; 32]` and in Java's `main([Ljava/lang/String;)V` and `Lshop/Cart;::total`.
pub(super) fn continues(name: &[u8], rest: &[u8]) -> bool {
    // Each semicolon in a name has the name read again.
    const LONGEST_NAME: usize = 4096;
    let in_class = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/$_[".contains(byte);
    let ends_in_class = || name.iter().rev().take_while(in_class).any(|&byte| byte == b'L');
    match rest {
        _ if name.len() > LONGEST_NAME => false,
        [b';', b' ', ..] => left_open(name, b"[]") > 0,
        [b';', b':', b':', ..] => name.starts_with(b"L"),
        [b';', b')' | b'[' | b'B'..=b'Z', ..] => {
            left_open(name, b"()") > 0 && !name.contains(&b' ') && ends_in_class()
        }
        _ => false,
    }
}

/// How many more brackets open than close.
fn left_open(text: &[u8], [open, close]: &[u8; 2]) -> isize {
    text.iter().map(|byte| isize::from(byte == open) - isize::from(byte == close)).sum()
}

/// In a sentence a space follows a semicolon, and in a colour code a digit stands before it.
pub(super) fn has_frames(line: &[u8]) -> bool {
    let joins = |pair: &[u8]| pair[0] == b';' && !pair[1].is_ascii_whitespace();
    line.windows(2).any(joins) && !line.contains(&0x1b)
}

/// Whether `stack` is two or more names of functions, and not code, markup or a log's line that
/// happens to have a semicolon.
pub(super) fn is_call_chain(stack: &[u8]) -> bool {
    let (mut names, mut start) = (Vec::new(), 0);
    for end in memchr::memchr_iter(b';', stack).chain([stack.len()]).take(256) {
        if !continues(&stack[start..end], &stack[end..]) {
            names.push(&stack[start..end]);
            start = end + 1;
        }
    }
    names.retain(|name| !name.trim_ascii().is_empty());
    let is_entity = |name: &[u8]| {
        let word = name.rsplit_once_str("&").map_or(&[][..], |(_, word)| word);
        !word.is_empty() && word.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'#')
    };
    let is_name = |name: &&[u8]| {
        let is_statement = (name.contains_str(" = ") && !name.contains(&b'<'))
            || matches!(name, [.., b' ', b'=' | b'+' | b'-' | b'*' | b'/'] if !name.contains_str("operator"));
        let has_half_a_string = name.find_iter("\"").count() % 2 == 1;
        left_open(name, b"()") >= 0
            && left_open(name, b"{}") == 0
            && !(is_statement || has_half_a_string || is_entity(name))
    };
    let are_words = || names.iter().all(|name| !name.trim_ascii().contains(&b' '));
    names.len() >= 2
        && names.iter().all(is_name)
        && (!names[1].starts_with(b" ") || are_words())
        && stack.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
        && !stack.contains(&0)
}

pub(super) fn reads_as_prose(stack: &[u8]) -> bool {
    let has = |wanted: &[u8]| stack.iter().any(|byte| wanted.contains(byte));
    let is_label = matches!(stack.last(), Some(b':' | b'='));
    let is_code = has(b"(<") || stack.ends_with(b"]");
    !has_frames(stack) && (is_label || has(b" \t") && !is_code) && !is_call_chain(stack)
}

pub(super) fn bad_count(line: &[u8]) -> String {
    let count = text::last_word(line).1;
    let hint = match count {
        [b'-', ..] => ": a count cannot be negative",
        [b'0'..=b'9', ..] if count.contains(&b',') => ": write counts as 1234.5, with no comma",
        _ => "",
    };
    format!("expected a space and a count after the stack, found {}{hint}", quote(count))
}
