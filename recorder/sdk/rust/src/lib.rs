//! Spans, pause and resume for programs that stackglass records.
//!
//! With no recorder, or on another system than Linux, every call does nothing.
//!
//! ```
//! let items = stackglass_sdk::span("load cart", || vec!["tea", "cups"]);
//! assert_eq!(items.len(), 2);
//! ```

#![deny(missing_docs)]

use std::ffi::c_int;
use std::sync::LazyLock;

/// Runs `work` as a span: a named stretch of this thread's time, which may hold other spans.
///
/// It takes a closure so that a span cannot cross an `.await`, where other tasks would run in it.
#[inline]
pub fn span<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let _open = AGENT.as_ref().map(|agent| {
        // SAFETY: the agent copies `name.len()` bytes from the pointer and keeps neither.
        unsafe { (agent.span_begin)(name.as_ptr(), name.len()) };
        OpenSpan(agent)
    });
    work()
}

/// Resumes sampling, as after `stackglass record --paused`. Says whether a recorder did so.
pub fn resume() -> bool {
    AGENT.as_ref().is_some_and(|agent| (agent.start)() == 0)
}

/// Pauses sampling in every recorded process. Says whether a recorder did so.
pub fn pause() -> bool {
    AGENT.as_ref().is_some_and(|agent| (agent.stop)() == 0)
}

/// Ends the span also when the work panics.
struct OpenSpan(&'static Agent);

impl Drop for OpenSpan {
    fn drop(&mut self) {
        (self.0.span_end)();
    }
}

type Begin = unsafe extern "C" fn(*const u8, usize);
type End = extern "C" fn();
type Control = extern "C" fn() -> c_int;

struct Agent {
    span_begin: Begin,
    span_end: End,
    start: Control,
    stop: Control,
}

static AGENT: LazyLock<Option<Agent>> = LazyLock::new(find_agent);

#[cfg(target_os = "linux")]
fn find_agent() -> Option<Agent> {
    use std::ffi::{CStr, c_void};
    use std::mem::transmute;

    // SAFETY: the names end in NUL, and each has the type that stackglass.h declares for it.
    unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        Some(Agent {
            span_begin: transmute::<*mut c_void, Option<Begin>>(find(c"stackglass_span_begin"))?,
            span_end: transmute::<*mut c_void, Option<End>>(find(c"stackglass_span_end"))?,
            start: transmute::<*mut c_void, Option<Control>>(find(c"stackglass_start"))?,
            stop: transmute::<*mut c_void, Option<Control>>(find(c"stackglass_stop"))?,
        })
    }
}

#[cfg(not(target_os = "linux"))]
fn find_agent() -> Option<Agent> {
    None
}
