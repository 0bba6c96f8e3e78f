//! The view's state in a URL's fragment.

use anyhow::Result;
use stackglass_analysis::explorer::link::{self, Inputs};
use stackglass_analysis::query::Query;

/// What to append to a page's URL so that it opens on `query`.
pub fn fragment(query: &Query) -> String {
    if *query == Query::default() { String::new() } else { encode(link::fields(query)) }
}

/// The query that a link opens on.
pub fn query_of(url: &str) -> Result<Query> {
    Ok(link::query(decode(url))?)
}

/// The URLs of Before, if the link is to a comparison.
pub fn baselines_of(url: &str) -> Vec<String> {
    let Ok(base) = reqwest::Url::parse(url) else { return Vec::new() };
    let named = decode(url).into_iter().filter(|(name, _)| name == "baseline");
    named.filter_map(|(_, input)| Some(base.join(&input).ok()?.into())).collect()
}

pub fn have_one_origin(url: &str, other: &str) -> bool {
    let origin = |url| reqwest::Url::parse(url).ok().map(|url| url.origin());
    origin(url).is_some() && origin(url) == origin(other)
}

/// The fragment of `url`, less the fields that name files on its server.
pub fn view_of(url: &str) -> String {
    let names_a_file = |name: &str| Inputs::default().lists().iter().any(|list| list.0 == name);
    encode(decode(url).into_iter().filter(|(name, _)| !names_a_file(name)))
}

// A fragment's fields are encoded as those of a query string are.
fn encode(fields: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if encoded.is_empty() { encoded } else { format!("#{encoded}") }
}

fn decode(url: &str) -> Vec<(String, String)> {
    let fragment = url.split_once('#').map_or("", |(_, fragment)| fragment);
    form_urlencoded::parse(fragment.as_bytes()).into_owned().collect()
}
