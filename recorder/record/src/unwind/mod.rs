//! Turns registers and stack memory into a stack of code addresses.

pub mod address_space;
mod guess;
pub mod jit;
pub mod library;
pub mod modules;
mod remapped_text;
mod tables;

use std::ops::Range;

use stackglass_analysis::model::{CUT_STACK, FunctionKind, MAX_DEPTH};
use stackglass_ring::arch::Registers;

use address_space::MapAtEpoch;
use jit::{JitFrame, JitStep, JitStepper, Shown};
use modules::{CodeAddress, ModuleTable};

use crate::arch::unwind::{self as arch, BP, FrameRegisters, FramehopUnwinder};
use crate::collect::stacks::{AddressStacks, Frame, Node};
use tables::Rule;
pub use tables::Tables;

pub trait Memory {
    fn word(&mut self, address: u64) -> Option<u64>;

    /// From this address up, nothing has changed since the last walk with the same [`PreviousStack`].
    fn unchanged_from(&self) -> u64 {
        u64::MAX
    }

    /// Is told of the stack that was found in it.
    fn note_walk(&mut self, _stack: &PreviousStack) {}
}

/// A copy of the memory from an address on.
pub struct Copied<'a>(pub u64, pub &'a [u8]);

impl Memory for Copied<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(
            *self.1.get(address.checked_sub(self.0)? as usize..)?.first_chunk()?,
        ))
    }
}

/// Why a walk ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Root,
    Cut,
    NeedsRegister,
    /// It met an address that is in no known mapping.
    Unmapped,
    /// It met a frame of the last walk, this many from the root.
    Known(usize),
}

/// How to get from a site to its caller.
enum Step {
    /// By framehop, in whose address space the site is at this address.
    Plain(Rule, u64),
    Special(Rule),
    SignalReturn,
    Root,
    /// There is no call frame information.
    Guess,
}

#[derive(Clone, Copy, PartialEq)]
struct Position {
    site: CodeAddress,
    sp: u64,
    bp: Option<u64>,
}

/// A thread's last whole stack, from the root. A walk that meets it need go no further.
#[derive(Default)]
pub struct PreviousStack(Vec<(Position, Option<Node>)>);

impl PreviousStack {
    /// As it is after a stack that was cut.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From the stack pointer of a call to that of its caller's.
    pub fn largest_frame(&self) -> Option<Range<u64>> {
        let frames = self.0.windows(2).map(|pair| pair[1].0.sp..pair[0].0.sp);
        frames.filter(|frame| !frame.is_empty()).max_by_key(|frame| frame.end - frame.start)
    }
}

/// A native frame, for a runtime to place its own frames by.
#[derive(Clone, Copy)]
pub struct NativeFrame {
    pub site: CodeAddress,
    /// Its locals lie from here up to its caller's `sp`.
    pub sp: u64,
}

pub struct Unwound {
    pub node: Node,
    pub is_cut: bool,
    /// The thread was in the kernel: in a system call, or for a page fault.
    pub is_in_kernel: bool,
}

#[derive(Default)]
pub struct Unwinder {
    framehop: FramehopUnwinder,
    has_module: Vec<bool>,
    /// By site, with whether the site is in the agent.
    steps: Vec<Option<(Step, bool)>>,
    walked: Vec<Position>,
    /// What stands for each of those frames.
    shown: Vec<Shown>,
}

/// Everything that one walk looks at.
pub struct UnwindContext<'a> {
    pub modules: &'a mut ModuleTable,
    pub space: MapAtEpoch<'a>,
    pub memory: &'a mut dyn Memory,
}

impl Unwinder {
    /// Walks a stack, for [`finish`](Self::finish) to keep.
    pub fn walk(
        &mut self,
        context: &mut UnwindContext,
        state: FrameRegisters,
        previous: &PreviousStack,
        jit: &mut JitStepper,
    ) -> Outcome {
        match self.walk_once(context, state, previous, jit, false) {
            Outcome::NeedsRegister => self.walk_once(context, state, previous, jit, true),
            outcome => outcome,
        }
    }

    fn walk_once(
        &mut self,
        context: &mut UnwindContext,
        mut state: FrameRegisters,
        previous: &PreviousStack,
        jit: &mut JitStepper,
        is_thorough: bool,
    ) -> Outcome {
        self.walked.clear();
        self.shown.clear();
        let (unchanged_from, mut shared) = (context.memory.unchanged_from(), previous.0.len());
        let mut is_interrupted = true;
        // Inlined frames and labels need room too.
        while self.walked.len() < MAX_DEPTH / 2 {
            if state.ip() == 0 && !is_interrupted {
                return Outcome::Root;
            }
            // A return address may lie just past its function.
            let address = state.ip().wrapping_sub(u64::from(!is_interrupted));
            let Some(site) = context.space.site(context.modules, address) else {
                return Outcome::Unmapped;
            };
            let position = Position { site, sp: state.sp(), bp: state.get(BP) };
            if position.sp >= unchanged_from && !is_interrupted {
                while shared > 0 && previous.0[shared - 1].0.sp < position.sp {
                    shared -= 1;
                }
                if shared > 0 && previous.0[shared - 1].0 == position {
                    return Outcome::Known(shared);
                }
            }
            self.walked.push(position);
            if !matches!(self.steps.get(site.0 as usize), Some(Some(_))) {
                self.learn(context.modules, site);
            }
            let lacks_table = matches!(self.steps[site.0 as usize], Some((Step::Guess, _)));
            let frame = &mut JitFrame { context, site, registers: state, is_interrupted };
            let known = lacks_table.then(|| jit(frame)).flatten();
            self.shown.push(known.as_ref().map_or(Shown::Native, |step| step.shown));
            match known {
                Some(JitStep { caller: None, .. }) => return Outcome::Cut,
                Some(JitStep { caller: Some(caller), .. }) => {
                    (state, is_interrupted) = (caller, false)
                }
                None => match self.step(context, site, &mut state, is_interrupted, is_thorough) {
                    Ok(is_signal_frame) => is_interrupted = is_signal_frame,
                    Err(outcome) => return outcome,
                },
            }
            if !is_interrupted && state.sp() < position.sp + u64::from(self.walked.len() > 1) {
                return Outcome::Cut;
            }
        }
        Outcome::Cut
    }

    /// Moves `state` to the caller. Returns whether a signal had interrupted that.
    fn step(
        &mut self,
        context: &mut UnwindContext,
        site: CodeAddress,
        state: &mut FrameRegisters,
        is_interrupted: bool,
        is_thorough: bool,
    ) -> Result<bool, Outcome> {
        let Some((step, _)) = &self.steps[site.0 as usize] else { return Err(Outcome::Cut) };
        if let Step::Plain(rule, _) | Step::Special(rule) = step
            && state.get(BP).is_none()
            && rule.base() == Some(BP)
        {
            state.set(
                BP,
                Some(guess::frame_pointer(context, site, state.sp()).ok_or(Outcome::Cut)?),
            );
        }
        match step {
            Step::Plain(_, address) if !is_thorough => {
                self.framehop.step(*address, state, context.memory).map(|()| false)
            }
            Step::Plain(rule, _) | Step::Special(rule) => {
                let elf = context.modules.get(site).0.elf().ok_or(Outcome::Cut)?;
                elf.tables.apply(rule, state, context.memory).map(|()| rule.is_signal_frame)
            }
            Step::SignalReturn => {
                state.return_from_signal(context.memory).map(|()| true).ok_or(Outcome::Cut)
            }
            Step::Root => Err(Outcome::Root),
            Step::Guess => guess::caller(context, site, state, is_interrupted).map(|()| false),
        }
    }

    fn learn(&mut self, modules: &ModuleTable, site: CodeAddress) {
        let (index, (library, address)) =
            (modules.sites[site.0 as usize].0 as usize, modules.get(site));
        let step = library.elf().map_or(Step::Guess, |elf| {
            let base = (index as u64 + 1) << 32;
            // `makecontext` has its function return to the start of another.
            let is_entered = || elf.tables.function_start(address + 1) == Some(address + 1);
            match elf.tables.rule(address) {
                Some(rule) if rule.is_signal_frame => Step::Special(rule),
                _ if arch::is_signal_return(elf, address.wrapping_add(1)) => Step::SignalReturn,
                Some(rule) if rule.is_root() => Step::Root,
                Some(rule) if rule.is_plain() && address >> 32 == 0 => {
                    self.has_module.resize(modules.libraries.len(), false);
                    if !std::mem::replace(&mut self.has_module[index], true) {
                        self.framehop.add(elf.tables.module(base..base + (1 << 32)));
                    }
                    Step::Plain(rule, base + address)
                }
                Some(rule) => Step::Special(rule),
                None if guess::is_root(elf, address) => Step::Root,
                None if is_entered() && arch::call_before(elf, address + 1).is_none() => Step::Root,
                None => Step::Guess,
            }
        });
        self.steps.resize_with(modules.sites.len(), || None);
        self.steps[site.0 as usize] = Some((step, library.is_agent()));
    }

    /// The frames of the stack that was last kept, outermost first. `previous` is as
    /// [`finish`](Self::finish) left it.
    pub fn frames(&self, previous: &PreviousStack, is_cut: bool) -> Vec<NativeFrame> {
        let Some((leaf, walked)) = self.walked.split_first() else { return Vec::new() };
        let callers = previous.0.iter().map(|(position, _)| position);
        let callers = callers.chain(walked.iter().rev().filter(|_| is_cut));
        let of_program = callers.filter(|it| !self.is_in_agent(it.site)).chain([leaf]);
        of_program.map(|&Position { site, sp, .. }| NativeFrame { site, sp }).collect()
    }

    fn is_in_agent(&self, site: CodeAddress) -> bool {
        matches!(self.steps[site.0 as usize], Some((_, true)))
    }

    /// Keeps the stack that was last walked. `registers` are those of a running thread.
    pub fn finish(
        &mut self,
        outcome: Outcome,
        registers: Option<&Registers>,
        modules: &ModuleTable,
        stacks: &mut AddressStacks,
        previous: &mut PreviousStack,
    ) -> Unwound {
        let cut =
            |stacks: &mut AddressStacks| stacks.push_label(None, CUT_STACK, FunctionKind::Runtime);
        let is_cut = !matches!(outcome, Outcome::Root | Outcome::Known(_));
        previous.0.truncate(if let Outcome::Known(shared) = outcome { shared } else { 0 });
        let mut node =
            if is_cut { Some(cut(stacks)) } else { previous.0.last().and_then(|it| it.1) };
        for (depth, position) in self.walked.iter().enumerate().rev() {
            let frame = match self.shown[depth] {
                // Our wrappers are no part of the program, but time spent in them is shown.
                Shown::Native if depth > 0 && self.is_in_agent(position.site) => None,
                Shown::Native => Some(Frame::Code(position.site)),
                Shown::Hidden => None,
                Shown::Interpreted { runtime, id } => Some(Frame::Interpreted { runtime, id }),
            };
            node = frame.map(|frame| stacks.push(node, frame)).or(node);
            if !is_cut && depth > 0 {
                previous.0.push((*position, node));
            }
        }
        let is_repeating = || {
            let leaf = self.walked.first().map(|position| modules.get(position.site));
            leaf.is_some_and(|(library, at)| {
                library.elf().is_some_and(|elf| arch::is_repeated(elf, at))
            })
        };
        let is_in_kernel = registers
            .is_some_and(|it| it.is_leaving_system_call() || it.is_resuming() && !is_repeating());
        Unwound { node: node.unwrap_or_else(|| cut(stacks)), is_cut, is_in_kernel }
    }
}
