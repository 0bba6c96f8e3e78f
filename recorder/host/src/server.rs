//! The accept loop and the headers that the viewer and the host have in common.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::HeaderValue;
use axum::response::Response;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const MAX_CONNECTIONS: usize = 4096;
/// The most that one connection buffers, and so the limit on a request's headers.
const MAX_BUFFER: usize = 64 << 10;
/// How long a connection may be idle between requests. A load balancer that reuses one just as it
/// closes answers with an error, so this is longer than they keep them: Google's for 600 s.
const KEEP_ALIVE: Duration = Duration::from_secs(620);
/// How long what a refused client is still sending is read and dropped.
const LINGER: Duration = Duration::from_secs(5);
/// How long requests under way may take once the server has been told to stop.
const GRACE: Duration = Duration::from_secs(30);

/// On every response that does not set its own. The policy makes anything but the page inert.
const DEFAULT_HEADERS: [(&str, &str); 8] = [
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    // With the one above, it lets the page share memory with its worker.
    ("cross-origin-embedder-policy", "require-corp"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-robots-tag", "noindex"),
    ("cache-control", "no-store"),
];

/// Serves until `stop` resolves, then lets the requests under way finish. A client that sends no
/// first request, or takes none of its answer, for as long as `patience` is dropped.
pub async fn run(
    listener: TcpListener,
    routes: Router,
    patience: Duration,
    stop: impl Future<Output = ()>,
) {
    let routes = routes.layer(axum::middleware::map_response(add_default_headers));
    let routes = routes.with_state(());
    // Every connection holds a receiver, so the channel also counts them.
    let stopping = watch::Sender::new(());
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, peer)) if stopping.receiver_count() < MAX_CONNECTIONS => {
                tokio::spawn(converse(
                    stream,
                    peer,
                    routes.clone(),
                    patience,
                    stopping.subscribe(),
                ));
            }
            Ok((_, peer)) => tracing::warn!(%peer, "too many connections"),
            Err(error) => {
                // Most likely out of descriptors, which closing connections will cure.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    tracing::info!("stopping");
    stopping.send_replace(());
    let _ = timeout(GRACE, stopping.closed()).await;
}

/// Resolves on SIGINT or SIGTERM, counting from this call.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn converse(
    mut stream: TcpStream,
    peer: SocketAddr,
    routes: Router,
    patience: Duration,
    mut stopping: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    limit_unread_time(&stream, patience);
    let routes = TowerToHyperService::new(routes);
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|mut request: Request<_>| {
        has_asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(ConnectInfo(peer));
        routes.call(request)
    });
    let stays_silent = async {
        sleep(patience).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(KEEP_ALIVE.max(patience))
                .max_buf_size(MAX_BUFFER)
                .serve_connection(TokioIo::new(&mut stream), service)
        );
        tokio::select! {
            _ = &mut connection => {}
            () = stays_silent => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
                return;
            }
        }
    }
    // Closing with unread bytes resets the connection, and the client would never see why it was
    // refused (RFC 9112, 9.6).
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// Has the kernel close the connection once the client has taken nothing for this long.
fn limit_unread_time(stream: &TcpStream, limit: Duration) {
    let milliseconds = libc::c_int::try_from(limit.as_millis()).unwrap_or(libc::c_int::MAX);
    let (value, size) = ((&raw const milliseconds).cast(), size_of_val(&milliseconds) as _);
    // SAFETY: the descriptor is open, and `value` points at an integer of `size` bytes.
    unsafe {
        libc::setsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_USER_TIMEOUT, value, size)
    };
}

async fn add_default_headers(mut response: Response) -> Response {
    for (name, value) in DEFAULT_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
