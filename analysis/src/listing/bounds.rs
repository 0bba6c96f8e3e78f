//! Finds where a function begins and ends in its source, from its name and the indentation.
//!
//! What is found decides what leaves the user's computer, so every doubt makes it smaller: code
//! that is not laid out in one of the usual ways has no bounds.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::highlight::{Highlighter, Style};

/// How far above a sampled line its function's first line is looked for.
const LONGEST_FUNCTION: u32 = 10_000;
/// The words before a function's name that mark its definition.
const DEFINING_WORDS: [&str; 7] = ["def", "defp", "fn", "func", "function", "fun", "sub"];
/// An interpreter runs the body of a class as a function with the class's name.
const TYPE_WORDS: [&str; 7] = ["class", "struct", "module", "object", "record", "enum", "new"];
/// Lines that stand level with a function's first line, and are inside it.
const CLAUSES: [&str; 5] = ["where", "rescue", "else", "ensure", "throws"];
/// What shows that a line has a function without a name in it.
const CLOSURE_MARKS: [&str; 9] =
    ["=>", "function", "func(", "|", "](", "] {", "-> {", " do", "lambda"];

pub(crate) struct FunctionFinder<'a> {
    path: &'a str,
    lines: &'a [&'a str],
    /// For each line, whether it begins inside a comment or a string.
    is_prose: Vec<bool>,
    /// Every definition has one of [`DEFINING_WORDS`].
    has_defining_word: bool,
}

impl<'a> FunctionFinder<'a> {
    pub fn new(path: &'a str, lines: &'a [&'a str]) -> Self {
        let mut highlighter = Highlighter::new(path);
        let begins_in_prose = |line: &&str| {
            let is_inside = highlighter.is_inside_block();
            highlighter.skip(line);
            is_inside
        };
        let is_prose = lines.iter().map(begins_in_prose).collect();
        let endings = [".py", ".rb", ".rake", ".ru", ".go", ".rs", ".php"];
        let has_defining_word = endings.iter().any(|ending| path.ends_with(ending));
        Self { path, lines, is_prose, has_defining_word }
    }

    /// The definitions of the function called `name` that have any of the lines `inside`.
    pub fn bounds(&self, name: &str, inside: &BTreeSet<u32>) -> Vec<RangeInclusive<u32>> {
        let (mut found, mut searched) = (Vec::<RangeInclusive<u32>>::new(), 0);
        let (identifier, is_closure) = (identifier(name), is_closure(name));
        for &line in
            inside.iter().filter(|&&line| (1..=self.lines.len()).contains(&(line as usize)))
        {
            if found.last().is_some_and(|bounds| bounds.contains(&line)) {
                continue;
            }
            // A definition further up that had this line would have had the one before, too.
            let above = searched.max(line.saturating_sub(LONGEST_FUNCTION)) + 1..=line;
            let mut first_lines: Vec<u32> = match is_closure {
                true => self.closure_start(above).into_iter().collect(),
                false => above.filter(|&first| self.defines(first, identifier)).collect(),
            };
            // Without a defining word the outermost is taken, since a function that calls itself
            // has its name inside it too.
            if self.has_defining_word {
                first_lines.reverse();
            }
            let mut blocks = first_lines.into_iter().map(|first| self.block(first));
            found.extend(blocks.find(|block| block.contains(&line)));
            searched = line;
        }
        found
    }

    fn line(&self, number: u32) -> &str {
        self.lines[number as usize - 1]
    }

    fn defines(&self, number: u32, identifier: &str) -> bool {
        let line = self.line(number);
        let has_defining_word =
            || line.split(|c| !is_word(c)).any(|it| DEFINING_WORDS.contains(&it));
        defines(line, identifier)
            && !self.is_prose[number as usize - 1]
            && (!self.has_defining_word || has_defining_word())
    }

    /// The innermost line that opens a closure around the last of `above`.
    fn closure_start(&self, above: RangeInclusive<u32>) -> Option<u32> {
        let mut depth = usize::MAX;
        let mut enclosing = above.rev().filter(|&number| {
            let line = self.line(number);
            let is_code = !line.trim().is_empty() && !self.is_prose[number as usize - 1];
            let encloses = is_code && indentation(line) < depth;
            depth = if encloses { indentation(line) } else { depth };
            encloses
        });
        let has_mark = |line: &str| CLOSURE_MARKS.iter().any(|mark| line.contains(mark));
        enclosing.find(|&number| has_mark(self.line(number)))
    }

    /// `first`, the lines that are indented under it, and the line that closes them.
    fn block(&self, first: u32) -> RangeInclusive<u32> {
        let (mut highlighter, level) = (Highlighter::new(self.path), indentation(self.line(first)));
        // Braces close a function in these languages, so it can end in mid-line.
        let has_braces = highlighter.has_c_comments();
        let (mut last, mut braces, mut parentheses) = (first, 0, 0);
        for number in first..=self.lines.len() as u32 {
            let (line, pieces) = (self.line(number), highlighter.line(self.line(number)));
            let is_code = |style: Style| !matches!(style, Style::Comment | Style::String);
            let code: String =
                pieces.iter().filter(|piece| is_code(piece.0)).map(|piece| &*piece.1).collect();
            let code = code.trim();
            // These can stand at any depth. They count if more of the function follows.
            let is_aside = code.is_empty()
                || self.is_prose[number as usize - 1]
                || code.starts_with('#')
                || has_braces && code.strip_suffix(':').is_some_and(|it| it.chars().all(is_word));
            if number > first && !is_aside && indentation(line) <= level {
                let word = code.split(|c| !is_word(c)).next().unwrap_or_default();
                let closes = code.starts_with('}') || word == "end";
                let continues = CLAUSES.contains(&word)
                    || braces == 0 && (code.starts_with([')', '>']) || code.starts_with('{'));
                if indentation(line) < level || !closes && !continues {
                    break;
                } else if closes {
                    return first..=number;
                }
            }
            if number == first || !is_aside {
                last = number;
            }
            let balance = |open, close| {
                code.matches(open).count() as i64 - code.matches(close).count() as i64
            };
            let had_body = braces > 0 && parentheses == 0 || code.contains('{');
            (braces, parentheses) = (braces + balance('{', '}'), parentheses + balance('(', ')'));
            if has_braces && (had_body || code.ends_with(';')) && braces <= 0 && parentheses <= 0 {
                break;
            }
        }
        first..=last
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "_$".contains(c)
}

fn indentation(line: &str) -> usize {
    let widths = line.bytes().map_while(|c| match c {
        b' ' => Some(1),
        b'\t' => Some(8),
        _ => None,
    });
    widths.sum()
}

fn is_closure(name: &str) -> bool {
    let is_go_literal = name.rsplit_once(".func").is_some_and(|(_, number)| {
        !number.is_empty() && number.bytes().all(|c| c.is_ascii_digit() || c == b'.')
    });
    is_go_literal
        || name.starts_with("block ")
        || ["{closure", "{lambda", "{async_block", "(anonymous", "lambda$"]
            .iter()
            .any(|mark| name.contains(mark))
}

/// The word by which the source defines a function: `total` for `shop::Cart<T>::total(int) const`,
/// `Cart#total`, `main.(*Cart).total`, `total.part.0` or `total (cart.py:7)`.
fn identifier(name: &str) -> &str {
    if name.contains("::operator") || name.starts_with("operator") {
        return "operator";
    }
    // Ruby's `Cart#==`.
    if let Some((_, operator)) = name.rsplit_once('#').filter(|it| !it.1.contains(is_word)) {
        return operator;
    }
    let name = name.split(" (").next().unwrap_or(name);
    let (mut depth, mut start, mut found, mut before) = (0, None, "", ' ');
    for (at, c) in name.char_indices().chain([(name.len(), ' ')]) {
        if is_word(c) && depth == 0 {
            start.get_or_insert(at);
        } else if let Some(word) = start.take().map(|start| &name[start..at]) {
            let is_suffix = word.starts_with(|c: char| c.is_ascii_digit())
                || !found.is_empty()
                    && ["const", "volatile", "part", "isra", "constprop", "cold", "lto_priv"]
                        .contains(&word);
            found = if is_suffix { found } else { word };
        }
        match c {
            '(' | '<' | '[' | '{' => depth += 1,
            // PHP writes `Cart->total`.
            ')' | '>' | ']' | '}' if before != '-' => depth -= 1,
            _ => {}
        }
        before = c;
    }
    found
}

/// Whether a definition of `identifier` may begin on `line`. A call passes too, and does no harm:
/// it has none of the function's lines indented under it.
fn defines(line: &str, identifier: &str) -> bool {
    let is_definition = |(at, _): (usize, &str)| {
        let (before, after) = (&line[..at], &line[at + identifier.len()..]);
        if before.ends_with(is_word) || after.starts_with(is_word) {
            return false;
        }
        let words: Vec<&str> = before.split(|c| !is_word(c)).filter(|it| !it.is_empty()).collect();
        let is_bound_to_a_function = after.trim_start().starts_with(['=', ':'])
            && (after.contains("=>") || after.contains("function"));
        let is_called_or_defined = after.trim_start().starts_with(['(', '<'])
            || identifier == "operator"
            || words.iter().any(|word| DEFINING_WORDS.contains(word));
        !words.last().is_some_and(|word| TYPE_WORDS.contains(word))
            && (is_called_or_defined || is_bound_to_a_function)
    };
    let is_comment =
        ["//", "/*", "* ", "# "].iter().any(|mark| line.trim_start().starts_with(mark));
    !identifier.is_empty() && line.match_indices(identifier).any(is_definition) && !is_comment
}
