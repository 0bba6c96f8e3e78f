//! Puts a Ruby stack in the place of the interpreter's native frames.

use stackglass_analysis::model::{
    CUT_STACK, FunctionKind, GARBAGE_COLLECTION, LocationId, ProfileBuilder, StackId,
};

use super::stacks::{Frame, Name, RubyStacks};
use super::{Ruby, extension};
use crate::assemble::FrameNamer;

/// The process ended, or the profile was saved, before Ruby could be asked for the name.
const UNNAMED: &str = "[unnamed Ruby frame]";

/// Names Ruby stacks for one profile, each node once.
pub struct Splicer<'a> {
    stacks: &'a RubyStacks,
    named: Vec<Option<StackId>>,
}

impl FrameNamer for Splicer<'_> {
    fn extend(
        &mut self,
        native: Option<StackId>,
        id: u32,
        builder: &mut ProfileBuilder,
    ) -> StackId {
        match native {
            Some(native) => self.splice(id, native, builder),
            None => self.stack(id, builder),
        }
    }

    fn replaces_callers(&self) -> bool {
        true
    }
}

impl<'a> Splicer<'a> {
    pub fn new(ruby: &'a Ruby) -> Self {
        Self { stacks: &ruby.stacks, named: vec![None; ruby.stacks.nodes.len()] }
    }

    /// The Ruby stack `id`, and under a C extension's method the frames of `native` that it ran.
    fn splice(&mut self, id: u32, native: StackId, builder: &mut ProfileBuilder) -> StackId {
        let stack = self.stack(id, builder);
        let Frame::Code { table, slot, .. } = self.stacks.nodes[id as usize].frame else {
            return stack;
        };
        if !self.stacks.name(table, slot).is_some_and(|name| name.path.is_empty()) {
            return stack;
        }
        let frames = extension::frames(builder, native);
        frames.into_iter().fold(stack, |caller, frame| builder.stack(Some(caller), frame))
    }

    pub fn stack(&mut self, id: u32, builder: &mut ProfileBuilder) -> StackId {
        let nodes = &self.stacks.nodes;
        let unnamed: Vec<u32> = std::iter::successors(Some(id), |&id| nodes[id as usize].caller)
            .take_while(|&id| self.named[id as usize].is_none())
            .collect();
        for &id in unnamed.iter().rev() {
            let node = nodes[id as usize];
            let caller = node.caller.filter(|&caller| !self.is_placeholder(caller));
            let caller = caller.and_then(|caller| self.named[caller as usize]);
            let location = self.location(node.frame, builder);
            self.named[id as usize] = Some(builder.stack(caller, location));
        }
        self.named[id as usize].expect("it was named above")
    }

    /// Ruby 3.1 shows a second `<main>`, with no line, outside the real one.
    fn is_placeholder(&self, id: u32) -> bool {
        let node = self.stacks.nodes[id as usize];
        let Frame::Code { table, slot, line: 0 } = node.frame else { return false };
        node.caller.is_none()
            && self.stacks.name(table, slot).is_some_and(|it| it.label == "<main>")
    }

    fn location(&self, frame: Frame, builder: &mut ProfileBuilder) -> LocationId {
        let (name, line) = match frame {
            Frame::Gc => return builder.frame(GARBAGE_COLLECTION, FunctionKind::Gc),
            Frame::Cut => return builder.frame(CUT_STACK, FunctionKind::Runtime),
            Frame::Code { table, slot, line } => (self.stacks.name(table, slot), line),
        };
        let Some(Name { label, path, first_line }) = name.filter(|name| !name.label.is_empty())
        else {
            return builder.frame(UNNAMED, FunctionKind::Runtime);
        };
        let label = without_addresses(label);
        // Newer Rubies write some built-in methods in Ruby, in files that are not on disk.
        if path.is_empty() || path.starts_with("<internal:") {
            return builder.frame(&label, FunctionKind::Runtime);
        }
        builder.script_frame(&label, path, *first_line, line)
    }
}

/// `#<Class:0x000055d0c8a4>#call` becomes `#<Class>#call`, which is the same in every run.
fn without_addresses(label: &str) -> String {
    let mut pieces = label.split(":0x");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit()) {
            rest if rest.starts_with('>') => kept += rest,
            _ => kept.extend([":0x", piece]),
        }
    }
    kept
}
