//! Gives a recording's addresses their names, and so makes a profile of it.

mod allocations;
mod event_counts;
mod futexes;
mod missing_symbols;
pub mod sampling_warnings;
mod source_rights;
mod symbol_cache;
mod unfinished;

use rustc_hash::FxHashMap;
use stackglass_analysis::import::elf::SymbolFrame;
use stackglass_analysis::model::{
    CUT_STACK, Function, FunctionKind, LibraryId, Location, LocationId, MAX_DEPTH, Place,
    ProfileBuilder, SAMPLES, StackId, ThreadId, Unit, base_name,
};

use crate::collect::recording::Recording;
use crate::collect::stacks::{Frame, Node};
use crate::event::ThreadKey;
use crate::symbols::UNKNOWN_TIME;
use crate::unwind::library::Contents;
use crate::unwind::modules::{CodeAddress, ModuleTable};
use missing_symbols::{Gaps, MissingSymbols};
pub use symbol_cache::SymbolCache;

pub use unfinished::Unfinished;

/// Names the frames that a runtime has put in stacks.
pub trait FrameNamer {
    /// The stack `caller` with the frames that `id` stands for.
    fn extend(&mut self, caller: Option<StackId>, id: u32, builder: &mut ProfileBuilder)
    -> StackId;

    /// Whether the stack that `extend` gives is whole, whatever was wrong with `caller`.
    fn replaces_callers(&self) -> bool {
        false
    }
}

/// A profile in the making.
pub struct ProfileAssembler<'a> {
    pub builder: ProfileBuilder,
    recording: &'a Recording,
    names: &'a SymbolCache,
    namers: Vec<Box<dyn FrameNamer + 'a>>,
    /// `CLOCK_MONOTONIC` at the profile's time 0.
    start: u64,
    stacks: Vec<Option<Resolved>>,
    locations: Vec<Vec<LocationId>>,
    libraries: Vec<Option<LibraryId>>,
    missing: MissingSymbols<'a>,
    /// The library and the address of the lock that has each name.
    lock_names: FxHashMap<String, (u32, u64)>,
}

#[derive(Clone, Copy)]
struct Resolved {
    stack: StackId,
    depth: u32,
    is_cut: bool,
    gaps: Gaps,
    /// The first and the last time at which its addresses had these names.
    times: (u64, u64),
}

impl<'a> ProfileAssembler<'a> {
    pub fn new(
        recording: &'a Recording,
        names: &'a SymbolCache,
        namers: Vec<Box<dyn FrameNamer + 'a>>,
        start: u64,
    ) -> Self {
        let stacks = vec![None; recording.stacks.count()];
        let locations = vec![Vec::new(); recording.modules.sites.len()];
        let libraries = vec![None; recording.modules.libraries.len()];
        let builder = ProfileBuilder::new("stackglass");
        let missing = MissingSymbols::new(&recording.modules.libraries);
        Self {
            builder,
            recording,
            names,
            namers,
            start,
            stacks,
            locations,
            libraries,
            missing,
            lock_names: FxHashMap::default(),
        }
    }

    /// Nanoseconds from the profile's start, for a reading of `CLOCK_MONOTONIC`.
    pub fn time(&self, monotonic: u64) -> u64 {
        monotonic.saturating_sub(self.start)
    }

    pub fn modules(&self) -> &'a ModuleTable {
        &self.recording.modules
    }

    pub fn thread(&mut self, key: ThreadKey) -> ThreadId {
        let thread = &self.recording.threads[&key];
        self.builder.thread(thread.pid, thread.tid, &thread.name, &thread.process)
    }

    /// For a stack of no one time. Generated code whose address was reused has no name in it.
    pub fn stack(&mut self, node: Node) -> StackId {
        self.stack_at(node, UNKNOWN_TIME)
    }

    /// For a stack that was taken at this reading of `CLOCK_MONOTONIC`.
    pub fn stack_at(&mut self, node: Node, time: u64) -> StackId {
        self.resolve(node, time).stack
    }

    fn resolve(&mut self, node: Node, time: u64) -> Resolved {
        let holds = |known: &Resolved| (known.times.0..=known.times.1).contains(&time);
        let mut pending = Vec::new();
        loop {
            let next = pending.last().copied().unwrap_or(node);
            if let Some(resolved) = self.stacks[next.index()].filter(holds) {
                if pending.pop().is_none() {
                    return resolved;
                }
                continue;
            }
            let (caller, frame) = self.recording.stacks.get(next);
            match caller.map(|caller| (caller, self.stacks[caller.index()].filter(holds))) {
                Some((caller, None)) => pending.push(caller),
                known => {
                    let caller = known.and_then(|it| it.1);
                    self.stacks[next.index()] = Some(self.extend(caller, frame, time));
                }
            }
        }
    }

    fn extend(&mut self, caller: Option<Resolved>, frame: Frame, time: u64) -> Resolved {
        /// Interpreter frames and a leaf may follow.
        const DEEPEST: u32 = (MAX_DEPTH - MAX_DEPTH / 8) as u32;
        let (below, depth) = (caller.map(|it| it.stack), caller.map_or(0, |it| it.depth));
        let (is_cut, gaps) = caller.map(|it| (it.is_cut, it.gaps)).unwrap_or_default();
        let times = caller.map_or((0, UNKNOWN_TIME), |it| it.times);
        match (frame, caller) {
            (Frame::Code(_), Some(caller)) if depth >= DEEPEST => caller,
            (Frame::Code(site), _) => {
                let (index, (frames, own_times)) = (site.0 as usize, self.names.frames(site, time));
                if self.locations[index].is_empty() || own_times != (0..=UNKNOWN_TIME) {
                    self.locations[index] = self.locate(site, frames);
                }
                let begins = frames.first().is_some_and(begins_go_stack);
                let (below, depth, is_cut) =
                    if begins { (None, 0, false) } else { (below, depth, is_cut) };
                let locations = &self.locations[index];
                let outer = self.builder.stack(below, locations[0]);
                let stack = locations[1..]
                    .iter()
                    .fold(outer, |stack, &at| self.builder.stack(Some(stack), at));
                let gaps = self.missing.gaps(gaps, self.recording.modules.sites[index].0, frames);
                let times = (times.0.max(*own_times.start()), times.1.min(*own_times.end()));
                Resolved { stack, depth: depth + locations.len() as u32, is_cut, gaps, times }
            }
            (Frame::Interpreted { runtime, id }, _) => {
                let namer = &mut self.namers[usize::from(runtime)];
                if let Some(caller) =
                    caller.filter(|_| depth >= DEEPEST && !namer.replaces_callers())
                {
                    return caller;
                }
                let stack = namer.extend(below, id, &mut self.builder);
                match namer.replaces_callers() {
                    true => Resolved { stack, depth, is_cut: false, gaps: Gaps::default(), times },
                    false => Resolved { stack, depth: depth + 1, is_cut, gaps, times },
                }
            }
            (Frame::Futex(id), _) => {
                let name = self.name_futex(below, self.recording.stacks.futex(id));
                let location = self.builder.frame(&name, FunctionKind::Wait);
                let stack = self.builder.stack(below, location);
                Resolved { stack, depth: depth + 1, is_cut, gaps, times }
            }
            (Frame::Label(label), _) => {
                let (name, kind) = self.recording.stacks.label_text(label);
                let location = self.builder.frame(name, kind);
                let below =
                    if kind == FunctionKind::Runnable { self.outside_gc(below) } else { below };
                let stack = self.builder.stack(below, location);
                let is_cut = is_cut || name == CUT_STACK;
                Resolved { stack, depth: depth + 1, is_cut, gaps, times }
            }
        }
    }

    /// Waiting for a core is no part of a collection, so that GC has one share in every view.
    fn outside_gc(&self, stack: Option<StackId>) -> Option<StackId> {
        let builder = &self.builder;
        let frames = std::iter::successors(stack, |&frame| builder.stacks[frame].caller);
        let is_gc =
            |&frame: &StackId| builder.functions[builder.leaf(frame)].kind == FunctionKind::Gc;
        frames.filter(is_gc).last().map_or(stack, |outermost| builder.stacks[outermost].caller)
    }

    fn locate(&mut self, site: CodeAddress, frames: &[SymbolFrame]) -> Vec<LocationId> {
        let (builder, index) = (&mut self.builder, self.recording.modules.sites[site.0 as usize].0);
        let (raw, address) = self.recording.modules.get(site);
        let build_id = raw.elf().map_or(&[][..], |elf| &elf.build_id);
        let library = *self.libraries[index as usize]
            .get_or_insert_with(|| builder.library(&raw.path, build_id));
        let is_generated = matches!(raw.contents, Contents::Generated(_));
        let place = Place { address: if is_generated { 0 } else { address }, ..Place::default() };
        if !frames.is_empty() {
            return SymbolFrame::locations(frames, builder, library, place.address);
        }
        let start = raw.elf().and_then(|elf| elf.tables.function_start(address)).unwrap_or(address);
        let name = match is_generated {
            true => raw.path.clone(),
            false => format!("{}+{start:#x}", base_name(&raw.path)),
        };
        let function = Function {
            library: Some(library),
            kind: FunctionKind::Unnamed,
            ..Function::named(builder.string(&name))
        };
        let function = builder.function(function);
        vec![builder.location(Location { function, place, inlined: false })]
    }

    /// Adds every thread's rows, whose lengths are in the metric called `metric`.
    pub fn add_samples(&mut self, metric: &str) {
        let recording = self.recording;
        self.builder.metric(metric, Unit::Nanoseconds);
        self.builder.metric(SAMPLES, Unit::Samples);
        for (&key, thread) in recording.threads.iter().filter(|(_, it)| it.account.rows.count > 0) {
            let id = self.thread(key);
            for row in thread.account.rows.iter() {
                // A sample is taken at the end of the time that it stands for.
                let resolved = self.resolve(row.node, (row.start + row.length) * 1000);
                let length = (row.length * 1000) as f64;
                let time = self.time(row.start * 1000);
                self.builder.sample(resolved.stack, id, Some(time), &[length, row.samples.into()]);
                self.builder.meta.cut_stacks += u64::from(resolved.is_cut) * u64::from(row.samples);
                self.missing.add(resolved.gaps, length);
            }
        }
        for warning in self.missing.warnings() {
            self.builder.add_warning(warning);
        }
    }

    pub fn finish(self) -> Unfinished {
        Unfinished::new(self.builder.finish(), self.recording, &self.libraries)
    }
}

/// These start a thread of Go's, or switch to its system stack. Nothing beneath is their caller.
fn begins_go_stack(frame: &SymbolFrame) -> bool {
    let name = frame.name.strip_prefix("runtime.").map(|name| name.trim_end_matches(".abi0"));
    matches!(name, Some("clone" | "rt0_go" | "mcall" | "morestack" | "systemstack"))
}
