//! Export, then import, keeps the total, every self cost and what else the format can hold.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackglass_analysis::export::{self, Format};
use stackglass_analysis::model::*;
use stackglass_analysis::query::{FunctionKey, Query, Transform};

use crate::samples::{ALL, CALLGRIND, FOLDED, PERF, TRACE};
use crate::{exported, open, open_named, select, stacks, stacks_in, warns};

const WITH_STACKS: [Format; 4] = [Format::Glass, Format::Folded, Format::Pprof, Format::Speedscope];

fn through(format: Format, profile: &Profile) -> Profile {
    open_named(format.extension(), exported(format, &select(profile, None)))
}

fn self_costs(profile: &Profile) -> BTreeMap<String, f64> {
    let mut costs = BTreeMap::new();
    for (function, cost) in select(profile, None).functions().entries().filter(|it| it.1.own != 0.0)
    {
        // Folded stacks join a last number to the name.
        *costs.entry(profile.name(function).replace(' ', "_")).or_default() += cost.own;
    }
    costs
}

#[test]
fn every_format_keeps_every_self_cost_of_every_other() {
    for profile in ALL.into_iter().chain([CALLGRIND]).map(open) {
        for format in WITH_STACKS.into_iter().chain([Format::Callgrind]) {
            assert_eq!(
                self_costs(&through(format, &profile)),
                self_costs(&profile),
                "{} as {format:?}",
                profile.meta.format
            );
        }
    }
}

#[test]
fn pprof_keeps_the_labels_of_samples_and_of_the_profile() {
    let mut profile = open("main;work 3\nmain;work 5\nmain;idle 7\n");
    profile.meta.labels.insert("service".into(), "shop".into());
    let [route, cart, size, bytes] =
        ["route", "/cart", "size", "bytes"].map(|it| profile.strings.push(it));
    profile.sample_labels = vec![
        SampleLabel { sample: 0, key: route, value: LabelValue::Text(cart) },
        SampleLabel { sample: 1, key: size, value: LabelValue::Number(64, bytes) },
    ];
    let sum =
        Profile::merge(vec![open("main;other 1\n"), through(Format::Pprof, &profile)]).unwrap();
    let back = through(Format::Pprof, &through(Format::Glass, &sum));
    let rows = back.samples.costs.columns[0].iter().enumerate().map(|(row, cost)| {
        let labels = back.labels_of_sample(row).iter().map(|label| match label.value {
            LabelValue::Text(text) => {
                format!(" {}={}", &back.strings[label.key], &back.strings[text])
            }
            LabelValue::Number(number, unit) => format!(" {number} {}", &back.strings[unit]),
        });
        format!("{cost}{}", labels.collect::<String>())
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        ["1", "3 service=shop route=/cart", "5 service=shop 64 bytes", "7 service=shop"]
    );
    assert_eq!(through(Format::Pprof, &profile).meta.labels, profile.meta.labels);
    assert!(back.meta.labels.is_empty());
}

#[test]
fn pprof_keeps_metrics_threads_and_libraries() {
    let (profile, copy) = (open(PERF), through(Format::Pprof, &open(PERF)));
    assert_eq!(copy.metrics, profile.metrics);
    assert_eq!(stacks_in(&copy, Some("page-faults")), stacks_in(&profile, Some("page-faults")));
    let labels = |profile: &Profile| {
        profile.threads.ids().map(|id| profile.thread_label(id)).collect::<Vec<_>>()
    };
    assert_eq!(labels(&copy), labels(&profile));
    assert_eq!(copy.functions[copy.leaf(copy.samples.stack[0])].kind, FunctionKind::Kernel);
}

#[test]
fn a_cut_pprof_file_keeps_its_numbers() {
    let packed = exported(Format::Pprof, &select(&open(FOLDED), None));
    let bytes =
        std::io::Read::bytes(std::io::BufReader::new(flate2::read::GzDecoder::new(&packed[..])));
    let bytes: Vec<u8> = bytes.map(Result::unwrap).collect();
    let profile = open(&bytes[..bytes.len() - 12]);
    assert_eq!(select(&profile, None).total(), 10.0);
    assert!(warns(&profile, "cut off"));
}

#[test]
fn speedscope_keeps_the_timeline() {
    let profile = open(TRACE);
    assert_eq!(through(Format::Speedscope, &profile).samples.time, profile.samples.time);
}

#[test]
fn an_export_is_of_what_the_query_keeps() {
    let query = Query {
        transforms: vec![Transform::Focus(FunctionKey::named("solve"))],
        ..Query::default()
    };
    let selection = select(&open(FOLDED), None).requery(&query).unwrap();
    for format in [Format::Folded, Format::Pprof, Format::Speedscope] {
        assert_eq!(
            stacks(&open(exported(format, &selection))),
            ["solve;solve 4", "solve;étape_2 3"]
        );
    }
}

#[test]
fn a_name_cannot_break_a_folded_line() {
    let profile = open(r#"[{"ph":"X","ts":0,"dur":1,"name":"<[u8; 4]>::f\nx 9"}]"#);
    let copy = through(Format::Folded, &profile);
    assert_eq!((copy.functions.len(), select(&copy, None).total()), (1, 1000.0));
}

/// Samples as a thread, a gap before it, a length and frames.
fn profiles() -> impl Strategy<Value = Profile> {
    let names =
        ["main", "a b", "f 2", "T<int, 3>::operator()(char)", "#<Class:X>#y", "\"q\\", "日本"];
    let frames = prop::collection::vec(prop::sample::select(names.to_vec()), 1..8);
    prop::collection::vec((1..4u32, 0..3u64, 1..1u64 << 40, frames), 1..20).prop_map(|samples| {
        let mut builder = ProfileBuilder::new("test");
        builder.metric("cpu", Unit::Nanoseconds);
        let mut now = 0;
        for (tid, gap, length, frames) in samples {
            let stack = frames.iter().fold(None, |caller, name| {
                let frame = builder.frame(name, FunctionKind::Code);
                Some(builder.stack(caller, frame))
            });
            let thread = builder.thread(1, tid, "", "");
            builder.sample(stack.unwrap(), thread, Some(now + gap), &[length as f64]);
            now += gap + length;
        }
        builder.finish()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_stacks_come_back(profile in profiles()) {
        for format in WITH_STACKS {
            prop_assert_eq!(stacks(&through(format, &profile)), stacks(&profile), "{:?}", format);
        }
    }
}

#[test]
fn a_format_without_negative_costs_refuses_them_or_leaves_their_metric_out() {
    let mut profile = open("main;grow 50\nmain;shrink 40\n");
    profile.metrics.push(Metric { name: "heap".into(), unit: Unit::Bytes });
    profile.samples.costs.columns.push(vec![50.0, -40.0]);
    for format in [Format::Folded, Format::Speedscope, Format::Callgrind] {
        let error = export::write(format, &select(&profile, Some("heap")), Vec::new()).unwrap_err();
        assert!(error.to_string().contains("negative costs"), "{error}");
    }
    assert_eq!(open(exported(Format::Callgrind, &select(&profile, None))).metrics.len(), 1);
}

#[test]
fn whole_number_formats_keep_the_total_or_refuse_it() {
    let fractions = open((0..100).map(|n| format!("main;f{n} 0.4\n")).collect::<String>());
    let huge = open(format!("main;a {0}\nmain;b {0}\n", u64::MAX));
    for format in [Format::Pprof, Format::Callgrind] {
        assert_eq!(select(&through(format, &fractions), None).total(), 40.0, "{format:?}");
        let error = export::write(format, &select(&huge, None), Vec::new()).unwrap_err();
        assert!(error.to_string().contains("too large"), "{error}");
    }
}

#[test]
fn a_folded_line_ends_in_one_number() {
    assert_eq!(
        stacks(&open("train;epoch 1 7\ntrain;epoch 2.5 3\n")),
        ["train;epoch_1 7", "train;epoch_2.5 3"]
    );
}

#[test]
fn a_line_that_only_calls_has_a_cost_line_in_callgrind() {
    let profile =
        open("# austin: 3\n# mode: cpu\nP1;T1;a.py:main:4;a.py:fill:9 2\n# duration: 2\n");
    let text = String::from_utf8(exported(Format::Callgrind, &select(&profile, None))).unwrap();
    assert!(text.contains(" main\n4 0 0\n"), "{text}");
}

#[test]
fn pprof_is_told_the_program() {
    let perf = "app 1 1.000000: 5 cycles:\n\t            1300 memcpy (/lib/libc.so.6)\n\t            1204 main (/opt/app)\n\n";
    let mut named = open(FOLDED);
    named.meta.command = vec!["./solver".into()];
    // A pprof file's title is its first mapping.
    let titles = [open(perf), named].map(|profile| through(Format::Pprof, &profile).meta.title);
    assert_eq!(titles, ["app", "solver"]);
}
