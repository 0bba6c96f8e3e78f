//! Recognises a pool's worker between two jobs, where the names of its functions do not tell: the
//! library is stripped, or the names are as common as `get`.

use crate::model::*;

/// How the file names of OpenMP's and oneTBB's runtimes begin.
const POOL_LIBRARIES: [&str; 4] = ["libgomp", "libomp", "libiomp", "libtbb"];
const C_LIBRARIES: [&str; 3] = ["libc.so", "libc-", "libpthread"];
/// The loops of Python's pools and of their helper processes, by file and function.
const PYTHON_LOOPS: [(&str, &str); 7] = [
    ("/concurrent/futures/thread.py", "_worker"),
    ("/concurrent/futures/process.py", "_process_worker"),
    ("/multiprocessing/pool.py", "worker"),
    ("/multiprocessing/pool.py", "_handle_tasks"),
    ("/multiprocessing/pool.py", "_handle_results"),
    ("/multiprocessing/resource_tracker.py", "main"),
    ("/multiprocessing/forkserver.py", "main"),
];
/// The files through which those loops take the next item.
const PYTHON_QUEUES: [&str; 4] = [
    "/selectors.py",
    "/multiprocessing/connection.py",
    "/multiprocessing/queues.py",
    "/multiprocessing/synchronize.py",
];

/// Takes a stack whose leaf is a wait.
pub fn is_between_jobs(profile: &Profile, stack: StackId) -> bool {
    let callers = || profile.stacks.frames(stack).skip(1).map(|id| profile.locations[id].function);
    is_in_a_native_pool_alone(profile, callers()) || is_in_a_python_loop(profile, callers())
}

/// During a job, the stack would also have a function of the program's.
fn is_in_a_native_pool_alone(profile: &Profile, callers: impl Iterator<Item = FunctionId>) -> bool {
    let is_one_of =
        |library: &str, starts: &[&str]| starts.iter().any(|it| library.starts_with(it));
    let mut libraries = callers
        .map(|id| profile.functions[id].library.map_or("", |it| profile.library_name(it)))
        .filter(|library| !is_one_of(library, &C_LIBRARIES))
        .peekable();
    libraries.peek().is_some() && libraries.all(|library| is_one_of(library, &POOL_LIBRARIES))
}

fn is_in_a_python_loop(profile: &Profile, callers: impl Iterator<Item = FunctionId>) -> bool {
    let innermost = callers
        .filter_map(|id| Some((profile.file_path(profile.functions[id].file?), profile.name(id))))
        .find(|(path, _)| {
            path.ends_with(".py") && !PYTHON_QUEUES.iter().any(|it| path.ends_with(it))
        });
    innermost.is_some_and(|(path, name)| {
        // From Python 3.11 on, a method's name begins with its class.
        let name = name.trim_start_matches("Pool.");
        PYTHON_LOOPS.iter().any(|&(file, function)| path.ends_with(file) && name == function)
    })
}
