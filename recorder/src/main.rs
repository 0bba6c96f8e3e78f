//! The `stackglass` binary.

mod cli;
mod exact;
mod host;
mod record;
mod report;

fn main() -> std::process::ExitCode {
    cli::run()
}
