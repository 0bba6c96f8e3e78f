//! `record --requests` on servers that know nothing of it.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::rig::*;

fn ask(port: u16, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

fn reply(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn each_request_to_a_threaded_server_appears_once() {
    let rig = Rig::new();
    std::fs::write(rig.path("small"), "GET /in-a-file HTTP/1.1\r\n\r\n").unwrap();
    std::fs::write(rig.path("large"), "x".repeat(1 << 20)).unwrap();
    let script = "echo $$ >pid; exec python3 -u -m http.server --bind 127.0.0.1 0 2>log";
    let mut server = Server::start(&mut rig.record(&["--requests"], &["sh", "-c", script]));
    let greeting = server.greeting();
    let port =
        greeting.split(' ').skip_while(|&word| word != "port").nth(1).unwrap().parse().unwrap();

    let requests = [
        ("GET /small?key=hunter2 HTTP/1.1\r\nCookie: hunter2\r\n\r\n", "200"),
        ("GET /large HTTP/1.0\r\n\r\n", "200"),
        ("HEAD /large HTTP/1.1\r\n\r\n", "200"),
        ("GET /missing HTTP/1.1\r\n\r\n", "404"),
        ("POST /form HTTP/1.1\r\nContent-Length: 7\r\n\r\nhunter2", "501"),
    ];
    std::thread::scope(|scope| {
        for (request, status) in requests {
            scope.spawn(move || {
                (0..20).for_each(|_| assert_eq!(&reply(ask(port, request))[9..12], status))
            });
        }
    });
    terminate(std::fs::read_to_string(rig.path("pid")).unwrap().trim().parse().unwrap());
    server.wait();

    let report = rig.report(&["out.glass", "--by", "span"]);
    let expected =
        "GET /large ×20, GET /missing ×20, GET /small ×20, HEAD /large ×20, POST /form ×20";
    assert_eq!(report.span_counts(), expected);
    assert!(!report.warnings().contains("left out"), "{}", report.warnings());
    let file = std::fs::File::open(rig.path("out.glass")).unwrap();
    assert!(!format!("{:?}", stackglass_analysis::glass::read(file).unwrap()).contains("hunter2"));
}

#[test]
fn requests_that_interleave_are_listed_and_not_attributed() {
    let script = r#"
        listener = TCPServer.new('127.0.0.1', 0)
        puts listener.addr[1]
        $stdout.flush
        [2, 1].each do |at_once|
          clients = Array.new(at_once) { listener.accept.tap { |client| client.gets("\r\n\r\n") } }
          clients.reverse_each { |client| client.write("HTTP/1.1 200 OK\r\n\r\nhi") && client.close }
        end
    "#;
    let rig = Rig::new();
    let mut server =
        Server::start(&mut rig.record(&["--requests"], &[&ruby(), "-rsocket", "-e", script]));
    let port = server.greeting().trim().parse().unwrap();
    let together = [ask(port, "GET /a HTTP/1.1\r\n\r\n"), ask(port, "GET /b HTTP/1.1\r\n\r\n")];
    assert!(together.map(reply).iter().all(|reply| reply.ends_with("hi")));
    reply(ask(port, "GET /alone HTTP/1.1\r\n\r\n"));
    server.wait();

    let report = rig.report(&["out.glass", "--by", "span"]);
    assert_eq!(report.span_counts(), "GET /a ×1, GET /alone ×1, GET /b ×1");
    assert!(report.span("GET /a")["split"]["cpu"].is_null());
    assert!(report.span("GET /alone")["split"]["cpu"].is_number());
    assert!(report.warnings().contains("had others too: 2 of 3."), "{}", report.warnings());
}

#[test]
fn seeing_no_request_is_said() {
    let rig = Rig::new();
    run(&mut rig.record(&["--requests"], &[&ruby(), "-e", "1"]));
    assert!(rig.report(&["out.glass"]).warnings().contains("No plain HTTP/1 request"));
}
