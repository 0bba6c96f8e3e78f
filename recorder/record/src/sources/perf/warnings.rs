//! What a recording says of the perf sampler's limits.

use stackglass_analysis::model::{ProfileBuilder, WarningKind, base_name};
use stackglass_analysis::words::{count, counted, share};

use super::PerfSampler;
use super::open::LARGEST_STACK;
use super::stack_copy::StackCounts;
use crate::{Options, procfs};

impl PerfSampler {
    /// With `is_last`, the counts start again for the next profile.
    pub fn add_warnings(&mut self, options: &Options, builder: &mut ProfileBuilder, is_last: bool) {
        if self.is_kernel_hidden {
            let text = match options.events.is_empty() {
                true => "The system allows no samples in the kernel, so [kernel] has no callers.",
                false => {
                    "The system allows no samples in the kernel, so only events in user code are counted."
                }
            };
            let remedy =
                "Run `sudo sysctl kernel.perf_event_paranoid=1`, or run stackglass with sudo.";
            builder.warn_of(WarningKind::LimitedSampling, text, remedy);
        }
        if let Some(runtime) = &self.tasks.runtime {
            builder.warn(
                format!("The perf sampler shows the native frames of {}, and not the functions that it runs.", base_name(runtime)),
                "For those, record that program with `--sampler signal`.",
            );
        }
        self.warn_of_long_stacks(builder);
        self.warn_of_uncopied_stacks(builder);
        self.warn_of_losses(builder);
        self.warn_of_counters(builder);
        if is_last {
            self.tasks.stacks = StackCounts::default();
            (self.tasks.throttles, self.tasks.lost_changes) = (0, 0);
        }
    }

    fn warn_of_long_stacks(&self, builder: &mut ProfileBuilder) {
        let StackCounts { all, too_long: too_long @ 1.., .. } = self.tasks.stacks else { return };
        let text = format!(
            "Stacks that were longer than the {} KiB that the kernel copies: {} of {}.",
            self.room_for_stack.div_ceil(1024),
            count(too_long as f64),
            count(all as f64)
        );
        let remedy = match self.room_for_stack {
            LARGEST_STACK => "`--sampler signal` follows stacks of any length.",
            _ => {
                "With more locked memory (`ulimit -l`) it copies 64 KiB, and `--sampler signal` follows any length."
            }
        };
        builder.warn_of(WarningKind::CutStacks, text, remedy);
    }

    fn warn_of_uncopied_stacks(&self, builder: &mut ProfileBuilder) {
        let StackCounts { all, elsewhere, .. } = self.tasks.stacks;
        if elsewhere * 100 > all {
            builder.warn_of(
                WarningKind::CutStacks,
                format!(
                    "Stacks that went on in memory that the kernel did not copy, as past a large frame or from a signal handler: {} of {}.",
                    count(elsewhere as f64),
                    count(all as f64)
                ),
                "`--sampler signal` follows them.",
            );
        }
    }

    fn warn_of_losses(&self, builder: &mut ProfileBuilder) {
        if let throttles @ 1.. = self.tasks.throttles {
            let most = procfs::kernel_setting("perf_event_max_sample_rate").unwrap_or(0);
            builder.warn_of(
                WarningKind::LimitedSampling,
                format!(
                    "The kernel throttled sampling {}, each time until its next tick.",
                    counted(throttles as f64, "time")
                ),
                format!("Lower -F, or raise kernel.perf_event_max_sample_rate, which is {most}."),
            );
        }
        if let lost @ 1.. = self.tasks.lost_changes {
            builder.warn_of(
                WarningKind::LostSamples,
                format!(
                    "The kernel dropped {} of threads and libraries, so code in short-lived processes may lack names.",
                    counted(lost as f64, "record")
                ),
                "The recorder fell behind. More locked memory (`ulimit -l`) gives it larger buffers.",
            );
        }
    }

    fn warn_of_counters(&self, builder: &mut ProfileBuilder) {
        let time_running = |counter| self.totals(counter)[1] as f64;
        let counters = self.tasks.settings.counters.iter().enumerate();
        for (index, counter) in counters.filter(|_| self.tasks.settings.period == 0) {
            let (name, costs) = (&counter.name, &builder.samples.costs.columns[index]);
            if costs.iter().all(|&cost| cost == 0.0) {
                builder.warn(format!("The event {name} was counted, and never happened."), "");
            }
            // The event that reports changes needs no counter, so it runs all the time.
            let times =
                counter.is_hardware().then(|| (time_running(Some(index)), time_running(None)));
            if let Some((counting, whole)) =
                times.filter(|(counting, whole)| *counting < 0.95 * whole)
            {
                builder.warn_of(
                    WarningKind::LimitedSampling,
                    format!(
                        "The processor has too few counters, so {name} was counted for only {} of the time.",
                        share(counting, whole)
                    ),
                    "Record fewer events at once.",
                );
            }
        }
    }
}
