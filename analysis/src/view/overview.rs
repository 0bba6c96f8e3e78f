//! Where the time went, in a few sentences that follow the query.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::resource::Resources;
use super::sentence::{Blame, Link, Sentence, Site};
use super::table::{self, Grouping, TableRow};
use super::tally::{heaviest, sums};
use super::threads::State;
use super::{
    costly_lines, locks, memory, processes, queries, ranking, request_sentences, spans, warnings,
    waste,
};
use crate::model::*;
use crate::query::SpanPick;
use crate::select::{Category, Filter, Selection, WaitingForWork, picked_spans};
use crate::words::{amount, counted, metric_label, quantity, share};

const TOP: usize = 5;
/// Nothing under this share is worth a sentence.
const NOTABLE: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub sentences: Vec<Sentence>,
    /// I/O that could be done with fewer calls.
    pub waste: Vec<Sentence>,
    /// Self costs, which add up to the total. Only those that have a cost.
    pub categories: Vec<(Category, f64)>,
    /// By self cost, without waiting for work.
    pub functions: Vec<TableRow>,
    /// Says so, where that changes their order.
    pub order_note: Option<String>,
    pub slowest_spans: Vec<spans::SpanRow>,
    pub warnings: Vec<Warning>,
}

pub fn overview(selection: &Selection) -> Overview {
    let mut functions = table::rows(selection, Grouping::Function);
    let mut categories = Vec::from_iter(sums(functions.iter().map(|row| (row.category, row.own))));
    categories.retain(|&(_, cost)| cost > 0.0);
    categories.sort_by_key(|&(category, _)| category);
    let nothing = || Sentence::default().text("Nothing has a cost here.");
    let sentences = match selection.whole() == 0.0 {
        _ if selection.heap_metric().is_some() => memory::heap_sentences(selection),
        true => vec![request_sentences::shared_opening(selection).unwrap_or_else(nothing)],
        false => Writer::new(selection).sentences(&functions),
    };
    let order_note = ranking::put_waiting_for_work_last(selection, &mut functions);
    functions.truncate(TOP);
    Overview {
        sentences,
        waste: waste::findings(selection),
        categories,
        functions,
        order_note,
        slowest_spans: spans::slowest(selection, None, TOP),
        warnings: warnings::warnings(selection),
    }
}

/// The overview's sentences about where the cost is, for a report that gives the total itself.
pub fn findings(selection: &Selection) -> Vec<Sentence> {
    if selection.heap_metric().is_some() {
        return memory::heap_sentences(selection);
    }
    if selection.whole() == 0.0 {
        return Vec::new();
    }
    let writer = Writer::new(selection);
    let requests = writer.only_requests.then(|| writer.opening());
    let others = [writer.costliest_line(), memory::resident_growth(selection)];
    let requests = requests.or_else(|| request_sentences::shared_opening(selection));
    requests
        .into_iter()
        .chain(writer.requests_and_processes())
        .chain(writer.waits())
        .chain(others.into_iter().flatten())
        .collect()
}

struct Writer<'s> {
    selection: &'s Selection,
    profile: &'s Profile,
    blame: Blame<'s>,
    /// The kept samples, added up by recorded stack. The thread is one that had the stack.
    stacks: OnceCell<Vec<(StackId, ThreadId, f64)>>,
    /// In a server's wall time, `stacks` has only the time inside requests: the rest is idling.
    only_requests: bool,
    /// The part of `stacks` that held nothing up.
    for_work: Option<WaitingForWork>,
}

impl<'s> Writer<'s> {
    fn new(selection: &'s Selection) -> Self {
        let profile = &**selection.profile();
        let query = selection.query();
        let is_server = profile.meta.mode == Some(Mode::Wall)
            && !profile.spans.is_empty()
            && is_clock(selection);
        let is_whole = query.spans.is_none() && query.range.is_none();
        let in_requests =
            (is_server && is_whole).then(|| by_stack(selection, Some(Filter::any_span(profile))));
        let in_requests = in_requests.filter(|stacks| !stacks.is_empty());
        Self {
            selection,
            profile,
            blame: Blame::new(selection),
            only_requests: in_requests.is_some(),
            for_work: in_requests.is_none().then(|| WaitingForWork::of(selection)).flatten(),
            stacks: in_requests.map(OnceCell::from).unwrap_or_default(),
        }
    }

    fn sentences(&self, functions: &[TableRow]) -> Vec<Sentence> {
        let findings = [
            self.costliest_line(),
            self.hottest_function(functions).filter(|_| !self.only_requests),
        ];
        let mut findings: Vec<_> = self
            .requests_and_processes()
            .chain(self.waits())
            .chain(findings.into_iter().flatten())
            .collect();
        findings.extend(self.only_waiting_for_work().filter(|_| findings.is_empty()));
        if findings.is_empty() && !self.only_requests {
            let text = Sentence::default().text("The cost is ").strong("spread out", Link::Flame);
            findings.push(text.text(": no function has more than 5% as its self cost."));
        }
        findings.extend(memory::resident_growth(self.selection));
        [self.opening()].into_iter().chain(findings).chain(self.what_is_missing()).collect()
    }

    fn requests_and_processes(&self) -> impl Iterator<Item = Sentence> {
        let unfinished = request_sentences::unfinished(self.selection);
        let compilation = processes::costliest_compilation(self.selection);
        unfinished
            .into_iter()
            .chain(queries::findings(self.selection, &self.blame))
            .chain(compilation)
    }

    fn with_state(
        &self,
        wanted: impl Fn(State) -> bool,
    ) -> impl Iterator<Item = (StackId, ThreadId, f64)> {
        (self.stacks.get_or_init(|| by_stack(self.selection, None)).iter())
            .copied()
            .filter(move |&(stack, ..)| wanted(State::of(self.profile, stack)))
    }

    fn cost_in(&self, wanted: impl Fn(State) -> bool) -> f64 {
        self.with_state(wanted).fold(0.0, |sum, (.., cost)| sum + cost)
    }

    fn is_notable(&self, cost: f64) -> bool {
        let whole = match self.only_requests {
            true => self.cost_in(|_| true),
            false => self.selection.whole() - self.for_work.as_ref().map_or(0.0, |it| it.total),
        };
        // What rounding leaves of a wait that is all for work is no finding.
        cost > whole * NOTABLE && cost > self.selection.whole() * 1e-9
    }

    /// `268 ms (65%)`.
    fn part(&self, cost: f64) -> String {
        if self.only_requests {
            // A share of a server's whole time would mostly say how idle it was.
            let part = share(cost, self.cost_in(|_| true));
            return format!(
                "{} ({part} of the requests' time)",
                quantity(cost, self.selection.metric())
            );
        }
        format!(
            "{} ({})",
            quantity(cost, self.selection.metric()),
            share(cost, self.selection.whole())
        )
    }

    fn opening(&self) -> Sentence {
        if let Some(opening) = request_sentences::shared_opening(self.selection) {
            return opening;
        }
        let (selection, query, metric) =
            (self.selection, self.selection.query(), self.selection.metric());
        let (total, time) = (selection.total(), |time: f64| amount(time, Unit::Nanoseconds));
        let is_part =
            !query.threads.is_empty() || query.range.is_some() || total != self.unfiltered_total();
        let subject = match &query.spans {
            Some(spans) if query.transforms.is_empty() && query.range.is_none() => match spans.pick
            {
                SpanPick::Number(_) => "This request".into(),
                _ => format!(
                    "The {} chosen",
                    counted(picked_spans(self.profile, spans, None).len() as f64, "request")
                ),
            },
            _ if is_part => "What is showing".into(),
            _ => "This run".to_owned(),
        };
        let start = Sentence::default().text(subject);
        let is_clock = is_clock(selection);
        let threads = sums(selection.measurements().map(|row| (row.thread, row.cost))).len();
        match self.profile.meta.mode {
            Some(Mode::Wall) if is_clock => {
                let (running, waiting) =
                    (self.cost_in(|state| !state.is_waiting()), self.cost_in(State::is_waiting));
                let split = format!(": {} running, {} waiting.", time(running), time(waiting));
                let many = counted(threads as f64, "thread");
                if self.only_requests {
                    let overlap = self.profile.spans.iter().any(|span| span.work != Work::Whole);
                    let took = Sentence::default()
                        .text(if overlap { "Requests were open for " } else { "Requests took " })
                        .strong(time(running + waiting), Link::Requests);
                    took.text(format!(" of the {} on {many}{split}", time(total)))
                } else if threads > 1 && query.spans.is_none() {
                    let spent = Sentence::default().text(format!("{many} spent "));
                    spent.strong(time(total), Link::Timeline).text(format!(" between them{split}"))
                } else {
                    start.text(" took ").strong(time(total), Link::Timeline).text(split)
                }
            }
            Some(Mode::Cpu) if is_clock => {
                let used =
                    start.text(" used ").strong(time(total), Link::Flame).text(" of CPU time");
                let elapsed = self.profile.meta.duration as f64;
                used.text(match total / elapsed {
                    _ if is_part || elapsed == 0.0 || self.profile.meta.has_gaps => ".".into(),
                    cores if threads > 1 && cores > 1.1 => {
                        format!(" in {}: {cores:.1} cores busy.", time(elapsed))
                    }
                    _ => format!(" in {}.", time(elapsed)),
                })
            }
            _ if matches!(metric.unit, Unit::Samples | Unit::Count) => {
                start.text(" has ").strong(quantity(total, metric), Link::Flame).text(".")
            }
            _ => start
                .text(" has ")
                .strong(quantity(total, metric), Link::Flame)
                .text(format!(" in all ({}).", metric_label(metric))),
        }
    }

    /// The total without the query, or the selection's own where that cannot differ.
    fn unfiltered_total(&self) -> f64 {
        let (query, total) = (self.selection.query(), self.selection.total());
        let costs = self
            .profile
            .edges
            .as_ref()
            .map_or(&self.profile.samples.costs, |edges| &edges.own_costs);
        let may_differ =
            query.hide_idle_threads || query.spans.is_some() || !query.transforms.is_empty();
        let all = self
            .selection
            .metric_index()
            .filter(|_| may_differ)
            .map(|metric| costs.columns[metric].iter().sum());
        all.filter(|all: &f64| (all - total).abs() > total.abs() * 1e-9).unwrap_or(total)
    }

    /// Any deadlock, the longest wait, and the most contended lock.
    fn waits(&self) -> Vec<Sentence> {
        let deadlocks = locks::deadlocks(self.selection);
        let all = if is_clock(self.selection) { locks::locks(self.selection) } else { Vec::new() };
        let lock = all.first().filter(|lock| self.is_notable(lock.waited));
        let is_of_lock = |sentence: &Sentence| {
            lock.is_some_and(|lock| sentence.0[0].link == Some(Link::Function(lock.wait)))
        };
        let contention = lock.filter(|_| deadlocks.is_empty());
        (deadlocks.first().map(|it| locks::deadlock(self.profile, it)).into_iter())
            .chain(contention.map(|lock| locks::contention(self.profile, lock)))
            .chain(self.longest_wait().filter(|it| !is_of_lock(it)))
            .collect()
    }

    fn longest_wait(&self) -> Option<Sentence> {
        self.profile
            .functions
            .ids()
            .find(|&id| State::in_function(self.profile, id).is_waiting())?;
        let for_work = |stack| self.for_work.as_ref().map_or(0.0, |it| it.of_stack[stack]);
        let waits = self.with_state(State::is_waiting);
        let waits = waits.map(|(stack, thread, cost)| (stack, thread, cost - for_work(stack)));
        let waits: Vec<_> = waits.filter(|wait| wait.2 > 0.0).collect();
        let resources = (!waits.is_empty()).then(|| Resources::new(self.profile))?;
        let cause = |&(stack, thread, _): &(StackId, ThreadId, f64)| match resources
            .database(stack, thread)
        {
            Some((database, _)) => database.to_owned(),
            None => describe_wait(self.profile, self.profile.leaf(stack)),
        };
        let (longest, cost) = heaviest(waits.iter().map(|wait| (cause(wait), wait.2)))
            .filter(|found| self.is_notable(found.1))?;
        let waits: Vec<_> = waits.into_iter().filter(|wait| cause(wait) == longest).collect();
        let &(stack, thread, _) = waits.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
        let link = Link::Function(self.profile.leaf(stack));
        let mut text = Sentence::default()
            .strong(self.part(cost), link)
            .text(" was waiting for ")
            .strong(longest, link);
        if let Some((_, evidence)) = resources.database(stack, thread) {
            text = text.text(format!(" ({evidence})"));
        }
        let sites =
            waits.iter().filter_map(|&(stack, _, cost)| Some((self.blame.site(stack)?, cost)));
        Some(match Site::heaviest(sites) {
            Some((site, part)) if part >= cost * 0.995 => {
                text.text(", from ").site(self.profile, site).text(".")
            }
            Some((site, part)) => {
                let part = quantity(part, self.selection.metric());
                text.text(format!(", {part} of it from ")).site(self.profile, site).text(".")
            }
            None => text.text("."),
        })
    }

    fn only_waiting_for_work(&self) -> Option<Sentence> {
        let cost = self.for_work.as_ref()?.total;
        (cost > self.selection.whole() / 2.0).then(|| {
            let text = Sentence::default().strong(self.part(cost), Link::Flame);
            text.text(" was waiting for work.")
        })
    }

    fn costliest_line(&self) -> Option<Sentence> {
        let has_line = |location: &Location| location.place.line != 0;
        if self.profile.edges.is_none() && !self.profile.locations.iter().any(has_line) {
            return None;
        }
        let running = self.with_state(|state| !state.is_waiting());
        let mut blamed: Vec<_> =
            running.filter_map(|(stack, _, cost)| Some((self.blame.mine(stack)?, cost))).collect();
        let without_stacks =
            costly_lines::costlier_than(self.selection, self.selection.whole() * NOTABLE);
        let is_self_cost = blamed.is_empty();
        blamed.extend(without_stacks.into_iter().map(|(site, cost)| ((site, None), cost)));
        blamed.retain(|((site, _), _)| site.line != 0 && site.file.is_some());
        let (site, cost) = Site::heaviest(blamed.iter().map(|&((site, _), cost)| (site, cost)))
            .filter(|found| self.is_notable(found.1))?;
        let calls = blamed
            .iter()
            .filter(|((at, _), _)| at.key() == site.key())
            .filter_map(|&((_, called), cost)| Some((called?, cost)));
        let waits = self.with_state(State::is_waiting).next().is_some();
        let start = format!("Your costliest {}line is ", if waits { "running " } else { "" });
        let text = Sentence::default()
            .text(start)
            .site(self.profile, site)
            .text(format!(": {}", self.part(cost)));
        let callee = heaviest(calls).filter(|&(_, part)| part > cost / 4.0).map(|found| found.0);
        let text = match callee {
            Some(called) => {
                text.text(", including its calls to ").function(self.profile, called).text(".")
            }
            None if is_self_cost => text.text(", not counting what it calls."),
            None => text.text("."),
        };
        let here = self.with_state(|state| !state.is_waiting());
        let here = here.filter(|&(stack, ..)| {
            self.blame.mine(stack).is_some_and(|it| it.0.key() == site.key())
        });
        let callers =
            here.filter_map(|(stack, _, cost)| Some((self.blame.called_back(stack)?, cost)));
        Some(match heaviest(callers) {
            Some(((outer, called), part))
                if part > cost * 0.75
                    && outer.line != 0
                    && outer.key() != site.key()
                    && Some(called) != callee =>
            {
                let text = text.text(" It runs under ").function(self.profile, called);
                text.text(", from ").site(self.profile, outer).text(".")
            }
            _ => text,
        })
    }

    fn hottest_function(&self, functions: &[TableRow]) -> Option<Sentence> {
        let hottest = functions
            .iter()
            .find(|row| row.category != Category::Waiting)
            .filter(|row| self.is_notable(row.own))?;
        let (part, link) = (self.part(hottest.own), Link::Function(hottest.function));
        let start = Sentence::default();
        Some(match self.profile.functions[hottest.function].kind {
            _ if self.profile.name(hottest.function) == KERNEL => {
                start.strong(part, link).text(" was in the kernel.")
            }
            FunctionKind::Gc => {
                let part = self.part(table::gc_cost(self.selection)?);
                start.strong(part, link).text(" went to garbage collection.")
            }
            _ => {
                let text = start.text("The costliest function, not counting what it calls, is ");
                text.function(self.profile, hottest.function)
                    .text(": ")
                    .strong(part, Link::Functions)
                    .text(".")
            }
        })
    }

    fn what_is_missing(&self) -> Option<Sentence> {
        let meta = &self.profile.meta;
        (meta.mode == Some(Mode::Cpu) && self.selection.metric_index().is_some()).then(|| {
            let text = Sentence::default().text("Waiting was not recorded; ");
            text.command("stackglass record --mode wall").text(" shows it.")
        })
    }
}

/// The kept samples, or their parts inside `spans`, added up by recorded stack.
fn by_stack(selection: &Selection, spans: Option<Filter>) -> Vec<(StackId, ThreadId, f64)> {
    let mut sums = Table::<RowId, _>::default();
    let mut sum_of = selection.profile().stacks.with(None);
    for row in selection.measurements() {
        let part = spans.as_ref().map_or(1.0, |spans| spans.part(row.thread, row.time, row.length));
        if part > 0.0 {
            let new = || sums.push((row.stack, row.thread, 0.0));
            let sum = *sum_of[row.stack].get_or_insert_with(new);
            sums[sum].2 += row.cost * part;
        }
    }
    sum_of.iter().flatten().map(|&sum| sums[sum]).collect()
}

fn is_clock(selection: &Selection) -> bool {
    selection.metric().unit == Unit::Nanoseconds && selection.metric_index().is_some()
}

/// What a wait was for, to follow "waiting for".
fn describe_wait(profile: &Profile, leaf: FunctionId) -> String {
    if profile.name(leaf) == crate::model::STOPPED_BY_RECORDER {
        return "the recorder".into();
    }
    let Some(Wait { kind, call, target }) = profile.wait(leaf) else { return "a free core".into() };
    match (kind, target.as_ref().map(|target| (target.kind, target.borrowed().split().1))) {
        (_, Some((TargetKind::NamedLock, variable))) => format!("the lock {variable}"),
        (_, Some((TargetKind::LockAt(_), at))) => format!("a lock or another thread (at {at})"),
        (_, Some((TargetKind::FutexAt(_), at))) => format!("another thread (at {at})"),
        (WaitKind::Futex, _) => "a lock or another thread".into(),
        (WaitKind::InterpreterLock, _) => "the GIL".into(),
        (WaitKind::Sleep, _) => "a sleep to end".into(),
        (WaitKind::Stopped, _) => "the stopped process to be continued".into(),
        (WaitKind::Unseen, _) => "something that the recorder did not see".into(),
        (WaitKind::PageFault, _) => "memory to be paged in".into(),
        (WaitKind::Restart, _) => "a sleep or timed wait to end".into(),
        (WaitKind::Child, _) => "a child process".into(),
        _ => match target {
            Some(target) => format!("{} ({call})", target.name),
            None => format!("{call} to return"),
        },
    }
}
