//! The picture formats, read by Graphviz and Poppler. The page's tests read the SVG in Chromium.

use std::io::Write;
use std::process::{Command, Stdio};

use stackglass_analysis::export::{Format, write};
use stackglass_analysis::import::{OpenOptions, open};
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;

const NAMES: [&str; 9] = [
    "<img src=x onerror=alert(1)>",
    r#"a"] [label="b"#,
    r"back\slash\N\l\",
    "&lt&amp",
    "Tj) (unbalanced",
    "größe_µ",
    "计算_データ",
    "вычислить_계산",
    "حساب",
];

fn exported(format: Format, file: &str) -> Vec<u8> {
    let profile = open(file.as_bytes(), &mut OpenOptions::default()).unwrap();
    let selection = Selection::new(profile.into(), &Query::default()).unwrap();
    let mut bytes = Vec::new();
    write(format, &selection, &mut bytes).unwrap();
    bytes
}

fn odd_names() -> String {
    NAMES.map(|name| format!("main;{name} 100\n")).concat()
}

/// What a reader prints of `input`. It must have no complaint.
fn read(command: &[&str], input: &[u8]) -> String {
    let mut reader = Command::new(command[0]);
    reader.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut reader = reader.spawn().expect("graphviz and poppler-utils are installed");
    reader.stdin.take().unwrap().write_all(input).unwrap();
    let output = reader.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !said.contains("rror"), "{said}");
    String::from_utf8_lossy(&output.stdout).into()
}

#[test]
fn graphviz_draws_every_name_as_it_is() {
    let drawn = read(&["dot", "-Tjson"], &exported(Format::Dot, &odd_names()));
    let drawn: serde_json::Value = serde_json::from_str(&drawn).unwrap();
    let nodes = drawn["objects"].as_array().unwrap();
    let first_line = |node: &serde_json::Value| {
        node["_ldraw_"].as_array()?.iter().find_map(|step| Some(step["text"].as_str()?.to_owned()))
    };
    assert_eq!(nodes.iter().filter_map(first_line).skip(1).collect::<Vec<_>>(), NAMES);
    assert_eq!(drawn["edges"].as_array().unwrap().len(), NAMES.len());
}

#[test]
fn a_pdf_has_every_name_and_figure_as_text() {
    let text = read(&["pdftotext", "-raw", "-", "-"], &exported(Format::Pdf, &odd_names()));
    // Poppler turns right-to-left text round for display.
    for name in &NAMES[..8] {
        assert!(text.contains(name), "no {name} in {text}");
    }
    assert!(text.contains("total 900 · self 0") && text.contains('ح'), "{text}");
}

#[test]
fn a_pdf_embeds_the_fonts_of_latin_greek_and_cyrillic_names() {
    let pdf = exported(Format::Pdf, "main;größe 50\nmain;λάμδα 30\nmain;вычислить 20\n");
    let fonts = read(&["pdffonts", "-"], &pdf);
    let is_embedded = |line: &str| line.split_whitespace().nth_back(4) == Some("yes");
    assert!(fonts.lines().count() > 2 && fonts.lines().skip(2).all(is_embedded), "{fonts}");
}

#[test]
fn names_are_no_markup_in_svg() {
    for format in [Format::Svg, Format::Flamegraph] {
        let svg =
            String::from_utf8(exported(format, &(odd_names() + "a\u{1}\u{ffff}b 500\n"))).unwrap();
        assert!(
            svg.contains("&lt;img src=x onerror=alert(1)&gt;") && svg.contains("&amp;lt&amp;amp")
        );
        assert!(!svg.contains("<img") && !svg.contains(['\u{1}', '\u{ffff}']));
    }
}

#[test]
fn flames_are_as_wide_as_they_cost_and_the_heaviest_is_on_the_left() {
    let svg =
        String::from_utf8(exported(Format::Flamegraph, "main;a 25\nmain;b 50\nmain 25\n")).unwrap();
    let flame = |name: &str| {
        let (_, rest) = svg.split_once(&format!("<title>{name}\n")).unwrap();
        let mut values = rest.split('"').skip(1).step_by(2);
        [(); 3].map(|()| values.next().unwrap().parse::<f64>().unwrap())
    };
    // As x, y and width. Each leaves a pixel free on its right.
    assert_eq!(flame("main"), [16.0, 0.0, 1367.0]);
    assert_eq!(flame("b"), [16.0, 18.0, 683.0]);
    assert_eq!(flame("a"), [700.0, 18.0, 341.0]);
}

#[test]
fn the_deepest_stack_and_the_longest_name_make_pictures_of_a_usable_size() {
    let frames: Vec<_> = (0..99_000).map(|frame| format!("f{frame}")).collect();
    let file = format!("{};{} 7\n", frames.join(";"), "&\\".repeat(50_000));
    let flames = String::from_utf8(exported(Format::Flamegraph, &file)).unwrap();
    assert!(flames.contains("Stacks are cut after 1,000 frames.") && flames.len() < 1 << 20);
    assert!(read(&["dot", "-Tplain"], &exported(Format::Dot, &file)).contains("self ≈7"));
    assert!(read(&["pdfinfo", "-"], &exported(Format::Pdf, &file)).contains("Call graph"));
}
