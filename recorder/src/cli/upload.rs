//! `stackglass upload` sends a profile to a host.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Part};

use super::input::InputArgs;
use super::labels::LabelArgs;
use super::query::QueryArgs;
use crate::sharing::disclosure::Detail;
use crate::sharing::upload::{self, Options};
use stackglass_host::client::Destination;

const EXAMPLES: &str = "\
Examples:
  stackglass upload app.glass --to https://profiles.example.com
  stackglass upload app.glass --without source,paths --focus checkout --only-selection --dry-run";

/// Send a profile to a host, and print the URL that shares it
///
/// It first says what the upload holds. The URL opens on the query that the flags give. If the
/// host wants a token, put it in STACKGLASS_TOKEN. Where STACKGLASS_HOST is set, the token goes to
/// that host alone.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The host
    #[arg(long, value_name = "URL", env = "STACKGLASS_HOST", hide_env_values = true)]
    to: Option<Destination>,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    labels: LabelArgs,

    /// Leave out all that the query's flags do not select
    #[arg(long)]
    only_selection: bool,

    /// List all that the upload would hold, and send nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let missing = "name the host with --to URL or STACKGLASS_HOST. Without one, `stackglass export \
                   --format html` writes a file that you can send";
    let destination = (!args.dry_run).then(|| args.to.context(missing)).transpose()?;
    let (labels, mut profile) = (args.labels.labels()?, args.input.load()?);
    ensure!(
        labels.is_empty() || !profile.meta.withheld.contains(&Part::Labels),
        "labels were left out of this profile for good, so --label would not be sent"
    );
    profile.meta.labels.extend(labels);
    let profile = Arc::new(profile);
    let selection = Selection::new(profile.clone(), &args.input.query(&args.query, &profile)?)?;
    let parcel = args.options.pack(&selection, args.only_selection)?;
    match destination {
        None => parcel.describe(Detail::Full)?,
        Some(destination) => {
            let retry = this_command();
            writeln!(std::io::stdout(), "{}", parcel.send(&destination, &retry)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The command that is running, for a message, so without the password in a URL.
fn this_command() -> String {
    let words = std::env::args_os().skip(1);
    let shown =
        words.map(|word| upload::quoted(&share::mask_unmistakable(&word.to_string_lossy())));
    shown.fold(String::from("stackglass"), |command, word| command + " " + &word)
}
