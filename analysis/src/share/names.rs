//! What names and paths become in the copy. Things that were apart stay apart.

use rustc_hash::FxHashMap;

use super::Part;
use super::credentials::{mask_span_name, mask_unmistakable};
use super::folders::{last_part, without_folders};
use super::mask::mask_title;
use crate::model::{Profile, Target, TargetKind, Wait, base_name};
use crate::query::FunctionKey;

/// Without their folders, paths are put in one of these two, so that "my code" means the same.
pub const PROJECT: &str = "/project";
const ELSEWHERE: &str = "/vendor";

#[derive(Default)]
pub struct Names {
    keeps_paths: bool,
    keeps_targets: bool,
    paths: Renamed,
    functions: Renamed,
    targets: Renamed,
    spans: Renamed,
}

#[derive(Default)]
struct Renamed {
    new: FxHashMap<String, String>,
    uses: FxHashMap<String, u32>,
}

impl Renamed {
    /// `numbered` gives the name for the second and later ones that want the same.
    fn get(&mut self, old: &str, wanted: String, numbered: impl Fn(u32) -> String) -> String {
        let unused = || match *self.uses.entry(wanted.clone()).and_modify(|n| *n += 1).or_insert(1)
        {
            1 => wanted,
            number => numbered(number),
        };
        self.new.entry(old.into()).or_insert_with(unused).clone()
    }
}

impl Names {
    pub fn new(omitted: &[Part]) -> Self {
        let keeps = |part| !omitted.contains(&part);
        Self {
            keeps_paths: keeps(Part::Paths),
            keeps_targets: keeps(Part::IoTargets),
            ..<_>::default()
        }
    }

    /// A source file's or library's.
    pub fn path(&mut self, path: &str, is_mine: bool) -> String {
        let (folder, name) = (if is_mine { PROJECT } else { ELSEWHERE }, base_name(path));
        if self.keeps_paths || name == path {
            return path.into();
        }
        self.paths
            .get(path, format!("{folder}/{name}"), |number| format!("{folder}/{number}/{name}"))
    }

    pub fn function(&mut self, name: &str) -> String {
        match self.text(name) {
            same if same == name => same,
            new => self.functions.get(name, new.clone(), |number| format!("{new} #{number}")),
        }
    }

    pub fn target(&mut self, Target { kind, name: target }: Target<&str>) -> Option<String> {
        if !self.keeps_targets {
            return None;
        }
        if let Some(known) = self.targets.new.get(target) {
            return Some(known.clone());
        }
        let masked = mask_unmistakable(target);
        let (kind, path) = match kind {
            TargetKind::Unix => Target { kind, name: &*masked }.split(),
            _ => ("", &*masked),
        };
        let name = base_name(path);
        Some(if self.keeps_paths || name == path {
            self.targets.get(target, masked.clone(), |number| format!("{masked} ({number})"))
        } else {
            let numbered = |number| format!("{kind}/{number}/{name}");
            self.targets.get(target, format!("{kind}/{name}"), numbered)
        })
    }

    /// A request's path is its name, and no folder.
    pub fn span(&mut self, name: &str) -> String {
        if let Some(known) = self.spans.new.get(name) {
            return known.clone();
        }
        let is_request = name.split_once(" /").is_some_and(|(method, _)| {
            !method.is_empty() && method.bytes().all(|c| c.is_ascii_uppercase())
        });
        let masked = mask_span_name(name);
        let new = if is_request { masked } else { self.text(&masked) };
        self.spans.get(name, new.clone(), |number| format!("{new} ({number})"))
    }

    /// A thread's or a process's name.
    pub fn thread(&self, name: &str) -> String {
        self.text(&mask_title(name))
    }

    pub fn argument(&self, argument: &str) -> String {
        if self.keeps_paths { argument.into() } else { last_part(argument) }
    }

    /// Any text that may have paths in it.
    pub fn text(&self, text: &str) -> String {
        if self.keeps_paths { text.into() } else { without_folders(text) }
    }

    /// Call it once the `original` has been copied.
    pub fn key(&mut self, original: &Profile, key: &mut FunctionKey) {
        let wait = original.waits.iter().find(|&(&id, _)| original.name(id) == key.name);
        key.name = match wait {
            Some((_, Wait { call, target: Some(target), .. })) => {
                Wait::new(call, self.target(target.borrowed()).map(Target::named)).to_string()
            }
            _ => self.functions.new.get(&key.name).cloned().unwrap_or_else(|| self.text(&key.name)),
        };
        if let Some(file) = key.file.as_mut().filter(|_| !self.keeps_paths) {
            *file = self.paths.new.get(file).map_or(base_name(file), String::as_str).into();
        }
    }
}
