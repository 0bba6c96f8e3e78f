//! Ruby stacks as a prefix tree, and the names of their frames.

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_ring::ruby::{CUT, IN_GC};

/// Who has read the stacks of the process with this id. Each numbers the frames in its own way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ReadBy {
    Agent(u32),
    Tracer(u32),
    Recorder(u32),
}

/// One of the tables in which a reader numbers a process's frames. Later ones compare greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameTable {
    reader: ReadBy,
    identity: u64,
}

impl FrameTable {
    /// The table that a record's payload starts with.
    pub fn of(reader: ReadBy, payload: &[u8]) -> Option<Self> {
        Some(Self { reader, identity: u64::from_ne_bytes(*payload.first_chunk()?) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Frame {
    Code { table: FrameTable, slot: u32, line: u32 },
    Gc,
    Cut,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub caller: Option<u32>,
    pub frame: Frame,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Name {
    pub label: String,
    /// Empty for a C method.
    pub path: String,
    pub first_line: u32,
}

impl Name {
    /// That of the record which says what a slot stands for.
    pub fn payload(&self, table: u64, slot: u32) -> Vec<u8> {
        let numbers = [slot, self.first_line, self.label.len() as u32].map(u32::to_ne_bytes);
        [&table.to_ne_bytes(), numbers.as_flattened(), self.label.as_bytes(), self.path.as_bytes()]
            .concat()
    }
}

#[derive(Default)]
pub struct RubyStacks {
    pub nodes: Vec<Node>,
    ids: FxHashMap<Node, u32>,
    /// The last stack's nodes, outermost first. The next one mostly starts the same way.
    last: Vec<u32>,
    names: FxHashMap<FrameTable, FxHashMap<u32, Name>>,
}

impl RubyStacks {
    /// The node and the flags of a stack record. `None` if it is malformed or empty.
    pub fn intern(&mut self, reader: ReadBy, payload: &[u8]) -> Option<(u32, u64)> {
        let table = FrameTable::of(reader, payload)?;
        let [_, flags, frames @ ..] = payload.as_chunks::<8>().0 else { return None };
        let flags = u64::from_ne_bytes(*flags);
        let code = frames.iter().rev().map(|&bytes| {
            let frame = u64::from_ne_bytes(bytes);
            Frame::Code { table, slot: frame as u32, line: (frame >> 32) as u32 }
        });
        let marker = |flag: u64, frame| (flags & flag != 0).then_some(frame);
        let frames =
            marker(CUT, Frame::Cut).into_iter().chain(code).chain(marker(IN_GC, Frame::Gc));
        let mut caller = None;
        for (depth, frame) in frames.enumerate() {
            let node = Node { caller, frame };
            if self.last.get(depth).is_none_or(|&id| self.nodes[id as usize] != node) {
                self.last.truncate(depth);
                self.last.push(*self.ids.entry(node).or_insert_with(|| {
                    self.nodes.push(node);
                    self.nodes.len() as u32 - 1
                }));
            }
            caller = Some(self.last[depth]);
        }
        Some((caller?, flags))
    }

    pub fn add_name(&mut self, reader: ReadBy, payload: &[u8]) {
        let Some((table, slot, name)) = read_name(reader, payload) else { return };
        self.names.entry(table).or_default().insert(slot, name);
    }

    pub fn name(&self, table: FrameTable, slot: u32) -> Option<&Name> {
        self.names.get(&table)?.get(&slot)
    }

    /// Drops the tree. The agent sends each name once, so those of its two tables are kept.
    pub fn forget(&mut self, also_keep: &FxHashSet<FrameTable>, is_alive: impl Fn(u32) -> bool) {
        let mut names = std::mem::take(&mut self.names);
        let mut tables: Vec<FrameTable> = names.keys().copied().collect();
        tables.sort_unstable();
        let processes = tables.chunk_by(|a, b| a.reader == b.reader).filter(|it| {
            let (ReadBy::Agent(pid) | ReadBy::Tracer(pid) | ReadBy::Recorder(pid)) = it[0].reader;
            is_alive(pid)
        });
        let in_use: FxHashSet<_> = processes.flat_map(|it| it.iter().rev().take(2)).collect();
        names.retain(|table, _| in_use.contains(table) || also_keep.contains(table));
        *self = Self { names, ..Self::default() };
    }
}

fn read_name(reader: ReadBy, payload: &[u8]) -> Option<(FrameTable, u32, Name)> {
    let (numbers, texts) = payload.get(8..)?.split_first_chunk::<12>()?;
    let [slot, first_line, length] =
        [0, 1, 2].map(|i| u32::from_ne_bytes(numbers.as_chunks().0[i]));
    let (label, path) = texts.split_at_checked(length as usize)?;
    let [label, path] = [label, path].map(|text| String::from_utf8_lossy(text).into_owned());
    Some((FrameTable::of(reader, payload)?, slot, Name { label, path, first_line }))
}
