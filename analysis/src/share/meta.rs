//! What a shared copy says about itself.

use super::mask::masked_meta;
use super::names::{Names, PROJECT};
use crate::model::*;
use crate::words::counted;

/// Every field is named, so that a new one is not sent until it has a rule here. `is_part` says
/// that only a selection is copied.
pub(super) fn shared_meta(from: &Profile, omitted: &[Part], names: &Names, is_part: bool) -> Meta {
    let Meta {
        mut title,
        mut command,
        format,
        mode,
        mut run,
        mut host,
        mut labels,
        default_metric,
        mut started,
        duration,
        has_gaps,
        interval,
        lost,
        cut_stacks,
        mut project,
        mut warnings,
        // `omitted` includes these.
        withheld: _,
    } = masked_meta(&from.meta);
    if omitted.contains(&Part::Command) {
        remove_arguments(&std::mem::take(&mut command), &mut title, &mut warnings);
    }
    if omitted.contains(&Part::Paths) {
        project = PROJECT.into();
        title = names.argument(&title);
    }
    if omitted.contains(&Part::Host) {
        host.clear();
    }
    if omitted.contains(&Part::Labels) {
        labels.clear();
    }
    if omitted.contains(&Part::Run) {
        (started, run.exit) = (None, None);
    }
    rename_paths(from, names, &mut warnings);
    if is_part {
        let warning = part_of_more(lost, cut_stacks);
        warnings.retain(|earlier| *earlier != warning);
        warnings.push(warning);
    }
    let is_lasting = |part: &Part| !matches!(part, Part::UnsampledSource | Part::Unselected);
    Meta {
        title,
        command: command.iter().map(|argument| names.argument(argument)).collect(),
        format,
        mode,
        run,
        host,
        labels: labels.into_iter().map(|(key, value)| (key, names.text(&value))).collect(),
        default_metric,
        started,
        duration,
        has_gaps: has_gaps || is_part,
        interval,
        // These were counted over the whole, and would be wrong beside a part's samples.
        lost: if is_part { 0 } else { lost },
        cut_stacks: if is_part { 0 } else { cut_stacks },
        project,
        warnings,
        withheld: omitted.iter().copied().filter(is_lasting).collect(),
    }
}

/// Leaves only the program's name where the title or a warning repeats the command.
fn remove_arguments(words: &[String], title: &mut String, warnings: &mut [Warning]) {
    let command = words.join(" ");
    // A process that has set its own title has one word, with spaces in it.
    let (program, arguments) = match words.iter().skip(1).all(String::is_empty) {
        true => command.split_once(' ').unwrap_or((&command, "")),
        false => command.split_at(words[0].len()),
    };
    let program = base_name(program);
    if arguments.split(' ').any(|word| !word.is_empty() && title.contains(word)) {
        *title = program.into();
    }
    for warning in warnings.iter_mut().filter(|_| !arguments.is_empty()) {
        for text in [&mut warning.text, &mut warning.remedy] {
            *text = text.replace(&command, program);
        }
    }
}

fn rename_paths(from: &Profile, names: &Names, warnings: &mut [Warning]) {
    // Nothing in a sentence shows that `build/app` is a path, but the profile knows.
    let libraries = from.libraries.ids().map(|library| from.library_path(library));
    let known = libraries.chain(from.meta.command.iter().map(String::as_str));
    let relative: Vec<&str> = known.filter(|path| !path.starts_with('/')).collect();
    for warning in warnings {
        for text in [&mut warning.text, &mut warning.remedy] {
            *text = names.text(text);
            for path in &relative {
                *text = text.replace(path, &names.argument(path));
            }
        }
    }
}

fn part_of_more(lost: u64, cut_stacks: u64) -> Warning {
    let faults = match (lost, cut_stacks) {
        (0, 0) => String::new(),
        _ => format!(
            ", which had {} and {}",
            counted(lost as f64, "lost sample"),
            counted(cut_stacks as f64, "cut stack")
        ),
    };
    Warning {
        kind: WarningKind::Selection,
        text: format!("This is a selection from a larger profile{faults}."),
        remedy: "Ask its sender for the rest.".into(),
    }
}
