//! What is said of a profile is true.

use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::view::diff::{Comparison, Incomparable};
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::view::warnings::{failure, no_io_calls};
use stackglass_analysis::{glass, words};

use super::*;

fn of_format(format: &str, text: &str) -> Profile {
    let mut builder = timed(text);
    builder.meta.format = format.into();
    builder.finish()
}

fn ended(exit: Option<Exit>) -> Profile {
    let mut profile = of_format(RECORDING, "main 200");
    profile.meta.run.exit = exit;
    profile
}

#[test]
fn a_total_from_the_clock_has_no_sampling_noise_and_its_parts_have() {
    let is_noise = |format: &str, focus: Option<&str>| {
        let sides = ["main;load 250\nmain;sort 250", "main;load 275\nmain;sort 275"].map(|text| {
            let profile = of_format(format, text);
            let function = profile.functions.ids().find(|&id| Some(profile.name(id)) == focus);
            let focus = function.map(|id| Transform::Focus(FunctionKey::of(&profile, id)));
            transformed(&profile, focus.as_slice())
        });
        Comparison::new(&sides[0], &sides[1], false).unwrap().total().is_noise
    };
    assert!(!is_noise(RECORDING, None) && !is_noise(RECORDING, Some("main")));
    assert!(is_noise(RECORDING, Some("load")) && is_noise("pprof", None));
}

#[test]
fn a_function_that_has_all_the_time_changes_with_the_total() {
    let sides =
        ["main;work 500", "main;work 550"].map(|it| transformed(&of_format(RECORDING, it), &[]));
    let changes = Comparison::new(&sides[0], &sides[1], false).unwrap().functions();
    assert_eq!((changes[0].own.difference(), changes[0].own.is_noise), (50.0 * MS as f64, false));
}

#[test]
fn a_warning_of_some_merged_profiles_is_not_said_of_their_sum() {
    let parts = [&["Always.", "Half was lost."][..], &["Always."], &["Always."]].map(|texts| {
        let mut builder = timed("main 200");
        texts.iter().for_each(|&text| builder.warn(text, ""));
        builder.finish()
    });
    let sum = Profile::merge(parts.into()).unwrap();
    let texts: Vec<&str> = sum.meta.warnings.iter().map(|it| it.text.as_str()).collect();
    assert_eq!(texts, ["Always.", "In 1 of the 3 merged profiles: Half was lost."]);
}

#[test]
fn two_modes_are_refused_for_their_modes() {
    let (wall, mut cpu) = (ended(None), ended(None));
    cpu.meta.mode = Some(Mode::Cpu);
    let refusal = Comparison::new(&transformed(&wall, &[]), &transformed(&cpu, &[]), false).err();
    assert_eq!(refusal, Some(Incomparable::Modes(Mode::Wall, Mode::Cpu)));
}

#[test]
fn how_the_command_ended_is_kept_by_the_file_and_by_a_merge() {
    let cases = [
        (Exit::Signal(11), "crashed with SIGSEGV"),
        (Exit::Signal(6), "crashed with SIGABRT"),
        (Exit::Signal(31), "crashed with SIGSYS"),
        (Exit::Signal(9), "was killed by SIGKILL"),
        (Exit::Signal(40), "was killed by signal 40"),
        (Exit::Status(3), "failed with exit status 3"),
        (Exit::Status(139), "failed with exit status 139, which a shell gives after SIGSEGV"),
    ];
    for (exit, words) in cases {
        let parts = [Some(Exit::Status(0)), Some(exit), None, Some(Exit::Status(0))];
        let mut bytes = Vec::new();
        glass::write(&Profile::merge(parts.map(ended).into()).unwrap(), &mut bytes).unwrap();
        let found = overview(&transformed(&glass::read(&bytes[..]).unwrap(), &[]));
        assert_eq!(found.warnings[0].text, format!("The command {words}."));
    }
    assert_eq!([Some(Exit::Status(0)), None].map(|exit| failure(&ended(exit))), [None, None]);
}

#[test]
fn a_line_that_instantiations_share_has_one_cost() {
    let profile = timed("main;sum_int@7 36\nmain;sum_long@7 28\nmain@20 36").finish();
    let sentences = overview(&transformed(&profile, &[])).sentences;
    assert_eq!(
        sentences[1].to_string(),
        "Your costliest line is app.c:7 in sum_int: 64.0 ms (64.0%)."
    );
}

#[test]
fn a_flag_that_was_given_is_not_advised() {
    let mut profile = ended(None);
    assert!(no_io_calls(&profile).contains("--io"));
    profile.meta.run.traced_io = true;
    assert!(!no_io_calls(&profile).contains("--io"));
}

#[test]
fn errors_have_their_names_and_counts_all_their_digits() {
    let names = [2, 11, 40, 41, 104, 111, 116, 0].map(words::error_name).join(" ");
    assert_eq!(names, "ENOENT EAGAIN ELOOP error 41 ECONNRESET ECONNREFUSED ESTALE error 0");
    let metric = Metric { name: "Ir".into(), unit: Unit::Count };
    assert_eq!(words::exact_quantity(3_055_500.0, &metric), "3,055,500 instructions executed");
}

#[test]
fn my_code_charges_a_wait_to_the_line_that_waited() {
    let profile = timed("main@3;lib_read;[read] 30\nmain@4 10").finish();
    let selection = transformed(&profile, &[Transform::MyCode(Default::default())]);
    let expected = "/home/app/app.c:3 30/30, /home/app/app.c:4 10/10";
    assert_eq!(figures(&selection, Grouping::Line), expected);
}
