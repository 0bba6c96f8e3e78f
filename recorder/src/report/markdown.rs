//! `diff --markdown`: a comment for a pull request, in GitHub's dialect of Markdown.
//!
//! All text from a profile stands in code spans. Nothing else keeps a forge from turning `@name`
//! or `#12` into a mention.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use stackglass_analysis::model::{Unit, Warning, WarningKind, base_name};
use stackglass_analysis::share::without_folders;
use stackglass_analysis::view::diff::Change;
use stackglass_analysis::view::runs::{Runs, Verdict};
use stackglass_analysis::view::warnings::caveats;
use stackglass_analysis::words::{amount, counted, metric_label, plain};

use super::diff::{describe_runs, noise};
use super::{describe_function, function_name};
use stackglass_host::client::is_url;

const ROWS: usize = 10;
/// A row is listed if it moved by this share of the larger total.
const LEAST_CHANGE: f64 = 0.005;
const MOST_WARNINGS: usize = 4;
/// A forge refuses a very long comment.
const LONGEST_TEXT: usize = 300;

pub struct Link {
    text: &'static str,
    url: String,
}

pub fn write(
    runs: &Runs,
    limit: Option<f64>,
    most: Option<usize>,
    link: Option<Link>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (total, metric) = (runs.total(), runs.sums.after.metric());
    let is_heap = runs.sums.after.heap_metric().is_some();
    let heading = match runs.verdict(limit) {
        None => "No verdict: a run failed",
        Some(Verdict::Slower) if is_heap => "More",
        Some(Verdict::Faster) if is_heap => "Less",
        Some(Verdict::Slower) => "Slower",
        Some(Verdict::Faster) => "Faster",
        Some(Verdict::Same) => "About the same",
    };
    let [before, after] = [total.before, total.after].map(|cost| amount(cost, metric.unit));
    writeln!(out, "### {heading}\n")?;
    write!(out, "{}: {before} → {after}", code(&metric_label(metric)))?;
    if total.before > 0.0 {
        write!(out, " (**{:+.1}%**)", 100.0 * total.difference() / total.before)?;
    }
    match runs.verdict_of_totals(limit) {
        _ if total.difference() == 0.0 => {}
        Verdict::Same if total.is_noise => write!(out, ", within {}", noise(runs))?,
        Verdict::Same => write!(out, ", within the limit of {}", percent(runs.limit(limit)))?,
        Verdict::Slower if limit.is_some() => {
            write!(out, ", past the limit of {}", percent(runs.limit(limit)))?
        }
        _ => {}
    }
    let about_runs = describe_runs(runs).unwrap_or_else(|| "One run a side.".into());
    writeln!(out, ". {about_runs}")?;
    for failure in runs.failures() {
        writeln!(out, "\n**{failure}** It may have done only part of the work.")?;
    }

    let least = total.before.abs().max(total.after.abs()) * LEAST_CHANGE;
    let has_moved = |change: Change| !change.is_noise && change.difference().abs() >= least;
    let functions = runs.functions().into_iter().filter(|it| has_moved(it.own)).map(|change| {
        let (profile, function) = runs.sums.function_of(&change);
        let place = Some(describe_function(profile, function)).filter(|it| !it.is_empty());
        let state = change.mark();
        let place = place.map(|place| format!(" in {}", cell(&place))).unwrap_or_default();
        (format!("{}{place}{state}", cell(&function_name(profile, function))), change.own)
    });
    let most = most.unwrap_or(ROWS);
    table("Function", functions.collect(), metric.unit, most, out)?;
    let project = format!("{}/", runs.sums.after.profile().meta.project);
    let lines = runs.lines().into_iter().filter(|it| has_moved(it.own)).map(|change| {
        // A comment is public, and the folders outside the project are the machine's own.
        let inside = change.path.strip_prefix(&project).filter(|_| project != "/");
        let place = format!("{}:{}", inside.unwrap_or(base_name(change.path)), change.line);
        (cell(&place) + if change.is_gone { " (gone)" } else { "" }, change.own)
    });
    table("Line", lines.collect(), metric.unit, most, out)?;

    write_warnings(runs, out)?;
    link.map_or(Ok(()), |Link { text, url }| writeln!(out, "\n[{text}]({url})"))
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

fn table(
    heading: &str,
    rows: Vec<(String, Change)>,
    unit: Unit,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n| {heading} | Self before | Self after | Change |\n|---|--:|--:|--:|")?;
    for (name, change) in rows.iter().take(most) {
        let [before, after] = [change.before, change.after].map(|cost| amount(cost, unit));
        writeln!(out, "| {name} | {before} | {after} | {} |", change.signed(unit))?;
    }
    match rows.len().saturating_sub(most) {
        0 => Ok(()),
        more => writeln!(out, "\nAnd {}.", counted(more as f64, "more row")),
    }
}

/// One of each kind for each side, since its runs mostly repeat them with other figures.
fn write_warnings(runs: &Runs, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = Vec::new();
    for (side, selection) in [("Before", runs.sums.before), ("After", runs.sums.after)] {
        let mut kinds = HashSet::new();
        let is_new = |it: &Warning| it.kind == WarningKind::Other || kinds.insert(it.kind);
        let warnings = caveats(selection).into_iter().filter(is_new).take(MOST_WARNINGS);
        lines.extend(warnings.map(|it| format!("- {side}: {}", code(&without_folders(&it.text)))));
    }
    if lines.is_empty() { Ok(()) } else { writeln!(out, "\n{}", lines.join("\n")) }
}

/// A code span, whose fence is longer than any run of backticks inside it.
fn code(text: &str) -> String {
    let mut text = plain(text).into_owned();
    if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
        text.replace_range(end.., "…");
    }
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// A code span in a table, where a bare `|` would end the cell. Parsers disagree on whether `\\|`
/// ends it, so a backslash is kept apart from a `|` that follows it.
fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\ |")).replace('|', "\\|")
}

/// Where a reader can explore the runs, if they were given as share URLs.
pub fn link(before: &[PathBuf], after: &[PathBuf]) -> Option<Link> {
    let (old, new) = (share_url(before), share_url(after)?);
    let is_single = before.len() == 1 && after.len() == 1;
    // A host's page opens only the profiles that it holds itself.
    Some(match old.filter(|old| old.0 == new.0) {
        Some((host, id)) => Link {
            text: if is_single {
                "Explore the comparison"
            } else {
                "Explore each side's first run"
            },
            url: format!("{host}/#url={}&baseline={id}", new.1),
        },
        None => Link { text: "Explore the new profile", url: format!("{}/{}", new.0, new.1) },
    })
}

/// The host and the id of the first run. A URL with a password or a query is none to publish.
fn share_url(runs: &[PathBuf]) -> Option<(&str, &str)> {
    let url = runs.first()?.to_str()?.split('#').next()?;
    let (host, id) = url.rsplit_once('/')?;
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/%[]".contains(c));
    let is_id = id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit());
    (is_url(url) && is_plain && is_id).then_some((host, id))
}
