//! Joins the arrivals of requests to their replies, and decides which of a thread's time is whose.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::Work;
use stackglass_ring::requests::{MessageId, share_a_connection};

use super::timeline::Stretch;
use crate::event::ThreadKey;

/// A request's arrival or its reply.
#[derive(Clone, Copy)]
pub struct Moment {
    pub thread: ThreadKey,
    pub time: u64,
    pub is_paused: bool,
}

/// Either half may be read first, since each thread has a ring of its own.
#[derive(Default)]
pub struct Request {
    pub arrival: Option<(Moment, Box<str>)>,
    /// The end of its reply, or of its connection.
    pub reply: Option<Moment>,
    pub has_reply_bytes: bool,
    /// Its runtime says when the thread works for it.
    pub is_claimed: bool,
}

impl Request {
    /// Without a reply it lasts as long as `end_of` its reader says.
    pub fn stretch(&self, end_of: impl FnOnce(ThreadKey) -> u64) -> Option<Stretch> {
        let (arrival, name) = self.arrival.as_ref()?;
        let end = self.reply.map_or_else(|| end_of(arrival.thread), |reply| reply.time);
        Some(Stretch {
            name: name.clone(),
            start: arrival.time,
            end: end.max(arrival.time),
            is_request: true,
            was_paused: [arrival.is_paused, self.reply.is_some_and(|reply| reply.is_paused)],
            is_unfinished: self.reply.is_none(),
        })
    }
}

/// A request on the thread that replied, or else on the one that read it.
pub struct Placed {
    pub id: MessageId,
    pub thread: ThreadKey,
    pub stretch: Stretch,
    pub work: Work,
    /// Until then it waited for its thread to answer others. It is `None` if its runtime gives turns.
    pub taken_up: Option<u64>,
    reader: ThreadKey,
}

/// In order of thread, and then of end.
pub fn place(
    requests: &FxHashMap<MessageId, Request>,
    is_loop: impl Fn(ThreadKey) -> bool,
    end_of: impl Fn(ThreadKey) -> u64,
) -> Vec<Placed> {
    let place = |(&id, request): (&MessageId, &Request)| {
        let (stretch, reader) = (request.stretch(&end_of)?, request.arrival.as_ref()?.0.thread);
        let thread = request.reply.map_or(reader, |reply| reply.thread);
        let (work, taken_up) = match request.is_claimed {
            true => (Work::Turns, None),
            false => (Work::Whole, Some(stretch.start)),
        };
        Some(Placed { id, thread, stretch, work, taken_up, reader })
    };
    let mut placed: Vec<_> = requests.iter().filter_map(place).collect();
    placed.sort_by_key(|it| (it.thread, it.stretch.end, it.id));
    let mut handed_over = FxHashMap::<ThreadKey, Vec<Range<u64>>>::default();
    for request in placed.iter().filter(|it| it.reader != it.thread) {
        let stretch = request.stretch.start..request.stretch.end;
        handed_over.entry(request.reader).or_default().push(stretch);
    }
    for requests in placed.chunk_by_mut(|a, b| a.thread == b.thread) {
        let thread = requests[0].thread;
        let handed_over = handed_over.remove(&thread).unwrap_or_default();
        match is_loop(thread) {
            true => judge_loop(requests, handed_over),
            false => judge_worker(requests, !handed_over.is_empty()),
        }
    }
    placed
}

/// A loop may go from one request to another at any moment, and a task may move to another loop.
fn judge_loop(requests: &mut [Placed], handed_over: Vec<Range<u64>>) {
    let all = requests.iter().map(|it| it.stretch.start..it.stretch.end).chain(handed_over);
    let overlapping = overlapping(all.collect());
    for (request, overlaps) in requests.iter_mut().zip(overlapping) {
        let may_be_elsewhere = request.reader != request.thread || request.stretch.is_unfinished;
        if request.work == Work::Whole && (overlaps || may_be_elsewhere) {
            request.work = Work::Unknown;
        }
    }
}

/// A worker takes up what another thread has read, or what was pipelined, after its last reply.
fn judge_worker(requests: &mut [Placed], hands_over: bool) {
    let latest_start = requests.iter().map(|it| it.stretch.start).max().unwrap_or(0);
    let mut previous = None::<(MessageId, u64)>;
    let mut own_times = Vec::new();
    for request in requests.iter_mut() {
        let Stretch { start, end, is_unfinished, .. } = request.stretch;
        let replied = previous.filter(|&(earlier, replied)| {
            replied > start
                && (request.reader != request.thread || share_a_connection(earlier, request.id))
        });
        if let Some((_, replied)) = replied.filter(|_| request.work == Work::Whole) {
            (request.work, request.taken_up) = (Work::Turns, Some(replied));
        } else if is_unfinished && request.work == Work::Whole {
            // A thread that went on with other requests has passed this one on.
            let went_on = latest_start > start || previous.is_some_and(|(_, end)| end > start);
            if went_on || hands_over {
                request.work = Work::Unknown;
            }
        }
        let from =
            if request.work == Work::Unknown { end } else { request.taken_up.unwrap_or(start) };
        own_times.push(from..end);
        previous = if is_unfinished { previous } else { Some((request.id, end)) };
    }
    for (request, overlaps) in requests.iter_mut().zip(overlapping(own_times)) {
        if overlaps && request.taken_up.is_some() {
            request.work = Work::Unknown;
        }
    }
}

/// For each stretch, whether it shares any time with another.
fn overlapping(stretches: Vec<Range<u64>>) -> Vec<bool> {
    let mut order: Vec<_> = (0..stretches.len()).filter(|&it| !stretches[it].is_empty()).collect();
    order.sort_by_key(|&index| stretches[index].start);
    let (mut overlaps, mut furthest) = (vec![false; stretches.len()], None::<usize>);
    for index in order {
        if let Some(other) = furthest.filter(|&it| stretches[it].end > stretches[index].start) {
            (overlaps[other], overlaps[index]) = (true, true);
        }
        furthest = furthest.filter(|&it| stretches[it].end > stretches[index].end).or(Some(index));
    }
    overlaps
}

#[cfg(test)]
mod tests {
    use stackglass_ring::requests::message_id;

    use super::*;

    const LOOP: u64 = 9;

    /// Its connection, then a thread and a time for its arrival and for its reply.
    type ScriptedRequest = (u32, [u64; 2], Option<[u64; 2]>);

    fn judge(script: &[ScriptedRequest]) -> String {
        let moment =
            |[thread, time]: [u64; 2]| Moment { thread: ThreadKey(thread), time, is_paused: false };
        let requests = script.iter().zip(0..).map(|(&(connection, arrival, reply), ordinal)| {
            let arrival = Some((moment(arrival), "".into()));
            let request = Request { arrival, reply: reply.map(moment), ..Request::default() };
            (message_id(connection, ordinal), request)
        });
        let mut placed = place(&requests.collect(), |thread| thread.0 == LOOP, |_| 100);
        placed.sort_by_key(|it| it.stretch.start);
        let shown = placed.iter().map(|it| match it.work {
            Work::Turns => format!("from {}", it.taken_up.unwrap()),
            work => format!("{work:?}"),
        });
        shown.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn requests_that_interleave_keep_their_durations_and_no_work() {
        for thread in [1, LOOP] {
            let on = |connection, start, end| (connection, [thread, start], Some([thread, end]));
            let script = [on(1, 1, 4), on(2, 2, 3), on(3, 5, 7), on(4, 6, 8), on(5, 9, 10)];
            assert_eq!(judge(&script), "Unknown, Unknown, Unknown, Unknown, Whole");
        }
    }

    #[test]
    fn a_worker_takes_up_a_waiting_request_after_its_last_reply() {
        let handed_over = [(1, [1, 1], Some([1, 6])), (2, [LOOP, 2], Some([1, 9]))];
        assert_eq!(judge(&handed_over), "Whole, from 6");
        assert_eq!(judge(&[(1, [1, 1], Some([1, 6])), (1, [1, 2], Some([1, 9]))]), "Whole, from 6");
        assert_eq!(judge(&[(1, [LOOP, 1], Some([1, 6]))]), "Whole");
    }

    #[test]
    fn a_task_that_moves_between_loops_is_unknown_and_so_is_its_neighbour() {
        assert_eq!(judge(&[(1, [1, 1], Some([LOOP, 6]))]), "Unknown");
        let script = [(1, [LOOP, 1], Some([1, 6])), (2, [LOOP, 2], Some([LOOP, 3]))];
        assert_eq!(judge(&script), "Whole, Unknown");
    }

    #[test]
    fn an_unfinished_request_has_its_thread_only_if_that_did_nothing_else() {
        assert_eq!(judge(&[(1, [1, 1], Some([1, 2])), (2, [1, 3], None)]), "Whole, Whole");
        assert_eq!(judge(&[(1, [1, 1], None), (2, [1, 3], Some([1, 4]))]), "Unknown, Whole");
        assert_eq!(judge(&[(1, [LOOP, 1], None)]), "Unknown");
    }
}
