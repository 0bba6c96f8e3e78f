//! Writes a statement's tokens, with `?` for each value and for each list of them.

/// A longer statement is cut here, after its values have been taken out.
pub const MAX_TEXT: usize = 8192;
pub type TextBuffer = [u8; MAX_TEXT];

const ELLIPSIS: &[u8] = "…".as_bytes();
/// Parentheses that are nested deeper are not looked at for repeated rows.
const MAX_DEPTH: usize = 16;

/// The words with which a statement begins in one of the dialects. Any other may be a stray value.
const FIRST_WORDS: &str = "SELECT INSERT UPDATE DELETE BEGIN COMMIT WITH SET ROLLBACK SAVEPOINT \
    RELEASE SHOW START END ABORT ALTER ANALYZE ATTACH CALL CHANGE CHECK CHECKPOINT CHECKSUM CLOSE \
    CLUSTER COMMENT COPY CREATE DEALLOCATE DECLARE DESC DESCRIBE DETACH DISCARD DO DROP EXECUTE \
    EXPLAIN FETCH FLUSH GRANT HANDLER IMPORT INSTALL KILL LISTEN LOAD LOCK MERGE MOVE NOTIFY \
    OPTIMIZE PRAGMA PREPARE PURGE REASSIGN REFRESH REINDEX RENAME REPAIR REPLACE RESET REVOKE STOP \
    TABLE TRUNCATE UNLISTEN UNLOCK USE VACUUM VALUES XA";

/// As much of a token as decides what the next one is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Token {
    #[default]
    None,
    Symbol(u8),
    Value,
    Word,
    /// A word after which only a name can stand, such as `JOIN`.
    BeforeName,
    /// `IS` or `NOT`, after which `NULL` and `TRUE` are part of an operator.
    BeforeTruth,
    Distinct,
}

#[derive(Default)]
pub(super) struct Output {
    length: usize,
    is_full: bool,
    needs_space: bool,
    last: Token,
    /// The length of the text before the present word, with and without the space between them.
    word_start: usize,
    before_word: usize,
    /// The start of the present word in upper case, and its whole length.
    word: [u8; 12],
    word_length: usize,
    /// The present statement's first word. A text may have several statements.
    verb: Option<&'static str>,
    first_verb: Option<&'static str>,
    begins_with_other_word: bool,
    /// `SET` and `PRAGMA` take values that have no quotes.
    words_are_values: bool,
    /// Between `INSERT` and its rows there are only names.
    is_before_rows: bool,
    depth: usize,
    openings: [u16; MAX_DEPTH],
}

impl Output {
    pub(super) fn space(&mut self) {
        self.needs_space = self.length > 0;
    }

    pub(super) fn expects_operand(&self) -> bool {
        matches!(self.last, Token::Symbol(symbol) if !matches!(symbol, b')' | b']'))
    }

    pub(super) fn append(&mut self, bytes: &[u8], text: &mut TextBuffer) {
        self.is_full |= self.length + bytes.len() > MAX_TEXT - ELLIPSIS.len();
        if !self.is_full {
            for (kept, byte) in text[self.length..].iter_mut().zip(bytes) {
                *kept = *byte;
            }
            self.length += bytes.len();
        }
    }

    fn begin_token(&mut self, byte: u8, text: &mut TextBuffer) {
        if core::mem::take(&mut self.needs_space) {
            self.append(b" ", text);
        }
        self.word_start = self.length;
        self.append(&[byte], text);
    }

    pub(super) fn begin_word(&mut self, byte: u8, text: &mut TextBuffer) {
        self.before_word = self.length;
        self.begin_token(byte, text);
        self.word[0] = byte.to_ascii_uppercase();
        self.word_length = 1;
    }

    pub(super) fn extend_word(&mut self, bytes: &[u8], text: &mut TextBuffer) {
        for (kept, byte) in self.word.iter_mut().skip(self.word_length).zip(bytes) {
            *kept = byte.to_ascii_uppercase();
        }
        self.word_length = self.word_length.saturating_add(bytes.len());
        let room = MAX_TEXT - ELLIPSIS.len() - self.length;
        let (fitting, rest) = bytes.split_at(bytes.len().min(room));
        self.append(fitting, text);
        self.is_full |= !rest.is_empty();
    }

    /// The present word in upper case, or nothing if it is longer than any keyword.
    pub(super) fn short_word(&self) -> &[u8] {
        self.word.get(..self.word_length).unwrap_or_default()
    }

    pub(super) fn drop_word(&mut self) {
        self.needs_space = self.word_start > self.before_word;
        self.length = self.before_word;
    }

    pub(super) fn end_word(&mut self, text: &mut TextBuffer) {
        if self.verb.is_none() {
            let word = self.short_word();
            self.verb = FIRST_WORDS.split(' ').find(|verb| verb.as_bytes() == word);
            self.begins_with_other_word |= self.verb.is_none();
            self.first_verb =
                self.first_verb.or(self.verb.filter(|_| !self.begins_with_other_word));
            self.is_before_rows = matches!(self.verb, Some("INSERT" | "REPLACE"));
        }
        let token = match self.short_word() {
            _ if self.words_are_values => Token::Value,
            b"TRUE" | b"FALSE" if self.last != Token::BeforeTruth => Token::Value,
            b"NULL" if self.expects_operand() => Token::Value,
            b"IS" | b"NOT" => Token::BeforeTruth,
            b"DISTINCT" => Token::Distinct,
            b"FROM" if self.last == Token::Distinct => Token::Word,
            b"FROM" | b"JOIN" | b"INTO" | b"UPDATE" | b"TABLE" | b"INDEX" | b"SET" => {
                Token::BeforeName
            }
            b"AS" if self.verb == Some("SELECT") => Token::BeforeName,
            _ => Token::Word,
        };
        self.is_before_rows &= !matches!(self.short_word(), b"VALUES" | b"SELECT" | b"WITH");
        self.words_are_values |= self.verb == Some("SET") && self.short_word() == b"TO";
        self.keep_word_as(token, text);
    }

    pub(super) fn end_name(&mut self, may_be_string: bool, text: &mut TextBuffer) {
        let is_surely_name = self.is_before_rows
            || matches!(self.last, Token::BeforeName | Token::Symbol(b'.'))
            || self.verb == Some("UPDATE") && self.depth == 0 && self.last == Token::Symbol(b',');
        let is_value = self.words_are_values || may_be_string && !is_surely_name;
        self.keep_word_as(if is_value { Token::Value } else { Token::Word }, text);
    }

    fn keep_word_as(&mut self, token: Token, text: &mut TextBuffer) {
        if token == Token::Value {
            self.drop_word();
            self.value(text);
        }
        self.last = token;
    }

    pub(super) fn value(&mut self, text: &mut TextBuffer) {
        self.last = Token::Value;
        match before_comma(&text[..self.length]) {
            Some(list @ [.., b'?']) if self.depth > 0 && !self.is_full => {
                self.length = list.len();
                self.needs_space = false;
            }
            _ => self.begin_token(b'?', text),
        }
    }

    pub(super) fn symbol(&mut self, symbol: u8, text: &mut TextBuffer) {
        self.last = Token::Symbol(symbol);
        self.words_are_values |=
            matches!((self.verb, symbol), (Some("SET" | "PRAGMA"), b'=') | (Some("PRAGMA"), b'('));
        self.begin_token(symbol, text);
        match symbol {
            b'(' | b'[' => {
                if let Some(opening) = self.openings.get_mut(self.depth) {
                    *opening = self.word_start as u16;
                }
                self.depth = self.depth.saturating_add(1);
            }
            b')' | b']' if self.depth > 0 => {
                self.depth -= 1;
                self.drop_repeated_row(text);
            }
            b';' => {
                self.verb = None;
                self.words_are_values = false;
                self.is_before_rows = false;
            }
            _ => {}
        }
    }

    /// Makes `(?, now())` of `(?, now()), (?, now())`.
    fn drop_repeated_row(&mut self, text: &TextBuffer) {
        if let Some(&opening) = self.openings.get(self.depth).filter(|_| !self.is_full)
            && let Some((before, row)) = text[..self.length].split_at_checked(opening.into())
            && let Some(rows) = before_comma(before)
            && row.contains(&b'?')
            && rows.ends_with(row)
        {
            self.length = rows.len();
        }
    }

    pub(super) fn finish<'t>(&self, is_certain: bool, text: &'t mut TextBuffer) -> &'t [u8] {
        // The statements in the body of a trigger or a procedure begin with other words.
        let is_sql = !self.begins_with_other_word || self.first_verb == Some("CREATE");
        if !is_certain || !is_sql {
            return self.first_verb.unwrap_or("?").as_bytes();
        }
        if self.is_full {
            let end = self.length + ELLIPSIS.len();
            text[self.length..end].copy_from_slice(ELLIPSIS);
            return &text[..end];
        }
        let kept = text[..self.length].iter().rposition(|byte| !matches!(byte, b';' | b' '));
        &text[..kept.map_or(0, |last| last + 1)]
    }
}

/// What precedes the comma in which `text` ends.
fn before_comma(text: &[u8]) -> Option<&[u8]> {
    Some(text.trim_ascii_end().strip_suffix(b",")?.trim_ascii_end())
}
