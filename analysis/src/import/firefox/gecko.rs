//! The Gecko format, which Firefox itself and `perf script report gecko` write. Its tables have
//! rows, and a frame is one string.

use super::file::{Lib, Rows, Schema, Thread};
use super::{Reader, text};
use crate::import::binaries::Address;
use crate::import::json::values::{Index, Text};
use crate::import::{OpenError, frames};
use crate::model::{Function, FunctionKind, LocationId};

/// Gives the samples and the stacks the columns of the processed format.
pub(super) fn to_columns(thread: &mut Thread) {
    let (samples, stacks) = (&mut thread.samples, &mut thread.stack_table);
    if !samples.schema.is_empty() {
        let rows = std::mem::take(&mut samples.data);
        let numbers = |name| column(&samples.schema, &rows, name);
        samples.stack = numbers("stack").map(Index::from).collect();
        samples.time = Some(numbers("time").collect());
        if samples.schema.contains_key("threadCPUDelta") {
            let known = |delta: f64| (!delta.is_nan()).then_some(delta);
            samples.cpu = Some(numbers("threadCPUDelta").map(known).collect());
        }
    }
    if !stacks.schema.is_empty() {
        let rows = std::mem::take(&mut stacks.data);
        stacks.frame = column(&stacks.schema, &rows, "frame").map(Index::from).collect();
        stacks.prefix = column(&stacks.schema, &rows, "prefix").map(Index::from).collect();
    }
}

fn column<'a>(schema: &Schema, rows: &'a Rows, name: &str) -> impl Iterator<Item = f64> + use<'a> {
    let at = schema.get(name).copied();
    rows.iter().map(move |row| at.and_then(|at| row.get(at)).map_or(f64::NAN, |cell| cell.0))
}

impl Reader<'_, '_> {
    /// The locations of each frame. `libs` are in address order.
    pub(super) fn gecko_frames(
        &mut self,
        thread: &Thread,
        libs: &[Lib],
    ) -> Result<Vec<Vec<LocationId>>, OpenError> {
        let (table, strings): (_, &[Text]) = (&thread.frame_table, &thread.string_array);
        let labels = column(&table.schema, &table.data, "location");
        let rows = labels.zip(column(&table.schema, &table.data, "line"));
        rows.map(|(label, line)| {
            let label = self.string(strings, label.into())?;
            Ok(self.gecko_frame(label, Index::from(line).line(), libs))
        })
        .collect()
    }

    /// `label` is `0xADDRESS`, `NAME (in LIBRARY)`, `NAME (URL:LINE:COLUMN)` or a name.
    fn gecko_frame(&mut self, label: &str, line: u32, libs: &[Lib]) -> Vec<LocationId> {
        if let Some(address) =
            label.strip_prefix("0x").and_then(|digits| text::hex(digits.as_bytes()))
        {
            let below = libs[..libs.partition_point(|lib| lib.start <= Some(address))].last();
            let Some(lib) = below.filter(|lib| Some(address) < lib.end) else {
                return vec![self.builder.frame(label, FunctionKind::Unnamed)];
            };
            let offset =
                address.wrapping_sub(lib.start.unwrap_or(0)).wrapping_add(lib.offset.unwrap_or(0));
            let library = self.library(lib);
            return self.binaries.locations(
                &mut self.builder,
                self.options,
                library,
                Address::FileOffset(offset),
            );
        }
        let builder = &mut self.builder;
        let function = match split_label(label) {
            Some((name, place)) if place.starts_with("in ") => {
                let library = Some(builder.library(&place[3..], &[]));
                Function { library, ..frames::in_source(builder, name, "") }
            }
            Some((name, place)) if place.contains(':') => {
                let (place, last) = split_number(place);
                let (url, first) = split_number(place);
                Function {
                    line: first.or(last).unwrap_or(0),
                    ..frames::in_source(builder, name, url)
                }
            }
            _ => frames::in_source(builder, label, ""),
        };
        let location =
            frames::at_line(builder, function, if function.file.is_some() { line } else { 0 });
        vec![builder.location(location)]
    }
}

/// The name, and what is in the last parentheses. A URL may hold parentheses of its own, and an
/// offset or a script's id may follow.
fn split_label(label: &str) -> Option<(&str, &str)> {
    let (text, after) = label.rsplit_once(')')?;
    let mut depth = 0;
    let open = text.rfind(|letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth < 0
    });
    let is_last = after.bytes().all(|byte| byte.is_ascii_digit() || b" +[]".contains(&byte));
    let balanced = open.and_then(|open| Some((text[..open].strip_suffix(' ')?, &text[open + 1..])));
    balanced.or_else(|| text.split_once(" (")).filter(|_| is_last)
}

fn split_number(text: &str) -> (&str, Option<u32>) {
    let parts = text
        .rsplit_once(':')
        .and_then(|(before, number)| Some((before, Some(number.parse().ok()?))));
    parts.unwrap_or((text, None))
}
