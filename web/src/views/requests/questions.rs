//! What the list of requests asks the worker.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::model::{Metric, Mode};
use stackglass_analysis::picture::sheet::csv_text;
use stackglass_analysis::query::{FunctionKey, Query};
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::mask_span_name;
use stackglass_analysis::view::diff::Change;
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::spans::{self, SpanGroup, SpanRow};

use crate::protocol::Question;
use crate::worker::Session;

const CONTRASTED: usize = 8;

/// The selection without its choice of spans, so that others can be chosen.
fn every_span(session: &mut Session) -> Rc<Result<Selection, String>> {
    session.cached((), |session| {
        let selection = session.selection();
        let query = Query { spans: None, hide_idle_threads: false, ..selection.query().clone() };
        selection.requery(&query).map_err(|error| error.to_string())
    })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Requests {
    /// Whose single spans to list. The default is the name that took the most time.
    pub name: Option<String>,
    pub most_names: usize,
    pub most_spans: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub groups: Vec<SpanGroup>,
    pub more_names: usize,
    pub chosen: Option<SpanGroup>,
    pub slowest: Vec<SpanRow>,
    pub contrast: Option<Contrast>,
    pub metric: Metric,
    pub lacks_waiting: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Contrast {
    /// How many spans are typical, and how many slow.
    pub counts: [usize; 2],
    pub changes: Vec<(FunctionKey, Change)>,
}

impl Question for Requests {
    type Answer = Listed;

    fn answer(self, session: &mut Session) -> Result<Listed, String> {
        let whole = every_span(session);
        let selection = whole.as_ref().as_ref()?;
        let (profile, groups) =
            (selection.profile(), session.cached((), |_| spans::groups(selection)));
        let chosen =
            groups.iter().find(|group| Some(&group.name) == self.name.as_ref()).or(groups.first());
        let name = chosen.map(|group| &group.name[..]);
        let contrast =
            name.and_then(|name| spans::slow_against_typical(selection, name)).map(|contrast| {
                let named = contrast
                    .functions
                    .iter()
                    .map(|&(function, change)| (FunctionKey::of(profile, function), change));
                Contrast { counts: contrast.counts, changes: named.take(CONTRASTED).collect() }
            });
        Ok(Listed {
            groups: groups.iter().take(self.most_names).cloned().collect(),
            more_names: groups.len().saturating_sub(self.most_names),
            chosen: chosen.cloned(),
            slowest: spans::slowest(selection, name, self.most_spans),
            contrast,
            metric: selection.metric().clone(),
            lacks_waiting: profile.meta.mode == Some(Mode::Cpu),
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Csv;

impl Question for Csv {
    type Answer = Vec<u8>;

    fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let resources =
            Resource::ALL.map(|resource| format!("{} (ns)", resource.label())).join(",");
        let mut text = format!("name,number,start (ns),duration (ns),{resources}\r\n");
        for span in spans::slowest(every_span(session).as_ref().as_ref()?, None, usize::MAX) {
            let (name, split) = (
                csv_text(&mask_span_name(&span.name)),
                span.split.map(|time| time.to_string()).join(","),
            );
            text += &format!("{name},{},{},{},{split}\r\n", span.number, span.start, span.duration);
        }
        Ok(text.into())
    }
}
