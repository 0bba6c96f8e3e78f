//! The call tree of a V8 profile.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};

use crate::import::json::values::{Index, Text, each};
use crate::import::line_dealer::LineDealer;
use crate::import::{OpenError, frames};
use crate::model::*;

/// A node as the file has it. It names either its parent or its children.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::import) struct Node {
    pub id: i32,
    pub call_frame: CallFrame,
    pub parent: Option<i32>,
    children: Vec<i32>,
    hit_count: f64,
    self_size: Option<f64>,
    position_ticks: Vec<LineTicks>,
}

/// How many of a node's samples fell on one line, which counts from 1.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct LineTicks {
    line: Index,
    ticks: u32,
}

/// Lines and columns count from 0.
#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::import) struct CallFrame {
    function_name: Text,
    url: Text,
    line_number: Index,
    column_number: Index,
}

/// Nodes with each call frame held once.
#[derive(Default)]
pub(in crate::import) struct Nodes {
    pub(super) list: Vec<Entry>,
    /// They are of a heap profile, which may have caught no allocation.
    pub(super) have_sizes: bool,
    frames: IndexSet<CallFrame, FxBuildHasher>,
    /// The ids of a child and its parent.
    links: Vec<(i32, i32)>,
    /// By the node's id.
    ticks: FxHashMap<i32, Vec<LineTicks>>,
}

pub(super) struct Entry {
    id: i32,
    frame: u32,
    pub hit_count: f64,
    pub self_size: f64,
}

impl Nodes {
    pub fn push(&mut self, node: Node) {
        let (id, hit_count, self_size) = (node.id, node.hit_count, node.self_size.unwrap_or(0.0));
        self.have_sizes |= node.self_size.is_some();
        self.links.extend(node.parent.map(|parent| (id, parent)));
        self.links.extend(node.children.iter().map(|&child| (child, id)));
        if !node.position_ticks.is_empty() {
            self.ticks.insert(id, node.position_ticks);
        }
        let frame = self.frames.insert_full(node.call_frame).0 as u32;
        self.list.push(Entry { id, frame, hit_count, self_size });
    }
}

impl<'de> Deserialize<'de> for Nodes {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let mut nodes = Self::default();
        let take = |node| {
            nodes.push(node);
            Ok(())
        };
        each(take).deserialize(parser)?;
        Ok(nodes)
    }
}

/// The stack of each node.
pub(super) struct Tree<'a> {
    entries: &'a [Entry],
    rows: Rows,
    /// None for the root.
    stacks: Vec<Option<StackId>>,
    idle: Option<StackId>,
    /// The stacks that are work of V8's own, which it records with no callers.
    interruptions: FxHashSet<StackId>,
    /// The lines of each node's samples, by its id.
    lines: FxHashMap<i32, LineDealer>,
}

/// Finds a node's row by its id.
enum Rows {
    /// Each id is the one before plus one, as V8 writes them.
    Consecutive {
        first: i32,
        count: u32,
    },
    Scattered(FxHashMap<i32, u32>),
}

impl Rows {
    fn of(entries: &[Entry]) -> Self {
        if entries.is_sorted_by(|a, b| a.id.checked_add(1) == Some(b.id)) {
            Self::Consecutive {
                first: entries.first().map_or(0, |entry| entry.id),
                count: entries.len() as u32,
            }
        } else {
            Self::Scattered(entries.iter().map(|entry| entry.id).zip(0..).collect())
        }
    }

    #[inline]
    fn get(&self, id: i32) -> Option<u32> {
        match self {
            Self::Consecutive { first, count } => {
                Some(id.wrapping_sub(*first) as u32).filter(|row| row < count)
            }
            Self::Scattered(rows) => rows.get(&id).copied(),
        }
    }
}

impl<'a> Tree<'a> {
    pub fn new(builder: &mut ProfileBuilder, nodes: &'a Nodes) -> Result<Self, OpenError> {
        let mut columns = FxHashMap::default();
        let frames: Vec<_> =
            nodes.frames.iter().map(|frame| frame.location(builder, &mut columns)).collect();
        let rows = Rows::of(&nodes.list);
        let mut parents = vec![None; nodes.list.len()];
        for &(child, parent) in &nodes.links {
            if let Some(row) = rows.get(child) {
                parents[row as usize] = rows.get(parent);
            }
        }
        let stacks = frames::tree_stacks(&parents, |row, caller| {
            frames[nodes.list[row].frame as usize]
                .map(|frame| builder.stack(caller, frame))
                .or(caller)
        })?;
        let idle = stacks
            .iter()
            .flatten()
            .copied()
            .find(|&stack| builder.name(builder.leaf(stack)) == "(idle)");
        let interruptions =
            stacks.iter().flatten().copied().filter(|&stack| interrupts(builder, stack)).collect();
        let lines = nodes.ticks.iter().map(|(&id, ticks)| {
            (id, LineDealer::new(ticks.iter().map(|it| (it.line.line(), it.ticks.into()))))
        });
        Ok(Self { entries: &nodes.list, rows, stacks, idle, interruptions, lines: lines.collect() })
    }

    /// The line of the next of a node's samples, or 0.
    #[inline]
    pub fn next_line(&mut self, id: i32) -> u32 {
        self.lines.get_mut(&id).map_or(0, |lines| lines.deal(1).0)
    }

    #[inline]
    pub fn is_interruption(&self, stack: StackId) -> bool {
        self.interruptions.contains(&stack)
    }

    /// The stack of a sample, and whether its time belongs to nothing. A trace whose buffer filled
    /// up has lost some nodes, and their samples stay on the `previous` stack.
    #[inline]
    pub fn sampled(
        &self,
        builder: &mut ProfileBuilder,
        id: i32,
        previous: Option<StackId>,
    ) -> (StackId, bool) {
        let stack = self.rows.get(id).map(|row| self.stacks[row as usize]).unwrap_or_else(|| {
            builder.warn(
                "Some samples are of stacks that the file lacks. Each is counted as the sample before it.",
                "Record for a shorter time, so that the trace's buffer does not fill up.",
            );
            previous
        });
        (stack.unwrap_or_else(|| root(builder)), stack.is_none() || stack == self.idle)
    }

    /// Adds a row for each node that has a cost.
    pub fn add_totals(
        &mut self,
        builder: &mut ProfileBuilder,
        thread: ThreadId,
        cost: fn(&Entry) -> f64,
    ) {
        for (entry, stack) in
            self.entries.iter().zip(&self.stacks).filter(|(entry, _)| cost(entry) > 0.0)
        {
            let stack = stack.unwrap_or_else(|| root(builder));
            let mut left = cost(entry);
            while let Some(lines) = self.lines.get_mut(&entry.id).filter(|_| left >= 1.0) {
                let (line @ 1.., count) = lines.deal(left as u64) else { break };
                let stack = on_line(builder, stack, line);
                builder.sample(stack, thread, None, &[count as f64]);
                left -= count as f64;
            }
            if left > 0.0 {
                builder.sample(stack, thread, None, &[left]);
            }
        }
    }
}

/// `stack` with its innermost frame on `line`. V8 sometimes gives a line of a function that it
/// inlined, so one above the function's start is unknown.
#[inline]
pub(super) fn on_line(builder: &mut ProfileBuilder, stack: StackId, line: u32) -> StackId {
    let Stack { caller, location } = builder.stacks[stack];
    let location = builder.locations[location];
    if line == 0
        || location.place.file.is_none()
        || line < builder.functions[location.function].line
    {
        return stack;
    }
    let location =
        builder.location(Location { place: Place { line, ..location.place }, ..location });
    builder.stack(caller, location)
}

fn root(builder: &mut ProfileBuilder) -> StackId {
    let frame = frames::named(builder, "(root)");
    builder.stack(None, frame)
}

fn interrupts(profile: &Profile, stack: StackId) -> bool {
    let leaf = profile.leaf(stack);
    match profile.functions[leaf].kind {
        FunctionKind::Gc => true,
        FunctionKind::Runtime => profile.name(leaf) == "(program)",
        _ => false,
    }
}

/// Puts V8's own work on top of the code that was running, unless it is there already.
pub(super) fn on_top_of(
    builder: &mut ProfileBuilder,
    running: Option<StackId>,
    work: StackId,
) -> StackId {
    let frame = builder.stacks[work].location;
    let outwards = std::iter::successors(running, |&stack| builder.stacks[stack].caller);
    let known = outwards.take(2).find(|&stack| builder.stacks[stack].location == frame);
    known.unwrap_or_else(|| builder.stack(running, frame))
}

impl CallFrame {
    /// None for a frame that is left out. `columns` has the column of each function so far.
    fn location(
        &self,
        builder: &mut ProfileBuilder,
        columns: &mut FxHashMap<Function, Index>,
    ) -> Option<LocationId> {
        let from_one = |index: Index| index.get().map_or(0, |index| index as u32 + 1);
        let line = from_one(self.line_number);
        let name = match (&*self.function_name, &*self.url) {
            ("(root)", _) | (_, "native dummy.js") => return None,
            ("", "") => "(anonymous)".into(),
            ("", url) => format!("(anonymous {}:{line})", base_name(&frames::source_path(url))),
            (name, _) => name.into(),
        };
        // Vernier gives the line that was running, and V8 the one where the function starts.
        let (line, running) = if self.url.ends_with(".rb") { (0, line) } else { (line, 0) };
        let mut function = Function { line, ..frames::in_source(builder, &name, &self.url) };
        // Minified code has many functions of one name on one line.
        if *columns.entry(function).or_insert(self.column_number) != self.column_number {
            function.name =
                builder.string(&format!("{name} (column {})", from_one(self.column_number)));
        }
        let location = frames::at_line(builder, function, running);
        Some(builder.location(location))
    }
}
