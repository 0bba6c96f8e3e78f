//! How figures and names are written, in the terminal and in the page alike.

mod function_names;

use std::borrow::Cow;

pub use function_names::{bare_name, short_name};

use crate::model::{Metric, Unit};

const TIMES: [(f64, &str); 4] = [(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (1.0, " ns")];
const SIZES: [(f64, &str); 5] =
    [(1e12, " TB"), (1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1.0, " B")];
const MANY: [(f64, &str); 3] = [(1e12, " T"), (1e9, " G"), (1e6, " M")];

/// A cost with its unit, to three significant digits: `301 ms`, `1.25 MB`, `41,200`, `12.4 M`.
pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds if value == 0.0 => "0 ms".into(),
        Unit::Nanoseconds => scaled(value, &TIMES),
        Unit::Bytes => scaled(value, &SIZES),
        _ if value.abs() >= 1e6 => scaled(value, &MANY),
        _ if value.fract() != 0.0 && value.abs() < 100.0 => three_digits(value),
        _ => count(value),
    }
}

/// Like [`amount`], and a bare number gets the metric's noun: `412 samples`, `12.4 M instructions`.
pub fn quantity(value: f64, metric: &Metric) -> String {
    with_noun(amount(value, metric.unit), value, metric)
}

fn with_noun(amount: String, value: f64, metric: &Metric) -> String {
    match metric.unit {
        Unit::Nanoseconds | Unit::Bytes => amount,
        Unit::Samples => format!("{amount} sample{}", if value == 1.0 { "" } else { "s" }),
        Unit::Count => format!("{amount} {}", event(&metric.name).unwrap_or(&metric.name)),
    }
}

/// `ENOENT` for 2. The numbers are Linux's, whichever system reads the profile.
pub fn error_name(number: u64) -> String {
    const FROM_1: &str = "PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES \
        FAULT NOTBLK BUSY EXIST XDEV NODEV NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC \
        SPIPE ROFS MLINK PIPE DOM RANGE DEADLK NAMETOOLONG NOLCK NOSYS NOTEMPTY LOOP";
    const FROM_95: &str = "OPNOTSUPP PFNOSUPPORT AFNOSUPPORT ADDRINUSE ADDRNOTAVAIL NETDOWN \
        NETUNREACH NETRESET CONNABORTED CONNRESET NOBUFS ISCONN NOTCONN SHUTDOWN TOOMANYREFS \
        TIMEDOUT CONNREFUSED HOSTDOWN HOSTUNREACH ALREADY INPROGRESS STALE";
    let name = [(1, FROM_1), (95, FROM_95)].into_iter().find_map(|(first, names)| {
        names.split(' ').nth(usize::try_from(number.checked_sub(first)?).ok()?)
    });
    name.map_or_else(|| format!("error {number}"), |name| format!("E{name}"))
}

/// Like [`amount`], with every digit of a count: `3,055,500`.
pub fn exact_amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Count | Unit::Samples if value.fract() == 0.0 => count(value),
        Unit::Bytes if value.fract() == 0.0 => format!("{} B", count(value)),
        _ => amount(value, unit),
    }
}

/// Like [`quantity`], with every digit of a count: `3,055,500 cycles`.
pub fn exact_quantity(value: f64, metric: &Metric) -> String {
    with_noun(exact_amount(value, metric.unit), value, metric)
}

fn scaled(value: f64, steps: &[(f64, &str)]) -> String {
    // 999.6 ms would round to four digits, and is 1.00 s.
    let step = steps.iter().find(|(size, _)| value.abs() >= size * 0.9995);
    let &(size, name) = step.unwrap_or(&steps[steps.len() - 1]);
    let digits =
        if size == 1.0 && value.fract() == 0.0 { count(value) } else { three_digits(value / size) };
    digits + name
}

fn three_digits(value: f64) -> String {
    match value.abs() {
        99.95.. => count(value),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// A whole number with its thousands apart: `1,204`.
pub fn count(value: f64) -> String {
    let digits = (value.abs().round() as u128).to_string();
    let mut text = String::from(if value.round() < 0.0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 call`, `41 calls`.
pub fn counted(value: f64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value.round() == 1.0 { "" } else { "s" })
}

/// `73.1%`. It is `100%` and `0%` only where that is exact.
pub fn share(part: f64, whole: f64) -> String {
    match if whole > 0.0 { (part / whole * 100.0).clamp(-100.0, 100.0) } else { 0.0 } {
        0.0 => "0%".into(),
        99.999_999.. => "100%".into(),
        99.95.. => ">99.9%".into(),
        0.0..0.005 => "<0.01%".into(),
        percent => three_digits(percent) + "%",
    }
}

/// What a metric measures, as a heading: `CPU time`, `Instructions executed`.
pub fn metric_label(metric: &Metric) -> String {
    let label = match metric.name.split(':').next().unwrap_or_default() {
        "cpu" | "cpu-clock" | "task-clock" if metric.unit == Unit::Nanoseconds => "CPU time",
        "wall" => "wall time",
        "time" | "Time" | "Time_(10ns)" | "Time_(µs)" => "time",
        "io-time" => "time in I/O calls",
        "io-bytes" => "bytes moved",
        "Memory" | "Memory_(bytes)" => "memory allocated",
        "alloc_space" => "bytes allocated",
        "peak" if metric.unit == Unit::Bytes => "heap at its peak",
        "live" if metric.unit == Unit::Bytes => "memory not freed",
        "allocated" if metric.unit == Unit::Bytes => "memory allocated",
        "mapped" if metric.unit == Unit::Bytes => "anonymous mappings",
        "inuse_space" => "bytes in use",
        "samples" | "bytes" | "calls" => &metric.name,
        _ => match event(&metric.name) {
            Some(event) => event,
            None => return metric.name.clone(),
        },
    };
    label[..1].to_uppercase() + &label[1..]
}

fn event(name: &str) -> Option<&'static str> {
    Some(match name.split(':').next()? {
        "Ir" | "instructions" => "instructions executed",
        "Dr" => "memory reads",
        "Dw" => "memory writes",
        "I1mr" => "first-level instruction cache misses",
        "D1mr" => "first-level cache misses on reads",
        "D1mw" => "first-level cache misses on writes",
        "ILmr" => "last-level instruction cache misses",
        "DLmr" => "last-level cache misses on reads",
        "DLmw" => "last-level cache misses on writes",
        "Bc" => "conditional branches",
        "Bcm" => "mispredicted conditional branches",
        "Bi" => "indirect branches",
        "Bim" => "mispredicted indirect branches",
        "Ge" => "atomic operations",
        "cycles" | "cpu-cycles" => "processor clock ticks",
        "page-faults" => "page faults",
        "alloc_objects" => "objects allocated",
        "inuse_objects" => "objects in use",
        "temporary" => "temporary allocations",
        "io-calls" => "I/O calls",
        _ => return None,
    })
}

/// Text that is safe at a terminal: control and direction characters become U+FFFD.
pub fn plain(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(is_unsafe) { text.replace(is_unsafe, "\u{fffd}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits_and_the_fitting_unit() {
        let times =
            [301.2e6, 999.7e6, 12.44e9, 1500.0, 7.0].map(|ns| amount(ns, Unit::Nanoseconds));
        assert_eq!(times, ["301 ms", "1.00 s", "12.4 s", "1.50 µs", "7 ns"]);
        let counts = [41_200.0, 12.4e6, 0.25, -1234.0].map(|value| amount(value, Unit::Count));
        assert_eq!(counts, ["41,200", "12.4 M", "0.25", "-1,234"]);
    }

    #[test]
    fn shares_never_round_to_all_or_nothing() {
        let shares = [0.0, 1e-4, 7.314, 99.99, 100.0, 140.0].map(|part| share(part, 100.0));
        assert_eq!(shares, ["0%", "<0.01%", "7.31%", ">99.9%", "100%", "100%"]);
    }
}
