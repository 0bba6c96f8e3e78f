//! Tells a generated secret from a name that a person chose, by its shape alone.

/// How the keys of widely used services begin.
const KNOWN_PREFIXES: &str = "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- glrt- xoxa- xoxb- xoxp- \
    xoxs- xapp- sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ AKIA ASIA AIza ya29. GOCSPX- eyJ npm_ \
    pypi- rubygems_ hf_ hvs. dop_v1_ dckr_pat_ shpat_ SG. glsa_ AGE-SECRET-KEY-";
/// Shorter text says too little about how it was made.
const SHORTEST: usize = 16;
/// The [`irregularity`] of random letters is about 0.45, and with digits or both cases about 0.6.
/// That of words, joined in any of the usual ways, is under 0.2.
const MOST_IRREGULARITY: f64 = 0.28;

pub(super) fn is_token_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// Whether `word` is a key in the form that a well-known service gives them, or a JSON web token.
pub(super) fn is_known_token(word: &str) -> bool {
    let mut bodies = KNOWN_PREFIXES.split(' ').filter_map(|prefix| word.strip_prefix(prefix));
    word.len() >= SHORTEST + 4
        && bodies.any(|body| body.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()))
}

/// Whether `word` is, or has in it, a long run of random characters: hexadecimal, Base64, a UUID.
pub(super) fn is_random(word: &str) -> bool {
    if word.len() < SHORTEST {
        return false;
    }
    let is_random_run = |run: &str| {
        run.len() >= SHORTEST
            && (run.bytes().all(|c| c.is_ascii_hexdigit()) || irregularity(run) > MOST_IRREGULARITY)
    };
    let runs = || word.split(|c: char| !c.is_ascii_alphanumeric());
    // Base64 has separators among its characters, so its runs can all be short.
    let has_both_cases =
        word.contains(char::is_uppercase) && word.contains(char::is_lowercase) && word.is_ascii();
    is_known_token(word)
        || has_uuid(&runs().collect::<Vec<_>>())
        || runs().any(is_random_run)
        || has_both_cases && irregularity(word) > MOST_IRREGULARITY
}

fn has_uuid(runs: &[&str]) -> bool {
    let fits = |(run, length): (&&str, usize)| {
        run.len() == length && run.bytes().all(|c| c.is_ascii_hexdigit())
    };
    runs.windows(5).any(|groups| groups.iter().zip([8, 4, 4, 4, 12]).all(fits))
}

/// The share of the characters that follow their neighbours as those of a word seldom do: a digit
/// beside a letter, a third consonant in a row, or a capital inside mixed case. One after a small
/// letter counts half, since it may begin a word.
fn irregularity(word: &str) -> f64 {
    let is_consonant = |c: u8| c.is_ascii_alphabetic() && !b"aeiouy".contains(&(c | 0x20));
    let has_small_letters = word.bytes().any(|c| c.is_ascii_lowercase());
    let (mut irregular, mut consonants, mut before) = (0.0, 0, b' ');
    for c in word.bytes() {
        consonants = if is_consonant(c) { consonants + 1 } else { 0 };
        let is_joined = c.is_ascii_alphanumeric() && before.is_ascii_alphanumeric();
        if is_joined && c.is_ascii_digit() != before.is_ascii_digit() || consonants >= 3 {
            irregular += 1.0;
        } else if is_joined && c.is_ascii_uppercase() && has_small_letters {
            irregular += if before.is_ascii_uppercase() { 1.0 } else { 0.5 };
        }
        before = c;
    }
    irregular / word.bytes().filter(u8::is_ascii_alphanumeric).count().max(1) as f64
}
