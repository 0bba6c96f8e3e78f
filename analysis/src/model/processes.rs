//! The recorded processes.

use indexmap::IndexMap;

use super::{StrId, ThreadId};

/// A process as it ran one program. After `exec` it has another row.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    /// The id of the process that started it, or 0 if that is unknown.
    pub parent: u32,
    pub name: StrId,
    /// Empty if it is unknown or was left out.
    pub command: Vec<String>,
    /// Those that are in the profile, which may be none.
    pub threads: Vec<ThreadId>,
}

/// Makes one row of those that say the same, as the files of a series do.
pub(super) fn join_repeated(processes: &mut Vec<Process>) {
    let mut joined = IndexMap::<_, Vec<ThreadId>, rustc_hash::FxBuildHasher>::default();
    for Process { pid, parent, name, command, threads } in processes.drain(..) {
        joined.entry((pid, parent, name, command)).or_default().extend(threads);
    }
    for ((pid, parent, name, command), mut threads) in joined {
        threads.sort_unstable();
        threads.dedup();
        processes.push(Process { pid, parent, name, command, threads });
    }
}
