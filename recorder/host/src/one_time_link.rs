//! Links that lead a browser to the viewer once. Every user can read a browser's arguments, so
//! they must not hold the viewer's secret. A private file would do as well, but a browser that is
//! confined by Snap or Flatpak cannot open one.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::get;
use subtle::ConstantTimeEq;

use super::protocol;
use super::refusal::Refusal;
use crate::files;

/// The first segment of these links' paths.
pub const SEGMENT: &str = "open";

pub struct OneTimeLink(String);

impl OneTimeLink {
    pub fn url(&self) -> &str {
        &self.0
    }
}

#[derive(Clone)]
pub struct OneTimeLinks {
    server: SocketAddr,
    /// The key of each link that has not been used, and where it leads.
    unused: Arc<Mutex<Vec<(String, String)>>>,
}

impl OneTimeLinks {
    pub fn new(server: SocketAddr) -> Self {
        Self { server, unused: Arc::default() }
    }

    pub fn to(&self, target: String) -> OneTimeLink {
        let key = protocol::secret();
        let url = format!("http://{}/{SEGMENT}/{key}", self.server);
        self.unused.lock().unwrap_or_else(PoisonError::into_inner).push((key, target));
        OneTimeLink(url)
    }

    pub fn routes(&self) -> Router {
        Router::new().route(&format!("/{SEGMENT}/{{key}}"), get(follow)).with_state(self.clone())
    }
}

async fn follow(
    State(links): State<OneTimeLinks>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Path(key): Path<String>,
) -> Result<Redirect, Refusal> {
    // Another user's program can be quicker than a browser that is only starting.
    let caller = files::sudo_caller().map_or(0, |(user, _)| user);
    let trusted = [0, nix::unistd::geteuid().as_raw(), caller];
    let is_stranger = user_of(peer, links.server).is_some_and(|user| !trusted.contains(&user));
    let mut unused = links.unused.lock().unwrap_or_else(PoisonError::into_inner);
    match unused.iter().position(|(own, _)| own.as_bytes().ct_eq(key.as_bytes()).into()) {
        Some(position) if !is_stranger => Ok(Redirect::to(&unused.swap_remove(position).1)),
        _ => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "This link works once, for the user who ran stackglass. Open the URL that it printed.",
        )),
    }
}

/// Who owns the socket at the other end of a loopback connection, as proc_net(5) tells. The socket
/// of a Windows browser under WSL is not listed.
fn user_of(peer: SocketAddr, server: SocketAddr) -> Option<u32> {
    let [from, to] = [peer, server].map(|address| {
        let SocketAddr::V4(address) = address else { return String::new() };
        format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
    });
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        std::fs::read_to_string(table).ok()?.lines().find_map(|line| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let [_, local, remote, _, _, _, _, user, ..] = fields[..] else { return None };
            (local.ends_with(&from) && remote.ends_with(&to)).then(|| user.parse().ok())?
        })
    })
}
