//! Says how to get names for the code that has none.

use std::process::Command;

use stackglass_analysis::model::{Warning, base_name};

use crate::record::library::{Contents, Library};

/// For a library in which a noticeable share of the time has no function name.
pub fn for_unnamed(library: &Library) -> Warning {
    let name = base_name(&library.path);
    let (text, remedy) = match &library.contents {
        Contents::Generated { .. } => (
            "Code that the program generated while it ran has no names.".into(),
            "Have it write a perf map: `node --perf-basic-prof`, `java -XX:+PreserveFramePointer \
             -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`, or DOTNET_PerfMapEnabled=1."
                .into(),
        ),
        Contents::Elf(elf) if elf.is_intact() => (
            format!("{name} is stripped, so its functions are shown by address."),
            match debian_package(&library.path) {
                Some(package) if package == "libc6" => {
                    "Install libc6-dbg, or set DEBUGINFOD_URLS.".into()
                }
                Some(package) => {
                    format!("Install {package}-dbgsym or {package}-dbg, or set DEBUGINFOD_URLS.")
                }
                None if library.path.starts_with("/usr/lib")
                    || library.path.starts_with("/usr/bin") =>
                {
                    "Install its package's debug symbols, or set DEBUGINFOD_URLS.".into()
                }
                None => "Build it with -g, and do not strip it.".into(),
            },
        ),
        _ => (
            format!(
                "{name} was changed or removed during the run, so its functions are shown by address."
            ),
            "Leave it in place until the recording has ended.".into(),
        ),
    };
    Warning { text, remedy }
}

fn debian_package(path: &str) -> Option<String> {
    // Older packages list what is now under /usr without it.
    let below_usr = path.strip_prefix("/usr")?;
    let output =
        Command::new("dpkg-query").args(["--search", "--", path, below_usr]).output().ok()?;
    let owners = String::from_utf8_lossy(&output.stdout);
    let line = owners.lines().find(|line| !line.starts_with("diversion"))?;
    Some(line.split([':', ',']).next()?.into())
}
