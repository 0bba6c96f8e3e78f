//! `stackglass cargo`, on a workspace of two small packages.

use super::*;

const LIBRARY: &str = "/// ```
/// assert_eq!(dice::roll(0), 1);
/// ```
#[inline(never)]
pub fn roll(times: u64) -> u64 {
    let mut state = 1u64;
    while state <= times { state = std::hint::black_box(state) + 1; }
    state
}
#[test]
fn rolls() { roll(50_000_000); }
#[test]
fn fails() { panic!(); }
";
const EXAMPLE: &str = r#"fn main() {
    println!("{:?} {}", std::env::args().skip(1).collect::<Vec<_>>(), cfg!(debug_assertions));
    dice::roll(200_000_000);
    std::process::exit(3);
}
"#;

fn workspace() -> Folder {
    let package = |name| format!("[package]\nname = \"{name}\"\nedition = \"2021\"\n");
    Folder::with(&[
        (
            "Cargo.toml",
            "[workspace]\nmembers = [\"dice\", \"cards\"]\nresolver = \"2\"\n\
             [profile.release]\nstrip = true\n",
        ),
        ("dice/Cargo.toml", &package("dice")),
        ("dice/src/lib.rs", LIBRARY),
        ("dice/examples/throw.rs", EXAMPLE),
        ("cards/Cargo.toml", &package("cards")),
        ("cards/src/lib.rs", "#[test]\nfn shuffles() {}\n"),
    ])
}

/// The status, stdout and stderr. The Cargo that runs this test must not direct the inner one.
fn run(folder: &Folder, args: &str) -> (Option<i32>, String, String) {
    let mut command = folder.command(args);
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_") && name != "CARGO_HOME" || name == "RUSTFLAGS" {
            command.env_remove(&*name);
        }
    }
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn assert_is_about_rolling(folder: &Folder, title: &str) {
    assert!(folder.text("report profile.glass").starts_with(&format!("{title} (")));
    let line = &folder.json("report profile.glass --my-code")["lines"][0];
    assert!(line["file"].as_str().unwrap().ends_with("dice/src/lib.rs"), "{line}");
    assert_eq!(line["line"], 7);
    let threads = folder.json("report profile.glass --by thread")["threads"].to_string();
    assert!(!threads.contains("cargo") && !threads.contains("rustc"), "{threads}");
}

#[test]
fn run_builds_for_release_with_lines_and_records_only_the_program() {
    let folder = workspace();
    let (status, stdout, stderr) = run(&folder, "cargo --label a=b run --example throw -- -r --");
    assert_eq!((status, &*stdout), (Some(3), "[\"-r\", \"--\"] false\n"), "{stderr}");
    assert_is_about_rolling(&folder, "throw");
    assert_eq!(folder.json("report profile.glass")["recording"]["labels"]["a"], "b");

    let (_, _, stderr) = run(&folder, "record -- cargo run --no-such-flag");
    assert!(stderr.contains("`stackglass cargo run`"), "{stderr}");
}

#[test]
fn the_tests_of_a_workspace_make_one_profile() {
    let folder = workspace();
    let (status, stdout, stderr) = run(&folder, "cargo test -- --skip fails");
    assert_eq!(status, Some(0), "{stderr}");
    for test in ["rolls ... ok", "shuffles ... ok", "(line 1) ... ok"] {
        assert!(stdout.contains(test), "{stdout}");
    }
    assert_is_about_rolling(&folder, "dice");

    assert_eq!(run(&folder, "cargo -o failed.glass test --lib fails").0, Some(101));
    assert_eq!(folder.json("report failed.glass")["recording"]["exit_status"], 101);
}

#[test]
fn a_failed_build_keeps_its_status_and_the_earlier_profile() {
    let folder = workspace();
    std::fs::write(folder.path().join("dice/src/lib.rs"), "fn broken(").unwrap();
    std::fs::write(folder.path().join("profile.glass"), "earlier").unwrap();
    for args in ["cargo run --example throw", "cargo bench -p dice"] {
        let (status, _, stderr) = run(&folder, args);
        assert!(status == Some(101) && stderr.contains("unclosed delimiter"), "{args}: {stderr}");
    }
    assert_eq!(std::fs::read(folder.path().join("profile.glass")).unwrap(), b"earlier");
    assert!(folder.error("cargo build").contains("give run, test or bench"));
}
