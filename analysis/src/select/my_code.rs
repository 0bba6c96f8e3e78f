//! Tells the user's code from that of interpreters, standard libraries and dependencies.
//!
//! A function is judged by its source file, by the binary that holds it and, where the paths say
//! too little, by its name.

use super::{standard_files, standard_names};
use crate::import::java_names;
use crate::model::*;
use crate::query::MyCode;

/// Where the system keeps its libraries. Their debug information can name any build folder.
const LIBRARY_FOLDERS: &[&str] =
    &["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/nix/", "/gnu/"];
const OTHER_SYSTEM_FOLDERS: &[&str] =
    &["/usr/", "/bin/", "/sbin/", "/var/lib/", "/snap/", "/rustc/", "/rust/deps/"];
/// How runtimes name the sources that are built into them, and code that was given as a string.
const BUILT_IN: &[&str] = &[
    "[",
    "<",
    "(",
    "./<",
    "node:",
    "internal/",
    "native ",
    "php:",
    "???",
    "eval at ",
    "evalmachine.",
    "library/core/",
    "library/alloc/",
    "library/std/",
];
const DEPENDENCIES: &[&str] = &[
    "/node_modules/",
    "/vendor/",
    "/third_party/",
    "/gems/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python",
    "/lib64/python",
    "/lib/pypy",
    "/lib/ruby/",
    "/lib/perl5/",
    "/lib/rustlib/",
    "/lib/gcc/",
    "/lib/clang/",
    "/.cargo/",
    "/.rustup/",
    "/.conan/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/_deps/",
    "/sysroot/",
    "/pkg/mod/",
    "/go/src/runtime/",
    "/include/c++/",
    "/(eval",
    "eval()'d code",
];
/// The file names of interpreters and virtual machines, less `lib`, a version and `.so`.
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "ruby", "node", "nodejs", "deno", "bun", "java", "jvm", "jli", "perl", "php",
    "php-fpm", "lua", "luajit", "julia", "dotnet", "beam", "bash", "zsh", "tclsh", "R",
];
const SCRIPT_ENDINGS: &[&str] =
    &["py", "rb", "js", "mjs", "cjs", "jsx", "ts", "tsx", "pl", "pm", "php", "lua", "jl", "cs"];

pub fn mine(profile: &Profile, rule: &MyCode) -> Table<FunctionId, bool> {
    let paths = Paths::new(profile, rule);
    let files: Table<FileId, _> =
        profile.files.ids().map(|file| paths.of_source(profile.file_path(file))).collect();
    let libraries: Table<LibraryId, _> =
        profile.libraries.ids().map(|id| paths.of_binary(profile.library_path(id))).collect();
    // With no paths at all, only names tell code apart.
    let has_no_paths = files.is_empty() && libraries.is_empty();
    let is_go = profile.functions.ids().any(|id| standard_names::is_go_runtime(profile.name(id)));
    let is_mine = |(id, function): (FunctionId, &Function)| {
        let binary = function.library.map(|library| libraries[library]);
        let is_native = binary.is_some() && function.file.is_none();
        let is_standard = || standard_names::is_standard(profile.name(id), is_go, is_native);
        let Some(file) = function.file else {
            if let Some(path) = script_in_name(profile.name(id)).filter(|_| has_no_paths) {
                return paths.of_source(path) != Source::Other;
            }
            return binary.map_or(has_no_paths, |it| it == Binary::Mine) && !is_standard();
        };
        let path = profile.file_path(file);
        match (files[file], binary) {
            (Source::Other, _) => false,
            (Source::Chosen, _) => true,
            (_, Some(Binary::Interpreter)) => is_script(path) && !is_standard(),
            (Source::InProject, _) => true,
            (_, Some(Binary::Dependency)) => false,
            // The system's debug files have relative paths, which say nothing by themselves.
            (Source::Unplaced, Some(Binary::Other)) if !path.starts_with('/') => false,
            (Source::Unplaced, None) if standard_files::is_standard(profile.name(id), path) => {
                false
            }
            (Source::Unplaced, _) => !is_standard(),
        }
    };
    let is_code = |it: &Function| matches!(it.kind, FunctionKind::Code | FunctionKind::Unnamed);
    let mut mine = profile.functions.entries().map(|it| is_code(it.1) && is_mine(it)).collect();
    leave_out_static_libc(profile, &mut mine);
    leave_out_jvm_dependencies(profile, &mut mine);
    mine
}

/// The functions of the user's that are written in an interpreted language.
pub fn my_scripts(profile: &Profile) -> Table<FunctionId, bool> {
    let mine = mine(profile, &MyCode::default());
    let is_script = |it: &Function| it.file.is_some_and(|file| is_script(profile.file_path(file)));
    profile.functions.entries().map(|(id, function)| mine[id] && is_script(function)).collect()
}

fn is_script(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|it| SCRIPT_ENDINGS.contains(&it.1))
        || java_names::is_source(path)
}

/// The path in `load (shop/cart.py:12)`, as py-spy names a frame in folded stacks.
fn script_in_name(name: &str) -> Option<&str> {
    let (_, place) = name.strip_suffix(')')?.rsplit_once(" (")?;
    let path = place.rsplit_once(':').map_or(place, |(path, _)| path);
    (is_script(path) || path.starts_with("<frozen ")).then_some(path)
}

/// In a static program whose own code has sources, the functions without any are the C library's.
fn leave_out_static_libc(profile: &Profile, mine: &mut Table<FunctionId, bool>) {
    let (mut has_libc, mut has_sources) =
        (profile.libraries.with(false), profile.libraries.with(false));
    for (id, function) in profile.functions.entries() {
        if let Some(library) = function.library {
            has_libc[library] |= profile.name(id).contains("libc_start_");
            has_sources[library] |= mine[id] && function.file.is_some();
        }
    }
    for (id, function) in profile.functions.entries().filter(|(_, it)| it.file.is_none()) {
        mine[id] &= !function.library.is_some_and(|it| has_libc[it] && has_sources[it]);
    }
}

/// A class has a relative path if its source was not found. Where some of the user's were, the
/// others are dependencies. Where none were, so is every jar but the one that the program starts in.
fn leave_out_jvm_dependencies(profile: &Profile, mine: &mut Table<FunctionId, bool>) {
    let source = |function: &Function| {
        Some(profile.file_path(function.file?)).filter(|path| java_names::is_source(path))
    };
    let started = profile.meta.command.windows(2).find(|pair| pair[0] == "-jar");
    let mut is_dependency = profile.libraries.with(false);
    for id in profile.libraries.ids() {
        let name = profile.library_name(id);
        is_dependency[id] =
            name.ends_with(".jar") && started.is_none_or(|pair| base_name(&pair[1]) != name);
    }
    let mut has_sources = false;
    for (id, function) in profile.functions.entries() {
        has_sources |= mine[id] && source(function).is_some_and(|it| it.starts_with('/'));
        if let Some(jar) =
            function.library.filter(|_| profile.name(id).ends_with(".main(String[])"))
        {
            is_dependency[jar] = false;
        }
    }
    for (id, function) in profile.functions.entries() {
        if source(function).is_some_and(|path| !path.starts_with('/')) {
            mine[id] &= !has_sources && !function.library.is_some_and(|it| is_dependency[it]);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// In a folder that the user named.
    Chosen,
    InProject,
    /// Nothing in its path tells whose it is.
    Unplaced,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Binary {
    Mine,
    /// An installed interpreter. One in its own build folder is the user's work.
    Interpreter,
    /// The system or a package manager installed it.
    Dependency,
    /// It lies outside the user's folders, but may have been built from them.
    Other,
}

struct Paths<'p> {
    rule: &'p MyCode,
    /// The rule's, or else the project. Empty if neither holds any of the profile's sources.
    folders: &'p [String],
    /// Where the profile's interpreters keep their libraries, and Go its standard library.
    runtime_folders: Vec<String>,
}

impl<'p> Paths<'p> {
    fn new(profile: &'p Profile, rule: &'p MyCode) -> Self {
        let project = &profile.meta.project;
        let sources = || profile.files.ids().map(|id| profile.file_path(id));
        let is_in_project = |path| under(path, project).is_some_and(|it| !is_dependency(it));
        let has_project = project.len() > 1 && sources().any(is_in_project);
        let folders = match rule.folders.is_empty() && has_project {
            true => std::slice::from_ref(project),
            false => &rule.folders,
        };
        let binaries = profile.libraries.ids().map(|id| profile.library_path(id));
        let prefixes = binaries.filter(|path| is_interpreter(path)).filter_map(|path| {
            Some(path.rsplit_once("/bin/").or_else(|| path.rsplit_once("/lib/"))?.0)
        });
        let of_interpreters =
            prefixes.filter(|prefix| prefix != project).map(|prefix| format!("{prefix}/lib"));
        let of_go = sources().filter_map(|path| path.strip_suffix("/runtime/proc.go"));
        let mut runtime_folders = Vec::from_iter(of_interpreters.chain(of_go.map(String::from)));
        // A project may itself lie in such a folder, as in /usr/lib/shop.
        runtime_folders.retain(|runtime| {
            !folders.iter().any(|it| it == runtime || under(it, runtime).is_some())
        });
        runtime_folders.sort_unstable();
        runtime_folders.dedup();
        Self { rule, folders, runtime_folders }
    }

    /// What follows one of the user's folders in `path`.
    fn inside<'a>(&self, path: &'a str) -> Option<&'a str> {
        self.folders.iter().find_map(|folder| under(path, folder))
    }

    fn is_installed(&self, path: &str) -> bool {
        let inside = self.inside(path);
        is_dependency(inside.unwrap_or(path))
            || self.rule.except.iter().any(|part| path.contains(part))
            || self.runtime_folders.iter().any(|folder| under(path, folder).is_some())
            || inside.is_none() && starts_with_any(path, LIBRARY_FOLDERS)
    }

    fn of_source(&self, path: &str) -> Source {
        let is_system =
            || starts_with_any(path, OTHER_SYSTEM_FOLDERS) || starts_with_any(path, BUILT_IN);
        let may_be_inside = self.folders.is_empty() || !path.starts_with('/');
        match self.inside(path) {
            _ if self.is_installed(path) => Source::Other,
            Some(_) if self.rule.folders.is_empty() => Source::InProject,
            Some(_) => Source::Chosen,
            None if may_be_inside && !is_system() && !standard_names::is_python_module(path) => {
                Source::Unplaced
            }
            None => Source::Other,
        }
    }

    fn of_binary(&self, path: &str) -> Binary {
        let is_bare_library = !path.contains('/') && starts_with_any(path, &["lib", "ld-"]);
        match self.of_source(path) {
            _ if is_interpreter(path) => Binary::Interpreter,
            _ if self.is_installed(path) => Binary::Dependency,
            Source::Other => Binary::Other,
            _ if path.starts_with("/memfd:stackglass-agent") => Binary::Other,
            _ if is_bare_library => Binary::Other,
            _ => Binary::Mine,
        }
    }
}

fn is_interpreter(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("bin", path));
    let name = name.strip_prefix("lib").unwrap_or(name);
    let stem = name.split(|c: char| c.is_ascii_digit() || c == '.').next().unwrap_or(name);
    let is_installed = ["bin", "sbin", "lib", "lib64", "server"].contains(&base_name(folder))
        || folder.contains("-linux-");
    is_installed && INTERPRETERS.contains(&stem.trim_end_matches('-'))
}

fn is_dependency(path: &str) -> bool {
    // With `-trimpath`, Go names a module's folder by its version: `example.com/mod@v1.2.3/`.
    DEPENDENCIES.iter().any(|part| path.contains(part) || path.starts_with(&part[1..]))
        || path.contains("@v") && path.ends_with(".go")
}

/// The rest of `path`, from its slash, if it lies in `folder`.
fn under<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.starts_with('/'))
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}
