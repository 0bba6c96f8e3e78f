//! No slow request is missing.

use std::io::Write;

use crate::rig::*;
use crate::web::*;

#[test]
fn puma_lists_the_requests_that_waited_for_its_thread_and_the_one_that_hangs() {
    let rig = Rig::new();
    let mut command =
        rig.record(&["--mode", "wall", "--requests"], &["/usr/bin/ruby", &app("one_thread.rb")]);
    let server = WebServer::start(&mut command);
    // With no request yet, the connection goes to Puma's reactor, which later reads it.
    let mut waiting = server.connect();
    server.get("/quick");
    let busy = server.send(&["/until-told"]);
    wait_until("the request", || rig.path("until-told").exists());
    waiting.write_all(b"GET /waited HTTP/1.0\r\n\r\n").unwrap();
    std::fs::write(rig.path("told"), "").unwrap();
    _ = [busy, waiting].map(body);
    body(server.send(&["/first", "/second"]));
    let _open = server.send(&["/forever"]);
    wait_until("the request", || rig.path("forever").exists());
    server.kill();

    let report = rig.report(&["out.glass", "--by", "span"]);
    let expected = "GET /first ×1, GET /forever (unfinished) ×1, GET /quick ×1, GET /second ×1, \
                    GET /until-told ×1, GET /waited ×1";
    assert_eq!(report.span_counts(), expected);
    for name in ["GET /waited", "GET /second"] {
        assert!(report.span(name)["split"]["cpu"].is_number(), "{}", report.span(name));
    }
    let during = rig.report(&["out.glass", "--span", "GET /waited"]);
    assert!(during.total("Object#wait_until_told") < 50e6);
}

#[test]
fn a_child_that_closes_an_inherited_connection_does_not_end_its_request() {
    let script = "import os, socket, time
listener = socket.create_server(('127.0.0.1', 0))
print(os.getpid(), listener.getsockname()[1], flush=True)
client, _ = listener.accept()
client.recv(1000)
if not os.fork():
    client.close()
    os._exit(0)
os.wait()
time.sleep(0.2)
client.send(b'HTTP/1.1 200 OK\\r\\n\\r\\n')
client.close()
time.sleep(60)";
    let rig = Rig::new();
    let server = WebServer::start(&mut rig.record(&["--requests"], &[PYTHON, "-c", script]));
    server.get("/forks");
    server.stop();
    let report = rig.report(&["out.glass", "--by", "span"]);
    assert_eq!(report.span_counts(), "GET /forks ×1");
    assert!(report.span("GET /forks")["min"].as_f64().unwrap() >= 0.2e9);
}

#[test]
fn a_request_that_is_closed_without_a_reply_is_marked() {
    let script = "import socket
listener = socket.create_server(('127.0.0.1', 0))
for path, reply in [(b'/served', b'HTTP/1.1 204 OK\\r\\n\\r\\n'), (b'/dropped', b'')]:
    client = socket.create_connection(listener.getsockname())
    client.send(b'GET ' + path + b' HTTP/1.1\\r\\n\\r\\n')
    with listener.accept()[0] as connection:
        connection.recv(1000)
        connection.send(reply)";
    let rig = Rig::new();
    run(&mut rig.record(&["--requests"], &[PYTHON, "-c", script]));
    let report = rig.report(&["out.glass", "--by", "span"]);
    assert_eq!(report.span_counts(), "GET /dropped (no reply) ×1, GET /served ×1");
}
