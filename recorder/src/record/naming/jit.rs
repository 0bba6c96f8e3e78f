//! Names generated code from `/tmp/perf-PID.map`, where each line is `START SIZE NAME` in hex.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;

use super::Named;

/// For each address its frame, or none where the map has no line.
pub fn look_up(pid: u32, addresses: &[u64]) -> Vec<Vec<Named>> {
    // Anyone may have put something there, such as a pipe.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(format!("/tmp/perf-{pid}.map"));
    match file {
        Ok(file) => read(BufReader::new(file), addresses),
        Err(_) => vec![Vec::new(); addresses.len()],
    }
}

fn read(map: impl BufRead, addresses: &[u64]) -> Vec<Vec<Named>> {
    let wanted: BTreeMap<u64, usize> = addresses.iter().copied().zip(0..).collect();
    let mut all = vec![Vec::new(); addresses.len()];
    for line in map.split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.trim_end().splitn(3, ' ');
        let mut hex = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        if let (Some(start), Some(size), Some(name)) = (hex(), hex(), fields.next()) {
            // Code that was generated later has replaced what was there.
            for (_, &index) in wanted.range(start..start.saturating_add(size)) {
                all[index] = vec![parse_name(name)];
            }
        }
    }
    all
}

/// V8 writes `JS:*name /path:line:column`, with a mark for each tier that compiles the function.
fn parse_name(text: &str) -> Named {
    let function =
        ["JS:", "LazyCompile:", "Function:"].iter().find_map(|tag| text.strip_prefix(tag));
    let parsed = function.and_then(|function| {
        let (name, place) = function.trim_start_matches(['*', '~', '^', '+']).split_once(' ')?;
        // Node.js 18 writes no column.
        let last = place.rsplit_once(':')?;
        let (file, line) =
            last.0.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).unwrap_or(last);
        let file = Some(file.trim_start_matches("file://").into());
        let name = if name.is_empty() { format!("(anonymous):{line}").into() } else { name.into() };
        // The line is the function's first, which says nothing of where the time went.
        Some(Named { name, home: file, file: None, line: 0 })
    });
    parsed.unwrap_or_else(|| Named::bare(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_for_an_address_names_it() {
        let map = b"10 8 old\n0x10 0x4 JS:*fib /app/a b.js:3:13\r\nnonsense\n20 4 Builtin:Call\n";
        let names = read(&map[..], &[0x12, 0x16, 0x18, 0x20]);
        let names: Vec<_> = names.iter().map(|frames| frames.first().map(|it| &*it.name)).collect();
        assert_eq!(names, [Some("fib"), Some("old"), None, Some("Builtin:Call")]);
    }

    #[test]
    fn a_function_may_have_no_column() {
        let named = parse_name("LazyCompile:*fib node:app:3");
        assert_eq!((&*named.name, named.home.as_deref()), ("fib", Some("node:app")));
    }
}
