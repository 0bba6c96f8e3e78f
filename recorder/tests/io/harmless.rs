//! A traced program behaves as it does alone, whatever becomes of the recorder.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

#[test]
fn ignored_signals_cut_nothing_short() {
    let folder = Folder::new();
    folder.build("disturbed.c", &[]);
    let profile = folder.record(&["--io"], &["./program"]);
    let sizes: Vec<u64> = calls_from(&profile, "send_whole").iter().map(|it| it.bytes).collect();
    assert_eq!(sizes, [4 << 20; 5]);

    folder.build("disturbed.c", &["-static"]);
    folder.record(&["--io"], &["./program"]);
    folder.record(&["--sampler", "signal"], &["./program"]);
}

/// The two ends of `echo.c`.
struct Echo {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Echo {
    fn start(command: &mut Command) -> (Child, Self) {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        (child, Self { input, output: BufReader::new(output) })
    }

    fn ask(&mut self) -> u32 {
        self.input.write_all(b"?").unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().parse().expect("the program has stopped answering")
    }
}

fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim().into())
}

fn tracer_of(pid: u32) -> u32 {
    status_field(pid, "TracerPid:").unwrap().parse().unwrap()
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn has_ended(pid: u32) -> bool {
    status_field(pid, "State:").is_none_or(|state| state.starts_with('Z'))
}

fn send(signal: Signal, pid: u32) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[test]
fn the_program_outlives_a_killed_recorder() {
    for (flags, linking) in [
        (&["--io"][..], &[][..]),
        (&["--io"], &["-static"]),
        (&["--sampler", "signal"], &["-static"]),
    ] {
        let folder = Folder::new();
        folder.build("echo.c", linking);
        let (mut recorder, mut echo) =
            Echo::start(folder.recorder(flags).args(["--", "./program"]));
        let tracer = tracer_of(echo.ask());
        assert_ne!(tracer, 0);
        echo.input.write_all(b"?").unwrap();
        recorder.kill().unwrap();
        recorder.wait().unwrap();
        for _ in 0..5 {
            echo.ask();
        }
        drop(echo);
        wait_until("the tracer ends", || has_ended(tracer));
    }
}

#[test]
fn a_daemon_outlives_the_recording() {
    let folder = Folder::new();
    folder.build("echo.c", &[]);
    let (mut recorder, mut echo) =
        Echo::start(folder.recorder(&["--io"]).args(["--", "./program", "daemon"]));
    let daemon = echo.ask();
    assert!(recorder.wait().unwrap().success());
    assert_eq!([echo.ask(), echo.ask()], [daemon; 2]);
    let tracer = tracer_of(daemon);
    drop(echo);
    wait_until("the tracer ends", || has_ended(tracer));
}

#[test]
fn a_running_process_is_traced_and_let_go() {
    let folder = Folder::new();
    folder.build("echo.c", &[]);
    let (mut program, mut echo) = Echo::start(&mut folder.command("./program"));
    let pid = echo.ask();
    let mut command = folder.recorder(&["--io", "--pid", &pid.to_string()]);
    let mut recorder = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until("the tracer attaches", || tracer_of(pid) != 0);
    let caught =
        || u64::from_str_radix(&status_field(recorder.id(), "SigCgt:").unwrap(), 16).unwrap();
    wait_until("the recorder listens for SIGINT", || caught() >> (libc::SIGINT - 1) & 1 == 1);
    // The first answer may begin before the tracer has stopped the thread.
    for _ in 0..4 {
        echo.ask();
    }
    send(Signal::SIGINT, recorder.id());
    recorder.wait().unwrap();
    wait_until("the tracer lets go", || tracer_of(pid) == 0);
    echo.ask();
    drop(echo);
    assert!(program.wait().unwrap().success());

    let profile = folder.profile();
    let is_open = |call: &&IoCall| &profile.strings[call.call] == "openat";
    assert!(calls_from(&profile, "answer").into_iter().filter(is_open).count() >= 1);
    assert!(
        profile.samples.stack.iter().any(|&stack| profile.name(profile.leaf(stack)) == "answer")
    );
}

#[test]
fn a_stopped_program_stays_stopped() {
    let folder = Folder::new();
    folder.build("echo.c", &["-static"]);
    let (mut recorder, mut echo) =
        Echo::start(folder.recorder(&["--io"]).args(["--", "./program"]));
    let pid = echo.ask();
    send(Signal::SIGSTOP, pid);
    wait_until("it stops", || status_field(pid, "State:").unwrap().starts_with(['t', 'T']));
    echo.input.write_all(b"?").unwrap();
    let mut output = [nix::poll::PollFd::new(
        std::os::fd::AsFd::as_fd(echo.output.get_ref()),
        nix::poll::PollFlags::POLLIN,
    )];
    assert_eq!(nix::poll::poll(&mut output, 300_u16), Ok(0));
    send(Signal::SIGCONT, pid);
    assert_eq!([echo.ask(), echo.ask()], [pid; 2]);
    drop(echo.input);
    assert!(recorder.wait().unwrap().success());
}
