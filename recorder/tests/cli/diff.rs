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
