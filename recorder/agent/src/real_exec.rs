//! libc's `exec` functions.

use core::ffi::{c_char, c_int};

use crate::environment::Strings;
use crate::next;

type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
type ExecDescriptor = unsafe extern "C" fn(c_int, Strings, Strings) -> c_int;

pub fn real() -> (Exec, Exec, ExecDescriptor) {
    (next!(c"execve" as Exec), next!(c"execvpe" as Exec), next!(c"fexecve" as ExecDescriptor))
}

/// Looks these functions up now, since the loader's lock may be held for good after a fork.
pub fn find_next() {
    real();
}
