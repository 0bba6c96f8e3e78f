//! Turns an upload in another tool's format into `.glass`. An importer's memory follows its input,
//! so it runs in a child process under limits, where the worst it can do is end.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::process::{Command, ExitCode};

use anyhow::Result;
use axum::http::StatusCode;
use nix::sys::resource::{Resource, setrlimit};
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::{glass, share, words};

use super::unavailable;
use crate::refusal::Refusal;

/// The hidden flag of `serve` that runs [`as_child`].
pub const FLAG: &str = "convert-upload";
/// After decompression.
const MOST_INPUT: u64 = 128 << 20;
const MOST_MEMORY: u64 = 384 << 20;
const MOST_CPU_SECONDS: u64 = 20;
/// Exit statuses.
const NOT_A_PROFILE: u8 = 3;
const DISK_FULL: u8 = 4;

pub(super) async fn in_child(mut upload: File, converted: File) -> Result<File, Refusal> {
    let run = move || {
        upload.rewind()?;
        // This is still our own program after an upgrade has replaced the file.
        let mut child = Command::new("/proc/self/exe");
        child.args(["serve", &format!("--{FLAG}")]).env_clear();
        let outcome = child.stdin(upload).stdout(converted.try_clone()?).output()?;
        io::Result::Ok((outcome, converted))
    };
    let (outcome, converted) =
        tokio::task::spawn_blocking(run).await.map_err(unavailable)?.map_err(unavailable)?;
    let advice = "`stackglass upload` converts a file before it sends it.";
    match outcome.status.code().map(|code| code as u8) {
        Some(0) => Ok(converted),
        Some(DISK_FULL) => Err(unavailable(io::Error::from(io::ErrorKind::StorageFull))),
        Some(NOT_A_PROFILE) => {
            let cause = String::from_utf8_lossy(&outcome.stderr);
            let reason = format!("The upload is refused: {} {advice}", words::plain(cause.trim()));
            Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, reason))
        }
        _ => {
            let reason = format!("This file is too large to convert on the host. {advice}");
            Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason))
        }
    }
}

/// Converts stdin to stdout. It opens no binary or source that the profile names.
pub fn as_child() -> Result<ExitCode> {
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, MOST_MEMORY),
        (Resource::RLIMIT_CPU, MOST_CPU_SECONDS),
        (Resource::RLIMIT_CORE, 0),
    ] {
        // This fails only if the operator has set a lower limit.
        let _ = setrlimit(resource, limit, limit);
    }
    let mut options = OpenOptions::default();
    options.limit = MOST_INPUT;
    let mut profile = match import::open(BufReader::new(io::stdin()), &mut options) {
        Ok(profile) => profile,
        Err(error) => {
            eprintln!("{error}");
            return Ok(NOT_A_PROFILE.into());
        }
    };
    share::mask_credentials(&mut profile);
    let mut out = BufWriter::new(io::stdout().lock());
    let written = glass::write(&profile, &mut out).and_then(|()| out.flush());
    Ok(if written.is_ok() { ExitCode::SUCCESS } else { DISK_FULL.into() })
}
