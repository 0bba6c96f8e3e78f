//! Records a web server from `programs`, and sends it requests.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::rig::*;

/// Debian's, which has the packages that `scripts/setup` installs.
pub const PYTHON: &str = "/usr/bin/python3";

pub fn app(name: &str) -> String {
    source(&format!("tests/services/programs/{name}"))
}

pub fn node() -> String {
    std::env::var("STACKGLASS_TEST_NODE").unwrap_or_else(|_| "node".into())
}

/// A recorded server whose first line is its process id and its port.
pub struct WebServer {
    server: Server,
    pid: i32,
    port: u16,
}

impl WebServer {
    pub fn start(command: &mut Command) -> Self {
        let mut server = Server::start(command);
        let greeting = server.greeting();
        let (pid, port) = greeting.trim().split_once(' ').expect("the server did not start");
        Self { server, pid: pid.parse().unwrap(), port: port.parse().unwrap() }
    }

    pub fn connect(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap()
    }

    /// Sends the requests in one write, on a connection that ends after the last.
    pub fn send(&self, paths: &[&str]) -> TcpStream {
        let mut stream = self.connect();
        let heads = paths.iter().map(|path| format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n"));
        let all = heads.collect::<Vec<_>>().join("\r\n") + "Connection: close\r\n\r\n";
        stream.write_all(all.as_bytes()).unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> String {
        body(self.send(&[path]))
    }

    pub fn stop(self) {
        terminate(self.pid);
        self.server.wait();
    }

    /// For a server that would wait for a request to finish.
    pub fn kill(self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.pid), nix::sys::signal::SIGKILL)
            .unwrap();
        self.server.wait();
    }
}

/// That of the last reply.
pub fn body(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply[8..].starts_with(" 200"), "{reply}");
    reply.rsplit("\r\n\r\n").next().unwrap().into()
}

pub fn queries(rig: &Rig, flags: &[&str]) -> Vec<Value> {
    let report = rig.report(&[&["out.glass", "--by", "query"], flags].concat());
    report.0["queries"].as_array().unwrap().clone()
}

/// Like `2× SELECT a, 1× SELECT b`, in order of text.
pub fn query_counts(rig: &Rig, span: &str) -> String {
    let mut rows = queries(rig, &["--span", span]);
    rows.sort_by_key(|row| row["text"].to_string());
    let show = |row: &Value| format!("{}× {}", row["count"], row["text"].as_str().unwrap());
    rows.iter().map(show).collect::<Vec<_>>().join(", ")
}
