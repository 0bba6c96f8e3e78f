//! The Requests view: spans by route, their queries, the slowest ones, and how those differ from the typical ones.

use std::rc::Rc;

use crate::explorer::Session;
use crate::explorer::queries::QueryList;
use crate::explorer::table_page::csv_text;
use crate::model::{Metric, Mode};
use crate::query::{FunctionKey, Query, SpanFilter, SpanPick};
use crate::select::{Selection, route_of};
use crate::share::mask_span_name;
use crate::view::diff::Change;
use crate::view::resource::Resource;
use crate::view::spans::{self, SpanGroup, SpanRow};
use serde::{Deserialize, Serialize};

const CONTRASTED: usize = 8;

/// The selection without its choice of spans, so that others can be chosen.
fn every_span(session: &mut Session, flipped: bool) -> Rc<Result<Selection, String>> {
    session.cached(flipped, |session| {
        let selection = session.side(flipped);
        let query = Query { spans: None, hide_idle_threads: false, ..selection.query().clone() };
        selection.requery(&query).map_err(|error| error.to_string())
    })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Requests {
    /// Whose single spans to list. The default is the first name.
    pub name: Option<String>,
    pub most_names: usize,
    pub most_spans: usize,
    pub most_queries: usize,
    /// The queries outside the chosen route are listed too.
    pub all_queries: bool,
    /// Only the names that contain it are listed, in either letter case.
    pub search: String,
    pub order: RequestOrder,
    pub reversed: bool,
    /// In a comparison, Before's requests are listed.
    pub flipped: bool,
}

/// What the names are sorted by. Figures have the largest first. URLs hold these names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestOrder {
    /// The time of all the requests of a name.
    #[default]
    Sum,
    Name,
    Count,
    Min,
    Mean,
    Stdev,
    P50,
    P90,
    P95,
    P99,
    Max,
}

impl RequestOrder {
    fn sort(self, groups: &mut [&SpanGroup]) {
        let figure = |SpanGroup { durations, percentiles, .. }: &SpanGroup| match self {
            Self::Sum | Self::Name => durations.sum(),
            Self::Count => durations.count as f64,
            Self::Min => durations.min,
            Self::Mean => durations.mean,
            Self::Stdev => durations.stdev(),
            Self::P50 => percentiles[0],
            Self::P90 => percentiles[1],
            Self::P95 => percentiles[2],
            Self::P99 => percentiles[3],
            Self::Max => durations.max,
        };
        match self {
            Self::Name => groups.sort_by_cached_key(|group| group.name.to_lowercase()),
            // They come in this order, after any that hung.
            Self::Sum => {}
            _ => groups.sort_by(|one, other| figure(other).total_cmp(&figure(one))),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub groups: Vec<SpanGroup>,
    pub more_names: usize,
    pub chosen: Option<SpanGroup>,
    pub slowest: Vec<SpanRow>,
    pub contrast: Option<Contrast>,
    pub queries: QueryList,
    pub metric: Metric,
    pub lacks_waiting: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Contrast {
    /// How many spans are typical, and how many slow.
    pub counts: [usize; 2],
    pub changes: Vec<(FunctionKey, Change)>,
}

impl Requests {
    pub fn answer(self, session: &mut Session) -> Result<Listed, String> {
        let whole = every_span(session, self.flipped);
        let selection = whole.as_ref().as_ref()?;
        let profile = selection.profile();
        let all = session.cached(self.flipped, |_| spans::routes(selection));
        let wanted = self.search.trim().to_lowercase();
        let fits = |route: &str| route.contains(&wanted) || route.contains(&*route_of(&wanted));
        let mut groups: Vec<_> =
            all.iter().filter(|group| fits(&group.name.to_lowercase())).collect();
        self.order.sort(&mut groups);
        if self.reversed {
            groups.reverse();
        }
        let chosen = groups
            .iter()
            .find(|group| self.name.as_deref().is_some_and(|name| group.name == route_of(name)))
            .or(groups.first())
            .copied();
        let name = chosen.map(|group| &group.name[..]);
        let contrast =
            name.and_then(|name| spans::slow_against_typical(selection, name)).map(|contrast| {
                let named = contrast
                    .functions
                    .iter()
                    .map(|&(function, change)| (selection.key(function), change));
                Contrast { counts: contrast.counts, changes: named.take(CONTRASTED).collect() }
            });
        let spans = name.filter(|_| !self.all_queries);
        let spans = spans.map(|name| SpanFilter { name: name.into(), pick: SpanPick::All });
        let queries = match spans.filter(|_| !profile.exchanges.is_empty()) {
            None => QueryList::of(selection, self.most_queries),
            spans => {
                let own = selection.requery(&Query { spans, ..selection.query().clone() });
                QueryList::of(&own.map_err(|error| error.to_string())?, self.most_queries)
            }
        };
        Ok(Listed {
            queries,
            groups: groups.iter().take(self.most_names).copied().cloned().collect(),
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
pub struct Csv {
    pub flipped: bool,
}

impl Csv {
    pub fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let resources =
            Resource::ALL.map(|resource| format!("{} (ns)", resource.label())).join(",");
        let mut text = format!("name,number,start (ns),duration (ns),{resources}\r\n");
        for span in
            spans::slowest(every_span(session, self.flipped).as_ref().as_ref()?, None, usize::MAX)
        {
            let (name, split) = (
                csv_text(&mask_span_name(&span.name)),
                span.split
                    .parts
                    .map(|time| time.map_or(String::new(), |time| time.to_string()))
                    .join(","),
            );
            text += &format!("{name},{},{},{},{split}\r\n", span.number, span.start, span.duration);
        }
        Ok(text.into())
    }
}
