//! What stands above every report: what was measured, where it went, and how far to trust it.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use stackglass_analysis::model::{Unit, Warning};
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::explain::scope;
use stackglass_analysis::view::overview::findings;
use stackglass_analysis::view::recording;
use stackglass_analysis::view::table::gc_cost;
use stackglass_analysis::view::threads::{idle_count, without_waiting_for_a_core};
use stackglass_analysis::view::warnings::{caveats, failure};
use stackglass_analysis::words::{amount, counted, metric_label, plain, quantity, share};

use super::grid::{BOLD, DIM};

const NOTE: Style = AnsiColor::Yellow.on_default();

/// Whether a heading names the longest wait and the costliest line.
#[derive(Clone, Copy, PartialEq)]
pub enum Findings {
    Shown,
    LeftOut,
}

pub fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    write_with(selection, None, Findings::Shown, out)
}

/// The heading of a report that ranks code. Where waiting for a core is most of the time, it says
/// so, and returns the rest for the report to rank.
pub fn write_for_ranking(
    selection: &Selection,
    findings: Findings,
    out: &mut dyn Write,
) -> io::Result<Option<Selection>> {
    let rest = without_waiting_for_a_core(selection);
    write_with(selection, rest.as_ref(), findings, out)?;
    Ok(rest)
}

fn write_with(
    selection: &Selection,
    rest: Option<&Selection>,
    wanted: Findings,
    out: &mut dyn Write,
) -> io::Result<()> {
    let meta = &selection.profile().meta;
    let mode = meta.mode.map(|mode| format!(", {} mode", mode.name()));
    writeln!(
        out,
        "{BOLD}{}{BOLD:#} ({}{})",
        plain(&meta.title),
        plain(&meta.format),
        mode.unwrap_or_default()
    )?;
    writeln!(out, "{}", plain(&facts(selection).join(" · ")))?;
    if let facts @ [_, ..] = &recording::facts(meta)[..] {
        writeln!(out, "{DIM}{}{DIM:#}", plain(&facts.join(" · ")))?;
    }
    write_warnings(failure(selection.profile()).as_slice(), out)?;
    if selection.query().hide_idle_threads {
        let idle = counted(idle_count(selection.profile()) as f64, "idle thread");
        writeln!(
            out,
            "{NOTE}Left out: {idle}.{NOTE:#} `--by thread` lists all, and `--thread` picks any."
        )?;
    }
    if let Some(rest) = rest {
        let (waited, unit) = (selection.total() - rest.total(), selection.metric().unit);
        writeln!(
            out,
            "{NOTE}{} ({}) was waiting for a core: more threads wanted to run than the machine \
             allowed.{NOTE:#} The figures below are of the other {}.",
            amount(waited, unit),
            share(waited, selection.whole()),
            amount(rest.total(), unit)
        )?;
    }
    if wanted == Findings::Shown {
        for finding in findings(rest.unwrap_or(selection)) {
            writeln!(out, "{}", plain(&finding.to_string()))?;
        }
    }
    write_warnings(&caveats(selection), out)?;
    writeln!(out)
}

pub fn write_warnings(warnings: &[Warning], out: &mut dyn Write) -> io::Result<()> {
    warnings.iter().try_for_each(|Warning { text, remedy, .. }| {
        let gap = if remedy.is_empty() { "" } else { " " };
        writeln!(out, "{NOTE}{}{NOTE:#}{gap}{}", plain(text), plain(remedy))
    })
}

fn facts(selection: &Selection) -> Vec<String> {
    let (profile, metric) = (selection.profile(), selection.metric());
    let mut facts = vec![match metric.unit {
        Unit::Count if selection.heap_metric().is_some() => {
            quantity(selection.total().round(), metric)
        }
        Unit::Samples | Unit::Count => quantity(selection.total(), metric),
        unit => format!("{}: {}", metric_label(metric), amount(selection.total(), unit)),
    }];
    // Idle threads have a line of their own, and the user did not ask to leave them out.
    let asked = Query { hide_idle_threads: false, ..selection.query().clone() };
    if scope(&asked) != scope(&Query::default()) {
        facts[0] += " after filters";
    }
    if profile.meta.duration > 0 {
        facts.push(format!("{} elapsed", amount(profile.meta.duration as f64, Unit::Nanoseconds)));
    }
    let Some(samples) = selection.samples() else { return facts };
    if metric.unit != Unit::Samples {
        facts.push(counted(samples, "sample"));
    }
    if let Some(gc) = gc_cost(selection) {
        facts.push(format!("{} GC", share(gc, selection.whole())));
    }
    facts
}
