//! Frames and stacks, as the formats that give them by name need them.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::OpenError;
use crate::model::*;

/// What a frame's name alone tells.
pub(super) fn kind_of(name: &str) -> FunctionKind {
    match name {
        "(garbage collector)" | "(garbage collection)" => FunctionKind::Gc,
        "(program)" | "(idle)" | "(root)" | CUT_STACK | NO_STACK => FunctionKind::Runtime,
        WAITING_FOR_A_CORE | STOPPED_BY_RECORDER => FunctionKind::Runnable,
        "[unknown]" => FunctionKind::Unnamed,
        // The FlameGraph scripts mark kernel frames with this suffix.
        _ if name == KERNEL || name.ends_with("_[k]") => FunctionKind::Kernel,
        _ => FunctionKind::Code,
    }
}

/// A frame of which only the name is known.
pub(super) fn named(builder: &mut ProfileBuilder, name: &str) -> LocationId {
    builder.frame(name, kind_of(name))
}

/// A function in the source file at `path`, which may be empty or a `file:` URL.
pub(super) fn in_source(builder: &mut ProfileBuilder, name: &str, path: &str) -> Function {
    let file = (!path.is_empty()).then(|| builder.file(&source_path(path)));
    Function { file, kind: kind_of(name), ..Function::named(builder.string(name)) }
}

/// The path that a `file:` URL stands for. Any other text stays as it is.
pub(super) fn source_path(url: &str) -> Cow<'_, str> {
    let Some(path) = url.strip_prefix("file://") else { return url.into() };
    let path = match path.as_bytes() {
        [b'/', drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => &path[1..],
        _ if path.starts_with("localhost/") => &path["localhost".len()..],
        _ => path,
    };
    percent_decode_str(path).decode_utf8_lossy()
}

/// `name` without the mark by which a runtime says how it had compiled the function at the time.
pub(super) fn without_tier(name: &str) -> Cow<'_, str> {
    const JAVA: [&str; 4] = ["_[0]", "_[1]", "_[j]", "_[i]"];
    const V8: [&str; 6] =
        ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
    const DOTNET: [&str; 10] = [
        "[PreJIT]",
        "[ReadyToRun]",
        "[MinOptJitted]",
        "[QuickJitted]",
        "[Optimized]",
        "[OptimizedTier1]",
        "[OptimizedTier1OSR]",
        "[InstrumentedTier]",
        "[InstrumentedTierOptimized]",
        "[Tier-0]",
    ];
    let mut suffixes = JAVA.iter().chain(&DOTNET).filter(|_| name.ends_with(']'));
    let name = suffixes
        .find_map(|mark| name.strip_suffix(mark))
        .filter(|name| !name.is_empty())
        .unwrap_or(name);
    match name.split_once(':') {
        // `JS:*draw app.js:7:12`. The place tells it from a name such as `Function::call`.
        Some((kind, rest))
            if V8.contains(&kind) && rest.contains(' ') && !rest.starts_with(':') =>
        {
            match rest.trim_start_matches(['~', '^', '+', '*', '\'']) {
                place if place.starts_with(' ') => format!("(anonymous){place}").into(),
                rest => rest.into(),
            }
        }
        _ => name.into(),
    }
}

/// For tools that repeat a native function under each file that was inlined into it: whether this
/// row can be such a repetition. Two source files with one plain name have a function each.
pub(super) fn may_be_inlined_code(name: &str, path: &str) -> bool {
    let is_header = base_name(path).rsplit_once('.').is_none_or(|(_, ending)| {
        ending.starts_with('h') || ["tcc", "inl", "inc", "ipp", "def"].contains(&ending)
    });
    is_header || name.contains("::") && !name.contains("(anonymous namespace)")
}

/// A frame of `function`, at a line of its own file (0 if unknown).
pub(super) fn at_line(builder: &mut ProfileBuilder, function: Function, line: u32) -> Location {
    let place = Place { file: function.file, line, address: 0 };
    Location { place, ..Location::of(builder.function(function)) }
}

/// Turns lists of frames into stacks. Neighbouring samples share most of their outer frames, so
/// it looks up only those that differ from the last list's.
#[derive(Default)]
pub(super) struct StackPath(Vec<(LocationId, StackId)>);

impl StackPath {
    /// `frames` are outermost first. There is no stack if there are none.
    #[inline]
    pub fn stack(
        &mut self,
        builder: &mut ProfileBuilder,
        frames: impl IntoIterator<Item = LocationId>,
    ) -> Result<Option<StackId>, OpenError> {
        let mut stack = None;
        for (depth, frame) in frames.into_iter().enumerate() {
            if self.0.get(depth).is_none_or(|&(known, _)| known != frame) {
                if depth == MAX_DEPTH {
                    return Err(OpenError::too_deep());
                }
                self.0.truncate(depth);
                self.0.push((frame, builder.stack(stack, frame)));
            }
            stack = Some(self.0[depth].1);
        }
        Ok(stack)
    }
}

/// The stack of every node of a tree whose nodes come in any order. `extend` gets a node and its
/// parent's stack, and returns the node's.
pub(super) fn tree_stacks(
    parents: &[Option<u32>],
    mut extend: impl FnMut(usize, Option<StackId>) -> Option<StackId>,
) -> Result<Vec<Option<StackId>>, OpenError> {
    let mut stacks = vec![None; parents.len()];
    let mut done = vec![false; parents.len()];
    let mut waiting = Vec::new();
    for first in 0..parents.len() {
        let mut next = Some(first);
        while let Some(node) = next.filter(|&node| !done[node]) {
            if waiting.len() == parents.len() {
                return Err(OpenError::new("a node of the call tree is its own ancestor"));
            }
            waiting.push(node);
            next = parents[node].map(|parent| parent as usize);
        }
        let mut stack = next.and_then(|node| stacks[node]);
        while let Some(node) = waiting.pop() {
            stack = extend(node, stack);
            (stacks[node], done[node]) = (stack, true);
        }
    }
    Ok(stacks)
}
