//! Runs the manual: its `sh` blocks, a page to a folder.
//! Commands that need a server, a host or a process stand in `console` blocks.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use super::*;

const APP: &str = "int parse_line(int n) { return n * n; }\nint main() { return parse_line(0); }\n";
const CALLGRIND: &str = "events: Ir\nfn=main\n1 10\ncfn=parse\ncalls=4 2\n1 90\nfn=parse\n2 90\n";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<String> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension() == Some("md".as_ref()))
        .chain([root().join("README.md")]);
    pages.map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// A block that calls stackglass is run a line at a time, and one that prepares for it whole.
fn commands(page: &str) -> Vec<&str> {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let parts = |block| match str::contains(block, "stackglass ") {
        true => Vec::from_iter(block.lines()),
        false => vec![block],
    };
    blocks.flat_map(parts).collect()
}

/// The files that the pages speak of.
fn readers_folder() -> Folder {
    let folder = Folder::with(&[
        ("app.c", APP),
        ("app.rb", "3.times { }\n"),
        ("callgrind.out.123", CALLGRIND),
    ]);
    symlink(root().join("examples"), folder.path().join("examples")).unwrap();
    for (name, example) in
        [("profile", "before"), ("before", "before"), ("after", "after"), ("shop", "request")]
    {
        let example = root().join(format!("static/examples/{example}.glass"));
        fs::copy(example, folder.path().join(format!("{name}.glass"))).unwrap();
    }
    let mut compiler = Command::new("cc");
    compiler
        .args(["-g", "-finstrument-functions", "app.c", "-o", "app"])
        .current_dir(folder.path());
    assert!(compiler.status().unwrap().success());
    folder
}

fn succeeds(folder: &Folder, line: &str) -> bool {
    // The tests' own binary has no page. `make test` names the release binary, which has.
    let release = std::env::var("STACKGLASS").ok();
    if release.is_none() && line.contains("--format html") {
        return true;
    }
    let binary = release.as_deref().unwrap_or(env!("CARGO_BIN_EXE_stackglass"));
    let binaries = Path::new(binary).parent().unwrap();
    let is_viewer = line.starts_with("stackglass view");
    let line = &format!("{}{line}", if is_viewer { "exec " } else { "" });
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", line]).current_dir(folder.path()).stdin(Stdio::null());
    shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    shell.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY").env_remove("BROWSER");
    if !is_viewer {
        return shell.stdout(Stdio::null()).status().unwrap().success();
    }
    let (mut viewer, mut url) = (shell.stdout(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(viewer.stdout.take().unwrap()).read_line(&mut url).unwrap();
    viewer.kill().and_then(|()| viewer.wait()).unwrap();
    url.starts_with("http://127.0.0.1:")
}

#[test]
fn its_commands_run() {
    let (mut ran, mut failed) = (0, Vec::new());
    for page in pages() {
        let folder = readers_folder();
        for line in commands(&page) {
            ran += 1;
            failed.extend((!succeeds(&folder, line)).then(|| line.to_owned()));
        }
    }
    assert!(failed.is_empty() && ran > 20, "of {ran}, these failed: {failed:#?}");
}
