//! Recognises the loader's calls on the libraries that only the agent has asked for.
//!
//! An agent that was linked against a glibc older than 2.34 needs two libraries beside libc. The
//! loader takes the program's own libraries first, and libc is the last of those.

use stackglass_analysis::model::base_name;

use super::maps::AGENT;

pub fn are_needed_by(agent: &[u8]) -> bool {
    memchr::memmem::find(agent, b"\0libpthread.so.0\0").is_some()
}

/// How far the loader has come in one process.
#[derive(Default)]
pub struct Loading {
    has_agent: bool,
    has_libc: bool,
}

impl Loading {
    /// Takes each call that the loader makes before the program runs.
    pub fn is_for_agent(&mut self, target: &str, result: i64) -> bool {
        // The file behind `libc.so.6` may be called `libc-2.28.so`.
        let library = base_name(target).split(['.', '-']).next();
        self.has_agent |= target == AGENT;
        self.has_libc |= library == Some("libc") && result >= 0;
        self.has_agent && self.has_libc && matches!(library, Some("libpthread" | "libdl"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_that_the_program_names_before_libc_is_its_own() {
        let mut loading = Loading::default();
        let files =
            [AGENT, "/lib/libdl.so.2", "/lib/libc.so.6", "/lib/libpthread.so.0", "/lib/libz.so"];
        assert_eq!(files.map(|it| loading.is_for_agent(it, 3)), [false, false, false, true, false]);
    }
}
