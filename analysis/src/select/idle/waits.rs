//! What a blocked thread is waiting for, as far as its system call and its stack tell.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pools;
use crate::model::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A new client or a signal, or nothing at all: a runtime's own housekeeping.
    Outside,
    /// The next item of a queue.
    Queue,
    /// Any of several descriptors, as in an event loop.
    Events,
    /// Another thread, by a join, a condition variable, a semaphore or a future.
    Thread,
    Lock,
    Timer,
    /// Bytes from a pipe or a terminal, which may be a job or an answer.
    Pipe,
    /// Bytes from a socket, which may be a request or an answer.
    Socket,
    Child,
    /// The end of something that the thread has begun: a write, a connection, a file's read.
    Operation,
}

impl Awaited {
    pub const COUNT: usize = Self::Operation as usize + 1;
}

/// Parts of the names of functions that, anywhere in a stack, show a runtime's housekeeping.
const HOUSEKEEPING: &str = "JLI_Launch CallJavaMainInNewThread runtime.sysmon runtime.templateThread \
    signal_recv DelayedTaskScheduler node::inspector:: SigintWatchdog timer_thread_func \
    ThreadPool::Automaton ConnectionPool::Reaper Timeout.create_timeout_thread Puma::Single#run \
    Puma::Cluster PlatformWorkerThread background_thread_entry";
/// How the names of the Java virtual machine's own threads begin.
const HELPER_THREADS: [&str; 24] = [
    "GC Thread#",
    "G1 ",
    "VM Thread",
    "VM Periodic",
    "C1 Compiler",
    "C2 Compiler",
    "Service Thread",
    "Sweeper thread",
    "Monitor Deflati",
    "Notification Th",
    "Signal Dispatch",
    "Reference Handl",
    "Finalizer",
    "Common-Cleaner",
    "Attach Listener",
    "ZWorker",
    "ZDriver",
    "ZDirector",
    "XWorker",
    "XDriver",
    "XDirector",
    "ParGC Thread",
    "CMS ",
    "Shenandoah",
];
/// Runtimes build many kinds of wait on `futex` and `poll`. These parts of their functions' names
/// tell which, and the innermost counts.
const MEANINGS: [(Awaited, &str); 7] = [
    (Awaited::Outside, "#accept _accept"),
    (Awaited::Events, "IO.select Selector#select"),
    (Awaited::Thread, "ConditionVariable#wait Thread#join Thread#value"),
    (
        Awaited::Lock,
        "mutex_lock lll_lock_wait rwlock_ _contended ObjectMonitor::enter \
         Mutex#synchronize Mutex#lock Monitor#synchronize Monitor#enter",
    ),
    (
        Awaited::Timer,
        "Kernel#sleep Kernel.sleep JVM_Sleep Builtin_AtomicsWait FutexEmulation::Wait",
    ),
    (Awaited::Socket, "IO#read IO#wait IO#gets IO#sysread Socket# Worker::Run"),
    (
        Awaited::Child,
        "Process.wait Process::Status.wait Kernel#system Kernel#` ProcessImpl.waitFor",
    ),
];
/// Functions that wait for a queue's next item, close to the wait.
const QUEUES: &str = "Queue#pop Queue#shift Queue#deq ThreadPool#spawn_thread SimpleQueue_get \
    uv_cond_wait runtime.stopm ThreadPoolExecutor.getTask awaitWork \
    rayon_core::sleep";
/// Functions that wait for a thread's end or for a condition, and those that build a lock on them.
const JOINS: &str = "pthread_cond_ pthread_join pthread_clockjoin Condvar condition_variable \
    ::park ::join #join #value ConditionVariable Thread.join Condition.wait";
const LOCKS: &str = "take_gil gvl_ Lock.lock Lock$ Semaphore";
/// How many of a stack's innermost frames are searched for [`MEANINGS`] and [`QUEUES`].
const NEAR: usize = 10;

pub fn is_helper_thread(name: &str) -> bool {
    HELPER_THREADS.iter().any(|start| name.starts_with(start))
}

/// Whether a stack that waits for another thread does so by a join or a condition.
pub fn is_join(profile: &Profile, stack: StackId) -> bool {
    let has = |parts: &str| {
        let mut near = profile.stacks.frames(stack).take(NEAR);
        near.any(|frame| {
            let name = profile.name(profile.locations[frame].function);
            parts.split_ascii_whitespace().any(|part| name.contains(part))
        })
    };
    has(JOINS) && !has(LOCKS)
}

/// What each of `stacks`, whose leaves are waits, waits for.
pub fn classify(profile: &Profile, stacks: &FxHashSet<StackId>) -> FxHashMap<StackId, Awaited> {
    let has = |name: &str, parts: &str| parts.split_ascii_whitespace().any(|it| name.contains(it));
    let functions = |stack| profile.stacks.frames(stack).map(|id| profile.locations[id].function);
    // Stacks share their functions, so each name is searched once.
    let mut known = FxHashMap::default();
    let mut traits = |function: FunctionId| {
        *known.entry(function).or_insert_with(|| {
            let name = profile.name(function);
            let meaning = MEANINGS.iter().find(|(_, parts)| has(name, parts)).map(|it| it.0);
            let meaning = meaning.or(is_parking_lot_lock(name).then_some(Awaited::Lock));
            (has(name, HOUSEKEEPING), has(name, QUEUES), meaning)
        })
    };
    let mut awaited = FxHashMap::default();
    for &stack in stacks {
        let Some(wait) = profile.wait_at(stack) else { continue };
        let by_call = by_call(wait);
        let near: Vec<_> = functions(stack).skip(1).take(NEAR).map(&mut traits).collect();
        let is_generic = matches!(wait.kind, WaitKind::Futex | WaitKind::Poll | WaitKind::Epoll);
        let meaning = near.iter().find_map(|it| it.2).filter(|_| is_generic).unwrap_or(by_call);
        // What Puma's main thread calls, apart from waiting for the server, is its own work.
        let is_routine = meaning != Awaited::Operation && meaning != Awaited::Socket;
        let kind = match meaning {
            _ if is_routine && functions(stack).take(4 * NEAR).any(|it| traits(it).0) => {
                Awaited::Outside
            }
            Awaited::Thread | Awaited::Lock if near.iter().any(|it| it.1) => Awaited::Queue,
            Awaited::Thread | Awaited::Lock | Awaited::Pipe | Awaited::Events
                if wait.kind != WaitKind::InterpreterLock
                    && pools::is_between_jobs(profile, stack) =>
            {
                Awaited::Queue
            }
            meaning => meaning,
        };
        awaited.insert(stack, kind);
    }

    // A pool in Rust shares its channel behind a lock: one worker waits for the next job, and the
    // others for that worker.
    let is_standard = |name: &str| {
        let name = name.trim_start_matches('<');
        ["std::", "core::", "syscall"].iter().any(|start| name.starts_with(start))
    };
    let caller = |stack| functions(stack).skip(1).find(|&it| !is_standard(profile.name(it)));
    let is_receiving = |stack| {
        functions(stack)
            .take(NEAR)
            .map(|it| profile.name(it))
            .any(|name| name.contains("std::sync::mp") && name.contains("::recv"))
    };
    let receivers: FxHashSet<_> =
        stacks.iter().filter(|&&it| is_receiving(it)).filter_map(|&it| caller(it)).collect();
    for (&stack, kind) in awaited.iter_mut().filter(|(_, kind)| **kind == Awaited::Lock) {
        if caller(stack).is_some_and(|caller| receivers.contains(&caller)) {
            *kind = Awaited::Thread;
        }
    }
    awaited
}

fn by_call(wait: &Wait) -> Awaited {
    use WaitKind::*;
    match wait.kind {
        Accept | Signal => Awaited::Outside,
        Futex | Semaphore | Unseen => Awaited::Thread,
        InterpreterLock => Awaited::Lock,
        Epoll | IoUring => Awaited::Events,
        MessageQueue => Awaited::Queue,
        Sleep | Restart => Awaited::Timer,
        Child => Awaited::Child,
        FileLock | Connect | Send | Disk | PageFault | Stopped | Other => Awaited::Operation,
        Poll | Read | Receive => match wait.target_kind() {
            Some(target) if target.is_listening() => Awaited::Outside,
            Some(target) if target.is_socket() => Awaited::Socket,
            _ if wait.kind == Receive => Awaited::Socket,
            Some(TargetKind::Process) => Awaited::Child,
            Some(TargetKind::KernelObject) => Awaited::Events,
            None if wait.kind == Poll => Awaited::Events,
            Some(TargetKind::File) => Awaited::Operation,
            _ => Awaited::Pipe,
        },
    }
}
