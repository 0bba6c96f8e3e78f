//! Finds a thread's state, and tells what the thread has to do with the GIL.

use super::Interpreter;
use super::layout::Layout;
use crate::{Memory, ThreadId};

/// A list that is longer has been read while it changed.
const LONGEST_LIST: usize = 1 << 16;
/// A thread has a state in each interpreter that it has entered.
const MOST_STATES: usize = 4;

/// The states in which the thread has frames, the newest interpreter's first. The rest are 0.
///
/// `last` is the state that was found the last time, or 0.
pub fn states(
    (runtime, layout): (u64, &Layout),
    thread: ThreadId,
    last: u64,
    memory: &mut impl Memory,
) -> Option<[u64; MOST_STATES]> {
    let mut found = [0; MOST_STATES];
    let mut interpreter = memory.word(runtime, layout.first_interpreter)?;
    if last != 0
        && memory.word(interpreter, layout.next_interpreter) == Some(0)
        && memory.word(last, layout.thread_interpreter) == Some(interpreter)
        && is_active(last, layout, thread, memory)
    {
        found[0] = last;
        return Some(found);
    }
    let (mut places, mut steps) = (found.iter_mut(), 0..LONGEST_LIST);
    while interpreter != 0 {
        let mut state = memory.word(interpreter, layout.first_thread)?;
        while state != 0 {
            if is_active(state, layout, thread, memory) {
                *places.next()? = state;
            }
            state = steps.next().and(memory.word(state, layout.next_thread))?;
        }
        interpreter = steps.next().and(memory.word(interpreter, layout.next_interpreter))?;
    }
    Some(found)
}

fn is_active(state: u64, layout: &Layout, thread: ThreadId, memory: &mut impl Memory) -> bool {
    memory.word(state, layout.pthread).is_some_and(|pthread| thread.is(pthread, memory))
        && innermost_frame(state, layout, memory).is_some_and(|frame| frame != 0)
}

pub fn innermost_frame(state: u64, layout: &Layout, memory: &mut impl Memory) -> Option<u64> {
    if !matches!(layout.minor, 11 | 12) {
        return memory.word(state, layout.current_frame);
    }
    // A C frame is linked before its frame is set, and may hold a 0 by chance until then.
    let c_frame = memory.word(state, layout.c_frame)?;
    match (
        memory.word(c_frame, layout.current_frame)?,
        memory.word(c_frame, layout.previous_c_frame)?,
    ) {
        (0, previous) if previous != 0 => memory.word(previous, layout.current_frame),
        (frame, _) => Some(frame),
    }
}

fn gil(runtime: u64, interpreter: u64, layout: &Layout, memory: &mut impl Memory) -> Option<u64> {
    match layout.minor {
        ..=11 => runtime.checked_add(layout.gil),
        _ => memory.word(interpreter, layout.gil),
    }
}

/// Whether a collection is under way and the thread has the GIL, and so is the one that collects.
pub fn is_collecting(
    (runtime, layout): (u64, &Layout),
    state: u64,
    memory: &mut impl Memory,
) -> Option<bool> {
    let interpreter = memory.word(state, layout.thread_interpreter)?;
    if memory.int(interpreter, layout.is_collecting)? == 0 {
        return Some(false);
    }
    let holder = gil(runtime, interpreter, layout, memory)?.checked_add(layout.gil_holder())?;
    Some(memory.word(holder, 0)? == state && memory.int(holder, 8)? == 1)
}

/// Whether a thread that waits on the futex at `address` waits for a GIL.
pub fn is_waiting_for_gil(python: Interpreter, address: u64, memory: &mut impl Memory) -> bool {
    let Some(layout) = Layout::of(python, memory) else { return false };
    let mut interpreter = memory.word(python.runtime, layout.first_interpreter);
    for _ in 0..LONGEST_LIST {
        let Some(this) = interpreter.filter(|&it| it != 0) else { break };
        let holder = gil(python.runtime, this, &layout, memory);
        if holder
            .is_some_and(|gil| owns_futex(gil.wrapping_add(layout.gil_holder()), address, memory))
        {
            return true;
        }
        interpreter = memory.word(this, layout.next_interpreter);
    }
    false
}

/// After its holder, a GIL has two counts and then two conditions, each with a mutex.
fn owns_futex(holder: u64, futex: u64, memory: &mut impl Memory) -> bool {
    const CONDITIONS: [u64; 2] = [24, 112];
    const LENGTH: u64 = 200;
    /// With musl a thread waits on a node on its own stack, which the condition lists.
    const MUSL_FIRST_NODE: u64 = 8;
    const MUSL_NEXT_NODE: u64 = 8;
    const MUSL_FUTEX: u64 = 20;
    futex.wrapping_sub(holder) < LENGTH
        || CONDITIONS.into_iter().any(|condition| {
            let first = memory.word(holder, condition + MUSL_FIRST_NODE);
            core::iter::successors(first, |&node| memory.word(node, MUSL_NEXT_NODE))
                .take(1024)
                .any(|node| node.wrapping_add(MUSL_FUTEX) == futex)
        })
}
