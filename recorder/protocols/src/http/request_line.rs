//! Reads a request line, keeping the method and the path and nothing else.

const MAX_METHOD: usize = 20;
const MAX_NAME: usize = 160;
const VERSION: &[u8] = b"HTTP/1.";
const ELLIPSIS: &[u8] = "…".as_bytes();

pub(super) enum Verdict {
    Incomplete,
    Complete,
    NotHttp,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Before,
    Method,
    /// The start of the target, which may be `http://user:password@host`, after so many slashes.
    Authority {
        slashes: u8,
        first: bool,
    },
    Path,
    /// The rest of the target: parameters, the query, or what does not fit.
    Private,
    Version {
        matched: u8,
    },
}

pub(super) struct RequestLine {
    part: Part,
    name: [u8; MAX_NAME],
    length: usize,
}

impl Default for RequestLine {
    fn default() -> Self {
        Self { part: Part::Before, name: [0; MAX_NAME], length: 0 }
    }
}

impl RequestLine {
    pub(super) fn name(&self) -> &[u8] {
        &self.name[..self.length]
    }

    pub(super) fn is(&self, method: &[u8]) -> bool {
        self.name().split(|&byte| byte == b' ').next() == Some(method)
    }

    pub(super) fn has_begun(&self) -> bool {
        self.part != Part::Before
    }

    pub(super) fn push(&mut self, byte: u8) -> Verdict {
        self.part = match (self.part, byte) {
            (Part::Before, b'A'..=b'Z') => {
                self.length = 0;
                self.keep(&[byte], Part::Method)
            }
            (Part::Method, b'A'..=b'Z' | b'-' | b'_') if self.length < MAX_METHOD => {
                self.keep(&[byte], Part::Method)
            }
            (Part::Method, b' ') => Part::Authority { slashes: 0, first: true },
            (Part::Before | Part::Method, _) => return Verdict::NotHttp,
            (Part::Version { matched }, _) => match (VERSION.get(usize::from(matched)), byte) {
                (Some(&expected), _) if byte == expected => Part::Version { matched: matched + 1 },
                (None, b'0'..=b'9' | b'\r') => self.part,
                (None, b'\n') => {
                    self.part = Part::Before;
                    return Verdict::Complete;
                }
                _ => return Verdict::NotHttp,
            },
            (_, b' ') => Part::Version { matched: 0 },
            (_, ..b' ') => return Verdict::NotHttp,
            (Part::Private, _) | (_, b'?' | b'#' | b';') => Part::Private,
            (Part::Authority { first: true, .. } | Part::Authority { slashes: 2, .. }, b'/') => {
                self.keep(b" /", Part::Path)
            }
            (Part::Authority { slashes, .. }, _) => {
                Part::Authority { slashes: slashes + u8::from(byte == b'/'), first: false }
            }
            (Part::Path, _) if self.length + ELLIPSIS.len() < MAX_NAME => {
                self.keep(&[byte], Part::Path)
            }
            (Part::Path, _) => self.keep(ELLIPSIS, Part::Private),
        };
        Verdict::Incomplete
    }

    fn keep(&mut self, bytes: &[u8], next: Part) -> Part {
        self.name[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
        next
    }
}
