//! The stacks that eBPF tools count in the kernel and print at their end: a frame on each line,
//! innermost first, and then a number. They have no times.

pub(super) mod bcc;
pub(super) mod bpftrace;

use super::{elf, frames, text};
use crate::model::*;

/// From `[ADDRESS] SYMBOL[+OFFSET] [(OBJECT)]`, where the symbol may be an address.
fn frame(builder: &mut ProfileBuilder, line: &str, in_kernel: bool) -> LocationId {
    let is_hex = |digits: &str| text::hex(digits.as_bytes()).is_some();
    let is_address =
        |word: &str| word.len() >= 6 && is_hex(word) && word.contains(char::is_numeric);
    let line = line.trim();
    let line = line
        .split_once(' ')
        .filter(|(word, _)| is_address(word))
        .map_or(line, |(_, rest)| rest.trim_start());
    // Some versions of bcc print Python's notation for bytes.
    let line = line.strip_prefix("b'").and_then(|line| line.strip_suffix('\'')).unwrap_or(line);
    let object = line.strip_suffix(')').and_then(|line| line.rsplit_once(" ("));
    let (symbol, object) =
        object.filter(|(_, object)| object.starts_with(['/', '['])).unwrap_or((line, ""));
    let symbol = match symbol.rsplit_once('+') {
        Some((name, offset)) if is_hex(offset.trim_start_matches("0x")) => name,
        _ => symbol,
    };
    let name = frames::without_tier(symbol);
    let kind = match symbol.strip_prefix("0x").is_some_and(is_hex) {
        _ if in_kernel => FunctionKind::Kernel,
        true => FunctionKind::Unnamed,
        false => frames::kind_of(&name),
    };
    let library = match object {
        _ if in_kernel => Some(builder.library(KERNEL, &[])),
        "" | "[unknown]" => None,
        path => Some(builder.library(path, &[])),
    };
    let function =
        Function { library, kind, ..Function::named(builder.string(&elf::demangle(&name))) };
    let function = builder.function(function);
    builder.location(Location::of(function))
}

/// Whether `line` is a frame by which the kernel is entered, or starts a thread. It and every frame
/// inside it are the kernel's.
fn enters_kernel(line: &str) -> bool {
    const ENTRIES: [&str; 8] = [
        "entry_SYSCALL",
        "asm_exc_",
        "asm_sysvec_",
        "asm_common_interrupt",
        "ret_from_fork",
        "secondary_startup_64",
        "common_startup_64",
        "el0t_64_",
    ];
    line.split_whitespace().take(2).any(|word| {
        let word = word.trim_start_matches("b'");
        let digits = word.trim_start_matches("0x");
        ENTRIES.iter().any(|entry| word.starts_with(entry))
            || digits.len() == 16 && digits.starts_with("ffff")
    })
}

/// `lines` are innermost first. `in_kernel` says that all of them are known to be the kernel's.
fn stack(
    builder: &mut ProfileBuilder,
    lines: &[String],
    mut in_kernel: bool,
) -> Result<StackId, super::OpenError> {
    if lines.len() > MAX_DEPTH {
        return Err(super::OpenError::too_deep());
    }
    let mut stack = None;
    for line in lines.iter().rev() {
        in_kernel |= enters_kernel(line);
        let frame = frame(builder, line, in_kernel);
        stack = Some(builder.stack(stack, frame));
    }
    Ok(stack.unwrap_or_else(|| {
        let frame = frames::named(builder, NO_STACK);
        builder.stack(None, frame)
    }))
}
