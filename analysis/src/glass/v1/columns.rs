//! The encodings of columns, each beside its inverse.

use super::wire::{CostColumn, Numbers, Places};
use crate::model::{Costs, Id, Place};

pub fn number(id: impl Id) -> u32 {
    id.index() as u32
}

pub fn id<I: Id>(number: u32) -> I {
    I::at(number as usize)
}

pub fn optional_number(id: Option<impl Id>) -> u32 {
    id.map_or(0, |id| number(id) + 1)
}

pub fn optional_id<I: Id>(number: u32) -> Option<I> {
    number.checked_sub(1).map(id)
}

impl Numbers {
    /// Times are often whole microseconds, or multiples of one period.
    pub fn of(values: impl Iterator<Item = i64>) -> Self {
        let mut entries: Vec<i64> = values.collect();
        let mut unit = 0;
        for entry in &entries {
            let mut other = entry.unsigned_abs();
            while other != 0 && unit != 1 {
                (unit, other) = (other, unit % other);
            }
        }
        let unit = i64::try_from(unit).unwrap_or(1).max(1);
        if unit > 1 {
            entries.iter_mut().for_each(|entry| *entry /= unit);
        }
        Self { unit: unit as u64, entries }
    }

    pub fn values(self) -> impl ExactSizeIterator<Item = i64> {
        self.entries.into_iter().map(move |entry| entry.wrapping_mul(self.unit as i64))
    }

    pub fn steps_of(values: impl Iterator<Item = u64>) -> Self {
        let mut last = 0;
        Self::of(values.map(|value| value.wrapping_sub(std::mem::replace(&mut last, value)) as i64))
    }

    pub fn running_sums(self) -> Vec<u64> {
        let mut sum = 0u64;
        let sums = self.values().map(|step| {
            sum = sum.wrapping_add_signed(step);
            sum
        });
        sums.collect()
    }
}

impl Places {
    pub fn of(places: impl Iterator<Item = Place> + Clone) -> Self {
        Self {
            file: places.clone().map(|place| optional_number(place.file)).collect(),
            line: Numbers::steps_of(places.clone().map(|place| place.line.into())),
            address: Numbers::steps_of(places.map(|place| place.address)),
        }
    }

    /// `None` if the columns differ in length.
    pub fn places(self) -> Option<Vec<Place>> {
        let (lines, addresses) = (self.line.running_sums(), self.address.running_sums());
        rows(&[self.file.len(), lines.len(), addresses.len()], |row| Place {
            file: optional_id(self.file[row]),
            line: lines[row] as u32,
            address: addresses[row],
        })
    }
}

pub fn cost_columns(costs: &Costs) -> Vec<CostColumn> {
    let encode = |column: &Vec<f64>| match column.iter().all(|&cost| cost as i64 as f64 == cost) {
        true => CostColumn::Whole(Numbers::of(column.iter().map(|&cost| cost as i64))),
        false => CostColumn::Fractional(column.clone()),
    };
    costs.columns.iter().map(encode).collect()
}

pub fn costs(columns: Vec<CostColumn>, rows: usize) -> Costs {
    let decode = |column| match column {
        CostColumn::Whole(numbers) => numbers.values().map(|cost| cost as f64).collect(),
        CostColumn::Fractional(costs) => costs,
    };
    Costs::from_columns(columns.into_iter().map(decode).collect(), rows)
}

/// Joins columns of the given `lengths` into rows; `None` if those differ.
pub fn rows<T, Rows: FromIterator<T>>(
    lengths: &[usize],
    row: impl FnMut(usize) -> T,
) -> Option<Rows> {
    lengths.iter().all(|&length| length == lengths[0]).then(|| (0..lengths[0]).map(row).collect())
}
