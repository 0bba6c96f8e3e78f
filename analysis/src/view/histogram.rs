//! A distribution's buckets, with their bounds in words.

use serde::{Deserialize, Serialize};

use crate::model::{Distribution, Unit};
use crate::words::amount;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub from: String,
    /// Not included.
    pub to: String,
    pub count: u64,
}

/// From the first bucket that has a value to the last. Each is twice as wide as the one before.
pub fn bins(values: &Distribution, unit: Unit) -> Vec<Bin> {
    let bound = |bucket: i32| amount(2f64.powi(bucket - 1).floor(), unit);
    let buckets = (0..).zip(&values.buckets).skip_while(|(_, count)| **count == 0);
    buckets
        .map(|(bucket, &count)| Bin { from: bound(bucket), to: bound(bucket + 1), count })
        .collect()
}
