use crate::*;

/// The program's classes are in `classes`, and those of its dependency in `lib/pricing.jar`.
fn with_program() -> Rig {
    let rig = Rig::new();
    copy(&rig, "Shop.java", "src/com/shop/Shop.java");
    copy(&rig, "Tax.java", "Tax.java");
    let build = "javac -J-XX:TieredStopAtLevel=1 -encoding utf8 -source 11 -target 11 -proc:none \
        -d classes src/com/shop/Shop.java Tax.java && mkdir lib && \
        jar cf lib/pricing.jar -C classes org && rm -r classes/org Tax.java";
    run(rig.command("sh").args(["-c", build]));
    rig
}

const START: [&str; 4] =
    ["-XX:+UnlockDiagnosticVMOptions", "-cp", "classes:lib/pricing.jar", "com.shop.Shop"];

fn record(rig: &Rig, flags: &[&str], options: &[&str], job: &str) -> String {
    run(rig.record(flags, &[&runtime("java")]).args(options).args(START).arg(job))
}

fn name(method: &str) -> String {
    format!("com.shop.Shop.{method}(long)")
}

#[test]
fn a_wait_and_a_call_have_the_lines_of_javas_own_stack_trace() {
    let rig = with_program();
    let compiled =
        ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,com.shop.*::*"];
    let java = runtime("java");
    let traced = [wrapper_without_agent(&rig), &java];
    for (start, options) in [(&[&*java][..], &["-Xint"][..]), (&[&java], &compiled), (&traced, &[])]
    {
        let program = [start, options, &START, &["trace"]].concat();
        let folded = assert_lines_are_as_printed(&rig, &program, "/Shop.java");
        let path = "();com.shop.Shop$Größe.<init>(int[]);";
        assert!(folded.cost(&[path, ";[read] "]) > 0.0, "{}", folded.0);
    }
}

#[test]
fn inlined_methods_have_their_callers_and_lines_with_a_collector_that_needs_no_safepoints() {
    let rig = with_program();
    record(&rig, &[], &["-XX:+UseSerialGC"], "alternate");
    assert_leaves_have_their_own_callers(&rig.folded("out.glass"), name);
    let share = share_of_line(&rig, &name("firstLeaf"), line_of("Shop.java", "// The slow line."));
    assert!(share > 0.6, "{share}");
    let profile = open(&rig);
    let is_leaf = |function| profile.name(function) == name("firstLeaf");
    assert!(profile.locations.iter().any(|it| it.inlined && is_leaf(it.function)));
    let source = profile.files.iter().find(|it| profile.strings[it.path].ends_with("/Shop.java"));
    assert!(source.unwrap().text.as_ref().unwrap().contains("// The slow line."));
}

#[test]
fn a_jar_is_a_library_and_the_jvms_own_work_is_one_frame() {
    let rig = with_program();
    record(&rig, &[], &["-Xmx32m"], "library");
    let (tax, all) = ("org.pricing.Tax.of(long)", rig.report(&["out.glass"]));
    assert!(all.function(tax)["library"].as_str().unwrap().ends_with("pricing.jar"));
    assert!(all.total("[garbage collection]") > 0.0 && all.total("[JIT compilation]") > 0.0);
    let mine = rig.report(&["out.glass", "--my-code"]);
    assert_eq!(mine.total(tax), 0.0);
    assert!(mine.total("com.shop.Shop.library()") >= all.total(tax));
    assert_eq!(rig.folded("out.glass").cost(&["JavaCalls::call_helper", tax]), 0.0);

    let java = runtime("java");
    let program = [&[&*java][..], &START, &["library"]].concat();
    let text = source_from_container(&rig, &program, "/mnt/src/com/shop/Shop.java");
    assert!(text.contains("// The slow line."), "{text}");

    // Without sources, the dependency is still none of the user's code.
    std::fs::remove_dir_all(rig.path("src")).unwrap();
    record(&rig, &[], &[], "library");
    let mine = rig.report(&["out.glass", "--my-code"]);
    assert!(mine.total(tax) == 0.0 && mine.total("com.shop.Shop.library()") > 0.0);

    record(&rig, &["--no-runtimes"], &[], "library");
    assert_eq!(rig.folded("out.glass").cost(&["com.shop"]), 0.0);
}

#[test]
fn a_request_on_a_thread_of_a_pool_has_its_methods() {
    let rig = with_program();
    record(&rig, &["--requests"], &[], "serve");
    let spans = rig.report(&["out.glass", "--by", "span"]);
    assert_eq!(spans.span_counts(), "GET /cart ×2, GET /tax ×1");
    let cost = |query: &[&str]| rig.report(query).total("com.shop.Shop.library()");
    assert!(cost(&["out.glass", "--span", "GET /tax"]) > 0.9 * cost(&["out.glass"]));
}

/// Virtual threads run on such a pool, which every version of Java has.
#[test]
fn a_request_in_a_fork_join_pool_has_no_known_parts() {
    let rig = with_program();
    record(&rig, &["--requests"], &[], "serve-stealing");
    let spans = rig.report(&["out.glass", "--by", "span"]);
    assert!(spans.span("GET /tax")["split"]["cpu"].is_null(), "{}", spans.0);
    assert!(spans.0["warnings"].to_string().contains("virtual threads"), "{}", spans.0);
}

#[test]
fn a_running_jvm_has_names_and_is_left_as_it_was() {
    let rig = with_program();
    let (folded, printed) = attach(&rig, rig.command(runtime("java")).args(START).arg("forever"));
    assert!(
        folded.cost(&["com.shop.Shop.main(String[]);", &name("alternate")]) > 0.0,
        "{}",
        folded.0
    );
    assert!(printed.ends_with("DebugNonSafepoints: false\n"), "{printed}");
}

/// Samples then fall between the loading of the library and the constructors that fill its tables.
#[test]
fn a_jvm_that_is_read_from_disk_is_recognised() {
    let rig = with_program();
    // Other tests keep the installed library in memory, so this JDK has a copy of its own.
    let install = r#"home=$(dirname "$(dirname "$(readlink -f "$(command -v "$0")")")") &&
        cp -rs "$home" jdk &&
        for file in bin/java lib/server/libjvm.so; do
            cp --remove-destination "$home/$file" "jdk/$file" && sync "jdk/$file"
        done"#;
    run(rig.command("sh").args(["-c", install, &runtime("java")]));
    let drop_from_cache = ["if=jdk/lib/server/libjvm.so", "iflag=nocache", "count=0"];
    for _ in 0..3 {
        run(rig.command("dd").args(drop_from_cache));
        let flags = ["--mode", "wall", "-F", "5000"];
        run(rig.record(&flags, &["jdk/bin/java"]).args(START).arg("library"));
        let warnings = format!("{:?}", open(&rig).meta.warnings);
        assert!(rig.folded("out.glass").cost(&["com.shop.Shop.library()"]) > 0.0, "{warnings}");
        // The JDK is outside the system's folders, but the user did not compile it.
        assert!(!warnings.contains("`-g`"), "{warnings}");
    }
}
