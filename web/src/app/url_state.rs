//! Where the user is: everything that the URL's fragment holds.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::highlighting::{Highlighting, Selected};
use stackglass_analysis::explorer::link::{self, LinkError};
use stackglass_analysis::explorer::selections::{DisplayOptions, Paint};
use stackglass_analysis::query::{FunctionKey, Query};
use wasm_bindgen::UnwrapThrowExt;
use web_sys::UrlSearchParams;

use super::View;

/// Stands for the profile that the page came with: its server's, or an offline copy's.
pub(crate) const OWN_PROFILE: &str = "page:";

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
    pub(super) is_settled: bool,
    /// Each view's own state, as JSON under its name.
    pub(super) parts: BTreeMap<String, String>,
}

/// The open files, each a URL, `local:KEY` for a dropped file, or [`OWN_PROFILE`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub profiles: Vec<String>,
    pub baselines: Vec<String>,
    pub binaries: Vec<String>,
}

/// The legend's part of the URL.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Colouring {
    pub by_library: bool,
    pub picked: Option<Paint>,
}

pub const COLOURING: &str = "colour";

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

    /// A zoom is a fraction of a picture, and another query makes another picture.
    pub(super) fn forget_zooms(&mut self) {
        self.parts.retain(|name, _| !name.ends_with("-zoom"));
    }

    pub fn function(&self) -> Option<&FunctionKey> {
        self.selected.as_ref().map(|selected| &selected.function)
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

    pub(crate) fn of(inputs: Inputs) -> Self {
        Self { inputs, ..Self::default() }
    }

    /// The fragment, without `#`, that shows the same thing in a copy of the profile elsewhere.
    pub fn shareable_fragment(&self) -> String {
        Self { inputs: Inputs::default(), ..self.clone() }.fragment()
    }

    pub(crate) fn fragment(&self) -> String {
        let fields = UrlSearchParams::new().unwrap_throw();
        let each = |name: &str, values: &[String]| {
            values.iter().for_each(|value| fields.append(name, value));
        };
        let flag = |set: bool| set.then(|| "1".to_string());
        let Self { inputs, query, .. } = self;
        link::fields(query).iter().for_each(|(name, value)| fields.append(name, value));
        if inputs.profiles != [OWN_PROFILE] {
            each("url", &inputs.profiles);
        }
        each("baseline", &inputs.baselines);
        each("binary", &inputs.binaries);
        fields.append("view", self.view.name());
        let selected = self.selected.as_ref();
        for (name, value) in [
            ("function", selected.map(|selected| json(&selected.function))),
            ("path", selected.and_then(|selected| selected.path).map(|path| format!("{path:x}"))),
            ("search", Some(self.search.clone()).filter(|search| !search.is_empty())),
            ("before", flag(self.flipped)),
            ("shares", flag(self.as_shares)),
        ] {
            each(name, value.as_slice());
        }
        for (name, value) in &self.parts {
            fields.append(&format!("_{name}"), value);
        }
        fields.to_string().into()
    }

    pub(crate) fn parse(fragment: &str) -> Result<Self, LinkError> {
        let fields = UrlSearchParams::new_with_str(fragment.trim_start_matches('#')).unwrap_throw();
        let all = |name| fields.get_all(name).into_iter().filter_map(|value| value.as_string());
        let texts =
            |list: js_sys::Iterator| list.into_iter().filter_map(|text| text.ok()?.as_string());
        let path = fields.get("path").and_then(|path| u64::from_str_radix(&path, 16).ok());
        let function = fields.get("function").map(|json| serde_json::from_str(&json));
        let function = function.transpose().map_err(|_| LinkError::Damaged)?;
        Ok(Self {
            inputs: Inputs {
                profiles: all("url").collect(),
                baselines: all("baseline").collect(),
                binaries: all("binary").collect(),
            },
            view: fields.get("view").and_then(|name| View::named(&name)).unwrap_or_default(),
            query: link::query(texts(fields.keys()).zip(texts(fields.values())))?,
            selected: function.map(|function| Selected { function, path }),
            search: fields.get("search").unwrap_or_default(),
            is_settled: fields.has("view"),
            flipped: fields.has("before"),
            as_shares: fields.has("shares"),
            parts: texts(fields.keys())
                .filter_map(|name| Some((name.strip_prefix('_')?.into(), fields.get(&name)?)))
                .collect(),
        })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_throw()
}
