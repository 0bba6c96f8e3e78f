use std::process::Stdio;

use serde_json::json;

use super::*;

fn callgrind(source: &str) -> String {
    format!("events: Ir\nfl={source}\nfn=main\n1 10\ncfn=work\ncalls=4 2\n1 90\nfn=work\n2 90\n")
}

#[test]
fn the_table_has_self_and_total_and_no_colour_in_a_pipe() {
    let table = Folder::with(&[("p", STACKS)]).text("report p --top 2");
    let expected = "Self         Total         Function\n 600  60.0%    600  60.0%  lex\n 200  20.0%    200  20.0%  render(int)\n… and 3 more rows\n";
    assert!(table.contains("1,000 samples") && table.ends_with(expected), "{table}");
}

#[test]
fn json_has_the_promised_keys() {
    let report = Folder::with(&[("p", &callgrind("/src/a.c"))]).json("report p");
    let expected = json!({
        "metric": "Ir", "unit": "count", "total": 100, "whole": 100, "samples": null, "lost": 0,
        "lines": [{"file": "/src/a.c", "line": 2, "self": 90}, {"file": "/src/a.c", "line": 1, "self": 10}],
        "functions": [
            {"name": "work", "library": null, "file": "/src/a.c", "self": 90, "total": 90, "calls": 4},
            {"name": "main", "library": null, "file": "/src/a.c", "self": 10, "total": 100},
        ],
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&report[key], value, "{key}"));
}

#[test]
fn the_flags_narrow_the_query_and_files_add_up() {
    let folder = Folder::with(&[("p", STACKS)]);
    assert_eq!(folder.json("report p --focus parse")["total"], 700);
    assert_eq!(folder.json("report p --exclude lex")["total"], 400);
    assert_eq!(folder.json("report p --hide lex")["functions"][0]["name"], "parse");
    assert_eq!(folder.json("report p p")["total"], 2000);
}

#[test]
fn one_function_shows_its_neighbours_and_its_source() {
    let folder = Folder::with(&[
        ("p", &callgrind("/built/elsewhere/a.c")),
        ("src/a.c", "int main() { work(); }\nvoid work() { toil(); }\n"),
    ]);
    let text = folder.text("report p --function work --source-dir src");
    assert!(text.contains("Called by") && text.contains("toil();"), "{text}");
    assert_eq!(folder.json("report p --function work")["function"]["callers"][0]["calls"], 4);
}

#[test]
fn a_strangers_profile_reaches_no_file_outside_the_working_folder_nor_a_hidden_one() {
    let outside = Folder::with(&[("key", "secret\nsecret\n")]);
    let key = outside.path().join("key");
    for (named, is_embedded) in
        [(key.to_str().unwrap(), false), (".env", false), ("link", false), ("a.c", true)]
    {
        let folder = Folder::with(&[
            ("p", &callgrind(named)),
            (".env", "secret\nsecret\n"),
            ("a.c", "int main;\nvoid work(void) { secret(); }\n"),
        ]);
        std::os::unix::fs::symlink(&key, folder.path().join("link")).unwrap();
        let said = folder.run("export p --format glass -o p.glass").stderr;
        assert_eq!(
            String::from_utf8_lossy(&said).contains("Source text of"),
            is_embedded,
            "{named}"
        );
        std::fs::remove_file(folder.path().join("a.c")).unwrap();
        assert_eq!(
            folder.text("report p.glass --function work").contains("secret"),
            is_embedded,
            "{named}"
        );
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = Folder::with(&[("p", "main;\u{1b}[2Jevil\u{7} 5\nmain;good 5\n")]);
    let output = folder.command("report p").env("CLICOLOR_FORCE", "1").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("\u{fffd}[2Jevil\u{fffd}"));
}

#[test]
fn the_tree_is_printed_in_both_directions() {
    let folder = Folder::with(&[("p", STACKS)]);
    let names = |args| {
        let text = folder.text(args);
        let (head, rows) = text.split_once("Function, ").unwrap();
        let column = head.rsplit('\n').next().unwrap().len();
        rows.lines().skip(1).map(|row| &row[column..]).collect::<Vec<_>>().join("|")
    };
    assert_eq!(names("report p --tree --min-cost 15"), "main|  parse|    lex|  render(int)");
    assert_eq!(names("report p --bottom-up --min-cost 50"), "lex|  parse|    main");
    let third = &folder.json("report p --tree")["tree"][2];
    assert_eq!(
        (&third["depth"], &third["name"], &third["total"]),
        (&2.into(), &"lex".into(), &600.into())
    );
}

#[test]
fn the_ending_of_the_output_chooses_the_format() {
    let folder = Folder::with(&[("p", STACKS)]);
    for (name, format) in [
        ("x.PDF", "pdf"),
        ("x.svg", "svg"),
        ("flame.svg", "flamegraph"),
        ("a.b.pb.gz", "pprof"),
        ("callgrind.out.1", "callgrind"),
    ] {
        folder.text(&format!("export p -o {name}"));
        let expected = folder.run(&format!("export p --format {format} -o -")).stdout;
        assert!(std::fs::read(folder.path().join(name)).unwrap() == expected, "{name}");
    }
    assert!(folder.error("export p -o x.png").contains("give --format"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let many: String = (0..20_000).map(|n| format!("main;f{n} 1\n")).collect();
    let folder = Folder::with(&[("p", &many)]);
    let formats = stackglass_analysis::Format::ALL.iter();
    let exports = formats.map(|format| format!("export p --format {} -o -", format.name()));
    let others = ["report p", "report p --json", "report p --tree", "diff p p --markdown"];
    for args in exports.chain(others.map(String::from)) {
        let mut child =
            folder.command(&args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{args}");
    }
}

#[test]
fn every_command_has_an_example_a_manual_page_and_completions() {
    let folder = Folder::with(&[]);
    folder.text("man pages");
    let (help, completions) = (folder.text("--help"), folder.text("completions bash"));
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let commands: Vec<_> = names.filter(|&name| name != "help").collect();
    assert!(commands.len() >= 8, "{commands:?}");
    for command in commands {
        assert!(folder.text(&format!("{command} --help")).contains("Example"), "{command}");
        assert!(folder.path().join(format!("pages/stackglass-{command}.1")).exists(), "{command}");
        assert!(completions.contains(command));
    }
}

#[test]
fn json_keeps_a_name_s_control_characters_and_escapes_them() {
    let name = "a\u{7f}\u{9b}2Jé";
    let folder = Folder::with(&[("p", &format!("main;{name} 5\n"))]);
    assert!(!folder.text("report p --json").trim_end().contains(char::is_control));
    assert_eq!(folder.json("report p")["functions"][0]["name"], name);
}

#[test]
fn rows_are_sorted_by_self_or_by_total() {
    let folder = Folder::with(&[("run", "main;load 30\nmain;sort 50\nmain 1\n")]);
    let first =
        |flags: &str| folder.json(&format!("report run{flags}"))["functions"][0]["name"].clone();
    assert_eq!([first(""), first(" --sort total")], ["sort", "main"]);
}
