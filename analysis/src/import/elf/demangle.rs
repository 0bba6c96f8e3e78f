//! Turns a symbol into the name that its language writes.

use std::borrow::Cow;

/// A Rust or C++ symbol as its language writes it. Any other name is returned as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    let readable = match name {
        // Without this test a C function called `f` would be read as the type `float`.
        _ if !name.starts_with("_Z") => None,
        _ if name.is_ascii() => demangle_cpp(name),
        _ => demangle_non_ascii_cpp(name),
    };
    readable.map_or(name.into(), Cow::Owned)
}

fn demangle_cpp(name: &str) -> Option<String> {
    let (symbol, unread) = cpp_demangle::Symbol::with_tail(name.as_bytes()).ok()?;
    let options =
        cpp_demangle::DemangleOptions::new().hide_expression_literal_types().no_return_type();
    // The library stops at GCC's form of `enable_if<A<T>::value>`, which comes after the name.
    let options = if unread.is_empty() { options } else { options.no_params() };
    symbol.demangle_with_options(&options).ok()
}

/// The library reads only ASCII identifiers. A symbol states each identifier's length in bytes, so
/// every other character is replaced by ASCII of its own length, and put back afterwards.
fn demangle_non_ascii_cpp(name: &str) -> Option<String> {
    let letters = ('a'..='z').chain('A'..='Z').chain('0'..='9');
    let mut unused = letters.filter(|letter| !name.contains(&format!("${letter}")));
    let mut ascii = name.to_owned();
    let mut replaced = Vec::new();
    while let Some(character) = ascii.chars().find(|character| !character.is_ascii()) {
        let substitute = format!("${:_<1$}", unused.next()?, character.len_utf8() - 1);
        ascii = ascii.replace(character, &substitute);
        replaced.push((substitute, character.to_string()));
    }
    let restore = |text: String, (from, to): &(String, String)| text.replace(from, to);
    Some(replaced.iter().fold(demangle_cpp(&ascii)?, restore))
}

/// The symbol of the function of which the compiler made `symbol` a copy or a part.
pub(super) fn without_clone_suffix(symbol: &str) -> &str {
    const SUFFIXES: [&str; 11] = [
        ".cold",
        ".part.",
        ".isra.",
        ".constprop.",
        ".lto_priv.",
        ".localalias",
        ".llvm.",
        ".specialized.",
        ".__uniq.",
        ".__part.",
        ".argprom",
    ];
    let starts_suffix = |&at: &usize| {
        let mut rests = SUFFIXES.iter().filter_map(|suffix| symbol[at..].strip_prefix(suffix));
        at > 0 && rests.any(|rest| !rest.starts_with(char::is_alphabetic))
    };
    let end = symbol.match_indices('.').map(|(at, _)| at).find(starts_suffix);
    &symbol[..end.unwrap_or(symbol.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_a_function_keep_its_name() {
        assert_eq!(without_clone_suffix("parse.part.0.cold"), "parse");
        assert_eq!(without_clone_suffix("parse.cold"), "parse");
        assert_eq!(without_clone_suffix("main.coldStart"), "main.coldStart");
    }

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("f"), "f");
        let swap = "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJiEE5valueEvE4typeERT_S5_";
        assert_eq!(demangle(swap), "std::swap<int>");
        assert_eq!(demangle("_ZN5SwarmIdLi3EEclEi"), "Swarm<double, 3>::operator()(int)");
        assert_eq!(demangle("_ZN4shop4load17h0123456789abcdefE"), "shop::load");
    }

    #[test]
    fn identifiers_may_be_in_any_script() {
        assert_eq!(demangle("_ZN7Größe6計算Ei"), "Größe::計算(int)");
        assert_eq!(demangle("_ZZ5$aé_vENK3$_0clEv"), "$aé_()::$_0::operator()() const");
    }
}
