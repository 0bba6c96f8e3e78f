//! The heap dumps of jemalloc and gperftools: stacks of addresses with their blocks and bytes, then
//! the process's mappings. Go's text form of a heap profile is the same, with names in comments.
//!
//! jemalloc's manual has its layout under "Heap profile format".

use crate::import::error::quote;
use crate::import::gperftools::Names;
use crate::import::{Input, OpenError, OpenOptions, frames, text};
use crate::model::*;

const JEMALLOC: &str = "heap_v2/";
const GPERFTOOLS: &str = "heap profile:";

pub(in crate::import) fn is_of_jemalloc(data: &[u8]) -> bool {
    let mut lines = text::lines(data).filter(|line| !line.is_empty());
    data.starts_with(JEMALLOC.as_bytes())
        && lines.nth(1).is_some_and(|line| line.trim_ascii().starts_with(b"t*:"))
}

pub(in crate::import) fn is_of_gperftools(data: &[u8]) -> bool {
    let counts = data.strip_prefix(GPERFTOOLS.as_bytes()).and_then(|rest| text::lines(rest).next());
    counts.is_some_and(|line| Counts::parse(&text::lossy(line)).is_some())
}

/// Blocks and bytes, of what is in use and of all that was allocated.
#[derive(Clone, Copy, Default)]
struct Counts([(u64, u64); 2]);

impl Counts {
    /// `7: 706421 [508: 136690237]`, and whatever follows.
    fn parse(line: &str) -> Option<Self> {
        let pair = |text: &str| {
            let (blocks, bytes) = text.split_once(':')?;
            Some((blocks.trim().parse().ok()?, bytes.trim().parse().ok()?))
        };
        let (in_use, rest) = line.split_once('[')?;
        Some(Self([pair(in_use)?, pair(rest.split_once(']')?.0)?]))
    }

    /// The blocks and bytes that the samples stand for, if one byte in `interval` was sampled. Both
    /// tools go by a stack's mean size, and jemalloc adjusts its figures so that this is unbiased.
    fn scaled(self, interval: u64) -> [(f64, f64); 2] {
        self.0.map(|(blocks, bytes)| {
            let (blocks, bytes) = (blocks as f64, bytes as f64);
            let chance = match interval {
                _ if blocks == 0.0 || bytes == 0.0 => 1.0,
                0 | 1 => 1.0,
                _ => -(-bytes / blocks / interval as f64).exp_m1(),
            };
            ((blocks / chance).round(), (bytes / chance).round())
        })
    }
}

#[derive(Default)]
struct Entry {
    /// Return addresses, innermost first.
    addresses: Vec<u64>,
    counts: Counts,
    /// Go's, innermost first.
    named: Vec<LocationId>,
}

pub(in crate::import) fn import(
    input: &mut Input,
    options: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    let header =
        input.next_line()?.map(|line| text::lossy(line.text).into_owned()).unwrap_or_default();
    let is_jemalloc = header.starts_with(JEMALLOC);
    let mut builder = super::builder(if is_jemalloc { "jemalloc" } else { "gperftools" }, &[]);
    let interval = interval(&header);
    let entries = read_entries(input, &mut builder)?;
    // jemalloc counts what was freed only with `prof_accum`, and tcmalloc's sampler repeats what is in use.
    let is_cumulative = match entries.iter().any(|entry| entry.counts.0[1].0 > 0) {
        true if header.contains("heap_v2") && !is_jemalloc => {
            entries.iter().any(|entry| entry.counts.0[0] != entry.counts.0[1])
        }
        has_any => has_any,
    };
    let is_growth = header.contains("@ growth");
    builder.metric(if is_growth { "growth" } else { HeapMetric::Live.name() }, Unit::Bytes);
    builder.metric("blocks", Unit::Count);
    if is_cumulative && !is_growth {
        builder.metrics.extend([HeapMetric::Allocated.metric(), HeapMetric::Allocations.metric()]);
    }
    if interval > 1 {
        let interval = crate::words::amount(interval as f64, Unit::Bytes);
        builder.warn_of(
            WarningKind::Estimated,
            format!("The figures are estimated from a sample in every {interval} allocated."),
            "",
        );
    }
    let mut names = Names::read(input, &mut builder, options)?;
    let title = builder.meta.title.clone();
    let thread = builder.thread(0, 0, "", &title);
    for Entry { addresses, counts, named } in entries {
        let mut stack = None;
        for &location in named.iter().rev() {
            stack = Some(builder.stack(stack, location));
        }
        // A return address can be the first of the next line, or of the next function.
        for address in addresses.iter().rev().filter(|_| named.is_empty()) {
            for &location in names.locations(&mut builder, address.saturating_sub(1)) {
                stack = Some(builder.stack(stack, location));
            }
        }
        let stack = stack.unwrap_or_else(|| super::no_stack(&mut builder));
        let [(blocks, live), (allocations, allocated)] = counts.scaled(interval);
        let metrics = builder.metrics.len();
        builder.sample(stack, thread, None, &[live, blocks, allocated, allocations][..metrics]);
    }
    let mut profile = super::finish(builder);
    names.attach_code(&mut profile);
    Ok(profile)
}

/// The mean bytes between samples, or 0 if every allocation counts. `heap/N` states twice that.
fn interval(header: &str) -> u64 {
    let Some((kind, stated)) = header.trim().rsplit_once('/') else { return 0 };
    let stated = stated.parse().unwrap_or(0);
    if kind.ends_with("_v2") { stated } else { stated / 2 }
}

/// Reads up to the mappings.
fn read_entries(input: &mut Input, builder: &mut ProfileBuilder) -> Result<Vec<Entry>, OpenError> {
    let (mut entries, mut is_go) = (Vec::<Entry>::new(), false);
    while let Some(line) = input.next_line()? {
        let content = text::lossy(line.text);
        let content = content.trim();
        if content.starts_with("MAPPED_LIBRARIES") || content.starts_with("--- Memory map") {
            return Ok(entries);
        }
        if !line.ended {
            break;
        }
        let fault = || line.error(format!("{} is damaged", quote(content)));
        if let Some(comment) = content.strip_prefix('#') {
            is_go = true;
            if let Some((entry, frame)) = entries.last_mut().zip(go_frame(comment, builder)) {
                entry.named.push(frame);
            }
        } else if let Some(counts) = content.strip_prefix("t*:") {
            // The first such line is the header's total.
            if let Some(entry) = entries.last_mut() {
                entry.counts = Counts::parse(counts).ok_or_else(fault)?;
            }
        } else if let Some((counts, addresses)) =
            content.split_once('@').filter(|_| !content.starts_with('t'))
        {
            let address = |word: &str| text::hex(word.trim_start_matches("0x").as_bytes());
            let addresses: Option<Vec<_>> =
                addresses.split_ascii_whitespace().map(address).collect();
            let counts =
                if counts.is_empty() { Some(Counts::default()) } else { Counts::parse(counts) };
            let (addresses, counts) = addresses.zip(counts).ok_or_else(fault)?;
            if addresses.len() > MAX_DEPTH {
                return Err(OpenError::too_deep().on_line(line.number));
            }
            entries.push(Entry { addresses, counts, named: Vec::new() });
        }
    }
    if !is_go {
        input.cut_short();
    }
    Ok(entries)
}

/// `0x4a1f2e main.load+0x2e /src/app.go:12`, with tabs between.
fn go_frame(comment: &str, builder: &mut ProfileBuilder) -> Option<LocationId> {
    let mut fields = comment.split('\t').map(str::trim).filter(|field| !field.is_empty());
    fields.next().filter(|address| address.starts_with("0x"))?;
    let (name, _) = fields.next()?.rsplit_once("+0x")?;
    let (path, line) = fields.next()?.rsplit_once(':')?;
    let function = frames::in_source(builder, name, path);
    let location = frames::at_line(builder, function, line.parse().ok()?);
    Some(builder.location(location))
}
