//! Which spans a query names, and which of their threads' time and exchanges are theirs.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::model::*;
use crate::query::{SpanFilter, SpanPick, TimeRange};

/// What stands for a segment that differs from one request of a route to the next.
const ID: &str = ":id";

/// `GET /cart/:id` for `GET /cart/7`. Words that are no paths stay as they are.
pub fn route_of(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| byte == b'/') {
        return name.into();
    }
    let route = |word: &str| match word.starts_with('/') {
        true => word.split('/').map(without_id).collect::<Vec<_>>().join("/"),
        false => word.to_owned(),
    };
    name.split(' ').map(route).collect::<Vec<_>>().join(" ").into()
}

/// An id may have an ending, as in `7.json`.
fn without_id(segment: &str) -> Cow<'_, str> {
    const LONG_HEX: usize = 12;
    let is_ending = |text: &str| text.starts_with(|first: char| first.is_ascii_alphabetic());
    let stem = segment.split_once('.').filter(|it| is_ending(it.1)).map_or(segment, |it| it.0);
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_id = !stem.is_empty() && stem.bytes().all(|byte| byte.is_ascii_digit())
        || stem.len() >= LONG_HEX && is_hex(stem)
        || stem.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && stem.split('-').all(is_hex);
    if is_id { format!("{ID}{}", &segment[stem.len()..]).into() } else { segment.into() }
}

/// Whether `name` is `pattern`, has that route, or fits it with `*` for any part of a segment.
pub fn span_name_matches(pattern: &str, name: &str) -> bool {
    let fits = |name: &str| {
        pattern.split('/').count() == name.split('/').count()
            && pattern
                .split('/')
                .zip(name.split('/'))
                .all(|(pattern, it)| segment_fits(pattern, it))
    };
    name == pattern
        || pattern.contains('*') && fits(name)
        || pattern.contains(ID) && fits(&route_of(name))
}

fn segment_fits(pattern: &str, segment: &str) -> bool {
    let Some((first, later)) = pattern.split_once('*') else { return pattern == segment };
    let (middle, last) = later.rsplit_once('*').unwrap_or(("", later));
    let between = segment.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after = |rest: &str, part| Some(rest.find(part)? + str::len(part));
    between.is_some_and(|all| {
        middle.split('*').try_fold(all, |rest, part| Some(&rest[after(rest, part)?..])).is_some()
    })
}

/// Tests spans against one pattern, each name once.
pub(crate) struct SpanNames<'p> {
    profile: &'p Profile,
    pattern: &'p str,
    known: FxHashMap<StrId, bool>,
}

impl<'p> SpanNames<'p> {
    pub fn new(profile: &'p Profile, pattern: &'p str) -> Self {
        Self { profile, pattern, known: FxHashMap::default() }
    }

    pub fn matches(&mut self, span: &Span) -> bool {
        let name = &self.profile.strings[span.name];
        *self.known.entry(span.name).or_insert_with(|| span_name_matches(self.pattern, name))
    }
}

pub(crate) fn is_mostly_in(span: &Span, range: Option<TimeRange>) -> bool {
    range.is_none_or(|range| (range.start..range.end).contains(&(span.start + span.duration / 2)))
}

/// In order of start. The slow and the typical ones are taken from those in `range`.
pub fn picked_spans<'p>(
    profile: &'p Profile,
    filter: &SpanFilter,
    range: Option<TimeRange>,
) -> Vec<&'p Span> {
    let mut names = SpanNames::new(profile, &filter.name);
    let mut spans: Vec<&Span> = profile.spans.iter().filter(|span| names.matches(span)).collect();
    match filter.pick {
        SpanPick::All => return spans,
        SpanPick::Number(number) => {
            return spans.get((number as usize).wrapping_sub(1)).copied().into_iter().collect();
        }
        SpanPick::Slow | SpanPick::Typical => {}
    }
    if spans.iter().any(|span| is_mostly_in(span, range)) {
        spans.retain(|span| is_mostly_in(span, range));
    }
    let count = spans.len();
    let by_duration = match filter.pick {
        SpanPick::Slow => count - count.div_ceil(10)..count,
        _ => count / 4..(count - count / 4).min(count.saturating_sub(1).max(1)).min(count),
    };
    spans.sort_by_key(|span| span.duration);
    spans = spans[by_duration].into();
    spans.sort_by_key(|span| span.start);
    spans
}

/// A request's thread and start.
pub(super) type RequestKey = (ThreadId, u64);

pub(super) fn request_of(exchange: &Exchange) -> Option<RequestKey> {
    Some((exchange.thread, exchange.start.wrapping_sub(exchange.since_request?)))
}

/// Finds the time and the exchanges that are a span's own.
pub(crate) struct SpanIndex<'p> {
    turns: FxHashMap<RequestKey, Vec<&'p Turn>>,
    /// The exchanges that name their request, and the others by thread. All are in order of start.
    tied: FxHashMap<RequestKey, Vec<&'p Exchange>>,
    untied: FxHashMap<ThreadId, Vec<&'p Exchange>>,
}

impl<'p> SpanIndex<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let mut index =
            Self { turns: <_>::default(), tied: <_>::default(), untied: <_>::default() };
        for turn in &profile.turns {
            let request = (turn.thread, turn.start.wrapping_sub(turn.since_request));
            index.turns.entry(request).or_default().push(turn);
        }
        for exchange in &profile.exchanges {
            match request_of(exchange) {
                Some(request) => index.tied.entry(request).or_default().push(exchange),
                None => index.untied.entry(exchange.thread).or_default().push(exchange),
            }
        }
        index
    }

    /// When its thread worked for it, in order of start.
    pub fn own_time(&self, span: &Span) -> impl Iterator<Item = TimeRange> {
        self.own_time_with_cpu(span).map(|(time, _)| time)
    }

    /// The same, with the CPU time of each stretch where that was measured.
    pub fn own_time_with_cpu(&self, span: &Span) -> impl Iterator<Item = (TimeRange, Option<u64>)> {
        let (start, end) = (span.start, span.start + span.duration);
        let turns = self.turns.get(&(span.thread, start)).filter(|_| span.work == Work::Turns);
        let turns = turns.into_iter().flatten();
        let inside = turns.map(move |turn| {
            (TimeRange { start: turn.start, end: end.min(turn.start + turn.duration) }, turn.cpu)
        });
        let whole = (span.work == Work::Whole).then_some((TimeRange { start, end }, None));
        whole.into_iter().chain(inside).filter(|(time, _)| time.start < time.end)
    }

    pub fn exchanges(&self, span: &Span) -> impl Iterator<Item = &'p Exchange> {
        let untied = self.untied.get(&span.thread).map_or(&[][..], |all| all);
        let sent_in = move |time: TimeRange| {
            let later = &untied[untied.partition_point(|it| it.start < time.start)..];
            later.iter().take_while(move |it| it.start < time.end)
        };
        let tied = self.tied.get(&(span.thread, span.start)).into_iter().flatten();
        tied.chain(self.own_time(span).flat_map(sent_in)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_uuids_and_long_hex_become_ids() {
        for (name, route) in [
            ("GET /v2/cart/7/items/0012", "GET /v2/cart/:id/items/:id"),
            ("PUT /a/123e4567-E89B-12d3-a456-426614174000/", "PUT /a/:id/"),
            ("GET /c/0123456789ab/deadbeef/1.2", "GET /c/:id/deadbeef/1.2"),
            ("GET /users/7.json (cut)", "GET /users/:id.json (cut)"),
            ("job 7 of a/1", "job 7 of a/1"),
        ] {
            assert_eq!(route_of(name), route);
        }
    }

    #[test]
    fn a_star_stays_inside_its_segment() {
        let patterns = ["GET /cart/*", "* /c*r*/7", "GET /cart/:id", "* /cart/:id", "GET /cart/7"];
        for pattern in patterns {
            assert!(span_name_matches(pattern, "GET /cart/7"), "{pattern}");
            assert!(!span_name_matches(pattern, "GET /cart/7/items"), "{pattern}");
            assert!(!span_name_matches(pattern, "GET /cat/7"), "{pattern}");
        }
    }
}
