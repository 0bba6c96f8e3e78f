//! Finds the processes and threads that came about without any of the agent's wrappers seeing it:
//! by a raw `clone` or `execve`, in a new namespace, or inside libc.

use rustc_hash::{FxHashMap, FxHashSet};

use super::adoption::Adoption;
use super::ring_reader::RingReader;
use crate::event::{Event, EventSink};
use crate::now;
use crate::procfs::{self, SchedStat, Stat, children};
use crate::sources::ptrace::client::TracerClient;

#[derive(Default)]
pub struct UntrackedScanner {
    due: u64,
    round: usize,
    /// Processes without an agent, and whether they were handed to the tracer.
    strays: FxHashMap<u32, bool>,
    /// Where each process's first stack began when its agent was last seen. An `exec` moves it.
    stacks: FxHashMap<u32, u64>,
    /// Threads without a ring, and their CPU clocks as far as those are accounted for.
    threads: FxHashMap<u32, u64>,
    adoption: Adoption,
    /// The threads that were invited to join. One that did keeps its ring after it has ended.
    invited: FxHashSet<u32>,
}

impl UntrackedScanner {
    /// Without `counts_time`, as during a pause, the time of such threads is passed over.
    pub fn scan(
        &mut self,
        agents: &RingReader,
        tracer: &mut TracerClient,
        counts_time: bool,
        sink: &mut dyn EventSink,
    ) {
        const PERIOD: u64 = 50_000_000;
        /// Each thread has its own list of children, and this many lists are read in a round.
        const LISTS: usize = 16;
        let time = now();
        if time < self.due {
            return;
        }
        let with_agent: FxHashSet<u32> = agents.pids().collect();
        let with_tracer: FxHashSet<u32> = tracer.pids().collect();
        (self.due, self.round) =
            (time + PERIOD * (1 + with_agent.len() as u64 / 16), self.round + 1);
        self.stacks.retain(|pid, _| with_agent.contains(pid));
        let (mut strays, mut threads) = (FxHashMap::default(), FxHashMap::default());
        let (mut without_ring, mut invited) = (Vec::new(), FxHashSet::default());
        for (pid, tids) in agents.threads().filter(|(pid, _)| !with_tracer.contains(pid)) {
            let Some(stat) = Stat::of(pid, pid) else { continue };
            let listed = tids.iter().cycle().skip(self.round * LISTS % tids.len().max(1));
            let mut suspects: Vec<_> =
                listed.take(LISTS.min(tids.len())).flat_map(|&tid| children(pid, tid)).collect();
            suspects.retain(|child| !with_agent.contains(child) && !with_tracer.contains(child));
            if self.stacks.get(&pid) != Some(&stat.stack_start) {
                if has_lost_agent(pid) {
                    suspects.push(pid);
                } else {
                    self.stacks.insert(pid, stat.stack_start);
                }
            }
            for suspect in suspects {
                let mut was_tried = self.strays.get(&suspect).copied();
                // It takes two rounds, since an agent may have joined a moment ago.
                if was_tried == Some(false) && !may_yet_join(suspect) {
                    tracer.take_on(suspect, &agents.shared, sink);
                    was_tried = Some(true);
                }
                strays.insert(suspect, was_tried == Some(true));
            }
            let joined = || tids.iter().copied().filter(|tid| self.invited.contains(tid));
            invited.extend(joined());
            let ended = joined().filter(|&tid| Stat::of(pid, tid).is_none()).count();
            if stat.threads > tids.len() - ended && self.stacks.contains_key(&pid) {
                let others = procfs::threads(pid).into_iter().filter(|tid| !tids.contains(tid));
                for tid in others {
                    let accounted = self.account((pid, tid), counts_time, sink);
                    threads.extend(accounted.map(|cpu| (tid, cpu)));
                    without_ring.push((pid, tid));
                }
            }
        }
        (self.strays, self.threads) = (strays, threads);
        invited.extend(without_ring.iter().map(|&(_, tid)| tid));
        self.invited = invited;
        self.adoption.renew(without_ring, &agents.shared);
    }

    /// Reports the CPU time of a thread without a ring, and gives its clock as far as that is done.
    fn account(
        &self,
        (pid, tid): (u32, u32),
        counts_time: bool,
        sink: &mut dyn EventSink,
    ) -> Option<u64> {
        /// Less may be a thread that is starting or ending.
        const NOTICEABLE: u64 = 20_000_000;
        let cpu = SchedStat::of(pid, tid)?.cpu;
        let accounted = self.threads.get(&tid).copied().filter(|_| counts_time).unwrap_or(cpu);
        if cpu.saturating_sub(accounted) < NOTICEABLE {
            return Some(accounted);
        }
        sink.take(Event::Unsampled { pid, tid, cpu: accounted..cpu });
        Some(cpu)
    }
}

fn has_lost_agent(pid: u32) -> bool {
    let maps = procfs::maps(pid, pid).unwrap_or_default();
    !maps.is_empty() && memchr::memmem::find(&maps, b"/memfd:stackglass-rings").is_none()
}

/// Whether the process is still being loaded with the agent, or has hardly run since it was forked.
fn may_yet_join(pid: u32) -> bool {
    let environment = procfs::environment(pid);
    let name = stackglass_ring::SESSION_VARIABLE.to_bytes();
    let is_invited = environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(name));
    let has_run = SchedStat::of(pid, pid).is_some_and(|clocks| clocks.cpu > 5_000_000);
    let is_for_us =
        memchr::memmem::find(&environment, format!("=/proc/{}/fd/", std::process::id()).as_bytes())
            .is_some();
    // A recorder within the recording has a command of its own.
    is_invited && (!is_for_us || has_lost_agent(pid)) || !has_run
}
