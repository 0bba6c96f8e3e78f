//! A program that steers its own recording, as its arguments say.

use std::process::{Command, Output};

use serde_json::Value;

use crate::rig::*;

/// A user who has the SDK in `sdk/`, and `./puppet`.
pub fn user_with_puppet() -> User {
    let user = User::new();
    user.run(&["sdk", "sdk"]);
    user.write("puppet.c", include_str!("puppet.c"));
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-g", "-Isdk", "puppet.c", "-o", "puppet", "-ldl"]).current_dir(user.path(""));
    stdout(cc.output().unwrap());
    user
}

/// With no recorder on `PATH`, so the library has to find the one that `sdk` linked.
pub fn puppet(user: &User, variables: &[(&str, &str)], script: &str) -> Output {
    let mut command = Command::new(user.path("puppet"));
    command.args(script.split(' ')).current_dir(user.path("")).env_clear();
    command.envs(variables.iter().copied()).output().unwrap()
}

pub fn report(user: &User, files: &[&str]) -> Value {
    serde_json::from_str(&user.run(&[&["report", "--json"], files].concat())).unwrap()
}

/// Which of the puppet's 200 ms functions were recorded. One that has a sliver, or has been charged
/// with time spent while paused, fails.
#[track_caller]
pub fn work_in(user: &User, files: &[&str]) -> Vec<&'static str> {
    work_among(user, files, &["first", "second", "third"])
}

#[track_caller]
pub fn work_among(user: &User, files: &[&str], names: &[&'static str]) -> Vec<&'static str> {
    let report = report(user, files);
    let was_recorded = |name: &&str| {
        let row = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == *name);
        let milliseconds = row.map_or(0.0, |row| row["total"].as_f64().unwrap() / 1e6);
        assert!(
            milliseconds == 0.0 || (100.0..330.0).contains(&milliseconds),
            "{name}: {milliseconds} ms"
        );
        milliseconds > 0.0
    };
    names.iter().copied().filter(was_recorded).collect()
}
