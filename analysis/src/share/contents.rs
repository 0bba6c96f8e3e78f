//! What a profile holds, in words for the terminal and the Share dialog alike.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Part;
use crate::model::{FunctionKind, Profile, Unit};
use crate::view::resource::wait_parts;
use crate::words::{amount, counted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// What is always sent: `The names and costs of 12 functions on 2 threads`.
    pub always: String,
    /// The parts that can be left out, as far as the profile has them.
    pub optional: Vec<Holding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub part: Part,
    /// `Source text of 3 files (12.0 kB)`.
    pub summary: String,
    /// The files, folders or targets themselves.
    pub items: Vec<String>,
}

pub fn contents(profile: &Profile) -> Contents {
    let number = |count: usize, noun| counted(count as f64, noun);
    let mut always = format!(
        "The names and costs of {} on {}",
        number(profile.functions.len(), "function"),
        number(profile.threads.len(), "thread")
    );
    let spans: BTreeSet<_> = profile.spans.iter().map(|span| span.name).collect();
    if !spans.is_empty() {
        always += &format!(", and {}", number(spans.len(), "request or span name"));
    }

    let (folders, targets) = (folders(profile), targets(profile));
    let command = &profile.meta.command;
    let optional = [
        source(profile),
        listed(Part::Paths, format!("Paths in {}", number(folders.len(), "folder")), folders),
        (!command.is_empty()).then(|| Holding {
            part: Part::Command,
            summary: "The command line".into(),
            items: vec![command.join(" ")],
        }),
        listed(Part::IoTargets, number(targets.len(), "I/O target"), targets),
    ];
    Contents { always, optional: optional.into_iter().flatten().collect() }
}

fn listed(part: Part, summary: String, items: BTreeSet<&str>) -> Option<Holding> {
    let mut items: Vec<String> = items.into_iter().map(String::from).collect();
    // What every machine has gives least away, so it comes last.
    let common = [".", "/usr/", "/lib", "/rustc/", "/proc/", "/dev/", "pipe:", "lock "];
    items.sort_by_key(|item| common.iter().any(|start| item.starts_with(start)));
    (!items.is_empty()).then_some(Holding { part, summary, items })
}

fn source(profile: &Profile) -> Option<Holding> {
    let with_text =
        || profile.files.iter().filter_map(|file| Some((file.path, file.text.as_ref()?)));
    let mut items: Vec<String> =
        with_text().map(|(path, _)| profile.strings[path].into()).collect();
    items.sort();
    let bytes = with_text().map(|(_, text)| text.len()).sum::<usize>();
    let text = format!(
        "Source text of {} ({})",
        counted(items.len() as f64, "file"),
        amount(bytes as f64, Unit::Bytes)
    );
    let blocks = profile.libraries.iter().map(|library| library.code.len()).sum::<usize>();
    let code = counted(blocks as f64, "function");
    let summary = match (items.len(), blocks) {
        (0, 0) => return None,
        (_, 0) => text,
        (0, _) => format!("Machine code of {code}"),
        _ => format!("{text}, machine code of {code}"),
    };
    Some(Holding { part: Part::Source, summary, items })
}

fn folders(profile: &Profile) -> BTreeSet<&str> {
    let files = profile.files.ids().map(|file| profile.file_path(file));
    let libraries = profile.libraries.ids().map(|library| profile.library_path(library));
    let targets = targets(profile).into_iter().filter(|target| target.starts_with('/'));
    let names =
        profile.functions.entries().filter(|(_, function)| function.kind != FunctionKind::Wait);
    let in_texts = (names.map(|(id, _)| profile.name(id)))
        .chain(profile.meta.command.iter().map(String::as_str))
        .flat_map(|text| super::names::folder_ranges(text).map(|range| &text[range]));
    let paths = files.chain(libraries).chain(targets).chain(in_texts);
    let mut folders: BTreeSet<&str> =
        paths.filter_map(|path| Some(&path[..=path.rfind(['/', '\\'])?])).collect();
    let project = profile.meta.project.as_str();
    if !folders.iter().any(|folder| folder.starts_with(project)) && !project.is_empty() {
        folders.insert(project);
    }
    folders
}

fn targets(profile: &Profile) -> BTreeSet<&str> {
    let of_calls: BTreeSet<_> = profile.io_calls.iter().filter_map(|call| call.target).collect();
    let waits =
        profile.functions.entries().filter(|(_, function)| function.kind == FunctionKind::Wait);
    let of_waits = waits.map(|(id, _)| wait_parts(profile.name(id)).1).filter(|it| !it.is_empty());
    of_calls.into_iter().map(|target| &profile.strings[target]).chain(of_waits).collect()
}
