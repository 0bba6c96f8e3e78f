//! What names and paths become in the copy. Things that were apart stay apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Part;
use super::credentials::{mask_span_name, mask_unmistakable};
use super::folders::{last_part, without_folders};
use super::mask::mask_title;
use crate::model::{Profile, Target, TargetKind, Wait, base_name};
use crate::query::FunctionKey;

/// Without their folders, paths are put in one of these two, so that "my code" means the same.
pub const PROJECT: &str = "/project";
const ELSEWHERE: &str = "/vendor";
/// Stands for an argument or a target that is itself a folder.
const FOLDER: &str = "[folder]";
/// Linux's `PATH_MAX`.
const LONGEST_PATH: usize = 4096;

#[derive(Default)]
pub struct Names {
    keeps_paths: bool,
    keeps_targets: bool,
    /// The path of each folder in any path, where paths are left out.
    folders: FxHashSet<String>,
    paths: Renamed,
    functions: Renamed,
    targets: Renamed,
    spans: Renamed,
    /// The waits that the link names, where targets are left out.
    named_waits: Vec<FunctionKey>,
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
    /// Call it before each profile is copied.
    pub fn leave_out(&mut self, omitted: &[Part], from: &Profile) {
        self.keeps_paths = !omitted.contains(&Part::Paths);
        self.keeps_targets = !omitted.contains(&Part::IoTargets);
        if self.keeps_paths {
            return;
        }
        // Every text of a profile is among its strings, the targets of its calls too.
        let project = format!("{}/", from.meta.project);
        let texts = from.strings.iter().chain(from.meta.command.iter().map(String::as_str));
        for text in texts.chain([&project[..]]) {
            let Some((folders, _)) = text.rsplit_once('/') else { continue };
            // A wait's name and an argument have words before their path.
            let mut folder = &folders[folders[..folders.find('/').unwrap_or(0)]
                .rfind([' ', '='])
                .map_or(0, |at| at + 1)..];
            while folder.len() <= LONGEST_PATH && self.folders.insert(folder.into()) {
                folder = folder.rsplit_once('/').map_or(folder, |(parent, _)| parent);
            }
        }
    }

    /// Call it once `original` has been copied, so that keys can name its waits in the copy.
    pub fn learn_waits(&mut self, original: &Profile) {
        for (&id, Wait { call, target, .. }) in &original.waits {
            let Some(target) = target else { continue };
            let copy = Wait::new(call, self.target(target.borrowed()).map(Target::named));
            self.functions.new.insert(original.name(id).into(), copy.to_string());
        }
    }

    /// Where targets are left out, gives a number to the target of the wait that `key` names. A
    /// filter on that wait would otherwise take in all the waits of its system call.
    pub fn keep_apart(&mut self, target: &str, key: &FunctionKey) {
        if self.keeps_targets {
            return;
        }
        let index = self.named_waits.iter().position(|known| known == key).unwrap_or_else(|| {
            self.named_waits.push(key.clone());
            self.named_waits.len() - 1
        });
        self.targets.new.entry(target.into()).or_insert_with(|| format!("target {}", index + 1));
    }

    /// Puts `mark` after the name of these spans.
    pub fn mark_span(&mut self, name: &str, mark: &str) {
        let (new, mark) = (self.span(name), format!(" ({mark})"));
        if !new.ends_with(&mark) {
            self.spans.new.insert(name.into(), new + &mark);
        }
    }

    /// Has `path` become what `partner` has become, if they have one file name.
    pub fn name_alike(&mut self, path: &str, partner: &str) {
        if let Some(new) =
            self.paths.new.get(partner).filter(|_| base_name(path) == base_name(partner))
        {
            self.paths.new.insert(path.into(), new.clone());
        }
    }

    /// The last part of `path`, unless the profile shows that to be a folder too.
    fn file_name<'p>(&self, path: &'p str) -> &'p str {
        let name = base_name(path);
        if name.is_empty() || self.folders.contains(path) { FOLDER } else { name }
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
        if let Some(known) = self.targets.new.get(target) {
            return Some(known.clone());
        }
        if !self.keeps_targets {
            return None;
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
            let name = self.file_name(path);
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
        if self.keeps_paths {
            return argument.into();
        }
        let short = last_part(argument);
        // `short` is any `NAME=`, and then the last part of the path.
        let (option, path) =
            argument.split_at(short.len() - base_name(argument).len().min(short.len()));
        if short == argument { short } else { format!("{option}{}", self.file_name(path)) }
    }

    /// Any text that may have paths in it.
    pub fn text(&self, text: &str) -> String {
        if self.keeps_paths { text.into() } else { without_folders(text) }
    }

    /// Call it once the profile has been copied.
    pub fn key(&self, key: &mut FunctionKey) {
        key.name =
            self.functions.new.get(&key.name).cloned().unwrap_or_else(|| self.text(&key.name));
        if let Some(file) = &mut key.file {
            self.copied_path(file);
        }
    }

    /// Call it once the profile has been copied.
    pub fn copied_path(&self, file: &mut String) {
        if !self.keeps_paths {
            *file = self.paths.new.get(file).map_or(base_name(file), String::as_str).into();
        }
    }
}
