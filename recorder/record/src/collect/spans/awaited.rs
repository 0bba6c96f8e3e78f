//! Wall mode: puts each wait under a frame that names the peers which owed its thread a reply.
//!
//! An event loop waits for all of its sockets in one call, which does not say for whom.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{
    Endpoint, FunctionKind, Peer, ProfileBuilder, StackId, TargetKind, ThreadId, WaitKind,
    awaiting_frame,
};
use stackglass_analysis::view::resource::{Resource, Resources};

use super::exchanges::NamedPeer;

/// A bit for each of [`Owed::peers`]. There are about a dozen.
type PeerSet = u32;

#[derive(Default)]
pub struct Owed {
    peers: Vec<NamedPeer>,
    /// When each of a thread's exchanges began or ended, with its peer and 1 or -1.
    changes: FxHashMap<ThreadId, Vec<(u64, usize, i32)>>,
}

/// Whose a wait is.
#[derive(Clone, Copy)]
enum Claim {
    /// That of the database at the port which it names.
    Always(PeerSet),
    /// That of those of these peers that owe a reply.
    WhileOwing(PeerSet),
}

impl Owed {
    pub fn add(&mut self, thread: ThreadId, time: Range<u64>, peer: NamedPeer) {
        let peer = self.index(peer);
        self.changes
            .entry(thread)
            .or_default()
            .extend([(time.start, peer, 1), (time.end, peer, -1)]);
    }

    fn index(&mut self, peer: NamedPeer) -> usize {
        self.peers.iter().position(|&known| known == peer).unwrap_or_else(|| {
            self.peers.push(peer);
            self.peers.len() - 1
        })
    }

    pub fn name_waits(mut self, builder: &mut ProfileBuilder, ports: &FxHashMap<u16, NamedPeer>) {
        if self.changes.is_empty() {
            return;
        }
        let ports = ports.iter().map(|(&port, &peer)| (port, 1 << self.index(peer))).collect();
        let mut claims = self.claims(builder, &ports);
        let changes = std::mem::take(&mut self.changes);
        let owing: FxHashMap<_, _> =
            changes.into_iter().map(|(thread, changes)| (thread, owing(changes))).collect();
        claim_unix_sockets(builder, &owing, &mut claims);
        let mut stacks = FxHashMap::default();
        let samples = std::mem::take(&mut builder.samples);
        for (row, claim) in claims.into_iter().enumerate() {
            let (stack, thread, start) =
                (samples.stack[row], samples.thread[row], samples.time[row]);
            let [length, count] = [0, 1].map(|metric| samples.costs.columns[metric][row]);
            let pieces = match (claim, owing.get(&thread)) {
                (Some(Claim::Always(peers)), _) => vec![(start, peers)],
                (Some(Claim::WhileOwing(peers)), Some(owing)) => {
                    pieces(owing, start..start + length as u64, peers)
                }
                _ => {
                    builder.sample(stack, thread, Some(start), &[length, count]);
                    continue;
                }
            };
            let ends = pieces.iter().skip(1).map(|it| it.0).chain([start + length as u64]);
            for (&(from, peers), until) in pieces.iter().zip(ends) {
                let stack = *stacks
                    .entry((stack, peers))
                    .or_insert_with(|| self.under_peers(builder, stack, peers));
                let counted = |time: u64| (count * (time - start) as f64 / length.max(1.0)).round();
                let costs = [(until - from) as f64, counted(until) - counted(from)];
                builder.sample(stack, thread, Some(from), &costs);
            }
        }
    }

    /// For each row of the samples. A wait that is known to be a database's already has none.
    fn claims(
        &self,
        builder: &ProfileBuilder,
        ports: &FxHashMap<u16, PeerSet>,
    ) -> Vec<Option<Claim>> {
        use WaitKind::{Epoll, Poll, Read, Receive, Unseen};
        let resources = Resources::new(builder);
        let indexed = self.peers.iter().enumerate();
        let databases = indexed.filter(|it| it.1.peer.is_database()).map(|it| 1 << it.0).sum();
        let claim = |(&stack, &thread): (&StackId, &ThreadId)| {
            let wait = builder.wait_at(stack).filter(|_| self.changes.contains_key(&thread))?;
            match (wait.kind, wait.target_kind()) {
                _ if !matches!(
                    resources.of(stack, thread),
                    Resource::Network | Resource::Other
                ) =>
                {
                    None
                }
                (Epoll, _) | (Poll, None) => Some(Claim::WhileOwing(PeerSet::MAX)),
                (_, Some(TargetKind::Tcp(Endpoint { port, .. }))) => {
                    ports.get(&port?).copied().map(Claim::Always)
                }
                (Poll | Read | Receive, Some(TargetKind::Unix | TargetKind::Socket))
                | (Unseen, _) => Some(Claim::WhileOwing(databases)),
                _ => None,
            }
        };
        builder.samples.stack.iter().zip(&builder.samples.thread).map(claim).collect()
    }

    /// Databases are named first, which makes the wait database time.
    fn under_peers(&self, builder: &mut ProfileBuilder, wait: StackId, set: PeerSet) -> StackId {
        let indexed = self.peers.iter().enumerate();
        let mut peers: Vec<_> = indexed.filter(|it| set >> it.0 & 1 == 1).map(|it| it.1).collect();
        if peers.is_empty() {
            return wait;
        }
        peers.sort_by_key(|it| (it.peer == Peer::Network, it.name));
        let names: Vec<_> = peers.iter().map(|it| it.name).collect();
        let frame = builder.frame(&awaiting_frame(&names.join(" and ")), FunctionKind::Runtime);
        let leaf = builder.stacks[wait];
        let caller = builder.stack(leaf.caller, frame);
        builder.stack(Some(caller), leaf.location)
    }
}

/// The peers that owe a reply from each time on.
fn owing(mut changes: Vec<(u64, usize, i32)>) -> Vec<(u64, PeerSet)> {
    changes.sort_unstable();
    let mut open = [0; PeerSet::BITS as usize];
    let mut owing = vec![(0, 0)];
    for (time, peer, change) in changes {
        open[peer] += change;
        let before = owing[owing.len() - 1].1;
        owing.pop_if(|last| last.0 == time);
        owing.push((time, before & !(1 << peer) | PeerSet::from(open[peer] > 0) << peer));
    }
    owing
}

/// Where each piece of `time` begins, with those of `peers` that owe a reply in it.
fn pieces(owing: &[(u64, PeerSet)], time: Range<u64>, peers: PeerSet) -> Vec<(u64, PeerSet)> {
    let first = owing.partition_point(|it| it.0 <= time.start) - 1;
    let inside = owing[first..].iter().take_while(|it| it.0 <= time.start || it.0 < time.end);
    let mut pieces: Vec<_> = inside.map(|it| (it.0.max(time.start), it.1 & peers)).collect();
    pieces.dedup_by_key(|piece| piece.1);
    pieces
}

/// A wait may be shorter than a sample, which then reaches past its exchange. So a Unix socket is a
/// database's in all its waits if that database owed a reply for most of their time.
fn claim_unix_sockets(
    builder: &ProfileBuilder,
    owing: &FxHashMap<ThreadId, Vec<(u64, PeerSet)>>,
    claims: &mut [Option<Claim>],
) {
    let samples = &builder.samples;
    let socket = |row: usize| {
        let target = builder.wait_at(samples.stack[row])?.target.as_ref()?;
        (target.kind == TargetKind::Unix).then_some(&*target.name)
    };
    let mut times = FxHashMap::<&str, FxHashMap<PeerSet, u64>>::default();
    for (row, claim) in claims.iter().enumerate() {
        let (Some(Claim::WhileOwing(peers)), Some(socket)) = (*claim, socket(row)) else {
            continue;
        };
        let start = samples.time[row];
        let mut end = start + samples.costs.columns[0][row] as u64;
        for (from, peers) in
            pieces(&owing[&samples.thread[row]], start..end, peers).into_iter().rev()
        {
            *times.entry(socket).or_default().entry(peers).or_default() += end - from;
            end = from;
        }
    }
    for (row, claim) in claims.iter_mut().enumerate().filter(|it| it.1.is_some()) {
        let Some(times) = socket(row).and_then(|socket| times.get(socket)) else { continue };
        let all: u64 = times.values().sum();
        if let Some((&peers, _)) =
            times.iter().find(|&(&peers, &time)| peers != 0 && 2 * time > all)
        {
            *claim = Some(Claim::Always(peers));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_cut_where_its_peers_change() {
        let owing =
            owing(vec![(2, 0, 1), (6, 0, -1), (3, 0, 1), (4, 0, -1), (5, 1, 1), (9, 1, -1)]);
        assert_eq!(pieces(&owing, 1..8, 0b11), [(1, 0), (2, 0b01), (5, 0b11), (6, 0b10)]);
        assert_eq!(pieces(&owing, 3..20, 0b01), [(3, 0b01), (6, 0)]);
    }
}
