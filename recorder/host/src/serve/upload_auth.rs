//! Who may upload, and how often.

use std::net::{IpAddr, Ipv6Addr};

use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use subtle::ConstantTimeEq;

use super::Settings;
use super::proxy::OwnAddress;
use crate::refusal::Refusal;

pub struct UploadAuth {
    token: Option<String>,
    is_open: bool,
    address: OwnAddress,
    public_origin: Option<String>,
    behind_proxy: bool,
    rate: DefaultKeyedRateLimiter<IpAddr>,
}

impl UploadAuth {
    pub fn new(settings: &Settings, port: u16) -> Self {
        let rate = RateLimiter::keyed(Quota::per_minute(settings.uploads_per_minute));
        Self {
            token: settings.token.clone(),
            is_open: settings.is_open,
            address: OwnAddress { name: settings.name.clone(), port },
            public_origin: settings
                .public_url
                .as_ref()
                .map(|it| it.url().origin().ascii_serialization()),
            behind_proxy: settings.behind_proxy,
            rate,
        }
    }

    pub fn admit(&self, peer: IpAddr, head: &Parts) -> Result<(), Refusal> {
        let request = &head.headers;
        // Any site may make a browser post here, even to a host on loopback.
        if self.is_from_another_site(request) {
            let reason = "Other sites may not upload here. Use the host's own page. If this is \
                          that page, its operator has to give its address as --public-url.";
            return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
        }
        // Before the token, so that guesses at it are limited too.
        if let Err(limited) = self.rate.check_key(&self.client(peer, request)) {
            let wait = limited.wait_time_from(self.rate.clock().now());
            let reason = format!("Too many uploads. Try again in {} s.", wait.as_secs() + 1);
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(wait));
        }
        let reason = match (&self.token, bearer(request)) {
            (None, _) if !self.is_open && self.address.is_reached_through_a_proxy(head) => {
                let reason = "This host has no upload token, so it takes no uploads through a \
                              proxy. Its operator can set STACKGLASS_TOKEN, or pass --open.";
                return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
            }
            (None, _) => return Ok(()),
            (Some(token), Some(given)) if token.as_bytes().ct_eq(given.as_bytes()).into() => {
                return Ok(());
            }
            (_, Some(_)) => "That is not this host's upload token. Ask its operator for it.",
            (_, None) => {
                "Uploading here needs a token. Ask the operator for it and set STACKGLASS_TOKEN, \
                 or send the header `Authorization: Bearer TOKEN`."
            }
        };
        Err(Refusal::new(StatusCode::UNAUTHORIZED, reason))
    }

    /// Browsers send `Sec-Fetch-Site` only to loopback and over HTTPS, and `Origin` with every POST.
    fn is_from_another_site(&self, request: &HeaderMap) -> bool {
        if let Some(site) = request.get("sec-fetch-site") {
            return site != "same-origin";
        }
        let Some(origin) = request.get(header::ORIGIN) else { return false };
        let origin = origin.to_str().unwrap_or_default();
        let authority = origin.split_once("://").map(|(_, authority)| authority.as_bytes());
        let names = [header::HOST.as_str(), "x-forwarded-host"].map(|name| request.get(name));
        let is_own = |name: &header::HeaderValue| {
            authority.is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
        };
        self.public_origin.as_deref() != Some(origin) && !names.into_iter().flatten().any(is_own)
    }

    pub fn forget_idle_clients(&self) {
        self.rate.retain_recent();
        self.rate.shrink_to_fit();
    }

    fn client(&self, peer: IpAddr, request: &HeaderMap) -> IpAddr {
        // Only the last address is the proxy's own word.
        let forwarded = request.get_all("x-forwarded-for").iter().next_back();
        let forwarded = forwarded
            .filter(|_| self.behind_proxy)
            .and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        match forwarded.unwrap_or(peer).to_canonical() {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

pub fn bearer(request: &HeaderMap) -> Option<&str> {
    let (scheme, token) = request.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
