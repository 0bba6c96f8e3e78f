//! Queries and views, on profiles written as text.

mod actions;
mod call_tree;
mod edges;
mod events;
mod for_work;
mod given;
mod glass;
mod heap;
mod idle;
mod links;
mod locks;
mod my_code;
mod pairing;
mod properties;
mod requests;
mod runs;
mod sharing;
mod stacks;
mod statements;

use std::sync::Arc;

use stackglass_analysis::model::*;
use stackglass_analysis::query::{Query, Transform};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::table::{self, Grouping};

const MS: u64 = 1_000_000;

/// Functions named `lib_…` are a library's, `[…` are waits, and the rest are the user's.
fn add_stack(builder: &mut ProfileBuilder, frames: &str) -> StackId {
    let stack = frames.split(';').fold(None, |caller, frame| {
        let (name, line) =
            frame.split_once('@').map_or((frame, 0), |(name, line)| (name, line.parse().unwrap()));
        let (library, file) = match name.starts_with("lib_") {
            true => ("/usr/lib/libx.so", "/usr/src/x.c"),
            false => ("/home/app/app", "/home/app/app.c"),
        };
        let (library, file) = (Some(builder.library(library, &[])), Some(builder.file(file)));
        let function = Function { library, file, ..Function::named(builder.string(name)) };
        let location = if name.starts_with('[') {
            builder.frame(name, FunctionKind::Wait)
        } else {
            let function = builder.function(function);
            builder.location(Location {
                function,
                place: Place { file, line, address: 0 },
                inlined: false,
            })
        };
        Some(builder.stack(caller, location))
    });
    stack.unwrap()
}

/// Each line is `[THREAD>]FRAMES MILLISECONDS`; a thread's lines follow one another in time.
fn timed(text: &str) -> ProfileBuilder {
    let mut builder = ProfileBuilder::new("test");
    builder.meta.mode = Some(Mode::Wall);
    builder.metric("wall", Unit::Nanoseconds);
    builder.metric(SAMPLES, Unit::Samples);
    let mut clocks = [0; 10];
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (tid, line) =
            line.split_once('>').map_or((1, line), |(tid, rest)| (tid.parse().unwrap(), rest));
        let (frames, length) = line.rsplit_once(' ').unwrap();
        let (stack, length) = (add_stack(&mut builder, frames), length.parse::<u64>().unwrap());
        let thread = builder.thread(1, tid, &format!("t{tid}"), "app");
        builder.sample(
            stack,
            thread,
            Some(clocks[tid as usize]),
            &[(length * MS) as f64, length as f64],
        );
        clocks[tid as usize] += length * MS;
    }
    builder
}

fn select(profile: &Profile, query: Query) -> Selection {
    profile.validate().unwrap();
    Selection::new(Arc::new(profile.clone()), &query).unwrap()
}

fn transformed(profile: &Profile, transforms: &[Transform]) -> Selection {
    select(profile, Query { transforms: transforms.into(), ..Query::default() })
}

/// `name self/total`, by name; times in milliseconds.
fn figures(selection: &Selection, grouping: Grouping) -> String {
    let unit = if selection.metric().unit == Unit::Nanoseconds { MS as f64 } else { 1.0 };
    let round = |cost: f64| (cost / unit * 100.0).round() / 100.0;
    let rows = table::rows(selection, grouping).into_iter().map(|row| {
        let bound = if row.at_least { "≥" } else { "" };
        format!(
            "{} {}/{bound}{}",
            row.name(selection.profile(), grouping),
            round(row.own),
            round(row.total.unwrap())
        )
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows.join(", ")
}

fn functions(selection: &Selection) -> String {
    figures(selection, Grouping::Function)
}
