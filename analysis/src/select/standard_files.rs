//! Recognises the standard libraries by the names of their source files.
//!
//! Where Valgrind has debug information, its heap profilers and Cachegrind name no binary. Massif
//! and DHAT also leave out the file's folders, and an inlined function's namespace.

use std::sync::LazyLock;

use super::standard_names::{Words, starts_with_any, words};
use crate::model::base_name;
use crate::words::bare_name;

/// The beginnings that whole families of files have in glibc and libstdc++.
static FAMILIES: Words = LazyLock::new(|| {
    words(
        "dl- rtld libc-start libc_start gconv iconv nss_ nss- files- getXX XXX- res_ resolv_ \
         gai pthread_ cxa_ vfprintf vfscanf printf_ printf- iofget iofopen iofread iofwrite \
         iofdopen ioget ioput iopopen wcsmbs mbsrtowcs allocate_once regex_ \
         stl_ std_ basic_string basic_ios shared_ptr hashtable_policy ranges_ locale_ eh_",
    )
});
/// The files of glibc that start a program or a thread, or that allocate.
static GLIBC: Words = LazyLock::new(|| {
    words(
        "allocatestack asprintf canonicalize clone clone3 dcigettext dlerror dlopen dlsym exit \
         explodename fdopendir filedoalloc fileops findlocale fmemopen fnmatch fprintf fseeko \
         genops getaddrinfo getcwd getline glob hsearch_r l10nflist loadarchive loadlocale \
         localealias localtime malloc memstream msort newlocale obstack opendir printf qsort \
         regcomp regexec scandir scandir-tail setenv setlocale strdup strndup strops tsearch \
         tzfile tzset vasprintf wcsdup wfileops wgenops",
    )
});
static GLIBC_FOLDERS: Words = LazyLock::new(|| {
    words(
        "assert csu ctype debug dirent dlfcn elf grp iconv inet intl io libio locale login malloc \
         math misc nptl nss posix pwd resolv resource rt setjmp signal socket stdio-common stdlib \
         string termios time wcsmbs wctype",
    )
});
static LIBSTDCXX: Words = LazyLock::new(|| {
    words(
        "alloc_traits.h allocated_ptr.h allocator.h hashtable.h invoke.h new_allocator.h \
         node_handle.h regex.h unique_ptr.h unordered_map.h unordered_set.h any array format \
         fstream functional future istream mutex new optional ostream sstream thread tuple variant",
    )
});
static RUST: Words = LazyLock::new(|| {
    words(
        "alloc backtrace borrow boxed bufreader bufwriter collect convert current entry fmt fs \
         function futex iterator linewriter macros map mem mod node once once_lock option os_str \
         panic panicking path raw_vec rc result rt set slice spec_extend spec_from_elem \
         spec_from_iter spec_from_iter_nested stack_overflow stdio str string sync thread_info",
    )
});

/// Whether a function that is in no known binary is a standard library's, by its source file.
pub fn is_standard(name: &str, path: &str) -> bool {
    if is_in_glibc(path) {
        return true;
    }
    let file = base_name(path);
    let has_standard_name = match file.rsplit_once('.') {
        Some((stem, "rs")) => RUST.contains(&stem),
        _ if file != path => false,
        Some((_, "tcc")) => true,
        Some((stem, "c" | "S")) => GLIBC.contains(&stem) || starts_with_any(stem, &FAMILIES),
        Some((stem, "h" | "cc")) if starts_with_any(stem, &FAMILIES) => true,
        _ => LIBSTDCXX.contains(&file),
    };
    // The user may have a file of such a name too. A name with a namespace says whose it is.
    has_standard_name && !bare_name(name).contains("::")
}

/// Debian and Ubuntu compile each folder of glibc in that folder, which gives paths such as
/// `./malloc/./malloc/malloc.c` and `./string/../sysdeps/x86_64/strlen.S`.
fn is_in_glibc(path: &str) -> bool {
    let relative = path.strip_prefix("./").and_then(|path| path.split_once('/'));
    path.starts_with("/build/glibc-")
        || relative.is_some_and(|(folder, rest)| {
            GLIBC_FOLDERS.contains(&folder) && rest.starts_with('.') || rest.starts_with("nss_")
        })
}
