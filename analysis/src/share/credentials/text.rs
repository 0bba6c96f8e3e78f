//! Finds the credentials inside one piece of text: in URLs, settings, headers and paths.

use std::ops::Range;

use super::Found;
use super::secret_names::{holds_secret, is_number, names_a_secret};
use crate::share::tokens::{is_known_token, is_random, is_token_character};

/// `marks` are what may stand between a setting's name and its value.
pub(super) fn find_in_text(line: &str, text: Range<usize>, marks: &[char], found: &mut Found) {
    find_unmistakable(line, text.clone(), found);
    find_in_settings(line, text.clone(), marks, found);
    let mut at = text.start;
    for word in line[text].split(' ') {
        let end = at + word.len();
        if let Some((_, rest)) = word.split_once("://") {
            find_in_path(line, end - rest.len() + rest.find('/').unwrap_or(rest.len())..end, found);
        } else if let Some((user, rest)) = word.split_once(':')
            && let Some((password, host)) = rest.rsplit_once('@')
        {
            // `USER:PASSWORD@HOST`, as Go's and Oracle's drivers take it, but not `IMAGE:TAG@DIGEST`.
            if !host.starts_with("sha256:") && !password.starts_with('/') {
                found.push(at + user.len() + 1..at + user.len() + 1 + password.len());
            }
        }
        at = end + 1;
    }
}

pub(super) fn find_unmistakable(line: &str, text: Range<usize>, found: &mut Found) {
    let mut at = text.start;
    for piece in line[text.clone()].split_inclusive(|c| !is_token_character(c)) {
        let word = piece.trim_end_matches(|c| !is_token_character(c));
        if is_known_token(word) {
            found.push(at..at + word.len());
        }
        at += piece.len();
    }
    // One slash is enough: a program that tries to open a URL as a file has its slashes joined.
    let starts: Vec<usize> =
        line[text.clone()].match_indices(":/").map(|(at, _)| text.start + at + 2).collect();
    for (index, &start) in starts.iter().enumerate() {
        let url = &line[start..starts.get(index + 1).map_or(text.end, |next| *next)];
        let url = url.split([' ', '"']).next().unwrap_or(url);
        // Passwords are often written without the escapes that `@` and `/` need in a URL.
        let Some((login, _)) = url.rsplit_once('@') else { continue };
        let (login, end) = (login.trim_start_matches('/'), start + login.len());
        let is_port = |text: &str| text.split_once(['/', '?']).is_some_and(|it| is_number(it.0));
        match login.split_once(':') {
            Some((user, _)) if user.contains('/') => {}
            Some((user, password)) if password.is_empty() || is_random(user) => {
                found.push(end - login.len()..end);
            }
            Some((_, password)) if !is_port(password) => found.push(end - password.len()..end),
            None if !login.contains('/') && is_random(login) => found.push(end - login.len()..end),
            _ => {}
        }
    }
}

/// `NAME=VALUE` and `NAME: VALUE`: in a query string, a connection string, a header or JSON.
pub(super) fn find_in_settings(line: &str, text: Range<usize>, marks: &[char], found: &mut Found) {
    let mut done = text.start;
    for (offset, mark) in line[text.clone()].match_indices(marks) {
        let at = text.start + offset;
        if at < done {
            continue;
        }
        let name = name_before(line[text.start..at].trim_end());
        let after = line[at + 1..text.end].trim_start_matches([' ', '\\']);
        if !names_a_secret(name) || after.starts_with(':') || after.starts_with("//") {
            continue;
        }
        let start = text.end - after.len();
        let opener = line[text.start..at].trim_end().trim_end_matches(is_token_character);
        // A URL's user may be called `token`, and its password has been found already.
        if mark == ":" && opener.trim_end_matches('/').ends_with(':') && opener.ends_with('/') {
            continue;
        }
        let value = quoted(line, start..text.end).unwrap_or_else(|| {
            let ends: &[char] = match opener.chars().next_back() {
                Some('?' | '&') => &['&', ' '],
                Some(';') if after.starts_with('{') => &['}'],
                Some(';') => &[';'],
                Some(',') => &[','],
                // A header's value has spaces in it.
                _ if mark == ":" => &['\n'],
                _ => &[' '],
            };
            start..start + after.find(ends).unwrap_or(after.len())
        });
        done = value.end;
        if holds_secret(name, &line[value.clone()]) {
            found.push(value);
        }
    }
}

/// The segments of a URL's path, and the values in its query, that are tokens.
pub(super) fn find_in_path(line: &str, path: Range<usize>, found: &mut Found) {
    let (mut at, mut before) = (path.start, "");
    let path = line[path].split(['"', '\'']).next().unwrap_or_default();
    let in_query = path.find(['?', '#']).map_or(usize::MAX, |offset| at + offset);
    let mut offset = at;
    let ends_segment = |c: char| {
        offset += c.len_utf8();
        "/?#".contains(c) || offset > in_query && "&=".contains(c)
    };
    for segment in path.split(ends_segment) {
        let has_digit = segment.contains(|c: char| c.is_ascii_digit());
        let is_announced = segment.len() >= 10 && has_digit && names_a_secret(before);
        // Text in another alphabet is all escapes, which look random.
        let is_escaped_text = segment.matches('%').count() * 6 > segment.len();
        if is_announced || is_random(segment) && !is_escaped_text {
            found.push(at..at + segment.len());
        }
        (at, before) = (at + segment.len() + 1, segment);
    }
}

/// What lies between the quotes, if `text` begins with one.
pub(super) fn quoted(line: &str, text: Range<usize>) -> Option<Range<usize>> {
    let quote = line[text.clone()].chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (inside, mut is_escaped) = (&line[text.start + 1..text.end], false);
    let closes = |c: char| !std::mem::replace(&mut is_escaped, c == '\\') && c == quote;
    Some(text.start + 1..text.start + 1 + inside.find(closes).unwrap_or(inside.len()))
}

/// The name with which `text` ends, without the quotes or brackets around it.
pub(super) fn name_before(text: &str) -> &str {
    let text = text.trim_end_matches(['"', '\'', '\\', ']']);
    let length = text.bytes().rev().take_while(|&c| is_token_character(c.into())).count();
    &text[text.len() - length..]
}
