//! The signs of a proxy, as the host reads them.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::rig::*;

#[test]
fn a_host_without_a_token_takes_no_upload_through_a_proxy_unless_it_is_open() {
    let user = User::new();
    let (closed, open) = (user.serve(&[]), user.serve(&["--open"]));
    for (name, value) in [
        ("x-forwarded-for", "203.0.113.7"),
        ("forwarded", "for=203.0.113.7"),
        ("x-real-ip", "203.0.113.7"),
        ("via", "1.1 proxy"),
        ("host", "profiles.example"),
        ("host", "localhost"),
        ("origin", "https://profiles.example"),
        ("stackglass-addressed-to", "https://profiles.example/"),
    ] {
        // A browser says of an HTTPS page that it is the host's own.
        let post = |host: &Server| host.post(FOLDED).header("sec-fetch-site", "same-origin");
        assert_refused(post(&closed).header(name, value), 403, "--open");
        receipt(post(&open).header(name, value));
    }
    let mut stream = TcpStream::connect(closed.address()).unwrap();
    write!(stream, "POST /api/profiles HTTP/1.0\r\nHost: {}\r\n\r\n", closed.address()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 403"), "{answer}");

    let by_name = closed.address().replace("127.0.0.1", "localhost");
    receipt(
        closed.post(FOLDED).header("origin", format!("http://{by_name}")).header("host", by_name),
    );
}
