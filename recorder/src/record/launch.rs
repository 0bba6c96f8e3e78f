//! Starts the command, with the agent in it where it can be.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use stackglass_ring::SESSION_VARIABLE;
use stackglass_ring::image::{self, Image};

use super::shared::Shared;

/// How a command is to be sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Agent,
    Tracer,
}

pub fn prepare(words: &[OsString], shared: &Shared) -> Result<(Command, Way)> {
    let (name, arguments) = words.split_first().context("give a command to record, after `--`")?;
    let path = find(name)?;
    let mut command = Command::new(name);
    command.args(arguments);
    let way = match image::inspect(&c_string(&path)?) {
        Image::Privileged if !nix::unistd::geteuid().is_root() => bail!(
            "{} gains privileges when it runs (setuid, setgid or file capabilities), so the system \
             lets only root record it. Run stackglass with sudo",
            path.display()
        ),
        Image::Dynamic(loader) if loader == shared.header().loader_inode.load(Relaxed) => {
            Way::Agent
        }
        _ => Way::Tracer,
    };
    if way == Way::Agent {
        let mut preload = OsString::from(shared.agent_path());
        if let Some(theirs) = std::env::var_os("LD_PRELOAD") {
            preload.extend([OsStr::new(":"), &theirs]);
        }
        command
            .env("LD_PRELOAD", preload)
            .env(OsStr::from_bytes(SESSION_VARIABLE.to_bytes()), shared.locator());
    }
    Ok((command, way))
}

/// The file that `execvp` would run.
pub fn find(name: &OsStr) -> Result<PathBuf> {
    let is_executable = |path: &Path| c_string(path).is_ok_and(|path| image::is_executable(&path));
    let (given, shown) = (Path::new(name), name.display());
    if name.as_bytes().contains(&b'/') {
        return match given.metadata() {
            _ if is_executable(given) => Ok(given.into()),
            Ok(file) if file.is_dir() => bail!("{shown} is a folder. Give the program to run"),
            Ok(_) => bail!(
                "{shown} is not executable. Run `chmod +x` on it, or put its interpreter before it"
            ),
            Err(error) => bail!("cannot run {shown}: {error}. Check the path"),
        };
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    match std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| is_executable(path))
    {
        Some(path) => Ok(path),
        None if is_executable(given) => {
            bail!("command not found: {shown}. For the one in this folder, write ./{shown}")
        }
        None => bail!("command not found: {shown}. Check its spelling, or give its path"),
    }
}

fn c_string(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
