//! Finds the processes and threads that came about without any of the agent's wrappers seeing it:
//! by a raw `clone` or `execve`, in a new namespace, or inside libc.

use std::fs;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::FunctionKind;

use super::agents::Agents;
use super::invitations::Invitations;
use super::now;
use super::procfs::{self, SchedStat, Stat};
use super::recording::{Recording, ThreadKey};
use super::traced::Traced;

const NOT_SAMPLED: &str = "[thread that cannot be sampled]";

#[derive(Default)]
pub struct Census {
    due: u64,
    round: usize,
    /// Processes without an agent, and whether they were handed to the tracer.
    strays: FxHashMap<u32, bool>,
    /// Where each process's first stack began when its agent was last seen. An `exec` moves it.
    stacks: FxHashMap<u32, u64>,
    /// Threads without a ring, and their CPU clocks as far as those are accounted for.
    threads: FxHashMap<u32, (Option<ThreadKey>, u64)>,
    invitations: Invitations,
    /// The threads that were invited to join. One that did keeps its ring after it has ended.
    invited: FxHashSet<u32>,
}

impl Census {
    pub fn take(&mut self, agents: &Agents, traced: &mut Traced, recording: &mut Recording) {
        const PERIOD: u64 = 50_000_000;
        /// Each thread has its own list of children, and this many lists are read in a round.
        const LISTS: usize = 16;
        let time = now();
        if time < self.due {
            return;
        }
        let with_agent: FxHashSet<u32> = agents.pids().collect();
        let with_tracer: FxHashSet<u32> = traced.pids().collect();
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
                    traced.take_on(suspect, &agents.shared, recording);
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
                    threads.extend(self.account(pid, tid, recording).map(|it| (tid, it)));
                    without_ring.push((pid, tid));
                }
            }
        }
        (self.strays, self.threads) = (strays, threads);
        invited.extend(without_ring.iter().map(|&(_, tid)| tid));
        self.invited = invited;
        self.invitations.renew(without_ring, &agents.shared);
    }

    /// Counts the CPU time of a thread without a ring, so that the shares of the others are right.
    fn account(
        &self,
        pid: u32,
        tid: u32,
        recording: &mut Recording,
    ) -> Option<(Option<ThreadKey>, u64)> {
        /// Less may be a thread that is starting or ending.
        const NOTICEABLE: u64 = 20_000_000;
        let cpu = SchedStat::of(pid, tid)?.cpu;
        let (key, accounted) =
            self.threads.get(&tid).copied().filter(|_| !recording.is_paused).unwrap_or((None, cpu));
        if cpu.saturating_sub(accounted) < NOTICEABLE || recording.period == 0 {
            return Some((key, accounted));
        }
        let key = key.unwrap_or_else(|| recording.thread(pid, tid));
        let node = recording.stacks.push_label(None, NOT_SAMPLED, FunctionKind::Runtime);
        let ledger = &mut recording.get(key).ledger;
        ledger.skip_to(accounted);
        ledger.charge(node, now(), cpu);
        recording.warn(
            "Some threads were not started through the agent and could not be signalled, so their time has no stacks.",
            "Attach to the running process with --pid, which samples every thread.",
        );
        Some((Some(key), cpu))
    }
}

fn children(pid: u32, tid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    list.split_ascii_whitespace().flat_map(str::parse).collect()
}

fn has_lost_agent(pid: u32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    !maps.is_empty() && memchr::memmem::find(&maps, b"/memfd:stackglass-rings").is_none()
}

/// Whether the process is still being loaded with the agent, or has hardly run since it was forked.
fn may_yet_join(pid: u32) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let name = stackglass_ring::SESSION_VARIABLE.to_bytes();
    let is_invited = environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(name));
    let has_run = SchedStat::of(pid, pid).is_some_and(|clocks| clocks.cpu > 5_000_000);
    let is_for_us =
        memchr::memmem::find(&environment, format!("=/proc/{}/fd/", std::process::id()).as_bytes())
            .is_some();
    // A recorder within the recording has a command of its own.
    is_invited && (!is_for_us || has_lost_agent(pid)) || !has_run
}
