//! Finds the credentials among a command's words, by the options and programs before them.

use std::ops::Range;

use super::Found;
use super::secret_names::{
    holds_secret, is_name, is_number, is_weak, last_word, lists, names_a_secret,
};
use super::text::{find_in_settings, find_in_text, quoted};
use crate::model::base_name;
use crate::share::tokens::{is_random, is_token_character};

/// How far quotes within quotes are followed.
const DEEPEST_QUOTE: usize = 4;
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
/// Words that stand before a credential in a header or a command to Redis.
const SCHEMES: &str = "Bearer bearer Basic AUTH";
/// A long hexadecimal number after one of these names is a checksum or a version.
const CHECKSUMS: &str = "commit rev revision ref sha sha1 sha256 md5 hash digest checksum id seed";

/// Splits text as a shell does, and looks at each of its commands.
pub(super) fn find_in_script(line: &str, script: Range<usize>, depth: usize, found: &mut Found) {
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

pub(super) fn find_in_words(line: &str, words: &[Range<usize>], depth: usize, found: &mut Found) {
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
