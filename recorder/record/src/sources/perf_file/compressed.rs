//! Unpacks the records of `perf record -z`.

use std::io::Read;

use anyhow::Result;
use stackglass_analysis::import::OpenOptions;

/// Appends the records that `packed` holds to `records`, and returns whether they are whole.
///
/// `packed` is the contents of all compressed records. perf writes them as one Zstandard frame,
/// which it flushes and never ends.
pub fn unpack(mut packed: Vec<u8>, records: &mut Vec<u8>) -> Result<bool> {
    /// A block that is the last, is not compressed and is empty. See RFC 8878, section 3.1.1.2.
    const END_OF_FRAME: [u8; 3] = [1, 0, 0];
    packed.extend(END_OF_FRAME);
    let (options, mut rest) = (OpenOptions::default(), &packed[..]);
    while rest.len() > END_OF_FRAME.len() {
        let Ok(frame) = ruzstd::decoding::StreamingDecoder::new(&mut rest) else {
            return Ok(false);
        };
        let read = frame.take(options.limit + 1 - records.len() as u64).read_to_end(records);
        options.admit(records.len() as u64)?;
        if read.is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}
