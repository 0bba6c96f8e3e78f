//! Gives a recording's addresses their names, and so makes a profile of it.

mod advice;
mod jit;
mod names;
mod symbols;

use stackglass_analysis::import::elf::attach_code;
use stackglass_analysis::model::{
    CUT_STACK, Function, FunctionKind, LibraryId, Location, LocationId, MAX_DEPTH, Place, Profile,
    ProfileBuilder, SAMPLES, StackId, ThreadId, Unit, base_name,
};

use super::code::Site;
use super::library::Contents;
use super::recording::{Recording, ThreadKey};
use super::ruby::{Ruby, Splicer};
use super::stacks::{Frame, Node};
use names::Named;
pub use names::Names;

/// A profile in the making.
pub struct Naming<'a> {
    pub builder: ProfileBuilder,
    recording: &'a Recording,
    names: &'a Names,
    ruby: Splicer<'a>,
    /// `CLOCK_MONOTONIC` at the profile's time 0.
    start: u64,
    stacks: Vec<Option<Resolved>>,
    locations: Vec<Vec<LocationId>>,
    libraries: Vec<Option<LibraryId>>,
}

#[derive(Clone, Copy)]
struct Resolved {
    stack: StackId,
    depth: u32,
    is_cut: bool,
    /// The library of the innermost code, if that has no name.
    unnamed: Option<u32>,
}

impl<'a> Naming<'a> {
    pub(super) fn new(
        recording: &'a Recording,
        names: &'a Names,
        ruby: &'a Ruby,
        start: u64,
    ) -> Self {
        let stacks = vec![None; recording.stacks.count()];
        let locations = vec![Vec::new(); recording.code.sites.len()];
        let libraries = vec![None; recording.code.libraries.len()];
        let builder = ProfileBuilder::new("stackglass");
        let ruby = Splicer::new(ruby);
        Self { builder, recording, names, ruby, start, stacks, locations, libraries }
    }

    /// Nanoseconds from the profile's start, for a reading of `CLOCK_MONOTONIC`.
    pub fn time(&self, monotonic: u64) -> u64 {
        monotonic.saturating_sub(self.start)
    }

    pub fn thread(&mut self, key: ThreadKey) -> ThreadId {
        let thread = &self.recording.threads[key.0 as usize];
        self.builder.thread(thread.pid, thread.tid, &thread.name, &thread.process)
    }

    pub fn stack(&mut self, node: Node) -> StackId {
        self.resolve(node).stack
    }

    fn resolve(&mut self, node: Node) -> Resolved {
        let mut pending = Vec::new();
        loop {
            let next = pending.last().copied().unwrap_or(node);
            if let Some(resolved) = self.stacks[next.index()] {
                if pending.pop().is_none() {
                    return resolved;
                }
                continue;
            }
            let (caller, frame) = self.recording.stacks.get(next);
            match caller.map(|caller| (caller, self.stacks[caller.index()])) {
                Some((caller, None)) => pending.push(caller),
                known => {
                    self.stacks[next.index()] = Some(self.extend(known.and_then(|it| it.1), frame))
                }
            }
        }
    }

    fn extend(&mut self, caller: Option<Resolved>, frame: Frame) -> Resolved {
        /// Interpreter frames and a leaf may follow.
        const DEEPEST: u32 = (MAX_DEPTH - MAX_DEPTH / 8) as u32;
        let (below, depth) = (caller.map(|it| it.stack), caller.map_or(0, |it| it.depth));
        let (is_cut, unnamed) = caller.map_or((false, None), |it| (it.is_cut, it.unnamed));
        match (frame, caller) {
            (Frame::Code(_), Some(caller)) if depth >= DEEPEST => caller,
            (Frame::Code(site), _) => {
                let index = site.0 as usize;
                if self.locations[index].is_empty() {
                    self.locations[index] = self.locate(site);
                }
                let begins = self.names.frames[index].first().is_some_and(Named::begins_go_stack);
                let (below, depth, is_cut) =
                    if begins { (None, 0, false) } else { (below, depth, is_cut) };
                let locations = &self.locations[index];
                let outer = self.builder.stack(below, locations[0]);
                let stack = locations[1..]
                    .iter()
                    .fold(outer, |stack, &at| self.builder.stack(Some(stack), at));
                let unnamed = self.names.frames[index]
                    .is_empty()
                    .then_some(self.recording.code.sites[index].0);
                Resolved { stack, depth: depth + locations.len() as u32, is_cut, unnamed }
            }
            (Frame::Guest(guest), Some(caller)) => {
                // The interpreter's own frames are gone, and with them their faults.
                let stack = self.ruby.splice(guest, caller.stack, &mut self.builder);
                Resolved { stack, depth, is_cut: false, unnamed: None }
            }
            (Frame::Label(_) | Frame::Guest(_), _) => {
                let (name, kind) = match frame {
                    Frame::Label(label) => self.recording.stacks.label_text(label),
                    _ => (CUT_STACK, FunctionKind::Runtime),
                };
                let location = self.builder.frame(name, kind);
                let stack = self.builder.stack(below, location);
                Resolved { stack, depth: depth + 1, is_cut: is_cut || name == CUT_STACK, unnamed }
            }
        }
    }

    fn locate(&mut self, site: Site) -> Vec<LocationId> {
        let (builder, index) = (&mut self.builder, self.recording.code.sites[site.0 as usize].0);
        let (raw, address) = self.recording.code.get(site);
        let build_id = raw.elf().map_or(&[][..], |elf| &elf.build_id);
        let library = Some(
            *self.libraries[index as usize]
                .get_or_insert_with(|| builder.library(&raw.path, build_id)),
        );
        let frames = &self.names.frames[site.0 as usize];
        let is_generated = matches!(raw.contents, Contents::Generated { .. });
        let place = Place { address: if is_generated { 0 } else { address }, ..Place::default() };
        if frames.is_empty() {
            let start =
                raw.elf().and_then(|elf| elf.tables.function_start(address)).unwrap_or(address);
            let name = if is_generated {
                raw.path.clone()
            } else {
                format!("{}+{start:#x}", base_name(&raw.path))
            };
            let function = Function {
                library,
                kind: FunctionKind::Unnamed,
                ..Function::named(builder.string(&name))
            };
            let function = builder.function(function);
            return vec![builder.location(Location { function, place, inlined: false })];
        }
        let locate = |(depth, frame): (usize, &Named)| {
            let [home, file] =
                [&frame.home, &frame.file].map(|path| path.as_ref().map(|path| builder.file(path)));
            let function =
                Function { library, file: home, ..Function::named(builder.string(&frame.name)) };
            let (function, place) =
                (builder.function(function), Place { file, line: frame.line, ..place });
            builder.location(Location { function, place, inlined: depth > 0 })
        };
        frames.iter().enumerate().map(locate).collect()
    }

    /// Adds every thread's rows, whose lengths are in the metric called `metric`.
    pub(super) fn add_samples(&mut self, metric: &str) {
        /// A library is worth a word if this share of the time in it has no name.
        const NOTICEABLE: f64 = 0.02;
        let recording = self.recording;
        self.builder.metric(metric, Unit::Nanoseconds);
        self.builder.metric(SAMPLES, Unit::Samples);
        let (mut unnamed, mut total) = (vec![0.0; self.libraries.len()], 0.0);
        for (index, thread) in
            recording.threads.iter().enumerate().filter(|(_, it)| it.ledger.rows.count > 0)
        {
            let id = self.thread(ThreadKey(index as u32));
            for row in thread.ledger.rows.iter() {
                let (resolved, length) = (self.resolve(row.node), (row.length * 1000) as f64);
                let time = self.time(row.start * 1000);
                self.builder.sample(resolved.stack, id, Some(time), &[length, row.samples.into()]);
                self.builder.meta.cut_stacks += u64::from(resolved.is_cut) * u64::from(row.samples);
                resolved
                    .unnamed
                    .into_iter()
                    .for_each(|library| unnamed[library as usize] += length);
                total += length;
            }
        }
        for (library, _) in
            recording.code.libraries.iter().zip(unnamed).filter(|it| it.1 > total * NOTICEABLE)
        {
            let warning = advice::for_unnamed(library);
            self.builder.warn(warning.text, warning.remedy);
        }
    }

    /// Ends the profile, with the machine code of its functions.
    pub(super) fn finish(self) -> Profile {
        let mut profile = self.builder.finish();
        for (library, id) in self.recording.code.libraries.iter().zip(self.libraries) {
            if let (Some(id), Some(bytes)) = (id, library.elf().and_then(|elf| elf.bytes())) {
                attach_code(&mut profile, id, &bytes).ok();
            }
        }
        profile
    }
}
