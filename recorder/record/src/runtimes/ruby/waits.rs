//! Says what Ruby's waits are, where their system calls would mislead.

use stackglass_analysis::model::{
    Costs, FunctionKind, Id, Profile, ProfileBuilder, SLEEP, STOPPED, Samples, StackId, WaitKind,
};

use super::extension::is_interpreter;

/// Ruby sleeps on a condition variable or polls a descriptor, by its version and the thread.
pub fn name_sleeps(builder: &mut ProfileBuilder) {
    let is_sleep = |name: &str| name == "Kernel#sleep" || name == "Kernel.sleep";
    let mut renamed = builder.stacks.with(None);
    for id in renamed.ids() {
        let leaf = builder.leaf(id);
        let is_wait = builder.functions[leaf].kind == FunctionKind::Wait;
        let caller = builder.stacks[id].caller.filter(|&caller| {
            is_wait && builder.name(leaf) != STOPPED && is_sleep(builder.name(builder.leaf(caller)))
        });
        if caller.is_some() {
            let sleep = builder.frame(SLEEP, FunctionKind::Wait);
            renamed[id] = Some(builder.stack(caller, sleep));
        }
    }
    for stack in &mut builder.samples.stack {
        *stack = renamed[*stack].unwrap_or(*stack);
    }
}

/// Since 3.3 Ruby has a thread that wakes the others when their time is up. Its waiting is no time
/// of the program's, and is left out. Its work stays, so that the CPU time is whole.
pub fn leave_out_timer_threads(builder: &mut ProfileBuilder) {
    let is_timer_wait =
        builder.stacks.ids().map(|id| is_timer_wait(builder, id)).collect::<Vec<_>>();
    if !is_timer_wait.contains(&true) {
        return;
    }
    let mut is_timer = builder.threads.with(false);
    for (stack, &thread) in builder.samples.stack.iter().zip(&builder.samples.thread) {
        let is_first = builder.threads[thread].tid == builder.threads[thread].pid;
        is_timer[thread] |= is_timer_wait[stack.index()] && !is_first;
    }
    let name = builder.string("Ruby timer thread");
    for thread in is_timer.ids().filter(|&thread| is_timer[thread]) {
        builder.threads[thread].name = name;
    }
    let all = &builder.samples;
    let is_waiting = |stack| {
        matches!(
            builder.functions[builder.leaf(stack)].kind,
            FunctionKind::Wait | FunctionKind::Runnable
        )
    };
    let is_kept = |&row: &usize| !(is_timer[all.thread[row]] && is_waiting(all.stack[row]));
    let kept: Vec<usize> = (0..all.stack.len()).filter(is_kept).collect();
    let columns = all.costs.columns.iter().map(|column| rows(column, &kept)).collect();
    builder.samples = Samples {
        stack: rows(&all.stack, &kept),
        thread: rows(&all.thread, &kept),
        time: rows(&all.time, &kept),
        costs: Costs::from_columns(columns, kept.len()),
    };
}

fn rows<T: Copy>(column: &[T], kept: &[usize]) -> Vec<T> {
    kept.iter().map(|&row| column[row]).collect()
}

/// Ruby is often stripped, so its `timer_thread_func` may have no name. But no other thread of the
/// interpreter calls `epoll_wait` itself: for a gem's event loop the caller is an extension.
fn is_timer_wait(profile: &Profile, stack: StackId) -> bool {
    let functions = profile.stacks.frames(stack).map(|at| profile.locations[at].function);
    let mut libraries = functions.skip(1).map(|function| {
        profile.functions[function].library.map_or("", |library| profile.library_name(library))
    });
    let is_libc = |name: &str| ["libc.", "libc-", "ld-musl"].iter().any(|it| name.starts_with(it));
    profile.wait_at(stack).is_some_and(|wait| wait.kind == WaitKind::Epoll)
        && libraries.find(|name| !is_libc(name)).is_some_and(is_interpreter)
}
