//! Student's t-test on the figures of two sets of runs.

use std::f64::consts::FRAC_2_PI;

/// How often runs of equal code may be taken for slower. They are taken for faster as often.
const FALSE_ALARMS: f64 = 1.0 / 150.0;

#[derive(Clone, Copy)]
pub(super) struct Figures {
    count: usize,
    pub mean: f64,
    /// Of a run, as estimated from these. `None` for a single run.
    pub variance: Option<f64>,
}

impl Figures {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count();
        let mean = values.clone().fold(0.0, |sum, value| sum + value) / count as f64;
        let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
        Self { count, mean, variance: (count > 1).then(|| squares / (count - 1) as f64) }
    }
}

/// Whether the means are further apart than the spread between runs explains. Figures that come in
/// multiples of `step` vary by at least their rounding.
pub(super) fn differ(one: Figures, other: Figures, step: f64) -> bool {
    let counts = [one.count, other.count];
    // A single run is taken to vary as those of the other side do.
    let variances = [one.variance.or(other.variance), other.variance.or(one.variance)];
    let [first, second] = variances.map(|it| it.unwrap_or(0.0).max(step * step / 12.0));
    let [n, m] = counts.map(|count| count as f64);
    // Where the counts differ, the pooled estimate is too small if the fewer runs vary more, and
    // the separate one if they agree by chance.
    let pooled = ((n - 1.0) * first + (m - 1.0) * second) / (n + m - 2.0) * (1.0 / n + 1.0 / m);
    let error = pooled.max(first / n + second / m).sqrt();
    let freedom = match one.count.min(other.count) {
        1 => one.count.max(other.count) - 1,
        fewer => 2 * (fewer - 1),
    };
    let distance = (one.mean - other.mean).abs();
    distance > one.mean.abs() * 1e-12 && chance_above(distance / error, freedom) < FALSE_ALARMS
}

/// The chance that Student's t with so many degrees of freedom exceeds `t`, which is not negative.
/// For a whole number of degrees this is a finite series in the cosine of `atan(t / √freedom)`.
fn chance_above(t: f64, freedom: usize) -> f64 {
    let angle = (t / (freedom as f64).sqrt()).atan();
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    let within = if is_odd { FRAC_2_PI * (angle + sine * sum) } else { sine * sum };
    (1.0 - within) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chances_are_those_of_a_table_of_t() {
        let table = [(1, 12.706, 0.025), (2, 6.965, 0.01), (5, 2.015, 0.05), (8, 3.355, 0.005)];
        for (freedom, t, chance) in table {
            assert!((chance_above(t, freedom) / chance - 1.0).abs() < 1e-3, "{freedom}");
        }
    }
}
