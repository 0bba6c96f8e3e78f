//! gprof's `gmon.out`: a histogram of addresses and a count for each call arc.
//!
//! The layout is glibc's `sys/gmon_out.h`. The file has no names, and does not say what a call
//! cost: as in gprof, a function's time is shared among its callers by their number of calls.

use std::collections::BTreeMap;

use petgraph::graph::DiGraph;

use super::elf::{self, Binary, Words};
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

const HEADER_SIZE: usize = 20;
/// Histograms measure code in units of this many bytes.
const UNIT: u64 = 2;

pub(super) fn recognises(head: &[u8]) -> bool {
    matches!(
        head,
        [b'g', b'm', b'o', b'n', 1, 0, 0, 0, ..] | [b'g', b'm', b'o', b'n', 0, 0, 0, 1, ..]
    )
}

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("gprof");
    let Some(binary) = elf::load(options, &mut builder, ("", &[]), true) else {
        return Err(OpenError::new(
            "gmon.out holds addresses and no names, so it needs its program",
        )
        .remedy("Give the executable with `--binary PATH`, or drop both files on the page."));
    };
    if binary.symbols().is_empty() {
        return Err(OpenError::new("the program has no symbols")
            .remedy("Give the executable as it was before it was stripped."));
    }
    let bytes = input.rest()?;
    let mut counts = Counts::default();
    let mut file = Cursor { bytes: &bytes, offset: HEADER_SIZE, address: binary.words };
    while let Some(tag) = file.number(1) {
        let whole = match tag {
            0 => counts.read_histogram(&mut file, &binary),
            1 => counts.read_arc(&mut file, &binary),
            2 => file.skip_basic_blocks(),
            _ => {
                let cause = format!("{tag} is no kind of record");
                return Err(
                    OpenError::at_offset(file.offset as u64 - 1, cause).remedy(OTHER_PROGRAM)
                );
            }
        };
        if whole.is_none() {
            input.cut_short();
            break;
        }
    }
    if counts.strays > 0 {
        builder.warn(
            "Some calls go to no function's start, so the names may be wrong.",
            OTHER_PROGRAM,
        );
    }
    let library = builder.library("program", &[]);
    counts.build(&mut builder, &binary, library);
    let mut profile = builder.finish();
    binary.attach_code(&mut profile, library);
    Ok(profile)
}

const OTHER_PROGRAM: &str = "Check that the executable is the one that wrote this gmon.out.";

struct Cursor<'a> {
    bytes: &'a [u8],
    offset: usize,
    address: Words,
}

impl<'a> Cursor<'a> {
    /// Fewer bytes if the file ends sooner.
    fn take(&mut self, length: u64) -> &'a [u8] {
        let rest = self.bytes.get(self.offset..).unwrap_or_default();
        let taken = &rest[..length.min(rest.len() as u64) as usize];
        self.offset += taken.len();
        taken
    }

    fn number(&mut self, size: usize) -> Option<u64> {
        Words { size, ..self.address }.split(self.take(size as u64)).next()
    }

    fn address(&mut self) -> Option<u64> {
        self.number(self.address.size)
    }

    fn skip_basic_blocks(&mut self) -> Option<()> {
        let length = self.number(4)? * 2 * self.address.size as u64;
        (self.take(length).len() as u64 == length).then_some(())
    }
}

/// Functions are indices into the binary's symbols.
#[derive(Default)]
struct Counts {
    /// Samples by function and address.
    samples: BTreeMap<(usize, u64), f64>,
    /// Calls by caller, callee and the call's address.
    arcs: BTreeMap<(usize, usize, u64), u64>,
    samples_a_second: u64,
    strays: u64,
}

/// As in gprof, a function reaches to the next symbol.
fn function_at(binary: &Binary, address: u64) -> Option<usize> {
    binary.symbols().partition_point(|symbol| symbol.start <= address).checked_sub(1)
}

impl Counts {
    fn read_histogram(&mut self, file: &mut Cursor, binary: &Binary) -> Option<()> {
        const DIMENSION_SIZE: u64 = 16;
        let (low, high) = (file.address()? / UNIT, file.address()? / UNIT);
        let bins = file.number(4)?;
        self.samples_a_second = file.number(4)?;
        file.take(DIMENSION_SIZE);
        let bytes = file.take(bins * 2);
        let scale = high.saturating_sub(low) as f64 / bins as f64;
        let edge = |bin: usize| low.saturating_add((scale * bin as f64) as u64);
        let symbols = binary.symbols();
        for (bin, count) in (Words { size: 2, ..file.address }).split(bytes).enumerate() {
            let mut from = edge(bin);
            let end = edge(bin + 1).max(from.saturating_add(1));
            let per_unit = count as f64 / (end - from) as f64;
            // A bin that covers two functions is shared between them.
            while count > 0 && from < end {
                let after = symbols.partition_point(|symbol| symbol.start / UNIT <= from);
                let to = symbols.get(after).map_or(end, |next| end.min(next.start / UNIT));
                let function = after.saturating_sub(1);
                let address = from.saturating_mul(UNIT).max(symbols[function].start);
                *self.samples.entry((function, address)).or_default() +=
                    per_unit * (to - from) as f64;
                from = to;
            }
        }
        (bytes.len() as u64 == bins * 2).then_some(())
    }

    fn read_arc(&mut self, file: &mut Cursor, binary: &Binary) -> Option<()> {
        /// `mcount` is called at the end of a function's prologue, which is never this long.
        const LONGEST_PROLOGUE: u64 = 256;
        let (from, to, count) = (file.address()?, file.address()?, file.number(4)?);
        let entry = binary.symbol_at(to).filter(|symbol| to - symbol.start < LONGEST_PROLOGUE);
        self.strays += u64::from(entry.is_none());
        if let (Some(caller), Some(callee)) = (function_at(binary, from), function_at(binary, to)) {
            *self.arcs.entry((caller, callee, from)).or_default() += count;
        }
        Some(())
    }

    /// For each function, its cycle (or itself alone), and the samples that one call into that
    /// cycle from outside is taken to cost.
    fn samples_per_call(&self, functions: usize) -> Vec<(usize, f64)> {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<_> = (0..functions).map(|_| graph.add_node(())).collect();
        graph.extend_with_edges(self.arcs.keys().map(|&(from, to, _)| (nodes[from], nodes[to])));
        // Callees come before their callers.
        let cycles = petgraph::algo::kosaraju_scc(&graph);
        let mut cycle_of = vec![0; functions];
        for (cycle, members) in cycles.iter().enumerate() {
            members.iter().for_each(|member| cycle_of[member.index()] = cycle);
        }
        let (mut totals, mut calls) = (vec![0.0; cycles.len()], vec![0.0; cycles.len()]);
        self.samples
            .iter()
            .for_each(|(&(function, _), samples)| totals[cycle_of[function]] += samples);
        let mut between: Vec<_> = (self.arcs.iter())
            .map(|(&(caller, callee, _), &count)| {
                (cycle_of[caller], cycle_of[callee], count as f64)
            })
            .filter(|&(caller, callee, count)| caller != callee && count > 0.0)
            .collect();
        between.sort_by_key(|&(caller, ..)| caller);
        between.iter().for_each(|&(_, callee, count)| calls[callee] += count);
        for (caller, callee, count) in between {
            totals[caller] += totals[callee] * count / calls[callee];
        }
        cycle_of.into_iter().map(|cycle| (cycle, totals[cycle] / calls[cycle].max(1.0))).collect()
    }

    fn build(&self, builder: &mut ProfileBuilder, binary: &Binary, library: LibraryId) {
        let period = 1e9 / self.samples_a_second.max(1) as f64;
        (builder.meta.mode, builder.meta.interval) = (Some(Mode::Cpu), period as u64);
        builder.metric("time", Unit::Nanoseconds);
        builder.metric(SAMPLES, Unit::Samples);
        builder.warn_of(
            WarningKind::Estimated,
            "gprof measures no time in libraries, and takes every call of a function to cost the \
             same: self times and call counts are measured, totals are estimates.",
            "Run the program under `stackglass record` for measured totals.",
        );
        let thread = builder.thread(0, 0, "", "");
        let function = |builder: &mut ProfileBuilder, index: usize| {
            let symbol = &binary.symbols()[index];
            let name = builder.string(&elf::demangle(&symbol.name));
            let file = binary.place(builder, symbol.start).file;
            builder.function(Function { library: Some(library), file, ..Function::named(name) })
        };
        let mut edges = Edges { counts_calls: true, ..Edges::default() };
        let samples = Vec::from_iter(&self.samples);
        for rows in samples.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let mut sum = 0.0;
            for &(&(_, address), samples) in rows {
                // Rows hold whole numbers. Rounding the running sum keeps their total right.
                let step =
                    |scale: f64| (((sum + samples) * scale).round() - (sum * scale).round()) as i64;
                edges.places.push(binary.place(builder, address), &[step(period), step(1.0)]);
                sum += samples;
            }
            let function = function(builder, rows[0].0.0);
            edges.own.push(OwnBlock { function, thread, places: edges.places.end_block() });
            edges.own_costs.push(&[sum * period, sum]);
        }
        let per_call = self.samples_per_call(binary.symbols().len());
        for (&(caller, callee, from), &count) in &self.arcs {
            let inside_a_cycle = per_call[caller].0 == per_call[callee].0;
            let samples = if inside_a_cycle { 0.0 } else { per_call[callee].1 * count as f64 };
            // The file rounds a call's address down, so it tells the caller but not the line.
            let site = Place { file: binary.place(builder, from).file, ..Place::default() };
            let (caller, callee) = (function(builder, caller), function(builder, callee));
            edges.calls.push(Call {
                caller,
                callee,
                thread,
                site,
                count,
                nested: false,
                enters_recursion: false,
            });
            edges.call_costs.push(&[samples * period, samples]);
        }
        builder.edges = Some(edges);
    }
}
