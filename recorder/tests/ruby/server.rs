//! A Rack app on Puma with PostgreSQL.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::rig::*;

fn puma(rig: &Rig, recorder: &[&str]) -> Command {
    let mut command = rig.command(source("../examples/shop/with-postgres.sh"));
    command.args(recorder).args(["puma", "--silent", "--environment", "production"]);
    command.args(["--threads", "1:1", "--bind", "unix://socket", "--pidfile", "pid"]);
    command.arg(program("checkout.ru"));
    command
}

/// Has `clients` make `each` requests at once, and returns the mean time that the query blocked.
fn load(rig: &Rig, command: &mut Command, clients: u32, each: u32) -> f64 {
    let mut server = Server::start(command);
    let pid = || std::fs::read_to_string(rig.path("pid")).ok()?.trim().parse().ok();
    wait_until("Puma", || {
        assert!(!server.has_ended(), "Puma or PostgreSQL did not start");
        pid().is_some() && rig.path("socket").exists()
    });
    let request = || {
        let mut stream = UnixStream::connect(rig.path("socket")).unwrap();
        stream.write_all(b"GET /checkout?card=1 HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
        reply.rsplit('\n').next().unwrap().parse::<f64>().unwrap()
    };
    let total: f64 = std::thread::scope(|scope| {
        let client = || (0..each).map(|_| request()).sum::<f64>();
        let clients: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    terminate(pid().unwrap());
    server.wait();
    total / f64::from(clients * each)
}

/// Workers, not threads: a thread that waits for the GVL while its query runs is not waiting for
/// the database, and then no figure is known to be the right one.
#[test]
fn a_request_is_split_into_ruby_and_database_time() {
    let rig = Rig::new();
    let recorder =
        [BINARY, "record", "--no-open", "--mode", "wall", "--requests", "-o", "out.glass", "--"];
    let query = load(&rig, puma(&rig, &recorder).env("WEB_CONCURRENCY", "3"), 3, 40);

    let report = rig.report(&["out.glass", "--by", "span"]);
    let span = report.span("GET /checkout");
    assert_eq!(span["count"], 120, "{}", report.span_counts());
    let part = |name: &str| span["split"][name].as_f64().unwrap();
    assert_near("database time", part("database"), query, 0.1);
    let stacks = rig.folded("out.glass");
    let off_core = ["[waiting for", "[blocked]", "[futex]", "[ppoll]"];
    let off_core: f64 = off_core.iter().map(|leaf| stacks.cost(&["Checkout#compute", leaf])).sum();
    assert_near("Ruby time", (stacks.cost(&["Checkout#compute"]) - off_core) / 120.0, 20e6, 0.1);
    assert_near("CPU time", part("cpu"), 20e6, 0.1);
    assert!(stacks.share(".s.PGSQL.5432", "Checkout#charge;PG") > 0.9);
}

#[test]
fn the_middleware_saves_each_request_once() {
    let rig = Rig::new();
    load(&rig, puma(&rig, &[]).env("PROFILES", "profiles/"), 1, 12);
    let files = std::fs::read_dir(rig.path("profiles")).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path().display().to_string()).collect();
    assert!(files.len() >= 2, "{files:?}");
    let mut arguments: Vec<&str> = files.iter().map(String::as_str).collect();
    arguments.extend(["--by", "span"]);
    let report = rig.report(&arguments);
    assert_eq!(report.span_counts(), "GET /checkout ×12");
    assert!(report.total("Checkout#charge") > 12.0 * 0.03e9);
}
