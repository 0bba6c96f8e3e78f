//! `stackglass uploads` lists and deletes the user's uploads.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use stackglass_analysis::words;

use stackglass_host::client;
use stackglass_host::upload_history::{self, Entry};

const EXAMPLES: &str = "\
Examples:
  stackglass uploads
  stackglass uploads --delete https://profiles.example.com/4f1c9a…";

/// List or delete the profiles that you have uploaded from this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Delete these uploads from their hosts
    #[arg(long, value_name = "URL|ID", num_args = 1.., conflicts_with = "json")]
    delete: Vec<String>,

    /// List them as JSON, with their delete tokens
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut entries = upload_history::entries()?;
    if !args.delete.is_empty() {
        args.delete.iter().try_for_each(|wanted| delete(&mut entries, wanted))?;
        return Ok(ExitCode::SUCCESS);
    }
    entries.retain(|entry| !entry.has_expired());
    let mut out = anstream::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&entries)?)?;
    } else if entries.is_empty() {
        anstream::eprintln!("No uploads. Make one with `stackglass upload FILE --to URL`.");
    } else {
        let width = entries.iter().map(|entry| entry.receipt.url.len()).max().unwrap_or(0);
        writeln!(out, "{:20}  {:20}  {:width$}  Title", "Uploaded", "Expires", "URL")?;
        for Entry { title, uploaded, receipt, .. } in &entries {
            let expires = receipt.expires.map_or("never".into(), date);
            let (uploaded, url, title) = (date(*uploaded), &receipt.url, words::plain(title));
            writeln!(out, "{uploaded:20}  {expires:20}  {url:width$}  {title}")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn delete(entries: &mut Vec<Entry>, wanted: &str) -> Result<()> {
    let address = wanted.split(['#', '?']).next().unwrap_or_default();
    let id = address.trim().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let position = entries.iter().position(|entry| entry.receipt.id == id).with_context(|| {
        format!("{address} was not uploaded from here; `stackglass uploads` lists those that were")
    })?;
    let entry = entries.swap_remove(position);
    client::delete(&entry).with_context(|| {
        format!("cannot delete {}, so its delete token is kept", entry.receipt.url)
    })?;
    anstream::eprintln!("Deleted {}", entry.receipt.url);
    upload_history::forget(&entry)
}

fn date(seconds: u64) -> String {
    // The last second that has a four-digit year.
    let time = UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_300_799));
    humantime::format_rfc3339_seconds(time).to_string()
}
