//! One line of a log: `PID TIME name(arguments) = result <duration>`.

use crate::import::text::{decimal, hex, seconds, split_once, word, word_length};

pub(super) struct Line<'a> {
    pub pid: Option<u32>,
    pub stamp: Option<Stamp>,
    pub body: Body<'a>,
}

/// In nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Stamp {
    /// `-t`, `-tt`
    OfDay(u64),
    /// `-ttt`
    Since1970(u64),
    /// `-r`
    SinceLastLine(u64),
}

pub(super) enum Body<'a> {
    /// The name, and what follows its parenthesis.
    Call(&'a [u8], &'a [u8]),
    /// The name, and what follows `resumed>`.
    Resumed(&'a [u8], &'a [u8]),
    Signal,
    Exit,
}

impl<'a> Line<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (mut pid, mut stamp) = (None, None);
        let mut rest = text.trim_ascii_start();
        loop {
            rest = match rest.first()? {
                b'0'..=b'9' => {
                    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    let (field, after) = rest.split_at(digits + word_length(&rest[digits..]));
                    match rest.get(digits)? {
                        // `-Y` adds the command's name.
                        b'<' if pid.is_none() => {
                            pid = Some(decimal(&rest[..digits])? as u32);
                            split_once(rest, b'>')?.1
                        }
                        b' ' | b'\t' if pid.is_none() && digits < 9 => {
                            pid = Some(decimal(field)? as u32);
                            after
                        }
                        _ if stamp.is_none() => {
                            stamp = Some(Stamp::parse(field)?);
                            after
                        }
                        _ => return None,
                    }
                }
                // `[pid N]`, the call's number (`-n`) or its address (`-i`).
                b'[' => {
                    let (inside, after) = split_once(&rest[1..], b']')?;
                    if let Some(id) = inside.strip_prefix(b"pid ") {
                        pid =
                            Some(decimal(id.trim_ascii().split(|&byte| byte == b'<').next()?)?
                                as u32);
                    } else if !inside
                        .iter()
                        .all(|byte| byte.is_ascii_hexdigit() || b" ?".contains(byte))
                    {
                        return None;
                    }
                    after
                }
                // `-r` beside `-t`.
                b'(' if rest.starts_with(b"(+") => split_once(rest, b')')?.1,
                _ => return Some(Self { pid, stamp, body: Body::parse(rest)? }),
            }
            .trim_ascii_start();
        }
    }
}

impl Stamp {
    fn parse(field: &[u8]) -> Option<Self> {
        const SECOND: u64 = 1_000_000_000;
        if let [h1, h2, b':', m1, m2, b':', ref rest @ ..] = *field {
            let minutes = decimal(&[h1, h2])? * 60 + decimal(&[m1, m2])?;
            return Some(Self::OfDay(
                minutes * 60 * SECOND + seconds(rest).filter(|&time| time < 62 * SECOND)?,
            ));
        }
        let time = seconds(field)?;
        Some(if time < 100_000_000 * SECOND {
            Self::SinceLastLine(time)
        } else {
            Self::Since1970(time)
        })
    }
}

impl<'a> Body<'a> {
    #[inline]
    fn parse(text: &'a [u8]) -> Option<Self> {
        let in_name = |byte: &&u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        match text.split_at(text.iter().take_while(in_name).count()) {
            ([], [b'-', b'-', b'-', b' ', ..]) => Some(Self::Signal),
            ([], [b'+', b'+', b'+', b' ', ..]) => Some(Self::Exit),
            ([], _) => {
                let (name, rest) = word(text.strip_prefix(b"<... ")?);
                Some(Self::Resumed(name, rest.strip_prefix(b" resumed>")?))
            }
            (name, [b'(', arguments @ ..]) => Some(Self::Call(name, arguments)),
            _ => None,
        }
    }
}

/// The end of a call that has returned, or never will.
pub(super) struct Outcome<'a> {
    /// Up to the closing parenthesis.
    pub arguments: &'a [u8],
    /// A negative error number on failure. None if the call did not return.
    pub result: Option<i64>,
    /// What follows the result, such as the `<path>` of a new descriptor.
    pub note: &'a [u8],
    pub duration: Option<u64>,
}

impl<'a> Outcome<'a> {
    /// Strings and paths can hold anything, so this reads from the end of the line.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut text = text.trim_ascii_end();
        if text.ends_with(b" ...>") {
            return None;
        }
        let (mut duration, mut last_quote) = (None, None);
        if let [inner @ .., b'>'] = text
            && let Some(open) = inner.iter().rposition(|&byte| byte == b'<')
            && inner[..open].ends_with(b" ")
        {
            duration = seconds(&inner[open + 1..]);
            text = if duration.is_some() { &inner[..open - 1] } else { text };
        }
        memchr::memrchr_iter(b'=', text).find_map(|equals| {
            let arguments =
                text[..equals].strip_suffix(b" ")?.trim_ascii_end().strip_suffix(b")")?;
            let tail = text[equals + 1..].strip_prefix(b" ")?;
            let length = tail.iter().position(|byte| b" <".contains(byte)).unwrap_or(tail.len());
            let (value, note) = tail.split_at(length);
            // A bracket or a string that closes here opened before, so this `=` is inside it.
            let first_bracket = note.iter().take(4096).find(|byte| b"<>([".contains(byte));
            let precedes_quote = note.len() > 1
                && note[0] != b'<'
                && *last_quote.get_or_insert_with(|| memchr::memrchr(b'"', text)) > Some(equals);
            if first_bracket == Some(&b'>') || precedes_quote {
                return None;
            }
            let result = match value {
                b"?" => error_number(note),
                b"-1" => error_number(note).or(Some(-1)),
                [b'0', b'x', digits @ ..] => Some(hex(digits)? as i64),
                [b'0', _, ..] => Some(i64::from_str_radix(str::from_utf8(value).ok()?, 8).ok()?),
                [b'-', digits @ ..] => Some((decimal(digits)? as i64).wrapping_neg()),
                digits => Some(decimal(digits)? as i64),
            };
            Some(Self { arguments, result, note, duration })
        })
    }
}

/// Linux's error names from 1 on. It has no 41 and no 58.
const ERRORS: &str = "PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES FAULT \
    NOTBLK BUSY EXIST XDEV NODEV NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC SPIPE ROFS \
    MLINK PIPE DOM RANGE DEADLK NAMETOOLONG NOLCK NOSYS NOTEMPTY LOOP - NOMSG IDRM CHRNG L2NSYNC \
    L3HLT L3RST LNRNG UNATCH NOCSI L2HLT BADE BADR XFULL NOANO BADRQC BADSLT - BFONT NOSTR NODATA \
    TIME NOSR NONET NOPKG REMOTE NOLINK ADV SRMNT COMM PROTO MULTIHOP DOTDOT BADMSG OVERFLOW \
    NOTUNIQ BADFD REMCHG LIBACC LIBBAD LIBSCN LIBMAX LIBEXEC ILSEQ RESTART STRPIPE USERS NOTSOCK \
    DESTADDRREQ MSGSIZE PROTOTYPE NOPROTOOPT PROTONOSUPPORT SOCKTNOSUPPORT OPNOTSUPP PFNOSUPPORT \
    AFNOSUPPORT ADDRINUSE ADDRNOTAVAIL NETDOWN NETUNREACH NETRESET CONNABORTED CONNRESET NOBUFS \
    ISCONN NOTCONN SHUTDOWN TOOMANYREFS TIMEDOUT CONNREFUSED HOSTDOWN HOSTUNREACH ALREADY \
    INPROGRESS STALE UCLEAN NOTNAM NAVAIL ISNAM REMOTEIO DQUOT NOMEDIUM MEDIUMTYPE CANCELED NOKEY \
    KEYEXPIRED KEYREVOKED KEYREJECTED OWNERDEAD NOTRECOVERABLE RFKILL HWPOISON";

fn error_number(note: &[u8]) -> Option<i64> {
    let number = match word(note).0.strip_prefix(b"E")? {
        // The kernel's own, for a call that a signal interrupted.
        b"RESTARTSYS" => 512,
        b"RESTARTNOINTR" => 513,
        b"RESTARTNOHAND" => 514,
        b"RESTART_RESTARTBLOCK" => 516,
        name => ERRORS.as_bytes().split(|&byte| byte == b' ').position(|known| known == name)? + 1,
    };
    Some(-(number as i64))
}
