//! The I/O view: groups of calls, and the single calls of one group.

use std::rc::Rc;
use std::sync::Arc;

use crate::explorer::Session;
use crate::explorer::table_page::csv_text;
use crate::model::{Distribution, IoCall, Place, Unit, base_name};
use crate::pairing::Side;
use crate::query::FunctionKey;
use crate::select::Selection;
use crate::view::histogram::{Bin, bins};
use crate::view::io::{IoCalls, IoGroup, IoGrouping};
use crate::view::waste;
use serde::{Deserialize, Serialize};

/// The most frames shown of a call's stack, innermost first.
const FRAMES: usize = 24;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Groups {
    pub grouping: IoGrouping,
    pub most: usize,
    /// In a comparison, Before's calls are listed.
    pub flipped: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub groups: Vec<(String, IoGroup)>,
    pub more: usize,
    pub all: IoGroup,
    pub waste: Vec<String>,
}

fn groups(session: &mut Session, grouping: IoGrouping, flipped: bool) -> Rc<Vec<IoGroup>> {
    session.cached((grouping, flipped), |session| {
        IoCalls::new(&session.side(flipped), grouping).groups()
    })
}

impl Groups {
    pub fn answer(self, session: &mut Session) -> Result<Listed, String> {
        let (groups, selection) =
            (groups(session, self.grouping, self.flipped), session.side(self.flipped));
        let waste = session.cached(self.flipped, |_| waste::findings(&selection));
        let named =
            |group: &IoGroup| (group.key.name(selection.profile(), self.grouping), group.clone());
        Ok(Listed {
            groups: groups.iter().take(self.most).map(named).collect(),
            more: groups.len().saturating_sub(self.most),
            all: IoGroup::sum(&groups),
            waste: waste.iter().map(ToString::to_string).collect(),
        })
    }
}

/// The calls of the group called `name`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub grouping: IoGrouping,
    pub name: String,
    pub slowest_first: bool,
    pub flipped: bool,
    pub most: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub sizes: Vec<Bin>,
    pub durations: Vec<Bin>,
    pub calls: Vec<Call>,
    pub more: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub call: String,
    pub target: String,
    pub thread: String,
    pub start: u64,
    pub duration: u64,
    pub bytes: u64,
    pub error: Option<i64>,
    pub site: String,
    /// The innermost first.
    pub stack: Vec<Frame>,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub function: FunctionKey,
    /// The path and the line of the call that it was making.
    pub position: Option<(String, u32)>,
    /// `rd.c:88`, or nothing.
    pub label: String,
}

impl Calls {
    pub fn answer(self, session: &mut Session) -> Result<Detail, String> {
        let (groups, selection) =
            (groups(session, self.grouping, self.flipped), session.side(self.flipped));
        let (profile, all) = (selection.profile(), IoCalls::new(&selection, self.grouping));
        let group = groups.iter().find(|group| group.key.name(profile, self.grouping) == self.name);
        let mut calls: Vec<_> = group.iter().flat_map(|group| all.of(group.key)).collect();
        let sizes: Distribution =
            calls.iter().filter(|call| call.bytes > 0).map(|call| call.bytes as f64).collect();
        let durations: Distribution = calls
            .iter()
            .filter(|call| call.duration > 0)
            .map(|call| call.duration as f64)
            .collect();
        if self.slowest_first {
            calls.sort_by_key(|call| std::cmp::Reverse(call.duration));
        }
        Ok(Detail {
            sizes: bins(&sizes, Unit::Bytes),
            durations: bins(&durations, Unit::Nanoseconds),
            calls: calls
                .iter()
                .take(self.most)
                .map(|call| describe(&selection, &all, call))
                .collect(),
            more: calls.len().saturating_sub(self.most),
        })
    }
}

fn describe(selection: &Selection, all: &IoCalls, call: &IoCall) -> Call {
    let profile = selection.profile();
    let place = |file: Option<_>, line: u32| {
        let file = file.filter(|_| line != 0).map(|file| base_name(profile.file_path(file)));
        file.map(|file| format!("{file}:{line}")).unwrap_or_default()
    };
    let frames = call
        .stack
        .into_iter()
        .flat_map(|stack| profile.stacks.frames(stack))
        .map(|id| profile.locations[id]);
    let site = all
        .site(call)
        .map(|site| format!("{} {}", profile.name(site.function), place(site.file, site.line)));
    Call {
        call: profile.strings[call.call].into(),
        target: call.target.map_or("", |target| &profile.strings[target.name]).into(),
        thread: profile.thread_label(call.thread),
        start: call.start,
        duration: call.duration,
        bytes: call.bytes,
        error: call.failed().then(|| -call.result),
        site: site.unwrap_or_default(),
        stack: frames
            .take(FRAMES)
            .map(|at| Frame {
                function: selection.key(at.function),
                position: position_in_after(selection, at.place),
                label: place(at.place.file, at.place.line),
            })
            .collect(),
    }
}

/// A place as the Source view names it, which in a comparison lists After's lines.
fn position_in_after(selection: &Selection, place: Place) -> Option<(String, u32)> {
    let file = place.file.filter(|_| place.line != 0)?;
    let pairing =
        selection.pairing().filter(|it| !Arc::ptr_eq(it.profile(Side::After), selection.profile()));
    let moved = pairing.and_then(|pairing| {
        let path =
            pairing.profile(Side::After).file_path(pairing.files.partner(Side::Before, file)?);
        Some((path.into(), pairing.lines(Side::Before, file)?.partner(Side::Before, place.line)?))
    });
    moved.or_else(|| Some((selection.profile().file_path(file).into(), place.line)))
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Csv {
    pub grouping: IoGrouping,
    pub flipped: bool,
}

impl Csv {
    pub fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let (groups, selection) =
            (groups(session, self.grouping, self.flipped), session.side(self.flipped));
        let mut text = String::from("name,count,failed,bytes,time (ns),slowest (ns)\r\n");
        for IoGroup { key, count, failed, bytes, time, slowest, .. } in groups.iter() {
            let name = csv_text(&key.name(selection.profile(), self.grouping));
            text += &format!("{name},{count},{failed},{bytes},{time},{slowest}\r\n");
        }
        Ok(text.into())
    }
}
