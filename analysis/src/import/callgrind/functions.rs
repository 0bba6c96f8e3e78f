//! From functions as the file writes them to the profile's functions.
//!
//! Callgrind writes `f'2` for the activations of `f` inside another, and `f'g` for those that `g`
//! called. Cachegrind repeats a function under each file that was inlined into it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::header::Writer;
use crate::import::frames::may_be_inlined_code;
use crate::model::*;

/// The functions as written. Until [`Self::resolve`], a `FunctionId` is a row of this table.
#[derive(Default)]
pub(super) struct WrittenFunctions {
    pub rows: Table<FunctionId, Written>,
    ids: ByOwner<FunctionId>,
}

pub(super) struct Written {
    /// As it was first named. Its first block may move it to another file.
    declared: Function,
    pub function: Function,
    /// How many blocks of costs it has. With none, only its callers say where it is.
    pub blocks: u64,
}

impl WrittenFunctions {
    pub fn id(&mut self, function: Function) -> FunctionId {
        let new = FunctionId::at(self.rows.len());
        let is_it = |id| self.rows[id].declared == function;
        let id = self.ids.find_or_add(function.name.index(), function, is_it, new);
        if id == new {
            self.rows.push(Written { declared: function, function, blocks: 0 })
        } else {
            id
        }
    }

    /// Adds the profile's functions, and gives `edges` their ids. Returns the id of each row.
    pub fn resolve(
        self,
        builder: &mut ProfileBuilder,
        edges: &mut Edges,
        writer: Writer,
        as_written: bool,
    ) -> Table<FunctionId, FunctionId> {
        let homes = self.homes(builder, writer);
        let mut inner = self.rows.with(false);
        let ids: Table<FunctionId, FunctionId> = (self.rows.entries())
            .map(|(id, row)| {
                let mut function = row.function;
                if writer == Writer::Cachegrind && is_borrowed(builder, function) || row.blocks == 0
                {
                    function = homes.get(&function.name).copied().flatten().unwrap_or(function);
                }
                let written = &builder.strings[function.name];
                let (name, is_inner) = split_name(written, writer == Writer::Callgrind);
                if name == "???" || name.starts_with("0x") {
                    function.kind = FunctionKind::Unnamed;
                }
                if !as_written && name.len() < written.len() {
                    let name = name.to_owned();
                    (function.name, inner[id]) = (builder.string(&name), is_inner);
                }
                builder.function(function)
            })
            .collect();
        state_totals_of_recursive_roots(edges, &ids, &inner);
        let mut unmarked_recursion = false;
        for call in &mut edges.calls {
            call.nested = inner[call.callee];
            call.enters_recursion = call.nested && !inner[call.caller];
            (call.caller, call.callee) = (ids[call.caller], ids[call.callee]);
            unmarked_recursion |= call.caller == call.callee && !call.nested;
        }
        edges.own.iter_mut().for_each(|block| block.function = ids[block.function]);
        edges.jumps.iter_mut().for_each(|jump| jump.function = ids[jump.function]);
        // No header says whether levels were separated, but one `f'2` shows it.
        edges.marks_recursion = !unmarked_recursion && inner.contains(&true);
        ids
    }

    /// The function that each name stands for, where its own row does not tell. Converters leave
    /// out `cfi=` and `cob=`, so a callee with no block is the one function of its name.
    fn homes(&self, profile: &Profile, writer: Writer) -> FxHashMap<StrId, Option<Function>> {
        let defined = || {
            self.rows
                .iter()
                .filter(|row| row.blocks > 0 && writer != Writer::Callgrind)
                .map(|row| row.function)
        };
        let is_own =
            |function: &Function| writer != Writer::Cachegrind || !is_borrowed(profile, *function);
        let mut homes = FxHashMap::default();
        for function in defined().filter(is_own) {
            let home = homes.entry(function.name).or_insert(Some(function));
            *home = home.filter(|&home| home == function);
        }
        // Of a function that has only such rows, a source file is likelier its own than a header.
        let is_in_header = |function: &Function| {
            function.file.is_none_or(|file| may_be_inlined_code("", profile.file_path(file)))
        };
        for function in defined().filter(|it| !is_in_header(it)).chain(defined()) {
            homes.entry(function.name).or_insert(Some(function));
        }
        homes
    }
}

/// Whether this row of Cachegrind's may be code that another file's function has inlined.
fn is_borrowed(profile: &Profile, function: Function) -> bool {
    function.file.is_none_or(|file| {
        may_be_inlined_code(&profile.strings[function.name], profile.file_path(file))
    })
}

/// The name without its level and callers, and whether the level is past the first.
fn split_name(written: &str, may_have_callers: bool) -> (&str, bool) {
    let is_level = |text: &str| text.parse::<u32>().is_ok_and(|level| level > 1);
    let marks = written.match_indices('\'').map(|(at, _)| (&written[..at], &written[at + 1..]));
    // In Rust's `<&'a T>` the mark starts a lifetime.
    let mut marks = marks.filter(|(name, rest)| {
        !name.is_empty() && !rest.is_empty() && !name.ends_with(['<', '&', ' ', ',', '('])
    });
    let found = match may_have_callers {
        true => marks.next(),
        false => marks.find(|(_, rest)| is_level(rest)),
    };
    found.map_or((written, false), |(name, rest)| {
        (name, rest.split('\'').next().is_some_and(is_level))
    })
}

/// A recursive function that was running when counting began has no call to take its total from.
/// Its first level's self cost and calls give it.
fn state_totals_of_recursive_roots(
    edges: &mut Edges,
    ids: &Table<FunctionId, FunctionId>,
    inner: &Table<FunctionId, bool>,
) {
    let callee = |call: &Call| (ids[call.callee], call.thread);
    let mut roots: FxHashSet<_> =
        edges.calls.iter().filter(|call| inner[call.callee]).map(callee).collect();
    for call in edges.calls.iter().filter(|call| !inner[call.callee]) {
        roots.remove(&callee(call));
    }
    let own = edges.own.iter().map(|block| (block.function, block.thread, &edges.own_costs));
    let calls = edges.calls.iter().map(|call| (call.caller, call.thread, &edges.call_costs));
    for (row, (function, thread, costs)) in own.enumerate().chain(calls.enumerate()) {
        if !inner[function] && roots.contains(&(ids[function], thread)) {
            edges.stated.push((ids[function], thread));
            edges.stated_costs.push(&costs.row(row).collect::<Vec<_>>());
        }
    }
}
