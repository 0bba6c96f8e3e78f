//! A folder in which to build programs and record them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;
use tempfile::TempDir;

pub const STACKGLASS: &str = env!("CARGO_BIN_EXE_stackglass");

pub struct Rig(TempDir);

impl Rig {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A rig with `./app`, built from C that may use the workloads' `truth.h`.
    pub fn with_program(source: &str) -> Self {
        let rig = Self::new();
        rig.compile("app", source, "");
        rig
    }

    pub fn compile(&self, name: &str, source: &str, flags: &str) {
        let headers =
            "#include \"truth.h\"\n#include <fcntl.h>\n#include <pthread.h>\n#include <signal.h>\n";
        fs::write(self.path(&format!("{name}.c")), format!("{headers}{source}\n")).unwrap();
        self.shell(&format!("gcc -O2 -g -pthread -I\"$SRC\" {name}.c -o {name} {flags}"));
    }

    /// Builds `./refuse_perf` and `./refuse_both`, which run a command without perf events, and also
    /// without ptrace.
    pub fn with_refusers(self) -> Self {
        self.shell("gcc \"$SRC/refuse_perf.c\" -o refuse_perf");
        self.shell("gcc -DREFUSE_PTRACE \"$SRC/refuse_perf.c\" -o refuse_both");
        self
    }

    /// Whether this machine lets a test do what `script` does. If not, it says that the test is skipped.
    pub fn allows(&self, script: &str) -> bool {
        let is_allowed = self.run(script).0 == 0;
        if !is_allowed {
            // The test harness hides what `eprintln!` prints.
            let notice = format!("SKIPPED: this machine refuses `{script}`\n");
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
        }
        is_allowed
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell command, in which `$RECORD` records to `profile.glass`.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path()).env_remove("DEBUGINFOD_URLS");
        command.env("RECORD", format!("{STACKGLASS} record --no-open -o profile.glass"));
        command.env("SRC", Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads/src"));
        command
    }

    /// The status, standard output and standard error of a shell command.
    pub fn run(&self, script: &str) -> (i32, String, String) {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
    }

    /// The standard output of a shell command that has to succeed.
    pub fn shell(&self, script: &str) -> String {
        let (status, output, errors) = self.run(script);
        assert_eq!(status, 0, "{script}: {errors}");
        output
    }

    /// Starts a shell command and waits for its first line. Its input stays open.
    pub fn start(&self, script: &str) -> Child {
        let mut child = self
            .command(script)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        child
    }

    pub fn record(&self, arguments: &str) -> Profile {
        self.shell(&format!("$RECORD {arguments}"));
        self.profile()
    }

    pub fn profile(&self) -> Profile {
        self.read("profile.glass")
    }

    pub fn read(&self, name: &str) -> Profile {
        glass::read(fs::File::open(self.path(name)).unwrap()).unwrap()
    }
}

/// The seconds on the stacks whose frames, joined from the root with `;`, satisfy `is_wanted`.
pub fn seconds_where(profile: &Profile, is_wanted: impl Fn(&str) -> bool) -> f64 {
    let folded = |stack| {
        let frames =
            profile.stacks.frames(stack).map(|at| profile.name(profile.locations[at].function));
        frames.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(";")
    };
    let rows = profile.samples.stack.iter().zip(&profile.samples.costs.columns[0]);
    rows.filter(|&(&stack, _)| is_wanted(&folded(stack))).map(|(_, cost)| cost / 1e9).sum()
}

pub fn seconds_in(profile: &Profile, frames: &str) -> f64 {
    seconds_where(profile, |stack| stack.contains(frames))
}

pub fn warnings(profile: &Profile) -> String {
    profile.meta.warnings.iter().map(|it| format!("{} {}\n", it.text, it.remedy)).collect()
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// The first word of a field of `/proc/PID/status`.
pub fn status(pid: u32, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = text.split(&format!("\n{field}:")).nth(1).unwrap();
    value.split_whitespace().next().unwrap().into()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it did not happen");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Gives a program that [`Rig::start`] started a line, and returns the line that it answers with.
pub fn ask(program: &mut Child) -> String {
    writeln!(program.stdin.as_ref().unwrap()).unwrap();
    let mut line = String::new();
    BufReader::new(program.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim().into()
}
