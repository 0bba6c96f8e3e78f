//! Whose code a function is. Colours and "my code only" go by this.

use serde::{Deserialize, Serialize};

use super::my_code::mine;
use super::resolver::Resolver;
use crate::model::*;
use crate::query::Transform;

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

const ALLOCATORS: &[&str] =
    &["malloc", "calloc", "realloc", "free", "cfree", "malloc_consolidate", "memalign", "mallocgc"];
const ALLOCATOR_PREFIXES: &[&str] =
    &["__GI___libc_", "__libc_", "_int_", "tc_", "je_", "mi_", "runtime."];

pub(super) fn categories(
    resolver: Resolver,
    transforms: &[Transform],
) -> Table<FunctionId, Category> {
    let profile = resolver.profile;
    let rule = transforms.iter().rev().find_map(|transform| match transform {
        Transform::MyCode(rule) => Some(resolver.my_code(rule).into_owned()),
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

fn is_allocator(name: &str) -> bool {
    let bare = ALLOCATOR_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    ALLOCATORS.contains(&bare.unwrap_or(name))
        || ["operator new", "operator delete", "runtime.gc"]
            .iter()
            .any(|start| name.starts_with(start))
}
