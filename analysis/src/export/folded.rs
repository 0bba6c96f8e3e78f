//! Folded stacks, in the query's metric: nanoseconds for a time.

use std::io::{self, Write};

use super::paths::{self, Paths};
use crate::model::Id;
use crate::select::Selection;
use crate::words;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    let profile = selection.profile();
    let mut paths = Paths::by_function(selection);
    paths::all_positive(paths.costs.iter().map(|path| path.cost), "folded stacks")?;
    // At the top of a file, a line with one frame can pass for a program's output.
    paths.costs.sort_by_key(|path| paths.nodes[path.node].1.is_none());
    // The format has no escapes, and Rust's `[u8; 4]` holds the separator.
    let clean = |function| {
        without_last_number(words::plain(paths::name(profile, function)).replace(';', ":"))
    };
    let (names, no_function) =
        (profile.functions.ids().map(Some).map(clean).collect::<Vec<_>>(), clean(None));
    let mut stack = Vec::new();
    for path in &paths.costs {
        stack.extend(paths.outwards(path.node));
        while let Some(node) = stack.pop() {
            let name =
                paths.nodes[node].0.map_or(&no_function, |frame| &names[frame.function.index()]);
            out.write_all(name.as_bytes())?;
            out.write_all(if stack.is_empty() { b" " } else { b";" })?;
        }
        writeln!(out, "{}", path.cost)?;
    }
    Ok(())
}

/// `epoch_1` for `epoch 1`: flamegraph.pl takes a line that ends in two numbers for a comparison.
fn without_last_number(name: String) -> String {
    let is_number = |word: &str| {
        word.starts_with(|it: char| it.is_ascii_digit())
            && word.chars().all(|it| it.is_ascii_digit() || it == '.')
    };
    match name.trim_end().rsplit_once(char::is_whitespace) {
        Some((rest, number)) if is_number(number) => format!("{rest}_{number}"),
        _ => name,
    }
}
