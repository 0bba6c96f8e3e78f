//! Finds, in a native stack, the frames of the C extension whose method is running.

use rustc_hash::FxHashSet;
use stackglass_analysis::model::{LocationId, Profile, StackId};

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Interpreter,
    Extension,
    Other,
}

/// Outermost first. Empty if a built-in method is running, even one that an extension led to.
///
/// Debian strips Ruby, so its dispatch loop has no name to look for. But once an extension has
/// called back into Ruby code, the loop's return addresses are on both sides of the extension.
pub fn frames(profile: &Profile, native: StackId) -> Vec<LocationId> {
    let owned = |frame| (frame, owner(profile, frame));
    let mut frames: Vec<_> = profile.stacks.frames(native).map(owned).collect();
    frames.reverse();

    let mut interpreter = FxHashSet::default();
    let mut start = None;
    for (index, &(frame, owner)) in frames.iter().enumerate() {
        match owner {
            Owner::Extension => start = start.or(Some(index)),
            Owner::Interpreter if start.is_none() => _ = interpreter.insert(frame),
            // `rb_ensure` and its like also appear twice, but then only outer frames are lost.
            Owner::Interpreter if interpreter.contains(&frame) => start = None,
            _ => {}
        }
    }
    let mut frames = frames.split_off(start.unwrap_or(frames.len()));
    // Of Ruby's own frames, the function that the extension called says enough.
    frames.dedup_by(|inner, outer| (inner.1, outer.1) == (Owner::Interpreter, Owner::Interpreter));
    frames.into_iter().map(|(frame, _)| frame).collect()
}

fn owner(profile: &Profile, frame: LocationId) -> Owner {
    let function = &profile.functions[profile.locations[frame].function];
    let name = function.library.map_or("", |library| profile.library_name(library));
    if is_interpreter(name) {
        Owner::Interpreter
    // A system library is loaded as `libNAME.so.VERSION`.
    } else if name.ends_with(".so") && !name.starts_with("lib") && !name.starts_with("ld-") {
        Owner::Extension
    } else {
        Owner::Other
    }
}

/// Takes the file name of a library or a program.
pub fn is_interpreter(name: &str) -> bool {
    name.starts_with("libruby") || name.starts_with("ruby") && !name.ends_with(".so")
}
