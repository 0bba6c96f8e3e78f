//! A dump's table of frames, as functions and as a call graph.

use rustc_hash::FxHashMap;

use super::{Dump, Frame, sum, without_frames};
use crate::model::*;

pub(super) struct Frames<'a> {
    dump: &'a Dump,
    functions: FxHashMap<u64, (FunctionId, Option<FileId>)>,
    /// The line of each call from a frame to a frame, where the counts leave no doubt.
    sites: FxHashMap<(u64, u64), u32>,
}

impl<'a> Frames<'a> {
    pub fn new(dump: &'a Dump, builder: &mut ProfileBuilder) -> Self {
        let (mut functions, mut sites) = (FxHashMap::default(), FxHashMap::default());
        for (&id, frame) in &dump.frames {
            let function = function(frame, builder);
            functions.insert(id, (builder.function(function), function.file));
            sites.extend(call_sites(frame).into_iter().map(|(callee, line)| ((id, callee), line)));
        }
        Self { dump, functions, sites }
    }

    pub fn own_samples(&self) -> u64 {
        sum(self.dump.frames.values().map(|frame| frame.samples))
    }

    pub fn location(&self, frame: u64, line: u32) -> Option<Location> {
        let &(function, file) = self.functions.get(&frame)?;
        Some(Location { place: Place { file, line, address: 0 }, ..Location::of(function) })
    }

    /// 0 if unknown.
    pub fn calling_line(&self, caller: u64, callee: u64) -> u32 {
        self.sites.get(&(caller, callee)).copied().unwrap_or(0)
    }

    pub fn edges(&self, thread: ThreadId, builder: &mut ProfileBuilder) -> Edges {
        let mut edges = Edges::default();
        for (&id, frame) in &self.dump.frames {
            let (function, file) = self.functions[&id];
            let at = |line| Place { file, line, address: 0 };
            let mut unplaced = frame.samples;
            for (&line, &(_, own)) in frame.lines.iter().filter(|(_, counts)| counts.1 > 0) {
                let own = own.min(unplaced);
                edges.places.push(at(line), &[own.try_into().unwrap_or(i64::MAX)]);
                unplaced -= own;
            }
            if unplaced > 0 {
                edges.places.push(at(0), &[unplaced.try_into().unwrap_or(i64::MAX)]);
            }
            edges.own.push(OwnBlock { function, thread, places: edges.places.end_block() });
            edges.own_costs.push(&[frame.samples as f64]);
            edges.stated.push((function, thread));
            edges.stated_costs.push(&[frame.total_samples as f64]);
            for (callee_id, &count) in &frame.edges {
                let Some(&(callee, _)) = self.functions.get(callee_id) else { continue };
                let (site, nested) = (at(self.calling_line(id, *callee_id)), callee == function);
                edges.calls.push(Call {
                    caller: function,
                    callee,
                    thread,
                    site,
                    count,
                    nested,
                    enters_recursion: false,
                });
                // In a recursion one sample passes an edge many times, but it is one sample.
                let most = frame.total_samples.min(self.dump.frames[callee_id].total_samples);
                edges.call_costs.push(&[count.min(most) as f64]);
            }
        }
        let frameless = self.dump.samples.saturating_sub(self.own_samples());
        if frameless > 0 {
            let location = without_frames(builder);
            let function = builder.locations[location].function;
            edges.own.push(OwnBlock { function, thread, places: edges.places.end_block() });
            edges.own_costs.push(&[frameless as f64]);
        }
        edges
    }
}

fn function(frame: &Frame, builder: &mut ProfileBuilder) -> Function {
    let name = frame.name.as_deref().unwrap_or("(unknown)");
    let path = frame.file.as_deref().filter(|path| !matches!(*path, "" | "<cfunc>"));
    let kind = match (name, path) {
        ("(garbage collection)" | "(marking)" | "(sweeping)", None) => FunctionKind::Gc,
        (_, None) => FunctionKind::Runtime,
        _ => FunctionKind::Code,
    };
    Function {
        file: path.map(|path| builder.file(path)),
        line: frame.line.and_then(|line| line.try_into().ok()).unwrap_or(0),
        kind,
        ..Function::named(builder.string(name))
    }
}

/// A frame lists its callees and its lines apart. They can be paired if one line does all the
/// calling, or if both lists have the same counts and no count comes twice.
fn call_sites(frame: &Frame) -> Vec<(u64, u32)> {
    let lines = frame.lines.iter().map(|(&line, &(total, own))| (total.saturating_sub(own), line));
    let mut lines: Vec<_> = lines.filter(|&(calls, _)| calls > 0).collect();
    if let [(_, line)] = lines[..] {
        return frame.edges.keys().map(|&callee| (callee, line)).collect();
    }
    let mut callees: Vec<_> = frame.edges.iter().map(|(&callee, &calls)| (calls, callee)).collect();
    lines.sort_unstable();
    callees.sort_unstable();
    let same_counts = lines.iter().map(|line| line.0).eq(callees.iter().map(|callee| callee.0));
    if !same_counts || lines.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Vec::new();
    }
    callees.iter().zip(&lines).map(|(callee, line)| (callee.1, line.1)).collect()
}
