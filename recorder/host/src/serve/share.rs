//! What the holder of a share URL can do, and the holder of a delete token.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use stackglass_analysis::share::{title_without_folders, without_folders};

use super::id::Id;
use super::store::Record;
use super::{Host, unavailable, upload_auth};
use crate::page;
use crate::protocol::{MEDIA_TYPE, PROFILES};
use crate::refusal::Refusal;

/// The id is the only credential, so a copy of the page on any site may read a profile.
const ANY_SITE: (&str, &str) = ("access-control-allow-origin", "*");

/// The page, opening on the profile, with the tags that a chat program unfurls.
pub async fn page(
    State(host): State<Arc<Host>>,
    Path(id): Path<String>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let id = Id::parse(&id).ok_or_else(gone)?;
    let (bytes, accepted) = (format!("{PROFILES}/{id}"), request.get(header::ACCEPT));
    let wants =
        |kind| accepted.and_then(|all| all.to_str().ok()).is_some_and(|all| all.contains(kind));
    // A script's `fetch`, as for `#url=`, has no use for a page either.
    if wants(MEDIA_TYPE) || request.get("sec-fetch-dest").is_some_and(|kind| kind == "empty") {
        return Ok(([ANY_SITE], Redirect::temporary(&bytes)).into_response());
    }
    let mut page = host.page();
    let record = match find(&host, id).await {
        Ok(record) => record,
        // A person gets the page, which asks for the profile and shows why there is none.
        Err(refusal) if wants("text/html") => {
            page.profile(&bytes, "The shared profile");
            return Ok((refusal.into_response().status(), Host::respond(&page)).into_response());
        }
        Err(refusal) => return Err(refusal),
    };
    // A record from an earlier release may have paths in it.
    let (title, description) =
        (title_without_folders(&record.title), without_folders(&record.description));
    page.title(&title);
    page.profile(&bytes, &title);
    page.meta(&[("name", "description"), ("content", &description)]);
    page.meta(&[("name", "twitter:card"), ("content", "summary")]);
    for (property, content) in [
        ("og:type", "website"),
        ("og:site_name", "stackglass"),
        ("og:title", &title),
        ("og:description", &description),
        ("og:url", &format!("{}{id}", host.url(&request))),
    ] {
        page.meta(&[("property", property), ("content", content)]);
    }
    Ok(Host::respond(&page))
}

pub async fn download(
    State(host): State<Arc<Host>>,
    Path(id): Path<String>,
    request: HeaderMap,
) -> Response {
    ([ANY_SITE], profile(&host, &id, &request).await).into_response()
}

async fn profile(host: &Host, id: &str, request: &HeaderMap) -> Result<Response, Refusal> {
    let id = Id::parse(id).ok_or_else(gone)?;
    let record = find(host, id).await?;
    let tag = format!("\"{id}\"");
    let is_fresh = page::is_fresh(request, &tag);
    // A browser may keep the bytes, but has to ask each time whether the upload still exists.
    let caching = [(header::CACHE_CONTROL, "private, no-cache".into()), (header::ETAG, tag)];
    if is_fresh {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let body = host.store.profile(id).await.map_err(unavailable)?.ok_or_else(gone)?;
    let content = [
        (header::CONTENT_TYPE, MEDIA_TYPE.into()),
        (header::CONTENT_LENGTH, record.size.to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.glass\"")),
    ];
    Ok((caching, content, body).into_response())
}

pub async fn delete(
    State(host): State<Arc<Host>>,
    Path(id): Path<String>,
    request: HeaderMap,
) -> Result<StatusCode, Refusal> {
    let id = Id::parse(&id).ok_or_else(gone)?;
    let advice = "Send the upload's own delete token, as `Authorization: Bearer TOKEN`.";
    let token =
        upload_auth::bearer(&request).ok_or(Refusal::new(StatusCode::UNAUTHORIZED, advice))?;
    if Id::of(token) != id {
        return Err(Refusal::new(StatusCode::FORBIDDEN, advice));
    }
    host.store.remove(id).await.map_err(unavailable)?;
    tracing::info!(id = id.for_log(), "deleted");
    Ok(StatusCode::NO_CONTENT)
}

async fn find(host: &Host, id: Id) -> Result<Record, Refusal> {
    host.store.record(id).await.map_err(unavailable)?.ok_or_else(gone)
}

fn gone() -> Refusal {
    let reason = "There is no profile here: it has expired, it was deleted, or the link is cut \
                  short. Ask the sender for a new link.";
    Refusal::new(StatusCode::NOT_FOUND, reason)
}
