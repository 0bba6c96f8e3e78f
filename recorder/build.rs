//! Builds the agent and the page with a nested cargo, so that users get one file.

#[path = "build/agent.rs"]
mod agent;
#[path = "build/page.rs"]
mod page;
#[path = "build/sysroot.rs"]
mod sysroot;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

fn main() -> Result<()> {
    let manifest = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace = manifest.parent().context("the recorder has no workspace")?.to_owned();
    let build = Build { workspace, out: env::var("OUT_DIR")?.into() };
    sysroot::link();
    agent::embed(&build)?;
    page::embed(&build)
}

struct Build {
    workspace: PathBuf,
    out: PathBuf,
}

impl Build {
    /// Clippy only needs the embedded files to exist.
    fn is_lint(&self) -> bool {
        env::var_os("CLIPPY_ARGS").is_some()
    }

    /// Runs this script again when any of these change. They are relative to the workspace.
    fn watch(&self, paths: &[&str]) {
        for path in paths {
            println!("cargo::rerun-if-changed={}", self.workspace.join(path).display());
        }
    }

    /// Builds a package of the workspace and returns the folder that holds the result.
    fn nested(
        &self,
        (package, features): (&str, &str),
        profile: &str,
        target: &str,
    ) -> Result<PathBuf> {
        // The outer cargo holds the lock on its own folders.
        let folder = self.out.ancestors().nth(4).unwrap_or(Path::new(".")).join("nested");
        let status = Command::new(env::var("CARGO")?)
            .current_dir(&self.workspace)
            .args(["build", "--locked", "-p", package, "--profile", profile, "--target", target])
            .args(["--features", features, "--target-dir"])
            .arg(&folder)
            // Flags for the recorder, such as a linker or coverage, do not suit these targets.
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env_remove("RUSTFLAGS")
            .status()?;
        ensure!(status.success(), "could not build {package}");
        Ok(folder.join(target).join(profile))
    }
}
