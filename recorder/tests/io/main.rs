//! `record --io`, the tracer, and counted calls, through the real binary.

mod calls;
mod counts;
mod harmless;
mod targets;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use stackglass_analysis::glass;
use stackglass_analysis::model::{IoCall, Profile};

/// A temporary folder to build and run programs in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
        command
    }

    fn shell(&self, script: &str) {
        succeed(self.command("sh").args(["-ec", script]));
    }

    /// Compiles one of `programs/` to `./program`.
    fn build(&self, source: &str, flags: &[&str]) {
        let compiler = if source.ends_with(".cpp") { "g++" } else { "gcc" };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/io/programs").join(source);
        let usual = ["-O2", "-g", "-pthread", "-o", "program"];
        succeed(self.command(compiler).args(usual).arg(source).args(flags));
    }

    fn recorder(&self, flags: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_stackglass"));
        command.args(["record", "-o", "out.glass"]).args(flags);
        command
    }

    fn profile(&self) -> Profile {
        glass::read(File::open(self.path("out.glass")).unwrap()).unwrap()
    }

    fn record(&self, flags: &[&str], program: &[&str]) -> Profile {
        succeed(self.recorder(flags).arg("--").args(program));
        self.profile()
    }
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    output
}

/// The functions that made `call`, innermost first.
fn callers<'a>(profile: &'a Profile, call: &IoCall) -> Vec<&'a str> {
    let frames = profile.stacks.frames(call.stack.unwrap());
    frames.map(|frame| profile.name(profile.locations[frame].function)).collect()
}

fn calls_from<'a>(profile: &'a Profile, function: &str) -> Vec<&'a IoCall> {
    profile.io_calls.iter().filter(|call| callers(profile, call).contains(&function)).collect()
}
