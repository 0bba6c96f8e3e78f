//! The flags that choose what a copy of a profile holds, and the list that shows it to the user.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use stackglass_analysis::share::{Contents, Part};
use stackglass_analysis::words;

/// Of folders and I/O targets. Source files are always listed in full.
const ITEMS_SHOWN: usize = 5;
/// No flag leaves these out, so the user should see more of them.
const SPAN_NAMES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Omissions {
    /// Leave these out of what is sent. They stay out of later copies too
    #[arg(long, value_name = "PARTS", value_delimiter = ',', ignore_case = true)]
    without: Vec<Private>,

    /// Send whole source files, and not only the sampled functions
    #[arg(long)]
    whole_files: bool,
}

impl Omissions {
    pub fn parts(&self) -> Vec<Part> {
        let asked = self.without.iter().map(|private| private.part());
        asked.chain((!self.whole_files).then_some(Part::UnsampledSource)).collect()
    }

    /// The flags as they were given, each after a space.
    pub fn flags(&self) -> String {
        let without = self.without.iter().map(|part| format!(" --without {}", part.name()));
        without.chain(self.whole_files.then(|| " --whole-files".into())).collect()
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Private {
    /// Source text and machine code
    Source,
    /// The folders in every path
    Paths,
    /// The command lines
    Command,
    /// The files and peers of I/O calls and waits
    Io,
    /// The machine's name
    Host,
    /// The labels, with the commit and the branch
    Labels,
    /// The start time and the exit status
    Run,
    /// The text of database statements
    Queries,
}

impl Private {
    fn part(self) -> Part {
        match self {
            Self::Source => Part::Source,
            Self::Paths => Part::Paths,
            Self::Command => Part::Command,
            Self::Io => Part::IoTargets,
            Self::Host => Part::Host,
            Self::Labels => Part::Labels,
            Self::Run => Part::Run,
            Self::Queries => Part::Queries,
        }
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}

/// What `--without` calls `part`.
fn name_of(part: Part) -> String {
    let private = Private::value_variants().iter().find(|private| private.part() == part);
    private.map(|private| private.name()).unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Long lists are cut short.
    Brief,
    Full,
}

/// Says on stderr what `subject`, such as `report.html`, holds.
pub fn describe(subject: &str, contents: &Contents, detail: Detail) -> Result<()> {
    let mut text = format!("{} holds:\n  {}\n", words::plain(subject), contents.always);
    let mut list = |heading: String, items: &[String], most: usize| {
        let shown = if detail == Detail::Full { usize::MAX } else { most };
        text += &format!("  {heading}\n");
        for item in items.iter().take(shown) {
            text += &format!("      {}\n", words::plain(item));
        }
        if let more @ 1.. = items.len().saturating_sub(shown) {
            text += &format!("      and {more} more (`stackglass upload --dry-run` lists all)\n");
        }
    };
    if let Some(summary) = contents.span_summary() {
        list(summary, &contents.span_names, SPAN_NAMES_SHOWN);
    }
    for holding in &contents.optional {
        let heading = format!("{}  (--without {})", holding.summary, name_of(holding.part));
        let most = if holding.part == Part::Source { usize::MAX } else { ITEMS_SHOWN };
        list(heading, &holding.items, most);
    }
    if !contents.withheld.is_empty() {
        let names: Vec<String> = contents.withheld.iter().copied().map(name_of).collect();
        text += &format!("Left out: {}.\n", names.join(", "));
    }
    Ok(anstream::stderr().write_all(text.as_bytes())?)
}
