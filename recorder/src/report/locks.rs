//! `report --by lock`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::model::{Profile, StackId, Unit, base_name};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::locks::{self, Deadlock, Lock, Party, StuckThread};
use stackglass_analysis::view::sentence::Site;
use stackglass_analysis::words::{counted, plain, share};

use super::function_name;
use super::grid::{BOLD, DIM, Grid, GridRow};
use super::json::{Cost, Frame};
use super::tables::figure;

/// How many waiters and holders of each lock are listed.
const MOST_PARTIES: usize = 8;

pub fn write(selection: &Selection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (profile, locks) = (selection.profile(), locks::locks(selection));
    for deadlock in locks::deadlocks(selection) {
        write_deadlock(profile, &deadlock, out)?;
    }
    if locks.is_empty() {
        return writeln!(out, "{}", locks::no_locks(profile));
    }
    for lock in locks.iter().take(most) {
        write_lock(profile, lock, out)?;
    }
    match locks.len().saturating_sub(most) {
        0 => Ok(()),
        more => writeln!(out, "{DIM}… and {}{DIM:#}", counted(more as f64, "more lock")),
    }
}

fn write_lock(profile: &Profile, lock: &Lock, out: &mut dyn Write) -> io::Result<()> {
    let time = |cost| figure(cost, Unit::Nanoseconds);
    writeln!(out, "{BOLD}Lock {}{BOLD:#}: {} waited", plain(&lock.name), time(lock.waited))?;
    let row = |role: &str, cost: f64, name: String, note: String| GridRow {
        figures: vec![role.into(), time(cost), share(cost, lock.waited)],
        name,
        note,
        ..GridRow::default()
    };
    let party = |role: &str, party: &Party, detail: Option<String>| {
        let place = party.site.file.filter(|_| party.site.line != 0);
        let place =
            place.map(|it| format!("{}:{}", base_name(profile.file_path(it)), party.site.line));
        let note = place.into_iter().chain(detail).collect::<Vec<_>>().join(", ");
        row(role, party.cost, function_name(profile, party.site.function), note)
    };
    let waiters = lock.waiters.iter().take(MOST_PARTIES);
    let waiters = waiters.map(|it| party("waiter", it, Some(counted(it.threads as f64, "thread"))));
    let holders = lock.holders.iter().take(MOST_PARTIES).map(|it| {
        let activity = it.activity(profile).map(|leaf| function_name(profile, leaf));
        party("holder", it, activity.map(|name| format!("mostly in {name}")))
    });
    let unknown = (lock.unknown > lock.waited * 0.005)
        .then(|| row("holder", lock.unknown, "unknown".into(), lock.why_unknown.into()));
    let unlisted = [&lock.waiters, &lock.holders].map(|it| it.len().saturating_sub(MOST_PARTIES));
    Grid::new(&["", "Waiting", "", "Function"], waiters.chain(holders).chain(unknown))
        .followed_by(unlisted.iter().sum())
        .write(usize::MAX, out)?;
    writeln!(out)
}

fn write_deadlock(profile: &Profile, deadlock: &Deadlock, out: &mut dyn Write) -> io::Result<()> {
    for StuckThread { thread, lock, holder, stack, .. } in &deadlock.threads {
        let [thread, holder] = [thread, holder].map(|&id| profile.thread_label(id));
        let heading = format!("Deadlock: {thread} waits for {lock}, held by {holder}");
        writeln!(out, "{BOLD}{}{BOLD:#}", plain(&heading))?;
        for frame in frames(profile, *stack) {
            let place =
                frame.file.zip(frame.line).map(|(it, line)| format!("{}:{line}", base_name(it)));
            writeln!(
                out,
                "  {}  {DIM}{}{DIM:#}",
                plain(frame.name),
                plain(&place.unwrap_or_default())
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct Json<'p> {
    locks: Vec<LockJson<'p>>,
    deadlocks: Vec<Vec<StuckJson<'p>>>,
}

#[derive(Serialize)]
struct LockJson<'p> {
    name: String,
    waited: Cost,
    waiters: Vec<PartyJson<'p>>,
    holders: Vec<PartyJson<'p>>,
    holder_unknown: Cost,
}

#[derive(Serialize)]
struct PartyJson<'p> {
    #[serde(flatten)]
    frame: Frame<'p>,
    cost: Cost,
}

#[derive(Serialize)]
struct StuckJson<'p> {
    tid: u32,
    lock: String,
    holder_tid: u32,
    stack: Vec<Frame<'p>>,
}

/// Innermost first.
fn frames(profile: &Profile, stack: StackId) -> impl Iterator<Item = Frame<'_>> {
    profile
        .stacks
        .frames(stack)
        .map(|id| profile.locations[id])
        .map(|location| Frame::of(profile, Site::at(location.function, location.place)))
}

pub fn json(selection: &Selection) -> Json<'_> {
    let profile = &**selection.profile();
    let party =
        |Party { site, cost, .. }| PartyJson { frame: Frame::of(profile, site), cost: Cost(cost) };
    let lock = |lock: Lock| LockJson {
        name: lock.name,
        waited: Cost(lock.waited),
        waiters: lock.waiters.into_iter().map(party).collect(),
        holders: lock.holders.into_iter().map(party).collect(),
        holder_unknown: Cost(lock.unknown),
    };
    let stuck = |stuck: StuckThread| StuckJson {
        tid: profile.threads[stuck.thread].tid,
        lock: stuck.lock,
        holder_tid: profile.threads[stuck.holder].tid,
        stack: frames(profile, stuck.stack).collect(),
    };
    let deadlocks = locks::deadlocks(selection).into_iter();
    Json {
        locks: locks::locks(selection).into_iter().map(lock).collect(),
        deadlocks: deadlocks.map(|it| it.threads.into_iter().map(stuck).collect()).collect(),
    }
}
