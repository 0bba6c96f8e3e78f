//! `--label`, and what else a recording says of where it comes from.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use stackglass_analysis::model::Meta;
use stackglass_analysis::share;

const LONGEST_LABEL: usize = 4096;
const MOST_LABELS: usize = 100;

#[derive(clap::Args)]
pub struct LabelArgs {
    /// Keep this with the profile, such as service=checkout. It may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE, such as service=checkout")?;
    ensure!(!key.trim().is_empty(), "the key before the `=` is missing");
    ensure!(text.len() <= LONGEST_LABEL, "a label may have at most {LONGEST_LABEL} bytes");
    Ok((key.trim().into(), value.into()))
}

impl LabelArgs {
    /// With their credentials masked. Of two with one key, the later counts.
    pub fn labels(&self) -> Result<BTreeMap<String, String>> {
        ensure!(self.labels.len() <= MOST_LABELS, "give at most {MOST_LABELS} labels");
        let masked = |(key, value): &(String, String)| (key.clone(), share::mask_label(key, value));
        Ok(self.labels.iter().map(masked).collect())
    }
}

/// The machine and the labels of a recording.
pub struct Origin {
    host: String,
    labels: BTreeMap<String, String>,
}

impl Origin {
    /// The working folder's commit is that of a command that starts here. It says nothing of a
    /// process that was running before.
    pub fn new(args: &LabelArgs, starts_here: bool) -> Result<Self> {
        let mut labels = starts_here.then(checkout).flatten().unwrap_or_default();
        labels.extend(args.labels()?);
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Ok(Self { host: host.trim_end().into(), labels })
    }

    pub fn describe(&self, meta: &mut Meta) {
        meta.host.clone_from(&self.host);
        meta.labels.clone_from(&self.labels);
    }
}

/// The labels `commit` and, unless the head is detached, `branch`.
fn checkout() -> Option<BTreeMap<String, String>> {
    // Most recordings are made outside a checkout, and need not wait for git to say so.
    std::env::current_dir().ok()?.ancestors().find(|folder| folder.join(".git").exists())?;
    let mut git = Command::new("git");
    git.args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).stdin(Stdio::null());
    let answer = git.output().ok().filter(|answer| answer.status.success())?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let (commit, head) = answer.trim_end().split_once('\n')?;
    let branch = head.strip_prefix("refs/heads/").map(|branch| ("branch", branch));
    let labels = [("commit", commit)].into_iter().chain(branch);
    Some(labels.map(|(key, value)| (key.into(), value.into())).collect())
}
