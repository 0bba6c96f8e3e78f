//! Tells whether a request has come through a proxy.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Version, header};
use reqwest::Url;

use crate::protocol::ADDRESSED_TO;

/// How the names of the headers begin that proxies and tunnels add.
const ADDED_HEADERS: [&str; 8] = [
    "forwarded",
    "x-forwarded-",
    "x-real-ip",
    "via",
    "cf-",
    "x-envoy-",
    "x-original-",
    "tailscale-",
];

/// Where a host on loopback listens.
pub struct OwnAddress {
    /// As the operator wrote it, which may be the machine's name.
    pub name: String,
    pub port: u16,
}

impl OwnAddress {
    /// A proxy that adds no header, speaks HTTP/1.1 and rewrites `Host` can be told only where the
    /// client says which URL it addressed, as stackglass and browsers do.
    pub fn is_reached_through_a_proxy(&self, request: &Parts) -> bool {
        let text_of = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
        let is_added = |name: &str| ADDED_HEADERS.iter().any(|start| name.starts_with(start));
        let host = text_of(header::HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
        let is_other_url = |url: &str| {
            !Url::parse(url)
                .is_ok_and(|url| self.is(url.host_str().unwrap_or(""), url.port_or_known_default()))
        };
        request.headers.keys().any(|name| is_added(name.as_str()))
            // nginx speaks it unless it is told otherwise, and no client of today does.
            || request.version == Version::HTTP_10
            || !host.is_some_and(|host| self.is(host.host(), host.port_u16()))
            || [ADDRESSED_TO, header::ORIGIN.as_str()].into_iter().filter_map(text_of).any(is_other_url)
    }

    fn is(&self, name: &str, port: Option<u16>) -> bool {
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local = address
            .is_ok_and(|address| address.is_loopback() || address.is_unspecified())
            || ["localhost", &self.name].iter().any(|own| own.eq_ignore_ascii_case(name));
        is_local && port.unwrap_or(80) == self.port
    }
}
