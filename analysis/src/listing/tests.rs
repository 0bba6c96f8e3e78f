use std::sync::Arc;

use super::highlight::Highlighter;
use super::*;
use crate::import::{self, OpenOptions};
use crate::model::*;

/// Stacks such as `main:3;f:7 10`, whose frames are lines of `app.c`.
fn sampled(stacks: &[&str], source: &str) -> Selection {
    let mut builder = ProfileBuilder::new("test");
    builder.metric("cost", Unit::Count);
    let (file, thread) = (builder.file("/src/app.c"), builder.thread(0, 0, "", ""));
    builder.files[file].text = Some(source.into()).filter(|text: &String| !text.is_empty());
    for (frames, cost) in stacks.iter().map(|stack| stack.split_once(' ').unwrap()) {
        let stack = frames.split(';').fold(None, |caller, frame| {
            let (name, line) = frame.split_once(':').unwrap();
            let function = Function { file: Some(file), ..Function::named(builder.string(name)) };
            let place = Place { file: Some(file), line: line.parse().unwrap(), address: 0 };
            let location = Location { place, ..Location::of(builder.function(function)) };
            let location = builder.location(location);
            Some(builder.stack(caller, location))
        });
        builder.sample(stack.unwrap(), thread, None, &[cost.parse().unwrap()]);
    }
    select(builder.finish())
}

fn callgrind(text: &str) -> Profile {
    import::open(text.as_bytes(), &mut OpenOptions::default()).unwrap()
}

fn select(profile: Profile) -> Selection {
    Selection::new(Arc::new(profile), &Query::default()).unwrap()
}

fn id(selection: &Selection, name: &str) -> FunctionId {
    FunctionKey::named(name).find(selection.profile()).unwrap()
}

fn list(selection: &Selection, name: &str, options: &Options) -> Listing {
    Listing::new(selection, id(selection, name), options)
}

/// The listing's text from its first row on, with runs of spaces as one.
fn rows(listing: &Listing) -> Vec<String> {
    let text = listing.to_string();
    text.lines().skip(4).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_recursive_line_counts_each_sample_once() {
    let selection = sampled(&["main:1;f:2;f:2;f:2;g:9 5", "main:1;f:2;f:3 7", "main:1;f:2 1"], "");
    let listing = list(&selection, "f", &Options::default());
    assert_eq!(rows(&listing), ["1 13 2", "12 → f", "5 → g", "7 7 3"]);
    assert_eq!((listing.files[0].text, listing.hottest().unwrap().1.number), (Text::Missing, 2));
    let whole = list(&selection, "f", &Options { whole_file: true, ..Options::default() });
    assert_eq!(
        whole.files[0].lines().map(|line| line.cost.total).collect::<Vec<_>>(),
        [13.0, 13.0, 7.0, 5.0]
    );
}

#[test]
fn negative_costs_do_not_shrink_what_a_column_s_shares_are_of() {
    let mut profile = Profile::clone(sampled(&["f:1 1", "g:2 1"], "").profile());
    profile.metrics.push(Metric { name: "heap".into(), unit: Unit::Bytes });
    profile.samples.costs.columns.push(vec![50.0, -40.0]);
    assert_eq!(list(&select(profile), "f", &Options::default()).columns[1].whole, 90.0);
}

#[test]
fn cold_stretches_fold_and_open() {
    let selection = sampled(&["f:20 1"], &"x();\n".repeat(60));
    let folds = |options| -> Vec<_> {
        let rows = list(&selection, "f", &options).files.remove(0).rows.into_iter();
        rows.filter_map(|row| {
            if let ListingRow::Fold { first, last, .. } = row { Some((first, last)) } else { None }
        })
        .collect()
    };
    assert_eq!(folds(Options::default()), [(1, 16), (24, 60)]);
    assert_eq!(
        folds(Options { unfolded: vec![("/src/app.c".into(), 24, 40)], ..Options::default() }),
        [(1, 16), (41, 60)]
    );
}

#[test]
fn a_cost_on_a_comment_or_past_the_end_shows_that_the_source_changed() {
    let state = |stack| {
        list(&sampled(&[stack], "a();\n/* one\ntwo */\nb();\n"), "f", &Options::default()).files[0]
            .text
    };
    assert_eq!(
        ["f:4 1", "f:3 1", "f:90 1"].map(state),
        [Text::Present, Text::Changed, Text::Changed]
    );
}

#[test]
fn calls_and_jumps_stand_under_their_line() {
    let selection = select(callgrind(
        "events: Ir Bcm Bim\nfl=a.c\nfn=f\n3 10 2\njcnd=1/4 9\n3\n4 5\ncfn=g\ncalls=2 1\n4 100\nfn=g\n20 100 0 1\n",
    ));
    assert_eq!(
        rows(&list(&selection, "f", &Options::default())),
        ["2 10 10 3", "↳ jumps to line 9: 1 of 4 times (25.0%)", "5 105 4", "100 → g (2 calls)"]
    );
}

#[test]
fn a_line_whose_calls_come_back_has_a_lower_bound() {
    let selection = select(callgrind(
        "events: Ir\nfl=a.c\nfn=main\n1 0\ncfn=f\ncalls=1 1\n1 30\nfn=f\n2 30\ncfn=f\ncalls=9 1\n2 135\n",
    ));
    assert_eq!(
        rows(&list(&selection, "f", &Options::default())),
        ["30 ≥ 30 2", "→ f (9 calls, recursive)"]
    );
}

#[test]
fn instructions_have_costs_lines_and_arrows() {
    let mut profile = callgrind(
        "positions: instr line\nevents: Ir\nob=app\nfl=a.c\nfn=f\n0x10 1 1\n0x12 2 5\n0x14 2 5\njcnd=4/5 0x12 2\n0x14 2\n0x16 3 1\n",
    );
    let options = Options { assembly: true, ..Options::default() };
    assert!(!list(&select(profile.clone()), "f", &options).assembly.unwrap().has_code);

    let block =
        |bytes: &[u8]| vec![CodeBlock { address: 0x10, bytes: bytes.into(), lines: Vec::new() }];
    profile.libraries[LibraryId::at(0)].code = block(b"\x31\xc0\xff\xcf\x75\xfc\xc3");
    let listing = list(&select(profile.clone()), "f", &options);
    let expected = [
        "1 1 10 xor eax, eax a.c:1",
        "5 5 12 dec edi a.c:2",
        "5 5 14 jne 0x12 a.c:2",
        "↳ jumps to 0x12: 4 of 5 times (80.0%)",
        "1 1 16 ret a.c:3",
    ];
    assert!(rows(&listing).ends_with(&expected.map(String::from)), "{listing}");
    let assembly = listing.assembly.unwrap();
    assert_eq!(
        (assembly.arrows, assembly.other_build),
        (vec![Arrow { from: 2, to: 1, lane: 0 }], false)
    );

    let mut on_arm = profile.clone();
    on_arm.libraries[LibraryId::at(0)].architecture = Architecture(183);
    let assembly = list(&select(on_arm), "f", &options).assembly.unwrap();
    assert!(!assembly.has_code && assembly.instructions.iter().all(|it| it.mnemonic.is_empty()));

    profile.libraries[LibraryId::at(0)].code = block(b"\x48\xc7\xc0\x01\x00\x00\x00");
    assert!(list(&select(profile), "f", &options).assembly.unwrap().other_build);
}

#[test]
fn a_comparison_follows_lines_through_an_edit() {
    let before = sampled(&["f:2 50", "f:3 7"], "f() {\nslow();\nkeep();\n}\n");
    let after = sampled(&["f:3 2", "f:4 7"], "// Faster.\nf() {\nfast();\nkeep();\n}\n");
    let comparison = Comparison::new(&before, &after, false).unwrap();
    let listing = Listing::compared(&comparison, id(&after, "f"), &Options::default());
    assert_eq!(
        rows(&listing),
        ["1 // Faster.", "2 f() {", "50 - slow();", "2 2 3 fast();", "7 7 7 4 keep();", "5 }"]
    );
    assert_eq!(listing.change.unwrap().difference(), -48.0);
}

#[test]
fn highlighting_knows_each_language_s_quotes() {
    let styled = |path, line| -> Vec<_> {
        let pieces = Highlighter::new(path)
            .line(line)
            .into_iter()
            .filter(|(style, _)| *style != Style::Plain);
        pieces.map(|(style, piece)| format!("{style:?} {piece}")).collect()
    };
    assert_eq!(
        styled("a.rs", r#"fn f<'a>() { g("\"//", '"', 0..1.5) } // é"#),
        [
            "Keyword fn",
            "Function g",
            r#"String "\"//""#,
            r#"String '"'"#,
            "Number 0",
            "Number 1.5",
            "Comment // é"
        ]
    );
    assert_eq!(
        styled("a.rb", "5.times { 'a # b' } # c"),
        ["Number 5", "String 'a # b'", "Comment # c"]
    );
}
