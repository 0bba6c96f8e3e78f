//! Locks, their holders and deadlocks.

use stackglass_analysis::query::TimeRange;
use stackglass_analysis::view::locks::{Party, deadlocks, locks};
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::view::resource::{Resource, Resources};

use super::*;

/// Each hold is a waiter, a holder, the holder's frames, and the start and end in milliseconds.
fn with_holds(text: &str, holds: &[(u32, u32, &str, u64, u64)]) -> Profile {
    let mut builder = timed(text);
    for &(waiter, holder, frames, start, end) in holds {
        let [waiter, holder] =
            [waiter, holder].map(|id| builder.thread(1, id, &format!("t{id}"), "app"));
        let stack = Some(add_stack(&mut builder, frames));
        builder.holds.push(Hold {
            waiter,
            holder,
            stack,
            start: start * MS,
            duration: (end - start) * MS,
        });
    }
    builder.finish()
}

fn listed(profile: &Profile, query: Query) -> Vec<String> {
    let parties = |parties: &[Party]| {
        let party = |it: &Party| format!("{} {}", profile.name(it.site.function), it.cost / 1e6);
        parties.iter().map(party).collect::<Vec<_>>().join(", ")
    };
    let locks = locks(&select(profile, query)).into_iter();
    locks
        .map(|it| {
            format!(
                "{}: {} | {} | {}",
                it.name,
                parties(&it.waiters),
                parties(&it.holders),
                it.unknown / 1e6
            )
        })
        .collect()
}

#[test]
fn holders_share_the_wait_that_the_query_keeps() {
    let profile = with_holds(
        "lookup@4;lib_lock;[futex] lock cache 100\n2>refresh@8;[nanosleep] 60\n2>evict@9 40",
        &[(1, 2, "refresh@8;[nanosleep]", 0, 60), (1, 2, "evict@9", 60, 90)],
    );
    assert_eq!(
        listed(&profile, Query::default()),
        ["cache: lookup 100 | refresh 60, evict 30 | 10"]
    );
    let range = Some(TimeRange { start: 50 * MS, end: 80 * MS });
    let of_waiter = Query { range, threads: vec!["t1".into()], ..Query::default() };
    assert_eq!(listed(&profile, of_waiter), ["cache: lookup 30 | evict 20, refresh 10 | 0"]);
    assert_eq!(
        overview(&select(&profile, Query::default())).sentences[1].to_string(),
        "Threads waited 100 ms for the lock cache, at app.c:4 in lookup. \
         For 60.0% of that time its holder was at app.c:8 in refresh, blocked in [nanosleep]."
    );
}

#[test]
fn a_parked_waiter_is_the_caller_of_the_lock_however_its_type_is_spelt() {
    for lock in [
        "parking_lot::raw_mutex::RawMutex::lock_slow",
        "parking_lot::raw_rwlock::RawRwLock<_>::lock_exclusive_slow",
        "<parking_lot::raw_rwlock::RawRwLock>::wait_for_readers",
    ] {
        let profile = with_holds(&format!("1>refresh;{lock};[futex] at 0x20 100"), &[]);
        assert_eq!(listed(&profile, Query::default()), ["(in refresh): refresh 100 |  | 100"]);
    }
}

#[test]
fn waiting_for_work_is_no_contention() {
    let profile = with_holds(
        "main;lib_join;[futex] lock 0x10 100
        2>worker;lib_std::sync::mpsc::Receiver::recv;[futex] at 0x20 100
        3>worker;lib_Mutex::lock_contended;[futex] lock 0x30 100
        4>serve;[accept4] 100
        5>serve;[futex] lock accepting 100
        6>count;lib_Mutex::lock_contended;[futex] lock 0x40 100",
        &[(5, 4, "serve;[accept4]", 0, 100)],
    );
    assert_eq!(listed(&profile, Query::default()), ["0x40: count 100 |  | 100"]);
}

#[test]
fn workers_with_channels_of_their_own_do_contend() {
    let receive = "worker;lib_std::sync::mpsc::Receiver::recv;[futex] at 0x20";
    let lock = "worker;lib_Mutex::lock_contended;[futex] lock 0x30";
    let at_once = format!("{receive} 100\n2>{receive} 100\n3>{lock} 100");
    let earlier = format!("{receive} 10\n2>worker 10\n2>{lock} 100");
    for text in [at_once, earlier] {
        assert_eq!(
            listed(&with_holds(&text, &[]), Query::default()),
            ["0x30: worker 100 |  | 100"]
        );
    }
}

#[test]
fn only_a_cycle_that_lasts_to_the_end_is_a_deadlock() {
    let found = |after: &str, lock: &str| {
        let waits = [format!("one;{lock};[futex] lock a"), "two;[futex] lock b".into()];
        let text = format!("{} 200\n2>{} 200\n{after}", waits[0], waits[1]);
        let profile = with_holds(&text, &[(1, 2, &waits[1], 0, 200), (2, 1, &waits[0], 0, 200)]);
        deadlocks(&select(&profile, Query::default())).len()
    };
    assert_eq!(found("", "lib_pthread_mutex_lock"), 1);
    assert_eq!(found("one 100", "lib_pthread_mutex_lock"), 0);
    assert_eq!(found("", "lib_pthread_mutex_timedlock"), 0);
}

#[test]
fn a_request_that_waits_on_a_queue_waits_for_no_lock() {
    let profile =
        timed("Thread::Queue#pop;[futex] at 0x10 5\nThread::Mutex#lock;[futex] at 0x10 5").finish();
    let resources = Resources::new(&profile);
    let found = profile.samples.stack.iter().map(|&stack| resources.of(stack, ThreadId::at(0)));
    assert_eq!(Vec::from_iter(found), [Resource::Other, Resource::Lock]);
}
