//! Makes whole JSON of a text that was cut off.

use super::Strings;
use super::scanner::Scanner;

struct Open {
    closer: u8,
    /// Where its last whole member ends.
    kept: usize,
    holds_list: bool,
}

/// If `rest` stops short, drops its unfinished end and closes what is open. It follows a whole
/// member of the arrays and objects whose closing brackets are `entered`.
///
/// An element of an array is kept only if it is whole, or itself holds a list. Returns whether data
/// may have been lost: a trace is allowed to lack its last bracket.
pub(super) fn close(entered: &[u8], rest: &mut Vec<u8>) -> bool {
    if !stops_short(entered, rest) {
        return false;
    }
    let mut open: Vec<_> =
        entered.iter().map(|&closer| Open { closer, kept: 0, holds_list: true }).collect();
    let (mut strings, mut still_entered) = (Strings::default(), entered.len());
    for (at, &byte) in rest.iter().enumerate() {
        match byte {
            _ if strings.hold(byte) => {}
            b'{' => open.push(Open { closer: b'}', kept: at + 1, holds_list: false }),
            b'[' => open.push(Open { closer: b']', kept: at + 1, holds_list: true }),
            b',' | b'}' | b']' => {
                let closed = if byte == b',' { None } else { open.pop() };
                still_entered = still_entered.min(open.len());
                if let Some(outer) = open.last_mut() {
                    outer.kept = at + usize::from(closed.is_some());
                    outer.holds_list |= closed.is_some_and(|closed| closed.holds_list);
                }
            }
            _ => {}
        }
    }
    let lost = !matches!(&open[..], [Open { closer: b']', kept, .. }]
        if rest[*kept..].iter().all(|byte| b", \t\r\n".contains(byte)));
    while open.len() > 1 && open.pop_if(|inner| !inner.holds_list).is_some() {}
    // Half a stack would be another stack.
    if matches!(&open[..], [.., Open { closer: b']', .. }, Open { closer: b']', .. }])
        && open.len() > still_entered
    {
        open.pop();
    }
    rest.truncate(open.last().map_or(rest.len(), |inner| inner.kept));
    rest.extend(open.iter().rev().map(|open| open.closer));
    lost
}

/// Whether the text's only fault is that it ends. Any other is to be reported, not dropped.
fn stops_short(entered: &[u8], rest: &[u8]) -> bool {
    let opener = |closer: &u8| if *closer == b']' { &b"["[..] } else { b"{\"\":" };
    let mut text: Vec<u8> = entered.iter().flat_map(opener).copied().collect();
    text.extend(entered.last().map_or(&b""[..], |_| b"[]"));
    text.extend(rest);
    Scanner::of_text(text).skip_value().is_err_and(|fault| fault.is_end())
}
