//! The shared memory between the agent and the recorder.
//!
//! One sparse file holds a [`Header`], a table of [`Slot`]s and a ring for each slot. A slot has one
//! writer. The recorder trusts nothing that it reads here.

#![cfg_attr(not(test), no_std)]

pub mod calls;
pub mod control;
pub mod heap;
pub mod image;
pub mod limits;
pub mod locks;
mod records;
pub mod requests;
mod ring;
pub mod ruby;
pub mod spans;
pub mod x86_64;

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64};

pub use records::*;
pub use ring::{Draft, Record, Records, Ring};
pub use x86_64 as arch;

/// Ignored by default, so that a stray one kills nothing.
pub const SIGNAL: i32 = libc::SIGURG;
/// Holds the path of the shared file, which the code calls the ring path, and may go on `,CPU_NANOSECONDS_ACCOUNTED`.
pub const SESSION_VARIABLE: &CStr = c"STACKGLASS_SESSION";
/// Stands in for `LD_PRELOAD` as the second added variable where the user has set that one.
/// Removing exactly two leaves room for one entry of the auxiliary vector.
pub const PADDING_VARIABLE: &CStr = c"STACKGLASS_PADDING=";
/// The value that the signal carries when the tracer sends it, on its beat.
pub const BEAT_MARK: usize = 0x7367_6265_6174;
/// Changes when the recorder and an earlier agent no longer understand each other.
pub const PROTOCOL: u64 = u64::from_le_bytes(*b"sglass02");

/// The section of the agent with the functions that it exports only under [`settings::REQUESTS`].
pub const REQUESTS_SECTION: &str = "stackglass_requests";

pub const PAGE: usize = 4096;
pub const MAX_SLOTS: usize = 8192;
pub const RING_BYTES: usize = 2 << 20;

/// Bits of [`Header::settings`].
pub mod settings {
    pub const WALL: u32 = 1;
    pub const REQUESTS: u32 = 2;
    /// Under [`REQUESTS`], the connections that the program opens are followed too.
    pub const QUERIES: u32 = 256;
    /// The recorder opens a perf event for each thread that asks.
    pub const PERF_EVENTS: u32 = 4;
    /// There are no perf events, so the tracer stops running threads and has them take a sample.
    pub const BEAT: u32 = 8;
    /// A CPU timer's signal could cut a system call short on this kernel, so threads set none.
    pub const NO_TIMERS: u32 = 16;
    /// Interpreters and virtual machines are left alone, and show their native frames.
    pub const NO_RUNTIMES: u32 = 32;
    /// Ruby's allocations are sampled, and time is not.
    pub const OBJECTS: u32 = 64;
}

/// The start of the shared file. The rings follow it.
#[repr(C, align(4096))]
pub struct Table {
    pub header: Header,
    pub slots: [Slot; MAX_SLOTS],
}

/// Where the ring of slot number `slot` begins in the shared file.
pub const fn ring_offset(slot: usize) -> usize {
    size_of::<Table>() + slot * RING_BYTES
}

#[repr(C)]
pub struct Header {
    pub protocol: AtomicU64,
    /// Nanoseconds of CPU time between samples.
    pub period: AtomicU64,
    /// The inode of the agent's file, which is open in the recorder as `agent_descriptor`.
    pub agent_inode: AtomicU64,
    /// The inode of the recorder's own dynamic loader, which suits the agent.
    pub loader_inode: AtomicU64,
    /// When the oldest request that the recorder has not looked at was made, or 0.
    pub unanswered_since: AtomicU64,
    /// The recorder's permitted capabilities. Only a process that has them all can open its files.
    pub capabilities: AtomicU64,
    /// In heap mode, the mean number of bytes between samples, or 0 if the agents choose it.
    pub heap_interval: AtomicU64,
    /// When the heap's samples so far would all have been due, at the steady rate. Only agents use it.
    pub heap_samples_due: AtomicU64,
    /// The time of the latest free that no ring had room for, or 0.
    pub lost_free: AtomicU64,
    pub agent_descriptor: AtomicU32,
    pub recorder_pid: AtomicU32,
    /// The process that started the recorder for itself, or 0.
    pub owner_pid: AtomicU32,
    pub settings: AtomicU32,
    /// Allocations between samples, under [`settings::OBJECTS`].
    pub object_interval: AtomicU32,
    pub paused: AtomicU32,
    /// How many parts of the program want sampling on just now. Only agents use it.
    pub holds: AtomicU32,
    /// In wall mode, how often the program has changed `paused`, and a futex that says how many of
    /// those changes the recorder has acted on.
    pub switches: AtomicU32,
    pub switches_followed: AtomicU32,
    pub ended: AtomicU32,
    /// A futex that is raised when a slot wants an answer.
    pub requests: AtomicU32,
    /// How many slots have a ring in the file.
    pub capacity: AtomicU32,
    /// No slot from this number on has ever been claimed.
    pub used: AtomicU32,
    /// Children of `fork` that have not yet run: a daemon's parent may have ended by then.
    pub forking: AtomicU32,
    /// How many connections have been followed.
    pub connections: AtomicU32,
    /// Threads that found no slot or no memory.
    pub unplaced: AtomicU32,
    /// Programs that were left alone because they gain privileges.
    pub privileged: AtomicU32,
    /// Processes that were left to the tracer because of a limit on their memory.
    pub limited: AtomicU32,
    /// Under [`settings::BEAT`], whether the tracer has been let in by any thread, and refused by any.
    pub beat_was_allowed: AtomicU32,
    pub beat_was_refused: AtomicU32,
    /// The agent needs at least glibc 2.N. 0 if no other loader than the recorder's is to be used.
    pub agent_glibc: AtomicU32,
    /// The threads that the recorder has found without a ring. One of our signals makes them join.
    pub invited: [InvitedThread; 64],
    pub contended: [locks::Contended; locks::MOST_CONTENDED],
}

#[repr(C)]
pub struct InvitedThread {
    /// 0 for none.
    pub tid: AtomicU32,
    /// The slot of another thread of its process.
    pub sibling: AtomicU32,
}

#[repr(C, align(128))]
pub struct Slot {
    /// Bytes written. Only whole records lie below it.
    pub head: AtomicU64,
    /// Bytes read.
    pub tail: AtomicU64,
    /// The period of the thread's perf event, or 0 while it has none.
    pub period: AtomicU64,
    /// For a process, when the image began.
    pub born: AtomicU64,
    /// One of [`state`]. The writer moves it forward and the recorder frees it.
    pub state: AtomicU32,
    /// One of [`role`].
    pub role: AtomicU32,
    pub pid: AtomicU32,
    pub tid: AtomicU32,
    /// For a thread, the number of its process's slot.
    pub process: AtomicU32,
    /// A futex that the recorder sets once it has armed the thread or attached to the process.
    pub answered: AtomicU32,
    /// For a process, how often it has unloaded a library. An address has one meaning in an epoch.
    pub epoch: AtomicU32,
    /// Samples that did not fit in the ring.
    pub lost: AtomicU32,
    /// The id of the thread's CPU timer plus one, for other threads of its process.
    pub timer: AtomicU32,
    /// The thread has to keep the signal blocked, so it must not be sent.
    pub muted: AtomicU32,
    /// The position that lies at the ring's first byte. It moves only while the ring is empty.
    pub origin: AtomicU64,
    /// The ends of a [`HugeFrame`] that the recorder has found, each as an address and its word.
    pub huge_frame: [[AtomicU64; 2]; 2],
    /// For a process, the Python that the recorder has found in it, as one word, or 0.
    pub python: AtomicU64,
    /// The system does not let the tracer attach to this thread.
    pub beat_was_refused: AtomicU32,
    /// How often the thread or process is doing what a tracer would disturb. The tracer
    /// raises `visits` and then reads this; the agent does the reverse.
    pub beat_holds: AtomicU32,
    /// How many threads of this thread or process the tracer is attached to for a sample.
    pub visits: AtomicU32,
}

pub mod state {
    pub const FREE: u32 = 0;
    pub const CLAIMED: u32 = 1;
    pub const LIVE: u32 = 2;
    pub const ENDED: u32 = 3;
}

pub mod role {
    pub const THREAD: u32 = 1;
    /// One image of a process. Its ring carries the memory maps.
    pub const PROCESS: u32 = 2;
    /// Asks the recorder to trace a process whose image cannot have an agent.
    pub const TRACE: u32 = 3;
    /// Asks the recorder to silence a process's agent and to trace it instead.
    pub const HAND_OVER: u32 = 4;
    /// A thread's table of counted calls. `answered` asks it to begin a new one.
    pub const CALLS: u32 = 5;
    /// Asks the recorder to trace the next child of the thread whose id is in `tid`, from its birth.
    pub const TRACE_CHILD: u32 = 6;
    /// A ring for changes to the heap, which the threads of a process take turns to write to.
    pub const HEAP: u32 = 16;
}

/// Sleeps while `word` holds `value`, at most for `limit` nanoseconds.
pub fn wait_while(word: &AtomicU32, value: u32, limit: u64) {
    let limit = [limit / 1_000_000_000, limit % 1_000_000_000];
    let (word, wait) = (word.as_ptr() as usize, libc::FUTEX_WAIT as usize);
    // SAFETY: the word and the timeout, which is laid out as a `timespec`, outlive the call.
    unsafe {
        arch::syscall(libc::SYS_futex, [word, wait, value as usize, limit.as_ptr() as usize])
    };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: waking only uses the address as a key.
    unsafe { arch::syscall(libc::SYS_futex, [word.as_ptr() as usize, libc::FUTEX_WAKE as _, 1]) };
}
