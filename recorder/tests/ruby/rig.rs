use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stackglass");

pub fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn program(name: &str) -> String {
    source(&format!("tests/ruby/programs/{name}"))
}

pub fn ruby() -> String {
    std::env::var("STACKGLASS_TEST_RUBY").unwrap_or_else(|_| "ruby".into())
}

/// Its stdout. It must succeed.
pub fn run(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A folder in which commands run, and in which `out.glass` is the profile.
pub struct Rig(TempDir);

impl Rig {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// It finds the gem and the recorder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).stdin(Stdio::null());
        command.env("RUBYLIB", source("sdk/ruby/lib")).env("STACKGLASS_BIN", BINARY);
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub fn record(&self, flags: &[&str], program: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command
            .args(["record", "--no-open", "-o", "out.glass"])
            .args(flags)
            .arg("--")
            .args(program);
        command
    }

    pub fn report(&self, arguments: &[&str]) -> Report {
        let json = run(self.command(BINARY).args(["report", "--json"]).args(arguments));
        Report(serde_json::from_str(&json).unwrap())
    }

    pub fn folded(&self, file: &str) -> Folded {
        run(self.command(BINARY).args(["export", file, "--format", "folded", "-o", "out.folded"]));
        Folded(std::fs::read_to_string(self.path("out.folded")).unwrap())
    }
}

#[derive(Debug)]
pub struct Report(pub Value);

impl Report {
    fn find(&self, list: &str, name: &str) -> Option<&Value> {
        self.0[list].as_array().unwrap().iter().find(|row| row["name"] == name)
    }

    pub fn function(&self, name: &str) -> &Value {
        self.find("functions", name).unwrap_or_else(|| panic!("no {name} in {}", self.0))
    }

    pub fn total(&self, name: &str) -> f64 {
        self.find("functions", name).map_or(0.0, |row| row["total"].as_f64().unwrap())
    }

    pub fn span(&self, name: &str) -> &Value {
        self.find("spans", name).unwrap_or_else(|| panic!("no {name} in {}", self.0))
    }

    /// Like `GET /a ×2, GET /b ×1`.
    pub fn span_counts(&self) -> String {
        let show = |span: &Value| format!("{} ×{}", span["name"].as_str().unwrap(), span["count"]);
        let mut spans: Vec<_> = self.0["spans"].as_array().unwrap().iter().map(show).collect();
        spans.sort();
        spans.join(", ")
    }

    pub fn warnings(&self) -> String {
        self.0["warnings"].to_string()
    }
}

pub struct Folded(pub String);

impl Folded {
    /// The cost of the stacks that have each of `parts`.
    pub fn cost(&self, parts: &[&str]) -> f64 {
        let lines = self.0.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    /// The share of the stacks with `outer` that also have `inner`.
    pub fn share(&self, outer: &str, inner: &str) -> f64 {
        assert!(self.cost(&[outer]) > 0.0, "no {outer} in\n{}", self.0);
        self.cost(&[outer, inner]) / self.cost(&[outer])
    }
}

#[track_caller]
pub fn assert_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    let is_near = (found - expected).abs() <= expected * tolerance;
    assert!(is_near, "{what} is {found}, not within {tolerance} of {expected}");
}

/// A server in a process group of its own, which is killed if the test fails.
pub struct Server(Option<Child>);

impl Server {
    pub fn start(command: &mut Command) -> Self {
        use std::os::unix::process::CommandExt;
        Self(Some(command.process_group(0).stdout(Stdio::piped()).spawn().unwrap()))
    }

    /// The first line that it prints.
    pub fn greeting(&mut self) -> String {
        let mut line = String::new();
        let stdout = self.0.as_mut().unwrap().stdout.as_mut().unwrap();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        line
    }

    #[allow(dead_code, reason = "the tests of services use it")]
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) {
        self.0.take().unwrap().wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            terminate(-(child.id() as i32));
            child.wait().unwrap();
        }
    }
}

pub fn terminate(pid: i32) {
    _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), nix::sys::signal::SIGTERM);
}
