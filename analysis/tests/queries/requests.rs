use stackglass_analysis::query::{SpanFilter, SpanPick, TimeRange};
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::{processes, queries, spans, threads, warnings};

use super::*;

fn add_span(builder: &mut ProfileBuilder, name: &str, [start, end]: [u64; 2], work: Work) {
    let (name, thread) = (builder.string(name), ThreadId::at(0));
    builder.spans.push(Span {
        name,
        thread,
        start: start * MS,
        duration: (end - start) * MS,
        work,
    });
}

/// One loop: `/cart/1` sends ten queries and awaits them while `/cart/2` computes.
fn event_loop() -> Profile {
    let mut builder = timed("run;cart@5 10\nrun;render@9 30\nrun;[epoll_wait] 50\nrun;cart@7 10");
    add_span(&mut builder, "GET /cart/1", [0, 100], Work::Turns);
    add_span(&mut builder, "GET /cart/2", [5, 40], Work::Turns);
    add_span(&mut builder, "GET /other", [50, 60], Work::Unknown);
    let thread = ThreadId::at(0);
    for (start, length, request) in [(0, 10, 0), (10, 30, 5), (90, 10, 0)] {
        let [start, duration, request] = [start, length, request].map(|time| time * MS);
        let (since_request, cpu) = (start - request, Some(duration));
        builder.turns.push(Turn { thread, start, duration, since_request, cpu });
    }
    let (text, stack) =
        (Some(builder.string("SELECT ?")), Some(add_stack(&mut builder, "run;cart@5;lib_send")));
    for start in (10..60).step_by(5).map(|time| time * MS) {
        let (peer, since_request) = (Peer::Postgresql, Some(start));
        builder.exchanges.push(Exchange {
            peer,
            text,
            thread,
            stack,
            start,
            duration: 5 * MS,
            since_request,
        });
    }
    let (name, command) = (builder.string("app"), vec!["app".into(), "serve".into()]);
    builder.processes.push(Process { pid: 1, parent: 7, name, command, threads: vec![thread] });
    builder.finish()
}

fn chosen(profile: &Profile, name: &str, pick: SpanPick) -> Selection {
    select(
        profile,
        Query { spans: Some(SpanFilter { name: name.into(), pick }), ..Query::default() },
    )
}

#[test]
fn interleaved_requests_have_only_their_own_turns_and_queries() {
    let profile = event_loop();
    assert_eq!(
        stackglass_analysis::glass::read(&super::glass::written(&profile)[..]).unwrap(),
        profile
    );
    let parts = |row: &spans::SpanRow| {
        [Resource::Cpu, Resource::Database, Resource::Other].map(|it| row.split.of(it))
    };
    let slowest = spans::slowest(&transformed(&profile, &[]), None, 3);
    let expected = [[20e6, 50e6, 30e6].map(Some), [30e6, 0.0, 5e6].map(Some), [None; 3]];
    assert_eq!(slowest.iter().map(parts).collect::<Vec<_>>(), expected);

    let second = chosen(&profile, "GET /cart/2", SpanPick::All);
    assert_eq!((&*functions(&second), queries::rows(&second).len()), ("render 30/30, run 0/30", 0));
    let said = overview(&chosen(&profile, "GET /cart/1", SpanPick::Number(1))).sentences;
    let repeated = "10 of this request's 10 queries are one statement, from app.c:5 in cart";
    assert!(said.iter().any(|it| it.to_string().starts_with(repeated)), "{said:?}");
}

#[test]
fn a_request_that_hung_for_longest_leads() {
    let mut builder = timed("serve 100");
    (0..4).for_each(|it| add_span(&mut builder, "GET /", [it * 15, it * 15 + 15], Work::Whole));
    add_span(&mut builder, "GET /export (unfinished)", [60, 100], Work::Whole);
    let selection = transformed(&builder.finish(), &[]);
    assert_eq!(spans::routes(&selection)[0].name, "GET /export (unfinished)");
    let said = overview(&selection).sentences;
    assert_eq!(said[1].to_string(), "GET /export was still unfinished after 40.0 ms.");
}

#[test]
fn slow_against_typical_follows_the_range() {
    let mut builder = timed("serve;early 90\nserve;usual 30\nserve;late 30");
    for (index, time) in
        [[0, 90], [90, 100], [100, 110], [110, 120], [120, 150]].into_iter().enumerate()
    {
        add_span(&mut builder, &format!("GET /cart/{index}"), time, Work::Whole);
    }
    let profile = builder.finish();
    let cause = |range| {
        let selection = select(&profile, Query { range, ..Query::default() });
        let contrast = spans::slow_against_typical(&selection, "GET /cart/:id").unwrap();
        profile.name(contrast.functions[0].0).to_owned()
    };
    assert_eq!(cause(None), "early");
    assert_eq!(cause(Some(TimeRange { start: 90 * MS, end: 150 * MS })), "late");
}

#[test]
fn without_a_table_of_processes_the_threads_give_the_same_figures() {
    let mut profile = event_loop();
    let figures = |profile: &Profile| {
        let rows = processes::rows(&transformed(profile, &[]));
        rows.into_iter().map(|row| (row.pid, row.name, row.own)).collect::<Vec<_>>()
    };
    let with_table = figures(&profile);
    profile.processes.clear();
    assert_eq!(
        (&with_table, figures(&profile)),
        (&vec![(1, "app".into(), 100e6)], with_table.clone())
    );
}

#[test]
fn a_block_that_a_client_calls_for_each_row_is_no_database_time() {
    let mut builder = timed("serve 0");
    let each = builder.frame("PG::Result#each", FunctionKind::Runtime);
    let file = Some(builder.file("/home/app/shop.rb"));
    let block = Function { file, ..Function::named(builder.string("Shop#search")) };
    let block = builder.function(block);
    let block = builder.location(Location::of(block));
    let in_client = builder.stack(None, each);
    let in_block = builder.stack(Some(in_client), block);
    for (stack, start, length) in [(in_client, 0, 10), (in_block, 10, 30)] {
        builder.sample(stack, ThreadId::at(0), Some(start * MS), &[(length * MS) as f64, 1.0]);
    }
    add_span(&mut builder, "GET /search", [0, 40], Work::Whole);
    let split = spans::routes(&transformed(&builder.finish(), &[]))[0].split;
    assert_eq!(
        [Resource::Database, Resource::Cpu].map(|it| split.of(it)),
        [Some(10e6), Some(30e6)]
    );
}

#[test]
fn a_query_without_a_stack_is_given_the_usual_line_of_its_statement() {
    let mut profile = event_loop();
    let outside = Exchange { since_request: None, start: 200 * MS, ..profile.exchanges[0] };
    profile.exchanges.iter_mut().for_each(|query| query.stack = None);
    profile.exchanges.push(outside);
    let said = overview(&chosen(&profile, "GET /cart/1", SpanPick::Number(1))).sentences;
    let repeated = "are one statement, usually sent from app.c:5 in cart";
    assert!(said.iter().any(|it| it.to_string().contains(repeated)), "{said:?}");
}

fn set_kind(profile: &mut Profile, name: &str, kind: FunctionKind) {
    let function = profile.functions.ids().find(|&id| profile.name(id) == name).unwrap();
    profile.functions[function].kind = kind;
}

/// The request begins and ends inside a collection. A turn's CPU clock need not agree with its samples.
#[test]
fn a_request_has_one_share_of_gc_in_every_view() {
    for work in [Work::Whole, Work::Turns] {
        let mut builder =
            timed("run;gc 30\nrun;cart@5 60\nrun;gc;lib_mark 10\nrun;gc;[futex] 5\nrun;gc 45");
        add_span(&mut builder, "GET /cart/1", [20, 120], work);
        if work == Work::Turns {
            let (thread, start, duration) = (ThreadId::at(0), 20 * MS, 100 * MS);
            builder.turns.push(Turn {
                thread,
                start,
                duration,
                since_request: 0,
                cpu: Some(80 * MS),
            });
        }
        let mut profile = builder.finish();
        set_kind(&mut profile, "gc", FunctionKind::Gc);
        let (all, own) =
            (transformed(&profile, &[]), chosen(&profile, "GET /cart/1", SpanPick::Number(1)));
        let splits = [
            spans::routes(&all)[0].split,
            spans::groups(&own)[0].split,
            spans::slowest(&all, None, 1)[0].split,
            overview(&own).slowest_spans[0].split,
        ];
        for split in splits {
            assert_eq!((split.of(Resource::Gc), split.duration), (Some(40e6), 100e6), "{work:?}");
        }
        assert_eq!((table::gc_cost(&own), own.whole()), (Some(40e6), 100e6));
        assert!(functions(&own).contains("gc 25/40"), "{}", functions(&own));
    }
}

#[test]
fn being_stopped_by_the_recorder_is_not_waiting_for_a_core() {
    let mut builder =
        timed(&format!("run 10\nrun;{WAITING_FOR_A_CORE} 20\nrun;{STOPPED_BY_RECORDER} 30"));
    add_span(&mut builder, "GET /", [0, 60], Work::Whole);
    let mut profile = builder.finish();
    set_kind(&mut profile, WAITING_FOR_A_CORE, FunctionKind::Runnable);
    set_kind(&mut profile, STOPPED_BY_RECORDER, FunctionKind::Runnable);
    let selection = transformed(&profile, &[]);
    assert_eq!(threads::rows(&selection)[0].states, [10e6, 0.0, 20e6, 30e6, 0.0]);
    assert_eq!(spans::routes(&selection)[0].split.of(Resource::Runnable), Some(20e6));
}

#[test]
fn a_query_that_no_sample_found_is_database_time() {
    let mut builder = timed("serve 4");
    builder.meta.interval = MS;
    add_span(&mut builder, "GET /cart", [0, 4], Work::Whole);
    let text = Some(builder.string("SELECT ?"));
    builder.exchanges.push(Exchange {
        peer: Peer::Postgresql,
        text,
        thread: ThreadId::at(0),
        stack: None,
        start: MS,
        duration: MS / 2,
        since_request: Some(MS),
    });
    let split = spans::routes(&transformed(&builder.finish(), &[]))[0].split;
    assert_eq!(
        [Resource::Database, Resource::Cpu].map(|it| split.of(it)),
        [Some(0.5e6), Some(3.5e6)]
    );
}

#[test]
fn of_two_repeated_statements_the_costlier_is_pointed_out() {
    let mut profile = event_loop();
    let cheap = Exchange { text: Some(profile.spans[1].name), duration: 1, ..profile.exchanges[0] };
    profile.exchanges.splice(..0, [cheap; 20]);
    let said = overview(&chosen(&profile, "GET /cart/1", SpanPick::Number(1))).sentences;
    let repeated = "10 of this request's 30 queries are one statement";
    assert!(said.iter().any(|it| it.to_string().starts_with(repeated)), "{said:?}");
}

#[test]
fn queries_that_another_thread_sends_during_a_request_are_mentioned() {
    let said = |start: u64| {
        let mut builder = timed("serve;[futex] 100");
        builder.meta.run.traced_requests = true;
        add_span(&mut builder, "GET /cart", [0, 60], Work::Whole);
        let thread = builder.thread(1, 99, "helper", "app");
        let (start, duration) = (start * MS, 30 * MS);
        let (peer, text, stack, since_request) = (Peer::Redis, None, None, None);
        builder.exchanges.push(Exchange {
            peer,
            text,
            thread,
            stack,
            start,
            duration,
            since_request,
        });
        let warnings = warnings::caveats(&transformed(&builder.finish(), &[]));
        warnings.iter().any(|it| it.text.starts_with("Other threads spent 30.0 ms on queries"))
    };
    assert_eq!([said(10), said(65)], [true, false]);
}

#[test]
fn the_same_wait_on_another_thread_of_a_pool_is_no_change() {
    let mut builder = timed("serve;[futex] at 0x10 80\nserve;[futex] at 0x20 80\nserve;render 20");
    add_span(&mut builder, "GET /cart", [0, 80], Work::Whole);
    add_span(&mut builder, "GET /cart", [80, 180], Work::Whole);
    let selection = transformed(&builder.finish(), &[]);
    let contrast = spans::slow_against_typical(&selection, "GET /cart").unwrap();
    let names = contrast.functions.iter().map(|it| selection.profile().name(it.0));
    assert_eq!(Vec::from_iter(names), ["render"]);
}

#[test]
fn samples_of_cpu_time_do_not_hide_the_queries_between_them() {
    let mut builder = timed("serve 50");
    builder.meta.mode = Some(Mode::Cpu);
    add_span(&mut builder, "GET /cart", [0, 100], Work::Whole);
    let (peer, thread, text, stack) = (Peer::Redis, ThreadId::at(0), None, None);
    for start in (0..100).step_by(10).map(|time| time * MS) {
        let (duration, since_request) = (5 * MS, Some(start));
        builder.exchanges.push(Exchange {
            peer,
            text,
            thread,
            stack,
            start,
            duration,
            since_request,
        });
    }
    let split = spans::routes(&transformed(&builder.finish(), &[]))[0].split;
    assert_eq!([Resource::Database, Resource::Cpu].map(|it| split.of(it)), [Some(50e6); 2]);
}
