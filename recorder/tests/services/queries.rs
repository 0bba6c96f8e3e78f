//! Rack, Express and Flask with PostgreSQL, MariaDB, Redis and SQLite.

use std::process::Command;

use crate::databases::{Counts, Database};
use crate::rig::*;
use crate::web::*;

const SECRET: &str = "hunter2";

fn whole_file(rig: &Rig) -> String {
    let file = std::fs::File::open(rig.path("out.glass")).unwrap();
    format!("{:?}", stackglass_analysis::glass::read(file).unwrap())
}

/// Each program answers `/items/N` with N plain and N prepared statements to each SQL database, and
/// with a pipeline of Redis commands. All of them hold the secret from the request.
fn record_shop(rig: &Rig, mut command: Command) {
    let databases = [Database::postgres(false), Database::mariadb(), Database::redis()];
    databases.iter().for_each(|database| database.offer(&mut command));
    let server = WebServer::start(&mut command);
    let paths = [12, 3, 5].map(|count| format!("/items/{count}?word={SECRET}"));
    let at_once = paths.each_ref().map(|path| server.send(&[path]));
    assert_eq!(at_once.map(body), [SECRET; 3]);
    server.stop();

    let all = queries(rig, &[]);
    for database in &databases {
        let own = all.iter().filter(|row| row["system"] == database.system);
        let count = |row: &serde_json::Value| row["count"].as_u64().unwrap();
        let read: Counts =
            own.map(|row| (row["text"].as_str().unwrap().into(), count(row))).collect();
        assert_eq!(read, database.executed(), "{}", database.system);
    }
    let counts = query_counts(rig, "GET /items/12");
    for expected in [
        "12× SELECT ? AS pg_plain",
        "12× SELECT ? AS pg_prepared",
        "12× SELECT ? AS my_plain",
        "12× GET",
    ] {
        assert!(counts.contains(expected), "{expected} is not in {counts}");
    }
    assert!(!whole_file(rig).contains(SECRET));
}

#[test]
fn rack_agrees_with_the_logs_and_has_its_lines() {
    let rig = Rig::new();
    record_shop(
        &rig,
        rig.record(&["--mode", "wall", "--requests"], &["/usr/bin/ruby", &app("shop.rb")]),
    );
    let source = std::fs::read_to_string(app("shop.rb")).unwrap();
    for name in ["pg_plain", "my_plain", "lite_plain"] {
        let is_it = |row: &&serde_json::Value| row["text"] == format!("SELECT ? AS {name}");
        let all = queries(&rig, &[]);
        let caller = &all.iter().find(is_it).unwrap()["callers"][0];
        let line = source.lines().position(|line| line.contains(name)).unwrap() + 1;
        assert_eq!(
            (&caller["line"], &caller["count"]),
            (&line.into(), &20.into()),
            "{name}: {caller}"
        );
    }
    let summary =
        run(rig.command(BINARY).args(["report", "out.glass", "--span", "GET /items/12 #1"]));
    assert!(summary.contains("12 of this request's"), "{summary}");

    let without = [
        "export",
        "out.glass",
        "--without",
        "queries,source",
        "-o",
        "bare.glass",
        "--format",
        "glass",
    ];
    run(rig.command(BINARY).args(without));
    std::fs::rename(rig.path("bare.glass"), rig.path("out.glass")).unwrap();
    assert!(!whole_file(&rig).contains("pg_plain"));
}

#[test]
fn express_agrees_with_the_logs() {
    let rig = Rig::new();
    record_shop(&rig, rig.record(&["--mode", "wall", "--requests"], &[&node(), &app("shop.js")]));
}

#[test]
fn flask_agrees_with_the_logs() {
    let rig = Rig::new();
    record_shop(&rig, rig.record(&["--requests"], &[PYTHON, &app("shop.py")]));
    assert!(query_counts(&rig, "GET /items/:id").contains("20× SELECT ? AS lite_plain"));
}

#[test]
fn a_connection_under_tls_keeps_its_time_and_says_why_it_has_no_text() {
    let (rig, database) = (Rig::new(), Database::postgres(true));
    let script =
        "Stackglass.span('job') { PG.connect(sslmode: 'require').exec('SELECT pg_sleep(0.3)') }";
    let mut command =
        rig.record(&["--requests"], &["/usr/bin/ruby", "-rpg", "-rstackglass", "-e", script]);
    database.offer(&mut command);
    run(&mut command);
    let report = rig.report(&["out.glass", "--by", "span"]);
    assert!(
        report.span("job")["split"]["database"].as_f64().unwrap() >= 0.28e9,
        "{}",
        report.span("job")
    );
    assert!(report.warnings().contains("PostgreSQL is database time with no statement text: TLS"));
    assert_eq!(queries(&rig, &[]).len(), 0);
}

#[test]
fn socket_functions_are_the_agents_only_under_requests() {
    let script = "import ctypes
own = lambda library: ctypes.cast(ctypes.CDLL(library).recv, ctypes.c_void_p).value
print(own(None) == own('libc.so.6'))";
    let rig = Rig::new();
    assert_eq!(run(&mut rig.record(&[], &[PYTHON, "-c", script])), "True\n");
    assert_eq!(run(&mut rig.record(&["--requests"], &[PYTHON, "-c", script])), "False\n");
}
