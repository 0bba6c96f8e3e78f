//! Starting and stopping under `stackglass record`, and what it does with the profile.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;
use stackglass_analysis::glass;

use crate::puppet::*;
use crate::rig::*;

fn record(user: &User, line: &str) -> std::process::Output {
    let words: Vec<&str> = line.split(' ').collect();
    user.command(&[&["record", "-o", "app.glass"], &words[..]].concat()).output().unwrap()
}

#[test]
fn the_sdk_signals_and_gperftools_calls_each_start_and_stop() {
    let user = user_with_puppet();
    for script in [
        "first resume second pause third",
        "first usr1 await-on second usr2 await-off third",
        "first ProfilerStart unused second ProfilerStop third",
    ] {
        stdout(record(&user, &format!("--paused -- ./puppet {script}")));
        assert_eq!(work_in(&user, &["app.glass"]), ["second"], "{script}");
    }
}

#[test]
fn a_pause_in_the_middle_is_left_out_and_a_save_takes_nothing_away() {
    let user = user_with_puppet();
    stdout(record(&user, "-- ./puppet first pause save copy.glass second resume third close"));
    assert_eq!(work_in(&user, &["copy.glass"]), ["first"]);
    assert_eq!(work_in(&user, &["app.glass"]), ["first", "third"]);
}

#[test]
fn a_profile_says_that_it_was_paused() {
    let user = user_with_puppet();
    stdout(record(&user, "--paused -- ./puppet nap"));
    assert!(user.run(&["report", "app.glass"]).contains("was paused"));
}

#[test]
fn a_series_adds_up_to_the_whole_run() {
    let user = user_with_puppet();
    stdout(record(
        &user,
        "--save-every 100ms -- ./puppet first pause await-file app.000001.glass resume third",
    ));
    let mut files = names(&user.path(""));
    files.retain(|name| name.ends_with(".glass"));
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    assert!(files.len() >= 2 && !files.contains(&"app.glass"), "{files:?}");
    assert_eq!(work_in(&user, &files), ["first", "third"]);
}

#[test]
fn a_series_keeps_its_newest_files_and_touches_no_others() {
    let user = user_with_puppet();
    let others = ["app.000007.glass", "app.202501.glass", "app.20250101.glass", "app.glass"];
    for other in others {
        user.write(other, "earlier");
    }
    let script = "await-deletion app.000008.glass first";
    let run = record(&user, &format!("--save-every 100ms --keep 3 -- ./puppet {script}"));
    assert!(String::from_utf8_lossy(&run.stderr).contains("deleted app.000008.glass"));
    let mut files = names(&user.path(""));
    files.retain(|name| name.ends_with(".glass"));
    files.sort();
    let series: Vec<String> = files.drain(1..4).collect();
    assert_eq!(files, others);
    assert!(report(&user, &[&series[0], &series[1]])["total"].as_f64().unwrap() > 0.0);
}
#[test]
fn a_live_recording_is_driven_over_http() {
    let user = user_with_puppet();
    let script = "await-on first await-off await-on";
    let words: Vec<&str> = ["record", "--live", "--paused", "-o", "app.glass", "--", "./puppet"]
        .into_iter()
        .chain(script.split(' '))
        .collect();
    let mut recorder = Running(user.command(&words).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(recorder.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = said.find_map(|line| Some(line[line.find("http://")?..].to_owned())).unwrap();
    let client = crate::rig::client().timeout(None).build().unwrap();
    let get = |path: &str| client.get(format!("{url}live/{path}")).send().unwrap();
    let post = |path: &str| client.post(format!("{url}live/{path}")).send().unwrap();
    let phase = || field(&get("status").json::<Value>().unwrap(), "phase");

    assert_eq!(phase(), "paused");
    post("start");
    wait_until("there are samples", || {
        glass::read(get("profile")).unwrap().strings.iter().any(|name| name == "first")
    });
    assert_eq!(phase(), "recording");
    post("stop");
    wait_until("it has paused", || phase() == "paused");
    recorder.signal(nix::sys::signal::Signal::SIGTERM);
    recorder.0.wait().unwrap();
    assert!(report(&user, &["app.glass"]).to_string().contains("\"first\""));
}

#[test]
fn record_uploads_and_a_failed_upload_leaves_the_file() {
    let user = user_with_puppet();
    let host = user.serve(&[]);
    let output =
        record(&user, &format!("--upload {} --without source -- ./puppet first _exit 7", host.url));
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b""[..]));
    let said = String::from_utf8(output.stderr).unwrap();
    let url = said.split_whitespace().rfind(|word| word.starts_with(&host.url)).unwrap();
    assert_eq!(work_in(&user, &[url]), ["first"]);
    let sent = glass::read(host.download(&url[host.url.len()..])).unwrap();
    assert!(sent.files.iter().all(|file| file.text.is_none()));

    let guarded = user.serve(&["--token", "sesame"]);
    let output =
        record(&user, &format!("--upload {} --without source -- ./puppet second", guarded.url));
    let retry = format!("stackglass upload app.glass --to {} --without source", guarded.url);
    assert!(String::from_utf8(output.stderr).unwrap().contains(&retry));
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(work_in(&user, &["app.glass"]), ["second"]);
}
