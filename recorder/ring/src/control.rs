//! What a program may ask of its recorder. A request is a verb, a path and a zero byte, on a
//! connection of its own; the answer is one byte, an error number or 0.

/// The recorder's abstract socket is called this, and then its process id.
pub const SOCKET: &str = "stackglass-control-";

/// Write what has been gathered to the path.
pub const SAVE: u8 = b's';
/// Write what has been gathered since a time, and keep it. Before the path come the time, in
/// nanoseconds of `CLOCK_MONOTONIC`, and a space.
pub const COPY_SINCE: u8 = b'k';
/// The same, and then forget all that has been gathered, as [`SAVE`] does.
pub const SAVE_SINCE: u8 = b't';
/// Write what has been gathered to the recorder's own file, and keep it.
pub const FLUSH: u8 = b'f';
/// Write what has been gathered to the next numbered file.
pub const NEXT: u8 = b'n';
/// Write the rest and end. The program was being sampled until now.
pub const CLOSE: u8 = b'c';
/// The same, but it was paused already.
pub const CLOSE_PAUSED: u8 = b'p';
