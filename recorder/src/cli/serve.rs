//! `stackglass serve` runs a host for shared profiles.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use stackglass_host::client::Destination;
use stackglass_host::serve::{self, Location, Settings, convert};

const EXAMPLES: &str = "\
Examples:
  stackglass serve
  STACKGLASS_TOKEN=$(cat token) stackglass serve --listen 0.0.0.0:7878 --store s3://profiles";

/// Run a host that keeps uploaded profiles and shows them by URL
///
/// It prints its URL on stdout and logs JSON lines on stderr.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address and port to listen on; port 0 is any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,

    /// A folder, or s3://BUCKET[/PREFIX] [default: ~/.local/share/stackglass/store]
    #[arg(long, value_name = "DIR|s3://…")]
    store: Option<Location>,

    /// What uploaders must present. Prefer the variable: other users can see a command line
    #[arg(long, env = "STACKGLASS_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Let anyone who can reach the host upload with no token, also through a proxy
    #[arg(long)]
    open: bool,

    /// The URL that users reach the host by [default: as each request names it]
    #[arg(long, value_name = "URL")]
    public_url: Option<Destination>,

    /// Believe X-Forwarded-For and X-Forwarded-Proto
    #[arg(long)]
    behind_proxy: bool,

    /// Remove every upload after this long at the latest, such as 90d [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,

    /// The largest upload, in bytes or with K, M or G
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = parse_size)]
    max_size: u64,

    /// Uploads a minute from one address
    #[arg(long, value_name = "N", default_value = "120")]
    rate: NonZeroU32,

    /// How long a client may stall
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// Without AWS keys, ask the cloud's metadata service for this machine's role
    #[arg(long)]
    cloud_credentials: bool,

    #[arg(long = convert::FLAG, hide = true)]
    convert: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.convert {
        return convert::as_child();
    }
    let listen = addresses(&args.listen)?;
    let token = args.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let is_exposed = args.behind_proxy
        || args.public_url.is_some()
        || listen.iter().any(|address| !address.ip().is_loopback());
    ensure!(
        !is_exposed || token.is_some() || args.open,
        "other machines could upload to this host: set STACKGLASS_TOKEN to a secret that uploaders \
         must present, or pass --open to let anyone"
    );
    ensure!(!(args.open && token.is_some()), "--open and a token contradict each other: drop one");
    let an_hour = Duration::from_secs(3600);
    ensure!(!args.timeout.is_zero() && args.timeout <= an_hour, "give a --timeout of up to 1h");
    ensure!(args.expires.is_none_or(|time| time.as_secs() > 0), "give an --expires of 1s or more");
    serve::run(Settings {
        listen,
        name: args.listen.rsplit_once(':').map_or("", |(name, _)| name).into(),
        store: args.store.map_or_else(Location::usual, Ok)?,
        cloud_credentials: args.cloud_credentials,
        public_url: args.public_url,
        behind_proxy: args.behind_proxy,
        token,
        is_open: args.open,
        max_size: args.max_size,
        uploads_per_minute: args.rate,
        patience: args.timeout,
        expires: args.expires,
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A port alone is on loopback.
fn addresses(text: &str) -> Result<Vec<SocketAddr>> {
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]);
    }
    let found: Vec<SocketAddr> = text.to_socket_addrs().into_iter().flatten().collect();
    ensure!(!found.is_empty(), "{text:?} is not an address; write it like 127.0.0.1:7878");
    Ok(found)
}

fn parse_size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.ok().filter(|&size| size > 0).context("write it like 500K, 256M or 1G")
}
