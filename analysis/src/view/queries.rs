//! The statements that were sent to databases: how often, for how long, and from where.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::sentence::{Blame, Link, Sentence, Site};
use super::spans;
use super::tally::Map;
use crate::model::*;
use crate::query::SpanPick;
use crate::select::{Selection, SpanIndex};
use crate::words::{amount, count};

/// A request that runs one statement this often could probably ask for all its rows at once.
const REPEATED: usize = 10;
/// How much of a statement a sentence quotes.
const QUOTED_CHARACTERS: usize = 80;

/// The executions of one statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRow {
    pub system: Peer,
    pub text: String,
    pub count: u64,
    /// Nanoseconds in all, and those of the slowest execution.
    pub time: u64,
    pub max: u64,
    /// The innermost lines of the user's code, the most frequent first. Executions whose line is
    /// unknown are in none.
    pub callers: Vec<Caller>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub site: Site,
    pub count: u64,
}

impl Caller {
    /// `shop.rb:14 in load_item`.
    pub fn label(&self, profile: &Profile) -> String {
        Sentence::default().site(profile, self.site).to_string()
    }
}

/// The statements that took the most time come first.
pub fn rows(selection: &Selection) -> Vec<QueryRow> {
    let mut by_text = Map::<(Peer, StrId), Vec<&Exchange>>::default();
    for query in kept(selection) {
        if let Some(text) = query.text {
            by_text.entry((query.peer, text)).or_default().push(query);
        }
    }
    if by_text.is_empty() {
        return Vec::new();
    }
    let blame = Blame::new(selection);
    let row = |((system, text), queries): ((Peer, StrId), Vec<&Exchange>)| QueryRow {
        system,
        text: selection.profile().strings[text].into(),
        count: queries.len() as u64,
        time: queries.iter().map(|query| query.duration).fold(0, u64::saturating_add),
        max: queries.iter().map(|query| query.duration).max().unwrap_or(0),
        callers: callers(&blame, queries.into_iter()),
    };
    let mut rows: Vec<_> = by_text.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.time));
    rows
}

/// What to say where there are no rows.
pub fn why_none(profile: &Profile) -> &'static str {
    if profile.exchanges.iter().any(|exchange| exchange.text.is_some()) {
        "The filters leave none of this profile's queries."
    } else if profile.meta.withheld.contains(&Part::Queries) {
        "They were left out of this profile."
    } else if profile.meta.run.traced_requests {
        "No statement to PostgreSQL, MySQL, Redis or SQLite was read."
    } else {
        "Record with `stackglass record --requests`."
    }
}

/// The user's line that sent a query.
pub(crate) fn caller_label(selection: &Selection, query: &Exchange) -> Option<String> {
    let site = Blame::new(selection).mine(query.stack?)?.0;
    Some(Caller { site, count: 1 }.label(selection.profile()))
}

/// How often the selection has the statement of `query`, and the nanoseconds of them all.
pub(crate) fn executions(selection: &Selection, query: &Exchange) -> (usize, f64) {
    let exchanges = selection.profile().exchanges.iter();
    let alike = exchanges.filter(|it| (it.peer, it.text) == (query.peer, query.text));
    let kept = alike.filter(|it| is_kept(selection, it));
    kept.fold((0, 0.0), |(count, time), it| (count + 1, time + it.duration as f64))
}

fn kept(selection: &Selection) -> impl Iterator<Item = &Exchange> {
    selection.profile().exchanges.iter().filter(|it| is_kept(selection, it))
}

pub(crate) fn is_kept(selection: &Selection, exchange: &Exchange) -> bool {
    selection.filter().has_exchange(exchange)
        && exchange.stack.is_none_or(|stack| selection.transformed(stack).is_some())
}

fn callers<'p>(blame: &Blame, queries: impl Iterator<Item = &'p Exchange>) -> Vec<Caller> {
    let mut callers = Map::<_, Caller>::default();
    for (site, _) in queries.filter_map(|query| blame.mine(query.stack?)) {
        callers.entry(site.key()).or_insert(Caller { site, count: 0 }).count += 1;
    }
    let mut callers: Vec<_> = callers.into_values().collect();
    callers.sort_by_key(|caller| Reverse(caller.count));
    callers
}

/// The slowest query, and the statement that one request spends most time repeating.
pub(super) fn findings(selection: &Selection, blame: &Blame) -> Vec<Sentence> {
    let profile = selection.profile();
    if profile.exchanges.is_empty() {
        return Vec::new();
    }
    let is_query = |it: &&Exchange| it.text.is_some() && is_kept(selection, it);
    let index = SpanIndex::new(profile);
    let (mut slowest_of_requests, mut most_repeated) =
        (None::<(&Exchange, Link)>, None::<Repetition>);
    for (span, number) in spans::kept(selection) {
        let mut by_text = Map::<_, (u64, usize)>::default();
        for query in index.exchanges(span).filter(is_query) {
            let (time, count) = by_text.entry(query.text).or_default();
            (*time, *count) = (time.saturating_add(query.duration), *count + 1);
            let slower = slowest_of_requests.filter(|slowest| slowest.0.duration >= query.duration);
            slowest_of_requests = slower.or(Some((query, Link::Route(span.name))));
        }
        let repeated = by_text.iter().filter(|(_, (_, count))| *count >= REPEATED);
        if let Some((&text, &(time, _))) = repeated.max_by_key(|it| it.1)
            && most_repeated.as_ref().is_none_or(|most| time > most.time)
        {
            let queries = index.exchanges(span).filter(is_query).filter(|it| it.text == text);
            let all = by_text.values().map(|(_, count)| count).sum();
            most_repeated =
                Some(Repetition { span, number, queries: queries.collect(), time, all });
        }
    }
    // Outside requests, the slowest may only be a worker's wait for its next job.
    let slowest = slowest_of_requests.or_else(|| {
        let slowest = profile.exchanges.iter().filter(is_query).max_by_key(|it| it.duration)?;
        Some((slowest, Link::Requests))
    });
    let slowest = slowest.map(|(query, link)| {
        let took = amount(query.duration as f64, Unit::Nanoseconds);
        let start = Sentence::default().text("The slowest query took ").strong(took, link);
        with_statement(start, profile, blame, &[query])
    });
    slowest.into_iter().chain(most_repeated.map(|it| it.sentence(selection, blame))).collect()
}

struct Repetition<'p> {
    span: &'p Span,
    number: u32,
    /// The span's executions of one statement, their time, and how many queries it has in all.
    queries: Vec<&'p Exchange>,
    time: u64,
    all: usize,
}

impl Repetition<'_> {
    fn sentence(&self, selection: &Selection, blame: &Blame) -> Sentence {
        let (profile, all) = (selection.profile(), count(self.all as f64));
        let whose = match selection.query().spans.as_ref().map(|filter| filter.pick) {
            Some(SpanPick::Number(_)) => format!("this request's {all} queries"),
            _ => format!(
                "the {all} queries of {} #{}",
                &profile.strings[self.span.name], self.number
            ),
        };
        let route = Link::Route(self.span.name);
        let start = Sentence::default()
            .strong(count(self.queries.len() as f64), route)
            .text(format!(" of {whose} are one statement"));
        with_statement(start, profile, blame, &self.queries)
            .text(" Together they took ")
            .strong(amount(self.time as f64, Unit::Nanoseconds), route)
            .text(".")
    }
}

/// Ends a sentence about some executions of one statement with their usual caller and its start.
/// A busy server takes few stacks, so other executions may have to name the caller.
fn with_statement(
    start: Sentence,
    profile: &Profile,
    blame: &Blame,
    queries: &[&Exchange],
) -> Sentence {
    let text = queries[0].text;
    let start = match &callers(blame, queries.iter().copied())[..] {
        [only] => start.text(", from ").site(profile, only.site),
        [first, ..] => start.text(", most often from ").site(profile, first.site),
        [] => match callers(blame, profile.exchanges.iter().filter(|it| it.text == text)).first() {
            Some(usual) => start.text(", usually sent from ").site(profile, usual.site),
            None => start,
        },
    };
    let text = text.map_or("", |text| &profile.strings[text]);
    let quoted = match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    start.text(": ").command(&quoted).text(".")
}
