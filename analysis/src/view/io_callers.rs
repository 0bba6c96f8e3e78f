//! Which frame of a stack is responsible for an I/O call. The innermost is often only a wrapper,
//! such as `apr_file_write`, and the code to change is the loop that calls it.

use std::iter::successors;

use rustc_hash::FxHashMap;

use super::sentence::{Blame, Site};
use crate::listing::is_in_loop;
use crate::model::*;
use crate::select::{Category, Selection};
use crate::words::bare_name;

/// How many frames are looked at, from the innermost that could be blamed.
const NEARBY: usize = 24;
/// Past so many callers, a loop is more likely the program's main loop than the cause.
const MOST_CALLERS: usize = 4;

/// A wrapper's name ends in what it wraps.
const OPERATIONS: &str = "read readv pread recv recvfrom recvmsg write writev pwrite send sendto \
    sendv sendmsg flush sync fsync fdatasync datasync open openat stat lstat fstat access putc puts \
    getc gets printf syscall";
/// Words that may follow that.
const SUFFIXES: &str =
    "all full fully exact n fd file buf fmt str internal impl nocancel nointr retry";

pub(super) struct IoCallers<'s> {
    selection: &'s Selection,
    blame: Blame<'s>,
}

/// The line whose loop repeats a call.
#[derive(Clone, Copy)]
pub(super) struct Repeater {
    pub site: Site,
    /// The line nearer to the call, if that is in another function of the user's.
    pub through: Option<Site>,
}

impl<'s> IoCallers<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        Self { selection, blame: Blame::new(selection) }
    }

    /// The user's nearest line or, without one, the innermost frame that is no wrapper.
    pub fn nearest(&self, stack: StackId) -> Option<Site> {
        if let Some((site, _)) = self.blame.mine(stack) {
            return Some(site);
        }
        let frames = self.frames_outside_libc(stack);
        let frame = frames.iter().find(|&&frame| !self.is_wrapper(frame)).or(frames.first());
        let profile = self.selection.profile();
        let is_recorded = profile.name(profile.leaf(stack)) != NO_STACK;
        frame.copied().or(is_recorded.then_some(stack)).map(|frame| self.site(frame))
    }

    /// `loops` remembers what the machine code said of each place.
    pub fn repeater(
        &self,
        stack: StackId,
        loops: &mut FxHashMap<LocationId, Option<bool>>,
    ) -> Option<Repeater> {
        let profile = self.selection.profile();
        let is_mine = |frame| self.selection.category(profile.leaf(frame)) == Category::Mine;
        let has_mine = self.blame.mine(stack).is_some();
        let frames: Vec<StackId> = match has_mine {
            true => self.frames(stack).skip_while(|&it| !is_mine(it)).take(NEARBY).collect(),
            false => self.frames_outside_libc(stack),
        };
        // A library's loop that calls the user's code back, as `for_each` does, counts for the line
        // that called the library.
        let (mut callers, mut calls_a_loop) = (Vec::new(), false);
        for frame in frames {
            let id = profile.stacks[frame].location;
            let is_in_loop =
                *loops.entry(id).or_insert_with(|| is_in_loop(profile, profile.locations[id]));
            if has_mine && !is_mine(frame) {
                calls_a_loop |= is_in_loop == Some(true);
            } else {
                callers.push((frame, if calls_a_loop { Some(true) } else { is_in_loop }));
                calls_a_loop = false;
            }
        }
        // A wrapper's own loop only retries a short write, so another caller's loop comes first.
        let others = callers.iter().filter(|it| !self.is_wrapper(it.0));
        let found = (others.take(MOST_CALLERS).find(|it| it.1 != Some(false)))
            .or(callers.iter().take(MOST_CALLERS).find(|it| has_mine && it.1 == Some(true)));
        let nearest = self.nearest(stack)?;
        let site = found.map_or(nearest, |&(frame, _)| self.site(frame));
        let [inner, outer] = [nearest, site].map(|site| profile.functions[site.function]);
        let is_through = has_mine && inner != outer && inner.library == outer.library;
        Some(Repeater { site, through: is_through.then_some(nearest) })
    }

    /// The frames that the query leaves, innermost first.
    fn frames(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        successors(self.selection.transformed(stack), |&frame| self.selection.caller(frame))
    }

    fn frames_outside_libc(&self, stack: StackId) -> Vec<StackId> {
        let profile = self.selection.profile();
        let is_caller = |&frame: &StackId| is_outside_libc(profile, profile.leaf(frame));
        let left: Vec<_> = self.frames(stack).take(NEARBY).filter(is_caller).collect();
        if left.iter().any(|&frame| !self.is_wrapper(frame)) {
            return left;
        }
        // "My code only" leaves just the innermost frame of a stack that has none of it.
        let recorded = successors(Some(stack), |&frame| profile.stacks[frame].caller);
        recorded.take(NEARBY).filter(is_caller).collect()
    }

    fn is_wrapper(&self, frame: StackId) -> bool {
        let profile = self.selection.profile();
        names_a_wrapper(profile.name(profile.leaf(frame)))
    }

    fn site(&self, frame: StackId) -> Site {
        let profile = self.selection.profile();
        let location = profile.locations[profile.stacks[frame].location];
        Site::at(location.function, location.place)
    }
}

/// Whether it is code, and no part of libc or the loader.
pub(super) fn is_outside_libc(profile: &Profile, function: FunctionId) -> bool {
    let function = &profile.functions[function];
    let library = function.library.map_or("", |library| profile.library_name(library));
    matches!(function.kind, FunctionKind::Code | FunctionKind::Unnamed)
        && !["libc.so", "libc-", "libpthread", "ld-linux"].iter().any(|it| library.starts_with(it))
}

/// As `apr_file_write_full`, `xread` and `unixWrite` do, and `write_report` does not.
fn names_a_wrapper(name: &str) -> bool {
    let (mut spaced, mut before) = (String::new(), ' ');
    // A compiler's copy of a function ends like `.constprop.0`.
    let name = bare_name(name);
    let own = [".constprop", ".isra", ".part"]
        .iter()
        .fold(&*name, |name, mark| name.split_once(mark).map_or(name, |(name, _)| name));
    for c in own.rsplit([':', '.', '#']).next().unwrap_or(own).chars() {
        if c.is_ascii_uppercase() && before.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        before = c;
    }
    let lists = |list: &str, word: &str| list.split_ascii_whitespace().any(|it| it == word);
    let last = spaced.split_whitespace().rfind(|word| !lists(SUFFIXES, word)).unwrap_or("");
    let forms = [Some(last), last.strip_prefix(['x', 'f']), last.strip_suffix('n')];
    forms.into_iter().flatten().any(|word| lists(OPERATIONS, word))
}

#[cfg(test)]
mod tests {
    use super::names_a_wrapper;

    #[test]
    fn a_wrapper_is_named_after_its_operation() {
        for name in
            ["apr_file_write_full", "xread", "writen", "unixWrite", "std::io::Write::write_all"]
        {
            assert!(names_a_wrapper(name), "{name}");
        }
        for name in ["write_report", "start_thread", "Reader::parse", "tiny_writes", "save_file"] {
            assert!(!names_a_wrapper(name), "{name}");
        }
    }
}
