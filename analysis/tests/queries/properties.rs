//! The engine against the plainest possible reading of each transform.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackglass_analysis::query::FunctionKey;

use super::*;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn transform() -> impl Strategy<Value = Transform> {
    let kinds: [fn(FunctionKey) -> Transform; 5] =
        [Transform::Focus, Transform::Hide, Transform::Collapse, Transform::Exclude, |_| {
            Transform::CollapseRecursion
        }];
    (0..kinds.len(), name()).prop_map(move |(kind, name)| kinds[kind](FunctionKey::named(name)))
}

fn name() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&NAMES[..])
}

/// An empty result is a dropped sample.
fn plainly<'s>(mut stack: Vec<&'s str>, transform: &Transform) -> Vec<&'s str> {
    let first = |key: &FunctionKey| stack.iter().position(|&name| name == key.name);
    match transform {
        Transform::Focus(key) => first(key).map_or(vec![], |at| stack[at..].into()),
        Transform::Collapse(key) => first(key).map_or(stack.clone(), |at| stack[..=at].into()),
        Transform::Exclude(key) => first(key).map_or(stack.clone(), |_| vec![]),
        Transform::Hide(key) => {
            let leaf = stack.last().copied();
            stack.retain(|&name| name != key.name);
            if stack.is_empty() { Vec::from_iter(leaf) } else { stack }
        }
        _ => {
            let mut path = vec![];
            for &name in &stack {
                if !path.contains(&name) {
                    path.push(name);
                }
            }
            path.extend(stack.last().filter(|&leaf| path.last() != Some(leaf)));
            path
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn stacks_transform_as_lists_would(
        samples in prop::collection::vec((prop::collection::vec(name(), 1..9), 1..9u32), 1..12),
        transforms in prop::collection::vec(transform(), 0..4),
    ) {
        let text: String = samples.iter().map(|(stack, cost)| format!("{} {cost}\n", stack.join(";"))).collect();
        let mut expected = BTreeMap::<&str, (u32, u32)>::new();
        for (stack, cost) in samples {
            let stack = transforms.iter().fold(stack, plainly);
            for name in NAMES.into_iter().filter(|name| stack.contains(name)) {
                let (own, total) = expected.entry(name).or_default();
                (*own, *total) = (*own + cost * u32::from(stack.last() == Some(&name)), *total + cost);
            }
        }
        let expected = Vec::from_iter(expected.iter().map(|(name, (own, total))| format!("{name} {own}/{total}")));
        prop_assert_eq!(functions(&transformed(&timed(&text).finish(), &transforms)), expected.join(", "));
    }

    #[test]
    fn no_call_graph_gives_a_share_over_the_whole(
        calls in prop::collection::vec((name(), name(), 0..500u32), 0..12),
        transforms in prop::collection::vec(transform(), 0..3),
    ) {
        let calls: String = calls.iter().map(|(caller, callee, cost)| format!(",{caller}>{callee} {cost}")).collect();
        let selection = transformed(&edges::graph(&format!("a 5, b 7, c 11, d 13, e 17{calls}")), &transforms);
        let (whole, tree) = (selection.whole() + 1e-6, selection.tree());
        prop_assert!(selection.functions().iter().all(|cost| cost.own <= cost.total + 1e-6 && cost.total <= whole));
        let drawn: f64 = tree.children(None).map(|root| tree.total[root]).sum();
        prop_assert!((drawn - selection.total()).abs() < 1e-6);
        if transforms.iter().all(|transform| !matches!(transform, Transform::Focus(_) | Transform::Exclude(_))) {
            prop_assert!((selection.total() - 53.0).abs() < 1e-6);
        }
    }
}
