//! All that has been gathered, before it has names.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{FunctionKind, Warning, WarningKind};

use super::pauses::Pauses;
use super::stacks::{AddressStacks, Frame, Node};
use super::threads::Thread;
use crate::event::{RawStack, SpaceId, StackStart, ThreadKey, ThreadRef};
use crate::now;
use crate::procfs::is_running;
use crate::rights::Rights;
use crate::runtimes::Runtimes;
use crate::unwind::address_space::AddressSpace;
use crate::unwind::modules::ModuleTable;
use crate::unwind::{Outcome, PreviousStack, UnwindContext, Unwinder, Unwound};
use crate::wait_state::WaitState;

#[derive(Default)]
pub struct Recording {
    pub stacks: AddressStacks,
    pub modules: ModuleTable,
    pub threads: BTreeMap<ThreadKey, Thread>,
    /// How many there have ever been.
    pub thread_count: u64,
    /// By process, or under 0 for those that have ended, the CPU time of the threads that have been forgotten.
    pub forgotten_cpu: FxHashMap<u32, u64>,
    /// The threads that have a [`WaitState`].
    pub watched: Vec<ThreadRef>,
    pub warnings: Vec<Warning>,
    pub lost: u64,
    /// Some process could not be traced, or not all of the time.
    pub has_untraced: bool,
    pub ticks: u64,
    pub is_wall: bool,
    pub is_paused: bool,
    pub pauses: Pauses,
    /// What each process may read, and when that was last looked up.
    pub rights: FxHashMap<u32, (Rights, u64)>,
    /// Nanoseconds between samples.
    pub period: u64,
    pub(super) unwinder: Unwinder,
    /// The tracer stops every thread for its I/O calls.
    pub(super) traces_calls: bool,
    pub(super) by_id: FxHashMap<(u32, u32), ThreadKey>,
    pub(super) spaces: FxHashMap<SpaceId, AddressSpace>,
}

impl Recording {
    pub fn new(period: u64, is_wall: bool, traces_calls: bool) -> Self {
        Self { period, is_wall, traces_calls, ..Self::default() }
    }

    /// Call while a process is being sampled. It may give up rights as it runs.
    pub fn note_rights(&mut self, pid: u32) {
        const TRUSTED_FOR: u64 = 20_000_000;
        let time = now();
        if self.rights.get(&pid).is_none_or(|&(_, noted)| time > noted + TRUSTED_FOR)
            && let Some(rights) = Rights::of_running(pid)
        {
            // What it named as one user must not be read as root because it has run `su` since.
            let earlier = self.rights.remove(&pid).filter(|_| rights == Rights::default());
            self.rights.insert(pid, (earlier.map_or(rights, |(earlier, _)| earlier), time));
        }
    }

    pub(super) fn space(&mut self, id: SpaceId) -> &mut AddressSpace {
        self.spaces.entry(id).or_insert_with(|| AddressSpace::new(id.pid))
    }

    /// The frame for an address of a running process, in the map of `epoch` or else the latest.
    pub(super) fn code_frame(&mut self, id: SpaceId, epoch: Option<u32>, address: u64) -> Frame {
        let space = self.spaces.entry(id).or_insert_with(|| AddressSpace::new(id.pid));
        let epoch = epoch.unwrap_or(space.latest_epoch());
        let site = space.at(epoch).site(&mut self.modules, address).or_else(|| {
            space.refresh(epoch, id.pid, || true);
            space.at(epoch).site(&mut self.modules, address)
        });
        site.map_or_else(
            || self.stacks.label(&format!("{address:#x}"), FunctionKind::Unnamed),
            Frame::Code,
        )
    }

    /// Every source's stacks are unwound here. `previous` is the last stack from the same memory.
    pub(super) fn unwind(
        &mut self,
        stack: RawStack,
        previous: &mut PreviousStack,
        runtimes: &mut Runtimes,
    ) -> Unwound {
        let RawStack { space: id, epoch, start, memory, refresh } = stack;
        let space = self.spaces.entry(id).or_insert_with(|| AddressSpace::new(id.pid));
        let epoch = epoch.unwrap_or(space.latest_epoch());
        let mut walk = |space: &mut AddressSpace| {
            let (modules, space) = (&mut self.modules, space.at(epoch));
            self.unwinder.walk(
                &mut UnwindContext { modules, space, memory },
                start.into(),
                previous,
                &mut |frame| runtimes.step(id, frame),
            )
        };
        let mut outcome = walk(space);
        if outcome == Outcome::Unmapped {
            refresh(space);
            outcome = walk(space);
        }
        let registers = match start {
            StackStart::Running(registers) => Some(registers),
            StackStart::Blocked { .. } => None,
        };
        let unwound =
            self.unwinder.finish(outcome, registers, &self.modules, &mut self.stacks, previous);
        memory.note_walk(previous);
        unwound
    }

    pub fn warn(&mut self, text: impl Into<String>, remedy: impl Into<String>) {
        self.add_warning(WarningKind::Other.warning(text, remedy));
    }

    pub fn add_warning(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Drops the samples and their stacks, and the threads that were gone a while before `cut`.
    /// Only the `kept` stacks and threads stay, and those stacks get new ids.
    pub fn forget<'a>(
        &mut self,
        cut: u64,
        kept: impl IntoIterator<Item = &'a mut (Node, ThreadKey)>,
    ) {
        /// Another source's records of a thread may still be on their way when it is found gone.
        const LATE_RECORDS: u64 = 100_000_000;
        let (nodes, kept_threads): (Vec<_>, FxHashSet<_>) =
            kept.into_iter().map(|(node, thread)| (node, *thread)).unzip();
        self.stacks.keep_only(nodes);
        self.lost = 0;
        self.rights.retain(|&pid, _| is_running(pid));
        let is_unused = |key: &ThreadKey, thread: &mut Thread| {
            thread.dropped.is_some_and(|time| time + LATE_RECORDS < cut)
                && !kept_threads.contains(key)
        };
        for (_, thread) in self.threads.extract_if(.., is_unused) {
            *self.forgotten_cpu.entry(thread.pid).or_default() += thread.account.cpu_in_rows;
        }
        let ended =
            self.forgotten_cpu.extract_if(|&pid, _| !is_running(pid)).map(|(_, cpu)| cpu).sum();
        self.forgotten_cpu.insert(0, ended);
        self.by_id.retain(|_, key| self.threads.contains_key(key));
        self.watched.retain(|thread| self.threads.contains_key(&thread.key));
        let pids: FxHashSet<u32> = self.by_id.keys().map(|&(pid, _)| pid).collect();
        self.spaces.retain(|id, _| pids.contains(&id.pid) || is_running(id.pid));
        for thread in self.threads.values_mut() {
            thread.account.forget();
            thread.previous = PreviousStack::default();
            thread.watch.iter_mut().for_each(WaitState::wake);
        }
    }

    /// Drops the libraries that no process maps, no stack runs through and none has used since the
    /// last call. If there were any, it gives each library's new number, and every `CodeAddress` outside the
    /// stacks is void. So call it after [`forget`](Self::forget).
    pub fn forget_libraries(&mut self) -> Option<Vec<Option<u32>>> {
        let places: FxHashMap<_, _> =
            self.stacks.sites().map(|site| (site, self.modules.sites[site.0 as usize])).collect();
        let mapped = self.spaces.values().flat_map(AddressSpace::libraries);
        let used = mapped.chain(places.values().map(|&(library, _)| library)).collect();
        let renumbered = self.modules.forget_unused(&used)?;
        for space in self.spaces.values_mut() {
            space.renumber_libraries(&renumbered);
        }
        self.stacks.replace_sites(|site| {
            let (library, address) = places[&site];
            let library = renumbered[library as usize].expect("a library that is used is kept");
            self.modules.site(library, address)
        });
        self.unwinder = Unwinder::default();
        Some(renumbered)
    }
}
