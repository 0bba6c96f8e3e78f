//! `--pid`, and the table of processes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::rig::*;

fn processes(rig: &Rig) -> Vec<Value> {
    rig.report(&["out.glass", "--by", "process"]).0["processes"].as_array().unwrap().clone()
}

/// Attaches to the services, has them work, and gives the roles that were sampled at work.
fn attach(rig: &Rig, services: &mut [Command], flags: &[&str]) -> String {
    _ = std::fs::remove_file(rig.path("go"));
    let mut recorder = rig.command(BINARY);
    recorder.args(["record", "--no-open", "-o", "out.glass"]).args(flags);
    let mut servers: Vec<_> = services.iter_mut().map(Server::start).collect();
    for server in &mut servers {
        server.greeting();
        recorder.args(["--pid", &server.pid().to_string()]);
    }
    let mut recorder = recorder.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(recorder.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.contains("sampling has begun")));
    std::fs::write(rig.path("go"), "").unwrap();
    servers.into_iter().for_each(Server::wait);
    let said: Vec<_> = said.collect();
    assert!(recorder.wait().unwrap().success(), "{said:?}");
    let report = rig.report(&["out.glass"]);
    let roles = ["supervise", "present_child", "present_grandchild", "future_child"];
    roles.into_iter().filter(|role| report.total(role) > 0.0).collect::<Vec<_>>().join(" ")
}

fn service(rig: &Rig, wrapper: &[&str], argument: &str) -> Command {
    if !rig.path("service").exists() {
        run(rig.command("cc").args([
            "-O1",
            "-g",
            "-fno-inline",
            "-o",
            "service",
            &crate::web::app("service.c"),
        ]));
    }
    let mut command = rig.command("env");
    command.args(wrapper).args(["./service", argument]);
    command
}

const ALL: &str = "supervise present_child present_grandchild future_child";

#[test]
fn attaching_takes_all_descendants_of_each_process_unless_told_not_to() {
    for sampler in ["--sampler=auto", "--sampler=signal"] {
        attach_to_two_services(sampler);
    }
}

fn attach_to_two_services(sampler: &str) {
    let rig = Rig::new();
    let mut services = [service(&rig, &[], "two words"), service(&rig, &[], "other")];
    assert_eq!(attach(&rig, &mut services, &[sampler]), ALL);
    let all = processes(&rig);
    let count = |word: &str| all.iter().filter(|row| row["command"][1] == word).count();
    assert_eq!((count("two words"), count("other")), (4, 4), "{all:?}");
    let has_parent = |row: &&Value| all.iter().any(|other| other["pid"] == row["parent"]);
    assert_eq!(all.iter().filter(has_parent).count(), 6);

    assert_eq!(attach(&rig, &mut services, &[sampler, "--no-children"]), "supervise");
    assert_eq!(processes(&rig).len(), 2);
}

#[test]
fn attaching_reaches_into_a_container() {
    let rig = Rig::new();
    let folder = rig.path("").display().to_string();
    let container = [
        "bwrap",
        "--unshare-pid",
        "--ro-bind",
        "/",
        "/",
        "--tmpfs",
        "/mnt",
        "--bind",
        &folder,
        "/mnt/app",
        "--chdir",
        "/mnt/app",
    ];
    if !rig.command("env").args(container).arg("true").status().unwrap().success() {
        return eprintln!("skipped: this system lets bwrap make no namespaces");
    }
    assert_eq!(attach(&rig, &mut [service(&rig, &container, "inside")], &[]), ALL);
}

#[test]
fn a_build_names_its_costliest_source_file_and_commands_can_be_left_out() {
    let rig = Rig::new();
    for (name, functions) in [("small", 1), ("large", 200), ("tiny", 0)] {
        let function = |n| {
            format!(
                "int f{n}(int *p, int n) {{ int s = 0; while (n--) s += p[n] % ({n} + 3); return s; }}\n"
            )
        };
        std::fs::write(
            rig.path(&format!("{name}.c")),
            (0..functions).map(function).collect::<String>(),
        )
        .unwrap();
    }
    run(rig
        .record(&[], &["make", "-j2", "CFLAGS=-O2", "small.o", "large.o", "tiny.o"])
        .env_remove("MAKEFLAGS"));
    let summary = run(rig.command(BINARY).args(["report", "out.glass"]));
    assert!(
        summary.contains("Of 3 compilations, the costliest is") && summary.contains("large.c"),
        "{summary}"
    );

    run(rig.command(BINARY).args([
        "export",
        "out.glass",
        "--without",
        "command",
        "--format",
        "glass",
        "-o",
        "bare.glass",
    ]));
    std::fs::rename(rig.path("bare.glass"), rig.path("out.glass")).unwrap();
    let all = processes(&rig);
    assert!(all.iter().any(|row| row["name"] == "cc1" && row["parent"].is_number()));
    assert!(all.iter().all(|row| row["command"].as_array().unwrap().is_empty()));
}

#[test]
fn a_background_job_stays_under_the_shell_that_started_it() {
    let rig = Rig::new();
    let job = "sleep 0.1; exec awk 'BEGIN { for (n = 0; n < 3e6; n++); }'";
    run(&mut rig.record(&[], &["sh", "-c", &format!("( ({job}) & ) | cat")]));
    let all = processes(&rig);
    let is_recorded = |pid: &Value| all.iter().any(|it| it["pid"] == *pid);
    assert!(all.iter().any(|it| it["command"][0] == "awk"), "{all:?}");
    assert_eq!(all.iter().filter(|it| !is_recorded(&it["parent"])).count(), 1, "{all:?}");
}
