//! A function's machine code, with the cost, source line and jumps of each instruction.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter};
use serde::{Deserialize, Serialize};

use super::Cost;
use super::places::{CostsByPlace, Scope};
use crate::model::{Architecture, CodeBlock, FunctionId, Place, Profile};
use crate::select::Selection;

/// Arrows that would need more lanes are left out. The instruction still names its target.
const MOST_LANES: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assembly {
    /// In address order. Without code, only the addresses that have a cost.
    pub instructions: Vec<Instruction>,
    pub arrows: Vec<Arrow>,
    pub has_code: bool,
    /// Counted addresses fall inside instructions, so the code is of another build.
    pub other_build: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instruction {
    pub address: u64,
    /// In Intel's syntax.
    pub mnemonic: String,
    pub operands: String,
    pub cost: Cost,
    /// The path and line that it was compiled from.
    pub source: Option<(String, u32)>,
    /// The function that was inlined here, as `name file:line`, where a sample shows it.
    pub inlined: Option<String>,
}

/// A jump between two of the listed instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Arrow {
    /// Indices of instructions.
    pub from: usize,
    pub to: usize,
    /// Counted from the code outwards. Arrows of one lane overlap only if they have one target.
    pub lane: usize,
}

pub(super) fn list(
    selection: &Selection,
    function: FunctionId,
    metrics: &[usize],
) -> Option<Assembly> {
    let profile = selection.profile();
    let addresses =
        CostsByPlace::new(selection, Scope::Code(function), metrics.into(), |place| place.address);
    let addresses: Vec<_> = addresses.found.into_keys().filter(|&address| address != 0).collect();
    let library = profile.functions[function].library.map(|library| &profile.libraries[library]);
    // Any bytes would decode as x86-64, so code for another processor is listed by address alone.
    let library = library.filter(|library| library.architecture == Architecture::X86_64);
    let code = library.map_or(&[][..], |library| &library.code);
    let blocks: BTreeSet<_> =
        addresses.iter().filter_map(|&address| block_at(code, address)).collect();
    let mut decoded: Vec<_> = blocks.into_iter().flat_map(|block| decode(&code[block])).collect();
    let has_code = !decoded.is_empty();
    let bare = addresses.iter().filter(|&&address| block_at(code, address).is_none());
    decoded.extend(bare.map(|&address| Decoded { address, ..Decoded::default() }));
    decoded.sort_by_key(|instruction| instruction.address);
    decoded.dedup_by_key(|instruction| instruction.address);

    // A caller's address, or a histogram's, may lie anywhere inside its instruction.
    let index = |address| {
        decoded.partition_point(|instruction| instruction.address <= address).checked_sub(1)
    };
    let starts = |address| index(address).filter(|&index| decoded[index].address == address);
    let mut places = CostsByPlace::new(selection, Scope::Code(function), metrics.into(), |place| {
        index(place.address)
    });
    let jumps =
        decoded.iter().enumerate().filter_map(|(from, jump)| Some((from, starts(jump.target?)?)));
    let arrows = lay_out(jumps.collect());
    let counted = profile.edges.is_some() && selection.samples().is_none();
    let astray = addresses.iter().filter(|&&address| starts(address).is_none()).count();
    let instructions = decoded.iter().enumerate().map(|(index, decoded)| {
        let place_cost = places.found.get(&Some(index));
        let known = [place_cost.and_then(|place_cost| place_cost.place), decoded.place];
        Instruction {
            address: decoded.address,
            mnemonic: decoded.mnemonic.clone(),
            operands: decoded.operands.clone(),
            source: known.into_iter().flatten().find_map(|place| source(profile, place)),
            inlined: place_cost
                .and_then(|place_cost| place_cost.inlined)
                .map(|(function, place)| origin(profile, function, place)),
            cost: places.take(&Some(index)),
        }
    });
    // A jump past a `lock` prefix lands inside an instruction, so a few prove nothing.
    let other_build = counted && astray * 8 > addresses.len();
    (!addresses.is_empty()).then(|| Assembly {
        instructions: instructions.collect(),
        arrows,
        has_code,
        other_build,
    })
}

fn source(profile: &Profile, place: Place) -> Option<(String, u32)> {
    place.file.filter(|_| place.line != 0).map(|file| (profile.file_path(file).into(), place.line))
}

fn origin(profile: &Profile, function: FunctionId, place: Place) -> String {
    let name = crate::words::short_name(profile.name(function), 60);
    match source(profile, place) {
        Some((path, line)) => format!("{name} {}:{line}", crate::model::base_name(&path)),
        None => name.into(),
    }
}

pub(super) fn block_at(code: &[CodeBlock], address: u64) -> Option<usize> {
    let index = code.partition_point(|block| block.address <= address).checked_sub(1)?;
    (address.checked_sub(code[index].address)? < code[index].bytes.len() as u64).then_some(index)
}

#[derive(Default)]
struct Decoded {
    address: u64,
    mnemonic: String,
    operands: String,
    /// Of a direct jump.
    target: Option<u64>,
    place: Option<Place>,
}

fn decode(block: &CodeBlock) -> impl Iterator<Item = Decoded> {
    let mut formatter = IntelFormatter::new();
    let style = formatter.options_mut();
    style.set_hex_prefix("0x");
    style.set_hex_suffix("");
    style.set_uppercase_hex(false);
    style.set_branch_leading_zeros(false);
    style.set_show_branch_size(false);
    style.set_space_after_operand_separator(true);
    let decoder = Decoder::with_ip(64, &block.bytes, block.address, DecoderOptions::NONE);
    decoder.into_iter().map(move |instruction| {
        let (mut mnemonic, mut operands) = (String::new(), String::new());
        formatter.format_mnemonic(&instruction, &mut mnemonic);
        formatter.format_all_operands(&instruction, &mut operands);
        let jumps = matches!(
            instruction.flow_control(),
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
        );
        let rows = block.lines.partition_point(|row| row.address <= instruction.ip());
        Decoded {
            address: instruction.ip(),
            mnemonic,
            operands,
            target: jumps.then(|| instruction.near_branch_target()),
            place: block.lines[..rows].last().copied(),
        }
    })
}

/// The shortest jumps get the innermost lanes, so that loops nest as they do in the code.
fn lay_out(mut jumps: Vec<(usize, usize)>) -> Vec<Arrow> {
    jumps.sort_by_key(|&(from, to)| from.abs_diff(to));
    let rows = jumps.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap_or(0);
    let mut targets = vec![vec![None; rows]; MOST_LANES];
    let placed = jumps.into_iter().filter_map(|(from, to)| {
        let span = from.min(to)..=from.max(to);
        let is_free = |lane: &Vec<Option<usize>>| {
            lane[span.clone()].iter().all(|taken| taken.is_none_or(|other| other == to))
        };
        let lane = targets.iter().position(is_free)?;
        targets[lane][span].fill(Some(to));
        Some(Arrow { from, to, lane })
    });
    placed.collect()
}
