//! What sources tell the collector. Times are nanoseconds of `CLOCK_MONOTONIC`, and `cpu` is a
//! reading of a thread's CPU clock, in nanoseconds too.

use std::ops::Range;

use stackglass_analysis::model::{FunctionKind, Warning, WarningKind};
use stackglass_ring::arch::Registers;
use stackglass_ring::calls::Tally;
use stackglass_ring::heap::Change;
use stackglass_ring::{Record, Slot};

use crate::arch::unwind::FrameRegisters;
use crate::io::Call;
use crate::procfs::SchedStat;
use crate::unwind::Memory;
use crate::unwind::address_space::{AddressSpace, MemoryMap};
use crate::wait_state::WaitState;

/// It is not a queue, because a stack is only lent, and sources need a few answers.
pub trait EventSink {
    /// Begins to account for a thread. Later events name it by the result.
    fn start_thread(&mut self, start: ThreadStart) -> ThreadRef;

    fn take(&mut self, event: Event);

    /// The living threads whose waits are wanted. There are none outside wall mode.
    fn watched_threads(&mut self) -> Vec<ThreadRef>;

    fn watch(&mut self, thread: ThreadRef) -> Option<&mut WaitState>;

    fn warn(&mut self, text: &str, remedy: &str) {
        self.take(Event::Warning(WarningKind::Other.warning(text, remedy)));
    }
}

/// In the order in which the threads were first seen. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadKey(pub u64);

impl ThreadKey {
    /// Stands for a thread of which the tracer reports calls, whoever accounts for its time.
    pub const TRACEE: Self = Self(u64::MAX);
}

/// A thread in one image of its process. The ids are those of the recorder's pid namespace.
#[derive(Clone, Copy)]
pub struct ThreadRef {
    pub pid: u32,
    pub tid: u32,
    pub key: ThreadKey,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sampler {
    Agent,
    Tracer,
    /// The kernel, through perf's buffers.
    Perf,
}

/// A process's memory as one sampler knows it. Two samplers are not read in step, so they may be
/// at different images of one process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpaceId {
    pub pid: u32,
    pub sampler: Sampler,
}

pub struct ThreadStart<'a> {
    pub pid: u32,
    pub tid: u32,
    pub name: &'a str,
    /// The name of its process, where that cannot be asked.
    pub process: Option<&'a str>,
    pub sampler: Sampler,
    pub time: u64,
    pub cpu: u64,
    /// How much of `cpu` it used before it could be sampled, and is in no other thread's account.
    pub startup: u64,
}

/// A sample of a running thread.
pub struct Tick {
    pub time: u64,
    pub cpu: u64,
    /// That of the perf event which samples the thread's user time, or 0 if there is none.
    pub period: u64,
    /// Perf signals before this one that were passed over.
    pub skipped: u32,
    /// It came from the source that sees kernel time too.
    pub is_timer: bool,
    pub origin: Origin,
    /// The time since the last sample was paused or lost.
    pub is_after_gap: bool,
}

impl Tick {
    /// For a sample from the one source that its thread has.
    pub fn alone(time: u64, cpu: u64) -> Self {
        let origin = Origin::Final;
        Self { time, cpu, period: 0, skipped: 0, is_timer: false, origin, is_after_gap: false }
    }
}

/// What chose the moment of a sample, where there are no perf events. Each of the two has its
/// fault, so the collector later keeps one's stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Origin {
    /// There is nothing to choose.
    #[default]
    Final,
    /// The thread's CPU timer, which fires on the kernel's tick.
    Tick,
    /// The tracer's beat.
    Beat,
}

/// A stack that has not been unwound yet.
pub struct RawStack<'a> {
    pub space: SpaceId,
    /// Which of the space's maps it belongs to, or `None` for the latest.
    pub epoch: Option<u32>,
    pub start: StackStart<'a>,
    pub memory: &'a mut dyn Memory,
    /// Called if the stack holds an address that the map lacks.
    pub refresh: &'a dyn Fn(&mut AddressSpace),
}

#[derive(Clone, Copy)]
pub enum StackStart<'a> {
    /// The thread was running, and all its registers are known.
    Running(&'a Registers),
    /// Of a blocked thread, the kernel gives only these two.
    Blocked { ip: u64, sp: u64 },
}

impl From<StackStart<'_>> for FrameRegisters {
    fn from(start: StackStart) -> Self {
        match start {
            StackStart::Running(registers) => registers.into(),
            StackStart::Blocked { ip, sp } => Self::at(ip, sp),
        }
    }
}

/// A thread that has newly been found blocked. It stands still while this event is taken, unless
/// its clocks then differ from `clocks`.
pub struct Blocked<'a> {
    pub thread: ThreadRef,
    pub clocks: SchedStat,
    /// `None` if the system does not show it.
    pub stack: Option<RawStack<'a>>,
    /// The number and the arguments of its system call.
    pub call: Option<(i64, [u64; 6])>,
    /// The leaf that names the wait.
    pub name: String,
}

/// A sample that stands for a number of perf's events, and not for a stretch of a thread's clock.
pub struct Counted<'a> {
    pub thread: ThreadRef,
    /// perf's name for the event.
    pub event: &'a [u8],
    pub period: Option<u64>,
    pub time: Option<u64>,
    /// Whether `time` is of `CLOCK_MONOTONIC`, and not of a clock of perf's own.
    pub is_monotonic: bool,
    pub user: UserStack<'a>,
    /// The kernel's functions, outermost first.
    pub kernel: &'a [&'a str],
}

pub enum UserStack<'a> {
    Raw(RawStack<'a>),
    /// The addresses that the kernel found by frame pointers, innermost first.
    Chain(SpaceId, &'a [u64]),
    /// There is none, and this frame says why.
    Label(&'a str),
}

/// What an agent has counted of one thread's instrumented calls.
pub struct CallTable<'a> {
    /// A later table with the same number replaces this one, unless this is the last.
    pub number: usize,
    pub is_last: bool,
    pub pid: u32,
    pub tid: u32,
    pub tallies: &'a [Tally],
    pub missed: u64,
}

#[rustfmt::skip]
pub enum Event<'a> {
    ThreadNamed { thread: ThreadRef, name: &'a str },
    /// The thread is about to end, but may yet go on, as after a failed `exec`. `routine` is the
    /// address of the function that it was started on.
    ThreadEnding { thread: ThreadRef, time: u64, cpu: Option<u64>, routine: Option<u64> },
    /// No more events of this thread will come.
    ThreadGone { thread: ThreadRef, time: u64 },
    /// A signal has stopped the process of a thread that the tracer holds.
    ThreadStopped { pid: u32, tid: u32 },
    /// The system does not let the tracer choose the moments of this thread's samples.
    BeatRefused { thread: ThreadRef },

    /// A process has begun a program, or was first seen. `command` is as in `/proc/PID/cmdline`.
    ImageBegan { pid: u32, parent: u32, time: u64, command: &'a [u8] },
    Mapped { space: SpaceId, epoch: u32, map: MemoryMap },
    /// No stack of an earlier epoch will come.
    EpochsPassed { space: SpaceId, before: u32 },
    /// The process has ended, or has begun another image.
    ImageEnded { space: SpaceId },

    Sample { thread: ThreadRef, tick: Tick, stack: RawStack<'a> },
    Counted(Counted<'a>),
    /// A sample from perf's buffers, which stands for its thread's CPU time up to `cpu`. `kernel` has
    /// the kernel's functions, outermost first.
    Clocked { thread: ThreadRef, time: u64, cpu: u64, user: UserStack<'a>, kernel: &'a [&'a str] },
    /// No sample stands for the thread's CPU time up to `cpu`, so it gets a frame of its own.
    Stackless { thread: ThreadRef, time: u64, cpu: u64, label: &'a str, kind: FunctionKind },
    /// The thread runs, and keeps the agent's signal blocked.
    Muted { thread: ThreadRef, cpu: u64 },
    /// A thread that nothing can sample has used this stretch of its CPU clock.
    Unsampled { pid: u32, tid: u32, cpu: Range<u64> },

    Blocked(Blocked<'a>),
    /// The thread has not run since it was found blocked.
    StillBlocked { thread: ThreadRef, time: u64 },
    /// The thread is off the CPU: in a wait of its own, or else stopped by the tracer.
    OffCore { thread: ThreadRef, time: u64, is_own_wait: bool },

    /// A record of a span or of an interpreter's stack, in its thread's order.
    Record { thread: ThreadRef, record: &'a Record<'a> },
    /// The stack from which the thread sends the statements whose records have this time.
    Caller { thread: ThreadRef, time: u64, stack: RawStack<'a> },
    Calls(CallTable<'a>),
    /// The ring of a process has been read. Its slot is how its agent is told things.
    AgentRead { space: SpaceId, process: &'a Slot },

    /// An allocation or a mapping. The innermost frame of its stack is the agent's.
    Allocated { thread: ThreadRef, time: u64, change: Change, stack: RawStack<'a> },
    /// Any change to a process's heap that comes without a stack.
    HeapChanged { pid: u32, time: u64, change: Change },
    /// The tracer has taken a process over, and samples nothing in this mode. A first thread has its name.
    WithoutAgent { pid: u32, time: u64, name: Option<&'a str> },
    /// No ring had room for a free at this time.
    FreeLost { time: u64 },
    /// No more changes to this image's heap will come. It was last known to run at `alive`.
    HeapEnded { pid: u32, alive: u64 },
    /// Every ring has been read, and every process been looked at, since this time.
    ReadUntil { time: u64 },
    /// `bytes` is 0 once the process has ended.
    ResidentSize { pid: u32, time: u64, bytes: u64 },

    /// The tracer follows a thread, whoever samples it.
    TraceeStarted { pid: u32, tid: u32, name: &'a str },
    TraceeNamed { tid: u32, name: &'a str },
    TraceeGone { tid: u32 },
    /// The interpreter's stack for a later sample or call of the tracer's.
    TraceeRecord { pid: u32, tid: u32, record: &'a Record<'a> },
    /// The `exec` that starts the command has no stack.
    Io { pid: u32, tid: u32, call: Call<'a>, stack: Option<RawStack<'a>> },

    Lost { sampler: Sampler, samples: u64 },
    /// Some process could not be traced, or not all of the time.
    Untraced,
    Warning(Warning),
}
