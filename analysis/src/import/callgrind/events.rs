//! Turns a part's cost columns into the profile's metrics, which may have another order or unit,
//! or be sums of events.

use super::fields::Fault;
use super::header::Writer;
use crate::model::{ProfileBuilder, Unit};

/// Every row has room for every event, so their number must not grow with the file.
const MOST_EVENTS: usize = 100;

#[derive(Default)]
pub(super) struct Events {
    names: Vec<String>,
    /// The values of the `event:` lines: `NAME [= FORMULA] [: DESCRIPTION]`.
    declared: Vec<String>,
    terms: Vec<Term>,
    /// The columns are the metrics as they stand.
    unchanged: bool,
    costs: Vec<i64>,
}

#[derive(Clone, Copy)]
struct Term {
    metric: usize,
    column: usize,
    factor: i64,
}

impl Events {
    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn set_names(&mut self, names: &str) -> Result<(), Fault> {
        self.names = names.split_whitespace().take(MOST_EVENTS + 1).map(Into::into).collect();
        if self.names.is_empty() { Err("`events:` names no event".into()) } else { Ok(()) }
    }

    pub fn declare(&mut self, declaration: &str) {
        if self.declared.len() < MOST_EVENTS && !self.declared.iter().any(|old| old == declaration)
        {
            self.declared.push(declaration.into());
        }
    }

    /// To be called after a part's header and before its costs.
    pub fn settle(&mut self, writer: Writer, builder: &mut ProfileBuilder) -> Result<(), Fault> {
        let declared: Vec<_> = self.declared.iter().map(|text| Declaration::parse(text)).collect();
        let mut terms = Vec::new();
        for (column, name) in self.names.iter().enumerate() {
            let own = declared.iter().find(|declaration| declaration.name == name);
            let (unit, factor) = unit_of(name, own.map_or("", |own| own.description), writer);
            terms.push(Term { metric: builder.metric(name, unit), column, factor });
        }
        for sum in declared.iter().filter(|sum| !self.names.iter().any(|name| name == sum.name)) {
            let parts = sum.formula.split('+').take(MOST_EVENTS).map(|part| {
                let name =
                    part.trim_start_matches(|c: char| c.is_ascii_digit() || " *".contains(c));
                let times = part[..part.len() - name.len()].trim_matches([' ', '*']);
                let column = self.names.iter().position(|known| known == name.trim())?;
                Some((terms[column], if times.is_empty() { 1 } else { times.parse().ok()? }))
            });
            let Some(parts) = parts.collect::<Option<Vec<(Term, i64)>>>() else { continue };
            let unit = builder.metrics[parts[0].0.metric].unit;
            let metric = builder.metric(sum.name, unit);
            terms.extend(parts.iter().map(|&(term, times)| Term {
                metric,
                factor: term.factor.saturating_mul(times),
                ..term
            }));
        }
        if builder.metrics.len() > MOST_EVENTS {
            return Err(format!("there are more than {MOST_EVENTS} events, which is the limit"));
        }
        self.unchanged = terms.iter().all(|term| term.metric == term.column && term.factor == 1);
        self.costs = vec![0; builder.metrics.len()];
        self.terms = terms;
        Ok(())
    }

    #[inline]
    pub fn by_metric<'a>(&'a mut self, columns: &'a [i64]) -> &'a [i64] {
        if self.unchanged {
            return columns;
        }
        self.costs.fill(0);
        for term in &self.terms {
            let part = columns.get(term.column).map_or(0, |cost| cost.saturating_mul(term.factor));
            self.costs[term.metric] = self.costs[term.metric].saturating_add(part);
        }
        &self.costs
    }
}

struct Declaration<'a> {
    name: &'a str,
    formula: &'a str,
    description: &'a str,
}

impl<'a> Declaration<'a> {
    fn parse(text: &'a str) -> Self {
        let (text, description) = text.split_once(':').unwrap_or((text, ""));
        let (name, formula) = text.split_once('=').unwrap_or((text, ""));
        Self { name: name.trim(), formula, description: description.trim() }
    }
}

/// With the factor that converts to it.
fn unit_of(name: &str, description: &str, writer: Writer) -> (Unit, i64) {
    let described = description.ends_with(')') || !description.contains(' ');
    match (writer, name) {
        (Writer::Xdebug, "Time") => (Unit::Nanoseconds, 1_000),
        (Writer::Xdebug, "Memory") => (Unit::Bytes, 1),
        // Valgrind's `--xtree-memory`.
        (_, "curB" | "totB" | "totFdB") => (Unit::Bytes, 1),
        (Writer::Stackprof, _) => (Unit::Samples, 1),
        _ => stated_unit(name)
            .or(stated_unit(description).filter(|_| described))
            .unwrap_or((Unit::Count, 1)),
    }
}

/// The format has no field for a unit, so writers put it last in a name: `Time_(10ns)`,
/// `cpu(ms)`, `sysTime (elapsed us)`. Returns it with the factor that converts to it.
pub(crate) fn stated_unit(name: &str) -> Option<(Unit, i64)> {
    Some(match &*name.trim_end_matches(')').rsplit(['(', ' ']).next()?.to_lowercase() {
        "ns" | "nanoseconds" => (Unit::Nanoseconds, 1),
        "10ns" => (Unit::Nanoseconds, 10),
        "us" | "µs" | "microseconds" => (Unit::Nanoseconds, 1_000),
        "ms" | "milliseconds" => (Unit::Nanoseconds, 1_000_000),
        "seconds" => (Unit::Nanoseconds, 1_000_000_000),
        "bytes" => (Unit::Bytes, 1),
        "kb" => (Unit::Bytes, 1 << 10),
        "mb" => (Unit::Bytes, 1 << 20),
        "hits" | "samples" => (Unit::Samples, 1),
        _ => return None,
    })
}
