//! Finds a thread's Ruby frames, and names each as `rb_profile_frames` and its companions would.

use rustc_hash::FxHashSet;
use stackglass_interpreters::Memory;

use super::layout::{Layout, context, frame, iseq, method};
use super::objects::{self, Objects};
use crate::runtimes::remote_memory::RemoteMemory;
use crate::runtimes::ruby::stacks::Name;

/// The addresses of a fiber's frames, innermost first, if `context` is that of the fiber which runs on
/// the native stack at `sp`.
pub fn frames_of(
    context: u64,
    sp: u64,
    layout: Layout,
    memory: &mut RemoteMemory,
) -> Option<impl Iterator<Item = u64> + use<>> {
    const FURTHEST_TAG: u64 = 1 << 20;
    let tag =
        memory.word(context, context::TAG).filter(|tag| tag.wrapping_sub(sp) < FURTHEST_TAG)?;
    let (start, words) =
        (memory.word(context, context::STACK)?, memory.word(context, context::STACK_WORDS)?);
    let end = start.checked_add(Some(words).filter(|it| (256..1 << 28).contains(it))? * 8)?;
    let innermost = memory.word(context, context::FRAME).filter(|it| (start..end).contains(it))?;
    // A guard page lies between one stack and the next.
    let is_own = (sp..tag).step_by(4096).all(|address| memory.byte(address, 0).is_some());
    // The outermost frame stands for no code.
    let frames = (innermost..end - layout.frame_size).step_by(layout.frame_size as usize);
    (is_own && (end - innermost).is_multiple_of(layout.frame_size)).then_some(frames)
}

/// Ruby exports no list of its threads, but its functions pass the context to each other, so it is
/// on the native stack.
pub fn find_context(sp: u64, layout: Layout, memory: &mut RemoteMemory) -> Option<u64> {
    const MOST_WORDS: u64 = 1 << 15;
    const MOST_TRIES: usize = 1024;
    let mut tried = FxHashSet::default();
    for index in 0..MOST_WORDS {
        let word = memory.word(sp & !7, 8 * index).filter(|_| tried.len() < MOST_TRIES)?;
        let is_pointer = word.is_multiple_of(8) && (1 << 16..1 << 47).contains(&word);
        if is_pointer && tried.insert(word) && frames_of(word, sp, layout, memory).is_some() {
            return Some(word);
        }
    }
    None
}

/// What decides a frame's name and line, as far as can be seen without following pointers into the heap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RawFrame {
    /// Both are 0 in a frame of C code.
    iseq: u64,
    pc: u64,
    /// What the frame's own environment has for a method, and what that of the enclosing method has.
    methods: [u64; 2],
    /// The definition of a method in C, whose entry may be freed and used again.
    definition: u64,
}

impl RawFrame {
    pub fn read(
        address: u64,
        is_innermost: bool,
        layout: Layout,
        memory: &mut RemoteMemory,
    ) -> Option<Self> {
        let mut environment = memory.word(address, frame::ENVIRONMENT)?;
        let mut pc = memory.word(address, frame::PC)?;
        let is_ruby = memory.word(environment, 0)? & frame::IS_NATIVE == 0 && pc != 0;
        let own = memory.word(environment.checked_sub(16)?, 0)?;
        for _ in 0..1024 {
            if memory.word(environment, 0)? & frame::IS_LOCAL != 0 {
                break;
            }
            environment = memory.word(environment.checked_sub(8)?, 0)? & !3;
        }
        let methods = [own, memory.word(environment.checked_sub(16)?, 0)?];
        if !is_ruby {
            let definition = memory.word(methods[1], method::DEFINITION).unwrap_or(0);
            return Some(Self { iseq: 0, pc: 0, methods, definition });
        }
        // Compiled code stores its position only before it calls.
        if is_innermost && memory.word(address, layout.frame_size - 8)? != 0 {
            pc = 0;
        }
        Some(Self { iseq: memory.word(address, frame::ISEQ)?, pc, methods, definition: 0 })
    }

    /// Its name and line, or `Some(None)` for a frame that Ruby does not show.
    pub fn describe(&self, objects: &mut Objects) -> Option<Option<(Name, u32)>> {
        let entry =
            self.methods.into_iter().find_map(|object| match objects.internal_kind(object)? {
                objects::METHOD => Some(object),
                objects::SPECIAL_VARIABLES => {
                    let inner = objects.memory.word(object, 8)?;
                    (objects.internal_kind(inner)? == objects::METHOD).then_some(inner)
                }
                _ => None,
            });
        let wanted = if self.iseq == 0 { method::IN_C } else { method::IN_RUBY };
        let method = entry.and_then(|entry| {
            let definition = objects.memory.word(entry, method::DEFINITION)?;
            (objects.memory.byte(definition, 0)? & 0xf == wanted).then_some((entry, definition))
        });
        let prefix = match method {
            Some((entry, _)) => match objects.memory.word(entry, method::CLASS)? {
                0 => String::new(),
                class => objects.method_prefix(class)?,
            },
            None => String::new(),
        };
        if self.iseq == 0 {
            let Some((_, definition)) = method else { return Some(None) };
            let id = objects.memory.word(definition, method::NAME)?;
            let label = prefix + &objects.name(id)?;
            return Some(Some((Name { label, path: String::new(), first_line: 0 }, 0)));
        }
        // A block goes by the name of its method.
        let named = match method {
            Some((_, definition)) => objects.memory.word(definition, method::ISEQ)?,
            None => self.iseq,
        };
        let mut name = name_of(named, objects)?;
        name.label.insert_str(0, &prefix);
        Some(Some((name, self.line(objects).unwrap_or(0))))
    }

    fn line(&self, objects: &mut Objects) -> Option<u32> {
        let (body, lines) = (body_of(self.iseq, objects)?, objects.layout.lines);
        let memory = &mut *objects.memory;
        let position = self.pc.checked_sub(memory.word(body, iseq::INSTRUCTIONS)?)? / 8;
        // The counter points to the next instruction.
        let position = (position <= memory.int(body, iseq::SIZE)? as u64)
            .then_some(position.saturating_sub(1))?;
        let index = match memory.int(body, lines + 16)? {
            1 => 0,
            _ => rank(memory.word(body, lines + 24)?, position, memory)?.checked_sub(1)?,
        };
        let entries = memory.word(body, lines)?;
        memory.int(entries, index * iseq::LINE_ENTRY_SIZE)?.try_into().ok()
    }
}

fn body_of(iseq: u64, objects: &mut Objects) -> Option<u64> {
    (objects.internal_kind(iseq)? == objects::ISEQ)
        .then(|| objects.memory.word(iseq, iseq::BODY))?
}

fn name_of(iseq: u64, objects: &mut Objects) -> Option<Name> {
    let body = body_of(iseq, objects)?;
    let [path, label, line] =
        [iseq::PATH, iseq::LABEL, iseq::FIRST_LINE].map(|at| objects.memory.word(body, at));
    // An array has the path as it was given, and then the real one if there is any.
    let path = match objects.type_of(path?)? {
        objects::ARRAY => [1, 0].into_iter().find_map(|index| {
            let item = objects.item(path?, index)?;
            objects.string(item)
        }),
        _ => objects.string(path?),
    };
    let first_line =
        if objects.layout.version == (3, 1) { (line? >> 1) as i32 } else { line? as i32 };
    Some(Name { label: objects.string(label?)?, path: path?, first_line: first_line.max(0) as u32 })
}

/// How many entries of the line table begin at or before `position`. The first 54 counts are written
/// out, nine to a word. Blocks of 512 bits follow, each with the count before it and within it.
fn rank(table: u64, position: u64, memory: &mut RemoteMemory) -> Option<u64> {
    const BLOCK_SIZE: u64 = 80;
    let Some(rest) = position.checked_sub(54) else {
        return Some(memory.word(table, position / 9 * 8)? >> (position % 9 * 7) & 0x7f);
    };
    let (block, word) = (table.checked_add(48 + rest / 512 * BLOCK_SIZE)?, rest % 512 / 64);
    let before_word = match word {
        0 => 0,
        _ => memory.word(block, 8)? >> (9 * (word - 1)) & 0x1ff,
    };
    let in_word = (memory.word(block, 16 + 8 * word)? << (63 - rest % 64)).count_ones();
    Some(u64::from(memory.int(block, 0)? as u32) + before_word + u64::from(in_word))
}
