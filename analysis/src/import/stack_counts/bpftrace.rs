//! A map of bpftrace whose key holds `kstack` or `ustack`: `@NAME[KEY, …]: VALUE`.
//!
//! Each map is a metric. The text does not say whether it counts or adds up, so it has no unit.
//! The parts of a key that are no stacks, such as `comm`, name the thread.

use indexmap::IndexMap;

use super::enters_kernel;
use crate::import::text::{self, Skipped};
use crate::import::{Input, OpenError, OpenOptions};
use crate::model::*;

/// Each map is a column in every row.
const MOST_MAPS: usize = 64;

/// An entry with an empty stack has one line, so the evidence may be some entries further on.
pub(in crate::import) fn recognises(head: &[u8]) -> bool {
    if !head.starts_with(b"@") {
        return false;
    }
    let mut entry = None::<Entry>;
    for line in text::lines(&head[..head.len().min(1 << 16)]).filter(|line| !line.is_empty()) {
        let line = text::lossy(line);
        match Entry::read(&mut entry, &line) {
            Step::Ended(entry, _) if !entry.stacks.is_empty() => return true,
            Step::Other => return false,
            _ => {}
        }
    }
    false
}

pub(in crate::import) fn import(
    input: &mut Input,
    _: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("bpftrace");
    let (mut open, mut skipped) = (None, Skipped::default());
    // Whether each map has stacks, and its rows.
    let mut maps = IndexMap::<String, (bool, Vec<_>)>::new();
    while let Some(line) = input.next_line()? {
        match Entry::read(&mut open, &text::lossy(line.text)) {
            Step::Ended(mut entry, value) => {
                let (has_stacks, rows) = maps.entry(entry.map).or_default();
                *has_stacks |= !entry.stacks.is_empty();
                // The kernel's stack is the inner one, wherever the key has it.
                entry.stacks.sort_by_key(|lines| !lines.iter().any(|line| enters_kernel(line)));
                let stack = super::stack(&mut builder, &entry.stacks.concat(), false)?;
                rows.push((stack, entry.keys.join(", "), value));
            }
            // A map without a key, such as `@total: 3`.
            Step::Other if line.text.starts_with(b"@") && !line.text.contains(&b'[') => {}
            Step::Other => skipped.add(line.number),
            Step::Continued => {}
        }
    }
    if open.is_some() {
        input.cut_short();
    }
    maps.retain(|_, (has_stacks, _)| *has_stacks);
    if maps.len() > MOST_MAPS {
        return Err(OpenError::new(format!("there are more than {MOST_MAPS} maps of stacks")));
    }
    for (name, (_, rows)) in maps {
        let metric = builder.metric(if name.is_empty() { "count" } else { &name }, Unit::Count);
        let mut costs = vec![0.0; metric + 1];
        for (stack, keys, value) in rows {
            let thread = builder.thread(0, 0, &keys, "");
            costs[metric] = value;
            builder.sample(stack, thread, None, &costs);
        }
    }
    skipped.refuse_an_excerpt(builder.samples.stack.len())?;
    skipped.report(&mut builder, "part of a map's entry");
    Ok(builder.finish())
}

#[derive(Default)]
struct Entry {
    map: String,
    keys: Vec<String>,
    /// The lines of each stack, innermost first.
    stacks: Vec<Vec<String>>,
    /// The last line was a frame.
    in_stack: bool,
}

enum Step {
    Continued,
    Ended(Entry, f64),
    Other,
}

impl Entry {
    /// Adds a line to the entry that is `open`, or begins one.
    fn read(open: &mut Option<Self>, line: &str) -> Step {
        let line = line.trim_end();
        if line.is_empty() {
            return Step::Continued;
        }
        let start = line.strip_prefix('@').and_then(|line| line.split_once('['));
        let start =
            start.filter(|(map, _)| map.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'));
        let (mut entry, keys) = match (start, open.take()) {
            (Some((map, keys)), _) => (Self { map: map.into(), ..Self::default() }, keys),
            (None, Some(entry)) if line.starts_with([',', ']']) => (entry, line),
            (None, Some(mut entry)) => {
                if !std::mem::replace(&mut entry.in_stack, true) {
                    entry.stacks.push(Vec::new());
                }
                if let Some(lines) = entry.stacks.last_mut() {
                    lines.push(line.into());
                }
                *open = Some(entry);
                return Step::Continued;
            }
            (None, None) => return Step::Other,
        };
        let (keys, value) =
            keys.rsplit_once("]:").map_or((keys, None), |(keys, value)| (keys, Some(value)));
        entry
            .keys
            .extend(keys.split(',').map(str::trim).filter(|key| !key.is_empty()).map(Into::into));
        entry.in_stack = false;
        match value.map(|value| value.trim().parse::<i64>()) {
            Some(Ok(value)) => Step::Ended(entry, value as f64),
            None if keys.is_empty() || keys.ends_with(',') => {
                *open = Some(entry);
                Step::Continued
            }
            // A histogram, a string, or no map at all.
            _ => Step::Other,
        }
    }
}
