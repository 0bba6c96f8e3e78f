//! Turns a symbol into the name that its language writes.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// A Rust or C++ symbol as its language writes it. Any other name is returned as it is.
/// A C++ template has its return type, as in the reports of `gprof` and `c++filt`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    demangle_with(name, DemangleOptions::new())
}

/// The same without a return type, as functions are named from debug information.
pub(super) fn function_name(symbol: &str) -> Cow<'_, str> {
    demangle_with(symbol, DemangleOptions::new().no_return_type())
}

fn demangle_with(name: &str, options: DemangleOptions) -> Cow<'_, str> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    let readable = match name {
        // Without this test a C function called `f` would be read as the type `float`.
        _ if !name.starts_with("_Z") => None,
        _ if name.is_ascii() => demangle_cpp(name, options),
        _ => demangle_non_ascii_cpp(name, options),
    };
    readable.map_or(name.into(), Cow::Owned)
}

fn demangle_cpp(name: &str, options: DemangleOptions) -> Option<String> {
    let (symbol, unread) = cpp_demangle::Symbol::with_tail(name.as_bytes()).ok()?;
    let options = options.hide_expression_literal_types();
    // The library stops at GCC's form of `enable_if<A<T>::value>`, which comes after the name.
    let options = if unread.is_empty() { options } else { options.no_params() };
    symbol.demangle_with_options(&options).ok()
}

/// The library reads only ASCII identifiers. A symbol states each identifier's length in bytes, so
/// every other character is replaced by ASCII of its own length, and put back afterwards.
fn demangle_non_ascii_cpp(name: &str, options: DemangleOptions) -> Option<String> {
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
    Some(replaced.iter().fold(demangle_cpp(&ascii, options)?, restore))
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
        assert_eq!(function_name(swap), "std::swap<int>");
        assert_eq!(demangle("_Z3runIiElT_"), "long run<int>(int)");
        assert_eq!(function_name("_Z3runIiElT_"), "run<int>(int)");
        assert_eq!(demangle("_ZN5SwarmIdLi3EEclEi"), "Swarm<double, 3>::operator()(int)");
        assert_eq!(demangle("_ZN4shop4load17h0123456789abcdefE"), "shop::load");
    }

    #[test]
    fn identifiers_may_be_in_any_script() {
        assert_eq!(demangle("_ZN7Größe6計算Ei"), "Größe::計算(int)");
        assert_eq!(demangle("_ZZ5$aé_vENK3$_0clEv"), "$aé_()::$_0::operator()() const");
    }
}
