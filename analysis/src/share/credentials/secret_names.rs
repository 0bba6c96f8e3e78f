//! Tells whether the name of an option, a variable or a header stands for a secret.

use crate::share::tokens::{is_random, is_token_character};

/// The longest name of an option, variable or header that is looked at.
const LONGEST_NAME: usize = 100;
/// A name with one of these in it stands for a secret.
const SECRET_TEXTS: &str = "password passwd passphrase secret credential apikey accesskey privatekey \
    authorization cookie requirepass masterauth storepass keypass sshpass dbpass pgpass";
/// So does a name that ends in one of these words.
const SECRET_ENDINGS: &str = "pass passin passout passcode pat pwd pw auth creds bearer jwt otp pin sig \
    signature key keys salt session sessionid";
/// A name that ends in one of these is about a secret, and does not hold it.
const HARMLESS_ENDINGS: &str = "file files path dir directory stdin fd env var length len size count \
    limit type name id ttl timeout expiry lifetime url uri endpoint mode method policy prompt \
    enabled required rounds manager store provider helper algorithm format field jar";
/// Kinds of key that are no secret.
const HARMLESS_KEYS: &str = "sort primary foreign partition cache group public pub order index join \
    shard routing hot num max min";
/// An option that begins with one of these is a switch, with no value.
const SWITCHES: &str = "no ask prompt skip use with without show allow disable enable";
const HARMLESS_VALUES: &str = "true false yes no on off none null auto";

/// Whether `word` is one of the words of `list`.
pub(super) fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

pub(super) fn is_name(text: &str) -> bool {
    text.chars().all(is_token_character)
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit() || b".,:".contains(&c))
}

/// The words of `dbPassword`, `DB_PASSWORD` or `--db-password`, in small letters.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut before) = (String::new(), ' ');
    for c in name.chars().take(LONGEST_NAME) {
        if c.is_ascii_uppercase() && before.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        before = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}

pub(super) fn last_word(name: &str) -> String {
    words_of(name).pop().unwrap_or_default()
}

pub(super) fn names_a_secret(name: &str) -> bool {
    let words = words_of(name);
    let [.., last] = &words[..] else { return false };
    let qualifier = words.iter().rev().nth(1).map_or("", String::as_str);
    let joined = words.concat();
    // Vault's "secret id" is its password.
    if lists(HARMLESS_ENDINGS, last) && !(last == "id" && lists("secret session", qualifier))
        || lists(SWITCHES, &words[0])
        || last.starts_with("key") && lists(HARMLESS_KEYS, qualifier)
    {
        return false;
    }
    lists(SECRET_ENDINGS, last)
        || words.iter().any(|word| word.ends_with("token"))
        || SECRET_TEXTS.split_ascii_whitespace().any(|text| joined.contains(text))
}

/// Whether `name` is a single word with other common meanings, as `key` and `pass` are.
pub(super) fn is_weak(name: &str) -> bool {
    matches!(&words_of(name)[..], [word] if lists(SECRET_ENDINGS, word))
}

pub(super) fn holds_secret(name: &str, value: &str) -> bool {
    let is_path = value.starts_with("./") || value.starts_with('/') && !is_random(value);
    let is_file = [".pem", ".key", ".json", ".txt"].iter().any(|ending| value.ends_with(ending));
    let is_ordinary =
        || is_path || is_file || is_number(value) && (value.len() < 4 || name.ends_with("keys"));
    let is_harmless = lists(HARMLESS_VALUES, value) || is_weak(name) && is_ordinary();
    names_a_secret(name) && !is_harmless
}
