//! The page's state as a URL's fragment, which is form-encoded: `v=1&view=flame&thread=12`.
//!
//! People keep and pass on links, so every later release reads them. What a link holds as JSON has
//! types of its own, in `wire` and [`parts`], apart from those that the analysis works with.

pub mod parts;
mod state;
mod view;
mod wire;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::query::{Query, TimeRange};
pub use state::{Inputs, OWN_PROFILE, UrlState};
pub use view::View;

const VERSION: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("The link was made by a newer stackglass. Upgrade stackglass to open it.")]
    Newer,
    #[error("The link is damaged, perhaps cut short when it was copied. Ask for it again.")]
    Damaged,
}

/// The names and values, not yet percent-encoded.
pub fn fields(query: &Query) -> Vec<(&'static str, String)> {
    let mut fields = vec![("v", VERSION.into())];
    fields.extend(query.metric.clone().map(|metric| ("metric", metric)));
    fields.extend(query.threads.iter().map(|thread| ("thread", thread.clone())));
    fields.extend(query.hide_idle_threads.then(|| ("hide-idle", "1".into())));
    fields.extend(query.range.map(|range| ("range", format!("{}-{}", range.start, range.end))));
    fields.extend(query.spans.as_ref().map(|spans| ("spans", json(&wire::Spans::from(spans)))));
    fields.extend(
        query.transforms.iter().map(|transform| ("do", json(&wire::Step::from(transform)))),
    );
    fields
}

/// The query in a fragment's decoded fields. Those that are about the view are passed over.
pub fn query<Text: AsRef<str>>(
    fields: impl IntoIterator<Item = (Text, Text)>,
) -> Result<Query, LinkError> {
    let mut query = Query::default();

    for (name, value) in fields {
        let value = value.as_ref();
        match name.as_ref() {
            "v" if value != VERSION => return Err(LinkError::Newer),
            "metric" => query.metric = Some(value.into()),
            "thread" => query.threads.push(value.into()),
            "hide-idle" => query.hide_idle_threads = true,
            "range" => query.range = Some(range(value).ok_or(LinkError::Damaged)?),
            "spans" => query.spans = Some(from_json::<wire::Spans>(value)?.into()),
            "do" => query.transforms.push(from_json::<wire::Step>(value)?.into()),
            _ => {}
        }
    }
    Ok(query)
}

fn range(text: &str) -> Option<TimeRange> {
    let (start, end) = text.split_once('-')?;
    Some(TimeRange { start: start.parse().ok()?, end: end.parse().ok()? })
        .filter(|range| range.start < range.end)
}

/// A link that was cut short is no JSON. JSON of another shape is a later release's.
fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, LinkError> {
    serde_json::from_str(text)
        .map_err(|error| if error.is_data() { LinkError::Newer } else { LinkError::Damaged })
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a query has only text for keys")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{FunctionKey, SpanFilter, SpanPick, Transform};

    #[test]
    fn a_query_survives_the_round_trip() {
        let original = Query {
            metric: Some("wall".into()),
            threads: vec!["12".into(), "pool & queue".into()],
            hide_idle_threads: true,
            range: Some(TimeRange { start: 5, end: u64::MAX }),
            spans: Some(SpanFilter { name: "GET /".into(), pick: SpanPick::Number(3) }),
            transforms: vec![
                Transform::Hide(FunctionKey::named("f")),
                Transform::CollapseRecursion,
            ],
        };
        let written = fields(&original).into_iter().map(|(name, value)| (name.into(), value));
        assert_eq!(query(written), Ok(original));
    }

    #[test]
    fn a_bad_link_says_why() {
        assert_eq!(query([("v", "2")]), Err(LinkError::Newer));
        assert_eq!(query([("do", r#"{"Hide":{"na"#)]), Err(LinkError::Damaged));
        assert_eq!(query([("range", "5-")]), Err(LinkError::Damaged));
    }
}
