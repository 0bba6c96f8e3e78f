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
    /// A word after which `-` is a number's sign, such as `BETWEEN`.
    BeforeOperand,
    /// `SAVEPOINT`, whose name a framework makes up anew each time.
    Savepoint,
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
    /// The statement changes a setting, whose value needs no quotes.
    has_setting: bool,
    /// The words from here on are such a value, or a channel's name, which often holds a key.
    words_are_values: bool,
    /// Where the latest `?` was written.
    value_start: usize,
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
        self.last == Token::BeforeOperand || self.follows_operator()
    }

    fn follows_operator(&self) -> bool {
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
            _ if self.words_are_values || self.last == Token::Savepoint => Token::Value,
            b"TRUE" | b"FALSE" if self.last != Token::BeforeTruth => Token::Value,
            b"NULL" if self.follows_operator() => Token::Value,
            b"IS" | b"NOT" => Token::BeforeTruth,
            b"DISTINCT" => Token::Distinct,
            b"SAVEPOINT" if matches!(self.verb, Some("SAVEPOINT" | "RELEASE" | "ROLLBACK")) => {
                Token::Savepoint
            }
            b"SELECT" | b"WHERE" | b"BETWEEN" | b"AND" | b"OR" | b"WHEN" | b"THEN" | b"ELSE"
            | b"LIMIT" | b"DEFAULT" | b"INTERVAL" => Token::BeforeOperand,
            b"FROM" if self.last == Token::Distinct => Token::Word,
            b"FROM" | b"JOIN" | b"INTO" | b"UPDATE" | b"TABLE" | b"INDEX" | b"SET" => {
                Token::BeforeName
            }
            b"AS" if self.verb == Some("SELECT") => Token::BeforeName,
            _ => Token::Word,
        };
        self.is_before_rows &= !matches!(self.short_word(), b"VALUES" | b"SELECT" | b"WITH");
        match (self.short_word(), self.verb) {
            (b"SET" | b"PRAGMA", Some("SET" | "PRAGMA" | "ALTER")) => self.has_setting = true,
            (b"TO", _) => self.words_are_values |= self.has_setting,
            (_, Some("LISTEN" | "UNLISTEN" | "NOTIFY")) => self.words_are_values = true,
            _ => {}
        }
        self.keep_word_as(token, text);
    }

    pub(super) fn end_name(&mut self, may_be_string: bool, text: &mut TextBuffer) {
        let is_surely_name = self.is_before_rows
            || matches!(self.last, Token::BeforeName | Token::Symbol(b'.'))
            || self.verb == Some("UPDATE") && self.depth == 0 && self.last == Token::Symbol(b',');
        let is_value = self.words_are_values
            || self.last == Token::Savepoint
            || may_be_string && !is_surely_name;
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
        self.value_start = self.length.saturating_sub(1);
    }

    pub(super) fn symbol(&mut self, symbol: u8, text: &mut TextBuffer) {
        self.last = Token::Symbol(symbol);
        self.words_are_values |=
            self.has_setting && (symbol == b'=' || symbol == b'(' && self.verb == Some("PRAGMA"));
        if matches!(symbol, b',' | b')' | b']') && self.depth > 0 && !self.is_full {
            self.drop_repeated_cast(text);
        }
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
                self.has_setting = false;
                self.words_are_values = false;
                self.is_before_rows = false;
            }
            _ => {}
        }
    }

    /// Makes `?::uuid` of `?::uuid, ?::uuid`.
    fn drop_repeated_cast(&mut self, text: &TextBuffer) {
        let is_in_type = |byte: &u8| byte.is_ascii_alphanumeric() || b"_ .\"".contains(byte);
        if let Some((before, item)) = text[..self.length].split_at_checked(self.value_start)
            && let Some(name) = item.strip_prefix(b"?::")
            && name.strip_suffix(b"[]").unwrap_or(name).iter().all(is_in_type)
            && let Some(items) = before_comma(before)
            && items.ends_with(item)
        {
            self.length = items.len();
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
