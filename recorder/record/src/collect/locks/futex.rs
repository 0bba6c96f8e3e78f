//! Reads a futex that a thread waits on, to find the owner of the lock that it is part of.
//!
//! The layouts are those of `struct __pthread_mutex_s` and `struct __pthread_rwlock_arch_t`, which
//! static initialisers have made part of glibc's ABI.

use crate::io::memory;

const MUTEX_OWNER: u64 = 8;
const RWLOCK_WRITER: u64 = 24;
/// Bits of a mutex's kind.
const KNOWN_KINDS: u32 = 0x3ff;

/// The arguments of a call of `futex`.
#[derive(Clone, Copy)]
pub struct FutexCall {
    pub address: u64,
    operation: i32,
    expected: u32,
}

/// Where a lock keeps the id of its owner.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnerWord {
    OfMutex(u64),
    OfWriter(u64),
}

impl OwnerWord {
    pub fn address(self) -> u64 {
        let (Self::OfMutex(address) | Self::OfWriter(address)) = self;
        address
    }
}

impl FutexCall {
    pub fn of((number, arguments): (i64, [u64; 6])) -> Option<Self> {
        let [address, operation, expected, ..] = arguments;
        let call = Self { address, operation: operation as i32, expected: expected as u32 };
        (number == libc::SYS_futex).then_some(call)
    }

    /// Whether only threads of one process use it.
    pub fn is_private(self) -> bool {
        self.operation & libc::FUTEX_PRIVATE_FLAG != 0
    }

    /// Where the owner is, if the call and the memory are like those of one of glibc's locks. A
    /// condition variable, a semaphore and a join wait for other values.
    pub fn owner_word(self, tid: u32) -> Option<OwnerWord> {
        const FUTEX_LOCK_PI2: i32 = 13;
        let operation = self.operation & libc::FUTEX_CMD_MASK;
        let waits = matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        let is_robust = self.expected & libc::FUTEX_WAITERS != 0;
        let inherits_priority = matches!(operation, libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2);
        let may_be_rwlock = operation == libc::FUTEX_WAIT_BITSET && matches!(self.expected, 2 | 3);
        if (waits && (self.expected == 2 || is_robust) || inherits_priority)
            && let Some([_, _, owner, users, kind]) = words(tid, self.address)
            && self.address.is_multiple_of(8)
            && kind & !KNOWN_KINDS == 0
            // Between two owners a mutex has no user, and neither has an rwlock there.
            && (owner != 0 && users != 0 || !may_be_rwlock && owner == 0)
        {
            return Some(OwnerWord::OfMutex(self.address + MUTEX_OWNER));
        }
        let start = start_of_rwlock(self.address);
        let [_, _, _, _, padding @ .., _] = words::<7>(tid, start).filter(|_| may_be_rwlock)?;
        (padding == [0, 0]).then_some(OwnerWord::OfWriter(start + RWLOCK_WRITER))
    }
}

/// Threads wait on an rwlock's third word or on its fourth.
pub fn start_of_rwlock(futex: u64) -> u64 {
    (futex & !7).wrapping_sub(8)
}

fn words<const N: usize>(tid: u32, address: u64) -> Option<[u32; N]> {
    let mut bytes = [[0; 4]; N];
    let is_whole = memory::read(tid, address, bytes.as_flattened_mut()) == 4 * N;
    is_whole.then(|| bytes.map(u32::from_ne_bytes))
}
