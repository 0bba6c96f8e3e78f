//! What single calls of a function cost, in bounded memory.

use serde::{Deserialize, Serialize};

use super::{FunctionId, ThreadId};

/// Exact figures over the single calls of one function, in one metric.
#[derive(Clone, Debug, PartialEq)]
pub struct CallStats {
    pub function: FunctionId,
    pub metric: usize,
    pub costs: Distribution,
    /// The thread and start time of the costliest call, where the file has times.
    pub slowest: Option<(ThreadId, u64)>,
}

/// The count, range, mean, spread and histogram of some values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
    /// Bucket 0 counts values under 1; bucket `n` those from 2^(n-1) up to 2^n.
    pub buckets: Vec<u64>,
}

impl Distribution {
    /// Welford's update, which stays accurate where a sum of squares would cancel.
    pub fn add(&mut self, value: f64) {
        (self.min, self.max) = match self.count {
            0 => (value, value),
            _ => (self.min.min(value), self.max.max(value)),
        };
        self.count += 1;
        let step = value - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (value - self.mean);
        let bucket = (u64::BITS - (value as u64).leading_zeros()) as usize;
        self.buckets.resize(self.buckets.len().max(bucket + 1), 0);
        self.buckets[bucket] += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            return self.clone_from(other);
        }
        if other.count == 0 {
            return;
        }
        let (ours, theirs) = (self.count as f64, other.count as f64);
        let step = other.mean - self.mean;
        self.squares += other.squares + step * step * ours * theirs / (ours + theirs);
        self.mean += step * theirs / (ours + theirs);
        self.count = self.count.saturating_add(other.count);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        for (sum, count) in self.buckets.iter_mut().zip(&other.buckets) {
            *sum = sum.saturating_add(*count);
        }
    }

    pub fn sum(&self) -> f64 {
        self.mean * self.count as f64
    }

    /// The standard deviation of the values themselves (the divisor is their count).
    pub fn stdev(&self) -> f64 {
        (self.squares / self.count.max(1) as f64).sqrt()
    }
}

impl FromIterator<f64> for Distribution {
    fn from_iter<Values: IntoIterator<Item = f64>>(values: Values) -> Self {
        let mut distribution = Self::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution
    }
}
