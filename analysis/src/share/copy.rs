//! Tells the remapper what a shared copy keeps of a profile, and under which names.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::credentials::{mask_command, mask_label};
use super::meta::shared_meta;
use super::names::Names;
use crate::model::*;
use crate::select::{Category, Selection, is_mostly_in, picked_spans};

/// `names` learns the names that the copy uses. With `is_part`, only the selection is copied, with its
/// transforms applied.
pub(super) fn copy(
    selection: &Selection,
    omitted: &[Part],
    names: &mut Names,
    is_part: bool,
) -> Profile {
    let from: &Profile = selection.profile();
    let mut redaction = Redaction::new(selection, omitted, names);
    let mut to = ProfileBuilder::default();
    to.meta = shared_meta(from, omitted, redaction.names, is_part);
    to.metrics = from.metrics.clone();
    let selected = is_part.then(|| Selected::new(selection));
    let subset = selected.as_ref().map(|selected| selected as &dyn Subset);
    Remapper::new(from, &mut to, &mut redaction, subset).copy_measurements();
    to.finish()
}

struct Redaction<'n> {
    names: &'n mut Names,
    keeps_source: bool,
    keeps_labels: bool,
    keeps_statements: bool,
    keeps_commands: bool,
    my_files: Table<FileId, bool>,
    my_libraries: Table<LibraryId, bool>,
}

impl<'n> Redaction<'n> {
    fn new(selection: &Selection, omitted: &[Part], names: &'n mut Names) -> Self {
        let from: &Profile = selection.profile();
        let (mut my_files, mut my_libraries) = (from.files.with(false), from.libraries.with(false));
        for (id, function) in from.functions.entries() {
            if selection.category(id) != Category::Mine {
                continue;
            }
            if let Some(file) = function.file {
                my_files[file] = true;
            }
            if let Some(library) = function.library {
                my_libraries[library] = true;
            }
        }
        let keeps_source = !omitted.contains(&Part::Source);
        let keeps_labels = !omitted.contains(&Part::Labels);
        Self {
            names,
            keeps_source,
            keeps_labels,
            keeps_statements: !omitted.contains(&Part::Queries),
            keeps_commands: !omitted.contains(&Part::Command),
            my_files,
            my_libraries,
        }
    }
}

impl Translation for Redaction<'_> {
    fn function_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        self.names.function(name).into()
    }

    fn file_path<'t>(&mut self, file: FileId, path: &'t str) -> Cow<'t, str> {
        self.names.path(path, self.my_files[file]).into()
    }

    fn library_path<'t>(&mut self, library: LibraryId, path: &'t str) -> Cow<'t, str> {
        self.names.path(path, self.my_libraries[library]).into()
    }

    fn span_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        self.names.span(name).into()
    }

    fn target<'t>(&mut self, target: Target<&'t str>) -> Option<Cow<'t, str>> {
        self.names.target(target).map(Cow::from)
    }

    fn keeps_labels(&self) -> bool {
        self.keeps_labels
    }

    fn label_text<'t>(&mut self, key: &str, text: &'t str) -> Cow<'t, str> {
        self.names.text(&mask_label(key, text)).into()
    }

    fn statement<'t>(&mut self, text: &'t str) -> Option<Cow<'t, str>> {
        self.keeps_statements.then_some(text.into())
    }

    fn process_name<'t>(&mut self, name: &'t str) -> Cow<'t, str> {
        self.names.thread(name).into()
    }

    fn command(&mut self, words: &[String]) -> Vec<String> {
        let kept = if self.keeps_commands { mask_command(words) } else { Vec::new() };
        kept.iter().map(|word| self.names.argument(word)).collect()
    }

    fn thread(&mut self, from: &Profile, thread: ThreadId, to: &mut ProfileBuilder) -> ThreadId {
        let Thread { pid, tid, name, process } = from.threads[thread];
        let [name, process] = [name, process].map(|text| self.names.thread(&from.strings[text]));
        to.thread(pid, tid, &name, &process)
    }

    fn time(&self, time: u64) -> u64 {
        time
    }

    fn keeps_source(&self) -> bool {
        self.keeps_source
    }
}

struct Selected<'a> {
    selection: &'a Selection,
    /// The spans that the query names, if it names any.
    picked: Option<FxHashSet<*const Span>>,
}

impl<'a> Selected<'a> {
    fn new(selection: &'a Selection) -> Self {
        let picked = selection.query().spans.as_ref().map(|filter| {
            picked_spans(selection.profile(), filter, selection.query().range)
                .into_iter()
                .map(std::ptr::from_ref)
                .collect()
        });
        Self { selection, picked }
    }
}

impl Subset for Selected<'_> {
    fn has_thread(&self, thread: ThreadId) -> bool {
        self.selection.keeps_thread(thread)
    }

    fn share_of(&self, thread: ThreadId, start: u64, length: u64) -> f64 {
        self.selection.filter().part(thread, start, length)
    }

    fn pieces_of(&self, thread: ThreadId, stretch: Range<u64>) -> Vec<Range<u64>> {
        let pieces = self.selection.filter().pieces(thread, stretch.start, stretch.end);
        pieces.map(|piece| piece.start..piece.end).collect()
    }

    fn leaf(&self, stack: StackId) -> Option<StackId> {
        self.selection.transformed(stack)
    }

    fn caller(&self, stack: StackId) -> Option<StackId> {
        self.selection.caller(stack)
    }

    fn has_span(&self, span: &Span) -> bool {
        // A span around a picked one would widen the selection if it had the same name.
        let may_overhang =
            self.picked.as_ref().is_none_or(|picked| picked.contains(&std::ptr::from_ref(span)));
        if span.work != Work::Whole {
            let range = self.selection.query().range;
            return may_overhang && self.has_thread(span.thread) && is_mostly_in(span, range);
        }
        let share = self.share_of(span.thread, span.start, span.duration);
        share == 1.0 || share > 0.0 && may_overhang
    }

    fn allocation(&self, allocation: &Allocation) -> Option<Allocation> {
        self.selection.filter().cut_allocation(allocation)
    }

    fn has_exchange(&self, exchange: &Exchange) -> bool {
        crate::view::queries::is_kept(self.selection, exchange)
    }

    fn has_calls_without_stack(&self) -> bool {
        self.selection.query().transforms.is_empty()
    }
}
