//! Records of spans. Integers are in the machine's byte order.

/// The depth as a `u32`, from 1, then the name. If a span's beginning is not written, neither is
/// its end nor anything inside it.
pub const BEGIN: u32 = 16;
/// The depth as a `u32`.
pub const END: u32 = 17;
/// A record of a span or a request was not written because the ring was full.
pub const LOST: u32 = 22;

/// Added to the kind of a span's or a request's beginning or end if sampling was paused at the record's time.
pub const WHILE_PAUSED: u32 = 0x100;

/// Longer names are cut.
pub const MAX_NAME: usize = 256;
