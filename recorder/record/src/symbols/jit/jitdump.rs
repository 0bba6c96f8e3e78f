//! Reads `jit-PID.dump`, after `jitdump.h` in perf's sources. Unlike a perf map, it says when each
//! function was generated.

use std::io::{self, BufRead, BufReader, Read, Seek};

use rustc_hash::FxHashMap;

use super::history::{AT_ANY_TIME, Wanted};

const MAGIC: u32 = 0x4a69_5444;
/// Times are readings of the processor's own counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const LONGEST_NAME: u64 = 1 << 16;

/// `now` is the time, if the process is of this boot. A record from later has another clock.
pub fn read(
    file: &mut BufReader<impl Read + Seek>,
    now: Option<u64>,
    wanted: &mut Wanted,
) -> io::Result<()> {
    let [magic_and_version, size_and_machine, _pid, _time, flags] = words(file)?;
    if magic_and_version as u32 != MAGIC {
        return Err(io::ErrorKind::InvalidData.into());
    }
    skip(file, size_and_machine as u32, 5 * 8)?;
    let mut names = FxHashMap::default();
    loop {
        let [kind_and_size, time] = words(file)?;
        let is_monotonic =
            flags & FLAG_ARCH_TIMESTAMP == 0 && time != 0 && now.is_none_or(|now| time <= now);
        let when = if is_monotonic { (time, time) } else { AT_ANY_TIME };
        let read = match kind_and_size as u32 {
            CODE_LOAD => {
                let [_thread, _mapped, start, size, index] = words(file)?;
                let mut name = Vec::new();
                let length = file.take(LONGEST_NAME).read_until(0, &mut name)?;
                if name.pop_if(|last| *last == 0).is_some() {
                    wanted.add(start..start.saturating_add(size), &name, when);
                    names.insert(index, name);
                }
                5 * 8 + length
            }
            CODE_MOVE => {
                let [_thread, _mapped, _from, start, size, index] = words(file)?;
                if let Some(name) = names.get(&index) {
                    wanted.add(start..start.saturating_add(size), name, when);
                }
                6 * 8
            }
            _ => 0,
        };
        skip(file, (kind_and_size >> 32) as u32, 2 * 8 + read)?;
    }
}

fn words<const N: usize>(file: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    file.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

/// Passes over the rest of a record of `size` bytes.
fn skip(file: &mut BufReader<impl Read + Seek>, size: u32, read: usize) -> io::Result<()> {
    let rest = (size as usize).checked_sub(read).ok_or(io::ErrorKind::InvalidData)?;
    file.seek_relative(rest as i64)
}
