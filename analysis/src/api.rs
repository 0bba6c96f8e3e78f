//! The promised interface: open a profile, query it, export it.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use crate::import::{self, OpenError, OpenOptions};
use crate::query::Query;
use crate::select::{QueryError, Selection};
use crate::view::table::{self, Grouping};
use crate::{Format, export, model};

/// A profile from any supported format. Cloning it is cheap.
#[derive(Clone)]
pub struct Profile(Arc<model::Profile>);

impl Profile {
    /// Reads a profile, gzipped or not. Its content says which format it is.
    pub fn open(input: impl BufRead) -> Result<Self, OpenError> {
        import::open(input, &mut OpenOptions::default()).map(|profile| Self(Arc::new(profile)))
    }

    /// The part of the profile that `query` asks for.
    pub fn query(&self, query: &Query) -> Result<Report, QueryError> {
        Selection::new(self.0.clone(), query).map(Report)
    }
}

/// A profile's figures under a query. Every time is in nanoseconds.
pub struct Report(Selection);

impl Report {
    /// The name of what was weighed, such as `cpu` or `Ir`.
    pub fn metric(&self) -> &str {
        &self.0.metric().name
    }

    /// The sum of all self costs.
    pub fn total(&self) -> f64 {
        self.0.total()
    }

    /// The functions that have a cost, the highest self cost first.
    pub fn functions(&self) -> Vec<FunctionReport> {
        let function = |row: table::TableRow| FunctionReport {
            name: self.0.profile().name(row.function).into(),
            self_cost: row.own,
            total: self.0.functions()[row.function].total,
        };
        table::rows(&self.0, Grouping::Function).into_iter().map(function).collect()
    }

    /// Writes these figures in another format, or as a picture.
    pub fn export(&self, format: Format, out: impl Write) -> io::Result<()> {
        export::write(format, &self.0, out)
    }
}

/// What one function cost.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Demangled.
    pub name: String,
    /// In its own code.
    pub self_cost: f64,
    /// Including what it calls. Each sample counts once, however often the function recurs.
    pub total: f64,
}
