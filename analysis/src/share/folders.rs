//! Finds the folders of the paths inside a name or a sentence.

use std::ops::Range;

use super::source_code::has_source_ending;
use crate::model::base_name;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// `text` with only the file's name of each path in it.
pub fn without_folders(text: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for folder in folder_ranges(text) {
        kept += &text[from..folder.start];
        from = folder.end;
    }
    kept + &text[from..]
}

/// A title may be a path as a whole, or a phrase with paths in it.
pub fn title_without_folders(title: &str) -> String {
    let title = without_folders(title);
    if title.contains([' ', '<']) { title } else { last_part(&title) }
}

/// An argument without its folders. It is one path however many spaces it has, after
/// any `NAME=`.
pub(super) fn last_part(argument: &str) -> String {
    let Some(separator) = argument.find(SEPARATORS) else { return argument.into() };
    let start = argument[..separator].rfind('=').map_or(0, |equals| equals + 1);
    format!("{}{}", &argument[..start], base_name(argument))
}

/// Where the folders of the paths in `text` lie, each with its last separator. A path begins a word
/// with `/`, `~/`, `./`, `../`, `C:\` or `\\`, fills the brackets of `run (app/job.py:7)`, or is a
/// word that ends in the name of a source file. Go's `net/http.Get`, C++'s `operator/` and PHP's
/// `App\Cart` are names.
pub(super) fn folder_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let separator = from + text[from..].find(SEPARATORS)?;
            let opens = |c: char| c.is_ascii_whitespace() || "([{<'\"`=:@,;".contains(c);
            let opener = text[from..separator].rfind(opens).map(|opener| from + opener + 1);
            let start = opener.or((from == 0).then_some(0));
            from = separator + 1;
            let goes_on =
                text[from..].starts_with(|c: char| !c.is_whitespace() && !"()=".contains(c));
            let Some(start) = start.filter(|_| goes_on) else { continue };
            let drive = drive_before(text, separator);
            let is_rooted = match &text[start..separator] {
                // A closing tag, as in `</b>`.
                "" if text[..start].ends_with('<') && end_of_folders(text, separator) == from => {
                    false
                }
                "" => text[separator..].starts_with('/') || text[from..].starts_with('\\'),
                first => ["~", ".", ".."].contains(&first),
            };
            if is_rooted || drive.is_some() || text[..start].ends_with(" (") {
                from = end_of_folders(text, separator);
                return Some(drive.unwrap_or(start)..from);
            }
            if let Some(end) = end_of_relative_folders(text, separator) {
                from = end;
                return Some(start..end);
            }
        }
    })
}

/// Where the `C` of `C:\` is.
fn drive_before(text: &str, separator: usize) -> Option<usize> {
    let before = text[..separator].strip_suffix(':')?;
    let before = before.strip_suffix(|c: char| c.is_ascii_alphabetic())?;
    (!before.ends_with(char::is_alphanumeric)).then_some(before.len())
}

/// A folder's name may have spaces and brackets, as `Program Files (x86)` has, so only another
/// closing mark or the next path ends the path.
fn end_of_folders(text: &str, first_separator: usize) -> usize {
    let (mut end, mut brackets) = (first_separator + 1, 0);
    for (offset, c) in text[first_separator..].char_indices() {
        let at = first_separator + offset;
        match c {
            '/' | '\\'
                if offset > 2
                    && drive_before(text, at).is_some_and(|it| text[..it].ends_with(' ')) =>
            {
                break;
            }
            '/' | '\\' => end = at + 1,
            ' ' if text[at..].starts_with(" /") => break,
            '(' | '[' => brackets += 1,
            ')' | ']' if brackets > 0 => brackets -= 1,
            // As in `O'Brien`.
            '\'' if text[at + 1..].starts_with(char::is_alphabetic) => {}
            ')' | ']' | '}' | '>' | '\'' | '"' | '`' | ',' | ';' => break,
            _ => {}
        }
    }
    end
}

fn end_of_relative_folders(text: &str, first_separator: usize) -> Option<usize> {
    let ends = |c: char| c.is_whitespace() || "()[]{}<>'\"`=:,;?#".contains(c);
    let word = text[first_separator..].split(ends).next()?;
    let end = first_separator + word.rfind(SEPARATORS)? + 1;
    has_source_ending(word.trim_end_matches('.')).then_some(end)
}
