//! Says why code has no names or no lines, and how to get them.

use std::fs;
use std::process::Command;

use stackglass_analysis::import::elf::Binary;
use stackglass_analysis::model::{Warning, WarningKind, base_name};

use super::debuginfod;

/// For the binary at `path`, in which a noticeable share of the time has no function name.
pub fn for_unnamed(path: &str, binary: &Binary) -> Warning {
    let name = base_name(path);
    let text = match binary.is_stripped() {
        true => format!("{name} is stripped, so its functions are shown by address."),
        false => format!("No symbol of {name} covers some of its code, which is shown by address."),
    };
    let remedy = if is_from_a_package(path) {
        for_packaged(path, binary)
    } else if binary.is_stripped() {
        format!("Build it without stripping it. {}", how_to_add_debug_info(binary))
    } else {
        "Keep its local symbols (link without `-x`), and give functions in assembly a `.size`."
            .into()
    };
    Warning { kind: WarningKind::MissingNames, text, remedy }
}

/// For one of the user's binaries, in which a noticeable share of the time has no source line.
pub fn for_missing_lines(path: &str, binary: &Binary) -> Warning {
    let name = base_name(path);
    let subject = if binary.has_debug_info() { "Some of the code in " } else { "" };
    Warning {
        kind: WarningKind::MissingLines,
        text: format!(
            "{subject}{name} has no debug information, so it is shown without lines, sources or \
             inlined functions."
        ),
        remedy: how_to_add_debug_info(binary).into(),
    }
}

pub fn for_missing_split_file(path: &str, binary: &Binary) -> Option<Warning> {
    let (name, missing) = (base_name(path), binary.missing_split_file()?);
    Some(Warning {
        kind: WarningKind::MissingLines,
        text: format!(
            "{name} keeps its inlined functions in {}, which is missing, unreadable or of another \
             build.",
            missing.display()
        ),
        remedy: format!("Build it again, or put {name}.dwp beside it."),
    })
}

pub fn for_changed(path: &str) -> Warning {
    let name = base_name(path);
    Warning {
        kind: WarningKind::MissingNames,
        text: format!(
            "{name} was changed or removed during the run, so its functions are shown by address."
        ),
        remedy: "Leave it in place until the recording has ended.".into(),
    }
}

/// For generated code without a name, of a process that wrote a map of it or did not.
pub fn for_generated(has_map: bool) -> Warning {
    let (text, remedy) = match has_map {
        true => (
            "Where the program's map leaves code out, or does not tell which of several functions \
             was at an address at the time, generated code has no names.",
            "Have the program write a jitdump file, which has times: `node --perf-prof`, or \
             DOTNET_PerfMapEnabled=1. With perf, record with `-k mono`.",
        ),
        false => (
            "No map of it was found, so code that the program generated while it ran has no names.",
            "Have it write a perf map: `node --perf-basic-prof`, `java -XX:+PreserveFramePointer \
             -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`, or DOTNET_PerfMapEnabled=1.",
        ),
    };
    Warning { kind: WarningKind::MissingNames, text: text.into(), remedy: remedy.into() }
}

/// Whether a package manager installed the file, so that the user did not build it.
pub fn is_from_a_package(path: &str) -> bool {
    const SYSTEM: [&str; 7] = ["/usr/", "/lib", "/bin/", "/sbin/", "/nix/", "/gnu/", "/snap/"];
    const OF_LANGUAGES: [&str; 4] = ["/site-packages/", "/node_modules/", "/gems/", "/.rustup/"];
    /// What lies at the top of a conda environment, and of a JDK.
    const OF_INSTALLATIONS: [&str; 2] = ["conda-meta", "lib/jvm.cfg"];
    let in_installation = || {
        let mut folders = std::path::Path::new(path).ancestors().skip(2).take(4);
        folders.any(|folder| OF_INSTALLATIONS.iter().any(|mark| folder.join(mark).exists()))
    };
    let in_system = SYSTEM.iter().any(|folder| path.starts_with(folder))
        && !["/usr/local/", "/usr/src/"].iter().any(|folder| path.starts_with(folder));
    in_system || OF_LANGUAGES.iter().any(|folder| path.contains(folder)) || in_installation()
}

fn how_to_add_debug_info(binary: &Binary) -> &'static str {
    if binary.is_built_by_rustc() {
        "Build it with `CARGO_PROFILE_RELEASE_DEBUG=true CARGO_PROFILE_RELEASE_STRIP=false cargo \
         build --release`, or give rustc `-g`."
    } else {
        "Compile it with `-g`, which does not slow it."
    }
}

fn for_packaged(path: &str, binary: &Binary) -> String {
    const ASK: &str = "Ask whoever built it for a build with symbols.";
    if !binary.is_stripped() {
        return ASK.into();
    }
    if let Some(package) = debian_symbols_package(path) {
        return format!("Run `sudo apt-get install {package}`, and record again.");
    }
    let is_of_system = ["/usr/", "/lib", "/bin/", "/sbin/"].iter().any(|it| path.starts_with(it));
    match (debuginfod::servers().is_empty(), debuginfod::failure(), distribution_server()) {
        (false, Some(failure), _) => format!("A server in DEBUGINFOD_URLS failed: {failure}."),
        (false, None, _) => format!("The servers in DEBUGINFOD_URLS gave no symbols for it. {ASK}"),
        (true, _, Some(server)) if is_of_system => format!(
            "If it is your distribution's build, run `export DEBUGINFOD_URLS={server}`, and record \
             again."
        ),
        _ => ASK.into(),
    }
}

fn distribution_server() -> Option<&'static str> {
    let release = fs::read_to_string("/etc/os-release").ok()?;
    Some(match release.lines().find_map(|line| line.strip_prefix("ID="))?.trim_matches('"') {
        "debian" => "https://debuginfod.debian.net",
        "ubuntu" => "https://debuginfod.ubuntu.com",
        "fedora" => "https://debuginfod.fedoraproject.org",
        "arch" => "https://debuginfod.archlinux.org",
        "centos" => "https://debuginfod.centos.org",
        "opensuse-tumbleweed" => "https://debuginfod.opensuse.org",
        _ => return None,
    })
}

/// The package with the symbols of the installed version of `path`, if apt can install that.
fn debian_symbols_package(path: &str) -> Option<String> {
    let output = |program, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).env("LC_ALL", "C").output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    // Asking apt takes a second. Without an archive of symbols, that pays only for the C library.
    let is_symbols_archive = |list: fs::DirEntry| {
        ["-debug_", "ddebs"].iter().any(|mark| list.file_name().to_string_lossy().contains(mark))
    };
    let has_archive = fs::read_dir("/var/lib/apt/lists").ok()?.flatten().any(is_symbols_archive);
    if !has_archive && !["libc.so.6", "libm.so.6"].contains(&base_name(path)) {
        return None;
    }
    // Older packages list what is now under /usr without it.
    let owners = output("dpkg-query", &["--search", "--", path, path.strip_prefix("/usr")?])?;
    let owner = owners.lines().find(|line| !line.starts_with("diversion"))?.split_once(": ")?.0;
    let owner = owner.split(',').next()?;
    let version = output("dpkg-query", &["--show", "--showformat=${Version}", "--", owner])?;
    let package = owner.split(':').next()?;
    let names = [format!("{package}-dbgsym"), format!("{package}-dbg")];
    let available = output("apt-cache", &["madison", "--", &names[0], &names[1]])?;
    available.lines().find_map(|line| {
        let mut fields = line.split('|').map(str::trim);
        let (name, offered) = (fields.next()?, fields.next()?);
        (offered == version).then(|| format!("{name}={version}"))
    })
}
