//! Profiles that the real tools write, held against what those tools say about them.

mod exact;
mod tools;

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const STACKGLASS: &str = env!("CARGO_BIN_EXE_stackglass");

/// A folder with `program.c` built as `./program`.
struct Folder(TempDir);

impl Folder {
    fn with_program(flags: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::write(folder.path("program.c"), include_str!("program.c")).unwrap();
        folder
            .run("cc", &[&["-g", "-O1", "-pthread", "program.c", "-o", "program"], flags].concat());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.0.path());
        command
    }

    fn run(&self, program: &str, args: &[&str]) -> String {
        succeed(&mut self.command(program, args))
    }

    fn report(&self, args: &[&str]) -> Report {
        Report(
            serde_json::from_str(&self.run(STACKGLASS, &[&["report", "--json"], args].concat()))
                .unwrap(),
        )
    }

    /// The first figure that `callgrind_annotate` gives a function of the program.
    fn annotated(&self, file: &str, inclusive: &str, function: &str) -> f64 {
        let options = ["--threshold=100", "--auto=no", &format!("--inclusive={inclusive}"), file];
        let (table, name) =
            (self.run("callgrind_annotate", &options), format!("program.c:{function} "));
        let row = table.lines().find(|row| format!("{row} ").contains(&name)).expect(&table);
        row.split_whitespace().next().unwrap().replace(',', "").parse().unwrap()
    }

    /// The self cost and the calls that `callgrind_annotate` gives all the levels of a function.
    fn annotated_levels(&self, file: &str, function: &str) -> [f64; 2] {
        let mut annotate = Command::new("callgrind_annotate");
        annotate.args(["--threshold=100", "--auto=no", "--tree=caller"]).arg(self.path(file));
        // Beside the source it spells a callee's path in two ways, and takes them for two functions.
        let table = succeed(annotate.current_dir("/usr"));
        let number = |text: &str| text.trim().replace(',', "").parse::<f64>().unwrap();
        let names = [" ", "'2 "].map(|level| format!("program.c:{function}{level}"));
        let [mut own, mut calls] = [0.0; 2];
        // A paragraph has a row for each caller, with `(3x)` in it, and then the function's own.
        for paragraph in table.split("\n\n") {
            let Some((callers, row)) = paragraph.rsplit_once('\n') else { continue };
            if names.iter().any(|name| row.contains(name)) {
                own += number(row.split('(').next().unwrap());
                let counts =
                    callers.lines().filter_map(|row| row.split_once("x) ")?.0.rsplit_once('('));
                calls += counts.map(|(_, count)| number(count)).sum::<f64>();
            }
        }
        [own, calls]
    }
}

fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}

struct Report(Value);

impl Report {
    /// A function's `self`, `total` or `calls`; 0 if it is not listed.
    fn figure(&self, function: &str, figure: &str) -> f64 {
        let mut rows = self.0["functions"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == function).and_then(|row| row[figure].as_f64()).unwrap_or(0.0)
    }
}
