//! Colours source by a small table of each language's comments, quotes and keywords.

use serde::{Deserialize, Serialize};

/// Minified code has lines of megabytes.
const LONGEST_LINE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Style {
    Plain,
    Comment,
    String,
    Number,
    Keyword,
    /// A name that is called or defined.
    Function,
}

struct Language {
    endings: &'static str,
    line_comments: &'static [&'static str],
    /// What may span lines: its opening, its closing and its style.
    blocks: &'static [Block],
    /// `'` starts a string, and not a character, a lifetime or a digit separator.
    single_quoted_strings: bool,
    keywords: &'static str,
}

type Block = (&'static str, &'static str, Style);

const C_COMMENT: Block = ("/*", "*/", Style::Comment);
const BACKTICKS: Block = ("`", "`", Style::String);
const TRIPLE_QUOTES: Block = ("\"\"\"", "\"\"\"", Style::String);

const PLAIN: Language = Language {
    endings: "",
    line_comments: &[],
    blocks: &[],
    single_quoted_strings: false,
    keywords: "",
};
const C_LIKE: Language = Language { line_comments: &["//"], blocks: &[C_COMMENT], ..PLAIN };

static LANGUAGES: [Language; 8] = [
    Language {
        // The C++ library's headers have no ending.
        endings: "c h cc cpp cxx hh hpp hxx tcc inl ipp inc m mm cu S ",
        keywords: "auto bool break case catch char class const constexpr continue default define \
            delete do double elif else endif enum explicit extern false float for goto if ifdef \
            ifndef include inline int long namespace new noexcept nullptr operator override private \
            protected public register return short signed sizeof static struct switch template this \
            throw true try typedef typename union unsigned using virtual void volatile while",
        ..C_LIKE
    },
    Language {
        endings: "rs",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
            impl in let loop match mod move mut pub ref return self Self static struct super trait \
            true type unsafe use where while",
        ..C_LIKE
    },
    Language {
        endings: "go",
        blocks: &[C_COMMENT, BACKTICKS],
        keywords: "break case chan const continue default defer else fallthrough false for func go \
            goto if import interface map nil package range return select struct switch true type var",
        ..C_LIKE
    },
    Language {
        endings: "java kt scala cs swift zig d",
        blocks: &[C_COMMENT, TRIPLE_QUOTES],
        keywords: "abstract boolean break case catch class const continue def do double else enum \
            extends false final finally float fn for fun func if implements import int interface let \
            long new null package private protected public return static struct super switch this \
            throw throws true try val var void while",
        ..C_LIKE
    },
    Language {
        endings: "js mjs cjs jsx ts mts tsx",
        blocks: &[C_COMMENT, BACKTICKS],
        single_quoted_strings: true,
        keywords: "async await break case catch class const continue default delete do else export \
            extends false finally for from function if import in instanceof interface let new null \
            of return static super switch this throw true try type typeof undefined var while yield",
        ..C_LIKE
    },
    Language {
        endings: "php phtml",
        line_comments: &["//", "#"],
        single_quoted_strings: true,
        keywords: "array as break case catch class const continue default do echo else elseif \
            extends false finally fn for foreach function if implements include match namespace new \
            null private protected public require return self static switch throw true try use while",
        ..C_LIKE
    },
    Language {
        endings: "rb rake ru",
        line_comments: &["#"],
        single_quoted_strings: true,
        keywords: "and begin break case class def do else elsif end ensure false for if in module \
            next nil not or raise require rescue retry return self super then true unless until when \
            while yield",
        ..PLAIN
    },
    Language {
        endings: "py pyx",
        line_comments: &["#"],
        blocks: &[TRIPLE_QUOTES, ("'''", "'''", Style::String)],
        single_quoted_strings: true,
        keywords: "False None True and as assert async await break class continue def del elif else \
            except finally for from global if import in is lambda not or pass raise return self try \
            while with yield",
    },
];

/// Is given a file's lines in order, since a comment can span them.
pub(super) struct Highlighter {
    language: &'static Language,
    open: Option<Block>,
}

impl Highlighter {
    pub fn new(path: &str) -> Self {
        let ending =
            crate::model::base_name(path).rsplit_once('.').map_or("", |(_, ending)| ending);
        let language =
            LANGUAGES.iter().find(|known| known.endings.split(' ').any(|own| own == ending));
        Self { language: language.unwrap_or(&PLAIN), open: None }
    }

    pub fn has_c_comments(&self) -> bool {
        self.language.blocks.contains(&C_COMMENT)
    }

    /// Whether the next line begins inside a comment or a string.
    pub fn is_inside_block(&self) -> bool {
        self.open.is_some()
    }

    pub fn skip(&mut self, mut line: &str) {
        let may_open = |(opening, ..): &Block| line.contains(opening);
        if self.open.is_some() || self.language.blocks.iter().any(may_open) {
            while !line.is_empty() {
                line = &line[self.token(line).1..];
            }
        }
    }

    pub fn line(&mut self, line: &str) -> Vec<(Style, String)> {
        let (mut pieces, mut at) = (Vec::<(Style, String)>::new(), 0);
        while at < line.len().min(LONGEST_LINE) {
            let (mut style, length) = self.token(&line[at..]);
            let (token, rest) = line[at..].split_at(length);
            if style == Style::Plain && token.starts_with(is_word) {
                style = self.word_style(token, rest);
            }
            let token = crate::words::plain(
                &token[..token.floor_char_boundary(LONGEST_LINE)]
                    .replace('\t', "    ")
                    .replace('\x0c', ""),
            )
            .into_owned();
            match pieces.last_mut() {
                Some((last, piece)) if *last == style => piece.push_str(&token),
                _ => pieces.push((style, token)),
            }
            at += length;
        }
        if line.len() > LONGEST_LINE {
            self.skip(&line[at..]);
            pieces.push((Style::Plain, "…".into()));
        }
        pieces
    }

    fn word_style(&self, word: &str, rest: &str) -> Style {
        if self.language.keywords.split(' ').any(|keyword| keyword == word) {
            Style::Keyword
        } else if rest.starts_with('(') || rest.starts_with(" (") {
            Style::Function
        } else {
            Style::Plain
        }
    }

    /// The style and length of what `text` starts with, which is never empty.
    fn token(&mut self, text: &str) -> (Style, usize) {
        let language = self.language;
        let opened = language
            .blocks
            .iter()
            .find(|(opening, ..)| self.open.is_none() && text.starts_with(opening));
        if let Some(block @ (_, closing, style)) = self.open.or(opened.copied()) {
            let from = opened.map_or(0, |(opening, ..)| opening.len());
            let end = text[from..].find(closing).map(|at| from + at + closing.len());
            self.open = end.is_none().then_some(block);
            return (style, end.unwrap_or(text.len()));
        }
        let run = |fits: fn(char) -> bool| text.find(|c| !fits(c)).unwrap_or(text.len());
        match text.chars().next().unwrap_or(' ') {
            _ if language.line_comments.iter().any(|mark| text.starts_with(mark)) => {
                (Style::Comment, text.len())
            }
            '"' => (Style::String, quoted(text)),
            '\'' if language.single_quoted_strings || is_character(text) => {
                (Style::String, quoted(text))
            }
            '0'..='9' => (Style::Number, number(text)),
            first if is_word(first) => (Style::Plain, run(is_word)),
            ' ' => (Style::Plain, run(|c| c == ' ').max(1)),
            first => (Style::Plain, first.len_utf8()),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_character(text: &str) -> bool {
    text[1..].starts_with('\\') || text.chars().nth(2) == Some('\'')
}

/// A point belongs to a number only before a digit: `1.5`, but `0..n` and `5.times`.
fn number(text: &str) -> usize {
    let fits = |at: usize, c| {
        is_word(c) || c == '.' && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    text.char_indices().find(|&(at, c)| !fits(at, c)).map_or(text.len(), |(at, _)| at)
}

fn quoted(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}
