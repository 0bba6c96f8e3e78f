use stackglass_analysis::query::{SpanFilter, SpanPick};
use stackglass_analysis::view::io::{IoCalls, IoGrouping};
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::view::{spans, waste};

use super::*;

/// Two requests at once, on two threads.
pub fn server() -> ProfileBuilder {
    let mut builder = timed(
        "serve;[accept4] tcp 127.0.0.1:80 10
         serve;cart@88;lib_query;[poll] tcp 127.0.0.1:5432 50
         serve;cart@140;lib_regex 20
         2>serve;cart@12;[futex] lock 0x10 30",
    );
    for (tid, start, duration) in [(1, 10, 70), (2, 0, 30)] {
        let (name, thread) =
            (builder.string("GET /cart"), builder.thread(1, tid, &format!("t{tid}"), "app"));
        builder.spans.push(Span {
            name,
            thread,
            start: start * MS,
            duration: duration * MS,
            work: Work::Whole,
        });
    }
    builder
}

pub fn add_calls(builder: &mut ProfileBuilder, times: u64, calls: &[(&str, &str, i64)]) {
    let (stack, thread) =
        (Some(add_stack(builder, "main;save@31;lib_write")), builder.thread(1, 1, "t1", "app"));
    for &(call, target, result) in (0..times).flat_map(|_| calls) {
        let (call, target) = (builder.string(call), Some(builder.target_named(target)));
        let start = builder.io_calls.len() as u64 * 1000;
        let call = IoCall {
            call,
            target,
            thread,
            stack,
            start,
            duration: 1000,
            bytes: result.max(0) as u64,
            result,
        };
        builder.io_calls.push(call);
    }
}

#[test]
fn a_request_keeps_other_threads_out_and_names_its_database() {
    let spans = Some(SpanFilter { name: "GET /cart".into(), pick: SpanPick::Number(2) });
    let request = select(&server().finish(), Query { spans, ..Query::default() });
    let sentences: Vec<_> = overview(&request).sentences.iter().map(ToString::to_string).collect();
    let expected = [
        "This request took 70.0 ms: 20.0 ms running, 50.0 ms waiting.",
        "50.0 ms (71.4%) was waiting for PostgreSQL (port 5432), from app.c:88 in cart.",
        "Your costliest running line is app.c:140 in cart: 20.0 ms (28.6%), including its calls to lib_regex.",
    ];
    assert_eq!(sentences[..3], expected);
}

#[test]
fn a_servers_overview_is_about_its_requests_and_not_its_idling() {
    let sentences = overview(&transformed(&server().finish(), &[])).sentences;
    assert_eq!(
        sentences[0].to_string(),
        "Requests took 100 ms of the 110 ms on 2 threads: 20.0 ms running, 80.0 ms waiting."
    );
    assert!(
        sentences[1]
            .to_string()
            .starts_with("50.0 ms (50.0% of the requests' time) was waiting for PostgreSQL")
    );
}

#[test]
fn spans_split_by_resource() {
    let selection = transformed(&server().finish(), &[]);
    let [group] = &spans::groups(&selection)[..] else { panic!("one name") };
    assert_eq!(
        (group.durations.count, group.durations.mean, group.durations.stdev()),
        (2, 50e6, 20e6)
    );
    assert_eq!(group.split.parts, [10e6, 25e6, 0.0, 0.0, 15e6, 0.0, 0.0, 0.0].map(Some));
    assert_eq!(spans::slowest(&selection, None, 1)[0].number, 2);
}

#[test]
fn each_kind_of_waste_is_found_with_its_line_and_thrift_is_not() {
    let found = |times, calls: &[_]| {
        let mut builder = timed("main 1");
        add_calls(&mut builder, times, calls);
        Vec::from_iter(
            waste::findings(&transformed(&builder.finish(), &[])).iter().map(ToString::to_string),
        )
        .join("|")
    };
    let tiny = "600 tiny writes, 8 B on average, to /log, in 600 µs, from app.c:31 in save. Write through a buffer.";
    assert_eq!(found(600, &[("write", "/log", 8)]), tiny);
    assert!(found(600, &[("read", "/in", 1)]).starts_with("600 tiny reads"));
    assert!(found(60, &[("openat", "/conf", 0)]).starts_with("60 opens of the same file, /conf"));
    assert!(
        found(100, &[("stat", "/a", -2), ("openat", "/b", -2)]).starts_with("200 failed lookups")
    );
    assert!(found(30, &[("write", "/db", 4096), ("fsync", "/db", 0)]).starts_with("30 syncs"));
    let peer = "tcp 10.0.0.1:6379";
    assert!(
        found(70, &[("sendto", peer, 9), ("recvfrom", peer, 9)])
            .contains("70 round trips to tcp 10.0.0.1:6379 (Redis)")
    );
    assert_eq!(found(600, &[("write", "/log", 1 << 20), ("fsync", "/log", 0)]), "");
}

#[test]
fn without_the_users_code_a_wrapper_is_not_blamed() {
    let mut builder = timed("main 1");
    add_calls(&mut builder, 600, &[("write", "/log", 8)]);
    let stack =
        add_stack(&mut builder, "lib_serve;lib_log_request@7;lib_file_write_full;lib_write");
    builder.io_calls.iter_mut().for_each(|call| call.stack = Some(stack));
    let profile = builder.finish();
    for transforms in [vec![], vec![Transform::MyCode(<_>::default())]] {
        let selection = transformed(&profile, &transforms);
        let finding = waste::findings(&selection)[0].to_string();
        assert!(finding.contains("from x.c:7 in lib_log_request."), "{finding}");
        let key = IoCalls::new(&selection, IoGrouping::Function).groups()[0].key;
        assert_eq!(key.name(&profile, IoGrouping::Function), "lib_log_request");
    }
}

#[test]
fn io_calls_add_up_by_group_and_weigh_stacks() {
    let mut builder = timed("main 1");
    add_calls(&mut builder, 3, &[("write", "/a", 10), ("write", "/b", -28)]);
    let selection =
        select(&builder.finish(), Query { metric: Some("io-bytes".into()), ..Query::default() });
    assert_eq!(functions(&selection), "lib_write 30/30, main 0/30, save 0/30");
    let [group] = &IoCalls::new(&selection, IoGrouping::Function).groups()[..] else {
        panic!("one caller")
    };
    assert_eq!(group.key.name(selection.profile(), IoGrouping::Function), "save");
    assert_eq!((group.count, group.failed, group.bytes, group.time), (6, 3, 30, 6000));
}
