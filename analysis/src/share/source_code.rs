//! Tells source code from the other files that a profile can name.

use crate::model::base_name;

const COMPILED: &str = "c h cc cp cpp cxx c++ hh hpp hxx h++ tcc inl ipp tpp ixx cppm m mm cu cuh cl s \
    asm rs go java kt scala groovy clj cljc cs fs vb swift zig d nim cr odin v hs ml mli erl hrl f \
    for f77 f90 f95 f03 f08 pas adb ads dart y l ll yy re rl pyx pxd";
/// In these languages, settings are often written as code.
const INTERPRETED: &str = "rb rake ru erb haml slim py pyw js mjs cjs jsx ts mts cts tsx vue svelte \
    coffee php phtml inc module pl pm lua ex exs jl r el lisp scm tcl";
const CONFIGURATION_WORDS: &str = "config configs configuration conf settings localsettings secret \
    secrets credentials passwords env environments parameters";

/// Whether the file's ending is that of a programming language.
pub fn has_source_ending(path: &str) -> bool {
    has_ending(path, COMPILED) || has_ending(path, INTERPRETED)
}

/// Whether a file is source code, and not data or configuration, by its path within its project.
pub fn is_source_code(path: &str) -> bool {
    let is_configuration = |word: &str| {
        CONFIGURATION_WORDS.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
    };
    has_ending(path, COMPILED)
        || has_ending(path, INTERPRETED)
            && !path.split(['/', '\\', '.', '-', '_']).any(is_configuration)
}

fn has_ending(path: &str, endings: &str) -> bool {
    let ending = base_name(path).rsplit_once('.').map_or("", |(_, ending)| ending);
    endings.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(ending))
}
