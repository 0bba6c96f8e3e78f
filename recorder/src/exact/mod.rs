//! `record --mode exact`: runs the program under Valgrind's Callgrind, and adds up its dumps.

mod dumps;
mod inherited;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use stackglass_analysis::import::elf;
use stackglass_analysis::model::{Mode, Profile, Warning, WarningKind, base_name};

use dumps::Dumps;
use stackglass_record::changed_sources;
use stackglass_record::program::{Exit, RunningCommand};
use stackglass_record::rights::Rights;
use stackglass_record::source_text::{self, Allowed};

/// A new process inherits its parent's counts, and `exec` discards them. A dump just before each
/// keeps every instruction, once. A dump covers only the thread that causes it, so the last function
/// here, which glibc calls as a thread ends, causes one too.
const DUMP_BEFORE: [&str; 6] =
    ["fork", "_Fork", "vfork", "posix_spawn*", "execve", "__call_tls_dtors"];

#[derive(clap::Args, Default)]
#[group(id = "exact")]
#[command(next_help_heading = "Exact mode")]
pub struct Args {
    /// Also simulate the caches, and count reads, writes and misses
    #[arg(long)]
    cache_sim: bool,
    /// Also simulate the branch predictor, and count branches and mispredictions
    #[arg(long)]
    branch_sim: bool,
}

impl Args {
    /// Whether any flag was given, which only exact mode can honour.
    pub fn is_used(&self) -> bool {
        self.cache_sim || self.branch_sim
    }
}

/// Returns the profile, with sources and code, and the program's exit status.
pub fn record(command: &[OsString], args: &Args) -> Result<(Profile, Exit)> {
    let (mut dumps, started) = (Dumps::new()?, UNIX_EPOCH.elapsed().ok());
    let mut child =
        match RunningCommand::start(&mut valgrind(command, args, dumps.folder()), Command::spawn) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "exact mode needs Valgrind: install it with `sudo apt install valgrind` or \
             `sudo dnf install valgrind`, or leave out `--mode exact` to take samples"
            ),
            started => started.context("cannot start valgrind")?,
        };
    anstream::eprintln!(
        "stackglass: counting every instruction, so the program runs 10 to 100 times slower"
    );
    let exit = child.wait(|| dumps.set_aside());
    let mut profile = dumps.add_up(child.pid, exit.status == 128 + libc::SIGKILL as u8)?;
    describe(&mut profile, command);
    profile.meta.started = started.map(|time| time.as_nanos() as u64);
    stackglass_analysis::share::mask_credentials(&mut profile);
    name_by_library(&mut profile);
    for library in profile.libraries.ids() {
        let attached = fs::read(profile.library_path(library))
            .map(|bytes| elf::attach_code(&mut profile, library, bytes));
        if !matches!(attached, Ok(Ok(()))) {
            let text = format!(
                "{} could no longer be read, so it has no assembly.",
                profile.library_path(library)
            );
            profile.meta.warnings.push(Warning {
                kind: WarningKind::Other,
                text,
                remedy: String::new(),
            });
        }
    }
    // Callgrind does not say which user ran what. A binary's owner chose the files that it names.
    let mut owners = vec![Rights::default()];
    for library in profile.libraries.ids() {
        let rights =
            fs::metadata(profile.library_path(library)).map(|file| Rights::of_owner(&file));
        owners.extend(rights.ok().filter(|rights| !owners.contains(rights)));
    }
    let open =
        |_, path: &Path| owners.iter().try_fold(None, |_, it| it.open(path).ok().map(Some))?;
    source_text::attach(&mut profile, &Allowed::OpenedBy(&open), None);
    changed_sources::mark(&mut profile, |path| fs::metadata(path).ok()?.modified().ok());
    Ok((profile, exit))
}

fn valgrind(command: &[OsString], args: &Args, folder: &Path) -> Command {
    let yes_if = |wanted| if wanted { "yes" } else { "no" };
    let folder = folder.to_string_lossy().replace('%', "%%");
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=callgrind", "--command-line-only=yes", "--quiet", "--vgdb=no"])
        .args(["--trace-children=yes", "--separate-threads=yes"])
        .args(["--dump-instr=yes", "--collect-jumps=yes"])
        .args(DUMP_BEFORE.map(|function| format!("--dump-before={function}")))
        .args(inherited::DUMP_AFTER.map(|function| format!("--dump-after={function}")))
        .arg(format!("--cache-sim={}", yes_if(args.cache_sim)))
        .arg(format!("--branch-sim={}", yes_if(args.branch_sim)))
        .arg(format!("--log-file={folder}/{}%p", dumps::LOG))
        .arg(format!("--callgrind-out-file={folder}/{}%p", dumps::FRESH))
        .arg("--")
        .args(command);
    valgrind
}

fn describe(profile: &mut Profile, command: &[OsString]) {
    let meta = &mut profile.meta;
    meta.command = command.iter().map(|word| word.to_string_lossy().into()).collect();
    meta.title = meta.command.first().map_or("", |program| base_name(program)).into();
    meta.mode = Some(Mode::Exact);
    meta.project = env::current_dir().unwrap_or_default().to_string_lossy().into();
    // We left Callgrind to separate the levels of a recursion, whether or not there was one.
    profile.edges.iter_mut().for_each(|edges| edges.marks_recursion = true);
}

/// Callgrind calls code with no symbol `0x00001234`. The other modes call it `libfoo.so+0x1234`.
fn name_by_library(profile: &mut Profile) {
    for id in profile.functions.ids() {
        let digits = profile.name(id).strip_prefix("0x");
        let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        if let Some((library, address)) = profile.functions[id].library.zip(address) {
            let name = format!("{}+{address:#x}", profile.library_name(library));
            profile.functions[id].name = profile.strings.push(&name);
        }
    }
}
