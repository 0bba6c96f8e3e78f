//! What is no profile does not open, and another tool's format is named.

use crate::samples::STRACE;
use crate::{open, open_named, refusal, stacks, try_open};

#[test]
fn ordinary_text_is_no_profile() {
    let prose = "A manual has many lines.\n".repeat(60);
    let texts = [
        "192.0.2.1 - - [10/Mar/2025:13:55:36 +0000] \"GET / HTTP/1.1\" 200 2326\n".repeat(5),
        "192.0.2.1 - - \"GET /a;jsessionid=1 HTTP/1.1\" \"Mozilla (X11;Linux)\" 200 23\n".repeat(5),
        "Server started on port 8080\nConnected\nServed with status 200\nServed with status 404\n"
            .into(),
        "2026-03-04 10:15:00 INFO served in 12\n2026-03-04 10:15:01 INFO served in 15\n".into(),
        "#define LOW 1\n#define HIGH 2\n".into(),
        "for(i=0;i<n;i++) sum += 1\nfor(i=0;i<m;i++) sum += 2\n".into(),
        "Copyright 2020\n".into(),
        "&copy;The Authors 2020\n&copy;Others 2021\n".into(),
        "name;city;age\nAda;London;36\n".into(),
        "A WITH GRAVE;0041 0300\nE WITH GRAVE;0045 0300\n".into(),
        format!("close(3) = 0\n{}", "That call succeeds.\n".repeat(10)),
        "apples 3\npears 5\n".into(),
        "0000000000401136 T main\n0000000000401150 T parse\n".into(),
        "           123456 apples\n           234567 pears\n".into(),
        "Left = 120\n      0A0B0C0D0E0F1011\n      0A0B0C0D0E0F1012\n".into(),
        "get_size(list) = 3\nset_size(list, 4) = 0\n".into(),
        format!("{prose}a;b 1\n{prose}"),
        format!("{prose}main;parse 1\nmain;draw 2\n{prose}"),
        format!("{prose}open(\"/dev/null\", O_RDONLY) = 3\n{prose}"),
        "                          Am Eisteich 9\n                          72555 Metzingen\n"
            .into(),
        "@ 00000000004024d0 lock\n@ 0000000000406dd0 main\n@ 00007fd449dd57f1 start\n".into(),
        format!(
            "{prose}close(3) = 0\nclose(4) = 0\nexecve(\"/bin/a\", [], 0x7f) = 0\n+++ exited with 0 +++\n{}",
            prose.repeat(3)
        ),
        "Demonstrations of wakeuptime.\n\nmain;parse 1\nmain;draw 2\n".into(),
        "less           27074     9.96 ffffffffffffffff c:open\n".repeat(5),
        ".\\\" A manual.\n.TH STRACE 1\nexecve(\"/bin/sh\", [\"sh\"], 0x7f /* 3 vars */) = 0\n"
            .into(),
        r#"{"mode":"fast","raw":[1],"samples":3}"#.into(),
        r#"{"nodes":[{"id":1}],"head":{"ref":"main"}}"#.into(),
        r#"{"threads":4,"libs":["m"],"profiles":[{"name":"dev"}]}"#.into(),
        "\0\0\0\x01\0\0\0\x02 app 1 1.000000: 5 cycles:\n".into(),
    ];
    for text in texts {
        let message = try_open(&text).map(|it| it.meta.format).expect_err(&text).to_string();
        assert!(
            message.contains("not a known profile format") || message.contains("no profile"),
            "{text}: {message}"
        );
    }
}

#[test]
fn a_text_that_quotes_a_profile_is_not_called_cut_off() {
    let prose = "A manual has many lines.\n".repeat(60);
    let message = refusal(format!("main;parse 1\nmain;draw 2\nmain;save 2\n{prose}a;b"));
    assert!(message.contains("no profile") && !message.contains("cut off"), "{message}");
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let files: [(&[u8], _); 9] = [
        (b"JAVA PROFILE 1.0.2\0", "HPROF"),
        (br#"{"snapshot":{"meta":{}},"nodes":[1]}"#, "heap snapshot"),
        (b"   ncalls  tottime  percall  cumtime\n", "cProfile"),
        (br#"{"mode":"cpu","functions":[{"name":"f","self":1}]}"#, "report --json"),
        (b"COST CENTRE MODULE SRC %time\nsolve Main a.hs 75\n", "GHC"),
        (br#"{"program":"a","cost_centres":[],"profile":{}}"#, "GHC"),
        (br#"{"version":1,"recording":{"instrumentTypes":[],"samples":[]}}"#, "Safari"),
        (b"Weight\tSelf Weight\t\tSymbol Name\n4.00 ms  100.0%\t0 s\t \tmain\n", "Instruments"),
        (b"a\0;\0b\0 \x001\0\n\0", "UTF-16"),
    ];
    for (bytes, name) in files {
        assert!(refusal(bytes).contains(name), "{}", refusal(bytes));
    }
    // Above a profile, another tool's text is only output.
    assert_eq!(stacks(&open(format!("Flat profile:\n{STRACE}"))), stacks(&open(STRACE)));
}

#[test]
fn names_without_callers_open_if_they_are_code_or_the_file_says_so() {
    assert_eq!(stacks(&open("main 3\nidle 2\n")), ["idle 2", "main 3"]);
    assert!(refusal("read 3\nload data 2\n").contains("`.folded`"));
    assert_eq!(
        stacks(&open_named("out/a.folded", "read 3\nload data 2\n")),
        ["load data 2", "read 3"]
    );
}

#[test]
fn a_bad_count_is_an_error_on_the_first_line_too() {
    for first in ["main;slow NaN", "main;slow inf", "main;slow many", "main;slow"] {
        assert!(refusal(format!("{first}\nmain;fast 500\n")).contains("line 1: "), "{first}");
    }
}
