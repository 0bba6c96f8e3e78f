//! The statistics that Python's `cProfile` and `profile` save, and that `pstats` reads.
//!
//! The file is a dictionary from `(file, line, name)` to `(calls that were not recursive, calls,
//! self time, total time, callers)`. `callers` has the same keys, each with `(calls, calls that
//! were not recursive, self time, total time)`, or in `profile`'s files only with the calls.

mod marshal;

use rustc_hash::FxHashMap;

use super::{Input, OpenError, OpenOptions};
use crate::model::*;
use marshal::Object::{self, Dictionary, Number, Text, Tuple};
use marshal::{Fault, Reader};

/// A dictionary that is empty, or whose first key is a tuple of three.
pub(super) fn recognises(head: &[u8]) -> bool {
    matches!(
        head,
        [b'{' | 0xfb, b'0']
            | [b'{' | 0xfb, b')' | 0xa9, 3, ..]
            | [b'{' | 0xfb, b'(' | 0xa8, 3, 0, 0, 0, ..]
    )
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let bytes = input.rest()?;
    let mut reader = Reader::inside_dictionary(&bytes);
    let mut table = Table::new();
    loop {
        let offset = reader.offset() as u64;
        let entry = reader.next(&mut table.builder).and_then(|key| match key {
            Object::End => Ok(None),
            key => Ok(Some((key, reader.next(&mut table.builder)?))),
        });
        match entry {
            Ok(Some((key, figures))) => table.add(&key, &figures).ok_or_else(|| {
                OpenError::at_offset(offset, "an entry is not a function with its figures")
            })?,
            Ok(None) if recognises(&bytes[reader.offset()..]) => {
                return Err(OpenError::at_offset(offset, "a second profile follows the first")
                    .remedy("Write each to a file of its own, and open them together."));
            }
            Ok(None) => break,
            Err(Fault::Cut) => {
                input.cut_short();
                break;
            }
            Err(Fault::Damaged(error)) => return Err(error),
        }
    }
    let Table { mut builder, edges, .. } = table;
    if edges.own.is_empty() {
        return Err(OpenError::empty("the profile has no functions")
            .remedy("Check that the profiler was enabled while the code ran."));
    }
    builder.edges = Some(edges);
    Ok(builder.finish())
}

struct Table {
    builder: ProfileBuilder,
    edges: Edges,
    thread: ThreadId,
    files: FxHashMap<StrId, Option<FileId>>,
}

impl Table {
    fn new() -> Self {
        let mut builder = ProfileBuilder::new("cProfile");
        builder.metric("time", Unit::Nanoseconds);
        let (thread, edges) = (builder.thread(0, 0, "", ""), Edges::default());
        let edges = Edges { counts_calls: true, ..edges };
        Self { builder, edges, thread, files: FxHashMap::default() }
    }

    fn add(&mut self, key: &Object, figures: &Object) -> Option<()> {
        let Tuple(figures) = figures else { return None };
        let [_, Number(calls), Number(own), Number(total), Dictionary(callers)] = &figures[..]
        else {
            return None;
        };
        let (callee, thread) = (self.function(key)?, self.thread);
        let (calls, total) = (whole(*calls)?, whole(total * 1e9)?);
        let own = [whole(own * 1e9)?];
        self.edges.places.push(self.place(callee), &own.map(|cost| cost as i64));
        let places = self.edges.places.end_block();
        self.edges.own.push(OwnBlock { function: callee, thread, places });
        self.edges.own_costs.push(&own);
        self.edges.stated.push((callee, thread));
        self.edges.stated_costs.push(&[total]);
        for (caller, figures) in callers.iter() {
            let (count, time) = match figures {
                Tuple(figures) => match figures[..] {
                    [Number(count), _, _, Number(time)] => (whole(count)?, whole(time * 1e9)?),
                    _ => return None,
                },
                Number(count) => {
                    self.builder.warn_of(
                        WarningKind::Estimated,
                        "Python's `profile` does not time the calls from each caller, so a \
                         function's total is shared out among its callers by their call counts.",
                        "Profile with `cProfile`, which does.",
                    );
                    (whole(*count)?, (total * whole(*count)? / calls.max(1.0)).round())
                }
                _ => return None,
            };
            let caller = self.function(caller)?;
            let (site, nested) = (self.place(caller), caller == callee);
            let call = Call {
                caller,
                callee,
                thread,
                site,
                count: count as u64,
                nested,
                enters_recursion: false,
            };
            self.edges.calls.push(call);
            self.edges.call_costs.push(&[time.min(total)]);
        }
        Some(())
    }

    fn function(&mut self, key: &Object) -> Option<FunctionId> {
        let Tuple(key) = key else { return None };
        let [Text(path), Number(line), Text(name)] = key[..] else { return None };
        let builder = &mut self.builder;
        let file = *self.files.entry(path).or_insert_with(|| {
            let path = builder.strings[path].to_owned();
            // A function that is written in C has one of these for its file.
            (!matches!(&*path, "~" | "")).then(|| builder.file(&path))
        });
        let kind = if file.is_some() { FunctionKind::Code } else { FunctionKind::Runtime };
        Some(builder.function(Function { name, library: None, file, line: line as u32, kind }))
    }

    /// The file says nothing of lines inside a function.
    fn place(&self, function: FunctionId) -> Place {
        Place { file: self.builder.functions[function].file, ..Place::default() }
    }
}

/// A cost as a whole number. Subtracting the profiler's own time can leave one below zero.
fn whole(number: f64) -> Option<f64> {
    (number.abs() < i64::MAX as f64).then(|| number.max(0.0).round())
}
