//! The query's flags.

use std::sync::Arc;

use anyhow::{Result, bail};
use stackglass_analysis::model::{FunctionId, Profile};
use stackglass_analysis::query::{
    FunctionKey, MyCode, Query, SpanFilter, SpanPick, TimeRange, Transform,
};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::table::{functions_like, functions_named};
use stackglass_analysis::words::plain;

use crate::report::describe_function;

const CANDIDATES: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Query")]
pub struct QueryArgs {
    /// What to weigh, as the profile names it: cpu, wall, samples, Ir, io-bytes
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Keep only this thread or process, by name or id
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// Keep only this stretch of time, such as 1.5s..2s or 300ms..
    #[arg(long, value_name = "FROM..TO", value_parser = time_range)]
    range: Option<TimeRange>,
    /// Keep only the spans of this name or route, with * for any part of a segment; add ' #3' for the third, or ' #slow' or ' #typical'
    #[arg(long, value_name = "NAME", value_parser = span_filter)]
    span: Option<SpanFilter>,
    /// Make this function the root, and drop the samples without it
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// Drop the samples that have this function
    #[arg(long, value_name = "FUNCTION")]
    exclude: Vec<String>,
    /// Count what this function calls as its own cost
    #[arg(long, value_name = "FUNCTION")]
    collapse: Vec<String>,
    /// Give the cost of this function or library to its callers
    #[arg(long, value_name = "NAME")]
    hide: Vec<String>,
    /// Show each recursion as one call
    #[arg(long)]
    collapse_recursion: bool,
    /// Charge other code's cost to its caller in your code: the project's, or that in DIR
    #[arg(long, value_name = "DIR", num_args = 0..=1, require_equals = true)]
    my_code: Option<Vec<String>>,
}

impl QueryArgs {
    /// The query, with each name looked up in the first of `profiles` that has it.
    pub fn query(&self, profiles: &[Arc<Profile>]) -> Result<Query> {
        let mut query = Query { metric: self.metric.clone(), ..Query::default() };
        let key = |name: &String| function_key(profiles, &query, name);
        let is_library = |name: &String| {
            profiles
                .iter()
                .any(|profile| profile.libraries.ids().any(|id| profile.library_name(id) == name))
        };
        let hide = |name: &String| match is_library(name) {
            true => Ok(Transform::HideLibrary(name.clone())),
            false => key(name).map(Transform::Hide),
        };
        let my_code = |folders: &Vec<String>| {
            let absolute =
                |folder: &String| Ok(std::path::absolute(folder)?.to_string_lossy().into());
            let folders = folders.iter().map(absolute).collect::<Result<_>>()?;
            Ok(Transform::MyCode(MyCode { folders, ..MyCode::default() }))
        };
        let transforms = (self.exclude.iter().map(|name| key(name).map(Transform::Exclude)))
            .chain(self.focus.iter().map(|name| key(name).map(Transform::Focus)))
            .chain(self.collapse.iter().map(|name| key(name).map(Transform::Collapse)))
            .chain(self.hide.iter().map(hide))
            .chain(self.my_code.iter().map(my_code))
            .chain(self.collapse_recursion.then_some(Ok(Transform::CollapseRecursion)));
        query.transforms = transforms.collect::<Result<_>>()?;
        query.threads.clone_from(&self.thread);
        query.range = self.range;
        query.spans.clone_from(&self.span);
        Ok(query)
    }
}

fn function_key(profiles: &[Arc<Profile>], whole: &Query, name: &str) -> Result<FunctionKey> {
    let mut failure = anyhow::anyhow!("there is no profile to find `{name}` in");
    for profile in profiles {
        let selection = Selection::new(profile.clone(), whole)?;
        let found = functions_named(&selection, name);
        // A transform takes all the functions of one name, so only different names are ambiguous.
        match found.first().map(|&first| profile.name(first)) {
            Some(full) if found.iter().all(|&id| profile.name(id) == full) => {
                return Ok(FunctionKey::named(full));
            }
            _ => match find_function(&selection, name) {
                Ok(function) => return Ok(FunctionKey::of(profile, function)),
                Err(error) => failure = error,
            },
        }
    }
    Err(failure)
}

/// The one function that `name` means. `NAME@PLACE` picks among namesakes by library or file.
pub fn find_function(selection: &Selection, name: &str) -> Result<FunctionId> {
    let profile = selection.profile();
    let mut found = functions_named(selection, name);
    if let Some((bare, place)) = name.rsplit_once('@').filter(|_| found.is_empty()) {
        found = functions_named(selection, bare);
        found.retain(|&id| describe_function(profile, id).split(", ").any(|part| part == place));
    }
    let list = |functions: &[FunctionId]| -> String {
        let line = |&id: &FunctionId| {
            format!("\n  {}  {}", plain(profile.name(id)), plain(&describe_function(profile, id)))
        };
        functions.iter().take(CANDIDATES).map(line).collect()
    };
    match &found[..] {
        [one] => Ok(*one),
        [] => match &functions_like(selection, name)[..] {
            [] => bail!(
                "no function `{name}` has a cost here; `stackglass report` lists those that do"
            ),
            like => bail!("no function `{name}` has a cost here. Did you mean:{}", list(like)),
        },
        all => bail!(
            "`{name}` could be any of {} functions. Give a full name, or NAME@PLACE with a library or file from:{}",
            all.len(),
            list(all)
        ),
    }
}

fn time_range(text: &str) -> Result<TimeRange> {
    let Some((start, end)) = text.split_once("..") else {
        bail!("write FROM..TO, such as 1.5s..2s");
    };
    let time = |text: &str, open: u64| match text.trim() {
        "" => Ok(open),
        text => humantime::parse_duration(text)
            .map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX)),
    };
    let range = TimeRange { start: time(start, 0)?, end: time(end, u64::MAX)? };
    anyhow::ensure!(range.start < range.end, "FROM must come before TO");
    Ok(range)
}

fn span_filter(text: &str) -> Result<SpanFilter> {
    let picked = text.rsplit_once(" #").and_then(|(name, pick)| match pick {
        "slow" => Some((name, SpanPick::Slow)),
        "typical" => Some((name, SpanPick::Typical)),
        number => Some((name, SpanPick::Number(number.parse().ok()?))),
    });
    let (name, pick) = picked.unwrap_or((text, SpanPick::All));
    Ok(SpanFilter { name: name.into(), pick })
}
