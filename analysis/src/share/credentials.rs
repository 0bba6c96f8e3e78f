//! Finds what looks like a credential in a command line, a URL or a line of source.
//!
//! Each function here adds the places of the secrets that it finds to a list. Where it is in
//! doubt it reports one: a masked argument costs the reader little, and a leaked one cannot be
//! taken back.

use std::ops::Range;

use super::tokens::{is_known_token, is_random, is_token_character};
use crate::model::base_name;

/// What stands in a secret's place.
const MASK: &str = "***";
/// What stands in the place of a token in a request's path, so that its requests have one name.
const PATH_MASK: &str = ":id";
/// How far quotes within quotes are followed.
const DEEPEST_QUOTE: usize = 4;
/// The longest name of an option, variable or header that is looked at.
const LONGEST_NAME: usize = 100;

/// Programs by how their names begin, and their options that take a password without saying so.
const PASSWORD_OPTIONS: &[(&str, &str)] = &[
    ("sshpass mongo cqlsh rabbitmqadmin login jmeter", "-p"),
    ("redis- valkey- keydb-", "-a"),
    ("curl", "-b"),
    ("ldap", "-w"),
    ("sqlcmd bcp isql osql tsql zip unzip mosquitto ipmitool", "-P"),
    ("openssl", "-k -K"),
    ("snmp", "-c -A -X"),
];
/// Programs for which `-pTEXT` gives a password, and `-p TEXT` does not.
const ATTACHED_PASSWORD: &str = "mysql mariadb 7z rar unrar";
/// Options whose value is `USER:PASSWORD`, or `USER%PASSWORD` for Samba.
const USER_OPTIONS: &str = "-u -U -a -A -P --user --proxy-user";
/// Options after which comes a program in a shell's or another language.
const SCRIPT_OPTIONS: &str = "-c -lc -ec -xc -exc -euc -euxc -ic -e --command --eval";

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
/// Words that stand before a credential in a header or a command to Redis.
const SCHEMES: &str = "Bearer bearer Basic AUTH";
const HARMLESS_VALUES: &str = "true false yes no on off none null auto";
/// A long hexadecimal number after one of these names is a checksum or a version.
const CHECKSUMS: &str = "commit rev revision ref sha sha1 sha256 md5 hash digest checksum id seed";

type Found = Vec<Range<usize>>;

/// The words of a command, each with its credentials masked.
pub fn mask_command(words: &[String]) -> Vec<String> {
    let (mut line, mut places) = (String::new(), Vec::new());
    for word in words {
        places.push(line.len()..line.len() + word.len());
        line += word;
        line.push('\0');
    }
    let mut found = Found::new();
    find_in_words(&line, &places, 0, &mut found);
    found.sort_by_key(|secret| secret.start);
    let mask = |word: Range<usize>| {
        let [first, end] =
            [word.start, word.end].map(|at| found.partition_point(|it| it.start < at));
        replace(&line, word, &found[first..end], MASK)
    };
    places.into_iter().map(mask).collect()
}

/// Text that may quote a command: a title, a process's name, a warning.
pub(super) fn mask_text(text: &str) -> String {
    masked(text, |found| find_in_script(text, 0..text.len(), 0, found))
}

/// Text in which only unmistakable credentials are looked for: a URL's password, and the keys of
/// well-known services. That suits a file's path, which often has a harmless hash in it.
pub fn mask_unmistakable(text: &str) -> String {
    masked(text, |found| find_unmistakable(text, 0..text.len(), found))
}

/// A line of source, in which strings that are given to a name like `password` are masked too.
pub(super) fn mask_source_line(line: &str) -> String {
    masked(line, |found| {
        find_unmistakable(line, 0..line.len(), found);
        for (at, _) in line.match_indices(['=', ':']) {
            let after = line[at + 1..].trim_start_matches(['=', '>', ' ']);
            let Some(value) = quoted(line, line.len() - after.len()..line.len()) else { continue };
            let name = name_before(line[..at].trim_end());
            // A parser's tokens are no secrets, and neither is a sentence.
            let is_compared = name == "token" && line[at + 1..].starts_with('=');
            let may_be_secret =
                value.len() >= 6 && !is_compared && !line[value.clone()].contains(' ');
            if may_be_secret
                && names_a_secret(name)
                && (!is_weak(name) || is_random(&line[value.clone()]))
            {
                found.push(value);
            }
        }
    })
}

/// The name of a request or another span: `GET /reset/:id` for a path with a long token in it.
pub fn mask_span_name(name: &str) -> String {
    let (mut tokens, mut at) = (Found::new(), 0);
    for word in name.split(' ') {
        if word.starts_with('/') {
            find_in_path(name, at..at + word.len(), &mut tokens);
        }
        at += word.len() + 1;
    }
    let name = replace(name, 0..name.len(), &tokens, PATH_MASK);
    masked(&name, |found| find_in_text(&name, 0..name.len(), &['='], found))
}

fn masked(text: &str, find: impl FnOnce(&mut Found)) -> String {
    let mut found = Found::new();
    find(&mut found);
    found.sort_by_key(|secret| secret.start);
    replace(text, 0..text.len(), &found, MASK)
}

/// `secrets` are in order of their starts, and may overlap.
fn replace(text: &str, part: Range<usize>, secrets: &[Range<usize>], mask: &str) -> String {
    let (mut result, mut done) = (String::new(), None);
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        if done.is_none_or(|done| done < secret.start) {
            result += &text[done.unwrap_or(part.start)..secret.start];
            result += mask;
        }
        done = done.max(Some(secret.end.min(part.end)));
    }
    result + &text[done.unwrap_or(part.start)..part.end]
}

fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// Splits text as a shell does, and looks at each of its commands.
fn find_in_script(line: &str, script: Range<usize>, depth: usize, found: &mut Found) {
    let (mut words, mut start, mut quote, mut is_escaped) = (Vec::new(), None, None, false);
    for (offset, c) in line[script.clone()].char_indices() {
        let at = script.start + offset;
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if c.is_whitespace() && quote.is_none() => {
                words.extend(start.take().map(|start| start..at));
                continue;
            }
            _ => {}
        }
        start.get_or_insert(at);
    }
    words.extend(start.map(|start| start..script.end));
    for word in &mut words {
        *word =
            quoted(line, word.clone()).filter(|it| it.end + 1 == word.end).unwrap_or(word.clone());
    }
    find_in_words(line, &words, depth + 1, found);
}

/// What the words so far say about the options to come.
#[derive(Default)]
struct Context {
    password_options: Vec<&'static str>,
    attaches_password: bool,
    names_a_user: bool,
    takes_oracle_login: bool,
    /// Its arguments are the names of commits, packages or folders.
    takes_names: bool,
    /// As in `echo X | docker login --password-stdin`.
    pipes_password: bool,
    /// As in SQL's `IDENTIFIED BY 'X'`.
    identifies: bool,
}

impl Context {
    /// Any word may be the program, since `env`, `sudo` and their like come before it.
    fn note(&mut self, word: &str) {
        let program = base_name(word.rsplit([';', '&', '|', '(', '`']).next().unwrap_or(word));
        let is_among = |names: &str| names.split(' ').any(|name| program.starts_with(name));
        for (programs, options) in PASSWORD_OPTIONS {
            if is_among(programs) && !self.password_options.contains(options) {
                self.password_options.push(options);
            }
        }
        self.attaches_password |= is_among(ATTACHED_PASSWORD);
        self.takes_oracle_login |= is_among("sqlplus sqlldr rman expdp impdp");
        self.takes_names |= lists("git cargo mkdir", program);
        self.identifies |= word.eq_ignore_ascii_case("identified");
    }

    /// Whether `value`, coming after `before` as a word of its own, is a secret.
    fn makes_secret(&self, before: &str, value: &str) -> bool {
        let option = value.split('=').next().unwrap_or(value);
        let is_long_option = option.starts_with("--") && !option.contains(char::is_uppercase);
        if is_long_option || value.starts_with('-') && value.len() == 2 {
            return false;
        }
        let is_option = before.starts_with('-');
        let name = before.trim_start_matches('-').trim_end_matches(':');
        // As in `config set requirepass X`, and unlike `grep token FILE` or `cat secrets.txt X`.
        let is_setting = !is_weak(name) && name != "token" && !name.contains('.');
        self.password_options.iter().any(|options| lists(options, before))
            || lists("-p -P", before) && self.may_be_password(value)
            || lists("echo printf", before) && self.pipes_password
            || lists(SCHEMES, before)
            || before.eq_ignore_ascii_case("by") && self.identifies
            || name.chars().all(is_token_character)
                && (is_option || is_setting || before.ends_with(':'))
                && holds_secret(name, value)
    }

    /// Whether the value of an unknown program's `-p` is more likely a password than a port, a
    /// path or the rest of an option such as `-pthread`.
    fn may_be_password(&self, value: &str) -> bool {
        let is_odd_word = value.len() >= 6
            && value.contains(|c: char| c.is_ascii_digit())
            && !value.contains(['/', ':', '.']);
        !is_number(value) && !self.takes_names && (self.names_a_user || is_odd_word)
    }

    /// The length of the option with which `word` begins, if the rest is a password.
    fn attached(&self, word: &str) -> Option<usize> {
        let (option, value) = word.split_at_checked(2)?;
        let is_secret = self.password_options.iter().any(|options| lists(options, option))
            || option == "-p"
                && (self.attaches_password
                    || !names_a_secret(&word[1..]) && self.may_be_password(value));
        is_secret.then_some(2)
    }
}

fn find_in_words(line: &str, words: &[Range<usize>], depth: usize, found: &mut Found) {
    let is_user_option = |word: &str| word.starts_with("-u") || word.starts_with("--user");
    let names_a_user = words.iter().any(|word| is_user_option(&line[word.clone()]));
    let pipes_password = words.iter().any(|word| line[word.clone()].contains("password-stdin"));
    let mut context = Context { names_a_user, pipes_password, ..Context::default() };
    let mut before = "";
    for place in words {
        let word = &line[place.clone()];
        let mut mask_from = |offset: usize| found.push(place.start + offset..place.end);
        let has_spaces = word.contains(char::is_whitespace);
        // A process that has set its own title has all of it in its first word.
        let is_script =
            has_spaces && (before.is_empty() && depth == 0 || lists(SCRIPT_OPTIONS, before));
        let (name, value) = word.split_once('=').unwrap_or((before, word));
        let login = user_and_password(word, before);
        let is_value = context.makes_secret(before, word);
        if is_value || word.contains("PRIVATE KEY-----") {
            mask_from(0);
        } else if let Some(offset) = login.or_else(|| context.attached(word)) {
            mask_from(offset);
        } else if !is_script
            && value.len() < word.len()
            && is_name(name)
            && holds_secret(name, value)
        {
            mask_from(word.len() - value.len());
        } else if has_spaces && depth < DEEPEST_QUOTE {
            find_in_script(line, place.clone(), depth, found);
        } else if let Some(slash) = word.find('/').filter(|_| context.takes_oracle_login) {
            found
                .push(place.start + slash + 1..place.start + word.rfind('@').unwrap_or(word.len()));
        } else if is_bare_token(value)
            && !context.takes_names
            && !lists(CHECKSUMS, &last_word(name))
        {
            mask_from(word.len() - value.len());
        }
        if is_script {
            // Other languages than the shell's may have spaces around the `=`.
            find_in_settings(line, place.clone(), &['='], found);
        } else {
            find_in_text(line, place.clone(), &['=', ':'], found);
        }
        context.note(word);
        // A password says nothing of the next word. Only the first word has nothing before it.
        let is_password = is_value && !lists(SCHEMES, word) && !word.starts_with('-')
            || context.attaches_password && word.starts_with("-p") && word.len() > 2;
        before = if word.is_empty() || is_password { " " } else { word };
    }
}

/// Where the password begins in the value of an option such as curl's `-u USER:PASSWORD`.
fn user_and_password(word: &str, before: &str) -> Option<usize> {
    let start = match word.split_once('=') {
        _ if lists(USER_OPTIONS, before) => 0,
        Some((option, _)) if lists(USER_OPTIONS, option) => option.len() + 1,
        _ if word.starts_with("-u") => 2,
        _ => return None,
    };
    let (user, password) = word[start..].split_once([':', '%'])?;
    // Not `docker run -u 1000:1000`, an address with a port, or a URL.
    if is_number(password) && password.len() < 6 || password.starts_with("//") {
        return None;
    }
    // Many services take their key as the user's name.
    Some(if password.is_empty() { start } else { start + user.len() + 1 })
}

/// A random word by itself. With a dot or a slash it is more likely a file's name.
fn is_bare_token(word: &str) -> bool {
    let is_base64 = word.len() >= 40 && word.matches('/').count() <= 3 && !word.starts_with('/');
    word.len() >= 20
        && !word.starts_with('-')
        && !is_number(word)
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_+=".contains(c) || c == '/' && is_base64)
        && is_random(word)
        && (!word.contains('/') || word.contains(char::is_uppercase))
}

/// `marks` are what may stand between a setting's name and its value.
fn find_in_text(line: &str, text: Range<usize>, marks: &[char], found: &mut Found) {
    find_unmistakable(line, text.clone(), found);
    find_in_settings(line, text.clone(), marks, found);
    let mut at = text.start;
    for word in line[text].split(' ') {
        let end = at + word.len();
        if let Some((_, rest)) = word.split_once("://") {
            find_in_path(line, end - rest.len() + rest.find('/').unwrap_or(rest.len())..end, found);
        } else if let Some((user, rest)) = word.split_once(':')
            && let Some((password, host)) = rest.rsplit_once('@')
        {
            // `USER:PASSWORD@HOST`, as Go's and Oracle's drivers take it, but not `IMAGE:TAG@DIGEST`.
            if !host.starts_with("sha256:") && !password.starts_with('/') {
                found.push(at + user.len() + 1..at + user.len() + 1 + password.len());
            }
        }
        at = end + 1;
    }
}

fn find_unmistakable(line: &str, text: Range<usize>, found: &mut Found) {
    let mut at = text.start;
    for piece in line[text.clone()].split_inclusive(|c| !is_token_character(c)) {
        let word = piece.trim_end_matches(|c| !is_token_character(c));
        if is_known_token(word) {
            found.push(at..at + word.len());
        }
        at += piece.len();
    }
    // One slash is enough: a program that tries to open a URL as a file has its slashes joined.
    let starts: Vec<usize> =
        line[text.clone()].match_indices(":/").map(|(at, _)| text.start + at + 2).collect();
    for (index, &start) in starts.iter().enumerate() {
        let url = &line[start..starts.get(index + 1).map_or(text.end, |next| *next)];
        let url = url.split([' ', '"']).next().unwrap_or(url);
        // Passwords are often written without the escapes that `@` and `/` need in a URL.
        let Some((login, _)) = url.rsplit_once('@') else { continue };
        let (login, end) = (login.trim_start_matches('/'), start + login.len());
        let is_port = |text: &str| text.split_once(['/', '?']).is_some_and(|it| is_number(it.0));
        match login.split_once(':') {
            Some((user, _)) if user.contains('/') => {}
            Some((user, password)) if password.is_empty() || is_random(user) => {
                found.push(end - login.len()..end);
            }
            Some((_, password)) if !is_port(password) => found.push(end - password.len()..end),
            None if !login.contains('/') && is_random(login) => found.push(end - login.len()..end),
            _ => {}
        }
    }
}

/// `NAME=VALUE` and `NAME: VALUE`: in a query string, a connection string, a header or JSON.
fn find_in_settings(line: &str, text: Range<usize>, marks: &[char], found: &mut Found) {
    let mut done = text.start;
    for (offset, mark) in line[text.clone()].match_indices(marks) {
        let at = text.start + offset;
        if at < done {
            continue;
        }
        let name = name_before(line[text.start..at].trim_end());
        let after = line[at + 1..text.end].trim_start_matches([' ', '\\']);
        if !names_a_secret(name) || after.starts_with(':') || after.starts_with("//") {
            continue;
        }
        let start = text.end - after.len();
        let opener = line[text.start..at].trim_end().trim_end_matches(is_token_character);
        // A URL's user may be called `token`, and its password has been found already.
        if mark == ":" && opener.trim_end_matches('/').ends_with(':') && opener.ends_with('/') {
            continue;
        }
        let value = quoted(line, start..text.end).unwrap_or_else(|| {
            let ends: &[char] = match opener.chars().next_back() {
                Some('?' | '&') => &['&', ' '],
                Some(';') if after.starts_with('{') => &['}'],
                Some(';') => &[';'],
                Some(',') => &[','],
                // A header's value has spaces in it.
                _ if mark == ":" => &['\n'],
                _ => &[' '],
            };
            start..start + after.find(ends).unwrap_or(after.len())
        });
        done = value.end;
        if holds_secret(name, &line[value.clone()]) {
            found.push(value);
        }
    }
}

/// The segments of a URL's path, and the values in its query, that are tokens.
fn find_in_path(line: &str, path: Range<usize>, found: &mut Found) {
    let (mut at, mut before) = (path.start, "");
    let path = line[path].split(['"', '\'']).next().unwrap_or_default();
    let in_query = path.find(['?', '#']).map_or(usize::MAX, |offset| at + offset);
    let mut offset = at;
    let ends_segment = |c: char| {
        offset += c.len_utf8();
        "/?#".contains(c) || offset > in_query && "&=".contains(c)
    };
    for segment in path.split(ends_segment) {
        let has_digit = segment.contains(|c: char| c.is_ascii_digit());
        let is_announced = segment.len() >= 10 && has_digit && names_a_secret(before);
        // Text in another alphabet is all escapes, which look random.
        let is_escaped_text = segment.matches('%').count() * 6 > segment.len();
        if is_announced || is_random(segment) && !is_escaped_text {
            found.push(at..at + segment.len());
        }
        (at, before) = (at + segment.len() + 1, segment);
    }
}

/// What lies between the quotes, if `text` begins with one.
fn quoted(line: &str, text: Range<usize>) -> Option<Range<usize>> {
    let quote = line[text.clone()].chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (inside, mut is_escaped) = (&line[text.start + 1..text.end], false);
    let closes = |c: char| !std::mem::replace(&mut is_escaped, c == '\\') && c == quote;
    Some(text.start + 1..text.start + 1 + inside.find(closes).unwrap_or(inside.len()))
}

/// The name with which `text` ends, without the quotes or brackets around it.
fn name_before(text: &str) -> &str {
    let text = text.trim_end_matches(['"', '\'', '\\', ']']);
    let length = text.bytes().rev().take_while(|&c| is_token_character(c.into())).count();
    &text[text.len() - length..]
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_token_character)
}

fn is_number(text: &str) -> bool {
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

fn last_word(name: &str) -> String {
    words_of(name).pop().unwrap_or_default()
}

fn names_a_secret(name: &str) -> bool {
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
fn is_weak(name: &str) -> bool {
    matches!(&words_of(name)[..], [word] if lists(SECRET_ENDINGS, word))
}

fn holds_secret(name: &str, value: &str) -> bool {
    let is_path = value.starts_with("./") || value.starts_with('/') && !is_random(value);
    let is_file = [".pem", ".key", ".json", ".txt"].iter().any(|ending| value.ends_with(ending));
    let is_ordinary =
        || is_path || is_file || is_number(value) && (value.len() < 4 || name.ends_with("keys"));
    let is_harmless = lists(HARMLESS_VALUES, value) || is_weak(name) && is_ordinary();
    names_a_secret(name) && !is_harmless
}

#[cfg(test)]
mod tests;
