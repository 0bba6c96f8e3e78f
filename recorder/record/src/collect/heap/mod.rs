//! Heap mode: follows each sampled block from its allocation to its free.
//!
//! One thread may free what another allocated, and their rings are read one after the other. So
//! changes wait here until every ring has been read past their time, and are then applied in order.

mod mappings;
mod unseen;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{
    AllocationKind, Fate, HeapMetric, Lifetimes, LiveBlock, WarningKind, Weight,
};
use stackglass_ring::heap::{Change, action};

use super::recording::Recording;
use super::stacks::Node;
use crate::assemble::ProfileAssembler;
use crate::event::ThreadKey;
use crate::procfs::is_running;
use crate::unwind::modules::CodeAddress;
use mappings::Mappings;

/// The stack and the thread of an allocation.
pub type Origin = (Node, ThreadKey);

pub struct Heap {
    lifetimes: Lifetimes<Origin>,
    pending: Vec<Pending>,
    /// By a number that is not used again.
    images: FxHashMap<u64, Image>,
    image_count: u64,
    /// For each process, its image that the rings are being read for.
    current: FxHashMap<u32, Current>,
    /// The libraries that are the programs themselves.
    programs: FxHashSet<u32>,
    /// The names of the processes that only the tracer follows.
    without_agent: FxHashMap<u32, String>,
    has_lost_frees: bool,
}

struct Pending {
    time: u64,
    image: u64,
    step: Step,
}

enum Step {
    Change(Change, Option<Origin>),
    /// All that the image holds meets this fate.
    EndAll(Fate),
}

struct Current {
    image: u64,
    latest: u64,
    is_leaving: bool,
}

#[derive(Default)]
struct Image {
    /// By address, with the time that the agent gave.
    blocks: FxHashMap<u64, (u64, LiveBlock<Origin>)>,
    mappings: Mappings,
}

impl Heap {
    pub fn new(start: u64) -> Self {
        Self {
            lifetimes: Lifetimes::new(start),
            pending: Vec::new(),
            images: FxHashMap::default(),
            image_count: 0,
            current: FxHashMap::default(),
            programs: FxHashSet::default(),
            without_agent: FxHashMap::default(),
            has_lost_frees: false,
        }
    }

    pub fn add(&mut self, pid: u32, time: u64, change: Change, origin: Option<Origin>) {
        let current = self.current.entry(pid).or_insert_with(|| {
            self.image_count += 1;
            Current { image: self.image_count, latest: 0, is_leaving: false }
        });
        current.latest = current.latest.max(time);
        if matches!(change.action, action::LEAVE | action::STAY) {
            current.is_leaving = change.action == action::LEAVE;
        }
        self.pending.push(Pending {
            time,
            image: current.image,
            step: Step::Change(change, origin),
        });
    }

    pub fn note_program(&mut self, entry: CodeAddress, recording: &Recording) {
        self.programs.insert(recording.modules.sites[entry.0 as usize].0);
    }

    /// The tracer has taken a process over, for a new program or because the agent handed it over.
    pub fn lose_agent(&mut self, pid: u32, time: u64, name: Option<&str>) {
        self.without_agent.extend(name.map(|name| (pid, name.into())));
        match self.current.get(&pid).map(|current| current.is_leaving) {
            Some(true) => self.end_image(pid, time),
            Some(false) => {
                self.lose_frees(Some(pid), time);
                self.current.remove(&pid);
            }
            None => {}
        }
    }

    /// The image is gone, and was last known to run at `alive`. Its blocks must not seem to be held
    /// beside those of a process that began after it.
    pub fn end_image(&mut self, pid: u32, alive: u64) {
        if let Some(Current { image, latest, is_leaving }) = self.current.remove(&pid) {
            let time = if is_leaving { latest } else { latest.max(alive) } + 1;
            self.pending.push(Pending { time, image, step: Step::EndAll(Fate::Abandoned) });
        }
    }

    /// From `time` on, frees of one process, or of any, may have gone unseen. What was held then is
    /// taken to be freed, since it must not be shown as a leak.
    pub fn lose_frees(&mut self, pid: Option<u32>, time: u64) {
        self.has_lost_frees = true;
        let affected = self.current.iter_mut().filter(|(it, _)| pid.is_none_or(|pid| pid == **it));
        for (_, current) in affected {
            current.latest = current.latest.max(time);
            self.pending.push(Pending {
                time,
                image: current.image,
                step: Step::EndAll(Fate::Freed),
            });
        }
    }

    /// Applies the changes before `time`. Every ring has been read since then.
    pub fn settle(&mut self, time: u64) {
        self.pending.sort_by_key(|pending| pending.time);
        let due = self.pending.partition_point(|pending| pending.time < time);
        for Pending { time, image, step } in self.pending.drain(..due) {
            match step {
                Step::Change(change, origin) => {
                    let image = self.images.entry(image).or_default();
                    image.apply(time, change, origin, &mut self.lifetimes);
                }
                Step::EndAll(fate) => {
                    for block in self.images.remove(&image).iter().flat_map(Image::held) {
                        self.lifetimes.end(block, time, fate);
                    }
                }
            }
        }
    }

    pub fn add_to(&self, assembler: &mut ProfileAssembler, recording: &Recording, end: u64) {
        assembler.builder.metrics = HeapMetric::ALL.map(HeapMetric::metric).into();
        let held = self.images.values().flat_map(Image::held);
        assembler.add_allocations(self.lifetimes.clone(), held, end);
        let builder = &mut assembler.builder;
        unseen::warn_of_allocators(builder, &recording.modules, &self.programs);
        unseen::warn_of_programs(
            builder,
            &self.without_agent.values().map(String::as_str).collect(),
        );
        if self.has_lost_frees {
            builder.warn_of(WarningKind::LostSamples,
                "Some frees could not be recorded. The blocks that were held then count as freed, so leaks from before may be missing.",
                "",
            );
        }
    }

    /// The next profile of a series begins at `start`, with the blocks that are held.
    pub fn begin_profile(&mut self, start: u64) {
        self.lifetimes = Lifetimes::new(start);
        for block in self.images.values_mut().flat_map(Image::held_mut) {
            self.lifetimes.carry_over(block);
        }
        self.without_agent.retain(|&pid, _| is_running(pid));
    }

    /// Those of the blocks that are held, and of the changes that are yet to be applied.
    pub fn origins_mut(&mut self) -> impl Iterator<Item = &mut Origin> {
        let held = self.images.values_mut().flat_map(Image::held_mut).map(|block| &mut block.site);
        held.chain(self.pending.iter_mut().filter_map(|pending| match &mut pending.step {
            Step::Change(_, origin) => origin.as_mut(),
            Step::EndAll(_) => None,
        }))
    }

    pub fn renumber_libraries(&mut self, renumbered: &[Option<u32>]) {
        self.programs = self.programs.iter().filter_map(|&old| renumbered[old as usize]).collect();
    }
}

impl Image {
    fn apply(
        &mut self,
        time: u64,
        change: Change,
        origin: Option<Origin>,
        lifetimes: &mut Lifetimes<Origin>,
    ) {
        let Change { address, size, detail, .. } = change;
        let pages = address..address.saturating_add(size);
        match (change.action, origin) {
            (action::ALLOCATE, Some(origin)) => {
                // The address is in use again, so its block was freed, seen or not.
                if let Some((_, earlier)) = self.blocks.remove(&address) {
                    lifetimes.end(earlier, time, Fate::Freed);
                }
                let weight = Weight::sampled(size, detail);
                let block = lifetimes.begin(origin, AllocationKind::Block, time, weight);
                self.blocks.insert(address, (time, block));
            }
            // The free of a `realloc` is written late, when the address may have a later block.
            (action::FREE, _) if self.blocks.get(&address).is_some_and(|it| it.0 < time) => {
                match self.blocks.remove(&address) {
                    Some((born, block)) if born == detail => lifetimes.end_temporary(block, time),
                    Some((_, block)) => lifetimes.end(block, time, Fate::Freed),
                    None => {}
                }
            }
            (action::MAP, Some(origin)) => self.mappings.map(pages, origin, time, lifetimes),
            (action::UNMAP, _) => self.mappings.unmap(pages, time, lifetimes),
            (action::MOVE_FROM, _) => self.mappings.move_from(pages, time, lifetimes),
            (action::MOVE_TO, Some(origin)) => {
                self.mappings.move_to(pages, origin, (detail, time), lifetimes);
            }
            _ => {}
        }
    }

    fn held(&self) -> impl Iterator<Item = LiveBlock<Origin>> {
        self.blocks.values().map(|&(_, block)| block).chain(self.mappings.held())
    }

    fn held_mut(&mut self) -> impl Iterator<Item = &mut LiveBlock<Origin>> {
        self.blocks.values_mut().map(|(_, block)| block).chain(self.mappings.held_mut())
    }
}

#[cfg(test)]
mod tests {
    use stackglass_analysis::model::{FunctionKind, Id, StackId, ThreadId};

    use super::*;
    use crate::collect::stacks::AddressStacks;

    /// The size and the fate of each row, after these changes: process, time, action, address, size.
    fn rows(mut heap: Heap, changes: &[(u32, u64, u32, u64, u64)]) -> Vec<(u64, Fate)> {
        add(&mut heap, changes);
        heap.settle(u64::MAX);
        let held = heap.images.values().flat_map(Image::held);
        let rows = heap.lifetimes.finish(held, 100, |_, _| (StackId::at(0), ThreadId::at(0)));
        let mut rows: Vec<_> = rows.iter().map(|it| (it.weight.bytes as u64, it.fate)).collect();
        rows.sort_by_key(|row| row.0);
        rows
    }

    fn add(heap: &mut Heap, changes: &[(u32, u64, u32, u64, u64)]) {
        let origin =
            (AddressStacks::default().push_label(None, "f", FunctionKind::Code), ThreadKey(0));
        for &(pid, time, action, address, size) in changes {
            heap.add(pid, time, Change { action, address, size, detail: 1, tid: 0 }, Some(origin));
        }
    }

    #[test]
    fn a_free_that_is_read_before_its_allocation_is_no_leak() {
        let changes = [(1, 5, action::FREE, 16, 0), (1, 3, action::ALLOCATE, 16, 10)];
        assert_eq!(rows(Heap::new(0), &changes), [(10, Fate::Freed)]);
    }

    #[test]
    fn a_late_free_spares_the_next_block_at_its_address() {
        let mut heap = Heap::new(0);
        add(&mut heap, &[(1, 2, action::ALLOCATE, 16, 10), (1, 6, action::ALLOCATE, 16, 20)]);
        heap.settle(7);
        let late = [(1, 4, action::FREE, 16, 0)];
        assert_eq!(rows(heap, &late), [(10, Fate::Freed), (20, Fate::Held)]);
    }

    #[test]
    fn blocks_whose_frees_may_be_lost_are_no_leaks() {
        let mut heap = Heap::new(0);
        add(&mut heap, &[(1, 2, action::ALLOCATE, 16, 10), (2, 2, action::ALLOCATE, 16, 20)]);
        heap.lose_frees(Some(1), 5);
        let later = [(1, 6, action::ALLOCATE, 32, 30)];
        assert_eq!(rows(heap, &later), [(10, Fate::Freed), (20, Fate::Held), (30, Fate::Held)]);
    }

    #[test]
    fn a_mapping_replaces_the_pages_that_it_covers() {
        let changes = [(1, 2, action::MAP, 100, 100), (1, 3, action::MAP, 110, 20)];
        let wanted = [(10, Fate::Held), (20, Fate::Freed), (20, Fate::Held), (70, Fate::Held)];
        assert_eq!(rows(Heap::new(0), &changes), wanted);
    }
}
