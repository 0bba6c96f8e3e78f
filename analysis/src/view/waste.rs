//! I/O that could be done with far fewer calls, and the line responsible.

use super::io_callers::{IoCallers, Repeater};
use super::resource::Database;
use super::sentence::{Link, Sentence, Site};
use super::tally::{Map, sums};
use crate::model::*;
use crate::select::Selection;
use crate::words::{amount, count};

/// A transfer is tiny under an eighth of a page, the size of the smallest usual buffer.
const TINY: u64 = 512;
/// So many files or peers get a sentence for one kind of waste.
const MOST_OF_A_KIND: usize = 3;
const ENOENT: i64 = -2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Waste {
    TinyReads,
    TinyWrites,
    Reopening,
    FailedLookups,
    SyncPerRecord,
    RoundTrips,
}

impl Waste {
    /// How many calls it takes to be worth a sentence.
    fn threshold(self) -> usize {
        match self {
            Self::TinyReads | Self::TinyWrites => 500,
            Self::FailedLookups => 100,
            Self::Reopening | Self::RoundTrips => 50,
            Self::SyncPerRecord => 20,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Read,
    Write,
    Open,
    Sync,
    Other,
}

impl Action {
    fn of(call: &str) -> Self {
        let starts = |starts: &[&str]| starts.iter().any(|start| call.starts_with(start));
        match call {
            "read" | "readv" => Self::Read,
            "fsync" | "fdatasync" => Self::Sync,
            "open" | "openat" | "openat2" | "creat" => Self::Open,
            _ if starts(&["pread", "recv"]) => Self::Read,
            _ if starts(&["write", "pwrite", "send"]) => Self::Write,
            _ => Self::Other,
        }
    }
}

/// What happened to one target lately.
#[derive(Default)]
struct History {
    last_transfer: Option<Action>,
    unsynced_bytes: u64,
}

/// The worst cases of each kind of waste, the one that took longest first.
pub fn findings(selection: &Selection) -> Vec<Sentence> {
    let profile = selection.profile();
    let mut found = Map::<(Waste, Option<Target>), Vec<&IoCall>>::default();
    let mut histories = Map::<Option<Target>, History>::default();
    for call in selection.io_calls() {
        if let Some(waste) = judge(profile, call, histories.entry(call.target).or_default()) {
            let target = call.target.filter(|_| waste != Waste::FailedLookups);
            found.entry((waste, target)).or_default().push(call);
        }
    }
    found.retain(|(waste, _), calls| calls.len() >= waste.threshold());
    if found.is_empty() {
        return Vec::new();
    }
    let time = |calls: &[&IoCall]| calls.iter().map(|call| call.duration as f64).sum::<f64>();
    found.sort_by(|_, a, _, b| time(b).total_cmp(&time(a)).then(b.len().cmp(&a.len())));
    let (callers, mut told) = (IoCallers::new(selection), Vec::new());
    found.retain(|&(waste, _), _| {
        told.push(waste);
        told.iter().filter(|&&earlier| earlier == waste).count() <= MOST_OF_A_KIND
    });
    let mut loops = <_>::default();
    let sentence = |(&(waste, _), calls): (_, &Vec<&IoCall>)| {
        let stacks = sums(calls.iter().filter_map(|call| Some((call.stack?, 1.0)))).into_iter();
        let repeaters: Vec<_> = stacks
            .filter_map(|(stack, calls)| Some((callers.repeater(stack, &mut loops)?, calls)))
            .collect();
        describe(profile, waste, calls, time(calls), busiest(&repeaters))
    };
    found.iter().map(sentence).collect()
}

/// The line that makes the most calls, and how many. It names the way that most of those take.
fn busiest(repeaters: &[(Repeater, f64)]) -> Option<(Repeater, f64)> {
    let (site, calls) = Site::heaviest(repeaters.iter().map(|&(it, calls)| (it.site, calls)))?;
    let from_there = repeaters.iter().filter(|(it, _)| it.site.key() == site.key());
    let through = Site::heaviest(from_there.filter_map(|&(it, calls)| Some((it.through?, calls))));
    let through = through.filter(|&(_, most)| most > calls / 2.0).map(|(site, _)| site);
    Some((Repeater { site, through }, calls))
}

fn judge(profile: &Profile, call: &IoCall, history: &mut History) -> Option<Waste> {
    const SMALL_RECORD: u64 = 64 << 10;
    let target = call.target.filter(|it| !profile.strings[it.name].is_empty()).map(|it| it.kind);
    let is_socket = target.is_some_and(TargetKind::has_peer);
    match Action::of(&profile.strings[call.call]) {
        _ if call.result == ENOENT => Some(Waste::FailedLookups),
        _ if call.failed() || target.is_none() => None,
        Action::Open => Some(Waste::Reopening),
        Action::Sync => (std::mem::take(&mut history.unsynced_bytes) < SMALL_RECORD)
            .then_some(Waste::SyncPerRecord),
        action @ (Action::Read | Action::Write) if call.bytes > 0 => {
            let last = history.last_transfer.replace(action);
            if action == Action::Write {
                history.unsynced_bytes = history.unsynced_bytes.saturating_add(call.bytes);
            }
            match (last, action) {
                (Some(Action::Write), Action::Read) if is_socket => Some(Waste::RoundTrips),
                (Some(Action::Read), Action::Write) if is_socket => None,
                _ if call.bytes >= TINY || target == Some(TargetKind::KernelObject) => None,
                (_, Action::Read) => Some(Waste::TinyReads),
                _ => Some(Waste::TinyWrites),
            }
        }
        _ => None,
    }
}

fn describe(
    profile: &Profile,
    waste: Waste,
    calls: &[&IoCall],
    time: f64,
    repeater: Option<(Repeater, f64)>,
) -> Sentence {
    let (times, first) = (count(calls.len() as f64), calls[0]);
    let target = first.target.map_or(Target::named(""), |target| profile.target(target));
    let mean =
        (calls.iter().map(|call| call.bytes as f64).sum::<f64>() / calls.len() as f64).round();
    let size = amount(mean, Unit::Bytes);
    let (what, joint, remedy) = match waste {
        Waste::TinyReads => {
            ("tiny reads", format!(", {size} on average, of "), "Read through a buffer.")
        }
        Waste::TinyWrites => {
            ("tiny writes", format!(", {size} on average, to "), "Write through a buffer.")
        }
        Waste::Reopening => ("opens", " of the same file, ".into(), "Keep it open, or cache it."),
        Waste::FailedLookups => (
            "failed lookups",
            ", such as ".into(),
            "Shorten the search path, or remember the misses.",
        ),
        Waste::SyncPerRecord => {
            ("syncs", ", each after a small write, of ".into(), "Sync once for many records.")
        }
        Waste::RoundTrips => ("round trips", " to ".into(), "Ask for more at a time."),
    };
    let mut text = Sentence::default()
        .strong(format!("{times} {what}"), Link::Io)
        .text(joint)
        .strong(target.name, Link::Io);
    if let Some((database, _)) = Database::at(profile, first.thread, target) {
        text = text.text(format!(" ({})", database.name));
    }
    // A reply is mostly waited for in another call, such as poll, so its read says little.
    if time > 0.0 && waste != Waste::RoundTrips {
        text = text.text(format!(", in {}", amount(time, Unit::Nanoseconds)));
    }
    if let Some((Repeater { site, through }, from_there)) = repeater {
        let part = if from_there < calls.len() as f64 {
            count(from_there) + " of them "
        } else {
            String::new()
        };
        text = text.text(format!(", {part}from ")).site(profile, site);
        if let Some(through) = through {
            text = text.text(", through ").site(profile, through);
        }
    }
    text.text(format!(". {remedy}"))
}
