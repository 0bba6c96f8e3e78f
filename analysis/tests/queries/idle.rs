//! Which threads are idle. Thread 1 is the main thread.

use stackglass_analysis::select::idle_threads;

use super::*;

/// Threads 2 to 4 wait for a job, a client and an event throughout.
const POOL: &str = "2>pool;pthread_cond_wait;[futex] 1100
    3>listen;[accept4] tcp 127.0.0.1:80 1100
    4>events;[epoll_wait] 1100";

fn idle_in(profile: &Profile) -> Vec<u32> {
    let idle = idle_threads(profile);
    let mut ids: Vec<u32> =
        idle.ids().filter(|&id| idle[id]).map(|id| profile.threads[id].tid).collect();
    ids.sort();
    ids
}

fn idle(threads: &str) -> Vec<u32> {
    idle_in(&timed(threads).finish())
}

#[test]
fn a_worker_that_the_main_thread_waits_for_is_not_idle() {
    let waits = [
        "[recvfrom] tcp 10.0.0.1:443",
        "[poll] socket:[7]",
        "[read] pipe:[7]",
        "[read] /mnt/slow/file",
        "[connect] tcp 10.0.0.1:443",
        "[wait4]",
        "[clock_nanosleep]",
        "pthread_mutex_lock;[futex] lock 0x10",
        "std::sys::sync::mutex::futex::Mutex::lock_contended;[futex] lock 0x10",
        "Kernel#sleep;[futex] lock 0x10",
        "IO#wait_readable;[futex] lock 0x10",
        "JVM_Sleep;os::PlatformEvent::park;[futex] lock 0x10",
    ];
    for main in
        ["pthread_join;[futex]", "Thread#join;[ppoll]", "uv_run;[epoll_pwait]", "[nanosleep]"]
    {
        for wait in waits {
            // The worker is still waiting when the recording ends.
            let threads = format!("main 100\nmain;{main} 1000\n{POOL}\n5>fetch;{wait} 1100");
            assert_eq!(idle(&threads), [2, 3, 4], "{wait} under {main}");
        }
    }
}

#[test]
fn a_wait_that_holds_nobody_up_is_idle_unless_it_is_part_of_a_job() {
    let beside_work = |wait: &str| idle(&format!("main 1100\n{POOL}\n5>w;{wait}"));
    assert_eq!(beside_work("[read] pipe:[7] 1100"), [2, 3, 4, 5]);
    assert_eq!(beside_work("[clock_nanosleep] 1100"), [2, 3, 4, 5]);
    assert_eq!(beside_work("[write] pipe:[7] 1100"), [2, 3, 4]);
    assert_eq!(beside_work("[recvfrom] tcp 10.0.0.1:443 700"), [2, 3, 4]);
}

#[test]
fn waiting_that_nothing_else_explains_keeps_those_who_may_cause_it() {
    let threads = "main;[futex] 1000\nmain 100\n2>w;sem_timedwait;[futex] 1000
        3>listen;[accept] 1100\n4>w;Thread::Queue#pop;[futex] 1100";
    assert_eq!(idle(threads), [3, 4]);
    assert_eq!(idle(&format!("main;[futex] 1100\n{POOL}\n5>work 1100")), [2, 3, 4]);
}

#[test]
fn threads_that_take_turns_at_an_interpreter_s_lock_are_not_idle() {
    let worker = "5>w;PyThread_acquire_lock_timed;[futex] 1080\n5>w;[clock_nanosleep] 20";
    assert_eq!(idle(&format!("main 100\nmain;[futex] 1000\n{POOL}\n{worker}")), [2, 3, 4]);
}

#[test]
fn the_helpers_of_runtimes_and_servers_stay_out_while_the_main_thread_waits() {
    let mut builder = timed(
        "main 100\nmain;[futex] 1000
        2>Puma::ThreadPool::Automaton#start!;Kernel#sleep;[futex] 1100
        3>Puma::ThreadPool#spawn_thread;Thread::Mutex#synchronize;Thread::ConditionVariable#wait;[futex] 1100
        4>runtime.sysmon;runtime.usleep;[nanosleep] 1100
        5>worker;uv_cond_wait;[futex] 1100
        6>[futex] 1100",
    );
    builder.threads[ThreadId::at(5)].name = builder.string("GC Thread#0");
    assert_eq!(idle_in(&builder.finish()), [2, 3, 4, 5, 6]);
}

#[test]
fn a_rust_pool_that_shares_its_channel_behind_a_lock_is_idle() {
    let threads = "main 100\nmain;[futex] 1000\n2>fetch;[connect] 1100
        3>pool;std::sync::mpsc::Receiver<T>::recv;[futex] 1100
        4>pool;std::sys::sync::mutex::futex::Mutex::lock_contended;[futex] 1100";
    assert_eq!(idle(threads), [3, 4]);
}

#[test]
fn in_a_server_only_the_waits_of_requests_count() {
    let mut builder = timed(
        "main;[futex] 1000\n2>serve;[futex] 100\n2>serve 100\n2>next;[futex] 800
        3>fetch;[read] pipe:[7] 100\n3>next;[futex] 900\n4>next;[futex] 300\n4>tick;[nanosleep] 700",
    );
    let (name, thread) = (builder.string("GET /"), ThreadId::at(1));
    builder.spans.push(Span { name, thread, start: 0, duration: 200 * MS, work: Work::Whole });
    assert_eq!(idle_in(&builder.finish()), [1, 4]);
}

#[test]
fn a_child_that_holds_its_parent_up_is_not_idle_and_a_pool_of_processes_is() {
    let of_processes = |threads: &str| {
        let mut profile = timed(threads).finish();
        profile.threads.iter_mut().for_each(|thread| thread.pid = thread.tid);
        idle_in(&profile)
    };
    assert_eq!(
        of_processes("make 50\nmake;[wait4] 950\n2>sh;[wait4] 1000\n3>[nanosleep] 1000"),
        [2]
    );
    assert_eq!(
        of_processes("make 50\nmake;[wait4] 950\n2>sh;[wait4] 1000\n3>curl;[poll] 1000"),
        [2]
    );
    assert_eq!(of_processes("main 1000\n2>[read] pipe:[7] 1000\n3>[epoll_wait] 1000"), [2, 3]);
}
