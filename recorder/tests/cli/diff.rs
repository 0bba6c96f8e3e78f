use super::*;

fn runs() -> Folder {
    Folder::with(&[
        ("old", "main;sort 3000\nmain;load 1000\n"),
        ("new", "main;select 500\nmain;load 1030\n"),
        ("again", "main;sort 3050\nmain;load 1030\n"),
        ("counted", "events: Ir\nfn=main\n1 10\n"),
    ])
}

#[test]
fn changes_are_sorted_into_faster_slower_and_noise() {
    let text = runs().text("diff old new");
    assert!(text.contains("4,000 → 1,530 samples, 61.8% less"), "{text}");
    let order =
        ["Faster", "sort (gone)", "Slower", "select (new)", "Within sampling noise", "load"];
    assert!(order.map(|word| text.find(word).expect(word)).is_sorted(), "{text}");
    let first = &runs().json("diff old new")["functions"][0];
    assert_eq!((&first["name"], &first["self"]["change"]), (&"sort".into(), &(-3000).into()));
}

#[test]
fn fail_above_fails_on_growth_and_not_on_noise() {
    let folder = runs();
    assert!(folder.error("diff new old --fail-above 5").contains("grew by more than 5%"));
    for passing in [
        "diff old new --fail-above 5",
        "diff new old --fail-above 200%",
        "diff old again --fail-above 0",
    ] {
        folder.text(passing);
    }
}

#[test]
fn different_metrics_compare_only_as_shares() {
    assert!(runs().error("diff old counted").contains("compare them as shares"));
    assert_eq!(runs().json("diff old counted --shares")["total"]["before"], 10);
}

/// Five runs a side, of which those after are a tenth slower in a function with this name.
fn several(name: &str) -> Folder {
    let folder = Folder::with(&[]);
    for (run, cost) in [990, 1000, 1010, 995, 1005].into_iter().enumerate() {
        for (side, cost) in [("a", cost), ("b", cost + 150)] {
            let stacks = format!("main;load 500\nmain;{name} {cost}\n");
            std::fs::write(folder.path().join(format!("{side}{run}")), stacks).unwrap();
        }
    }
    folder
}

const FIVE_A_SIDE: &str = "diff --before a0 a1 a2 a3 a4 --after b0 b1 b2 b3 b4";

#[test]
fn several_runs_give_a_verdict_that_agrees_with_the_status() {
    let folder = several("parse");
    let output = folder.run(&format!("{FIVE_A_SIDE} --fail-above 5 --json"));
    let diff: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &diff["verdict"]), (Some(1), &"slower".into()));
    assert_eq!(diff["runs"], serde_json::json!({"before": 5, "after": 5}));
    assert_eq!((&diff["total"]["before"], &diff["total"]["after"]), (&1500.into(), &1650.into()));
    assert_eq!(folder.json(&format!("{FIVE_A_SIDE} --fail-above 15"))["verdict"], "same");
    assert_eq!(folder.json("diff --before b0 b1 b2 --after a0 a1")["verdict"], "faster");
    assert!(folder.error("diff --before a0 a1").contains("--after"));
    assert!(folder.run("diff --before a0 none --after b0 --json").stdout.is_empty());
}

#[test]
fn names_stay_text_in_markdown() {
    let text = several("@all|`x`\\|<b>").text(&format!("{FIVE_A_SIDE} --markdown --fail-above 20"));
    assert!(text.starts_with("### About the same\n"), "{text}");
    assert!(text.contains("(**+10.0%**), within the limit of 20%"), "{text}");
    assert!(text.contains("\n| `` @all\\|`x`\\ \\|<b> `` | 1,000 | 1,150 | +150 |\n"), "{text}");
    assert!(!text.contains("load"), "{text}");
}
