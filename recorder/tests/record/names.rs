//! Code is named from wherever its symbols are, and never by another's name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use stackglass_analysis::model::{FunctionKind, Profile};

use crate::rig::{Rig, seconds_in, warnings};

const WORK: &str = "BURNER(work) int main(void) { work(0.2); return 0; }";

#[test]
fn a_stripped_library_is_grouped_by_function_and_not_misnamed() {
    let rig = Rig::new();
    let library = "void before(void) {}
        static __attribute__((noipa)) void hidden(void) { burn(0.2); }
        void entry(void) { hidden(); NO_TAIL_CALL(); }";
    rig.compile("libfoo.so", library, "-shared -fPIC -s -fno-toplevel-reorder");
    rig.compile("app", "void entry(void); int main(void) { entry(); }", "./libfoo.so");
    let profile = rig.record("-- ./app");
    assert!(seconds_in(&profile, "main;entry;libfoo.so+0x") > 0.15);
    assert_eq!(seconds_in(&profile, "before"), 0.0);
    let is_hidden = |&id: &_| profile.name(id).starts_with("libfoo.so+");
    assert_eq!(profile.functions.ids().filter(is_hidden).count(), 1);
    assert!(warnings(&profile).contains("libfoo.so is stripped"));
}

#[test]
fn a_program_that_is_overwritten_or_deleted_keeps_its_names() {
    let rig = Rig::with_program(WORK);
    rig.compile("other", "BURNER(decoy) BURNER(second) int main(void) { second(0.2); }", "");
    // A wait for the recorder, which has the file open once it has seen a sample.
    let copies = r#"find /proc/$PPID/fd -lname "*stackglass-copy*" -exec cmp -s app {} ";" -print"#;
    let opened = format!("until {copies} 2>/dev/null | grep -q .; do sleep 0.01; done");
    let profile =
        rig.record(&format!("-- sh -c './app; {opened}; cp other app; ./app; {opened}; rm app'"));
    assert!(seconds_in(&profile, "main;work") > 0.15 && seconds_in(&profile, "main;second") > 0.15);
    assert_eq!(seconds_in(&profile, "decoy"), 0.0);
}

/// Strips `./app`, and serves its symbols on loopback in five parts of 200 kB. Returns the URL.
fn serve_symbols(rig: &Rig, pause: Duration) -> String {
    const PART: usize = 200_000;
    rig.shell("objcopy --only-keep-debug app symbols && strip app");
    let id = rig.shell("readelf -n app | sed -n 's/.*Build ID: //p'");
    let mut symbols = std::fs::read(rig.path("symbols")).unwrap();
    symbols.resize(5 * PART, 0);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
            let is_known = head[0].contains(&format!("/buildid/{}/debuginfo", id.trim()));
            let (status, body) = if is_known { (200, &symbols[..]) } else { (404, &[][..]) };
            let length = body.len();
            write!(
                client,
                "HTTP/1.1 {status} \r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            )
            .unwrap();
            for part in body.chunks(PART) {
                std::thread::sleep(pause);
                client.write_all(part).ok();
            }
        }
    });
    server
}

fn record_with_server(rig: &Rig, server: &str, timeout: u32) -> Profile {
    rig.shell(&format!(
        "DEBUGINFOD_URLS={server} DEBUGINFOD_TIMEOUT={timeout} no_proxy=127.0.0.1 \
         XDG_CACHE_HOME=$PWD/cache $RECORD -- ./app"
    ));
    rig.profile()
}

#[test]
fn a_symbol_server_is_asked_when_one_is_set() {
    let rig = Rig::with_program(WORK);
    let server = serve_symbols(&rig, Duration::ZERO);
    assert_eq!(seconds_in(&rig.record("-- ./app"), "work"), 0.0);
    assert!(seconds_in(&record_with_server(&rig, &server, 0), "main;work") > 0.15);
}

#[test]
fn the_timeout_is_for_a_server_that_stalls_and_not_for_the_whole_download() {
    let rig = Rig::with_program(WORK);
    let steady = serve_symbols(&rig, Duration::from_secs(1));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", silent.local_addr().unwrap());
    assert_eq!(seconds_in(&record_with_server(&rig, &silent, 1), "work"), 0.0);
    assert!(seconds_in(&record_with_server(&rig, &steady, 4), "main;work") > 0.15);
}

#[test]
fn a_debug_file_of_another_build_is_not_used() {
    let rig = Rig::with_program(WORK);
    rig.compile("other", "BURNER(decoy) int main(void) { decoy(0.2); }", "");
    rig.shell(
        "objcopy --only-keep-debug app app.debug && objcopy -S --add-gnu-debuglink=app.debug app",
    );
    assert!(seconds_in(&rig.record("-- ./app"), "main;work") > 0.15);
    rig.shell("objcopy --only-keep-debug other app.debug");
    assert_eq!(seconds_in(&rig.record("-- ./app"), "decoy"), 0.0);
}

#[test]
fn root_reads_only_the_debug_files_that_the_program_could() {
    let rig = Rig::with_program("BURNER(work) int main(void) { work(1); }");
    if rig.run("setpriv --reuid=65534 --regid=65534 --clear-groups true").0 != 0 {
        return eprintln!("skipped: this needs root");
    }
    rig.shell(
        "objcopy --only-keep-debug app app.debug && objcopy -S --add-gnu-debuglink=app.debug app",
    );
    let as_nobody = "-- setpriv --reuid=65534 --regid=65534 --clear-groups ./app";
    rig.shell("chmod 755 . app && chmod 644 app.debug");
    assert!(seconds_in(&rig.record(as_nobody), "main;work") > 0.0);
    rig.shell("chmod 600 app.debug");
    let profile = rig.record(as_nobody);
    assert!(seconds_in(&profile, ";work") == 0.0 && seconds_in(&profile, "app+0x") > 0.0);
}

/// The names of the functions that contain `part`, in order.
fn names_with(profile: &Profile, part: &str) -> Vec<String> {
    let names = profile.functions.ids().map(|id| profile.name(id).to_owned());
    let mut names: Vec<_> = names.filter(|name| name.contains(part)).collect();
    names.sort();
    names
}

#[test]
fn inlined_functions_of_one_short_name_are_told_apart() {
    let rig = Rig::new();
    let source = "#include <time.h>
        #define INLINE __attribute__((always_inline))
        #define BURN for (clock_t end = clock() + 60000; clock() < end;) for (volatile int i = 0; i < 99999; i++) {}
        namespace {
        struct Parser { INLINE void run() const { BURN } };
        struct Writer { INLINE void run(long) { BURN } INLINE void run(const char *) { BURN } };
        }
        int main() {
            Parser().run(), Writer().run(1), Writer().run(\"\");
            []() INLINE { BURN }();
            []() INLINE { BURN }();
        }";
    std::fs::write(rig.path("app.cpp"), source).unwrap();
    rig.shell("g++ -O2 -g app.cpp -o app");
    let profile = rig.record("-- ./app");
    let methods = ["Parser::run() const", "Writer::run(char const*)", "Writer::run(long)"];
    assert_eq!(
        names_with(&profile, "::run"),
        methods.map(|it| format!("(anonymous namespace)::{it}"))
    );
    let lambdas = [10, 11].map(|line| format!("main::{{lambda at {line}:14}}::operator()() const"));
    assert_eq!(names_with(&profile, "operator()"), lambdas);

    rig.shell("g++ -O2 -g1 app.cpp -o app");
    let by_place = [10, 11].map(|line| format!("operator() [app.cpp:{line}]"));
    assert_eq!(names_with(&rig.record("-- ./app"), "operator()"), by_place);
}

#[test]
fn rusts_closures_are_numbered() {
    let rig = Rig::new();
    let source = "fn main() {
            let count = || (0..5_000_000u64).map(std::hint::black_box).count();
            let sum = || (0..5_000_000u64).map(std::hint::black_box).sum::<u64>();
            println!(\"{} {}\", count(), sum());
        }";
    std::fs::write(rig.path("app.rs"), source).unwrap();
    rig.shell("rustc -g app.rs");
    let closures = ["app::main::{closure#0}", "app::main::{closure#1}"];
    assert_eq!(names_with(&rig.record("-- ./app"), "app::main::{"), closures);
}

#[test]
fn a_stripped_go_program_has_its_names_lines_and_callers() {
    let rig = Rig::new();
    let source = "package main
        func step(x uint) uint { return (x*31 + 1) / (x | 1) + x }
        //go:noinline
        func work() (x uint) { for i := 0; i < 1e8; i++ { x = step(x) }; return }
        func main() { println(work()) }";
    std::fs::write(rig.path("app.go"), source).unwrap();
    rig.shell("CGO_ENABLED=0 go build -ldflags='-s -w' app.go");
    let profile = rig.record("-- ./app");
    assert!(seconds_in(&profile, "runtime.main;main.main;main.work;main.step") > 0.02);
    let in_step = profile.locations.iter().find(|at| profile.name(at.function) == "main.step");
    assert_eq!(in_step.unwrap().place.line, 2);
}

#[test]
fn code_that_is_moved_to_anonymous_memory_keeps_its_names() {
    let rig = Rig::with_program(
        "#include <string.h>
        #include <sys/mman.h>
        extern char _init[], etext[];
        BURNER(work)
        int main(void) {
            long start = (long)_init & -4096, size = ((long)etext - start + 4095) & -4096;
            void *copy = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(copy, (void *)start, size), mprotect(copy, size, PROT_READ | PROT_EXEC);
            mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
            work(0.8);
        }",
    );
    assert!(seconds_in(&rig.record("-- ./app"), "main;work") > 0.7);
}

#[test]
fn what_is_missing_is_said_as_it_is() {
    let rig = Rig::with_program(WORK);
    let said = |flags| {
        rig.compile("app", WORK, flags);
        warnings(&rig.record("-- ./app"))
    };
    assert!(!said("").contains("app "));
    assert!(said("-g0").contains("app has no debug information") && said("-g0").contains("`-g`"));
    assert!(said("-s").contains("app is stripped"));
    assert!(said("-gsplit-dwarf && rm *.dwo").contains(".dwo, which is missing"));
    let partly = said("-g0 && strip --strip-symbol=work app");
    assert!(partly.contains("No symbol of app covers") && !partly.contains("stripped"), "{partly}");
}

#[test]
fn names_keep_their_underscores_and_lose_the_compilers_suffixes() {
    let rig = Rig::with_program(
        "INLINE void _inner(double seconds) { burn(seconds); }
        static __attribute__((noinline)) void _outer(double seconds, int unused) { _inner(seconds); }
        int main(void) { _outer(0.2, 1); return 0; }",
    );
    assert!(seconds_in(&rig.record("-- ./app"), "main;_outer;_inner;burn") > 0.15);
}

#[test]
fn the_profile_holds_the_source_and_the_code() {
    let profile = Rig::with_program(WORK).record("-- ./app");
    let work = profile.functions.ids().find(|&id| profile.name(id) == "work").unwrap();
    let work = profile.functions[work];
    assert_eq!(work.kind, FunctionKind::Code);
    assert!(profile.files[work.file.unwrap()].text.as_ref().unwrap().contains(WORK));
    assert!(
        profile.libraries[work.library.unwrap()].code.iter().any(|block| !block.lines.is_empty())
    );
}
