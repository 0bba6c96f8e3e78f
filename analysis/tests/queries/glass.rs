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

fn written(profile: &Profile) -> Vec<u8> {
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
