//! pprof's `profile.proto`, gzipped: every metric, with lines and labels. Threads become labels too.
//!
//! Its values are integers, so fractions are rounded.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::paths::{self, Paths};
use crate::import::pprof::proto;
use crate::model::*;
use crate::query::Query;
use crate::select::Selection;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    let profile = selection.profile();
    let metrics = match selection.metric_index() {
        Some(_) => &profile.metrics[..],
        None => std::slice::from_ref(selection.metric()),
    };
    let mut tables = Tables {
        profile,
        strings: IndexSet::from_iter([String::new()]),
        locations: IndexSet::default(),
    };
    // Every metric's stacks, as one tree: a node's caller, and its location's id.
    let mut tree = IndexSet::<(Option<usize>, u64), FxBuildHasher>::default();
    let mut values = IndexMap::<_, Vec<i64>, FxBuildHasher>::default();
    // Under an I/O metric a row is a call, which has no labels.
    let alike =
        selection.metric_index().map(|_| samples_labelled_alike(profile)).unwrap_or_default();
    for (column, metric) in metrics.iter().enumerate() {
        let query = Query { metric: Some(metric.name.clone()), ..selection.query().clone() };
        let selection = selection.requery(&query).map_err(io::Error::other)?;
        let mut paths = Paths::by_location_and_labels(&selection, |row| alike.get(row).copied());
        paths::fit_64_bits(paths.costs.iter().map(|path| path.cost), "pprof")?;
        paths.round();
        let mut shared = vec![None; paths.nodes.len()];
        for path in paths.costs.iter().filter(|path| path.cost != 0.0) {
            let new: Vec<_> =
                paths.outwards(path.node).take_while(|&node| shared[node].is_none()).collect();
            for node in new.into_iter().rev() {
                let (frame, caller) = paths.nodes[node];
                let caller = caller.and_then(|caller| shared[caller]);
                shared[node] = Some(tree.insert_full((caller, tables.location(frame))).0);
            }
            let row = values
                .entry((path.thread, shared[path.node], path.labelled_like))
                .or_insert_with(|| vec![0; metrics.len()]);
            row[column] = row[column].saturating_add(path.cost as i64);
        }
    }
    let mut head = proto::Profile {
        sample_type: metrics.iter().map(|metric| tables.value_type(metric)).collect(),
        default_sample_type: tables.string(&selection.metric().name),
        time_nanos: profile.meta.started.unwrap_or(0) as i64,
        duration_nanos: profile.meta.duration as i64,
        ..proto::Profile::default()
    };
    if let Some(clock) = metrics.iter().find(|metric| metric.unit == Unit::Nanoseconds) {
        (head.period_type, head.period) =
            (Some(tables.value_type(clock)), profile.meta.interval as i64);
    }
    // Messages that follow each other are read as one. Each sample spells out its whole stack, so
    // they are written one at a time.
    let mut packed = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::default()));
    packed.write_all(&head.encode_to_vec())?;
    for ((thread, node, labelled_like), value) in values {
        let stack = std::iter::successors(node, |&node| tree[node].0);
        let mut label =
            tables.labels(labelled_like.map_or(&[], |row| profile.labels_of_sample(row)));
        label
            .extend(thread.map(|id| tables.thread_labels(profile.threads[id])).unwrap_or_default());
        let sample =
            proto::Sample { location_id: stack.map(|node| tree[node].1).collect(), value, label };
        let message = proto::Profile { sample: vec![sample], ..proto::Profile::default() };
        packed.write_all(&message.encode_to_vec())?;
    }
    let mut rest = proto::Profile::default();
    tables.finish(&mut rest);
    packed.write_all(&rest.encode_to_vec())?;
    packed.into_inner()?.try_finish()
}

/// For each sample, the first that has the same labels. Empty if none has any.
fn samples_labelled_alike(profile: &Profile) -> Vec<usize> {
    let rows = if profile.sample_labels.is_empty() { 0 } else { profile.samples.stack.len() };
    let mut first = FxHashMap::<Vec<_>, usize>::default();
    let labels = |row| profile.labels_of_sample(row).iter().map(|it| (it.key, it.value)).collect();
    (0..rows).map(|row| *first.entry(labels(row)).or_insert(row)).collect()
}

/// The profiled program's own executable, if that is among the libraries.
fn executable(profile: &Profile) -> Option<LibraryId> {
    let program = profile.meta.command.first().map_or(&*profile.meta.title, |path| base_name(path));
    let is_program = |&library: &LibraryId| {
        let name = profile.library_name(library);
        !(name.is_empty()
            || name.starts_with('[')
            || name.contains(".so")
            || name.ends_with(".map"))
    };
    let programs = || profile.libraries.ids().filter(is_program);
    programs()
        .find(|&library| profile.library_name(library) == program)
        .or_else(|| programs().next())
}

/// An id is a row's number plus one.
struct Tables<'a> {
    profile: &'a Profile,
    strings: IndexSet<String, FxBuildHasher>,
    /// A function and a line in it.
    locations: IndexSet<(Option<FunctionId>, u32), FxBuildHasher>,
}

impl Tables<'_> {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0)
            as i64
    }

    fn value_type(&mut self, metric: &Metric) -> proto::ValueType {
        let unit = match metric.unit {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes => "bytes",
            Unit::Count | Unit::Samples => "count",
        };
        proto::ValueType { r#type: self.string(&metric.name), unit: self.string(unit) }
    }

    fn location(&mut self, frame: Option<Location>) -> u64 {
        // A line is taken to be in its function's file, so one from another file would mislead.
        let at_home =
            |frame: &Location| self.profile.functions[frame.function].file == frame.place.file;
        let line = frame.filter(at_home).map_or(0, |frame| frame.place.line);
        self.locations.insert_full((frame.map(|frame| frame.function), line)).0 as u64 + 1
    }

    /// A sample's own labels, and the profile's under the other keys: pprof has no place for those
    /// but on each sample.
    fn labels(&mut self, own: &[SampleLabel]) -> Vec<proto::Label> {
        let Profile { strings, meta, .. } = self.profile;
        let of_profile =
            meta.labels.iter().filter(|(key, _)| own.iter().all(|it| strings[it.key] != **key));
        let of_profile = of_profile.map(|(key, text)| (&**key, &**text, 0, ""));
        let own = own.iter().map(|label| match label.value {
            LabelValue::Text(text) => (&strings[label.key], &strings[text], 0, ""),
            LabelValue::Number(number, unit) => (&strings[label.key], "", number, &strings[unit]),
        });
        let label = |(key, text, num, unit)| proto::Label {
            key: self.string(key),
            str: self.string(text),
            num,
            num_unit: self.string(unit),
        };
        of_profile.chain(own).map(label).collect()
    }

    fn thread_labels(&mut self, thread: Thread) -> Vec<proto::Label> {
        let strings = &self.profile.strings;
        let (name, process) = (&strings[thread.name], &strings[thread.process]);
        let facts = [
            ("pid", "", thread.pid),
            ("tid", "", thread.tid),
            ("thread", name, 0),
            ("process", process, 0),
        ];
        let known = facts.into_iter().filter(|&(_, text, number)| !text.is_empty() || number != 0);
        let label = |(key, text, number): (_, _, u32)| proto::Label {
            key: self.string(key),
            str: self.string(text),
            num: number.into(),
            num_unit: 0,
        };
        known.map(label).collect()
    }

    fn finish(mut self, message: &mut proto::Profile) {
        let profile = self.profile;
        // pprof takes the first mapping for the program. Without its executable, that has only a name.
        let executable = executable(profile);
        let (mut functions, mut libraries) = (IndexSet::new(), IndexSet::new());
        libraries.extend(executable.map(Some));
        let first = if executable.is_some() { 1 } else { 2 };
        if executable.is_none() {
            let name = profile.meta.command.first().unwrap_or(&profile.meta.title);
            let filename = self.string(name);
            message.mapping.push(proto::Mapping {
                id: 1,
                filename,
                has_functions: true,
                ..proto::Mapping::default()
            });
        }
        for (id, &(function, line)) in (1..).zip(&self.locations) {
            let library = function.and_then(|function| profile.functions[function].library);
            let function_id = functions.insert_full(function).0 as u64 + 1;
            message.location.push(proto::Location {
                id,
                mapping_id: libraries.insert_full(library).0 as u64 + first,
                address: 0,
                line: vec![proto::Line { function_id, line: line.into() }],
            });
        }
        for (id, function) in (1..).zip(functions) {
            let facts = function.map(|function| profile.functions[function]);
            message.function.push(proto::Function {
                id,
                name: self.string(paths::name(profile, function)),
                // With none, pprof leaves the name as it is.
                system_name: 0,
                filename: self.string(
                    facts.and_then(|facts| facts.file).map_or("", |file| profile.file_path(file)),
                ),
                start_line: facts.map_or(0, |facts| facts.line.into()),
            });
        }
        for (id, library) in (first..).zip(libraries) {
            let build_id = library.map_or(&[][..], |library| &profile.libraries[library].build_id);
            message.mapping.push(proto::Mapping {
                id,
                filename: self.string(library.map_or("", |library| profile.library_path(library))),
                build_id: self.string(&hex::encode(build_id)),
                has_functions: true,
                ..proto::Mapping::default()
            });
        }
        message.string_table = self.strings.into_iter().map(String::into_bytes).collect();
    }
}
