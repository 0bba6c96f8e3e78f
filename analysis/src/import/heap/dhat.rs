//! The JSON of Valgrind's DHAT and of the Rust crate `dhat`: totals for each stack, and no times.
//!
//! The keys are described at the top of the section on output in Valgrind's `dhat/dh_main.c`.

use serde::Deserialize;

use super::valgrind_frames::Frame;
use crate::import::{Input, OpenError, OpenOptions, json};
use crate::model::*;

pub(in crate::import) const KEYS: &[&str] = &["dhatFileVersion"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    #[serde(rename = "dhatFileVersion")]
    version: u32,
    mode: String,
    cmd: String,
    pid: u32,
    pps: Vec<ProgramPoint>,
    /// The table of frames.
    ftbl: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProgramPoint {
    /// The total bytes and blocks.
    tb: u64,
    tbk: u64,
    /// The bytes at the global peak, and at the end.
    gb: u64,
    eb: u64,
    /// The bytes that were read and written, where accesses were counted.
    rb: Option<u64>,
    wb: Option<u64>,
    /// Rows of the table of frames, innermost first.
    fs: Vec<usize>,
}

pub(in crate::import) fn import(
    input: &mut Input,
    _: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    use HeapMetric::*;
    let file: File = json::read(input)?;
    if file.version != 2 {
        return Err(OpenError::new(format!("its version is {}, and only 2 is read", file.version))
            .remedy("Record with Valgrind 3.17 or later."));
    }
    let is_heap = file.mode.ends_with("heap");
    let mut builder = super::builder("DHAT", &[Peak, Live, Allocated, Allocations]);
    if !is_heap {
        let (name, unit) =
            if file.mode == "copy" { ("copied", Unit::Bytes) } else { ("units", Unit::Count) };
        builder = ProfileBuilder::new("DHAT");
        builder.metric(name, unit);
        builder.metric("events", Unit::Count);
    }
    let has_accesses = is_heap && file.pps.iter().any(|point| point.rb.is_some());
    if has_accesses {
        builder.metric("read", Unit::Bytes);
        builder.metric("written", Unit::Bytes);
    }
    super::set_command(&mut builder, &file.cmd);
    let title = builder.meta.title.clone();
    let thread = builder.thread(file.pid, 0, "", &title);
    let frames: Vec<_> = file.ftbl.iter().map(|text| Frame::parse(&mut builder, text)).collect();
    for ProgramPoint { tb, tbk, gb, eb, rb, wb, fs } in file.pps {
        if fs.len() > MAX_DEPTH {
            return Err(OpenError::too_deep());
        }
        let own: Option<Vec<_>> = fs.iter().rev().map(|&row| frames.get(row)).collect();
        let own = own.or_else(|| input.is_cut().then(Vec::new));
        let own = own.ok_or_else(|| OpenError::new("a stack has a frame that is not in `ftbl`"))?;
        let stack = Frame::stack(&mut builder, own.into_iter());
        let costs = [gb, eb, tb, tbk, rb.unwrap_or(0), wb.unwrap_or(0)].map(|cost| cost as f64);
        let costs = if is_heap { &costs[..builder.metrics.len()] } else { &costs[2..4] };
        builder.sample(stack, thread, None, costs);
    }
    Ok(super::finish(builder))
}
