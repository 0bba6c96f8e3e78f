//! Puts Python's frames among the native ones, in the place of the interpreter's own.
//!
//! Each call of the evaluation loop leaves a record on the native stack, so the order follows from
//! addresses and needs no symbols. Only 3.9 leaves none, and its calls are counted.

use stackglass_interpreters::python::record::flag;

/// Innermost first, as it was read.
#[derive(Default)]
pub struct Stack {
    /// Each is a fingerprint and an offset.
    pub frames: Vec<(u64, u32)>,
    /// For each call of the evaluation loop, how many frames come before it, and its address.
    pub entries: Vec<(usize, u64)>,
    pub flags: u64,
}

/// Whose code a native frame runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Interpreter,
    /// The interpreter's evaluation loop.
    Evaluation,
    /// The interpreter's garbage collector.
    Collection,
    /// The C library or the loader. It is shown or not as its caller is.
    System,
    Other,
}

/// Each holds an index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merged {
    Native(usize),
    Python(usize),
}

/// `native` has each frame's owner and stack pointer. It and the result are outermost first.
pub fn merge(stack: &Stack, native: &[(Owner, u64)]) -> Vec<Merged> {
    let addresses = addresses(stack, native);
    let mut python = (0..stack.frames.len()).rev().peekable();
    let innermost_loop = native.iter().rposition(|&(owner, _)| owner == Owner::Evaluation);
    let outermost_loop = native.iter().position(|&(owner, _)| owner == Owner::Evaluation);
    let (mut merged, mut is_shown) = (Vec::with_capacity(stack.frames.len() + 8), false);
    for (index, &(owner, sp)) in native.iter().enumerate() {
        is_shown = owner == Owner::Other || owner == Owner::System && is_shown;
        if !is_shown {
            continue;
        }
        match &addresses {
            Some(addresses) => {
                let callers =
                    std::iter::from_fn(|| python.next_if(|&frame| addresses[frame] >= sp));
                merged.extend(callers.map(Merged::Python));
            }
            None if outermost_loop.is_some_and(|outermost| index < outermost) => {}
            // Its place among Python's frames is not known.
            None if innermost_loop.is_some_and(|innermost| index < innermost) => continue,
            None => merged.extend(python.by_ref().map(Merged::Python)),
        }
        merged.push(Merged::Native(index));
    }
    merged.extend(python.map(Merged::Python));
    merged
}

/// For each of Python's frames, an address in the native frame that runs it.
fn addresses(stack: &Stack, native: &[(Owner, u64)]) -> Option<Vec<u64>> {
    let count = stack.frames.len();
    if stack.flags & flag::ENTRY_FOR_EACH_FRAME == 0 {
        let mut addresses = Vec::with_capacity(count);
        for &(frames, address) in &stack.entries {
            addresses.resize(frames, address);
        }
        // Those of a stack that is cut lie further out.
        addresses.resize(count, addresses.last().copied().unwrap_or(u64::MAX));
        return Some(addresses);
    }
    let mut calls: Vec<u64> = match stack.entries.is_empty() {
        true => native.iter().rev().filter(|it| it.0 == Owner::Evaluation).map(|it| it.1).collect(),
        false => stack.entries.iter().map(|&(_, address)| address).collect(),
    };
    // A call that is just beginning or ending has no frame.
    let caller_of_leaf = native.iter().rev().nth(1).map_or(u64::MAX, |&(_, sp)| sp);
    if calls.len() == count + 1 && calls[0] < caller_of_leaf {
        calls.remove(0);
    }
    // Beneath a greenlet lie the calls of the one that started it.
    calls.truncate(count);
    (calls.len() == count).then_some(calls)
}

#[cfg(test)]
mod tests {
    use super::Merged::{Native, Python};
    use super::Owner::{Evaluation, Interpreter, Other, System};
    use super::*;

    /// Python calls C, which sorts with a Python callback, which allocates.
    const CALLBACK: [(Owner, u64); 8] = [
        (System, 900),
        (Evaluation, 800),
        (Other, 700),
        (System, 600),
        (Interpreter, 500),
        (Evaluation, 400),
        (Interpreter, 300),
        (System, 200),
    ];

    fn stack(frames: usize, entries: &[(usize, u64)], flags: u64) -> Stack {
        Stack { frames: vec![(0, 0); frames], entries: entries.into(), flags }
    }

    #[test]
    fn frames_go_where_their_entries_lie() {
        let merged = merge(&stack(3, &[(1, 450), (3, 850)], 0), &CALLBACK);
        assert_eq!(merged, [Python(2), Python(1), Native(2), Native(3), Python(0)]);
    }

    #[test]
    fn without_entries_the_calls_of_the_loop_are_counted() {
        let counted =
            |frames, native: &[_]| merge(&stack(frames, &[], flag::ENTRY_FOR_EACH_FRAME), native);
        assert_eq!(counted(2, &CALLBACK), [Python(1), Native(2), Native(3), Python(0)]);
        // The inner call has no frame yet.
        assert_eq!(counted(1, &CALLBACK[..6]), [Python(0), Native(2), Native(3)]);
        // A call was not recognised, so the C frames could be in either of two places.
        assert_eq!(counted(3, &CALLBACK), [Python(2), Python(1), Python(0)]);
        assert_eq!(counted(2, &CALLBACK[..4]), [Python(1), Python(0), Native(2), Native(3)]);
    }
}
