//! Wall mode: who holds the locks that threads wait for, and what the holder is doing meanwhile.
//!
//! glibc's locks record their owners, so each look at a waiter reads that. If the owner is blocked,
//! its stack is known. If it runs, its agent marks the samples that it takes with the lock held.

pub mod futex;
mod holds;

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackglass_ring::Header;
use stackglass_ring::locks::MOST_CONTENDED;

use super::recording::Recording;
use super::stacks::{Frame, Futex, Node};
use crate::event::{ThreadKey, ThreadRef};
use crate::io::memory;
use futex::{FutexCall, OwnerWord};

/// A lock in one process, by the address at which it keeps its owner.
type LockId = (u32, u64);

#[derive(Default)]
pub struct Locks {
    /// The threads that were last seen waiting for a lock that records its owner.
    waiting: FxHashMap<ThreadKey, Waiting>,
    /// The waits that each blocked thread was last seen in.
    blocked_in: FxHashMap<ThreadKey, Node>,
    /// By waiter, in order of time.
    looks: FxHashMap<ThreadKey, Vec<Look>>,
    /// The samples of each thread that were taken while it held a lock, in order of time.
    holding: FxHashMap<(ThreadKey, LockId), Vec<(u64, Node)>>,
    /// The locks that a thread's next sample is to be noted for, and the time of that sample.
    announced: FxHashMap<ThreadKey, (u64, Vec<u64>)>,
    /// The locks that agents watch, each with the time of its latest waiter.
    watched: [Option<(LockId, u64)>; MOST_CONTENDED],
}

#[derive(Clone, Copy)]
struct Waiting {
    frame: Frame,
    word: OwnerWord,
    is_private: bool,
    /// When this wait was first seen.
    since: u64,
}

/// What consecutive looks at one wait found.
struct Look {
    first: u64,
    last: u64,
    /// The leaf of the waiter's stack.
    frame: Frame,
    holder: Option<Holder>,
}

#[derive(Clone, Copy, PartialEq)]
struct Holder {
    thread: ThreadKey,
    lock: LockId,
    is_writer: bool,
    /// Its wait, if it was blocked.
    stack: Option<Node>,
}

/// A wait on a futex, as it was read while the thread stood still.
pub struct FutexWait {
    call: FutexCall,
    word: Option<OwnerWord>,
    variable: Option<(u32, u64)>,
    has_owner: bool,
}

impl FutexWait {
    /// `variable` is the library that the futex may lie in, and its address as that states it.
    pub fn read(
        call: FutexCall,
        thread: ThreadRef,
        variable: Option<(u32, u64)>,
        recording: &Recording,
    ) -> Self {
        let word = call.owner_word(thread.tid);
        let of_mutex = word.filter(|word| matches!(word, OwnerWord::OfMutex(_)));
        let owner = of_mutex.and_then(|word| owner(thread, word, call.is_private(), recording));
        Self { call, word, variable, has_owner: owner.is_some() }
    }

    pub fn futex(&self) -> Futex {
        Futex { address: self.call.address, variable: self.variable, has_owner: self.has_owner }
    }
}

fn owner(
    waiter: ThreadRef,
    word: OwnerWord,
    is_private: bool,
    recording: &Recording,
) -> Option<ThreadKey> {
    let tid = memory::int(waiter.tid, word.address()).filter(|&tid| tid > 0)? as u32;
    let in_other_process = || recording.watched.iter().rfind(|it| !is_private && it.tid == tid);
    recording.by_id.get(&(waiter.pid, tid)).copied().or_else(|| Some(in_other_process()?.key))
}

impl Locks {
    /// The thread was found in a new wait at `since`, with the stack `leaf`.
    pub fn note_wait(
        &mut self,
        thread: ThreadRef,
        (since, leaf): (u64, Node),
        futex: Option<(&FutexWait, Frame)>,
    ) {
        self.blocked_in.insert(thread.key, leaf);
        let waiting = futex.and_then(|(wait, frame)| {
            Some(Waiting { frame, word: wait.word?, is_private: wait.call.is_private(), since })
        });
        match waiting {
            Some(waiting) => self.waiting.insert(thread.key, waiting),
            None => self.waiting.remove(&thread.key),
        };
    }

    /// The thread is still in the wait that was last noted. The lock may have changed hands.
    pub fn look(&mut self, waiter: ThreadRef, time: u64, recording: &Recording) {
        let Some(&Waiting { frame, word, is_private, since }) = self.waiting.get(&waiter.key)
        else {
            return;
        };
        let holder = owner(waiter, word, is_private, recording).map(|thread| {
            let known = &recording.threads[&thread];
            // If it has not run since it was found blocked, it was there when the owner was read.
            let watch =
                known.watch.as_ref().filter(|it| it.blocked.is_some() && it.blocked == it.clocks());
            let stack = watch.and(self.blocked_in.get(&thread).copied());
            Holder {
                thread,
                lock: (known.pid, word.address()),
                is_writer: matches!(word, OwnerWord::OfWriter(_)),
                stack,
            }
        });
        if let Some(holder) = holder {
            self.watch(holder.lock, time);
        }
        let looks = self.looks.entry(waiter.key).or_default();
        match looks.last_mut() {
            Some(last) if last.first >= since && last.holder == holder => last.last = time,
            _ => looks.push(Look { first: time, last: time, frame, holder }),
        }
    }

    /// The thread's wait is about to be replaced by one that has no stack yet.
    pub fn note_new_wait(&mut self, thread: ThreadKey) {
        self.blocked_in.remove(&thread);
    }

    fn watch(&mut self, lock: LockId, time: u64) {
        let known_or_oldest = (self.watched.iter_mut())
            .min_by_key(|entry| entry.map_or((true, 0), |(known, seen)| (known != lock, seen)));
        known_or_oldest.into_iter().for_each(|entry| *entry = Some((lock, time)));
    }

    /// Tells the agents which locks are contended at `time`.
    pub fn publish(&mut self, header: &Header, time: u64) {
        const REMEMBERED_FOR: u64 = 2_000_000_000;
        for (entry, shared) in self.watched.iter_mut().zip(&header.contended) {
            entry.take_if(|(_, seen)| *seen + REMEMBERED_FOR < time);
            let (pid, owner) = entry.map_or((0, 0), |(lock, _)| lock);
            if (shared.pid.load(Relaxed), shared.owner.load(Relaxed)) != (pid, owner) {
                shared.owner.store(owner, Relaxed);
                shared.pid.store(pid, Relaxed);
            }
        }
    }

    /// The thread's sample at `time` is taken while it holds the lock whose owner is at `address`.
    pub fn announce(&mut self, thread: ThreadKey, time: u64, address: u64) {
        let (due, addresses) = self.announced.entry(thread).or_default();
        if std::mem::replace(due, time) != time {
            addresses.clear();
        }
        addresses.extend((addresses.len() < MOST_CONTENDED).then_some(address));
    }

    pub fn note_sample(&mut self, thread: ThreadRef, time: u64, stack: Node) {
        let announced = self.announced.get(&thread.key).filter(|(due, _)| *due == time);
        for &address in announced.into_iter().flat_map(|(_, addresses)| addresses) {
            self.holding
                .entry((thread.key, (thread.pid, address)))
                .or_default()
                .push((time, stack));
        }
    }

    /// Drops what has been saved. Every blocked thread is then read again.
    pub fn forget(&mut self) {
        *self = Self { watched: self.watched, ..Self::default() };
    }
}
