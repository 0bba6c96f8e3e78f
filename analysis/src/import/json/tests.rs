use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::scanner::{AHEAD, Scanner};
use super::*;

/// The value and whether it was cut, or the line and column of the fault.
fn scan<T: DeserializeOwned>(text: &[u8], ahead: usize) -> Result<(T, bool), (u64, u64)> {
    let mut source = text;
    let mut scanner = Scanner::of_stream(&mut source, ahead);
    let value = scanner.look_ahead().and_then(|()| T::deserialize(&mut scanner));
    value.map(|value| (value, scanner.is_cut)).map_err(|_| scanner.line_and_column())
}

fn values() -> impl Strategy<Value = Value> {
    let text = || "[a\"\\\\/\n\u{1}é😀 ,\\]}]{0,20}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (any::<u64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        (any::<u32>(), 0..12).prop_map(|(digits, at)| (f64::from(digits) / 10f64.powi(at)).into()),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 200, ..Config::default() })]

    #[test]
    fn a_value_reads_back_wherever_the_window_ends(value in values(), ahead in 1..30usize) {
        let value = Value::from(vec![value]);
        for text in [format!("{value}"), format!("{value:#}")] {
            prop_assert_eq!(scan(text.as_bytes(), ahead), Ok((value.clone(), false)));
            let (values::Raw(raw), _) = scan(text.as_bytes(), ahead).unwrap();
            prop_assert_eq!(raw, text.as_bytes());
        }
    }
}

#[test]
fn a_cut_text_keeps_the_same_values_wherever_the_window_ends() {
    let members = r#"{"a":"x\"y","b":1.5},[10,20],null,{"list":[true,[3]],"c":{"d":-4}},"#;
    let text = format!("{{\"all\":[{}0]}}", members.repeat(5));
    for end in 1..text.len() {
        let text = &text.as_bytes()[..end];
        let expected = scan::<Value>(text, AHEAD);
        assert!(matches!(expected, Ok((_, true))), "{end}: {expected:?}");
        (40..50).for_each(|ahead| assert_eq!(scan(text, ahead), expected, "{end}, {ahead}"));
    }
}

#[test]
fn a_string_that_is_cut_past_the_window_is_empty() {
    let text = format!("{{\"a\":[1],\"b\":\"{}", "x".repeat(100));
    assert_eq!(scan(text.as_bytes(), 16), Ok((serde_json::json!({"a": [1], "b": ""}), true)));
}

#[test]
fn a_fault_has_its_place_and_is_not_taken_for_a_cut() {
    let text = format!("[{}\n{}{{\"a:1,\"b\":2}}]", "1,\n".repeat(50), "2,".repeat(50));
    for ahead in [7, AHEAD] {
        assert_eq!(scan::<Value>(text.as_bytes(), ahead), Err((52, 108)));
    }
}
