//! Code is named from wherever its symbols are, and never by another's name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use stackglass_analysis::model::FunctionKind;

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

#[test]
fn a_symbol_server_is_asked_when_one_is_set() {
    let rig = Rig::with_program(WORK);
    rig.shell("objcopy --only-keep-debug app symbols && strip app");
    let id = rig.shell("readelf -n app | sed -n 's/.*Build ID: //p'");
    let (listener, symbols) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), std::fs::read(rig.path("symbols")).unwrap());
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let is_known = head[0].contains(&format!("/buildid/{}/debuginfo", id.trim()));
            let (status, body) = if is_known { (200, &symbols[..]) } else { (404, &[][..]) };
            write!(
                client,
                "HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            client.write_all(body).unwrap();
        }
    });
    assert_eq!(seconds_in(&rig.record("-- ./app"), "work"), 0.0);
    rig.shell(&format!(
        "DEBUGINFOD_URLS={server} no_proxy=127.0.0.1 XDG_CACHE_HOME=$PWD/cache $RECORD -- ./app"
    ));
    assert!(seconds_in(&rig.profile(), "main;work") > 0.15);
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
