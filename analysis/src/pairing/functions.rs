//! Pairs functions by as much of their names, libraries and files as both sides share.

use rustc_hash::FxHashMap;

use super::lines::{LinePairing, declared_starts};
use super::{Matching, Side};
use crate::model::*;
use crate::words::bare_name;

/// What GCC and LLVM append, before a number, to a function that they have specialised or renamed.
const CLONE_MARKS: [&str; 7] =
    [".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized."];

/// Pairs the functions whose name alone tells which they are.
pub(super) fn with_unique_names(sides: [&Profile; 2]) -> Matching<FunctionId> {
    let mut matching = Matching::new(sides.map(|profile| profile.functions.len()));
    matching.join_unique(|side, id| Some(sides[side as usize].name(id)));
    matching
}

pub(super) fn pair(
    sides: [&Profile; 2],
    libraries: &Matching<LibraryId>,
    files: &Matching<FileId>,
) -> Matching<FunctionId> {
    let function = |side: Side, id| sides[side as usize].functions[id];
    let name = |side: Side, id| sides[side as usize].name(id);
    let library = |side, id| function(side, id).library.map(|it| libraries.common(side, it));
    let file = |side, id| function(side, id).file.map(|it| files.common(side, it));
    let full = |side, id| Some((name(side, id), library(side, id), file(side, id)));

    let mut matching = Matching::new(sides.map(|profile| profile.functions.len()));
    matching.join_unique(full);
    let namesakes = matching.candidates(full);
    if !namesakes.is_empty() {
        join_namesakes(&mut matching, namesakes, sides, files);
    }
    matching.join_unique(|side, id| Some((name(side, id), file(side, id))));
    matching.join_unique(|side, id| Some((name(side, id), library(side, id))));
    matching.join_unique(|side, id| Some(name(side, id)));
    let lasting = |side, id| lasting_name(name(side, id), function(side, id).kind);
    matching.join_unique(|side, id| Some((lasting(side, id), file(side, id))));
    matching.join_unique(|side, id| Some(lasting(side, id)));
    matching.join_unique(|side, id| Some(bare_name(lasting(side, id))));
    matching
}

/// Pairs functions of one name in one file, such as a script's anonymous ones, by their lines.
fn join_namesakes(
    matching: &mut Matching<FunctionId>,
    groups: Vec<[Vec<FunctionId>; 2]>,
    sides: [&Profile; 2],
    files: &Matching<FileId>,
) {
    let [before, after] = sides;
    let line = |side: Side, id| sides[side as usize].functions[id].line;
    let starts = declared_starts(sides, files, matching);
    let mut by_file = FxHashMap::default();
    for [old, new] in groups {
        let both = before.functions[old[0]].file.zip(after.functions[new[0]].file);
        let lines = by_file.entry(both).or_insert_with(|| match both {
            Some((old, new)) => LinePairing::by_text(&before.files[old], &after.files[new])
                .unwrap_or_else(|| LinePairing::by_position(&starts[old])),
            None => LinePairing::by_position(&[]),
        });
        // Namesakes keep their order through an edit, which says more than a guess at their lines.
        if lines.is_certain() || old.len() != new.len() {
            let mut at_line: FxHashMap<_, _> =
                new.iter().map(|&id| (line(Side::After, id), id)).collect();
            for &id in &old {
                let moved = lines.partner(Side::Before, line(Side::Before, id));
                if let Some(partner) = moved.and_then(|moved| at_line.remove(&moved)) {
                    matching.join(id, partner);
                }
            }
        }
        let mut rest = [old, new];
        for side in Side::BOTH {
            rest[side as usize].retain(|&id| matching.partner(side, id).is_none());
        }
        if rest[0].len() == rest[1].len() {
            matching.join_in_order(rest, line);
        }
    }
}

/// `name` without the parts that differ between two builds or two runs of the same code.
fn lasting_name(name: &str, kind: FunctionKind) -> &str {
    if kind == FunctionKind::Wait {
        // The address of a lock, or the inode of a pipe.
        return &name[..name.find(" 0x").or(name.find(":[")).unwrap_or(name.len())];
    }
    let is_number_at = |at: usize| name[at..].starts_with(|c: char| c.is_ascii_digit());
    let clone = |mark: &&str| name.find(*mark).filter(|at| is_number_at(at + mark.len()));
    let name = &name[..CLONE_MARKS.iter().filter_map(clone).min().unwrap_or(name.len())];
    let name = name.strip_suffix(" [clone ").unwrap_or(name);
    // Rust's legacy mangling ends in a hash of the build.
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|c| c.is_ascii_hexdigit());
    name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(name, _)| name)
}
