use stackglass_analysis::glass::{self, GlassError};

use super::*;

/// Something in every table. The golden files hold these two profiles, so they must not change.
fn with_stacks() -> Profile {
    let mut builder = events::server();
    events::add_calls(&mut builder, 2, &[("write", "/a", 10), ("openat", "/b", -2)]);
    builder.meta.title = "größe".into();
    builder.meta.command = vec!["app".into(), "--fast".into()];
    (builder.meta.started, builder.meta.duration, builder.meta.interval) =
        (Some(1 << 60), 80 * MS, MS);
    (builder.meta.lost, builder.meta.cut_stacks, builder.meta.project) = (3, 2, "/home/app".into());
    builder.meta.has_gaps = true;
    builder.warn("Something.", "Do this.");
    let file = builder.file("/home/app/app.c");
    (builder.files[file].text, builder.files[file].changed) = (Some("int main;\n".into()), true);
    let library = builder.library("/home/app/plugin.so", &[0xab, 0xcd]);
    let lines = vec![Place { file: Some(file), line: 1, address: 0x1000 }];
    builder.libraries[library].code.push(CodeBlock {
        address: 0x1000,
        bytes: vec![0x90, 0xc3],
        lines,
    });
    use FunctionKind::*;
    for kind in [Unnamed, Runtime, Kernel, Gc, Runnable] {
        builder.frame(&format!("{kind:?}"), kind);
    }
    builder.metric("heap", Unit::Bytes);
    builder.single_call(FunctionId::at(0), 0, 1.5e6, Some((ThreadId::at(0), 7)));
    builder.finish()
}

fn with_edges() -> Profile {
    let mut profile = edges::graph("main 1.5, f 20, main>f 20, f>>f 7");
    let (edges, function, thread) =
        (profile.edges.as_mut().unwrap(), FunctionId::at(1), ThreadId::at(0));
    let at = |address| Place { file: None, line: 3, address };
    edges.jumps.push(Jump {
        function,
        thread,
        from: at(0x1010),
        to: at(0x1000),
        taken: 4,
        executed: Some(5),
    });
    edges.stated.push((function, thread));
    edges.stated_costs.push(&[20.0]);
    profile
}

pub fn written(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    glass::write(profile, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_profile_reads_back_whole() {
    for profile in [with_stacks(), with_edges()] {
        assert_eq!(glass::read(&written(&profile)[..]).unwrap(), profile);
    }
}

#[test]
fn the_architecture_the_host_the_labels_and_the_kinds_of_warnings_read_back() {
    let mut profile = with_stacks();
    profile.libraries.last_mut().unwrap().architecture = Architecture(183);
    profile.meta.host = "build-7".into();
    profile.meta.warnings.push(WarningKind::Paused.warning("It was paused.", ""));
    profile.meta.labels.insert("commit".into(), "abc".into());
    let (key, text) = (profile.strings.push("size"), profile.strings.push("bytes"));
    for (sample, value) in [(0, LabelValue::Text(text)), (2, LabelValue::Number(-5, text))] {
        profile.sample_labels.push(SampleLabel { sample, key, value });
    }
    assert_eq!(glass::read(&written(&profile)[..]).unwrap(), profile);
}

#[test]
fn version_1_files_open_whole() {
    assert_eq!(
        glass::read(&include_bytes!("../golden/v1-stacks.glass")[..]).unwrap(),
        with_stacks()
    );
    assert_eq!(glass::read(&include_bytes!("../golden/v1-edges.glass")[..]).unwrap(), with_edges());
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let bytes = written(&with_stacks());
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        for bad in [&bytes[..at], &changed] {
            assert!(
                glass::read(bad).is_err() && glass::check(bad, u64::MAX).is_err(),
                "at byte {at}"
            );
        }
    }
    assert!(matches!(glass::read(&bytes[..100]), Err(GlassError::Truncated(100))));
}

#[test]
fn a_newer_version_asks_for_an_upgrade_and_a_newer_section_is_skipped() {
    let mut bytes = written(&with_edges());
    let mut section = [&b"new."[..], &1u64.to_le_bytes(), &0u64.to_le_bytes(), &[7]].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&section);
    section.extend(checksum.sum().to_le_bytes());
    bytes.splice(12..12, section);
    assert_eq!(glass::read(&bytes[..]).unwrap(), with_edges());
    bytes[8] = 2;
    assert!(glass::read(&bytes[..]).unwrap_err().to_string().contains("upgrade stackglass"));
}

#[test]
fn the_summary_needs_no_tables_and_the_limit_holds() {
    let bytes = written(&with_edges());
    assert_eq!(
        glass::check(&bytes[..], u64::MAX).unwrap().top,
        [("f".into(), 20.0), ("main".into(), 1.5)]
    );
    assert!(matches!(glass::check(&bytes[..], 50), Err(GlassError::TooLarge(50))));
}

/// `file` with the content of the section `tag` changed, and its lengths and checksum corrected.
fn with_section(file: &[u8], tag: &[u8; 4], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    use std::io::{Read, Write};
    let end_of = |at: usize| {
        at + 24 + u64::from_le_bytes(file[at + 4..at + 12].try_into().unwrap()) as usize
    };
    let mut starts = std::iter::successors(Some(12), |&at| Some(end_of(at)));
    let start = starts.find(|&at| file[at..].starts_with(tag)).unwrap();
    let mut plain = Vec::new();
    flate2::read::DeflateDecoder::new(&file[start + 20..]).read_to_end(&mut plain).unwrap();
    change(&mut plain);
    let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&plain).unwrap();
    let packed = packer.finish().unwrap();
    let lengths = [packed.len(), plain.len()].map(|length| (length as u64).to_le_bytes());
    let section = [tag, lengths.as_flattened(), &packed].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&section);
    [&file[..start], &section, &checksum.sum().to_le_bytes(), &file[end_of(start)..]].concat()
}

#[test]
fn a_table_past_its_limit_is_refused_by_its_length_alone() {
    let file = written(&with_edges());
    let many = postcard::to_stdvec(&120_000_000u64).unwrap();
    for (tag, content, limit) in [
        (b"strs", &many, "20,000,000 names and paths"),
        (b"thrd", &many, "5,000,000 threads"),
        (b"stks", &vec![0; 100_000], "65,536 bytes for its stacks"),
    ] {
        let bytes = with_section(&file, tag, |plain| plain.clone_from(content));
        let checked = glass::check(&bytes[..], u64::MAX).unwrap_err();
        for error in [glass::read(&bytes[..]).unwrap_err(), checked] {
            assert!(error.to_string().contains(&format!("the limit of {limit}")), "{error}");
        }
    }
}

#[test]
fn a_mode_or_kind_from_a_later_version_asks_for_an_upgrade() {
    let mut profile = with_edges();
    (profile.meta.title, profile.meta.command, profile.meta.format) = Default::default();
    let file = written(&profile);
    let mode = with_section(&file, b"meta", |plain| plain[3] = 99);
    let kind = with_section(&file, b"func", |plain| *plain.last_mut().unwrap() = 99);
    for (bytes, noun) in [(mode, "mode"), (kind, "kind of function")] {
        let expected = format!("a {noun} that this version does not know: upgrade stackglass");
        assert!(glass::read(&bytes[..]).unwrap_err().to_string().ends_with(&expected));
    }
}
