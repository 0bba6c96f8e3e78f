//! Asynchronous calls, which may overlap each other and the calls of their thread.
//!
//! Those with one category and id nest. They are laid out on as few tracks as hold them, which
//! have a metric of their own, since their time is not any thread's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::durations::Track;
use super::{Event, Key};
use crate::model::LocationId;

#[derive(Default)]
pub(super) struct AsyncEvents {
    /// The process, category and id that tie events together.
    groups: IndexSet<(Key, Vec<u8>, Vec<u8>), FxBuildHasher>,
    /// The time, the group, the frame, and whether the call begins.
    edges: Vec<(i64, usize, LocationId, bool)>,
}

impl AsyncEvents {
    pub fn add(&mut self, event: &Event, time: i64, frame: LocationId) {
        let id =
            event.id2.as_ref().map_or_else(|| event.id.text().as_bytes().into(), |id| id.0.clone());
        let category = event.cat.as_ref().map(|category| category.0.clone()).unwrap_or_default();
        let group = self.groups.insert_full((Key::of(&event.pid), category, id)).0;
        self.edges.push((time, group, frame, matches!(&*event.ph, "b" | "S")));
    }

    /// The tracks, each with its process, and the number of events that have no partner.
    pub fn into_tracks(mut self) -> (Vec<(Key, Track)>, usize) {
        self.edges.sort_by_key(|&(time, ..)| time);
        let (mut open, mut calls) = (FxHashMap::<_, Vec<i64>>::default(), Vec::new());
        for &(time, group, frame, begins) in &self.edges {
            let starts = open.entry((group, frame)).or_default();
            if begins {
                starts.push(time);
            } else if let Some(start) = starts.pop() {
                calls.push((start, time, group, frame));
            }
        }
        let unpaired = self.edges.len() - 2 * calls.len();
        // Of two calls over the same time, the one that ended last in the file is the outer.
        calls.reverse();
        calls.sort_by_key(|&(start, end, ..)| (start, Reverse(end)));
        let mut tracks: Vec<(Key, Track)> = Vec::new();
        // For each process, when each of its tracks is free again.
        let mut free = FxHashMap::<&Key, BinaryHeap<Reverse<(i64, usize)>>>::default();
        // For each group, the end and the track of its open calls.
        let mut nested = vec![Vec::<(i64, usize)>::new(); self.groups.len()];
        for (start, end, group, frame) in calls {
            let (process, open) = (&self.groups[group].0, &mut nested[group]);
            while open.pop_if(|(limit, _)| *limit <= start).is_some() {}
            let track = match open.last() {
                Some(&(limit, track)) if end <= limit => track,
                _ => {
                    let free = free.entry(process).or_default();
                    let is_free = free.peek().is_some_and(|&Reverse((time, _))| time <= start);
                    let track = is_free
                        .then(|| free.pop())
                        .flatten()
                        .map_or(tracks.len(), |Reverse((_, track))| track);
                    free.push(Reverse((end, track)));
                    if track == tracks.len() {
                        let mut new = Track::default();
                        (new.name, new.is_async) = (format!("async {}", free.len()), true);
                        tracks.push((process.clone(), new));
                    }
                    track
                }
            };
            open.push((end, track));
            tracks[track].1.whole(start, Some(end.saturating_sub(start)), frame);
        }
        (tracks, unpaired)
    }
}
