//! Records of spans and HTTP requests. Integers are in the machine's byte order.

/// The depth as a `u32`, from 1, then the name. If a span's beginning is not written, neither is
/// its end nor anything inside it.
pub const BEGIN: u32 = 16;
/// The depth as a `u32`.
pub const END: u32 = 17;
/// This thread read a request line, whose first byte came at the record's time. It holds the name.
pub const REQUEST: u32 = 18;
/// This thread ended a reply: the time of its [`REQUEST`] as a `u64`, the thread that read that
/// as a `u32`, then the name.
pub const REPLY: u32 = 19;
/// A connection is no longer followed, because it carries something other than plain HTTP/1.
pub const NOT_HTTP: u32 = 20;
/// A connection is no longer followed, because a request came before the last was answered.
pub const PIPELINED: u32 = 21;
/// A span was not written because the ring was full.
pub const LOST: u32 = 22;

/// Added to the kind of the first four if sampling was paused at the record's time.
pub const WHILE_PAUSED: u32 = 0x100;

/// Longer names are cut.
pub const MAX_NAME: usize = 256;
