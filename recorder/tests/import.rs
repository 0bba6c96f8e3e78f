//! Other tools' files, through the binary: real files of each tool, and `perf.data`.

use std::path::Path;
use std::process::{Command, Output};

const STACKGLASS: &str = env!("CARGO_BIN_EXE_stackglass");
const PID: u64 = 77 << 32 | 77;

/// profiles/make.py made these files with the real tools, and took the figures from them.
#[test]
fn real_files_have_the_figures_that_their_tools_give() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/profiles/files");
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("profiles/expected.json")).unwrap();
    assert!(cases.len() >= 10);
    for case in cases {
        let files = case["files"].as_array().unwrap().iter().map(|file| file.as_str().unwrap());
        let flags = ["report", "--json", "--metric", case["metric"].as_str().unwrap()];
        let output =
            Command::new(STACKGLASS).args(flags).args(files).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{case}: {}", String::from_utf8_lossy(&output.stderr));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        // The tools print times to the microsecond, and round each of their parts.
        let tolerance = if report["unit"] == "nanoseconds" { 5000.0 } else { 0.0 };
        let check = |found: f64, expected: &serde_json::Value| {
            assert!(
                (found - expected.as_f64().unwrap()).abs() <= tolerance,
                "{case}: found {found}"
            );
        };
        check(report["total"].as_f64().unwrap(), &case["total"]);
        for (name, own) in case["self"].as_object().unwrap() {
            let row =
                report["functions"].as_array().unwrap().iter().find(|row| row["name"] == **name);
            check(
                row.unwrap_or_else(|| panic!("{case}: no {name}"))["self"].as_f64().unwrap(),
                own,
            );
        }
    }
}

#[test]
#[ignore = "needs the reference corpus, which is not in this repository: set CORPUS to its folder"]
fn the_reference_corpus_passes() {
    let grader = Path::new(&std::env::var("CORPUS").expect("CORPUS is not set")).join("check.py");
    let graded = Command::new("python3").arg(grader).args(["--bin", STACKGLASS]).output().unwrap();
    assert!(
        graded.status.success(),
        "{}",
        String::from_utf8_lossy(&[graded.stdout, graded.stderr].concat())
    );
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u64, flags: u64, fields: &[u64], text: &str) -> Vec<u8> {
    let mut body = words(fields);
    if !text.is_empty() {
        body.extend(text.bytes());
        body.resize((body.len() + 1).next_multiple_of(8), 0);
    }
    [words(&[kind | flags << 32 | (body.len() as u64 + 8) << 48]), body].concat()
}

/// A recording of a program that is built in `folder`, whose `main` calls `inner`.
fn recording(folder: &Path) -> Vec<u8> {
    let source = "#include <stdio.h>\n\
        void inner(void) { printf(\"%lu %lu\", (long)inner, (long)__builtin_return_address(0)); }\n\
        int main(void) { inner(); return 0; }\n";
    std::fs::write(folder.join("app.c"), source).unwrap();
    let built = Command::new("cc")
        .args(["-g", "-O0", "-no-pie", "app.c", "-o", "app"])
        .current_dir(folder)
        .status();
    assert!(built.unwrap().success());
    let program = folder.join("app");
    let printed = String::from_utf8(Command::new(&program).output().unwrap().stdout).unwrap();
    let addresses: Vec<u64> = printed.split(' ').map(|address| address.parse().unwrap()).collect();
    let (inner, in_main, page) = (addresses[0], addresses[1], addresses[0] & !0xfff);
    let user = -512i64 as u64;
    let data = [
        record(3, 2, &[PID], "app"),
        record(1, 2, &[PID, page, 0x1000, page - 0x40_0000], program.to_str().unwrap()),
        record(9, 2, &[inner, PID, 5000, 700, 3, user, inner, in_main], ""),
        record(2, 0, &[0, 4], ""),
        record(9, 2, &[in_main, PID, 6000, 300, 2, user, in_main], ""),
    ]
    .concat();
    // The software clock, whose samples have an address, a thread, a time, a period and a chain.
    let attributes = [words(&[1 | 64 << 32, 0, 1000, 0x127]), vec![0; 32 + 16]].concat();
    let header = words(&[104, 80, 104, 80, 184, data.len() as u64, 0, 0, 0, 0, 0, 0]);
    [b"PERFILE2".into(), header, attributes, data].concat()
}

fn run(folder: &Path, bytes: &[u8], args: &str) -> Output {
    std::fs::write(folder.join("perf.data"), bytes).unwrap();
    Command::new(STACKGLASS).args(args.split(' ')).current_dir(folder).output().unwrap()
}

fn report(folder: &Path, bytes: &[u8], flags: &str) -> serde_json::Value {
    let output = run(folder, bytes, &format!("report perf.data --json{flags}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn rows(report: &serde_json::Value) -> Vec<String> {
    let rows = report["functions"].as_array().unwrap().iter();
    rows.map(|row| format!("{} {} {}", row["name"].as_str().unwrap(), row["self"], row["total"]))
        .collect()
}

#[test]
fn perf_data_is_named_and_weighed() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, bytes) = (folder.path(), recording(folder.path()));
    let whole = report(folder, &bytes, "");
    assert_eq!(rows(&whole), ["inner 700 700", "main 300 1000"]);
    assert_eq!((&whole["metric"], &whole["lost"]), (&"cpu-clock".into(), &4.into()));

    std::fs::create_dir(folder.join("moved")).unwrap();
    std::fs::rename(folder.join("app"), folder.join("moved/app")).unwrap();
    assert!(report(folder, &bytes, "")["warnings"].to_string().contains("want of the build"));
    assert_eq!(rows(&report(folder, &bytes, " --binary moved/app")), rows(&whole));
}

#[test]
fn perf_data_that_was_killed_opens_as_far_as_it_goes() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = recording(folder.path());
    bytes[48..56].fill(0);
    let cut = report(folder.path(), &bytes[..bytes.len() - 9], "");
    assert_eq!(rows(&cut), ["inner 700 700", "main 0 700"]);
    assert!(cut["warnings"].to_string().contains("cut off"));
}

#[test]
fn perf_data_may_be_compressed() {
    const DATA: usize = 184;
    let folder = tempfile::tempdir().unwrap();
    let plain = recording(folder.path());
    // A Zstandard frame that is never ended, with one block that holds the records as they are.
    let block = (((plain.len() - DATA) as u32) << 3).to_le_bytes();
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x50][..], &block[..3], &plain[DATA..]].concat();
    let (first, second) = frame.split_at(64);
    let mut padded = [&words(&[second.len() as u64])[..], second].concat();
    padded.resize(padded.len().next_multiple_of(8), 0);
    let mut bytes = plain[..DATA].to_vec();
    for (kind, body) in [(81, first), (83, &padded[..])] {
        bytes.extend(words(&[kind | (body.len() as u64 + 8) << 48]).iter().chain(body));
    }
    let size = words(&[(bytes.len() - DATA) as u64]);
    bytes[48..56].copy_from_slice(&size);
    assert_eq!(rows(&report(folder.path(), &bytes, "")), ["inner 700 700", "main 300 1000"]);
}

#[test]
fn the_kernel_is_named_when_perf_describes_it_with_a_build_id() {
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let address = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}")))?;
        u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
    };
    let (Some(text), Some(schedule)) = (address("_stext"), address("schedule")) else {
        return eprintln!("skipped: the kernel's addresses are hidden");
    };
    let folder = tempfile::tempdir().unwrap();
    let (kernel, with_build_id) = (1, 1 << 14);
    let mapping = [u32::MAX.into(), text, 1 << 26, text, 0, 0, 0, 0];
    let mut bytes = recording(folder.path())[..184].to_vec();
    bytes.extend(record(10, kernel | with_build_id, &mapping, "[kernel.kallsyms]_stext"));
    bytes.extend(record(9, kernel, &[schedule + 4, PID, 5000, 700, 0], ""));
    let size = words(&[bytes.len() as u64 - 184]);
    bytes[48..56].copy_from_slice(&size);
    assert_eq!(rows(&report(folder.path(), &bytes, "")), ["schedule 700 700"]);
}

#[test]
fn no_word_of_perf_data_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = recording(folder.path());
    for at in (8..bytes.len()).step_by(8) {
        let mut damaged = bytes.clone();
        damaged[at..at + 8].fill(0xff);
        let output = run(folder.path(), &damaged, "report perf.data");
        assert!(
            matches!(output.status.code(), Some(0 | 1)),
            "byte {at}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
