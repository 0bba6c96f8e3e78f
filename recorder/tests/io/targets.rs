//! Each call has its target, size, result, duration and stack.

use super::*;

#[test]
fn calls_are_described() {
    let folder = Folder::new();
    folder.build("targets.c", &[]);
    let ports = succeed(folder.recorder(&["--io"]).args(["--", "./program"])).stdout;
    let (tcp, udp) = str::from_utf8(&ports).unwrap().trim().split_once(' ').unwrap();
    let profile = folder.profile();
    let describe = |function, calls: &[&str]| -> Vec<String> {
        let chosen = calls_from(&profile, function).into_iter();
        (chosen.filter(|call| calls.contains(&&profile.strings[call.call])))
            .map(|call| {
                let target = &profile.strings[call.target.unwrap().name];
                let target = target.replace(folder.path("").to_str().unwrap(), "HERE/");
                let (name, error) = (&profile.strings[call.call], call.result.min(0));
                format!("{name} {target} {} {error}", call.bytes)
            })
            .collect()
    };

    assert_eq!(
        describe("use_file", &["openat", "write", "close", "access"]),
        [
            "openat HERE/data.txt 0 0",
            "write HERE/data.txt 12 0",
            "close HERE/data.txt 0 0",
            "access HERE/missing 0 -2"
        ]
    );
    assert_eq!(
        describe("reuse_descriptor", &["write"]),
        ["write /dev/zero 1 0", "write /dev/null 2 0"]
    );
    assert_eq!(
        describe("use_tcp", &["connect", "accept", "write", "read"]),
        [("connect", 0), ("accept", 0), ("write", 5), ("read", 5)]
            .map(|(call, bytes)| format!("{call} tcp 127.0.0.1:{tcp} {bytes} 0"))
    );
    assert_eq!(describe("use_udp", &["sendto"]), [format!("sendto udp 127.0.0.1:{udp} 7 0")]);

    let [wait] = calls_from(&profile, "wait_for_pipe")[..] else { panic!("not one call") };
    assert!(profile.strings[wait.target.unwrap().name].starts_with("pipe:["));
    assert!(wait.duration >= 50_000_000);
    assert!(callers(&profile, wait).contains(&"main"));
    assert!(!profile.strings.iter().any(|text| text.contains("confidential")));
}

#[test]
fn a_handler_on_an_alternate_stack_keeps_its_callers() {
    let folder = Folder::new();
    folder.build("handler.c", &[]);
    let profile = folder.record(&["--io"], &["./program"]);
    let [call] = calls_from(&profile, "on_signal")[..] else { panic!("not one call") };
    assert!(callers(&profile, call).contains(&"main"), "{:?}", callers(&profile, call));
}
