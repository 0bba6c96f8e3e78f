//! Interpreters and virtual machines, whose own functions are not in the native stack.
//!
//! A runtime learns of a thread's frames from the agent's records, or reads them from outside while
//! the thread stands still. It then places them among the native frames, and names them when a
//! profile is assembled.

mod jit;
mod jvm;
pub mod library_kind;
mod node;
mod pending;
mod python;
mod remote_memory;
mod ruby;
pub mod traced;

use std::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{Header, Record, Slot, settings};

use crate::Options;
use crate::assemble::{FrameNamer, ProfileAssembler};
use crate::collect::stacks::{AddressStacks, Frame, Node};
use crate::event::{SpaceId, ThreadRef};
use crate::unwind::address_space::AddressSpace;
use crate::unwind::jit::{JitFrame, JitStep};
use crate::unwind::modules::ModuleTable;
use crate::unwind::{NativeFrame, Unwound};

pub trait Runtime {
    /// Takes a record of any kind, in its thread's order.
    fn take_record(&mut self, _thread: ThreadRef, _record: &Record) {}

    /// Tells the agent in `process` what it could not find out by itself.
    fn inform_agent(&mut self, _process: &Slot, _space: &AddressSpace, _modules: &ModuleTable) {}

    /// Reads the frames of a blocked thread from outside its process, for the call of
    /// [`interleave`](Self::interleave) that follows. It may give the wait a better name.
    fn read_blocked(&mut self, _blocked: &mut BlockedThread) -> Option<&'static str> {
        None
    }

    /// Takes the unwinder over a frame of code that it generated, and says what the frame runs.
    /// `runtime` is its own number, for [`Frame::Interpreted`].
    fn step(&mut self, _runtime: u8, _space: SpaceId, _frame: &mut JitFrame) -> Option<JitStep> {
        None
    }

    /// The stack with this runtime's frames in it, or `None` if the thread runs none of its code.
    fn interleave(&mut self, stack: &mut NativeStack) -> Option<Node>;

    /// What names its frames for one profile.
    fn namer(&self) -> Box<dyn FrameNamer + '_>;

    /// Adds rows and warnings of its own to a profile that has its samples.
    fn add_to(&self, _assembler: &mut ProfileAssembler) {}

    /// The process has ended, or has begun another image.
    fn end_image(&mut self, _space: SpaceId) {}

    /// Drops what has been saved. The ids in its frames are no longer in use.
    fn forget(&mut self);
}

/// Whether the name is that of an interpreter or a virtual machine.
pub fn is_runtime_file(path: &str) -> bool {
    let name = stackglass_analysis::model::base_name(path);
    let name = name.strip_prefix("lib").unwrap_or(name);
    let stem = name.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or(name);
    ["python", "ruby", "jvm", "node", "nodejs"].contains(&stem)
}

/// When a stack was taken, and what its thread was doing.
#[derive(Clone, Copy)]
pub enum Moment {
    Running(u64),
    Blocked(u64),
    /// A signal had stopped the process, wherever the thread was.
    Stopped(u64),
}

pub struct BlockedThread<'a> {
    pub thread: ThreadRef,
    /// The number and the arguments of its system call.
    pub call: Option<(i64, [u64; 6])>,
    /// Outermost first.
    pub frames: &'a [NativeFrame],
    pub space: &'a mut AddressSpace,
    pub modules: &'a mut ModuleTable,
}

/// A stack that has been unwound, and the tree in which a runtime builds its own version of it.
pub struct NativeStack<'a> {
    pub thread: ThreadRef,
    pub moment: Moment,
    pub unwound: &'a Unwound,
    /// Gives the frames, outermost first. That takes as long as the stack is deep.
    pub frames: &'a dyn Fn() -> Vec<NativeFrame>,
    pub modules: &'a ModuleTable,
    pub stacks: &'a mut AddressStacks,
    runtime: u8,
}

impl NativeStack<'_> {
    /// Adds a frame that the runtime's [`FrameNamer`] knows by `id`.
    pub fn push_own(&mut self, caller: Option<Node>, id: u32) -> Node {
        self.stacks.push(caller, Frame::Interpreted { runtime: self.runtime, id })
    }
}

/// Every runtime that a recording looks for.
#[derive(Default)]
pub struct Runtimes(Vec<Box<dyn Runtime>>);

impl Runtimes {
    pub fn new(options: &Options, header: &Header) -> Self {
        if !options.runtimes {
            header.settings.fetch_or(settings::NO_RUNTIMES, Relaxed);
            return Self::default();
        }
        Self(vec![
            Box::new(ruby::Ruby::new(options, header)),
            Box::<python::Python>::default(),
            Box::new(jit::Jit::<jvm::Jvm>::default()),
            Box::new(jit::Jit::<node::Node>::default()),
        ])
    }

    pub fn take_record(&mut self, thread: ThreadRef, record: &Record) {
        for runtime in &mut self.0 {
            runtime.take_record(thread, record);
        }
    }

    pub fn inform_agent(&mut self, process: &Slot, space: &AddressSpace, modules: &ModuleTable) {
        for runtime in &mut self.0 {
            runtime.inform_agent(process, space, modules);
        }
    }

    pub fn read_blocked(&mut self, blocked: &mut BlockedThread) -> Option<&'static str> {
        self.0.iter_mut().find_map(|runtime| runtime.read_blocked(blocked))
    }

    pub fn step(&mut self, space: SpaceId, frame: &mut JitFrame) -> Option<JitStep> {
        self.0.iter_mut().zip(0..).find_map(|(runtime, number)| runtime.step(number, space, frame))
    }

    /// The stack as the first runtime that has frames in it shows it, or else the native one.
    pub fn interleave(
        &mut self,
        (thread, moment): (ThreadRef, Moment),
        (unwound, frames): (&Unwound, &dyn Fn() -> Vec<NativeFrame>),
        modules: &ModuleTable,
        stacks: &mut AddressStacks,
    ) -> Node {
        let mut stack =
            NativeStack { thread, moment, unwound, frames, modules, stacks, runtime: 0 };
        let found = self.0.iter_mut().zip(0..).find_map(|(runtime, number)| {
            stack.runtime = number;
            runtime.interleave(&mut stack)
        });
        found.unwrap_or(unwound.node)
    }

    /// By the number that [`Frame::Interpreted`] holds.
    pub fn namers(&self) -> Vec<Box<dyn FrameNamer + '_>> {
        self.0.iter().map(|runtime| runtime.namer()).collect()
    }

    pub fn add_to(&self, assembler: &mut ProfileAssembler) {
        for runtime in &self.0 {
            runtime.add_to(assembler);
        }
    }

    pub fn end_image(&mut self, space: SpaceId) {
        for runtime in &mut self.0 {
            runtime.end_image(space);
        }
    }

    pub fn forget(&mut self) {
        for runtime in &mut self.0 {
            runtime.forget();
        }
    }
}
