//! Which code is the user's.

use stackglass_analysis::query::MyCode;
use stackglass_analysis::select::Category;
use stackglass_analysis::view::warnings::warnings;

use super::*;

/// Each function is `[name, binary, source]`, where an empty path is unknown.
fn my_code_only(project: &str, functions: &[[&str; 3]]) -> Selection {
    let mut builder = ProfileBuilder::new("test");
    builder.meta.project = project.into();
    builder.metric("cost", Unit::Count);
    let thread = builder.thread(1, 1, "", "");
    for &[name, binary, source] in functions {
        let library = (!binary.is_empty()).then(|| builder.library(binary, &[]));
        let file = (!source.is_empty()).then(|| builder.file(source));
        let function = Function { library, file, ..Function::named(builder.string(name)) };
        let function = builder.function(function);
        let location = builder.location(Location::of(function));
        let stack = builder.stack(None, location);
        builder.sample(stack, thread, None, &[1.0]);
    }
    transformed(&builder.finish(), &[Transform::MyCode(MyCode::default())])
}

fn mine(selection: &Selection) -> Vec<&str> {
    let profile = selection.profile();
    let ids = profile.functions.ids().filter(|&id| selection.category(id) == Category::Mine);
    ids.map(|id| profile.name(id)).collect()
}

fn said(selection: &Selection) -> String {
    warnings(selection).into_iter().map(|warning| warning.text).collect()
}

#[test]
fn an_interpreter_is_not_the_users_wherever_it_is_installed() {
    for prefix in ["/opt/conda", "/home/ann/shop/.venv", "/home/ann/.local/share/uv/cpython"] {
        let (python, zlib) =
            (format!("{prefix}/bin/python3.12"), format!("{prefix}/lib/libz.so.1"));
        let selection = my_code_only(
            "/home/ann/shop",
            &[
                ["_PyEval_EvalFrameDefault", &python, "/build/Python/ceval.c"],
                ["float_mul", &python, "Objects/floatobject.c"],
                ["PyObject_Call", &python, ""],
                ["deflate", &zlib, ""],
            ],
        );
        assert_eq!(mine(&selection), [""; 0], "{prefix}");
        assert_eq!(said(&selection), "None of the code in this profile is known to be yours.");
    }
    let built_here = [["float_mul", "/src/cpython/python", "/src/cpython/Objects/floatobject.c"]];
    assert_eq!(mine(&my_code_only("/src/cpython", &built_here)), ["float_mul"]);
}

#[test]
fn valgrind_names_no_binary_for_the_standard_libraries() {
    let functions = [
        ["strdup", "", "strdup.c"],
        ["(below main)", "", "libc-start.c"],
        ["allocate_dtv", "", "dl-tls.c"],
        ["hack_digit", "", "./stdio-common/./stdio-common/printf_fp.c"],
        ["memcpy_avx", "", "./string/../sysdeps/x86_64/multiarch/memmove.S"],
        ["allocate", "", "new_allocator.h"],
        ["_M_realloc_insert<shop::Item>", "", "vector.tcc"],
        ["do_alloc<alloc::alloc::Global>", "", "alloc.rs"],
        ["load", "", "table.c"],
        ["shop::Table::grow()", "", "hashtable.h"],
        ["shop::cart::total", "", "mod.rs"],
        ["expand", "", "src/glob.c"],
        ["match", "/opt/shop/app", "glob.c"],
    ];
    let expected = ["load", "shop::Table::grow()", "shop::cart::total", "expand", "match"];
    assert_eq!(mine(&my_code_only("", &functions)), expected);
}

#[test]
fn a_path_in_a_folded_name_tells_whose_the_function_is() {
    let names = [
        "load (shop/cart.py:12)",
        "dumps (json/__init__.py:231)",
        "get (/srv/.venv/lib/python3.12/site-packages/requests/api.py)",
        "_find_and_load (<frozen importlib._bootstrap>:1178)",
    ];
    let selection = my_code_only("", &names.map(|name| [name, "", ""]));
    assert_eq!(mine(&selection), ["load (shop/cart.py:12)"]);
}

#[test]
fn evaluated_strings_and_standard_libraries_are_not_the_users() {
    let functions = [
        ["Cart#total", "", "/srv/shop/cart.rb"],
        ["Cart#price", "", "(eval)"],
        ["Cart#tax", "", "(eval at /srv/shop/cart.rb:3)"],
        ["Set#add", "", "/opt/rubies/3.4/lib/ruby/3.4.0/set.rb"],
        ["Rack#call", "", "vendor/bundle/rack.rb"],
        ["decode", "", "json/decoder.py"],
        ["main.total", "", "shop/main.go"],
        ["runtime.main", "", "/opt/sdk/src/runtime/proc.go"],
        ["sort.Ints", "", "/opt/sdk/src/sort/sort.go"],
        ["strings.Map", "", "strings/strings.go"],
        ["zap.New", "", "go.uber.org/zap@v1.27.0/logger.go"],
        ["qsort", "/usr/lib/x86_64-linux-gnu/libc.so.6", "/build/glibc-2.35/stdlib/msort.c"],
    ];
    for project in ["/srv/shop", ""] {
        let selection = my_code_only(project, &functions);
        assert_eq!(mine(&selection), ["Cart#total", "main.total"]);
        assert_eq!(said(&selection), "");
    }
}

#[test]
fn without_debug_information_names_decide_and_a_warning_says_so() {
    let names = [
        "app::count",
        "core::str::from_utf8",
        "<alloc::string::String as core::fmt::Write>::write_str",
        "_start",
    ];
    let selection = my_code_only("/srv", &names.map(|name| [name, "/srv/app", ""]));
    assert_eq!(mine(&selection), ["app::count"]);
    assert!(said(&selection).starts_with("Cannot tell for certain which code is yours: 25.0%"));
}

#[test]
fn the_c_library_of_a_static_program_is_not_the_users() {
    let functions = [
        ["main", "/srv/app", "/srv/app.c"],
        ["__libc_start_call_main", "/srv/app", ""],
        ["qsort", "/srv/app", ""],
    ];
    assert_eq!(mine(&my_code_only("/srv", &functions)), ["main"]);
}
