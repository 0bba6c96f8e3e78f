//! Masks what looks like a credential in a command line, a URL or a line of source.
//!
//! The modules below add the places of the secrets that they find to a list. Where they are in
//! doubt they report one: a masked argument costs the reader little, and a leaked one cannot be
//! taken back.

mod commands;
mod secret_names;
mod text;

use std::ops::Range;

use super::tokens::is_random;
use commands::{find_in_script, find_in_words};
use secret_names::{holds_secret, is_weak, names_a_secret};
use text::{find_in_path, find_in_settings, find_in_text, find_unmistakable, name_before, quoted};

/// What stands in a secret's place.
const MASK: &str = "***";
/// What stands in the place of a token in a request's path, so that its requests have one name.
const PATH_MASK: &str = ":id";

type Found = Vec<Range<usize>>;

/// The words of a command, each with its credentials masked.
pub fn mask_command(words: &[String]) -> Vec<String> {
    let (mut line, mut places) = (String::new(), Vec::new());
    for word in words {
        places.push(line.len()..line.len() + word.len());
        line += word;
        line.push('\0');
    }
    let mut found = Found::new();
    find_in_words(&line, &places, 0, &mut found);
    found.sort_by_key(|secret| secret.start);
    let mask = |word: Range<usize>| {
        let [first, end] =
            [word.start, word.end].map(|at| found.partition_point(|it| it.start < at));
        replace(&line, word, &found[first..end], MASK)
    };
    places.into_iter().map(mask).collect()
}

/// Text that may quote a command: a title, a process's name, a warning.
pub(super) fn mask_text(text: &str) -> String {
    masked(text, |found| find_in_script(text, 0..text.len(), 0, found))
}

/// Text in which only unmistakable credentials are looked for: a URL's password, and the keys of
/// well-known services. That suits a file's path, which often has a harmless hash in it.
pub fn mask_unmistakable(text: &str) -> String {
    masked(text, |found| find_unmistakable(text, 0..text.len(), found))
}

/// The value of a label. Only its key tells a secret from a commit or the id of a build.
pub fn mask_label(key: &str, value: &str) -> String {
    if holds_secret(key, value) && (!is_weak(key) || is_random(value)) {
        return MASK.into();
    }
    masked(value, |found| {
        find_unmistakable(value, 0..value.len(), found);
        find_in_settings(value, 0..value.len(), &['='], found);
    })
}

/// A line of source, in which strings that are given to a name like `password` are masked too.
pub(super) fn mask_source_line(line: &str) -> String {
    masked(line, |found| {
        find_unmistakable(line, 0..line.len(), found);
        for (at, _) in line.match_indices(['=', ':']) {
            let after = line[at + 1..].trim_start_matches(['=', '>', ' ']);
            let Some(value) = quoted(line, line.len() - after.len()..line.len()) else { continue };
            let name = name_before(line[..at].trim_end());
            // A parser's tokens are no secrets, and neither is a sentence.
            let is_compared = name == "token" && line[at + 1..].starts_with('=');
            let may_be_secret =
                value.len() >= 6 && !is_compared && !line[value.clone()].contains(' ');
            if may_be_secret
                && names_a_secret(name)
                && (!is_weak(name) || is_random(&line[value.clone()]))
            {
                found.push(value);
            }
        }
    })
}

/// The name of a request or another span: `GET /reset/:id` for a path with a long token in it.
pub fn mask_span_name(name: &str) -> String {
    let (mut tokens, mut at) = (Found::new(), 0);
    for word in name.split(' ') {
        if word.starts_with('/') {
            find_in_path(name, at..at + word.len(), &mut tokens);
        }
        at += word.len() + 1;
    }
    let name = replace(name, 0..name.len(), &tokens, PATH_MASK);
    masked(&name, |found| find_in_text(&name, 0..name.len(), &['='], found))
}

fn masked(text: &str, find: impl FnOnce(&mut Found)) -> String {
    let mut found = Found::new();
    find(&mut found);
    found.sort_by_key(|secret| secret.start);
    replace(text, 0..text.len(), &found, MASK)
}

/// `secrets` are in order of their starts, and may overlap.
fn replace(text: &str, part: Range<usize>, secrets: &[Range<usize>], mask: &str) -> String {
    let (mut result, mut done) = (String::new(), None);
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        if done.is_none_or(|done| done < secret.start) {
            result += &text[done.unwrap_or(part.start)..secret.start];
            result += mask;
        }
        done = done.max(Some(secret.end.min(part.end)));
    }
    result + &text[done.unwrap_or(part.start)..part.end]
}

#[cfg(test)]
mod tests;
