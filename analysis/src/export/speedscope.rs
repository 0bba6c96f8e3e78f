//! speedscope's JSON, in the query's metric: a profile for each thread, in time order if the
//! metric is a time and the samples have timestamps.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde_json::json;

use super::paths::{self, PathCost, Paths};
use crate::model::*;
use crate::select::{SelectedRow, Selection};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    let profile = selection.profile();
    let paths = Paths::by_location(selection);
    paths::all_positive(paths.costs.iter().map(|path| path.cost), "speedscope")?;
    let unit = match selection.metric().unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count | Unit::Samples => "none",
    };
    let mut threads = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    paths.costs.iter().for_each(|path| threads.entry(path.thread).or_default().0.push(path));
    if threads.is_empty() {
        // speedscope refuses a file with no profile.
        threads.insert(None, Default::default());
    }
    if unit == "nanoseconds" && profile.has_timestamps() {
        for row in selection.rows().filter(|row| row.cost > 0.0) {
            threads.entry(Some(row.thread)).or_default().1.push(row);
        }
    }
    let title = json!(profile.meta.title);
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"stackglass","name":{title},"profiles":["#)?;
    let mut writer = Writer { out, paths: &paths, frames: IndexSet::default(), is_first: true };
    for (index, (thread, (costs, rows))) in threads.into_iter().enumerate() {
        let name =
            thread.map_or_else(|| title.clone(), |thread| json!(profile.thread_label(thread)));
        let comma = if index == 0 { "" } else { "," };
        write!(writer.out, "{comma}\n{{\"name\":{name},\"unit\":\"{unit}\",")?;
        let end = if rows.is_empty() {
            writer.sampled(&costs)
        } else {
            writer.evented(selection, &rows)
        }?;
        write!(writer.out, r#","startValue":0,"endValue":{end}}}"#)?;
    }
    writer.frames(profile)?;
    writeln!(out, "}}")
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    paths: &'a Paths,
    frames: IndexSet<Option<FunctionId>, FxBuildHasher>,
    /// Nothing has been written in the innermost list.
    is_first: bool,
}

impl Writer<'_> {
    fn frame(&mut self, node: usize) -> usize {
        self.frames.insert_full(self.paths.nodes[node].0.map(|frame| frame.function)).0
    }

    fn open_list(&mut self, before: &str) -> io::Result<()> {
        self.is_first = true;
        write!(self.out, "{before}[")
    }

    fn item(&mut self, item: impl std::fmt::Display) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_first) { "" } else { "," };
        write!(self.out, "{comma}{item}")
    }

    /// Returns the sum of the weights.
    fn sampled(&mut self, costs: &[&PathCost]) -> io::Result<f64> {
        let paths = self.paths;
        self.open_list(r#""type":"sampled","samples":"#)?;
        for path in costs {
            let mut stack: Vec<_> =
                paths.outwards(path.node).map(|node| self.frame(node)).collect();
            stack.reverse();
            self.item(json!(stack))?;
        }
        self.open_list(r#"],"weights":"#)?;
        costs.iter().try_for_each(|path| self.item(path.cost))?;
        write!(self.out, "]")?;
        Ok(costs.iter().fold(0.0, |sum, path| sum + path.cost))
    }

    /// Returns when the last row ends. A row that overlaps the one before it waits for its end.
    fn evented(&mut self, selection: &Selection, rows: &[SelectedRow]) -> io::Result<f64> {
        let paths = self.paths;
        self.open_list(r#""type":"evented","events":"#)?;
        // Nodes, outermost first, so in rising order.
        let (mut open, mut opening): (Vec<usize>, Vec<usize>) = Default::default();
        let mut now = 0f64;
        for row in rows {
            let Some(leaf) = selection.transformed(row.stack) else { continue };
            let start = now.max(row.time as f64);
            let stays_open = |node: &usize| start == now && open.binary_search(node).is_ok();
            opening.extend(paths.outwards(leaf.index()).take_while(|node| !stays_open(node)));
            let kept =
                opening.last().map_or(Some(leaf.index()), |&outermost| paths.nodes[outermost].1);
            while let Some(node) = open.pop_if(|node| Some(*node) != kept) {
                self.event('C', node, now)?;
            }
            while let Some(node) = opening.pop() {
                self.event('O', node, start)?;
                open.push(node);
            }
            now = start + row.cost;
        }
        open.into_iter().rev().try_for_each(|node| self.event('C', node, now))?;
        write!(self.out, "]")?;
        Ok(now)
    }

    fn event(&mut self, kind: char, node: usize, at: f64) -> io::Result<()> {
        let frame = self.frame(node);
        self.item(format_args!(r#"{{"type":"{kind}","frame":{frame},"at":{at}}}"#))
    }

    fn frames(mut self, profile: &Profile) -> io::Result<()> {
        self.open_list("],\n\"shared\":{\"frames\":")?;
        for id in std::mem::take(&mut self.frames) {
            let mut frame = json!({ "name": paths::name(profile, id) });
            if let Some(Function { file: Some(file), line, .. }) =
                id.map(|id| profile.functions[id])
            {
                frame["file"] = profile.file_path(file).into();
                if line != 0 {
                    frame["line"] = line.into();
                }
            }
            self.item(frame)?;
        }
        write!(self.out, "]}}")
    }
}
