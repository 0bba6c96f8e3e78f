//! The `stackglass` binary.

mod allocator;
mod changed_sources;
mod cli;
mod exact;
mod files;
mod host;
mod perf_data;
mod record;
mod report;
mod rights;
mod sources;
mod symbols;

fn main() -> std::process::ExitCode {
    host::client::choose_cryptography();
    record::tracer::serve_if_asked().unwrap_or_else(cli::run)
}
