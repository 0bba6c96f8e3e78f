//! The text of OProfile's `opreport -l`: a flat list of symbols, with no calls or stacks.
//!
//! Columns are padded but never cut, and names hold spaces, so a row is split by the shape of
//! each column and not by offsets.

use super::error::quote;
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

/// Whether this is the first of the lines that describe the events, or the columns' titles.
pub(super) fn recognises(text: &[u8]) -> bool {
    const MOST_HEADER_LINES: usize = 40;
    const STARTS: [&[u8]; 5] =
        [b"CPU: ", b"Counted ", b"Profiling through timer", b"samples ", b"vma "];
    let mut lines = text.split(|&byte| byte == b'\n').take(MOST_HEADER_LINES);
    STARTS.iter().any(|start| text.starts_with(start))
        && lines.any(|line| Layout::parse(&String::from_utf8_lossy(line)).is_some())
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("OProfile");
    let (mut events, mut layout) = (Vec::new(), None);
    let (mut metrics, mut cut) = (Vec::new(), false);
    // The sum of each column of percentages.
    let mut shares = Vec::<f64>::new();
    while let Some(line) = input.next_line()? {
        let text = String::from_utf8_lossy(line.text);
        let Some(columns) = &layout else {
            let event =
                text.split_whitespace().skip_while(|word| !word.ends_with("Counted")).nth(1);
            events.extend(event.map(str::to_owned));
            layout = Layout::parse(&text);
            let counts = layout.as_ref().map_or(0, Layout::counts);
            metrics =
                (0..counts).map(|column| metric(&mut builder, &events, column, counts)).collect();
            continue;
        };
        if text.starts_with("-----") {
            return Err(line
                .error("this report has a call graph, whose rows repeat")
                .remedy(REMEDY));
        }
        // With `--details`, each symbol's addresses follow it, indented.
        if text.trim().is_empty() || columns.has_details() && text.starts_with(' ') {
            continue;
        }
        match columns.row(&text) {
            Some(mut row) => {
                shares.resize(row.shares.len(), 0.0);
                shares.iter_mut().zip(&row.shares).for_each(|(sum, share)| *sum += share);
                if !line.ended && !is_whole(&shares) {
                    // Half a name would be another name.
                    (row.symbol, cut) = ("[unknown]", true);
                }
                row.add(&mut builder, &metrics);
            }
            None if !line.ended => cut = true,
            None if text.starts_with("warning: ") => {}
            None => {
                let cause = format!("{} does not fit the columns' titles", quote(line.text));
                return Err(line.error(cause).remedy(REMEDY));
            }
        }
    }
    if cut {
        input.cut_short();
    }
    if !is_whole(&shares) {
        builder.warn_of(
                WarningKind::IncompleteFile,
            format!("The report is incomplete: its rows add up to {:.1}% of the samples, and shares here are of that part.", shares[0]),
            "Save the whole output of `opreport -l`, without `--threshold`.",
        );
    }
    Ok(builder.finish())
}

/// Each column adds up to 100%, or, with `--global-percent`, all of them together do.
fn is_whole(shares: &[f64]) -> bool {
    const ROUNDED: f64 = 99.9;
    let together = shares.iter().sum::<f64>();
    shares.is_empty()
        || shares.iter().any(|&sum| sum >= ROUNDED)
        || (ROUNDED..=100.1).contains(&together)
}

const REMEDY: &str = "Save the output of plain `opreport -l`.";

/// Where one event has several columns, they are its cores or threads, and add up.
fn metric(builder: &mut ProfileBuilder, events: &[String], column: usize, columns: usize) -> usize {
    let name = events.get(column * events.len() / columns).map_or(SAMPLES, String::as_str);
    let repeats = events.len() == columns && events[..column].iter().any(|event| event == name);
    let name = if repeats { format!("{name}:{}", column + 1) } else { name.into() };
    builder.metric(&name, Unit::Samples)
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Address,
    Count,
    Share,
    RunningSum,
    Source,
    Image,
    Application,
    Symbol,
}

struct Layout(Vec<Column>);

#[derive(Default)]
struct Row<'a> {
    counts: Vec<f64>,
    shares: Vec<f64>,
    source: Option<(&'a str, u32)>,
    image: Option<&'a str>,
    application: Option<&'a str>,
    symbol: &'a str,
}

impl Layout {
    fn parse(mut titles: &str) -> Option<Self> {
        const MOST_COLUMNS: usize = 4096;
        const TITLES: [(&str, Column); 9] = [
            ("vma", Column::Address),
            ("samples", Column::Count),
            ("%", Column::Share),
            ("cum. samples", Column::RunningSum),
            ("cum. %", Column::RunningSum),
            ("linenr info", Column::Source),
            ("image name", Column::Image),
            ("app name", Column::Application),
            ("symbol name", Column::Symbol),
        ];
        let mut columns = Vec::new();
        while !titles.trim_start().is_empty() && columns.len() < MOST_COLUMNS {
            let (title, column) =
                TITLES.iter().find(|(title, _)| titles.trim_start().starts_with(title))?;
            titles = &titles.trim_start()[title.len()..];
            columns.push(*column);
        }
        (columns.contains(&Column::Count) && columns.last() == Some(&Column::Symbol))
            .then_some(Self(columns))
    }

    fn counts(&self) -> usize {
        self.0.iter().filter(|&&column| column == Column::Count).count()
    }

    fn has_details(&self) -> bool {
        self.0[0] == Column::Address
    }

    fn row<'a>(&self, text: &'a str) -> Option<Row<'a>> {
        let (mut row, mut rest) = (Row::default(), text.trim());
        for column in &self.0[..self.0.len() - 1] {
            let field;
            (field, rest) = split_field(rest)?;
            match column {
                Column::Count => row.counts.push(field.parse::<u64>().ok()? as f64),
                Column::Share => row.shares.push(field.replace(',', ".").parse().ok()?),
                Column::RunningSum => drop(field.replace(',', ".").parse::<f64>().ok()?),
                Column::Source => {
                    let place = field.rsplit_once(':');
                    row.source = place.and_then(|(file, line)| Some((file, line.parse().ok()?)));
                }
                Column::Image => row.image = Some(field),
                Column::Application => row.application = Some(field),
                Column::Address | Column::Symbol => {}
            }
        }
        Some(Row { symbol: rest, ..row })
    }
}

/// A field is a word, or `(no location information)`, or a region: `anon (tgid:1 range:…)`.
fn split_field(text: &str) -> Option<(&str, &str)> {
    let word = text.find([' ', '\t'])?;
    let has_spaces = text.starts_with("(no ") || text[word..].starts_with(" (tgid:");
    let end = if has_spaces { text.find(')')? + 1 } else { word };
    Some((&text[..end], text[end..].trim_start())).filter(|(_, rest)| !rest.is_empty())
}

impl Row<'_> {
    fn add(&self, builder: &mut ProfileBuilder, metrics: &[usize]) {
        let image = self.image.or(self.application);
        let is_image =
            |image| base_name(self.symbol) == base_name(image) && self.symbol.contains(['/', '(']);
        let kind = match image {
            Some(image) if image.contains("vmlinux") || image == "kallsyms" => FunctionKind::Kernel,
            _ if matches!(self.symbol, "(no symbols)" | "[unknown]")
                || image.is_some_and(is_image) =>
            {
                FunctionKind::Unnamed
            }
            _ => FunctionKind::Code,
        };
        let function = Function {
            library: image.map(|image| builder.library(image, &[])),
            file: self.source.map(|(file, _)| builder.file(file)),
            line: self.source.map_or(0, |(_, line)| line),
            kind,
            name: builder.string(self.symbol),
        };
        let function = builder.function(function);
        let location = builder.location(Location::of(function));
        let stack = builder.stack(None, location);
        let thread = builder.thread(0, 0, "", self.application.unwrap_or_default());
        let mut costs = vec![0.0; builder.metrics.len()];
        metrics.iter().zip(&self.counts).for_each(|(&metric, count)| costs[metric] += count);
        builder.sample(stack, thread, None, &costs);
    }
}

#[cfg(test)]
mod tests {
    use crate::import::{OpenOptions, open};

    /// `image symbol costs` for each row.
    fn rows(report: &str) -> Vec<String> {
        let profile = open(report.as_bytes(), &mut OpenOptions::default()).unwrap();
        let row = |(row, &stack)| {
            let function = profile.leaf(stack);
            let image =
                profile.functions[function].library.map_or("", |id| profile.library_path(id));
            let costs: Vec<_> = profile.samples.costs.row(row).collect();
            format!("{image}|{}|{costs:?}", profile.name(function))
        };
        profile.samples.stack.iter().enumerate().map(row).collect()
    }

    #[test]
    fn images_and_symbols_may_hold_spaces() {
        let report = "warning: /ext4 could not be found.\nCPU: Core 2\nCounted A events\nCounted B events\n\
            samples  %  samples  %  image name  app name  symbol name\n\
            6 60.0 1 8.5e-04 anon (tgid:4 range:0x1-0x2) java anon (tgid:4 range:0x1-0x2)\n\
            4 40.0 0 0       libapp.so   java   f(int, char) const\n";
        let anon = "anon (tgid:4 range:0x1-0x2)";
        assert_eq!(
            rows(report),
            [format!("{anon}|{anon}|[6.0, 1.0]"), "libapp.so|f(int, char) const|[4.0, 0.0]".into()]
        );
    }

    #[test]
    fn details_and_running_sums_are_not_counted_again() {
        let report = "vma  samples  cum. samples  %  cum. %  linenr info  symbol name\n\
            400 5 5 62.5 62.5 a.c:3 f\n  400 2 2 40 40 a.c:3\n  404 3 5 60 100 a.c:4\n\
            500 3 8 37.5 100 (no location information) g\n";
        assert_eq!(rows(report), ["|f|[5.0]", "|g|[3.0]"]);
    }

    #[test]
    fn a_call_graph_is_refused() {
        let report = "samples  %  symbol name\n-----------\n  1 100 f\n";
        let error = open(report.as_bytes(), &mut OpenOptions::default()).unwrap_err();
        assert!(error.to_string().contains("opreport -l"), "{error}");
    }
}
