//! The Locks view: each contended lock with its waiters and holders, and any deadlock.

use serde::{Deserialize, Serialize};

use super::Session;
use super::table_page::csv_text;
use crate::model::StackId;
use crate::query::FunctionKey;
use crate::select::Selection;
use crate::view::locks::{self, Lock, Party, StuckThread};
use crate::view::sentence::Site;

/// How many waiters and holders of a lock are listed, and how many frames of a stack.
const MOST_PARTIES: usize = 12;
const MOST_FRAMES: usize = 40;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Locks {
    pub most: usize,
    /// In a comparison, Before's locks are listed.
    pub flipped: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub locks: Vec<ListedLock>,
    pub more: usize,
    pub deadlocks: Vec<Vec<ListedThread>>,
    /// What to say if there are no locks.
    pub why_none: String,
}

/// Times are in nanoseconds.
#[derive(Serialize, Deserialize)]
pub struct ListedLock {
    pub name: String,
    pub waited: f64,
    pub waiters: Vec<ListedParty>,
    pub holders: Vec<ListedParty>,
    pub unlisted: usize,
    pub unknown: f64,
    pub why_unknown: String,
}

#[derive(Serialize, Deserialize)]
pub struct ListedParty {
    pub frame: Frame,
    pub cost: f64,
    pub threads: usize,
    /// The callee or the wait that it was mostly in.
    pub activity: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedThread {
    pub thread: String,
    pub lock: String,
    pub holder: String,
    /// Innermost first.
    pub stack: Vec<Frame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Frame {
    pub function: FunctionKey,
    /// Its file's path and its line.
    pub place: Option<(String, u32)>,
}

impl Locks {
    pub fn answer(self, session: &mut Session) -> Result<Listed, String> {
        let selection = session.side(self.flipped);
        let (profile, all) =
            (selection.profile(), session.cached(self.flipped, |_| locks::locks(&selection)));
        let parties = |parties: &[Party]| {
            let listed = |party: &Party| ListedParty {
                frame: frame(&selection, party.site),
                cost: party.cost,
                threads: party.threads,
                activity: party.activity(profile).map(|leaf| profile.name(leaf).into()),
            };
            parties.iter().take(MOST_PARTIES).map(listed).collect()
        };
        let lock = |lock: &Lock| ListedLock {
            name: lock.name.clone(),
            waited: lock.waited,
            waiters: parties(&lock.waiters),
            holders: parties(&lock.holders),
            unlisted: [&lock.waiters, &lock.holders]
                .iter()
                .map(|it| it.len().saturating_sub(MOST_PARTIES))
                .sum(),
            unknown: lock.unknown,
            why_unknown: lock.why_unknown.into(),
        };
        let thread = |StuckThread { thread, lock, holder, stack, .. }| ListedThread {
            thread: profile.thread_label(thread),
            lock,
            holder: profile.thread_label(holder),
            stack: frames(&selection, stack),
        };
        let deadlocks = locks::deadlocks(&selection).into_iter().take(self.most);
        Ok(Listed {
            locks: all.iter().take(self.most).map(lock).collect(),
            more: all.len().saturating_sub(self.most),
            deadlocks: deadlocks.map(|it| it.threads.into_iter().map(thread).collect()).collect(),
            why_none: locks::no_locks(profile).into(),
        })
    }
}

fn frame(selection: &Selection, Site { function, file, line }: Site) -> Frame {
    let place =
        file.filter(|_| line != 0).map(|it| (selection.profile().file_path(it).into(), line));
    Frame { function: selection.key(function), place }
}

fn frames(selection: &Selection, stack: StackId) -> Vec<Frame> {
    let profile = selection.profile();
    let locations = profile.stacks.frames(stack).take(MOST_FRAMES).map(|id| profile.locations[id]);
    let sites = locations.map(|it| Site {
        function: it.function,
        file: it.place.file,
        line: it.place.line,
    });
    sites.map(|site| frame(selection, site)).collect()
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Csv {
    pub flipped: bool,
}

impl Csv {
    pub fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let selection = session.side(self.flipped);
        let mut text = String::from("lock,role,function,waiting (ns)\r\n");
        for Lock { name, waiters, holders, unknown, .. } in locks::locks(&selection) {
            let named = |role, party: &Party| {
                (role, selection.profile().name(party.site.function), party.cost)
            };
            let waiters = waiters.iter().map(|party| named("waiter", party));
            let holders = holders.iter().map(|party| named("holder", party));
            for (role, function, cost) in
                waiters.chain(holders).chain([("unknown holder", "", unknown)])
            {
                text += &format!("{},{role},{},{cost:.0}\r\n", csv_text(&name), csv_text(function));
            }
        }
        Ok(text.into())
    }
}
