//! Threads and programs that get around the agent's usual way in are sampled all the same.

use crate::rig::{Rig, seconds_in};

/// Its threads check that the agent leaves their thread-specific data alone.
const PLUGIN: &str = "BURNER(work)
    static pthread_key_t keys[4];
    static void *worker(void *mark) {
        for (int i = 0; i < 4; i++) pthread_setspecific(keys[i], mark);
        work(0.6);
        for (int i = 0; i < 4; i++) if (pthread_getspecific(keys[i]) != mark) abort();
        return 0;
    }
    void run(void) {
        for (int i = 0; i < 4; i++) pthread_key_create(&keys[i], 0);
        for (int i = 0; i < 2; i++) {
            pthread_t thread;
            pthread_create(&thread, 0, worker, keys);
            pthread_join(thread, 0);
        }
    }";

fn seconds_in_plugin(load: &str, recorder_prefix: &str) -> f64 {
    let rig = Rig::with_program(&format!(
        "#include <dlfcn.h>\nint main(void) {{ ((void (*)(void))dlsym({load}, \"run\"))(); }}"
    ));
    rig.compile("plugin.so", PLUGIN, "-shared -fPIC");
    rig.shell(r#"gcc "$SRC/refuse_perf.c" -o refuse_perf"#);
    rig.shell(&format!("{recorder_prefix} $RECORD -- ./app"));
    seconds_in(&rig.profile(), "worker;work")
}

#[test]
fn the_threads_of_a_plugin_with_its_own_bindings_have_stacks() {
    let load = r#"dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND)"#;
    assert!(seconds_in_plugin(load, "") > 0.7);
    assert!(seconds_in_plugin(load, "./refuse_perf") > 0.7);
}

#[test]
fn the_threads_of_a_plugin_with_its_own_libc_have_stacks() {
    assert!(seconds_in_plugin(r#"dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW)"#, "") > 0.7);
}

#[test]
fn another_loader_gets_the_agent_only_if_its_glibc_is_recent_enough() {
    let rig = Rig::new();
    let source = r#"#include <dlfcn.h>
        int main(void) { puts(dlopen("libstackglass.so", RTLD_NOW | RTLD_NOLOAD) ? "agent" : "none"); }"#;
    rig.compile("app", source, "-Wl,--dynamic-linker=./ld.so");
    rig.shell("cp /lib64/ld-linux-x86-64.so.2 ld.so");
    assert_eq!(rig.shell("$RECORD -- ./app"), "agent\n");
    assert_eq!(rig.shell("$RECORD -- env ./app"), "agent\n");
    rig.shell("LC_ALL=C sed -i 's/release version 2\\.../release version 2.10/' ld.so");
    assert_eq!(rig.shell("$RECORD -- ./app"), "none\n");
}
