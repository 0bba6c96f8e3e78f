//! The names that V8 gives to JavaScript functions in its maps.

use stackglass_analysis::import::elf::SymbolFrame;

/// V8 writes `JS:*name /path:line:column`, with a mark for the tier that compiled the function.
pub fn function(text: &str) -> Option<SymbolFrame> {
    const TAGS: [&str; 6] =
        ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];
    const TIERS: [char; 4] = ['~', '^', '+', '*'];
    let text = TAGS.iter().find_map(|tag| text.strip_prefix(tag))?;
    // `o` marks code that replaced a running loop, and `'` code that is made for one closure.
    let after_tier = text.strip_prefix('o').unwrap_or(text).strip_prefix(TIERS);
    let text = after_tier.map_or(text, |rest| rest.strip_prefix('\'').unwrap_or(rest));
    let (text, last) = split_number(text)?;
    // Node.js 18 writes no column.
    let (text, line) = split_number(text).unwrap_or((text, last));
    // Both a name and a path may hold spaces, as in `get total /my app/cart.js`.
    let path_starts = [" /", " file:"].iter().filter_map(|start| text.find(start));
    let (name, path) = text.split_at(path_starts.min().or(text.rfind(' '))?);
    let path = path_of_script(&path[1..]);
    let name = if name.is_empty() { &format!("(anonymous):{line}") } else { name };
    // The line is the function's first, which says nothing of where the time went.
    Some(SymbolFrame {
        function_file: (!path.is_empty()).then(|| path.into()),
        function_line: line,
        ..SymbolFrame::named(name)
    })
}

/// A module is named by its URL, and any other script by its path.
pub fn path_of_script(name: &str) -> String {
    let url = url::Url::parse(name).ok().filter(|url| url.scheme() == "file");
    let decoded = url.and_then(|url| url.to_file_path().ok());
    decoded.map_or_else(|| name.into(), |path| path.to_string_lossy().into())
}

fn split_number(text: &str) -> Option<(&str, u32)> {
    let (before, number) = text.rsplit_once(':')?;
    Some((before, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        let frame = function(text).unwrap();
        format!("{}|{}|{}", frame.name, frame.function_file.unwrap(), frame.function_line)
    }

    #[test]
    fn every_tier_gives_a_function_the_same_name() {
        for mark in ["", "~", "^", "+", "*", "+'", "*'", "o*", "o+'"] {
            assert_eq!(parsed(&format!("JS:{mark}open /a.js:3:13")), "open|/a.js|3");
        }
    }

    #[test]
    fn names_and_paths_may_hold_spaces() {
        assert_eq!(parsed("JS:*get total /my app/a.js:2:12"), "get total|/my app/a.js|2");
        assert_eq!(parsed("JS:~ file:///my%20app/a.mjs:7:1"), "(anonymous):7|/my app/a.mjs|7");
        assert_eq!(parsed("LazyCompile:*get size node:fs:3"), "get size|node:fs|3");
        assert_eq!(function("Builtin:Call"), None);
    }
}
