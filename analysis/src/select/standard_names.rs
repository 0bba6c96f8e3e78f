//! Recognises the standard libraries by name, for code whose paths are missing or relative.

use std::sync::LazyLock;

use crate::words::bare_name;

pub(super) type Words = LazyLock<Vec<&'static str>>;

/// Of Rust, C++, Java, Kotlin, Scala, Groovy, Clojure, .NET and the insides of V8.
static NAMESPACES: Words = LazyLock::new(|| {
    words(
        "std:: core:: alloc:: hashbrown:: compiler_builtins:: panic_unwind:: __rustc:: \
         __gnu_cxx:: __cxxabiv1:: v8:: Builtins_ Builtin: java. java/ javax. javax/ jdk. jdk/ \
         sun. sun/ com.sun. com/sun/ Ljava/ Ljdk/ Lsun/ kotlin. kotlin/ scala. scala/ System. \
         Microsoft. groovy. org.codehaus.groovy. org.apache.groovy. clojure.",
    )
});
/// C reserves names that begin so for the compiler and its library. glibc adds `_int_` and `_dl_`.
static RESERVED: Words =
    LazyLock::new(|| words("__ _IO_ _int_ _dl_ _Unwind_ rust_begin_unwind rust_panic"));
/// What a static program most often runs of the C library, under names that are not reserved.
static C_LIBRARY: Words = LazyLock::new(|| {
    words(
        "_start _init _fini start_thread clone clone3 malloc calloc realloc free cfree \
         malloc_consolidate sysmalloc memchr memcmp memcpy memmove memset strchr strcmp strcpy \
         strlen strtod strtol qsort qsort_r rand random random_r printf fprintf snprintf \
         vfprintf fread fwrite",
    )
});
static RUST_PRIMITIVES: Words = LazyLock::new(|| {
    words("bool char str u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64")
});
/// The first part of each import path in Go's standard library.
static GO_PACKAGES: Words = LazyLock::new(|| {
    words(
        "archive bufio bytes cmp compress container context crypto database debug embed \
         encoding errors expvar flag fmt go hash html image index internal io iter log maps \
         math mime net os path plugin reflect regexp runtime slices sort strconv strings sync \
         syscall testing text time unicode unique unsafe vendor weak type",
    )
});
static GO_ASSEMBLY: Words =
    LazyLock::new(|| words("aeshash memeqbody cmpbody indexbyte countbody gcWrite gogo"));
/// Python's modules that are much used, and that a script is unlikely to be named after.
static PYTHON_MODULES: Words = LazyLock::new(|| {
    words(
        "_collections_abc abc argparse ast asyncio base64 codecs collections concurrent \
         configparser contextlib copy csv ctypes dataclasses datetime decimal difflib email \
         encodings enum fnmatch fractions functools genericpath glob gzip hashlib heapq http \
         importlib inspect ipaddress json linecache logging multiprocessing os pathlib pickle \
         posixpath pprint queue random re runpy selectors shutil site socket socketserver \
         sqlite3 sre_compile sre_parse ssl statistics string subprocess tarfile tempfile \
         textwrap threading tokenize traceback typing unittest urllib uuid warnings weakref xml \
         zipfile",
    )
});

/// Whether a function of this name is a standard library's. `is_native` if a binary holds it, and it
/// has no source.
pub fn is_standard(name: &str, is_go: bool, is_native: bool) -> bool {
    let is_reserved = starts_with_any(name, &RESERVED) && !name.starts_with("__main__")
        // gfortran calls a module's procedure `__shapes_MOD_area`.
        && !name.contains("_MOD_");
    is_native
        && (is_reserved
            || is_one_of(name, &C_LIBRARY)
            || name.starts_with("operator new")
            || name.starts_with("operator delete")
            || name.ends_with("@plt"))
        || name.starts_with("__libc_")
        || is_go && is_standard_go(name)
        || match name.strip_prefix('<') {
            Some(rest) => is_standard_rust_impl(rest),
            // The first test is much the cheaper, and few of the user's own names pass it.
            None => {
                name.split(' ').any(|word| starts_with_any(word, &NAMESPACES))
                    && starts_with_any(without_return_type(&bare_name(name)), &NAMESPACES)
            }
        }
}

/// Whether only a Go program has a function of this name.
pub fn is_go_runtime(name: &str) -> bool {
    ["runtime.main", "runtime.goexit", "runtime.mallocgc", "runtime.mstart"]
        .contains(&name.trim_end_matches(".abi0"))
}

/// py-spy and others give a module's path from the folder that it was imported from.
pub fn is_python_module(path: &str) -> bool {
    let module = path.strip_suffix(".py").and_then(|path| path.split('/').next());
    module.is_some_and(|module| is_one_of(module, &PYTHON_MODULES))
}

/// `net/http.(*conn).serve` is, and `go.uber.org/zap.New` is not. Assembly has no package.
fn is_standard_go(name: &str) -> bool {
    let name = name.split(['[', '(']).next().unwrap_or(name);
    match name.split_once('/').or_else(|| name.split_once(['.', ':'])) {
        Some((first, _)) => is_one_of(first, &GO_PACKAGES),
        None => starts_with_any(name, &GO_ASSEMBLY),
    }
}

/// Takes what follows the `<` of `<Type as Trait>::f` or `<Type>::f`. Only the crate that has the
/// type or the trait can have written it.
fn is_standard_rust_impl(rest: &str) -> bool {
    let mut depth = 0usize;
    let outermost = rest
        .replace("->", "")
        .chars()
        .filter(|&c| {
            let was_outside = depth == 0;
            match c {
                '<' => depth += 1,
                '>' => depth = depth.saturating_sub(1),
                _ => {}
            }
            was_outside
        })
        .take_while(|&c| c != '>')
        .collect::<String>();
    let (own_type, own_trait) = outermost.split_once(" as ").unwrap_or((&outermost, ""));
    let own_type = own_type.trim_start_matches(['&', '*']);
    let own_type =
        ["mut ", "const ", "dyn "].iter().fold(own_type, |it, word| it.trim_start_matches(word));
    let is_standard_type = starts_with_any(own_type, &NAMESPACES)
        || own_type.starts_with(['[', '('])
        || is_one_of(own_type, &RUST_PRIMITIVES)
        // A type parameter.
        || !own_trait.is_empty() && !own_type.contains("::");
    is_standard_type && (own_trait.is_empty() || starts_with_any(own_trait, &NAMESPACES))
}

/// A C++ template's name begins with its return type: `std::string shop::describe`.
fn without_return_type(bare: &str) -> &str {
    // These may follow the name, and have spaces of their own.
    let ends = ["operator", " [", " (", "::{", "::<"].iter().filter_map(|end| bare.find(end));
    let name = &bare[..ends.min().unwrap_or(bare.len())];
    name.rsplit(' ').find(|word| !["const", "&", "&&"].contains(word)).unwrap_or(name)
}

pub(super) fn words(text: &str) -> Vec<&str> {
    text.split(' ').collect()
}

pub(super) fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    let first = name.as_bytes().first();
    starts.iter().any(|start| start.as_bytes().first() == first && name.starts_with(start))
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.contains(&word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_whether_a_standard_library_has_the_function() {
        let standard = [
            "core::ptr::drop_in_place<app::Cart>",
            "alloc::str::<impl str>::to_lowercase",
            "core::slice::sort::stable::drift::sort::<app::Item, <[app::Item]>::sort::{closure#0}>",
            "<alloc::vec::Vec<T,A> as core::iter::traits::collect::Extend<app::Item>>::extend",
            "<&T as core::fmt::Debug>::fmt",
            "<[u8]>::to_vec",
            "<std::hash::random::DefaultHasher>::finish",
            "void std::__introsort_loop<shop::Item*, long>(shop::Item*, long)",
            "shop::Item const& std::max<shop::Item>(shop::Item const&, shop::Item const&)",
            "std::vector<int, std::allocator<int> >::operator[](unsigned long) const",
            "std::_Function_handler<void (), main::{lambda()#1}>::_M_invoke(std::_Any_data const&)",
            "__memmove_avx_unaligned_erms",
            "java/util/HashMap.get",
            "net/http.(*conn).serve",
            "slices.SortFunc[go.shape.[]example.com/shop.Item]",
        ];
        let own = [
            "app::count",
            "<app::Cart as core::fmt::Display>::fmt",
            "<&app::Cart as core::iter::traits::collect::IntoIterator>::into_iter",
            "<alloc::vec::Vec<T> as app::Priced>::total",
            "<app::Cart>::total",
            "std::vector<int, std::allocator<int> > shop::sorted<int>(int)",
            "shop::total(std::vector<int, std::allocator<int> > const&) const",
            "stdev",
            "__shapes_MOD_area",
            "com/shop/Cart.total",
            "main.(*Cart).Total",
            "go.uber.org/zap.New",
            "shop/internal/sort.Items",
        ];
        for name in standard {
            assert!(is_standard(name, true, true), "{name}");
        }
        for name in own {
            assert!(!is_standard(name, true, true), "{name}");
        }
        assert!(!is_standard("__init__", false, false) && !is_standard("time.tick", false, false));
    }
}
