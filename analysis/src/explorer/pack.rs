//! Sharing from the page: what would be sent, its bytes, and the link that shows the sender's view.

use serde::{Deserialize, Serialize};

use super::Session;
use super::highlighting::Selected;
use super::link::parts::*;
use super::link::{Inputs, UrlState};
use crate::model::Profile;
use crate::query::{CodeGroup, FunctionKey, Query};
use crate::share::{self, Contents, Part, ShareError, Shared};
use crate::{glass, graph};

/// The views' state that has no name in it, or whose names are checked against the copy.
const CHECKED_PARTS: [&str; 12] = [
    COLOURING,
    TABLE,
    TREE,
    INVERTED,
    UNFOLDED,
    ADDED,
    GRAPH_CAMERA,
    GRAPH,
    SOURCE,
    IO,
    REQUESTS,
    LANES,
];

/// Answered for the profile and then, in a comparison, for Before.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Describe {
    pub only_selection: bool,
    pub whole_files: bool,
}

impl Describe {
    pub fn answer(self, session: &mut Session) -> Result<Vec<Contents>, String> {
        let omitted = [
            self.only_selection.then_some(Part::Unselected),
            (!self.whole_files).then_some(Part::UnsampledSource),
        ];
        let (profiles, _) =
            copies(session, &Vec::from_iter(omitted.into_iter().flatten()), &mut [])?;
        Ok(profiles.iter().map(share::contents).collect())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    pub omitted: Vec<Part>,
    /// The page's own.
    pub fragment: String,
}

#[derive(Serialize, Deserialize)]
pub struct Packed {
    /// A `.glass` file of the profile and then, in a comparison, one of Before.
    pub files: Vec<Vec<u8>>,
    /// It shows the same view of these, and names no input.
    pub fragment: String,
}

impl Pack {
    pub fn answer(self, session: &mut Session) -> Result<Packed, String> {
        let mut state = UrlState::parse(&self.fragment).map_err(|error| error.to_string())?;
        let mut keys = Vec::new();
        visit_keys(&mut state, |key| {
            keys.push(key.clone());
            true
        });
        let (profiles, query) = copies(session, &self.omitted, &mut keys)?;
        let is_in_copy = |key: &FunctionKey| {
            profiles.iter().any(|copy| match key.name.as_str() {
                "" => {
                    copy.files.ids().any(|file| Some(copy.file_path(file)) == key.file.as_deref())
                }
                _ => key.find(copy).is_some(),
            })
        };
        let mut renamed = keys.into_iter();
        visit_keys(&mut state, |key| {
            *key = renamed.next().unwrap_or_default();
            is_in_copy(key)
        });
        keep_what_is_sent(&mut state, &profiles);
        (state.inputs, state.query) = (Inputs::default(), query);
        let write = |profile: &Profile| {
            let mut bytes = Vec::new();
            glass::write(profile, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
        };
        Ok(Packed {
            files: profiles.iter().map(write).collect::<Result<_, _>>()?,
            fragment: state.fragment(),
        })
    }
}

fn copies(
    session: &Session,
    omitted: &[Part],
    keys: &mut [FunctionKey],
) -> Result<(Vec<Profile>, Query), String> {
    let after = session.selection();
    let (baseline, Shared { profile, query }) = match session.baseline() {
        Some(before) => share::without_in_both(&before, &after, omitted, keys)
            .map(|(baseline, shared)| (Some(baseline), shared)),
        None => share::without(&after, omitted, keys).map(|shared| (None, shared)),
    }
    .map_err(sentence)?;
    Ok(([profile].into_iter().chain(baseline).collect(), query))
}

/// Lets `visit` rewrite each function that the views name, and drops those that it refuses. A file
/// alone is a key without a name.
fn visit_keys(state: &mut UrlState, mut visit: impl FnMut(&mut FunctionKey) -> bool) {
    let mut visit_path = |path: &mut String| {
        let mut key = FunctionKey { file: Some(std::mem::take(path)), ..FunctionKey::default() };
        let is_kept = visit(&mut key);
        *path = key.file.unwrap_or_default();
        is_kept
    };
    state.edit_part(SOURCE, |SourceState { within, .. }| {
        within.line.take_if(|(path, _)| !visit_path(path));
        within.unfolded.retain_mut(|(path, ..)| visit_path(path));
    });
    if let Some(Selected { group, .. }) = &mut state.selected {
        group.take_if(|group| match group {
            CodeGroup::File(path) => !visit_path(path),
            _ => false,
        });
    }
    state.selected.take_if(|selected| !visit(&mut selected.function));
    state.edit_part(GRAPH, |graph::Options { around, also, .. }| {
        around.take_if(|key| !visit(key));
        also.retain_mut(&mut visit);
    });
}

/// Drops the words in `state` that are in none of `copies`, since those may spell out what was left out.
fn keep_what_is_sent(state: &mut UrlState, copies: &[Profile]) {
    let texts = || copies.iter().flat_map(|copy| copy.strings.iter());
    let is_sent = |name: &str| texts().any(|text| text == name);
    state.retain_parts(|name| CHECKED_PARTS.contains(&name) || ZOOMS.contains(&name));
    let search = state.search.trim().to_lowercase();
    if !search.is_empty() && !texts().any(|text| text.to_lowercase().contains(&search)) {
        state.search.clear();
    }
    state.edit_part(SOURCE, |SourceState { within, .. }| {
        if !is_sent(&within.function) {
            *within = Within::default();
        }
    });
    state.edit_part(IO, |io: &mut IoState| _ = io.open.take_if(|name| !is_sent(name)));
    state.edit_part(REQUESTS, |it: &mut RequestsState| _ = it.name.take_if(|name| !is_sent(name)));
    state.edit_part(LANES, |lanes: &mut Vec<String>| {
        lanes.retain(|lane| {
            copies.iter().any(|it| it.threads.ids().any(|id| it.thread_label(id) == *lane))
        });
    });
    for part in ZOOMS {
        state.edit_part(part, |zoom: &mut Option<Zoom>| {
            if let Some(zoom) =
                zoom.as_mut().filter(|it| !texts().any(|text| text.starts_with(&it.with)))
            {
                zoom.with.clear();
            }
        });
    }
}

fn sentence(error: ShareError) -> String {
    let cause = error.to_string();
    format!("{}{}.", cause[..1].to_uppercase(), &cause[1..])
}
