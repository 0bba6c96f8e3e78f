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
