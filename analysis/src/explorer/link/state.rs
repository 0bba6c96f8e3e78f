//! Where the user is: everything that the URL's fragment holds.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{self, COLOURING, Colouring, FilterKind, RequestsState, TableState};
use super::{LinkError, View, from_json, json, wire};
use crate::explorer::highlighting::{Highlighting, Selected};
use crate::explorer::selections::DisplayOptions;
use crate::explorer::summary::Chip;
use crate::query::{FunctionKey, Query};
use crate::view::table::Grouping;

/// Stands for the profile that the page came with: its server's, or an offline copy's.
pub const OWN_PROFILE: &str = "page:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UrlState {
    pub inputs: Inputs,
    pub view: View,
    pub query: Query,
    pub selected: Option<Selected>,
    pub search: String,
    /// In a comparison: widths show Before.
    pub flipped: bool,
    /// In a comparison: each run is scaled to its own total.
    pub as_shares: bool,
    /// The query is the user's own, even if it is empty, and not one for the profile to suggest.
    pub is_settled: bool,
    /// Each view's own state, as JSON under its name.
    parts: BTreeMap<String, String>,
}

/// The open files, each a URL, `local:KEY` for a dropped file, or [`OWN_PROFILE`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub profiles: Vec<String>,
    pub baselines: Vec<String>,
    pub binaries: Vec<String>,
    /// Source files for the profiles, and for the baselines.
    pub sources: Vec<String>,
    pub baseline_sources: Vec<String>,
}

impl Inputs {
    pub fn of(profiles: Vec<String>) -> Self {
        Self { profiles, ..Self::default() }
    }

    /// Each list, with the name of its field in a URL.
    pub fn lists(&self) -> [(&'static str, &Vec<String>); 5] {
        [
            ("url", &self.profiles),
            ("baseline", &self.baselines),
            ("binary", &self.binaries),
            ("source", &self.sources),
            ("baseline-source", &self.baseline_sources),
        ]
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.lists().into_iter().flat_map(|(_, inputs)| inputs)
    }

    /// Makes Before After, and After Before.
    pub fn swap(&mut self) {
        std::mem::swap(&mut self.profiles, &mut self.baselines);
        std::mem::swap(&mut self.sources, &mut self.baseline_sources);
    }
}

impl UrlState {
    /// The state that a view keeps under `name`. What cannot be read counts as the default.
    pub fn part<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.parts.get(name).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn set_part<T: Serialize + Default + PartialEq>(&mut self, name: &str, value: &T) {
        match *value == T::default() {
            true => self.parts.remove(name),
            false => self.parts.insert(name.into(), json(value)),
        };
    }

    pub fn edit_part<T>(&mut self, name: &str, change: impl FnOnce(&mut T))
    where
        T: Serialize + DeserializeOwned + Default + PartialEq,
    {
        let mut value = self.part(name);
        change(&mut value);
        self.set_part(name, &value);
    }

    /// Brings the rest up to date after a change of the query.
    pub fn follow_query(&mut self, old: &Query) {
        // A zoom is a fraction of a picture, and another query makes another picture.
        self.parts.retain(|name, _| !parts::ZOOMS.contains(&name.as_str()));
        let (mut order, new) = (self.filter_order(old), &self.query);
        let changes = [
            (FilterKind::Threads, old.threads != new.threads),
            (FilterKind::IdleThreads, old.hide_idle_threads != new.hide_idle_threads),
            (FilterKind::Spans, old.spans != new.spans),
            (FilterKind::Range, old.range != new.range),
        ];
        order.retain(|kind| !changes.contains(&(*kind, true)));
        if new.transforms.len() < old.transforms.len() {
            let unchanged = old.transforms.iter().zip(&new.transforms).take_while(|(a, b)| a == b);
            let mut transforms = (0..order.len()).filter(|&at| order[at] == FilterKind::Transform);
            if let Some(removed) = transforms.nth(unchanged.count()) {
                order.remove(removed);
            }
        }
        let order = completed(order, new);
        let is_usual = order == completed(Vec::new(), new);
        self.set_part(parts::ADDED, &if is_usual { Vec::new() } else { order });
    }

    /// The filter that was added last.
    pub fn last_chip(&self) -> Option<Chip> {
        let last = *self.filter_order(&self.query).last()?;
        Chip::all(&self.query).into_iter().rfind(|&chip| kind_of(chip) == last)
    }

    fn filter_order(&self, query: &Query) -> Vec<FilterKind> {
        completed(self.part(parts::ADDED), query)
    }

    /// Keeps the views' own state only where `is_kept` accepts its name.
    pub fn retain_parts(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.parts.retain(|name, _| is_kept(name));
    }

    pub fn function(&self) -> Option<&FunctionKey> {
        self.selected.as_ref().map(|selected| &selected.function)
    }

    /// Whether the view is a table of libraries or of files.
    pub fn shows_groups(&self) -> bool {
        let grouping = self.part::<TableState>(parts::TABLE).grouping;
        self.view == View::Functions && matches!(grouping, Grouping::Library | Grouping::File)
    }

    pub fn display(&self) -> DisplayOptions {
        DisplayOptions {
            by_library: self.part::<Colouring>(COLOURING).by_library,
            as_shares: self.as_shares,
        }
    }

    pub fn highlighting(&self) -> Highlighting {
        Highlighting {
            display: self.display(),
            flipped: self.flipped,
            selected: self.selected.clone(),
            search: self.search.clone(),
            picked: self.part::<Colouring>(COLOURING).picked,
        }
    }

    pub fn of(inputs: Inputs) -> Self {
        Self { inputs, ..Self::default() }
    }

    /// The fragment, without `#`.
    pub fn fragment(&self) -> String {
        let mut fields = form_urlencoded::Serializer::new(String::new());
        fields.extend_pairs(super::fields(&self.query));
        for (name, inputs) in self.inputs.lists() {
            if !(name == "url" && *inputs == [OWN_PROFILE]) {
                fields.extend_pairs(inputs.iter().map(|input| (name, input)));
            }
        }
        let (selected, flag) =
            (self.selected.as_ref(), |is_set: bool| is_set.then(|| "1".to_string()));
        let optional = [
            ("view", Some(self.view.name().into())),
            ("function", selected.map(|it| json(&wire::Function::from(&it.function)))),
            ("path", selected.and_then(|it| it.path).map(|path| format!("{path:x}"))),
            (
                "group",
                selected.and_then(|it| it.group.as_ref()).map(|it| json(&wire::Group::from(it))),
            ),
            ("search", Some(self.search.clone()).filter(|search| !search.is_empty())),
            ("before", flag(self.flipped)),
            ("shares", flag(self.as_shares)),
        ];
        fields.extend_pairs(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
        fields.extend_pairs(self.parts.iter().map(|(name, value)| (format!("_{name}"), value)));
        fields.finish()
    }

    pub fn parse(fragment: &str) -> Result<Self, LinkError> {
        let fields: Vec<_> =
            form_urlencoded::parse(fragment.trim_start_matches('#').as_bytes()).collect();
        let values = |wanted: &'static str| {
            fields.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| &**value)
        };
        let (first, all) =
            (|name| values(name).next(), |name| values(name).map(String::from).collect());
        let query = super::query(fields.iter().cloned())?;
        let function = first("function").map(from_json::<wire::Function>).transpose()?;
        let group = first("group").map(from_json::<wire::Group>).transpose()?;
        let parts = fields
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix('_')?.into(), value.to_string())));
        let mut state = Self {
            inputs: Inputs {
                profiles: all("url"),
                baselines: all("baseline"),
                binaries: all("binary"),
                sources: all("source"),
                baseline_sources: all("baseline-source"),
            },
            view: first("view").and_then(View::named).unwrap_or_default(),
            query,
            selected: function.map(|function| Selected {
                function: function.into(),
                path: first("path").and_then(|path| u64::from_str_radix(path, 16).ok()),
                group: group.map(Into::into),
            }),
            search: first("search").unwrap_or_default().into(),
            is_settled: first("view").is_some(),
            flipped: first("before").is_some(),
            as_shares: first("shares").is_some(),
            parts: parts.collect(),
        };
        if state.part::<RequestsState>(parts::REQUESTS).open {
            state.view = View::Requests;
            state.edit_part(parts::REQUESTS, |requests: &mut RequestsState| requests.open = false);
        }
        Ok(state)
    }
}

fn kind_of(chip: Chip) -> FilterKind {
    match chip {
        Chip::Threads => FilterKind::Threads,
        Chip::IdleThreads => FilterKind::IdleThreads,
        Chip::Spans => FilterKind::Spans,
        Chip::Range => FilterKind::Range,
        Chip::Transform(_) => FilterKind::Transform,
    }
}

/// `order` less the filters that `query` lacks, and then those of `query` that it lacks.
fn completed(mut order: Vec<FilterKind>, query: &Query) -> Vec<FilterKind> {
    let mut unlisted: Vec<_> = Chip::all(query).into_iter().map(kind_of).collect();
    order.retain(|kind| {
        unlisted.iter().position(|it| it == kind).map(|at| unlisted.remove(at)).is_some()
    });
    order.extend(unlisted);
    order
}
