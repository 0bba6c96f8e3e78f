//! Cargo's command line: the user's words, and the settings that recording needs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Run,
    Test,
    Bench,
}

impl Action {
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "run" | "r" => Some(Self::Run),
            "test" | "t" => Some(Self::Test),
            "bench" => Some(Self::Bench),
            _ => None,
        }
    }
}

pub struct Invocation {
    /// As in `+nightly`.
    toolchain: Option<OsString>,
    pub action: Action,
    /// The action's name, and all that follows it.
    words: Vec<OsString>,
}

impl Invocation {
    pub fn parse(words: &[OsString]) -> Result<Self> {
        let toolchain = words.first().filter(|it| it.as_encoded_bytes().starts_with(b"+")).cloned();
        let words = words[usize::from(toolchain.is_some())..].to_vec();
        let action = words.first().and_then(|word| Action::named(word.to_str()?));
        let action = action.context(
            "give run, test or bench after stackglass's own flags. To profile anything else that \
             Cargo does, use `stackglass record -- cargo …`",
        )?;
        Ok(Self { toolchain, action, words })
    }

    /// Those for Cargo itself, and not for the program. `cargo run` hands the program everything
    /// from the first word that is neither an option nor an option's value.
    fn arguments(&self) -> impl Iterator<Item = &str> + Clone {
        let is_cargos = |pair: &&[OsString]| {
            let is_option = pair[1].as_encoded_bytes().starts_with(b"-");
            let is_value = pair[0].to_str().is_some_and(takes_value);
            pair[1] != "--" && (self.action != Action::Run || is_option || is_value)
        };
        self.words.windows(2).take_while(is_cargos).filter_map(|pair| pair[1].to_str())
    }

    /// Of `--option VALUE` and `--option=VALUE`.
    fn values_of(&self, option: &str) -> impl Iterator<Item = &str> {
        let next = self.arguments().skip(1).map(Some).chain([None]);
        self.arguments().zip(next).filter_map(move |(word, next)| {
            match word.strip_prefix(option)? {
                "" => next,
                rest => rest.strip_prefix('='),
            }
        })
    }

    pub fn only_builds(&self) -> bool {
        self.arguments().any(|word| matches!(word, "--no-run" | "--help" | "-h"))
    }

    /// The profile that the user named, if any.
    fn named_profile(&self) -> Option<&str> {
        // `-r` may stand among other switches, as in `-qr`.
        let is_release = |word: &str| {
            let switches = word.strip_prefix('-').map(|it| it.trim_start_matches(['q', 'v']));
            word == "--release" || switches.is_some_and(|switches| switches.starts_with('r'))
        };
        self.values_of("--profile").last().or(self.arguments().any(is_release).then_some("release"))
    }

    fn cargo(&self) -> Command {
        let mut cargo = Command::new("cargo");
        cargo.args(&self.toolchain);
        cargo
    }

    /// The command that builds with line tables, and starts each program as `runner -- PROGRAM`.
    /// The user's own `--config` comes later, so it takes precedence.
    pub fn command(&self, runner: &[OsString]) -> Result<Command> {
        let mut cargo = self.cargo();
        cargo.arg(&self.words[0]);
        let profile = self.named_profile().unwrap_or_else(|| match self.action {
            Action::Run => {
                cargo.arg("--release");
                "release"
            }
            Action::Test => "test",
            Action::Bench => "bench",
        });
        // Full information is the default of these two, so nothing is built again for them.
        // `line-tables-only` would leave inlined functions without their modules' names.
        let debug = if matches!(profile, "dev" | "test") { "full" } else { "limited" };
        for setting in [format!("debug=\"{debug}\""), "strip=\"none\"".into()] {
            cargo.arg("--config").arg(format!("profile.{}.{setting}", toml_string(profile)));
        }
        let runner = runner.iter().map(|word| word.to_str().map(toml_string));
        let runner: Option<Vec<_>> = runner.chain([Some(toml_string("--"))]).collect();
        let runner = runner.context("Cargo passes on only UTF-8: rename the file")?.join(",");
        for target in self.targets() {
            cargo.arg("--config").arg(format!("target.{}.runner=[{runner}]", toml_string(&target)));
        }
        cargo.args(&self.words[1..]);
        Ok(cargo)
    }

    /// A runner for a named target takes precedence over one for a `cfg`. The `cfg` serves a target
    /// that only Cargo's configuration names.
    fn targets(&self) -> BTreeSet<String> {
        let version = self.cargo().arg("-vV").stdin(Stdio::null()).output();
        let version = version.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
        let host =
            version.iter().flat_map(|it| it.lines()).find_map(|it| it.strip_prefix("host: "));
        self.values_of("--target").chain(host).chain(["cfg(all())"]).map(String::from).collect()
    }
}

/// Whether the next word is the value of this option of `cargo run`.
fn takes_value(option: &str) -> bool {
    const LONG: &str = "message-format color config package bin example features jobs profile \
                        target target-dir manifest-path lockfile-path";
    match option.strip_prefix("--") {
        Some(name) => LONG.split(' ').any(|it| it == name),
        None => option.strip_prefix('-').is_some_and(|switches| {
            matches!(switches.trim_start_matches(['q', 'v', 'r']), "p" | "F" | "j" | "Z")
        }),
    }
}

/// JSON's escapes are all TOML's too.
fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_own_options_name_no_profile() {
        let cases = [
            ("run src -r", None),
            ("run -- --profile x", None),
            ("run --bin app src --profile x", None),
            ("run --bin app --profile x src", Some("x")),
            ("run -qp app -r", Some("release")),
            ("test filter -r", Some("release")),
        ];
        for (line, profile) in cases {
            let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
            assert_eq!(Invocation::parse(&words).unwrap().named_profile(), profile, "{line}");
        }
    }
}
