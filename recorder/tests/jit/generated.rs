//! What the stacks of any JIT compiler need of the tracer and the unwinder.

use crate::*;

/// A thread makes a page into code, and has that call `mkdir` at once. The process then lives until
/// the recorder has saved the call.
const PROGRAM: &str = r#"#include <pthread.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/stat.h>
    #include <unistd.h>
    static void make_mark(void) { mkdir("mark", 0700); }
    static void *generate(void *unused) {
        char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
        memcpy(page, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
        access("earlier", F_OK);
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
        ((void (*)(void (*)(void)))page)(make_mark);
        return 0;
    }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, generate, 0), pthread_join(thread, 0);
        access("later", F_OK);
        return read(0, &thread, 1);
    }"#;

#[test]
fn a_call_from_a_new_page_of_code_has_its_whole_stack_on_musl() {
    let rig = Rig::new();
    std::fs::write(rig.path("app.c"), PROGRAM).unwrap();
    run(rig.command("musl-gcc").args(["-g", "app.c", "-o", "app"]));
    let mut command = rig.record(&["--io", "--save-every", "300ms"], &["./app"]);
    let mut recorder = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let stack_of = |target: &str| {
        parts(&rig).iter().find_map(|part| {
            let profile = glass::read(std::fs::File::open(part).unwrap()).unwrap();
            let is_wanted = |name| profile.strings[name].ends_with(target);
            let mut calls = profile.io_calls.iter();
            let call = calls.find(|it| it.target.is_some_and(|it| is_wanted(it.name)))?;
            let frames = profile.stacks.frames(call.stack?);
            let names = frames.map(|it| profile.name(profile.locations[it].function));
            Some(Vec::from_iter(names).join(" "))
        })
    };
    wait_until("the last call is saved", || stack_of("/later").is_some());
    assert!(recorder.wait().unwrap().success());
    let (mark, later) = (stack_of("/mark").unwrap(), stack_of("/later").unwrap());
    assert!(mark.contains("make_mark ") && mark.contains(" generate "), "{mark}");
    assert!(later.contains(" main "), "{later}");
    assert!(!mark.contains(CUT_STACK) && !later.contains(CUT_STACK), "{mark}\n{later}");
}
