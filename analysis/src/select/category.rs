//! Whose code a function is. Colours and "my code only" go by this.

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::query::{MyCode, Transform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Category {
    Mine,
    Library,
    Runtime,
    Kernel,
    Memory,
    Waiting,
}

impl Category {
    pub const ALL: [Self; 6] =
        [Self::Mine, Self::Library, Self::Runtime, Self::Kernel, Self::Memory, Self::Waiting];

    pub fn label(self) -> &'static str {
        match self {
            Self::Mine => "Your code",
            Self::Library => "Libraries",
            Self::Runtime => "Runtime, unknown",
            Self::Kernel => "Kernel",
            Self::Memory => "Allocation, GC",
            Self::Waiting => "Waiting",
        }
    }
}

const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/",
    "/lib/",
    "/lib64/",
    "/bin/",
    "/sbin/",
    "/var/lib/",
    "/nix/",
    "/rustc/",
    "/rust/deps/",
];
/// How runtimes name the sources that are built into them.
const BUILT_IN: &[&str] = &["[", "<", "./<", "node:", "internal/", "native ", "php:", "???"];
const DEPENDENCIES: &[&str] = &[
    "/node_modules/",
    "/vendor/",
    "/third_party/",
    "/gems/",
    "/site-packages/",
    "/lib/python",
    "/lib/ruby/",
    "/.cargo/",
    "/.rustup/",
    "/pkg/mod/",
    "/go/src/runtime/",
    "/include/c++/",
];
const ALLOCATORS: &[&str] =
    &["malloc", "calloc", "realloc", "free", "cfree", "malloc_consolidate", "memalign", "mallocgc"];
const ALLOCATOR_PREFIXES: &[&str] =
    &["__GI___libc_", "__libc_", "_int_", "tc_", "je_", "mi_", "runtime."];

pub fn categories(profile: &Profile, transforms: &[Transform]) -> Table<FunctionId, Category> {
    let rule = transforms.iter().rev().find_map(|transform| match transform {
        Transform::MyCode(rule) => Some(rule.clone()),
        _ => None,
    });
    let mine = mine(profile, &rule.unwrap_or_default());
    let category = |(id, function): (FunctionId, &Function)| match function.kind {
        FunctionKind::Wait | FunctionKind::Runnable => Category::Waiting,
        FunctionKind::Kernel => Category::Kernel,
        FunctionKind::Gc => Category::Memory,
        FunctionKind::Runtime => Category::Runtime,
        _ if is_allocator(profile.name(id)) && !(mine[id] && function.file.is_some()) => {
            Category::Memory
        }
        _ if mine[id] => Category::Mine,
        FunctionKind::Unnamed if function.library.is_none() => Category::Runtime,
        FunctionKind::Code | FunctionKind::Unnamed => Category::Library,
    };
    profile.functions.entries().map(category).collect()
}

pub fn mine(profile: &Profile, rule: &MyCode) -> Table<FunctionId, bool> {
    let project = &profile.meta.project;
    let has_project =
        project.len() > 1 && profile.files.ids().any(|id| is_under(profile.file_path(id), project));
    let folders = match rule.folders.is_empty() && has_project {
        true => std::slice::from_ref(project),
        false => &rule.folders,
    };
    let is_mine = |path: &str| {
        let inside = folders.iter().find(|folder| is_under(path, folder));
        let rest = &path[inside.map_or(0, |folder| folder.trim_end_matches('/').len())..];
        let is_system =
            || SYSTEM_FOLDERS.iter().chain(BUILT_IN).any(|start| path.starts_with(start));
        let is_dependency = DEPENDENCIES.iter().any(|part| rest.contains(part))
            || rule.except.iter().any(|part| path.contains(part));
        let may_be_inside = folders.is_empty() || !path.starts_with('/');
        !is_dependency && (inside.is_some() || may_be_inside && !is_system())
    };
    let files = profile.files.map(|file| is_mine(&profile.strings[file.path]));
    let libraries = profile.libraries.map(|library| {
        let path = &profile.strings[library.path];
        is_mine(path)
            && (path.contains('/') || !path.starts_with("lib") && !path.starts_with("ld-"))
    });
    // With no paths at all there is nothing to tell code apart by.
    let unknown = files.is_empty() && libraries.is_empty();
    profile.functions.map(|function| {
        let library = function.library.map(|library| libraries[library]);
        let is_code = matches!(function.kind, FunctionKind::Code | FunctionKind::Unnamed);
        is_code
            && match function.file {
                // The system's debug files have relative paths, which say nothing by themselves.
                Some(file) if !profile.file_path(file).starts_with('/') => {
                    files[file] && library != Some(false)
                }
                Some(file) => files[file],
                None => library.unwrap_or(unknown),
            }
    })
}

fn is_under(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
}

fn is_allocator(name: &str) -> bool {
    let bare = ALLOCATOR_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    ALLOCATORS.contains(&bare.unwrap_or(name))
        || ["operator new", "operator delete", "runtime.gc"]
            .iter()
            .any(|start| name.starts_with(start))
}
