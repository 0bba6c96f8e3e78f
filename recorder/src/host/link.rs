//! The view's state in a URL's fragment.

use anyhow::Result;
use reqwest::Url;
use stackglass_analysis::picture::link;
use stackglass_analysis::query::Query;

/// What to append to a page's URL so that it opens on `query`.
pub fn fragment(query: &Query) -> String {
    if *query == Query::default() { String::new() } else { encode(link::fields(query)) }
}

/// The query that a link opens on.
pub fn query_of(url: &str) -> Result<Query> {
    Ok(link::query(decode(url))?)
}

/// The fragment of `url`, less the fields that name files on its server.
pub fn view_of(url: &str) -> String {
    let names_a_file = |name: &str| matches!(name, "url" | "baseline" | "binary");
    encode(decode(url).into_iter().filter(|(name, _)| !names_a_file(name)))
}

// A fragment's fields are encoded as those of a query string are.
fn encode(fields: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let url = Url::parse_with_params("about:blank", fields).ok();
    let encoded = url.as_ref().and_then(Url::query).filter(|encoded| !encoded.is_empty());
    encoded.map_or(String::new(), |encoded| format!("#{encoded}"))
}

fn decode(url: &str) -> Vec<(String, String)> {
    let url =
        url.split_once('#').and_then(|(_, fields)| format!("about:blank?{fields}").parse().ok());
    url.map_or(Vec::new(), |url: Url| url.query_pairs().into_owned().collect())
}
