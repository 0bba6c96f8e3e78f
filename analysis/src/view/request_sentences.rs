//! What the overview and the warnings say of requests whose thread's time is not simply theirs.

use super::resource::Resources;
use super::sentence::{Link, Sentence};
use super::spans::{self, Split};
use super::split::Splitter;
use super::tally::{heaviest, sums};
use crate::model::*;
use crate::select::Selection;
use crate::words::{amount, count, counted};

const NOTICEABLE_SHARE: f64 = 0.001;

fn time(nanoseconds: f64) -> String {
    amount(nanoseconds.round(), Unit::Nanoseconds)
}

/// The opening sentence for chosen requests, if any of them shared its thread. The selection's total
/// is then less than their duration.
pub(super) fn shared_opening(selection: &Selection) -> Option<Sentence> {
    let query = selection.query();
    if query.spans.is_none() || query.range.is_some() || !query.transforms.is_empty() {
        return None;
    }
    let chosen: Vec<_> = spans::kept(selection).map(|(span, _)| span).collect();
    chosen.iter().find(|span| span.work != Work::Whole)?;
    let subject = match chosen.len() {
        1 => "This request".to_owned(),
        count => format!("The {} chosen", counted(count as f64, "request")),
    };
    let duration = chosen.iter().map(|span| span.duration as f64).sum();
    let took = Sentence::default().text(subject + " took ").strong(time(duration), Link::Requests);
    let splitter = Splitter::new(selection.profile());
    let (split, known) = Split::sum(chosen.iter().map(|span| splitter.split(span)));
    if known < chosen.len() as u64 {
        return Some(took.text("."));
    }
    let parts =
        split.spent().map(|(resource, part)| format!("{} {}", resource.label(), time(part)));
    let parts = parts.collect::<Vec<_>>().join(", ");
    let own = time(selection.total());
    Some(took.text(format!(" ({parts}). Shares are of the {own} of that spent on a thread.")))
}

/// That the slowest request had no reply.
pub(super) fn unfinished(selection: &Selection) -> Option<Sentence> {
    let (slowest, _) = spans::kept(selection).max_by_key(|(span, _)| span.duration)?;
    let name = selection.profile().strings[slowest.name].strip_suffix(UNFINISHED_MARK)?;
    let start = Sentence::default().strong(name, Link::Route(slowest.name));
    Some(start.text(format!(" was still unfinished after {}.", time(slowest.duration as f64))))
}

/// That the work of some requests is unknown.
pub(super) fn unknown_work(selection: &Selection) -> Option<(String, &'static str)> {
    selection.profile().spans.iter().find(|span| span.work == Work::Unknown)?;
    let (mut unknown, mut all) = (0.0, 0.0);
    for (span, _) in spans::kept(selection) {
        unknown += f64::from(span.work == Work::Unknown);
        all += 1.0;
    }
    let text = format!(
        "Requests whose functions and queries are not known, because their thread had others too: \
         {} of {}.",
        count(unknown),
        count(all)
    );
    (unknown > 0.0).then_some((
        text,
        "Their durations are exact. For the rest, send one at a time, unless the server moves its \
         tasks between threads.",
    ))
}

/// That threads without requests sent queries while requests were under way.
pub(super) fn queries_of_other_threads(selection: &Selection) -> Option<(String, &'static str)> {
    let profile = Some(selection.profile()).filter(|it| it.meta.run.traced_requests)?;
    let mut has_spans = profile.threads.with(false);
    profile.spans.iter().for_each(|span| has_spans[span.thread] = true);
    // For each span, the latest end of it and those that began earlier.
    let latest_ends = Vec::from_iter(profile.spans.iter().scan(0, |latest, span| {
        *latest = (span.start + span.duration).max(*latest);
        Some(*latest)
    }));
    let is_within_a_span = |query: &&Exchange| {
        let earlier = profile.spans.partition_point(|span| span.start <= query.start);
        latest_ends[..earlier].last().is_some_and(|&end| query.start + query.duration <= end)
    };
    let queries =
        profile.exchanges.iter().filter(|it| it.peer.is_database() && !has_spans[it.thread]);
    let spent: f64 = queries.filter(is_within_a_span).map(|it| it.duration as f64).sum();
    let requests: f64 = profile.spans.iter().map(|span| span.duration as f64).sum();
    (spent > requests * NOTICEABLE_SHARE).then(|| {
        let text = format!(
            "Other threads spent {} on queries while requests were under way. That is in no \
             request's database time, since it is not known which request, if any, they were for.",
            time(spent)
        );
        (text, "")
    })
}

/// That a runtime's suspended tasks are on no thread, so that wall time lacks their waits.
pub(super) fn suspended_tasks(selection: &Selection) -> Option<(String, &'static str)> {
    /// How the names of each runtime's scheduling functions begin.
    const SCHEDULERS: [(&str, &str); 6] = [
        ("runtime.findRunnable", "parked goroutines"),
        ("runtime.schedule", "parked goroutines"),
        ("tokio::runtime::", "tokio's suspended tasks"),
        ("BaseEventLoop._run_once", "asyncio's suspended tasks"),
        ("_run_once", "asyncio's suspended tasks"),
        ("uvloop", "asyncio's suspended tasks"),
    ];
    let profile = Some(selection.profile()).filter(|it| it.meta.mode == Some(Mode::Wall))?;
    // Under `--requests` the recorder says so of any event loop.
    if profile.meta.warnings.iter().any(|it| it.kind == WarningKind::SuspendedTasks) {
        return None;
    }
    let mut names = profile.functions.ids().map(|function| profile.name(function));
    let (_, tasks) = names.find_map(|name| SCHEDULERS.iter().find(|it| name.starts_with(it.0)))?;
    let text = format!(
        "The waits of {tasks} are not seen, since they are on no thread. Waiting shows in the \
         scheduler, and not in the function that waits."
    );
    Some((text, ""))
}

/// That time went to a database of which no statement was read, where the recorder gave no reason.
pub(super) fn unseen_client(selection: &Selection) -> Option<(String, &'static str)> {
    let profile = Some(selection.profile()).filter(|it| it.meta.run.traced_requests)?;
    if profile.meta.withheld.contains(&Part::Queries) {
        return None;
    }
    let resources = Resources::new(profile);
    let threads = sums(selection.rows().map(|row| ((row.stack, row.thread), row.cost)));
    // A client's code also runs when it is merely loaded. Only a wait shows that it used a server.
    let database = |((stack, thread), cost)| {
        let (name, _) = resources.database(stack, thread)?;
        (name == Peer::Sqlite.label() || profile.wait_at(stack).is_some()).then_some((name, cost))
    };
    let mut unread = sums(threads.into_iter().filter_map(database));
    // The recorder explains connections, and SQLite has none.
    let is_explained =
        profile.meta.warnings.iter().any(|it| it.kind == WarningKind::MissingQueries);
    unread.retain(|&name, _| {
        !profile.exchanges.iter().any(|it| it.peer.label() == name)
            && (!is_explained || name == Peer::Sqlite.label())
    });
    let (name, _) = heaviest(unread).filter(|it| it.1 > selection.whole() * NOTICEABLE_SHARE)?;
    let text = format!(
        "The time in {name} is database time with no statement text, because its client was not seen. \
         It is linked statically, makes its own system calls, or connected before it was recorded."
    );
    Some((text, ""))
}
