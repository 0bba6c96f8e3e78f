//! Costs by process, as the tree of who started whom.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::sentence::{Link, Sentence};
use super::tally::{Map, heaviest};
use super::threads;
use crate::model::*;
use crate::select::Selection;
use crate::words::{counted, quantity, share};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessRow {
    /// 0 if unknown.
    pub pid: u32,
    pub parent: Option<u32>,
    pub name: String,
    pub command: Vec<String>,
    pub threads: Vec<ThreadId>,
    /// The cost of its own threads, and that with its descendants'.
    pub own: f64,
    pub total: f64,
    /// How many rows are above it in the tree. A program is under the one that ran `exec`.
    pub depth: u32,
}

impl ProcessRow {
    /// The command in about one line. Of a long compiler's command, that is its source file.
    pub fn short_command(&self) -> String {
        const CHARACTERS: usize = 100;
        let whole = self.command.join(" ").replace(['\n', '\t'], " ");
        match (whole.char_indices().nth(CHARACTERS), compiled_source(&self.command)) {
            (None, _) => whole,
            (_, Some(source)) => format!("{} … {source}", base_name(&self.command[0])),
            (Some((end, _)), None) => format!("{}…", &whole[..end]),
        }
    }
}

/// The processes that have a cost, with their ancestors. Each is followed by its descendants, the
/// costliest first.
pub fn rows(selection: &Selection) -> Vec<ProcessRow> {
    let mut rows = flat_rows(selection);
    let above = rows_above(&rows);
    for (index, above) in above.iter().enumerate().rev() {
        rows[index].total += rows[index].own;
        if let Some(above) = *above {
            rows[above].total += rows[index].total;
        }
    }
    let mut order: Vec<_> = (0..rows.len()).filter(|&index| rows[index].total != 0.0).collect();
    order.sort_by(|&a, &b| rows[a].total.total_cmp(&rows[b].total).then(b.cmp(&a)));
    // Each list has the costliest last, where the walk takes from.
    let mut below = FxHashMap::<Option<usize>, Vec<usize>>::default();
    order.into_iter().for_each(|index| below.entry(above[index]).or_default().push(index));
    let mut pending = below.remove(&None).unwrap_or_default();
    let mut tree = Vec::new();
    while let Some(index) = pending.pop() {
        rows[index].depth = above[index].map_or(0, |above| rows[above].depth + 1);
        tree.push(rows[index].clone());
        pending.extend(below.remove(&Some(index)).unwrap_or_default());
    }
    tree
}

/// In the order of the table. Other tools' files have none, and there threads tell the processes.
fn flat_rows(selection: &Selection) -> Vec<ProcessRow> {
    let profile = selection.profile();
    let mut costs = profile.threads.with(0.0);
    threads::rows(selection).iter().for_each(|row| costs[row.thread] = row.total());
    let row = |pid, name: StrId, own| {
        let name = profile.strings[name].into();
        ProcessRow {
            pid,
            parent: None,
            name,
            command: Vec::new(),
            threads: Vec::new(),
            own,
            total: 0.0,
            depth: 0,
        }
    };
    let mut rows = Vec::new();
    // A thread that keeps its name through `exec` is in several rows, and counts for the last.
    for process in profile.processes.iter().rev() {
        let own = process.threads.iter().map(|&thread| std::mem::take(&mut costs[thread]));
        rows.push(ProcessRow {
            parent: Some(process.parent).filter(|&parent| parent != 0),
            command: process.command.clone(),
            threads: process.threads.clone(),
            ..row(process.pid, process.name, own.fold(0.0, |sum, cost| sum + cost))
        });
    }
    rows.reverse();
    let mut others = Map::<_, ProcessRow>::default();
    for (id, thread) in profile.threads.entries().filter(|&(id, _)| costs[id] != 0.0) {
        let key = (thread.pid, thread.process);
        let name =
            if profile.strings[thread.process].is_empty() { thread.name } else { thread.process };
        let other = others.entry(key).or_insert_with(|| row(thread.pid, name, 0.0));
        other.own += costs[id];
        other.threads.push(id);
    }
    rows.extend(others.into_values());
    rows
}

/// For each row, an earlier one: its process's last program, or else its parent's.
fn rows_above(rows: &[ProcessRow]) -> Vec<Option<usize>> {
    let mut latest = FxHashMap::<u32, usize>::default();
    let above = |(index, row): (usize, &ProcessRow)| {
        let is_same_process = |&earlier: &usize| rows[earlier].parent == row.parent;
        let earlier = latest.insert(row.pid, index).filter(is_same_process);
        let parent = row.parent?;
        earlier.or(latest.get(&parent).copied()).filter(|&above| above < index)
    };
    rows.iter().enumerate().map(above).collect()
}

/// In a build, the source file whose compilation cost most.
pub(super) fn costliest_compilation(selection: &Selection) -> Option<Sentence> {
    selection.profile().processes.iter().filter_map(|it| compiled_source(&it.command)).nth(1)?;
    // In wall time a driver's wait for its compiler would count the same time again.
    if selection.profile().meta.mode == Some(Mode::Wall) {
        return None;
    }
    let (mut compilations, mut inside) = (Vec::new(), None);
    for row in rows(selection) {
        inside = inside.filter(|&depth| row.depth > depth);
        if inside.is_none()
            && let Some(source) = compiled_source(&row.command)
        {
            inside = Some(row.depth);
            compilations.push(((compilations.len(), source), row.total));
        }
    }
    let all = Some(compilations.len()).filter(|&all| all > 1)?;
    let ((_, source), cost) = heaviest(compilations)?;
    let start = format!("Of {}, the costliest is ", counted(all as f64, "compilation"));
    let part =
        format!("{} ({})", quantity(cost, selection.metric()), share(cost, selection.whole()));
    Some(
        Sentence::default()
            .text(start)
            .command(&source)
            .text(": ")
            .strong(part, Link::Timeline)
            .text("."),
    )
}

/// The one source file that a command compiles.
fn compiled_source(command: &[String]) -> Option<String> {
    const COMPILERS: [&str; 13] = [
        "cc", "gcc", "c++", "g++", "cc1", "cc1plus", "clang", "clang++", "gfortran", "f951",
        "rustc", "nvcc", "swiftc",
    ];
    const ENDINGS: [&str; 14] =
        ["c", "cc", "cpp", "cxx", "c++", "m", "mm", "cu", "f", "f90", "f95", "rs", "swift", "s"];
    /// The options whose value is a file name that is not compiled.
    const OPTIONS: [&str; 6] =
        ["-o", "-include", "-dumpbase", "-dumpbase-ext", "-main-file-name", "-MT"];
    // As in `x86_64-linux-gnu-gcc-12`.
    base_name(command.first()?).split('-').find(|word| COMPILERS.contains(word))?;
    let is_source = |word: &str| {
        let ending = word.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
        !word.starts_with('-') && ending.is_some_and(|ending| ENDINGS.contains(&&*ending))
    };
    let pairs = || command.iter().zip(&command[1..]);
    let mut sources =
        pairs().filter(|(before, it)| !OPTIONS.contains(&&***before) && is_source(it));
    let (_, source) = sources.next().filter(|_| sources.next().is_none())?;
    // Most crates begin at `src/lib.rs`.
    Some(match pairs().find(|(option, _)| *option == "--crate-name") {
        Some((_, name)) => format!("{source} ({name})"),
        None => source.clone(),
    })
}
