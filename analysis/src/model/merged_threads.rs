//! Decides which threads of the profiles that are added up are one thread.
//!
//! Ids are used again, above all in containers, where every run has the same ones. So equal ids are
//! one thread only where a profile continues another, as the files of a series do.

use rustc_hash::FxHashMap;

use super::{Profile, ProfileBuilder, Table, ThreadId};

/// The name of a thread that has the same name and ids as one of an earlier run.
pub(crate) fn thread_of_run(name: &str, run: usize) -> String {
    format!("{name} [run {run}]").trim_start().into()
}

/// When a profile began and ended, if it knows.
type Stretch = Option<(u64, u64)>;

/// For each part, what its threads are in `sum`. `lined_up` says that the parts keep their starts.
pub(super) fn add(
    parts: &[Profile],
    lined_up: bool,
    sum: &mut ProfileBuilder,
) -> Vec<Table<ThreadId, ThreadId>> {
    let mut order: Vec<_> = (0..parts.len()).collect();
    order.sort_by_key(|&part| parts[part].meta.started.filter(|_| lined_up));
    let mut ids = vec![Table::default(); parts.len()];
    // The threads that have had these ids and names, each with the last part that it was in.
    let mut namesakes = FxHashMap::<_, Vec<(ThreadId, usize, Stretch)>>::default();
    for index in order {
        let part = &parts[index];
        let start = part.meta.started.filter(|_| lined_up);
        let stretch = start.map(|start| (start, start.saturating_add(part.end())));
        ids[index] = part.threads.map(|thread| {
            let (name, process) = (&part.strings[thread.name], &part.strings[thread.process]);
            let has_ids = thread.pid != 0 || thread.tid != 0;
            let known = namesakes.entry((thread.pid, thread.tid, name, process)).or_default();
            let same = known.iter_mut().rev().find(|&&mut (_, last, before)| {
                let same_command = parts[last].meta.command == part.meta.command;
                match (before, stretch) {
                    // Callgrind's dumps have no times. `FileSet` tells their runs apart by number.
                    _ if last == index || part.edges.is_some() => true,
                    (Some(before), Some(now)) if has_ids => {
                        same_command && continues(part, before, now.0)
                    }
                    // One thread cannot do two things at once.
                    (Some(before), Some(now)) if part.has_timestamps() => !overlaps(before, now.0),
                    _ => !has_ids,
                }
            });
            if let Some((id, last, before)) = same {
                (*last, *before) = (index, stretch);
                return *id;
            }
            let name =
                if known.is_empty() { name.into() } else { thread_of_run(name, known.len() + 1) };
            let id = sum.thread(thread.pid, thread.tid, &name, process);
            known.push((id, index, stretch));
            id
        });
    }
    ids
}

/// A profile's last sample may reach a little into the next profile.
fn overlaps((start, end): (u64, u64), next: u64) -> bool {
    next < end - (end - start) / 10
}

/// Whether `part`, which starts at `next`, is a later file of the series that had one at `before`.
fn continues(part: &Profile, before: (u64, u64), next: u64) -> bool {
    const MILLISECOND: u64 = 1_000_000;
    let (length, gap) = (before.1 - before.0, next.saturating_sub(before.1));
    if overlaps(before, next) {
        false
    } else if part.meta.format == "stackglass" {
        // Our own files follow each other at once, and are equally long, so some may be missing.
        let off = gap.checked_rem(length).map_or(gap, |rest| rest.min(length - rest));
        gap <= 5 * MILLISECOND || 2 * gap > length && off <= length / 50
    } else {
        gap <= 1000 * MILLISECOND
    }
}
