//! What happens to a file between its tool and us changes no number.

use std::io::{self, BufReader, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::model::MAX_DEPTH;

use crate::samples::{ALL, FOLDED};
use crate::{open, refusal, stacks, warns};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(bytes).collect()
}

fn each_line(text: &str, before: &str, after: &str) -> Vec<u8> {
    text.lines().flat_map(|line| [before, line, after, "\n"]).collect::<String>().into()
}

/// Two frames, after one that is to be skipped.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let frames = [first, second].map(|half| compress_to_vec(half, CompressionLevel::Fastest));
    [&b"\x50\x2a\x4d\x18\x01\0\0\0x"[..], &frames[0], &frames[1]].concat()
}

#[test]
fn every_text_format_survives_every_wrapping() {
    let output = "Starting; please wait\n{\"level\":\"info\"}\n[1] 2345 ready\nresult: 42\nbye\n";
    for text in ALL {
        let expected = stacks(&open(text));
        let wrappings = [
            ("gzip", gzip(text.as_bytes())),
            ("gzip twice", gzip(&gzip(text.as_bytes()))),
            ("CRLF", text.replace('\n', "\r\n").into()),
            ("BOM", format!("\u{feff}{text}").into()),
            ("UTF-16 LE", utf16(text, u16::to_le_bytes)),
            ("UTF-16 BE", gzip(&utf16(text, u16::to_be_bytes))),
            ("blank lines", format!("\n \n{}", text.replace('\n', "\n\n")).into()),
            ("spaces at the ends", each_line(text, "", "  ")),
            ("colours", each_line(text, "\x1b[1;32m", "\x1b[0m")),
            ("GitHub's times", each_line(text, "2026-03-04T10:15:00.1000001Z ", "")),
            ("gh run view", each_line(text, "test\tRun it\t2026-03-04T10:15:00.1000001Z ", "")),
            ("GitLab's times", each_line(text, "2026-03-04T10:15:00.100001Z 01O \x1b[0K", "")),
            ("Jenkins' times", each_line(text, "[10:15:00] ", "")),
            ("Docker Compose", each_line(text, "app-1  | ", "")),
            ("zstd", zstd(text.as_bytes())),
            ("no last line end", text.trim_end().into()),
            ("output above", format!("{output}{text}").into()),
            ("much output above", format!("{}{text}", "still working\n".repeat(30_000)).into()),
        ];
        for (name, bytes) in wrappings {
            assert_eq!(stacks(&open(bytes)), expected, "{name}:\n{text}");
        }
    }
}

#[test]
fn a_source_may_give_one_byte_at_a_time() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(1).read(into)
        }
    }
    let bytes = gzip(&utf16(FOLDED, u16::to_le_bytes));
    let profile =
        import::open(BufReader::with_capacity(1, Trickle(&bytes)), &mut OpenOptions::default());
    assert_eq!(profile.unwrap(), open(FOLDED));
}

#[test]
fn a_name_need_not_be_utf8() {
    assert_eq!(stacks(&open(b"main;caf\xe9 3\n")), ["main;caf\u{fffd} 3"]);
    let trace = b"[{\"ph\":\"X\",\"ts\":0,\"dur\":1,\"name\":\"\xe9\"},{\"ph\":\"X\",\"ts\":1,\"dur\":1,\"name\":\"\\ud800\"}]";
    assert_eq!(open(trace).samples.costs.columns[0], [1000.0, 1000.0]);
}

#[test]
fn a_cut_gzip_file_opens_as_far_as_it_goes() {
    let text: String = (0..5000).map(|n| format!("main;f{n} 1000\n")).collect();
    let packed = gzip(text.as_bytes());
    for length in packed.len() / 2..packed.len() / 2 + 12 {
        let profile = open(&packed[..length]);
        let counts = &profile.samples.costs.columns[0];
        assert!(counts.len() > 1000 && counts.iter().all(|&count| count == 1000.0));
        assert!(warns(&profile, "cut off"));
    }
}

#[test]
fn input_past_the_limit_is_refused_without_being_read() {
    let mut options = OpenOptions::default();
    options.limit = 1 << 20;
    let endless = BufReader::new(FOLDED.as_bytes().chain(io::repeat(b'\n')));
    let message = import::open(endless, &mut options).unwrap_err().to_string();
    assert!(message.contains("limit of 1 MiB"), "{message}");
    assert!(import::open(&gzip(&FOLDED.repeat(20_000).into_bytes())[..], &mut options).is_err());
    assert!(options.admit(1 << 20).is_ok() && options.admit((1 << 20) + 1).is_err());
}

#[test]
fn the_deepest_stack_opens_and_a_deeper_one_does_not() {
    assert_eq!(open(format!("{}f 1\n", "frame;".repeat(MAX_DEPTH - 1))).stacks.len(), MAX_DEPTH);
    assert!(refusal(format!("{}f 1\n", "frame;".repeat(MAX_DEPTH))).contains("100,000 frames"));
}

#[test]
fn endlessly_nested_json_is_read_once() {
    let opened = "{\"a\":\n".repeat(30_000);
    for text in [format!("{opened}1{}", "}".repeat(30_000)), opened] {
        assert!(refusal(text).contains("not a known profile format"));
    }
}

#[test]
fn a_profile_may_lie_inside_other_json() {
    let profile =
        r#"{"nodes":[{"id":1,"callFrame":{"functionName":"f"},"hitCount":2}],"samples":null}"#;
    for end in ["", "}"] {
        assert_eq!(stacks(&open(format!("{{\"result\":\n{profile}\n{end}"))), ["f 2"]);
    }
}

#[test]
fn what_is_no_profile_gets_its_own_advice() {
    assert!(refusal("").contains("empty"));
    assert!(refusal(r#"{"meta":NaN,"threads":[]}"#).starts_with("line 1, column 9: the JSON"));
    assert!(refusal("a;b 1\ra;c 2\r").contains("lone CR"));
    assert!(refusal(b"\x7fELF\x02\x01").contains("--binary"));
    assert!(refusal(b"\x28\xb5\x2f\xfd").contains("cut off"));
    assert!(refusal("--- contention:\n").contains("pprof -proto"));
    let message = refusal("Dear \x1b[31mreader,\nthis is prose.\nsee page 3\n");
    assert!(
        message.contains("not a known profile format") && !message.contains('\x1b'),
        "{message}"
    );
}

#[test]
fn zstd_data_that_is_cut_or_damaged_says_so() {
    let text: String = (0..100).map(|n| format!("main;f{n} 1000\n")).collect();
    let mut packed = zstd(text.as_bytes());
    assert!(warns(&open(&packed[..packed.len() - 20]), "cut off"));
    *packed.last_mut().unwrap() ^= 1;
    assert!(refusal(packed).contains("checksum"));
}

#[test]
fn the_rest_of_a_log_adds_nothing_to_folded_stacks() {
    let noise = "Downloaded crates: 12\nCompiling the app\n".repeat(40);
    let log =
        format!("{noise}{FOLDED}Post job cleanup.\nPATH=a;b\nProcess completed with exit code 1\n");
    assert_eq!(stacks(&open(each_line(&log, "2026-03-04T10:15:00Z ", ""))), stacks(&open(FOLDED)));
}
