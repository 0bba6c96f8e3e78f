//! Reads, queries and writes profiles. Bytes in, values out: no files, clock, network or DOM, so
//! it works natively and in wasm.
//!
//! ```
//! use stackglass_analysis::{Format, FunctionKey, Profile, Query, Transform};
//!
//! let profile = Profile::open("main;parse;lex 60\nmain;parse 10\nmain;draw 30\n".as_bytes())?;
//! let transforms = vec![Transform::Focus(FunctionKey::named("parse"))];
//! let report = profile.query(&Query { transforms, ..Query::default() })?;
//! assert_eq!(report.total(), 70.0);
//! assert_eq!(report.functions()[0].name, "lex");
//!
//! let mut picture = Vec::new();
//! report.export(Format::Flamegraph, &mut picture)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! What is documented here is kept working. The hidden modules serve the `stackglass` binary and
//! page of the same version, and may change.

#![forbid(unsafe_code)]

mod api;
#[doc(hidden)]
pub mod explorer;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod glass;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod listing;
#[doc(hidden)]
pub mod model;

#[doc(hidden)]
pub mod pairing;
#[doc(hidden)]
pub mod query;
#[doc(hidden)]
pub mod select;
#[doc(hidden)]
pub mod share;
#[doc(hidden)]
pub mod view;
#[doc(hidden)]
pub mod words;

pub use api::{FunctionReport, Profile, Report};
#[doc(inline)]
pub use {
    export::Format,
    import::{OpenError, Position},
    query::{
        ChosenPath, CodeGroup, FunctionKey, GroupAction, MyCode, Query, SpanFilter, SpanPick,
        TimeRange, Transform,
    },
    select::QueryError,
};
