//! Shorter forms of a function's name.

use std::borrow::Cow;

/// `name` in at most `width` characters. It loses its parameters, then its generics, then its
/// leading modules, then its end.
pub fn short_name(name: &str, width: usize) -> Cow<'_, str> {
    let fits = |text: &str| text.len() <= width || text.chars().nth(width).is_none();
    if fits(name) {
        return name.into();
    }
    let mut short = without_parameters(name);
    if !fits(&short) {
        short = without(&short, '<', '>');
    }
    if !fits(&short) {
        short = with_plain_owner(&short, 3).unwrap_or(short);
    }
    let mut rest = &short[..];
    while let Some(inner) = without_first_module(rest).filter(|_| !fits(rest)) {
        rest = inner;
    }
    match fits(rest) {
        true => rest.to_owned().into(),
        false => {
            rest.chars().take(width.saturating_sub(1)).chain((width > 0).then_some('…')).collect()
        }
    }
}

/// Rust's `<Type as Trait>::run` or `app::<impl Trait for Type>::run` as `Type::run`, since a trait's
/// name says less than the type that has it. A tuple, a slice or a pointer has no name to give.
/// The type may be a closure or a local of another such function, to the depth of `levels`.
fn with_plain_owner(name: &str, levels: u32) -> Option<String> {
    let (modules, rest) = name.split_at(name.find('<')?);
    let (owner, method) = rest.split_at(first_separator(rest)?);
    let owner = owner[1..].strip_suffix('>')?;
    let (own, implemented) = match owner.strip_prefix("impl ") {
        Some(owner) => owner.split_once(" for ").map_or((owner, owner), |(it, own)| (own, it)),
        None if modules.is_empty() => owner.rsplit_once(" as ").unwrap_or((owner, owner)),
        None => return None,
    };
    let own = own.trim_start_matches('&').trim_start_matches("mut ");
    let nested = levels.checked_sub(1).and_then(|levels| with_plain_owner(own, levels));
    let is_path = |it: &&str| it.chars().all(|c| c.is_alphanumeric() || "_:{#}".contains(c));
    let owner = [nested.as_deref().unwrap_or(own), implemented].into_iter().find(is_path)?;
    Some(format!("{owner}{method}"))
}

/// Whether a `>` after `text` is that of `->`, which Rust's legacy symbols spell as `.>`.
fn begins_arrow(text: &str) -> bool {
    text.ends_with(" -") || text.ends_with(" .")
}

/// Where the first `::` is that no brackets enclose.
fn first_separator(name: &str) -> Option<usize> {
    let mut depth = 0usize;
    name.bytes().enumerate().position(|(at, byte)| {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if begins_arrow(&name[..at]) => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && byte == b':' && name[at..].starts_with("::")
    })
}

/// Modules end in `::`, or in the dot of Java, Python and JavaScript.
fn without_first_module(name: &str) -> Option<&str> {
    // What follows a conversion's `operator` is its type.
    if name.starts_with("operator ") {
        return None;
    }
    if let Some(at) = first_separator(name) {
        return Some(&name[at + 2..]);
    }
    let (module, inner) = name.split_once('.')?;
    // A dot is also in `libc.so.6+0x1f`, `parse.isra.0`, `[read] a.b.c`, `parse.cold` and `app.py`.
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_alphabetic() || "_$<".contains(c))
            && !part.contains([' ', '+', '/'])
    };
    let is_owner =
        inner.contains('.') || module.starts_with(|c: char| c.is_uppercase() || c == '<');
    // No real name has more parts, and looking at them all would take quadratic time.
    (is_owner && name.split('.').take(16).all(is_part)).then_some(inner)
}

/// `name` without its parameters and generics.
pub fn bare_name(name: &str) -> String {
    without(&without_parameters(name), '<', '>')
}

fn without_parameters(name: &str) -> String {
    let mut short = without(name, '(', ')');
    short.truncate(short.strip_suffix(" const").unwrap_or(&short).len());
    short
}

/// Drops the bracketed parts that follow a name. Others are names: `(program)`, `<T as Job>::run`.
fn without(name: &str, open: char, close: char) -> String {
    let Some(first) = name.find(open) else { return name.into() };
    let (mut kept, mut depth) = (String::with_capacity(name.len()) + &name[..first], 0);
    for (at, c) in name[first..].char_indices() {
        let follows_name = || {
            // No operator's name is longer, and looking further back would take quadratic time.
            let kept = &kept[kept.floor_char_boundary(kept.len().saturating_sub(16))..];
            let symbols = kept.trim_end_matches(|c: char| c.is_ascii_punctuation() || c == ' ');
            match symbols.ends_with("operator") {
                // `operator<<` and `operator()` are names, and `operator-<T>` has generics.
                true => kept.len() > symbols.len() && !(c == '<' && kept.ends_with("operator<")),
                false => kept.ends_with(|c: char| c.is_alphanumeric() || "_>)".contains(c)),
            }
        };
        if c == open && (depth > 0 || follows_name()) {
            depth += 1;
        } else if c == '<'
            && c == open
            && kept.ends_with("::")
            && !name[first + at..].starts_with("<impl ")
        {
            // These are the generics of Rust's `parse::<u8>`.
            kept.truncate(kept.len() - 2);
            depth += 1;
        } else if c == close && depth > 0 && !(c == '>' && begins_arrow(&name[..first + at])) {
            depth -= 1;
        } else if depth == 0 {
            kept.push(c);
        }
    }
    if depth == 0 { kept } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_the_least_telling_parts_first() {
        let name = "geo::Solver<float, 3>::relax(int, char const*) const";
        let short = [30, 20, 14, 4].map(|width| short_name(name, width));
        assert_eq!(
            short,
            ["geo::Solver<float, 3>::relax", "geo::Solver::relax", "Solver::relax", "rel…"]
        );
        assert_eq!(short_name("(garbage collector)", 10), "(garbage …");
        assert_eq!(short_name("<app::Index as app::Job>::run", 12), "Index::run");
        assert_eq!(short_name("<app::Index>::run", 12), "Index::run");
        assert_eq!(short_name("java.util.HashMap.get(Object)", 12), "HashMap.get");
        assert_eq!(short_name("encode.<locals>.encode_list", 12), "encode_list");
        assert_eq!(short_name("parse_row.isra.0", 12), "parse_row.i…");
        assert_eq!(short_name("libssl.so.3+0x1f00", 12), "libssl.so.3…");
        assert_eq!(bare_name("fold<fn(u8) -> Order<u8>>"), "fold");
        let operators =
            ["ns::operator-<ns::A<int> >(int)", "B::operator()(int) const", "operator<< <C>(C&)"];
        assert_eq!(operators.map(bare_name), ["ns::operator-", "B::operator()", "operator<< "]);
    }

    #[test]
    fn a_shortened_name_is_never_that_of_a_type_in_it() {
        for (name, short) in [
            (
                "std::panic::catch_unwind::<core::Safe<a::b>, core::Result<(), u8>>",
                "panic::catch_unwind",
            ),
            ("app::index::spawn::<app::Job, ()>::{closure#1}", "spawn::{closure#1}"),
            ("app::jobs::<impl app::Job for app::Index<u8>>::run", "app::Index::run"),
            ("core::slice::<impl [app::Row]>::sort_by_key", "sort_by_key"),
            ("<(app::Key, app::Row) as core::cmp::Ord>::cmp", "core::cmp::Ord::cmp"),
            ("<fn() -> core::Result<()> as ops::FnOnce<()>>::call_once", "FnOnce::call_once"),
            ("<<app::Db as app::Job>::run::Guard as Drop>::drop", "Db::run::Guard::drop"),
            ("<dyn app::Job + core::marker::Send>::run", "run"),
            ("app::Path::operator std::filesystem::path() const", "operator std::files…"),
        ] {
            assert_eq!(short_name(name, 20), short);
        }
        assert_eq!(bare_name("drop_in_place<Map<fn(u8) .> u8>>"), "drop_in_place");
        assert_eq!(bare_name("app::parse::<u8>"), "app::parse");
    }

    #[test]
    fn a_long_run_of_brackets_takes_linear_time() {
        assert_eq!(short_name(&"(".repeat(500_000), 3), "((…");
    }
}
