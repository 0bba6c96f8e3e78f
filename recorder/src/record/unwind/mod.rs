//! Turns registers and stack memory into a stack of code addresses.

mod tables;
mod x86_64;

use stackglass_analysis::model::{CUT_STACK, FunctionKind, MAX_DEPTH};
use stackglass_ring::arch::Registers;

use super::code::{Code, Site};
use super::space::View;
use super::stacks::{Frame, Node, Stacks};
use tables::Rule;
pub use tables::Tables;
pub use x86_64::State;
use x86_64::{BP, Call, Quick};

pub trait Memory {
    fn word(&mut self, address: u64) -> Option<u64>;

    /// From this address up, nothing has changed since the last walk with the same [`Trail`].
    fn unchanged_from(&self) -> u64 {
        u64::MAX
    }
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
    site: Site,
    sp: u64,
    bp: Option<u64>,
}

/// A thread's last whole stack, from the root. A walk that meets it need go no further.
#[derive(Default)]
pub struct Trail(Vec<(Position, Option<Node>)>);

pub struct Unwound {
    pub node: Node,
    pub is_cut: bool,
    /// The thread was in the kernel: in a system call, or for a page fault.
    pub is_in_kernel: bool,
}

#[derive(Default)]
pub struct Unwinder {
    quick: Quick,
    has_module: Vec<bool>,
    /// By site, with whether the site is in the agent.
    steps: Vec<Option<(Step, bool)>>,
    walked: Vec<Position>,
}

/// Everything that one walk looks at.
pub struct Scene<'a> {
    pub code: &'a mut Code,
    pub space: View<'a>,
    pub memory: &'a mut dyn Memory,
}

impl Unwinder {
    /// Walks a stack, for [`finish`](Self::finish) to keep.
    pub fn walk(&mut self, scene: &mut Scene, state: State, trail: &Trail) -> Outcome {
        match self.walk_once(scene, state, trail, false) {
            Outcome::NeedsRegister => self.walk_once(scene, state, trail, true),
            outcome => outcome,
        }
    }

    fn walk_once(
        &mut self,
        scene: &mut Scene,
        mut state: State,
        trail: &Trail,
        is_thorough: bool,
    ) -> Outcome {
        self.walked.clear();
        let (unchanged_from, mut shared) = (scene.memory.unchanged_from(), trail.0.len());
        let mut is_interrupted = true;
        // Inlined frames and labels need room too.
        while self.walked.len() < MAX_DEPTH / 2 {
            if state.ip() == 0 && !is_interrupted {
                return Outcome::Root;
            }
            // A return address may lie just past its function.
            let address = state.ip().wrapping_sub(u64::from(!is_interrupted));
            let Some(site) = scene.space.site(scene.code, address) else {
                return Outcome::Unmapped;
            };
            let position = Position { site, sp: state.sp(), bp: state.get(BP) };
            if position.sp >= unchanged_from && !is_interrupted {
                while shared > 0 && trail.0[shared - 1].0.sp < position.sp {
                    shared -= 1;
                }
                if shared > 0 && trail.0[shared - 1].0 == position {
                    return Outcome::Known(shared);
                }
            }
            self.walked.push(position);
            match self.step(scene, site, &mut state, is_interrupted, is_thorough) {
                Ok(is_signal_frame) => is_interrupted = is_signal_frame,
                Err(outcome) => return outcome,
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
        scene: &mut Scene,
        site: Site,
        state: &mut State,
        is_interrupted: bool,
        is_thorough: bool,
    ) -> Result<bool, Outcome> {
        if !matches!(self.steps.get(site.0 as usize), Some(Some(_))) {
            self.learn(scene.code, site);
        }
        let Some((step, _)) = &self.steps[site.0 as usize] else { return Err(Outcome::Cut) };
        if let Step::Plain(rule, _) | Step::Special(rule) = step
            && state.get(BP).is_none()
            && rule.base() == Some(BP)
        {
            state
                .set(BP, Some(recover_frame_pointer(scene, site, state.sp()).ok_or(Outcome::Cut)?));
        }
        match step {
            Step::Plain(_, address) if !is_thorough => {
                self.quick.step(*address, state, scene.memory).map(|()| false)
            }
            Step::Plain(rule, _) | Step::Special(rule) => {
                let elf = scene.code.get(site).0.elf().ok_or(Outcome::Cut)?;
                elf.tables.apply(rule, state, scene.memory).map(|()| rule.is_signal_frame)
            }
            Step::SignalReturn => {
                state.return_from_signal(scene.memory).map(|()| true).ok_or(Outcome::Cut)
            }
            Step::Root => Err(Outcome::Root),
            Step::Guess => guess(scene, site, state, is_interrupted).map(|()| false),
        }
    }

    fn learn(&mut self, code: &Code, site: Site) {
        /// The loader's and some C libraries' entry code has no call frame information.
        const ENTRY_CODE: u64 = 96;
        let (index, (library, address)) = (code.sites[site.0 as usize].0 as usize, code.get(site));
        let step = library.elf().map_or(Step::Guess, |elf| {
            let base = (index as u64 + 1) << 32;
            // `makecontext` has its function return to the start of another.
            let is_entered = || elf.tables.function_start(address + 1) == Some(address + 1);
            match elf.tables.rule(address) {
                Some(rule) if rule.is_signal_frame => Step::Special(rule),
                _ if x86_64::is_signal_return(elf, address.wrapping_add(1)) => Step::SignalReturn,
                Some(rule) if rule.is_root() => Step::Root,
                Some(rule) if rule.is_plain() && address >> 32 == 0 => {
                    self.has_module.resize(code.libraries.len(), false);
                    if !std::mem::replace(&mut self.has_module[index], true) {
                        self.quick.add(elf.tables.module(base..base + (1 << 32)));
                    }
                    Step::Plain(rule, base + address)
                }
                Some(rule) => Step::Special(rule),
                None if address.wrapping_sub(elf.entry) < ENTRY_CODE => Step::Root,
                None if is_entered() && x86_64::call_before(elf, address + 1).is_none() => {
                    Step::Root
                }
                None => Step::Guess,
            }
        });
        self.steps.resize_with(code.sites.len(), || None);
        self.steps[site.0 as usize] = Some((step, library.is_agent()));
    }

    /// Keeps the stack that was last walked. `registers` are those of a running thread.
    pub fn finish(
        &mut self,
        outcome: Outcome,
        registers: Option<&Registers>,
        code: &Code,
        stacks: &mut Stacks,
        trail: &mut Trail,
    ) -> Unwound {
        let cut = |stacks: &mut Stacks| stacks.push_label(None, CUT_STACK, FunctionKind::Runtime);
        let is_cut = !matches!(outcome, Outcome::Root | Outcome::Known(_));
        trail.0.truncate(if let Outcome::Known(shared) = outcome { shared } else { 0 });
        let mut node = if is_cut { Some(cut(stacks)) } else { trail.0.last().and_then(|it| it.1) };
        for (depth, position) in self.walked.iter().enumerate().rev() {
            // Our wrappers are no part of the program, but time spent in them is shown.
            if depth == 0 || !matches!(self.steps[position.site.0 as usize], Some((_, true))) {
                node = Some(stacks.push(node, Frame::Code(position.site)));
            }
            if !is_cut && depth > 0 {
                trail.0.push((*position, node));
            }
        }
        let is_repeating = || {
            let leaf = self.walked.first().map(|position| code.get(position.site));
            leaf.is_some_and(|(library, at)| {
                library.elf().is_some_and(|elf| x86_64::is_repeated(elf, at))
            })
        };
        let is_in_kernel = registers
            .is_some_and(|it| it.is_leaving_system_call() || it.is_resuming() && !is_repeating());
        Unwound { node: node.unwrap_or_else(|| cut(stacks)), is_cut, is_in_kernel }
    }
}

/// Whether `address` follows a call that can have led to `callee`, with how sure that is.
fn caller_at(scene: &mut Scene, address: u64, callee: Site) -> Option<Likelihood> {
    /// Without call frame information, a function is taken to be at most this long.
    const LONG_FUNCTION: u64 = 8192;
    let site = scene.space.site(scene.code, address.checked_sub(1)?)?;
    let ((library, at), (callee_library, callee_at)) =
        (scene.code.get(site), scene.code.get(callee));
    let Some(elf) = library.elf() else { return Some(Likelihood::Possible) };
    let is_local = std::ptr::eq(library, callee_library);
    Some(match x86_64::call_before(elf, at + 1)? {
        Call::Indirect => Likelihood::Possible,
        Call::To(target) if elf.stubs.iter().any(|stubs| stubs.contains(&target)) => {
            Likelihood::Possible
        }
        Call::To(target) if is_local => match elf.tables.function_start(callee_at) {
            Some(start) if start == target => Likelihood::Likely,
            None if callee_at.wrapping_sub(target) < LONG_FUNCTION => Likelihood::Likely,
            _ => Likelihood::AfterTailCall,
        },
        Call::To(_) => Likelihood::AfterTailCall,
    })
}

#[derive(PartialEq, PartialOrd)]
enum Likelihood {
    AfterTailCall,
    Possible,
    Likely,
}

/// The kernel does not tell a blocked thread's frame pointer. It points just below the first return
/// address above the function's locals.
fn recover_frame_pointer(scene: &mut Scene, site: Site, sp: u64) -> Option<u64> {
    /// `alloca` may have put this much more between the two.
    const REACH: u64 = 2 << 20;
    let (library, address) = scene.code.get(site);
    let elf = library.elf()?;
    let first =
        sp.checked_add(x86_64::least_frame_size(elf, elf.tables.function_start(address)?))?;
    let mut fallback = None;
    // The calling convention aligns the frame pointer.
    for bp in (first.checked_next_multiple_of(16)?..first.saturating_add(REACH)).step_by(16) {
        let Some(word) = scene.memory.word(bp + 8) else { break };
        match caller_at(scene, word, site) {
            Some(Likelihood::AfterTailCall) => fallback = fallback.or(Some(bp)),
            Some(Likelihood::Likely) => return Some(bp),
            // Old return addresses lie only in memory that the function has not written yet.
            Some(Likelihood::Possible) => {
                return fallback.filter(|_| bp > first + 4096).or(Some(bp));
            }
            None => {}
        }
    }
    fallback
}

/// Finds the caller of generated or hand-written code, or of code that was built without tables.
fn guess(
    scene: &mut Scene,
    site: Site,
    state: &mut State,
    is_interrupted: bool,
) -> Result<(), Outcome> {
    const REACH_WORDS: u64 = 512;
    let (is_generated, bp) = (scene.code.get(site).0.elf().is_none(), state.get(BP));
    let mut by_frame_pointer = *state;
    let has_frame = by_frame_pointer.follow_frame_pointer(scene.memory).is_some();
    let is_caller = |scene: &mut Scene, slot, least| {
        scene
            .memory
            .word(slot)
            .and_then(|word| caller_at(scene, word, site))
            .is_some_and(|it| it >= least)
    };
    let slot =
        if !is_generated && is_interrupted && is_caller(scene, state.sp(), Likelihood::Possible) {
            Some(state.sp())
        } else if has_frame
            && (is_generated
                || is_caller(scene, by_frame_pointer.sp() - 8, Likelihood::AfterTailCall))
        {
            *state = by_frame_pointer;
            return Ok(());
        } else if is_generated {
            None
        } else {
            let mut slots = (0..REACH_WORDS).map(|index| state.sp().wrapping_add(8 * index));
            slots.find(|&slot| is_caller(scene, slot, Likelihood::Likely))
        };
    slot.and_then(|slot| state.return_through(slot, bp, scene.memory)).ok_or(Outcome::Cut)
}
