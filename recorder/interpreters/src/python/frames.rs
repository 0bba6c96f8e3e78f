//! Walks a thread's frames. The thread stands still, but may be halfway through a call or a return.

use super::code::{Codes, Failure, KnownCodes};
use super::layout::Layout;
use super::record::{Item, flag};
use super::{Interpreter, threads};
use crate::{Memory, Output, ThreadId};

const MOST_FRAMES: u64 = 16_384;
/// The code of the innermost frames is read thoroughly every time, and that of the others in turn.
const THOROUGH_FRAMES: u64 = 2;
const THOROUGH_EVERY: u64 = 32;
/// Code is described again after 2 to this power of nanoseconds, so that the recorder may forget it.
const DESCRIBED_FOR: u32 = 33;

pub struct Walk<'a> {
    pub python: Interpreter,
    pub thread: ThreadId,
    /// The caller keeps it for the thread's next walk. It starts as 0.
    pub thread_state: &'a mut u64,
    pub known: &'a KnownCodes,
    /// A new value voids all that is known. Change it when a record has been lost.
    pub salt: u64,
    /// In nanoseconds.
    pub time: u64,
}

impl Walk<'_> {
    /// A description that was last written this many nanoseconds ago is no longer referred to.
    pub const FORGET_AFTER: u64 = 3 << DESCRIBED_FOR;
}

/// Writes the thread's stack as a [record](super::record). It fails only for lack of room.
pub fn write_stack(walk: Walk, memory: &mut impl Memory, output: &mut impl Output) -> Option<()> {
    let flags = match write_frames(&walk, memory, output) {
        Ok((state, flags)) => {
            *walk.thread_state = state;
            flags
        }
        Err(Failure::Unreadable) => {
            *walk.thread_state = 0;
            flag::UNREADABLE
        }
        Err(Failure::NoRoom) => return None,
    };
    Item::End { flags }.write(0, output)
}

/// Gives the thread's innermost state, and the flags.
fn write_frames(
    walk: &Walk,
    memory: &mut impl Memory,
    output: &mut impl Output,
) -> Result<(u64, u64), Failure> {
    let layout = &readable(Layout::of(walk.python, memory))?;
    let runtime = (walk.python.runtime, layout);
    let states = readable(threads::states(runtime, walk.thread, *walk.thread_state, memory))?;
    let salt = walk.salt ^ (walk.time >> DESCRIBED_FOR).rotate_right(24);
    let codes = Codes { layout, known: walk.known, salt, code_type: 0 };
    let mut walker =
        Walker { layout, codes, memory, output, depth: 0, turn: walk.time >> 10, last: None };
    let mut flags = if layout.minor <= 10 { flag::ENTRY_FOR_EACH_FRAME } else { 0 };
    for state in states.into_iter().take_while(|&state| state != 0) {
        walker.thread_state(state)?;
    }
    if walker.depth >= MOST_FRAMES {
        flags |= flag::CUT;
    }
    if states[0] != 0 && threads::is_collecting(runtime, states[0], memory) == Some(true) {
        flags |= flag::COLLECTING;
    }
    Ok((states[0], flags))
}

fn readable<T>(value: Option<T>) -> Result<T, Failure> {
    value.ok_or(Failure::Unreadable)
}

struct Walker<'a, M, O> {
    layout: &'a Layout,
    codes: Codes<'a>,
    memory: &'a mut M,
    output: &'a mut O,
    depth: u64,
    turn: u64,
    /// The last frame's code and fingerprint, which a recursion has again.
    last: Option<(u64, Option<u64>)>,
}

impl<M: Memory, O: Output> Walker<'_, M, O> {
    fn thread_state(&mut self, state: u64) -> Result<(), Failure> {
        let layout = self.layout;
        if !matches!(layout.minor, 11 | 12) {
            let frame = self.word(state, layout.current_frame)?;
            self.chain(frame, 0)?;
            return if layout.minor == 10 { self.c_frames(state) } else { Ok(()) };
        }
        let c_frame = self.word(state, layout.c_frame)?;
        let frame =
            readable(self.memory.word(c_frame, layout.current_frame).filter(|&it| it != 0))?;
        self.chain(frame, c_frame)
    }

    /// From `frame` to the thread's outermost one. `c_frame` is the one that points to it, if any does.
    fn chain(&mut self, mut frame: u64, mut c_frame: u64) -> Result<(), Failure> {
        /// The lowest `owner` of a frame that lies on the native stack.
        const OWNED_BY_NATIVE_STACK: u8 = 3;
        let layout = self.layout;
        let mut is_after_entry = true;
        while frame != 0 && self.depth < MOST_FRAMES {
            let previous = self.word(frame, layout.previous_frame)?;
            let owner = match layout.minor {
                ..=10 => 0,
                _ => readable(self.memory.byte(frame, layout.frame_owner))?,
            };
            is_after_entry = match layout.minor {
                ..=10 => self.frame(frame).map(|()| true)?,
                11 => self.frame(frame).map(|()| owner != 0)?,
                _ if owner < OWNED_BY_NATIVE_STACK => self.frame(frame).map(|()| false)?,
                _ => true,
            };
            if is_after_entry && layout.minor >= 11 {
                self.write(Item::Entry(if c_frame == 0 { frame } else { c_frame }))?;
            }
            if is_after_entry && c_frame != 0 {
                c_frame = self.word(c_frame, layout.previous_c_frame)?;
                // A greenlet's frames end at a C frame of its own.
                if previous != 0 && self.word(c_frame, layout.current_frame)? != previous {
                    return Err(Failure::Unreadable);
                }
            }
            frame = readable((previous != frame).then_some(previous))?;
            self.depth += 1;
        }
        readable((is_after_entry || frame != 0).then_some(()))
    }

    /// In 3.10. The outermost C frame is in the thread's state, and stands for no call.
    fn c_frames(&mut self, state: u64) -> Result<(), Failure> {
        let mut c_frame = self.word(state, self.layout.c_frame)?;
        for _ in 0..MOST_FRAMES {
            match self.memory.word(c_frame, self.layout.previous_c_frame) {
                None | Some(0) => break,
                Some(previous) => {
                    self.write(Item::Entry(core::mem::replace(&mut c_frame, previous)))?
                }
            }
        }
        Ok(())
    }

    fn frame(&mut self, frame: u64) -> Result<(), Failure> {
        // From 3.14 on, the low bits of the pointer say how it is counted.
        let code = self.word(frame, self.layout.frame_code)? & !3;
        let is_thorough =
            self.depth < THOROUGH_FRAMES || (self.depth + self.turn).is_multiple_of(THOROUGH_EVERY);
        let fingerprint = match self.last {
            Some((last, fingerprint)) if last == code => fingerprint,
            _ => self.codes.fingerprint(code, is_thorough, self.memory, self.output)?,
        };
        self.last = Some((code, fingerprint));
        let Some(fingerprint) = fingerprint else { return Ok(()) };
        let offset = readable(self.offset(frame, code))?;
        self.write(Item::Frame { fingerprint, offset })
    }

    /// A frame that has not begun points just before its first instruction.
    fn offset(&mut self, frame: u64, code: u64) -> Option<u32> {
        const LONGEST_CODE: i64 = 1 << 26;
        let (layout, memory) = (self.layout, &mut *self.memory);
        let offset = match layout.minor {
            9 => i64::from(memory.int(frame, layout.instruction)?),
            10 => 2 * i64::from(memory.int(frame, layout.instruction)?),
            _ => {
                let copy = match layout.bytecode_copies {
                    0 => 0,
                    _ => u32::try_from(memory.int(frame, layout.bytecode_copy)?).ok()?,
                };
                let start = match copy {
                    0 => code.wrapping_add(layout.bytecode),
                    _ => {
                        let copies = memory.word(code, layout.bytecode_copies)?;
                        memory.word(copies, 8 + 8 * u64::from(copy))?
                    }
                };
                memory.word(frame, layout.instruction)?.wrapping_sub(start) as i64
            }
        };
        (-2..LONGEST_CODE).contains(&offset).then_some(offset.max(0) as u32)
    }

    fn word(&mut self, base: u64, offset: u64) -> Result<u64, Failure> {
        readable(self.memory.word(base, offset))
    }

    fn write(&mut self, item: Item) -> Result<(), Failure> {
        item.write(0, self.output).ok_or(Failure::NoRoom)
    }
}
