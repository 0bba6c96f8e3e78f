//! Builds a profile, giving equal things one id.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use super::*;

/// Dereferences to the profile so far, for the tables that need no interning.
#[derive(Default)]
pub struct ProfileBuilder {
    profile: Profile,
    strings: Interned<StrId>,
    libraries: FxHashMap<(StrId, Vec<u8>), LibraryId>,
    files: FxHashMap<StrId, FileId>,
    functions: ByOwner<FunctionId>,
    locations: ByOwner<LocationId>,
    /// Most stacks have one callee, which follows them in the table and is not in here.
    stacks: FxHashMap<Stack, StackId>,
    threads: Interned<ThreadId>,
    call_stats: FxHashMap<(FunctionId, usize), usize>,
}

impl ProfileBuilder {
    /// `format` is the name that people know the source by.
    pub fn new(format: &str) -> Self {
        let mut builder = Self::default();
        builder.meta.format = format.into();
        builder
    }

    pub fn string(&mut self, text: &str) -> StrId {
        let strings = &mut self.profile.strings;
        let new = StrId::at(strings.iter().len());
        let id = self.strings.find_or_add(text, |id| &strings[id] == text, new);
        if id == new { strings.push(text) } else { id }
    }

    /// The index of the metric called `name`, which is added if it is new.
    pub fn metric(&mut self, name: &str, unit: Unit) -> usize {
        self.metrics.iter().position(|metric| metric.name == name).unwrap_or_else(|| {
            self.metrics.push(Metric { name: name.into(), unit });
            self.metrics.len() - 1
        })
    }

    /// `build_id` may be empty. Two builds at one path are two libraries.
    pub fn library(&mut self, path: &str, build_id: &[u8]) -> LibraryId {
        let path = self.string(path);
        *self.libraries.entry((path, build_id.into())).or_insert_with(|| {
            let (build_id, architecture) = (build_id.into(), Architecture::X86_64);
            self.profile.libraries.push(Library { path, build_id, code: vec![], architecture })
        })
    }

    pub fn file(&mut self, path: &str) -> FileId {
        let path = self.string(path);
        *self
            .files
            .entry(path)
            .or_insert_with(|| self.profile.files.push(SourceFile::without_text(path)))
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        let Profile { functions, waits, strings, .. } = &mut self.profile;
        let id = intern_under(function.name, &mut self.functions, functions, function);
        if function.kind == FunctionKind::Wait {
            waits.entry(id).or_insert_with(|| Wait::named(&strings[function.name]));
        }
        id
    }

    pub fn target_named(&mut self, name: &str) -> Target {
        Target { kind: TargetKind::of(name), name: self.string(name) }
    }

    pub fn location(&mut self, location: Location) -> LocationId {
        intern_under(location.function, &mut self.locations, &mut self.profile.locations, location)
    }

    /// A frame of which only the name is known.
    pub fn frame(&mut self, name: &str, kind: FunctionKind) -> LocationId {
        let library = (kind == FunctionKind::Kernel).then(|| self.library(KERNEL, &[]));
        let function = Function { kind, library, ..Function::named(self.string(name)) };
        let function = self.function(function);
        self.location(Location::of(function))
    }

    #[inline]
    pub fn stack(&mut self, caller: Option<StackId>, location: LocationId) -> StackId {
        let (stacks, stack) = (&mut self.profile.stacks, Stack { caller, location });
        match caller.map(|caller| StackId::at(caller.index() + 1)) {
            Some(next) if !stacks.has(next) => stacks.push(stack),
            Some(next) if stacks[next] == stack => next,
            _ => *self.stacks.entry(stack).or_insert_with(|| stacks.push(stack)),
        }
    }

    /// Ids of 0 and empty names are unknown.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str, process: &str) -> ThreadId {
        let thread = Thread { pid, tid, name: self.string(name), process: self.string(process) };
        intern(&mut self.threads, &mut self.profile.threads, thread)
    }

    /// `costs` go by metric. Unless every sample has a time, none keeps it.
    #[inline]
    pub fn sample(&mut self, stack: StackId, thread: ThreadId, time: Option<u64>, costs: &[f64]) {
        let samples = &mut self.profile.samples;
        samples.stack.push(stack);
        samples.thread.push(thread);
        samples.time.extend(time);
        samples.costs.push(costs);
    }

    /// The figures for single calls of `function`, to add to.
    pub fn call_stats_of(&mut self, function: FunctionId, metric: usize) -> &mut CallStats {
        let all = &mut self.profile.call_stats;
        let index = *self.call_stats.entry((function, metric)).or_insert_with(|| {
            all.push(CallStats { function, metric, costs: Distribution::default(), slowest: None });
            all.len() - 1
        });
        &mut all[index]
    }

    /// Notes the inclusive cost of one single call, and where it began if that is known.
    pub fn single_call(
        &mut self,
        function: FunctionId,
        metric: usize,
        cost: f64,
        began: Option<(ThreadId, u64)>,
    ) {
        let stats = self.call_stats_of(function, metric);
        if stats.costs.count == 0 || cost > stats.costs.max {
            stats.slowest = began;
        }
        stats.costs.add(cost);
    }

    pub fn warn(&mut self, text: impl Into<String>, remedy: impl Into<String>) {
        self.warn_of(WarningKind::Other, text, remedy);
    }

    pub fn warn_of(
        &mut self,
        kind: WarningKind,
        text: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.add_warning(kind.warning(text, remedy));
    }

    pub fn add_warning(&mut self, warning: Warning) {
        if !self.meta.warnings.contains(&warning) {
            self.meta.warnings.push(warning);
        }
    }

    /// Puts samples, spans and I/O calls in time order and fills short cost rows with zeros.
    pub fn finish(mut self) -> Profile {
        // The I/O metrics weigh stacks, so every call needs one.
        if self.io_calls.iter().any(|call| call.stack.is_none()) {
            let frame = self.frame(NO_STACK, FunctionKind::Runtime);
            let stack = self.stack(None, frame);
            self.io_calls.iter_mut().for_each(|call| _ = call.stack.get_or_insert(stack));
        }
        let mut profile = self.profile;
        profile.tidy();
        profile
    }
}

#[inline]
fn intern<I: Id, T: Hash + Eq>(ids: &mut Interned<I>, table: &mut Table<I, T>, row: T) -> I {
    let new = I::at(table.len());
    let id = ids.find_or_add(&row, |id| table[id] == row, new);
    if id.index() == new.index() { table.push(row) } else { id }
}

fn intern_under<I: Id, T: Hash + Eq>(
    owner: impl Id,
    ids: &mut ByOwner<I>,
    table: &mut Table<I, T>,
    row: T,
) -> I {
    let new = I::at(table.len());
    let id = ids.find_or_add(owner.index(), &row, |id| table[id] == row, new);
    if id.index() == new.index() { table.push(row) } else { id }
}

impl Deref for ProfileBuilder {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl DerefMut for ProfileBuilder {
    fn deref_mut(&mut self) -> &mut Profile {
        &mut self.profile
    }
}
