//! The `stackglass` binary.

mod allocator;
mod cli;
mod control;
mod download;
mod duration;
mod embedded;
mod exact;
mod report;
mod sharing;

fn main() -> std::process::ExitCode {
    stackglass_host::client::choose_cryptography();
    stackglass_host::set_page(embedded::FILES);
    stackglass_record::debuginfod::set_downloader(download::debug_file);
    stackglass_record::serve_as_tracer_if_asked().unwrap_or_else(cli::run)
}
