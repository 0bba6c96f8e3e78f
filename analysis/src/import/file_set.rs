//! Several files that are opened together. What their tools leave to the files' names and clocks,
//! such as which thread each is of, is settled here before they are added up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{OpenError, OpenOptions};
use crate::model::*;

const DAY: u64 = 86_400_000_000_000;
/// Files whose clocks leave no longer gap than this are of one run.
const LONGEST_GAP: u64 = 1_000_000_000;

/// What a file says about its place among others, and a profile does not keep.
#[derive(Default)]
pub(super) struct Origin {
    /// Time 0 in nanoseconds, by a clock that has no date: the time of day, or since the boot.
    pub clock: Option<u64>,
    /// The tasks that this one started and that have files of their own, each with whether it is a
    /// thread.
    pub children: Vec<(u32, bool)>,
    /// Callgrind's number for the first dump in the file.
    pub dump: Option<u32>,
}

/// Collects the results of [`open`](super::open), and adds them up.
#[derive(Default)]
pub struct FileSet {
    parts: Vec<Part>,
    /// The files that hold no measurements, by name.
    empty: Vec<(String, OpenError)>,
}

struct Part {
    name: String,
    profile: Profile,
    origin: Origin,
}

/// Why the files cannot be added up. It names the file that is the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileSetError(String);

impl FileSet {
    /// `options` are those that the file was opened with. Its error is passed on, unless the file
    /// is only empty, as the files of a process or thread that did nothing are.
    pub fn add(
        &mut self,
        opened: Result<Profile, OpenError>,
        options: &mut OpenOptions,
    ) -> Result<(), OpenError> {
        let (name, origin) = (options.name.clone(), std::mem::take(&mut options.origin));
        match opened {
            Ok(profile) => self.parts.push(Part { name, profile, origin }),
            Err(error) if error.is_empty => self.empty.push((name, error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn merge(self) -> Result<Profile, FileSetError> {
        let Self { mut parts, empty } = self;
        if let ([], [(name, error), ..]) = (&parts[..], &empty[..]) {
            return Err(FileSetError(if name.is_empty() {
                error.to_string()
            } else {
                format!("{name}: {error}")
            }));
        }
        let is_set = parts.len() + empty.len() > 1;
        let is_one_run = is_set && (name_strace_tasks(&mut parts) || name_node_threads(&mut parts));
        let is_lined_up = line_up(&mut parts, is_one_run);
        separate_callgrind_runs(&mut parts);
        let (names, profiles): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.name, part.profile)).unzip();
        let mut sum = Profile::merge(profiles).map_err(|error| match error {
            MergeError::Differ { how, odd, usual } => FileSetError(format!(
                "{} and {} differ in {how}, so they cannot be added up: open them one at a time, or compare them",
                names[odd], names[usual]
            )),
            MergeError::Nothing => FileSetError(error.to_string()),
        })?;
        if is_lined_up {
            sum.meta.started = None;
        }
        // Callgrind leaves `callgrind.out.PID` empty beside the files of its threads.
        let is_parent = |name: &str| {
            names.iter().any(|other| {
                other.strip_prefix(name).is_some_and(|rest| rest.starts_with(['-', '.']))
            })
        };
        for (name, error) in empty.iter().filter(|(name, _)| !is_one_run && !is_parent(name)) {
            let text = format!("{} was left out: {}.", base_name(name), error.cause);
            sum.meta.warnings.push(Warning {
                kind: WarningKind::IncompleteFile,
                text,
                remedy: error.remedy.clone(),
            });
        }
        Ok(sum)
    }
}

/// `strace -ff -o NAME` writes `NAME.ID` for each task, with no id in it. Returns whether these are
/// such files.
fn name_strace_tasks(parts: &mut [Part]) -> bool {
    let id_of = |part: &Part| {
        let (stem, id) = part.name.rsplit_once('.')?;
        let has_no_ids = part.profile.threads.iter().all(|thread| thread.tid == 0);
        let is_of_set = parts[0].name.rsplit_once('.')?.0 == stem;
        id.parse::<u32>()
            .ok()
            .filter(|_| part.profile.meta.format == "strace" && has_no_ids && is_of_set)
    };
    let Some(ids) = parts.iter().map(id_of).collect::<Option<Vec<u32>>>() else { return false };
    let mut parents = FxHashMap::default();
    for (row, part) in parts.iter().enumerate() {
        parents.extend(
            part.origin.children.iter().map(|&(child, is_thread)| (child, (row, is_thread))),
        );
    }
    let program_of = |profile: &Profile| {
        profile.threads.first().map(|thread| profile.strings[thread.name].to_owned())
    };
    let programs: Vec<_> =
        parts.iter().map(|part| program_of(&part.profile).unwrap_or_default()).collect();
    for (row, part) in parts.iter_mut().enumerate() {
        let parent = |&row: &usize| parents.get(&ids[row]).map(|&(parent, _)| parent);
        // Ids are used again, so a task can seem to be its own ancestor.
        let lineage = || std::iter::successors(Some(row), parent).take(64);
        let leader =
            lineage().find(|&row| !parents.get(&ids[row]).is_some_and(|&(_, is_thread)| is_thread));
        let program = lineage().map(|row| &programs[row]).find(|program| !program.is_empty());
        let inherited = part.profile.strings.push(program.map_or("", |program| program));
        for thread in part.profile.threads.iter_mut() {
            (thread.pid, thread.tid) = (ids[leader.unwrap_or(row)], ids[row]);
            if part.profile.strings[thread.name].is_empty() {
                (thread.name, thread.process) = (inherited, inherited);
            }
        }
    }
    true
}

/// Node writes `CPU.DATE.TIME.PID.THREAD.NUMBER.cpuprofile` for the main thread and for each
/// worker. Returns whether these are the files of one process.
fn name_node_threads(parts: &mut [Part]) -> bool {
    let mut processes = FxHashSet::default();
    for part in parts.iter_mut().filter(|part| part.profile.meta.format == "V8") {
        let fields: Vec<_> = base_name(&part.name).split('.').collect();
        let ["CPU" | "Heap", _, _, pid, worker, _, ..] = fields[..] else { return false };
        let Ok(pid) = pid.parse() else { return false };
        let name = if worker == "0" { "main".into() } else { format!("worker {worker}") };
        let name = part.profile.strings.push(&name);
        part.profile.threads.iter_mut().for_each(|thread| (thread.pid, thread.name) = (pid, name));
        processes.insert((fields[1].to_owned(), pid));
    }
    processes.len() == 1
}

/// Gives the profiles their clocks as starts, if those show that they were made together. Returns
/// whether it did.
fn line_up(parts: &mut [Part], is_one_run: bool) -> bool {
    let clock_of = |part: &Part| {
        part.origin.clock.filter(|_| part.profile.meta.format == parts[0].profile.meta.format)
    };
    let Some(mut starts) =
        parts.iter().map(clock_of).collect::<Option<Vec<u64>>>().filter(|starts| starts.len() > 1)
    else {
        return false;
    };
    if parts[0].profile.meta.format == "strace" {
        let latest = starts.iter().copied().max().unwrap_or(0);
        starts
            .iter_mut()
            .filter(|start| latest - **start > DAY / 2)
            .for_each(|past_midnight| *past_midnight += DAY);
    }
    let mut stretches: Vec<_> = starts
        .iter()
        .zip(&*parts)
        .map(|(&start, part)| (start, start.saturating_add(part.profile.end())))
        .collect();
    stretches.sort_unstable();
    let reach = stretches.iter().try_fold(stretches[0].1, |reach: u64, &(start, end)| {
        (start <= reach.saturating_add(LONGEST_GAP)).then_some(reach.max(end))
    });
    let are_together = is_one_run || reach.is_some();
    if are_together {
        parts
            .iter_mut()
            .zip(starts)
            .for_each(|(part, start)| part.profile.meta.started = Some(start));
    }
    are_together
}

/// One run writes each dump of a thread once, so a second file with it is of another run.
fn separate_callgrind_runs(parts: &mut [Part]) {
    let mut runs = FxHashMap::<_, usize>::default();
    for Part { profile, origin, .. } in parts {
        for thread in
            profile.threads.iter_mut().filter(|thread| origin.dump.is_some() && thread.pid != 0)
        {
            let run = runs.entry((thread.pid, thread.tid, origin.dump)).or_default();
            *run += 1;
            if *run > 1 {
                let name = thread_of_run(&profile.strings[thread.name], *run);
                thread.name = profile.strings.push(&name);
            }
        }
    }
}
