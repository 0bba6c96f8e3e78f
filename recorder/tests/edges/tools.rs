use super::{Folder, STACKGLASS, succeed};

/// The words of the row of a tool's table that ends with `function`.
fn row<'a>(table: &'a str, function: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.last() == Some(&function)).expect(table)
}

#[test]
fn gprof_agrees() {
    let folder = Folder::with_program(&["-pg"]);
    folder.run("./program", &["burn"]);
    let flat = folder.run("gprof", &["-b", "-p", "program", "gmon.out"]);
    let report = folder.report(&["gmon.out", "--binary", "program"]);
    let [seconds, calls] = [2, 3].map(|column| row(&flat, "spin")[column].parse::<f64>().unwrap());
    assert!(
        (report.figure("spin", "self") / 1e9 - seconds).abs() <= 0.011 + seconds / 50.0,
        "{flat}"
    );
    assert_eq!(["spin", "even", "odd"].map(|name| report.figure(name, "calls")), [calls, 6.0, 5.0]);
    assert!(report.figure("main", "total") >= report.figure("spin", "self") * 0.999);

    let alone = folder.command(STACKGLASS, &["report", "gmon.out"]).output().unwrap();
    assert!(String::from_utf8_lossy(&alone.stderr).contains("--binary"));
}

#[test]
fn google_pprof_agrees_and_a_renamed_binary_names_the_profile() {
    let folder = Folder::with_program(&["-Wl,--no-as-needed", "-l:libprofiler.so.0"]);
    succeed(folder.command("./program", &["burn"]).env("CPUPROFILE", "cpu.prof"));
    let table = folder.run("google-pprof", &["--text", "program", "cpu.prof"]);
    let samples: f64 = row(&table, "spin")[0].parse().unwrap();
    assert_eq!(folder.report(&["cpu.prof", "--metric", "samples"]).figure("spin", "self"), samples);

    std::fs::rename(folder.path("program"), folder.path("renamed")).unwrap();
    assert_eq!(folder.report(&["cpu.prof"]).figure("spin", "self"), 0.0);
    let report = folder.report(&["cpu.prof", "--metric", "samples", "--binary", "renamed"]);
    assert_eq!(report.figure("spin", "self"), samples);
    assert!(report.figure("main", "total") >= samples);
}

#[test]
fn callgrind_annotate_reads_the_export_as_it_does_the_original() {
    let folder = Folder::with_program(&[]);
    folder.run(
        "valgrind",
        &[
            "--tool=callgrind",
            "--dump-instr=yes",
            "--collect-jumps=yes",
            "--callgrind-out-file=first",
            "./program",
        ],
    );
    folder.run(STACKGLASS, &["export", "first", "--format", "callgrind", "-o", "second"]);
    for (inclusive, function) in [("no", "spin"), ("no", "main"), ("yes", "main"), ("yes", "even")]
    {
        assert_eq!(
            folder.annotated("second", inclusive, function),
            folder.annotated("first", inclusive, function)
        );
    }
    let (first, second) = (folder.report(&["first"]), folder.report(&["second"]));
    assert_eq!(first.0["total"], second.0["total"]);
    for figure in ["self", "total", "calls"] {
        assert_eq!(first.figure("odd", figure), second.figure("odd", figure));
    }
}
