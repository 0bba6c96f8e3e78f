//! Downloads a debug file from a debuginfod server, within the limits that elfutils' client takes
//! from the environment: see debuginfod-client-config(7).

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// A server has `DEBUGINFOD_TIMEOUT` seconds to send this many bytes.
const PORTION: usize = 100 << 10;
const DEFAULT_TIMEOUT: i64 = 90;

/// It is `None` if the server has no such file, or only one past the user's limits.
pub fn debug_file(url: &str, keep_at: Option<&PathBuf>) -> Result<Option<File>> {
    if let Some(path) = url.strip_prefix("file://") {
        return Ok(File::open(path).ok());
    }
    let timeout = limit("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT).map(Duration::from_secs);
    let longest = limit("DEBUGINFOD_MAXTIME", 0).map_or(Duration::MAX, Duration::from_secs);
    let largest = limit("DEBUGINFOD_MAXSIZE", 0).unwrap_or(u64::MAX);
    let began = Instant::now();
    // The blocking client applies its timeout to each step, not to the whole download.
    let step =
        [timeout, Some(longest).filter(|&it| it < Duration::MAX)].into_iter().flatten().min();
    let response = reqwest::blocking::Client::builder().timeout(step).build()?.get(url).send()?;
    if response.status() == reqwest::StatusCode::NOT_FOUND
        || response.content_length().is_some_and(|size| size > largest)
    {
        return Ok(None);
    }
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let folder = keep_at.and_then(|path| path.parent()).filter(|it| fs::create_dir_all(it).is_ok());
    let mut file = (folder.and_then(|folder| tempfile::NamedTempFile::new_in(folder).ok()))
        .map_or_else(tempfile::NamedTempFile::new, Ok)?;
    let (mut body, mut buffer) = (response, vec![0; PORTION]);
    let (mut size, mut portion_began) = (0, began);
    while let length @ 1.. = body.read(&mut buffer)? {
        file.write_all(&buffer[..length])?;
        let ends_portion = (size + length) / PORTION > size / PORTION;
        size += length;
        if size as u64 > largest || began.elapsed() > longest {
            return Ok(None);
        } else if ends_portion {
            portion_began = Instant::now();
        }
        let is_in_time = timeout.is_none_or(|timeout| portion_began.elapsed() <= timeout);
        ensure!(is_in_time, "it sent less than 100 kB in DEBUGINFOD_TIMEOUT seconds");
    }
    let downloaded = file.reopen()?;
    // A proxy's page of HTML must not be kept in place of the file.
    let bytes = stackglass_record::map_file(&downloaded).unwrap_or_default();
    object::File::parse(&*bytes).ok().context("it sent something other than an ELF file")?;
    if let Some(path) = keep_at {
        file.persist(path).ok();
    }
    Ok(Some(downloaded))
}

/// Zero or less means no limit.
fn limit(variable: &str, default: i64) -> Option<u64> {
    let stated = std::env::var(variable).ok().and_then(|text| text.trim().parse().ok());
    u64::try_from(stated.unwrap_or(default)).ok().filter(|&limit| limit > 0)
}
