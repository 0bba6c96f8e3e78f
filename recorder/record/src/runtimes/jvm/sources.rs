//! Finds a class's source file, of which the class knows only the name and the package.

use std::collections::VecDeque;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::import::java_names;

use crate::procfs;
use crate::rights::Rights;

pub struct Sources {
    rights: Rights,
    /// Its working folder and the folders that its command names, until they have been listed.
    unlisted: Vec<PathBuf>,
    by_name: FxHashMap<String, Vec<PathBuf>>,
    /// By package and name.
    found: FxHashMap<(String, String), Option<String>>,
}

impl Sources {
    pub fn of_running(pid: u32) -> Self {
        let working = procfs::working_folder(pid).unwrap_or_default();
        let command = procfs::whole_command_line(pid);
        let command = String::from_utf8_lossy(&command);
        let words: Vec<&str> = command.split('\0').collect();
        let is_class_path =
            |pair: &&[&str]| ["-cp", "-classpath", "--class-path"].contains(&pair[0]);
        let class_path = words.windows(2).filter(is_class_path).flat_map(|pair| pair[1].split(':'));
        let programs = words.iter().filter(|it| it.ends_with(".java")).take(1);
        let named =
            class_path.map(Path::new).chain(programs.filter_map(|it| Path::new(it).parent()));
        let named: Vec<PathBuf> = named.filter(|it| it.is_absolute()).map(Path::to_owned).collect();
        let rights = Rights::of_running(pid);
        Self {
            unlisted: [working].into_iter().chain(named).filter(|_| rights.is_some()).collect(),
            rights: rights.unwrap_or_else(Rights::of_nobody),
            by_name: FxHashMap::default(),
            found: FxHashMap::default(),
        }
    }

    /// `package` is written as `com/shop`. Where several files fit equally well, none is chosen.
    pub fn find(&mut self, package: &str, name: &str, project: &str) -> Option<String> {
        if !self.unlisted.is_empty() {
            self.unlisted.push(project.into());
            self.list();
        }
        let Self { by_name, rights, found, .. } = self;
        let candidates = by_name.get(name)?;
        let search = || {
            let is_in_package = |path: &&PathBuf| match path.extension() {
                // Clojure's folders follow its namespaces. A type's package is a whole namespace.
                Some(ending) if ending == "clj" || ending == "cljc" => {
                    path.ends_with(Path::new(package).join(name))
                        || path.with_extension("").ends_with(package)
                }
                _ => declared_package(path, rights).as_deref() == Some(package),
            };
            let mut fitting: Vec<_> = candidates.iter().filter(is_in_package).collect();
            if fitting.len() > 1 {
                fitting.retain(|path| path.ends_with(Path::new(package).join(name)));
            }
            // A volume or a link may give one file several paths.
            let identity = |path: &PathBuf| {
                let file = rights.open(path).and_then(|it| it.metadata()).ok()?;
                Some((file.dev(), file.ino()))
            };
            let (first, others) = fitting.split_first()?;
            let is_only = others.iter().all(|other| identity(other) == identity(first));
            first.to_str().filter(|_| is_only).map(String::from)
        };
        found.entry((package.into(), name.into())).or_insert_with(search).clone()
    }

    /// Goes level by level, so that a limit on the work cuts off only what is deepest.
    fn list(&mut self) {
        const MOST_ENTRIES: usize = 200_000;
        let mut folders = VecDeque::from(std::mem::take(&mut self.unlisted));
        // In the root folder, all code would be the user's.
        folders.retain(|folder| folder.is_absolute() && folder.parent().is_some());
        let (mut listed, mut left) = (FxHashSet::default(), MOST_ENTRIES);
        while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
            if !listed.insert(folder.clone()) {
                continue;
            }
            for entry in self.rights.list(&folder).into_iter().flatten().flatten().take(left) {
                left -= 1;
                let Ok(name) = entry.file_name().into_string() else { continue };
                if java_names::is_source(&name) {
                    self.by_name.entry(name.clone()).or_default().push(folder.join(name));
                } else if entry.file_type().is_ok_and(|it| it.is_dir())
                    && !name.starts_with('.')
                    && name != "node_modules"
                {
                    folders.push_back(folder.join(name));
                }
            }
        }
    }
}

fn declared_package(path: &Path, rights: &Rights) -> Option<String> {
    const LONGEST_HEADING: u64 = 64 << 10;
    let mut heading = Vec::new();
    rights.open(path).ok()?.take(LONGEST_HEADING).read_to_end(&mut heading).ok()?;
    Some(package_in(&String::from_utf8_lossy(&heading)))
}

/// As `com/shop`. Scala may declare a package in several steps.
fn package_in(source: &str) -> String {
    let declared = source.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let name = line.trim_start().strip_prefix("package ")?.trim_start();
        name.split([';', ' ', '\t', '/', '{', ':']).next().filter(|&name| name != "object")
    });
    Vec::from_iter(declared).join(".").replace('.', "/").replace('`', "")
}

#[cfg(test)]
mod tests {
    use super::package_in;

    #[test]
    fn a_package_is_read_as_each_language_declares_it() {
        assert_eq!(package_in("\u{feff}package com.shop; // Ours.\r\nclass A {}"), "com/shop");
        assert_eq!(
            package_in("/* The\n * package a.b */\npackage com\npackage shop\n"),
            "com/shop"
        );
        assert_eq!(package_in("class A {}"), "");
    }
}
