//! The worker's half: what would be sent, and its bytes.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::glass;
use stackglass_analysis::query::{FunctionKey, Query};
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Contents, Part, ShareError};

use crate::protocol::Question;

/// Answered for the profile and then, in a comparison, for Before.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Describe {
    pub only_selection: bool,
    pub whole_files: bool,
}

impl Question for Describe {
    type Answer = Vec<Contents>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let omitted = [
            self.only_selection.then_some(Part::Unselected),
            (!self.whole_files).then_some(Part::UnsampledSource),
        ];
        let omitted: Vec<Part> = omitted.into_iter().flatten().collect();
        let describe = |selection: Rc<Selection>| {
            let shared = share::without(&selection, &omitted, &mut []).map_err(sentence)?;
            Ok(share::contents(&shared.profile))
        };
        selections(session).map(describe).collect()
    }
}

/// Answered like [`Describe`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    pub omitted: Vec<Part>,
    pub selected: Option<FunctionKey>,
}

#[derive(Serialize, Deserialize)]
pub struct PackedProfile {
    pub glass: Vec<u8>,
    /// The query and the selected function, as they are named in these bytes.
    pub query: Query,
    pub selected: Option<FunctionKey>,
    /// Names differ from those on the page, whatever the user has ticked.
    pub is_renamed: bool,
}

impl Question for Pack {
    type Answer = Vec<PackedProfile>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let pack = |selection: Rc<Selection>| {
            let (mut selected, mut glass) = (self.selected.clone(), Vec::new());
            let shared = share::without(&selection, &self.omitted, selected.as_mut_slice())
                .map_err(sentence)?;
            glass::write(&shared.profile, &mut glass).map_err(|error| error.to_string())?;
            let selected = selected.filter(|key| key.find(&shared.profile).is_some());
            let profile = selection.profile();
            let withholds_names =
                [Part::Paths, Part::IoTargets].iter().any(|it| profile.meta.withheld.contains(it));
            let is_renamed = withholds_names || share::has_masked_names(profile);
            Ok(PackedProfile { glass, query: shared.query, selected, is_renamed })
        };
        selections(session).map(pack).collect()
    }
}

fn selections(session: &Session) -> impl Iterator<Item = Rc<Selection>> {
    std::iter::once(session.selection()).chain(session.baseline())
}

fn sentence(error: ShareError) -> String {
    let cause = error.to_string();
    format!("{}{}.", cause[..1].to_uppercase(), &cause[1..])
}
