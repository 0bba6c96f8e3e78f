//! What names and paths become in the copy. Things that were apart stay apart.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Part;
use crate::model::{FunctionKind, base_name};
use crate::query::FunctionKey;
use crate::view::resource::wait_parts;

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

    pub fn function(&mut self, name: &str, kind: FunctionKind) -> String {
        let (call, target) = wait_parts(name);
        if kind == FunctionKind::Wait && !target.is_empty() {
            let target = self.target(target).map(|target| format!(" {target}"));
            let new = format!("[{call}]{}", target.unwrap_or_default());
            self.functions.new.insert(name.into(), new.clone());
            return new;
        }
        match self.text(name) {
            same if same == name => same,
            new => self.functions.get(name, new.clone(), |number| format!("{new} #{number}")),
        }
    }

    pub fn target(&mut self, target: &str) -> Option<String> {
        let (kind, path) = target.split_at(if target.starts_with("unix ") { 5 } else { 0 });
        let name = base_name(path);
        self.keeps_targets.then(|| match self.keeps_paths || name == path {
            true => target.into(),
            false => {
                let numbered = |number| format!("{kind}/{number}/{name}");
                self.targets.get(target, format!("{kind}/{name}"), numbered)
            }
        })
    }

    /// An argument is one word however many spaces it has, and may be a relative path.
    pub fn argument(&self, argument: &str) -> String {
        let Some(slash) = argument.find('/').filter(|_| !self.keeps_paths) else {
            return argument.into();
        };
        let start = argument[..slash].rfind('=').map_or(0, |equals| equals + 1);
        format!("{}{}", &argument[..start], base_name(argument))
    }

    /// Any text that may have paths in it.
    pub fn text(&self, text: &str) -> String {
        let (mut kept, mut from) = (String::new(), 0);
        for folder in folder_ranges(text).filter(|_| !self.keeps_paths) {
            kept += &text[from..folder.start];
            from = folder.end;
        }
        kept + &text[from..]
    }

    /// Call it once the profile has been copied.
    pub fn key(&self, key: &mut FunctionKey) {
        key.name =
            self.functions.new.get(&key.name).cloned().unwrap_or_else(|| self.text(&key.name));
        if let Some(file) = key.file.as_mut().filter(|_| !self.keeps_paths) {
            *file = self.paths.new.get(file).map_or(base_name(file), String::as_str).into();
        }
    }
}

/// Where the folders of the paths in `text` lie, each with its last slash. A path begins a word with
/// `/`, `~/`, `./` or `../`, or fills the brackets of `run (app/job.py:7)`. Go's `net/http.Get` and
/// C++'s `operator/` are names.
pub fn folder_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let slash = from + text[from..].find('/')?;
            let opens = |c: char| c.is_ascii_whitespace() || "([<'\"`=:@,;".contains(c);
            let start = text[from..slash].rfind(opens).map_or(from, |opener| from + opener + 1);
            let is_path = (start > from || from == 0)
                && (["", "~", ".", ".."].contains(&&text[start..slash])
                    || text[..start].ends_with(" ("));
            from = slash + 1;
            if is_path
                && text[from..].starts_with(|c: char| !c.is_whitespace() && !"()=".contains(c))
            {
                // A folder's name may have spaces, so only a closing mark or the next path ends it.
                let mut rest = text[slash..].match_indices(|c: char| " /)]>'\"`,;".contains(c));
                while let Some((offset, mark @ ("/" | " "))) = rest.next() {
                    match mark {
                        "/" => from = slash + offset + 1,
                        _ if text[slash + offset..].starts_with(" /") => break,
                        _ => {}
                    }
                }
                return Some(start..from);
            }
        }
    })
}
