//! Stacks before they have names: a prefix tree of code addresses and labels.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::FunctionKind;

use crate::unwind::modules::CodeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Code(CodeAddress),
    /// From [`AddressStacks::label`].
    Label(u32),
    /// From [`AddressStacks::futex_frame`].
    Futex(u32),
    /// What the runtime with this number knows by this id.
    Interpreted {
        runtime: u8,
        id: u32,
    },
}

/// A wait on a futex. Whether that is a lock depends on the names of the functions that wait.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Futex {
    pub address: u64,
    /// The library that it may lie in, and its address as that states it.
    pub variable: Option<(u32, u64)>,
    /// It is the start of a mutex that a known thread holds.
    pub has_owner: bool,
}

/// A stack. Its callers have lower indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Node(NonZeroU32);

impl Node {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Default)]
pub struct AddressStacks {
    nodes: Vec<(Option<Node>, Frame)>,
    node_ids: FxHashMap<(Option<Node>, Frame), Node>,
    labels: Vec<(String, FunctionKind)>,
    label_ids: FxHashMap<String, u32>,
    futexes: Vec<Futex>,
    futex_ids: FxHashMap<Futex, u32>,
}

impl AddressStacks {
    pub fn push(&mut self, caller: Option<Node>, frame: Frame) -> Node {
        *self.node_ids.entry((caller, frame)).or_insert_with(|| {
            self.nodes.push((caller, frame));
            Node(NonZeroU32::MIN.saturating_add(self.nodes.len() as u32 - 1))
        })
    }

    pub fn label(&mut self, name: &str, kind: FunctionKind) -> Frame {
        Frame::Label(self.label_ids.get(name).copied().unwrap_or_else(|| {
            let id = self.labels.len() as u32;
            self.labels.push((name.into(), kind));
            self.label_ids.insert(name.into(), id);
            id
        }))
    }

    pub fn push_label(&mut self, caller: Option<Node>, name: &str, kind: FunctionKind) -> Node {
        let frame = self.label(name, kind);
        self.push(caller, frame)
    }

    /// A stack's caller and its innermost frame.
    pub fn get(&self, node: Node) -> (Option<Node>, Frame) {
        self.nodes[node.index()]
    }

    pub fn label_text(&self, label: u32) -> (&str, FunctionKind) {
        let (name, kind) = &self.labels[label as usize];
        (name, *kind)
    }

    pub fn futex_frame(&mut self, futex: Futex) -> Frame {
        Frame::Futex(*self.futex_ids.entry(futex).or_insert_with(|| {
            self.futexes.push(futex);
            self.futexes.len() as u32 - 1
        }))
    }

    pub fn futex(&self, id: u32) -> Futex {
        self.futexes[id as usize]
    }

    /// Whether a thread on this stack is blocked, or waits for a core.
    pub fn is_off_core(&self, node: Node) -> bool {
        match self.get(node).1 {
            Frame::Futex(_) => true,
            Frame::Label(label) => {
                matches!(self.label_text(label).1, FunctionKind::Wait | FunctionKind::Runnable)
            }
            Frame::Code(_) | Frame::Interpreted { .. } => false,
        }
    }

    /// Drops every stack but the `kept` ones and their callers, and gives those their new ids.
    pub fn keep_only(&mut self, kept: Vec<&mut Node>) {
        let old = std::mem::take(self);
        let mut copies: FxHashMap<Node, Node> = FxHashMap::default();
        for node in kept {
            let outwards = std::iter::successors(Some(*node), |&it| old.get(it).0);
            let missing: Vec<Node> = outwards.take_while(|it| !copies.contains_key(it)).collect();
            for original in missing.into_iter().rev() {
                let (caller, frame) = old.get(original);
                let frame = match frame {
                    Frame::Label(label) => {
                        let (name, kind) = old.label_text(label);
                        self.label(name, kind)
                    }
                    Frame::Futex(id) => self.futex_frame(old.futex(id)),
                    Frame::Code(_) | Frame::Interpreted { .. } => frame,
                };
                copies.insert(original, self.push(caller.map(|it| copies[&it]), frame));
            }
            *node = copies[node];
        }
    }

    pub fn sites(&self) -> impl Iterator<Item = CodeAddress> {
        self.nodes.iter().filter_map(|(_, frame)| match frame {
            Frame::Code(site) => Some(*site),
            _ => None,
        })
    }

    /// The stacks keep their ids, so `replace` must keep different sites apart.
    pub fn replace_sites(&mut self, mut replace: impl FnMut(CodeAddress) -> CodeAddress) {
        for (_, frame) in &mut self.nodes {
            if let Frame::Code(site) = frame {
                *site = replace(*site);
            }
        }
        self.node_ids = self.node_ids.values().map(|&id| (self.get(id), id)).collect();
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }
}
