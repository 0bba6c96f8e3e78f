//! What cannot be recorded is refused clearly, and costs no earlier profile.

use std::fs;

use crate::rig::Rig;

#[test]
fn a_command_that_cannot_run_leaves_the_earlier_file() {
    let rig = Rig::new();
    fs::write(rig.path("profile.glass"), "earlier").unwrap();
    rig.shell("touch plain && cp /bin/true local && mkdir folder");
    for (arguments, message) in [
        ("-- no-such-command", "command not found: no-such-command"),
        ("-- local", "write ./local"),
        ("-- ./plain", "chmod +x"),
        ("-- ./folder", "is a folder"),
        ("-- ./missing", "No such file"),
        ("--pid 2147483647", "no process has the id"),
        ("-F 0 -- true", "--frequency"),
        ("--duration soon -- true", "such as 500ms"),
        ("", "required"),
    ] {
        let (status, _, errors) = rig.run(&format!("$RECORD {arguments}"));
        assert!(status != 0 && errors.contains(message), "{arguments}: {status} {errors}");
        assert_eq!(fs::read(rig.path("profile.glass")).unwrap(), b"earlier");
    }
}

#[test]
fn an_unwritable_output_is_found_before_the_run() {
    let rig = Rig::new();
    let script = format!("{} record -o no/such/folder.glass -- touch ran", crate::rig::STACKGLASS);
    let (status, _, errors) = rig.run(&script);
    assert!(status != 0 && errors.contains("cannot write"), "{errors}");
    assert!(!rig.path("ran").exists());
}
