//! Python's frames, from the agent, from the tracer, or read from a blocked thread.

pub mod binary;
mod codes;
mod merge;
pub mod outside;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{
    CUT_STACK, FunctionKind, GARBAGE_COLLECTION, WAITING_FOR_THE_GIL, base_name,
};
use stackglass_interpreters::ThreadId;
use stackglass_interpreters::python::record::{self, flag};
use stackglass_interpreters::python::{Interpreter, VERSIONS, is_waiting_for_gil};
use stackglass_ring::{Record, Slot};

use super::library_kind::LibraryKind;
use super::pending::{Pending, Purpose};
use super::remote_memory::RemoteMemory;
use super::{BlockedThread, Moment, NativeStack, Runtime};
use crate::assemble::{FrameNamer, ProfileAssembler};
use crate::collect::stacks::{Frame, Node};
use crate::event::ThreadRef;
use crate::now;
use crate::procfs::Status;
use crate::unwind::NativeFrame;
use crate::unwind::address_space::AddressSpace;
use crate::unwind::modules::ModuleTable;
use binary::Binary;
use codes::Codes;
use merge::{Merged, Owner, Stack, merge};
use outside::OutsideReader;

/// The thread runs the interpreter and has no Python frame, as while that starts and ends.
const INTERPRETER: &str = "[Python interpreter]";
const UNKNOWN_FRAMES: &str = "[unknown Python frames]";
/// The native frames before this one could not be followed.
const UNKNOWN_NATIVE_FRAMES: &str = "[unknown native frames]";

#[derive(Default)]
pub struct Python {
    codes: Codes,
    pending: Pending<Stack>,
    outside: OutsideReader,
    /// By thread id, the same in its own pid namespace.
    own_ids: FxHashMap<u32, u32>,
    stack_count: u64,
    unreadable_count: u64,
}

fn owner(frame: &NativeFrame, modules: &ModuleTable) -> Owner {
    let (library, address) = modules.get(frame.site);
    let is_in = |code: &[std::ops::Range<u64>]| code.iter().any(|it| it.contains(&address));
    match LibraryKind::of(library) {
        LibraryKind::Python(binary) if is_in(&binary.evaluation) => Owner::Evaluation,
        LibraryKind::Python(binary) if is_in(&binary.collection) => Owner::Collection,
        LibraryKind::Python(binary) if binary.owns(address) => Owner::Interpreter,
        LibraryKind::PythonLauncher => Owner::Interpreter,
        LibraryKind::System => Owner::System,
        _ => Owner::Other,
    }
}

/// The Python that `space` has been seen to run.
fn find_in(space: &AddressSpace, modules: &ModuleTable) -> Option<Interpreter> {
    LibraryKind::all_in(space, modules).find_map(|(kind, bias)| match kind {
        LibraryKind::Python(Binary { python: Some(python), .. }) => {
            Some(Interpreter { runtime: python.runtime.wrapping_sub(bias), ..*python })
        }
        _ => None,
    })
}

impl Runtime for Python {
    fn take_record(&mut self, thread: ThreadRef, record: &Record) {
        let purpose = match record.kind {
            record::SAMPLE => Purpose::Sample,
            record::CALL => Purpose::Call,
            _ => return,
        };
        let stack = self.codes.read(record.payload, record.time);
        self.pending.add(thread.tid, purpose, record.time, stack);
    }

    fn inform_agent(&mut self, process: &Slot, space: &AddressSpace, modules: &ModuleTable) {
        if let Some(python) = find_in(space, modules) {
            process.python.store(python.pack(), std::sync::atomic::Ordering::Relaxed);
        }
    }

    fn read_blocked(&mut self, blocked: &mut BlockedThread) -> Option<&'static str> {
        let ThreadRef { pid, tid, .. } = blocked.thread;
        self.pending.take_wait(tid);
        let python = find_in(blocked.space, blocked.modules)?;
        let own_id = *self.own_ids.entry(tid).or_insert_with(|| Status::id_in_own_namespace(tid));
        let (memory, time) = (&mut RemoteMemory::new(tid), now());
        let payload = self.outside.read(python, (pid, tid, ThreadId::Kernel(own_id)), time, memory);
        self.pending.add(tid, Purpose::Wait, time, self.codes.read(&payload, time));
        let (_, arguments) = blocked.call.filter(|&(number, _)| number == libc::SYS_futex)?;
        is_waiting_for_gil(python, arguments[0], memory).then_some(WAITING_FOR_THE_GIL)
    }

    fn interleave(&mut self, native: &mut NativeStack) -> Option<Node> {
        let mut stack = self.pending.take(native.thread.tid, native.moment)?;
        let frames = (native.frames)();
        let owners: Vec<_> = frames.iter().map(|it| (owner(it, native.modules), it.sp)).collect();
        let is_interpreter = |it: &(Owner, u64)| !matches!(it.0, Owner::System | Owner::Other);
        let is_unreadable = stack.flags & flag::UNREADABLE != 0;
        if is_unreadable {
            stack = Stack {
                frames: vec![(0, 0)],
                flags: flag::ENTRY_FOR_EACH_FRAME,
                entries: Vec::new(),
            };
        }
        if (is_unreadable || stack.frames.is_empty()) && !owners.iter().any(is_interpreter) {
            return None;
        }
        self.stack_count += 1;
        self.unreadable_count += u64::from(is_unreadable);

        let merged = merge(&stack, &owners);
        let label = |native: &mut NativeStack, caller, name| {
            Some(native.stacks.push_label(caller, name, FunctionKind::Runtime))
        };
        // Python's frames are whole even if the native ones are not.
        let mut lacks_native = native.unwound.is_cut && !owners.iter().any(is_interpreter);
        let is_cut =
            stack.flags & flag::CUT != 0 || native.unwound.is_cut && stack.frames.is_empty();
        let mut node = if is_cut { label(native, None, CUT_STACK) } else { None };
        for &frame in &merged {
            node = match frame {
                Merged::Native(index) => {
                    if std::mem::take(&mut lacks_native) {
                        node = label(native, node, UNKNOWN_NATIVE_FRAMES);
                    }
                    Some(native.stacks.push(node, Frame::Code(frames[index].site)))
                }
                Merged::Python(_) if is_unreadable => label(native, node, UNKNOWN_FRAMES),
                Merged::Python(index) => {
                    Some(native.push_own(node, self.codes.frame_id(stack.frames[index])))
                }
            };
        }
        if stack.frames.is_empty() && merged.last() != Some(&Merged::Native(frames.len() - 1)) {
            node = label(native, node, INTERPRETER);
        }
        let mut innermost = owners.iter().rev().take_while(|it| it.0 != Owner::Evaluation);
        let is_collecting = innermost.any(|it| it.0 == Owner::Collection)
            || stack.flags & flag::COLLECTING != 0
                && owners.last().is_some_and(|it| it.0 != Owner::Evaluation);
        if is_collecting && matches!(native.moment, Moment::Running(_)) {
            node = Some(native.stacks.push_label(node, GARBAGE_COLLECTION, FunctionKind::Gc));
        }
        node
    }

    fn namer(&self) -> Box<dyn FrameNamer + '_> {
        Box::new(self.codes.namer())
    }

    fn add_to(&self, assembler: &mut ProfileAssembler) {
        const FEWEST_STACKS: u64 = 20;
        let known = format!("3.{} to 3.{}", VERSIONS.start(), VERSIONS.end());
        for library in &assembler.modules().libraries {
            if let LibraryKind::Python(Binary { python: None, version, .. }) =
                LibraryKind::of(library)
            {
                let name = version.as_deref().unwrap_or("before 3.9");
                let file = base_name(&library.path);
                assembler.builder.warn(
                    format!("{file} is Python {name}, whose functions cannot be read, so its native frames are shown."),
                    format!("Python {known} show their own functions and lines."),
                );
            }
        }
        if self.stack_count >= FEWEST_STACKS && self.unreadable_count > self.stack_count / 10 {
            assembler.builder.warn(
                format!(
                    "{} of {} Python stacks could not be read, and are shown as {UNKNOWN_FRAMES}.",
                    self.unreadable_count, self.stack_count
                ),
                "The cause is not known. A fork of CPython or a special build may keep its frames differently. \
                 To see its native frames, give --no-runtimes.",
            );
        }
    }

    fn forget(&mut self) {
        let time = now();
        self.codes.forget(time);
        self.pending.forget_ended_threads();
        self.own_ids.clear();
        (self.stack_count, self.unreadable_count) = (0, 0);
    }
}
