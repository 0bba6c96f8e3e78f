//! What stands above every report: what was measured, and how far to trust it.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use stackglass_analysis::model::{Unit, Warning};
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::explain::scope;
use stackglass_analysis::view::table::gc_cost;
use stackglass_analysis::view::threads::idle_count;
use stackglass_analysis::view::warnings::{all_samples, warnings};
use stackglass_analysis::words::{amount, counted, metric_label, plain, quantity, share};

use super::grid::BOLD;

const NOTE: Style = AnsiColor::Yellow.on_default();

pub fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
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
    if selection.query().hide_idle_threads {
        let idle = counted(idle_count(selection.profile()) as f64, "idle thread");
        writeln!(
            out,
            "{NOTE}Left out: {idle}.{NOTE:#} `--by thread` lists all, and `--thread` picks any."
        )?;
    }
    write_warnings(&warnings(selection), out)?;
    writeln!(out)
}

pub fn write_warnings(warnings: &[Warning], out: &mut dyn Write) -> io::Result<()> {
    warnings.iter().try_for_each(|Warning { text, remedy }| {
        let gap = if remedy.is_empty() { "" } else { " " };
        writeln!(out, "{NOTE}{}{NOTE:#}{gap}{}", plain(text), plain(remedy))
    })
}

fn facts(selection: &Selection) -> Vec<String> {
    let (profile, metric) = (selection.profile(), selection.metric());
    let mut facts = vec![match metric.unit {
        Unit::Samples | Unit::Count => quantity(selection.total(), metric),
        unit => format!("{}: {}", metric_label(metric), amount(selection.total(), unit)),
    }];
    if scope(selection.query()) != scope(&Query::default()) {
        facts[0] += " after filters";
    }
    if profile.meta.duration > 0 {
        facts.push(format!("{} elapsed", amount(profile.meta.duration as f64, Unit::Nanoseconds)));
    }
    let Some(samples) = selection.samples() else { return facts };
    if metric.unit != Unit::Samples {
        facts.push(counted(samples, "sample"));
    }
    let lost = profile.meta.lost as f64;
    // Most formats do not say what they missed.
    if lost > 0.0 || ["stackglass", "Stackprof"].contains(&&*profile.meta.format) {
        facts.push(format!("{} missed", share(lost, lost + all_samples(profile).unwrap_or(0.0))));
    }
    if let Some(gc) = gc_cost(selection) {
        facts.push(format!("{} GC", share(gc, selection.whole())));
    }
    facts
}
