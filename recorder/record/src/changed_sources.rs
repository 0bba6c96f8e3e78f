//! Marks the source files of a new recording that are no longer what the program ran.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stackglass_analysis::model::{FileId, LibraryId, Profile, Table};

use crate::collect::thread_time::most_unplaced_kernel_time;

/// `built` gives the time at which the binary at a path was written.
///
/// Compiled code was read when its own binary was built. A script was read at some time before its
/// first sample, so only a later change is certain.
pub fn mark(profile: &mut Profile, built: impl Fn(&str) -> Option<SystemTime>) {
    // Reproducible builds, as in Nix, date every file to the start of 1970.
    let is_real = |time: &SystemTime| *time > UNIX_EPOCH + Duration::from_secs(86_400);
    let built: Table<LibraryId, _> =
        profile.libraries.ids().map(|id| built(profile.library_path(id)).filter(is_real)).collect();
    let mut read = first_samples(profile);
    let of_functions = profile.functions.iter().map(|it| (it.library, it.file));
    let of_locations =
        profile.locations.iter().map(|it| (profile.functions[it.function].library, it.place.file));
    for (library, file) in of_functions.chain(of_locations) {
        if let Some((time, file)) = library.and_then(|library| built[library]).zip(file) {
            read[file] = Some(read[file].map_or(time, |other| other.min(time)));
        }
    }
    for id in profile.files.ids() {
        let written = fs::metadata(profile.file_path(id)).and_then(|file| file.modified()).ok();
        let is_newer = written.zip(read[id]).is_some_and(|(written, read)| written > read);
        profile.files[id].changed = is_newer && profile.files[id].text.is_some();
    }
}

/// For each file, a time by which a sample with it on its stack had been taken.
fn first_samples(profile: &Profile) -> Table<FileId, Option<SystemTime>> {
    // A row lies earlier than its sample by the kernel time that has not been placed yet.
    let slack = 2 * most_unplaced_kernel_time(profile.meta.interval);
    let (mut of_stacks, mut of_files) =
        (profile.stacks.with(u64::MAX), profile.files.with(u64::MAX));
    for (row, (&stack, &time)) in
        profile.samples.stack.iter().zip(&profile.samples.time).enumerate()
    {
        of_stacks[stack] = of_stacks[stack].min(time + profile.sample_length(row) + slack);
    }
    for id in profile.stacks.ids().rev() {
        let (stack, time) = (profile.stacks[id], of_stacks[id]);
        if let Some(caller) = stack.caller {
            of_stacks[caller] = of_stacks[caller].min(time);
        }
        if let Some(file) = profile.locations[stack.location].place.file {
            of_files[file] = of_files[file].min(time);
        }
    }
    let date = |&time: &u64| profile.meta.started?.checked_add(time).map(Duration::from_nanos);
    of_files.map(|time| Some(UNIX_EPOCH + date(time).filter(|_| *time != u64::MAX)?))
}
