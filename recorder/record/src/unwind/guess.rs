//! Finds callers by the return addresses on the stack, where tables or registers are missing.

use super::library::Elf;
use super::modules::CodeAddress;
use super::{Outcome, UnwindContext};
use crate::arch::unwind::{self as arch, BP, Call, FrameRegisters};

/// Whether the code at `address` begins a process or a thread. That of the loader and of some C
/// libraries has no call frame information to say so.
pub fn is_root(elf: &Elf, address: u64) -> bool {
    const ENTRY_CODE: u64 = 96;
    address.wrapping_sub(elf.entry) < ENTRY_CODE
        || arch::is_thread_exit(elf, address.wrapping_add(1))
}

/// Whether `address` follows a call in code that [`is_root`].
fn is_call_of_root(context: &mut UnwindContext, address: u64) -> bool {
    let site = context.space.site(context.modules, address.wrapping_sub(1));
    let Some((library, at)) = site.map(|site| context.modules.get(site)) else { return false };
    library.elf().is_some_and(|elf| is_root(elf, at) && arch::call_before(elf, at + 1).is_some())
}

/// Whether `address` follows a call that can have led to `callee`, with how sure that is.
fn caller_at(context: &mut UnwindContext, address: u64, callee: CodeAddress) -> Option<Likelihood> {
    /// Without call frame information, a function is taken to be at most this long.
    const LONG_FUNCTION: u64 = 8192;
    let site = context.space.site(context.modules, address.checked_sub(1)?)?;
    let ((library, at), (callee_library, callee_at)) =
        (context.modules.get(site), context.modules.get(callee));
    let Some(elf) = library.elf() else { return Some(Likelihood::Possible) };
    let is_local = std::ptr::eq(library, callee_library);
    Some(match arch::call_before(elf, at + 1)? {
        Call::Indirect => Likelihood::Possible,
        Call::To(target) if elf.stubs.iter().any(|stubs| stubs.contains(&target)) => {
            if is_local {
                Likelihood::Possible
            } else {
                Likelihood::Imported
            }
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
    /// It is a call from another library, through a stub.
    Imported,
    Likely,
}

/// The kernel does not tell a blocked thread's frame pointer. It points just below the first return
/// address above the function's locals.
pub fn frame_pointer(context: &mut UnwindContext, site: CodeAddress, sp: u64) -> Option<u64> {
    /// `alloca` may have put this much more between the two.
    const REACH: u64 = 2 << 20;
    let (library, address) = context.modules.get(site);
    let elf = library.elf()?;
    let first = sp.checked_add(arch::least_frame_size(elf, elf.tables.function_start(address)?))?;
    let mut fallback = None;
    // The calling convention aligns the frame pointer.
    for bp in (first.checked_next_multiple_of(16)?..first.saturating_add(REACH)).step_by(16) {
        let Some(word) = context.memory.word(bp + 8) else { break };
        match caller_at(context, word, site) {
            Some(Likelihood::AfterTailCall) => fallback = fallback.or(Some(bp)),
            Some(Likelihood::Likely) => return Some(bp),
            // Old return addresses lie only in memory that the function has not written yet.
            Some(Likelihood::Possible | Likelihood::Imported) => {
                return fallback.filter(|_| bp > first + 4096).or(Some(bp));
            }
            None => {}
        }
    }
    fallback
}

/// Finds the caller of generated or hand-written code, or of code that was built without tables.
pub fn caller(
    context: &mut UnwindContext,
    site: CodeAddress,
    state: &mut FrameRegisters,
    is_interrupted: bool,
) -> Result<(), Outcome> {
    const REACH_WORDS: u64 = 512;
    /// The function that a root calls has a small frame. From further away, frames would be skipped.
    const REACH_OF_ROOT: u64 = 128;
    let library = context.modules.get(site).0;
    let (is_generated, mut bp) = (library.elf().is_none(), state.get(BP));
    // musl keeps no frame pointer. The register may still hold a caller's, or any other value.
    let is_libc = library.is_of_the_c_library();
    let (sp, mut by_frame_pointer) = (state.sp(), *state);
    let has_frame = by_frame_pointer.follow_frame_pointer(context.memory).is_some();
    let is_caller = |context: &mut UnwindContext, slot, least| {
        context
            .memory
            .word(slot)
            .and_then(|word| caller_at(context, word, site))
            .is_some_and(|it| it >= least)
    };
    // The first likely return address below `end`.
    let search = |context: &mut UnwindContext, end: u64| {
        let slots = (0..REACH_WORDS).map(|index| sp.wrapping_add(8 * index));
        slots.take_while(|&slot| slot < end).find(|&slot| {
            is_caller(context, slot, Likelihood::Imported)
                || slot.wrapping_sub(sp) < REACH_OF_ROOT
                    && context.memory.word(slot).is_some_and(|it| is_call_of_root(context, it))
        })
    };
    let slot = if !is_generated && is_interrupted && is_caller(context, sp, Likelihood::Possible) {
        Some(sp)
    } else if has_frame
        && (is_generated
            || is_caller(context, by_frame_pointer.sp() - 8, Likelihood::AfterTailCall))
    {
        let nearer = is_libc.then(|| search(context, by_frame_pointer.sp() - 8)).flatten();
        if nearer.is_none() {
            *state = by_frame_pointer;
            return Ok(());
        }
        nearer
    } else if is_generated {
        None
    } else {
        // Its return address may be in code that is not known yet, but it leads to another frame.
        let next = by_frame_pointer.get(BP).filter(|_| has_frame);
        let is_chained = |bp: &u64| next.is_some_and(|it| it > *bp && it - bp < 8 * REACH_WORDS);
        bp = bp.filter(|bp| !is_libc || is_chained(bp));
        search(context, u64::MAX)
    };
    slot.and_then(|slot| state.return_through(slot, bp, context.memory)).ok_or(Outcome::Cut)
}
