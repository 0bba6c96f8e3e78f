//! What a recording says of the sampling that the system allowed it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use stackglass_analysis::model::{Profile, ProfileBuilder, WarningKind};
use stackglass_ring::Header;

use crate::collect::recording::Recording;
use crate::options::Options;

pub fn without_perf_events(
    builder: &mut ProfileBuilder,
    options: &Options,
    refusal: &io::Error,
    has_unknown_stacks: bool,
) {
    let level = crate::procfs::kernel_setting("perf_event_paranoid");
    let remedy = remedy(refusal.raw_os_error(), level);
    let is_slow = |&rate: &f64| rate < 0.85 * f64::from(options.frequency);
    if has_unknown_stacks {
        builder.warn_of(
                WarningKind::LimitedSampling,
            "Where some of the time went is unknown. The system refuses perf events and does not let \
             the recorder stop those threads, and samples on the kernel's tick alone can be false.",
            format!(
                "{remedy} Or allow ptrace: in a container, add `--cap-add SYS_PTRACE`. If the program's \
                 work does not follow a clock, record with --tick-only."
            ),
        );
    } else if options.tick_only {
        builder.warn_of(
                WarningKind::LimitedSampling,
            "It was recorded with --tick-only, so work that keeps step with the kernel's tick is misjudged.",
            "Leave out --tick-only.",
        );
    } else if let Some(rate) = rate_on_cpu(builder).filter(is_slow) {
        let asked = options.frequency;
        builder.warn_of(
                WarningKind::LimitedSampling,
            format!("The system refuses perf events, so sampling reached {rate:.0} Hz of the {asked} asked for."),
            remedy,
        );
    }
}

/// `level` is that of `kernel.perf_event_paranoid`.
fn remedy(error: Option<i32>, level: Option<i64>) -> &'static str {
    match (error, level) {
        (Some(libc::ENOSYS | libc::ENOENT), _) | (_, None) => {
            "This kernel or sandbox has no perf events."
        }
        // Debian's and Ubuntu's levels above 2 refuse them even with CAP_PERFMON.
        (_, Some(3..)) => {
            "Run `sudo sysctl kernel.perf_event_paranoid=2`. A container needs that on its host, and \
             `--cap-add PERFMON`."
        }
        _ => {
            "A seccomp filter or a security module refuses them: in a container, add `--cap-add PERFMON`."
        }
    }
}

/// Warns of the threads and programs that the agents could not record.
pub fn unrecorded(builder: &mut ProfileBuilder, header: &Header) {
    if let count @ 1.. = header.unplaced.load(Relaxed) {
        builder.warn_of(
                WarningKind::NotRecorded,
                format!("Some threads ({count}) were not recorded: there was no room for their rings."),
                format!("At most {} can be recorded at once. Raise `ulimit -v` and `ulimit -f` if they are set.", header.capacity.load(Relaxed)),
            );
    }
    if header.limited.load(Relaxed) > 0 {
        builder.warn(
            "A process with a limit on its memory (`ulimit -v`, `ulimit -d`, or `ulimit -l` with `mlockall`) was traced from \
             outside, so that it has all its memory to itself. It has no spans or requests.",
            "Lift the limit to record those.",
        );
    }
    if header.privileged.load(Relaxed) > 0 {
        builder.warn_of(
                WarningKind::NotRecorded,
                "Programs that gain privileges (setuid, setgid or file capabilities) ran unrecorded, with their children.",
                match nix::unistd::geteuid().is_root() {
                    true => "Attach to such a program with --pid.",
                    false => "Run stackglass with sudo, on the program itself.",
                },
            );
    }
}

/// Why the profile lacks some of the time that the kernel counted, if the recorder knows.
pub fn cause_of_gap(header: &Header, recording: &Recording) -> Option<&'static str> {
    let causes = [
        (recording.has_untraced, "Some programs could not be traced."),
        (header.privileged.load(Relaxed) > 0, "Programs that gain privileges cannot be sampled."),
        (header.unplaced.load(Relaxed) > 0, "There was no room for some threads' rings."),
        (recording.lost > 0, "Samples were lost while the recorder was stopped or behind."),
    ];
    causes.into_iter().find(|&(applies, _)| applies).map(|(_, cause)| cause)
}

/// Samples for each second on the CPU.
fn rate_on_cpu(profile: &Profile) -> Option<f64> {
    use stackglass_analysis::model::FunctionKind::{Runnable, Runtime, Wait};
    let [lengths, counts, ..] = &profile.samples.costs.columns[..] else { return None };
    let (mut nanoseconds, mut samples) = (0.0, 0.0);
    for (row, &stack) in profile.samples.stack.iter().enumerate() {
        let kind = profile.functions[profile.leaf(stack)].kind;
        // Time such as a process's start is known exactly, and no rate applies to it.
        let is_exact = kind == Runtime && counts[row] == 0.0;
        if !is_exact && !matches!(kind, Wait | Runnable) {
            (nanoseconds, samples) = (nanoseconds + lengths[row], samples + counts[row]);
        }
    }
    (samples > 0.0).then(|| samples / nanoseconds * 1e9)
}
