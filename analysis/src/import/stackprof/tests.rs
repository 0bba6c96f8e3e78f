use std::sync::Arc;

use crate::import::{self, OpenOptions};
use crate::model::Profile;
use crate::query::Query;
use crate::select::Selection;

const FRAMES: &str = r#""version":1.2,"mode":"cpu","interval":1000,"samples":4,"missed_samples":1,
    "frames":{"1099511627776":{"name":"größe","file":"a.rb","line":1,"total_samples":3,"samples":1,
    "edges":{"7":2},"lines":{"2":[1,1],"3":[2,0]}},
    "7":{"name":"String#*","file":"<cfunc>","line":null,"total_samples":2,"samples":2}}"#;
const RAW: &str = r#""raw":[2,1099511627776,7,2,1,1099511627776,1]"#;

/// Ruby's `Marshal.dump` of the same hash.
const MARSHAL: &[u8] = b"\x04\x08{\x0c:\x0cversionf\x081.2:\x09mode:\x08cpu:\x0dint\
    ervali\x02\xe8\x03:\x0csamplesi\x09:\x13missed_sampl\
    esi\x06:\x0bframes{\x07l+\x08\x00\x00\x00\x00\x00\x01{\x0c:\x09nameI\x22\x0c\
    gr\xc3\xb6\xc3\x9fe\x06:\x06ET:\x09fileI\x22\x09a.rb\x06;\x0dT:\x09lin\
    ei\x06:\x12total_samplesi\x08;\x09i\x06:\x0aedges{\x06i\
    \x0ci\x07:\x0alines{\x07i\x07[\x07i\x06i\x06i\x08[\x07i\x07i\x00i\x0c{\x0a;\x0c\
    I\x22\x0dString#*\x06;\x0dT;\x0eI\x22\x0c<cfunc>\x06;\x0dT;\x0f0\
    ;\x10i\x07;\x09i\x07:\x08raw[\x0ci\x07l+\x08\x00\x00\x00\x00\x00\x01i\x0ci\x07i\x06l+\
    \x08\x00\x00\x00\x00\x00\x01i\x06";

const TABLE: [&str; 3] = ["String#* 2 2", "größe 1 3", "[no Ruby frames] 1 1"];

fn open(bytes: impl AsRef<[u8]>) -> Profile {
    let profile = import::open(bytes.as_ref(), &mut OpenOptions::default()).unwrap();
    profile.validate().unwrap();
    profile
}

fn table(profile: Profile) -> Vec<String> {
    let selection = Selection::new(Arc::new(profile), &Query::default()).unwrap();
    let costs = selection.functions().entries();
    costs
        .map(|(id, cost)| format!("{} {} {}", selection.profile().name(id), cost.own, cost.total))
        .collect()
}

/// Each sample's lines, from its leaf.
fn lines(profile: &Profile) -> Vec<Vec<u32>> {
    let line = |location| profile.locations[location].place.line;
    profile
        .samples
        .stack
        .iter()
        .map(|&stack| profile.stacks.frames(stack).map(line).collect())
        .collect()
}

#[test]
fn marshal_json_stacks_and_edges_agree() {
    assert_eq!(open(MARSHAL), open(format!("{{{FRAMES},{RAW}}}")));
    assert_eq!(table(open(MARSHAL)), TABLE);
    assert_eq!(table(open(format!("{{{FRAMES}}}"))), TABLE);
    assert_eq!(open(MARSHAL).meta.lost, 1);
}

#[test]
fn lines_come_from_the_stacks_or_else_from_the_frames() {
    assert_eq!(lines(&open(MARSHAL)), [vec![0, 3], vec![2], vec![0]]);
    let stated = open(format!(r#"{{{FRAMES},{RAW},"raw_lines":[2,8,0,2,1,9,1]}}"#));
    assert_eq!(lines(&stated), [vec![0, 8], vec![9], vec![0]]);
}

#[test]
fn a_run_with_no_frames_keeps_its_samples_and_shifts_no_lines() {
    let raw =
        r#""raw":[0,1,2,1099511627776,7,2,1,1099511627776,1],"raw_lines":[0,1,2,8,0,2,1,9,1]"#;
    let profile = open(format!("{{{FRAMES},{raw}}}"));
    assert_eq!(lines(&profile), [vec![0], vec![0, 8], vec![9]]);
    assert_eq!(table(profile), TABLE);
}

#[test]
fn timestamps_give_each_sample_a_row() {
    let profile = open(format!(r#"{{{FRAMES},{RAW},"raw_timestamp_deltas":[1000,2000,500]}}"#));
    assert_eq!(profile.samples.time, [0, 1_000_000, 3_000_000, 3_500_000]);
}

#[test]
fn a_dump_cut_anywhere_opens_with_a_warning() {
    let position = |text: &[u8]| memchr::memmem::find(MARSHAL, text).unwrap();
    for length in position(b"frames")..MARSHAL.len() {
        let profile = open(&MARSHAL[..length]);
        assert!(profile.meta.warnings.iter().any(|warning| warning.text.contains("cut off")));
        if length > position(b"raw") + 3 {
            assert_eq!(table(profile), TABLE, "{length}");
        }
    }
}

#[test]
fn no_changed_byte_panics() {
    for (at, byte) in
        (0..MARSHAL.len()).flat_map(|at| [0, 4, 0x7f, 0xfc, b'@', b'['].map(|byte| (at, byte)))
    {
        let mut bytes = MARSHAL.to_vec();
        bytes[at] = byte;
        if let Ok(profile) = import::open(&*bytes, &mut OpenOptions::default()) {
            assert_eq!(profile.validate(), Ok(()), "{at} {byte}");
        }
    }
}
