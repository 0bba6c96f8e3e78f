use super::*;

#[test]
fn a_missing_foreign_or_cut_file_is_named_with_its_cause() {
    let folder = Folder::with(&[("p", STACKS), ("letter", "Dear reader,\nthis is no profile.\n")]);
    assert!(folder.error("report gone").contains("gone: No such file"));
    assert!(folder.error("report letter").starts_with("stackglass: letter: "));
    folder.text("export p --format glass -o p.glass");
    let whole = std::fs::read(folder.path().join("p.glass")).unwrap();
    std::fs::write(folder.path().join("cut.glass"), &whole[..whole.len() / 2]).unwrap();
    assert!(folder.error("report cut.glass").contains("cut off"));
}

#[test]
fn an_unclear_name_lists_the_candidates() {
    let folder = Folder::with(&[("p", STACKS)]);
    let ambiguous = folder.error("report p --function render");
    assert!(ambiguous.contains("render(int)") && ambiguous.contains("render(char)"), "{ambiguous}");
    assert!(folder.error("report p --focus prase").contains("Did you mean:\n  parse"));
    assert!(folder.error("report p --metric cpu").contains("it has samples"));
    assert!(folder.error("report p --range 1.5s..2s").contains("no timestamps"));
}

#[test]
fn an_error_says_what_to_do_next() {
    let calls = "events: Ir\nfn=f\n1 5\n";
    let folder = Folder::with(&[("p", STACKS), ("calls", calls)]);
    for (args, advice) in [
        ("report gone", "check its path"),
        ("report .", "name the profiles in it"),
        ("report p --thread 9", "--by thread"),
        ("diff p p --span x", "--by span"),
        ("report p --range 1s..", "leave out --range"),
        ("report p --binary p", "give the executable"),
        ("diff p p --fail-above x", "such as 5"),
        ("export calls --focus f --format glass -o out", "leave out the other filters"),
    ] {
        let error = folder.error(args);
        assert!(error.contains(advice), "{args}: {error}");
    }
    assert!(folder.text("report calls --focus f --by thread").contains("Leave out the filters"));
}

#[test]
fn perf_data_with_an_impossible_time_is_refused() {
    // As from a pipe: one event whose samples have only a time, and two of those.
    let event = [64 | 72 << 48, 1 | 64 << 32, 0, 1000, 4, 0, 0, 0, 0];
    let words = [&[16][..], &event, &[9 | 16 << 48, 1, 9 | 16 << 48, u64::MAX]].concat();
    let bytes = b"PERFILE2".iter().copied().chain(words.into_iter().flat_map(u64::to_le_bytes));
    let folder = Folder::with(&[]);
    std::fs::write(folder.path().join("perf.data"), Vec::from_iter(bytes)).unwrap();
    assert!(folder.error("export perf.data --format glass -o out").contains("a century"));
}

#[test]
fn a_failed_export_leaves_the_earlier_file() {
    let folder = Folder::with(&[("p", STACKS), ("out", "earlier")]);
    folder.error("export p --format folded --focus nothing -o out");
    assert_eq!(std::fs::read_to_string(folder.path().join("out")).unwrap(), "earlier");
    assert!(
        folder
            .error("export p --format folded -o nowhere/out")
            .contains("cannot write nowhere/out")
    );
    assert!(folder.error("export p --format folded -o /dev/full").contains("No space left"));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}
