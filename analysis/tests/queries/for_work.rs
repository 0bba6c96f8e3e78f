//! Waiting for work never leads, and waiting that held the job up does. Thread 1 is the main thread.

use stackglass_analysis::view::overview::overview;

use super::*;

/// The sentences, and the first of the costliest functions.
fn answer(builder: ProfileBuilder) -> (String, String) {
    let selection = select(&builder.finish(), Query::default());
    let found = overview(&selection);
    let sentences: Vec<_> = found.sentences.iter().map(ToString::to_string).collect();
    (sentences.join(" "), selection.profile().name(found.functions[0].function).into())
}

#[test]
fn a_blocking_sleep_leads_and_not_the_threads_that_wait_for_it() {
    let (sentences, first) = answer(timed(
        "main@5;lib_block_on;[futex] 1000
        2>lib_worker;task@20;[clock_nanosleep] 600\n2>lib_worker;task@21 100\n2>lib_worker;[epoll_wait] 300
        3>lib_worker;[epoll_wait] 700\n3>lib_worker;other@30 300",
    ));
    assert!(
        sentences.contains("600 ms (20.0%) was waiting for a sleep to end, from app.c:20"),
        "{sentences}"
    );
    assert_eq!(first, "[clock_nanosleep]");
}

#[test]
fn a_wait_that_no_other_thread_explains_leads() {
    let (sentences, first) =
        answer(timed("main@5;[epoll_wait] 900\nmain@6 100\n2>tick;[clock_nanosleep] 500"));
    assert!(sentences.contains("900 ms (60.0%) was waiting"), "{sentences}");
    assert_eq!(first, "[epoll_wait]");
}

#[test]
fn a_contended_lock_leads_though_its_holder_is_at_work() {
    for wait in [
        "pthread_mutex_lock;[futex]",
        "spin_then_wait;[futex]",
        "take_gil;pthread_cond_timedwait;[futex]",
    ] {
        let threads = format!(
            "main;[futex] at 0x10 1000\n2>w;hold 600\n2>w;{wait} 400\n3>w;{wait} 600\n3>w;hold 400\n4>w;{wait} 900\n4>w;hold 100"
        );
        assert_eq!(answer(timed(&threads)).1, "[futex]", "{wait}");
    }
}

#[test]
fn the_wait_of_a_collectors_thread_for_its_next_task_does_not_lead() {
    let mut builder =
        timed("main@5 1000\n2>run;PosixSemaphore::wait;[futex] 1900\n2>run;collect 100");
    builder.threads[ThreadId::at(1)].name = builder.string("GC Thread#0");
    let (sentences, first) = answer(builder);
    assert!(!sentences.contains("waiting for another thread"), "{sentences}");
    assert_eq!(first, "main");
}

#[test]
fn the_event_loop_of_a_node_worker_leads_only_while_no_thread_runs() {
    let worker = "2>Worker::Run;job 400\n2>Worker::Run;[epoll_pwait] 1000";
    assert_eq!(answer(timed(&format!("main@5 1400\n{worker}"))).1, "main");
    let (sentences, _) = answer(timed(&format!("main;[futex] 1400\n{worker}")));
    assert!(sentences.contains("1.00 s (35.7%) was waiting"), "{sentences}");
}

#[test]
fn a_pools_worker_between_two_jobs_does_not_lead() {
    // The frames are `[name, library, file]`, from the outermost to the caller of the wait.
    let first_function = |frames: &[[&str; 3]]| {
        let mut builder = timed("main@5 1000\n2>job 400");
        let mut stack = None;
        for &[name, library, file] in frames {
            let library = (!library.is_empty()).then(|| builder.library(library, &[]));
            let file = (!file.is_empty()).then(|| builder.file(file));
            let function = Function { library, file, ..Function::named(builder.string(name)) };
            let function = builder.function(function);
            let location = builder.location(Location::of(function));
            stack = Some(builder.stack(stack, location));
        }
        let wait = builder.frame("[futex]", FunctionKind::Wait);
        let stack = builder.stack(stack, wait);
        builder.sample(stack, ThreadId::at(1), Some(400 * MS), &[(1600 * MS) as f64, 1600.0]);
        answer(builder).1
    };
    let start = ["start_thread", "/lib/libc.so.6", ""];
    let openmp = ["libgomp.so.1+0x1f5e0", "/lib/libgomp.so.1", ""];
    assert_eq!(first_function(&[start, openmp]), "main");
    assert_eq!(first_function(&[start, openmp, ["sum", "/opt/app", ""], openmp]), "[futex]");

    let pool = ["_worker", "", "/lib/python3.9/concurrent/futures/thread.py"];
    let native = ["_queue.so+0x2880", "/lib/_queue.so", ""];
    assert_eq!(first_function(&[pool, native]), "main");
    assert_eq!(first_function(&[pool, ["job", "", "/opt/app.py"], native]), "[futex]");
}

#[test]
fn in_a_server_only_the_waits_of_requests_rank() {
    let mut builder = timed(
        "main;[read] tcp 10.0.0.9:4000 800\nmain;query;[recvfrom] tcp 10.0.0.5:5432 150\nmain;render 50",
    );
    let name = builder.string("GET /cart");
    builder.spans.push(Span {
        name,
        thread: ThreadId::at(0),
        start: 800 * MS,
        duration: 200 * MS,
        work: Work::Whole,
    });
    assert_eq!(answer(builder).1, "[recvfrom] tcp 10.0.0.5:5432");
}

#[test]
fn a_server_without_clients_says_that_it_waited_for_work() {
    let (sentences, _) = answer(timed("main;[accept4] tcp 0.0.0.0:80 1000"));
    assert!(sentences.ends_with("1.00 s (100%) was waiting for work."), "{sentences}");
}

#[test]
fn my_lines_are_charged_for_waits_under_code_without_lines() {
    let mut builder = timed("main@5 10");
    let library = Some(builder.library("/home/app/app", &[]));
    let name = builder.string("park");
    let function = builder.function(Function { library, ..Function::named(name) });
    let park = builder.location(Location { function, place: Place::default(), inlined: false });
    let (main, wait) =
        (add_stack(&mut builder, "main@5"), builder.frame("[futex]", FunctionKind::Wait));
    let parked = builder.stack(Some(main), park);
    let blocked = builder.stack(Some(parked), wait);
    builder.sample(blocked, ThreadId::at(0), Some(10 * MS), &[(90 * MS) as f64, 90.0]);
    let mine = transformed(&builder.finish(), &[Transform::MyCode(<_>::default())]);
    let first = table::rows(&mine, Grouping::Line)[0];
    assert_eq!((first.line, first.own), (5, (100 * MS) as f64));
}
