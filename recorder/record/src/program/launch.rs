//! Starts the command, with the agent in it where it can be.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use stackglass_ring::image::{self, Image};
use stackglass_ring::{PADDING_VARIABLE, SESSION_VARIABLE, limits};

use crate::procfs;
use crate::sources::agent::ring_file::RingFile;

/// How a command is to be sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Agent,
    Tracer,
    /// Neither can work, since `/proc` does not describe our processes.
    None,
}

pub fn prepare(words: &[OsString], shared: &RingFile) -> Result<(Command, Backend)> {
    let mut command = unchanged(words)?;
    let path = find(command.get_program())?;
    let backend = match image::inspect(&c_string(&path)?) {
        _ if !procfs::is_ours() => Backend::None,
        Image::Privileged if !nix::unistd::geteuid().is_root() => bail!(
            "{} gains privileges when it runs (setuid, setgid or file capabilities), so the system \
             lets only root record it. Run stackglass with sudo",
            path.display()
        ),
        Image::Dynamic(_) if !limits::have_room_for(2) => {
            shared.header().limited.fetch_add(1, Relaxed);
            Backend::Tracer
        }
        Image::Dynamic(loader) if loader.suits_agent(shared.header()) => Backend::Agent,
        _ => Backend::Tracer,
    };
    if backend == Backend::Agent {
        set_environment(&mut command, environment_with_agent(shared))?;
    }
    Ok((command, backend))
}

/// The command as it is, for a sampler that needs nothing of it.
pub fn unchanged(words: &[OsString]) -> Result<Command> {
    let (name, arguments) = words.split_first().context("give a command to record, after `--`")?;
    find(name)?;
    let mut command = Command::new(name);
    command.args(arguments);
    Ok(command)
}

/// Whether the agent can never be loaded into the command, as into a static or a Go program.
pub fn has_no_loader_for_agent(command: &Command) -> bool {
    let path = find(command.get_program()).and_then(|path| c_string(&path));
    path.is_ok_and(|path| matches!(image::inspect(&path), Image::Go | Image::Other))
}

/// Our own environment in its order, with the two variables that the agent removes again.
fn environment_with_agent(shared: &RingFile) -> Vec<Vec<u8>> {
    const PRELOAD: &str = "LD_PRELOAD";
    let session = OsStr::from_bytes(SESSION_VARIABLE.to_bytes());
    let entry = |name: &OsStr, value: &OsStr| [name.as_bytes(), b"=", value.as_bytes()].concat();
    let agent = shared.agent_path();
    let mut entries: Vec<Vec<u8>> = std::env::vars_os()
        .filter(|(name, _)| name != session)
        .map(|(name, value)| match name == PRELOAD {
            true => [format!("{PRELOAD}={agent}:").into_bytes(), value.into_vec()].concat(),
            false => entry(&name, &value),
        })
        .collect();
    entries.push(entry(session, shared.ring_path().as_ref()));
    entries.push(match std::env::var_os(PRELOAD) {
        Some(_) => PADDING_VARIABLE.to_bytes().into(),
        None => entry(PRELOAD.as_ref(), agent.as_ref()),
    });
    entries
}

/// `Command::env` would sort the variables, which the program could see.
fn set_environment(command: &mut Command, entries: Vec<Vec<u8>>) -> Result<()> {
    // SAFETY: libc defines it with this type.
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    let entries: Vec<CString> = entries.into_iter().map(CString::new).collect::<Result<_, _>>()?;
    let addresses: Vec<usize> =
        entries.iter().map(|entry| entry.as_ptr() as usize).chain([0]).collect();
    let replace = move || {
        let _kept_alive = &entries;
        // SAFETY: the child has one thread, and the array outlives its `exec`.
        unsafe { environ = addresses.as_ptr().cast() };
        Ok(())
    };
    // SAFETY: the hook only stores a pointer.
    unsafe { command.pre_exec(replace) };
    Ok(())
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
