//! Says what the spans, requests and queries of a profile leave out.

use stackglass_analysis::model::{Mode, Part, ProfileBuilder, Unit, WarningKind};
use stackglass_analysis::words::{amount, count, counted, share};
use stackglass_ring::requests::cause;

use super::Spans;

/// Every loop spends about this share of its work on accepting and closing connections.
const USUAL_UNTIED_SHARE: f64 = 0.1;
/// Nanoseconds.
const NOTICEABLE: u64 = 20_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeftOut {
    pub abandoned: u64,
    pub not_http: u64,
    pub crossing: u64,
    pub overflows: u64,
}

#[derive(Default)]
pub struct Findings {
    pub left_out: LeftOut,
    pub lost_texts: u64,
    /// An event loop whose runtime gives no turns has answered a request.
    pub has_unclaimed_on_loop: bool,
    /// A thread of Java's `ForkJoinPool` has answered a request.
    pub has_carriers: bool,
    /// The CPU time of the other loops, for requests and not.
    pub tied_cpu: u64,
    pub untied_cpu: u64,
}

pub fn warn(builder: &mut ProfileBuilder, spans: &Spans, findings: Findings) {
    let Findings {
        left_out,
        lost_texts,
        has_unclaimed_on_loop,
        has_carriers,
        tied_cpu,
        untied_cpu,
    } = findings;
    let counts = [
        (left_out.abandoned, "Requests left out because their end was not seen", ""),
        (
            left_out.not_http,
            "Connections left out because they were not plain HTTP/1",
            "Record the server behind TLS and HTTP/2, or use the SDK's spans.",
        ),
        (
            left_out.crossing,
            "Spans left out because they crossed the end of a request or span",
            "End each span inside the request in which it began.",
        ),
        (
            left_out.overflows,
            "Times that spans, requests or queries came faster than they could be recorded, and some were lost",
            "Put spans around larger pieces of work, or send fewer requests.",
        ),
        (lost_texts, "Queries that count as database time, but whose text was lost", ""),
    ];
    for (number, text, remedy) in counts.into_iter().filter(|it| it.0 > 0) {
        builder.warn(format!("{text}: {}.", count(number as f64)), remedy);
    }
    for (&(database, why), &number) in &spans.exchanges.unreadable {
        let (why, remedy) = match why {
            cause::ENCRYPTED => (
                "TLS hides it",
                "To see the statements, connect without TLS, as with sslmode=disable or a Unix socket.",
            ),
            cause::COMPRESSED => ("compression hides it", "Turn the client's compression off."),
            cause::OTHER_PROTOCOL => ("that protocol is not read", ""),
            _ => ("some bytes passed unseen, so the rest could not be read safely", ""),
        };
        let connections = counted(number as f64, "connection");
        builder.warn_of(
            WarningKind::MissingQueries,
            format!("The time of {connections} to {database} is database time with no statement text: {why}."),
            remedy,
        );
    }
    if has_unclaimed_on_loop && builder.meta.mode == Some(Mode::Wall) {
        builder.warn_of(
            WarningKind::SuspendedTasks,
            "The server runs an event loop. The waits of its suspended tasks are not seen: a request's \
             waiting shows in the loop, and not in the function that awaits.",
            "",
        );
    }
    if has_carriers {
        builder.warn_of(
            WarningKind::SuspendedTasks,
            "Requests ran on Java's virtual threads or in a ForkJoinPool. Such tasks move between \
             threads, so their work cannot be told apart, and their waits are not seen.",
            "To see each request's work, have the server use a pool of ordinary threads.",
        );
    }
    let (untied, all) = (untied_cpu as f64, tied_cpu.saturating_add(untied_cpu) as f64);
    if untied_cpu > NOTICEABLE && untied > USUAL_UNTIED_SHARE * all {
        let (time, part) = (amount(untied, Unit::Nanoseconds), share(untied, all));
        builder.warn(
            format!(
                "{time} ({part}) of the event loop's CPU time cannot be tied to a request, and is in \
                 none. It is the loop's own work, and callbacks that no request began."
            ),
            "",
        );
    }
    if spans.skips_queries {
        builder.meta.withheld.insert(Part::Queries);
    }
    if spans.awaits_a_request {
        builder.warn(
            "No plain HTTP/1 request was seen.",
            "The server must accept, read and write through libc, with no TLS. \
             Otherwise name its requests with the SDK.",
        );
    }
}
