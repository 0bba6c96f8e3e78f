use std::io::Read;
use std::sync::Arc;

use flate2::read::DeflateDecoder;

use super::names::Names;
use super::*;
use crate::glass;
use crate::model::*;
use crate::query::{MyCode, SpanFilter, TimeRange};

const MILLISECOND: u64 = 1_000_000;

/// Two requests on two threads. Each kind of private text has a word of its own.
fn shop() -> Profile {
    let mut shop = ProfileBuilder::new("test");
    shop.metric("wall", Unit::Nanoseconds);
    shop.meta.title = "shop".into();
    shop.meta.project = "/home/ann lee/shop".into();
    shop.meta.command = ["/home/ann lee/shop/shop", "--buyer=hunter2"].map(String::from).into();
    (shop.meta.host, shop.meta.started) = ("build-7".into(), Some(1 << 60));
    shop.meta.labels.insert("customer".into(), "acme".into());
    shop.warn("/home/ann lee/shop/shop has no symbols.", "");
    let library = shop.library("/home/ann lee/shop/shop", &[1]);
    let mut frame = |name: &str, path: &str, address: u64| {
        let file = shop.file(path);
        shop.files[file].text = Some(format!("// source of {}", name.split(' ').next().unwrap()));
        let bytes = format!("code at {address}").into();
        shop.libraries[library].code.push(CodeBlock { address, bytes, lines: vec![] });
        let (library, file, name) = (Some(library), Some(file), shop.string(name));
        let function = shop.function(Function { library, file, ..Function::named(name) });
        shop.location(Location {
            function,
            place: Place { file, line: 1, address },
            inlined: false,
        })
    };
    let main = frame("main", "/home/ann lee/shop/main.rs", 100);
    let cart = frame("cart", "/home/ann lee/shop/cart/mod.rs", 200);
    let payroll =
        frame("payroll (/home/ann lee/shop/pay.py:3)", "/home/ann lee/shop/hr/mod.rs", 300);
    let regex = frame("regex", "/home/ann lee/.cargo/regex/lib.rs", 400);
    let wait = shop.frame("[read] /home/ann lee/ledger.db", FunctionKind::Wait);
    let threads = [shop.thread(1, 1, "web", "shop"), shop.thread(1, 2, "batch", "shop")];
    let rows: [(usize, &[LocationId]); 4] = [
        (0, &[main, cart]),
        (0, &[main, cart, regex]),
        (0, &[main, cart, wait]),
        (1, &[main, payroll]),
    ];
    for (index, (thread, frames)) in (0..).zip(rows) {
        let stack = frames.iter().fold(None, |caller, &frame| Some(shop.stack(caller, frame)));
        let (thread, start) = (threads[thread], index * 10 * MILLISECOND);
        shop.sample(stack.unwrap(), thread, Some(start), &[1e7]);
        if index == 3 {
            let (call, target) =
                (shop.string("write"), Some(shop.target_named("tcp db.internal:5432")));
            let call =
                IoCall { call, target, thread, stack, start, duration: 5, bytes: 1, result: 1 };
            shop.io_calls.push(call);
        }
    }
    for (name, thread, start) in [("GET /cart", 0, 5), ("POST /salaries", 1, 30)] {
        let (name, thread) = (shop.string(name), threads[thread]);
        shop.spans.push(Span {
            name,
            thread,
            start: start * MILLISECOND,
            duration: 20 * MILLISECOND,
            work: Work::Whole,
        });
    }
    shop.finish()
}

/// Every section of the file, unpacked.
fn bytes_of(profile: &Profile) -> String {
    let (mut file, mut plain) = (Vec::new(), Vec::new());
    glass::write(profile, &mut file).unwrap();
    assert_eq!(glass::read(&file[..]).unwrap().functions, profile.functions);
    let mut rest = &file[12..];
    while !rest.is_empty() {
        let packed = u64::from_le_bytes(rest[4..12].try_into().unwrap()) as usize;
        DeflateDecoder::new(&rest[20..20 + packed]).read_to_end(&mut plain).unwrap();
        rest = &rest[24 + packed..];
    }
    String::from_utf8_lossy(&plain).into()
}

fn figures(selection: &Selection) -> Vec<(f64, f64, crate::select::Category)> {
    let costly = selection.functions().entries().filter(|(_, cost)| cost.total > 0.0);
    let mut rows: Vec<_> =
        costly.map(|(id, cost)| (cost.own, cost.total, selection.category(id))).collect();
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

/// Also checks that the reader gets the sender's figures.
#[track_caller]
fn check(profile: Profile, query: Query, omitted: &[Part], absent: &[&str], present: &[&str]) {
    let whole = bytes_of(&profile);
    let sender = Selection::new(Arc::new(profile), &query).unwrap();
    let shared = without(&sender, omitted, &mut []).unwrap();
    let sent = bytes_of(&shared.profile) + &format!("{:?}", shared.query);
    for word in absent {
        assert!(whole.contains(word) && !sent.contains(word), "{word} should be left out");
    }
    for word in present {
        assert!(sent.contains(word), "{word} should be sent");
    }
    let reader = Selection::new(Arc::new(shared.profile), &shared.query).unwrap();
    assert_eq!(figures(&reader), figures(&sender));
}

#[test]
fn each_part_is_absent_from_the_bytes_and_the_others_stay() {
    let parts: [(Part, &[&str]); 6] = [
        (Part::Source, &["source of", "code at"]),
        (Part::Paths, &["/home", "ann", "lee", "/hr", ".cargo"]),
        (Part::Command, &["hunter2"]),
        (Part::IoTargets, &["ledger.db", "db.internal"]),
        (Part::Host, &["build-7"]),
        (Part::Labels, &["customer", "acme"]),
    ];
    for (part, absent) in parts {
        let others = parts.iter().filter(|other| other.0 != part);
        let present: Vec<&str> = others.flat_map(|other| other.1.iter().copied()).collect();
        check(shop(), Query::default(), &[part], absent, &present);
    }
}

#[test]
fn a_query_follows_the_new_paths_and_gives_none_away() {
    let profile = shop();
    let payroll = profile.functions.ids().find(|&id| profile.name(id).starts_with("payroll"));
    let key = FunctionKey::of(&profile, payroll.unwrap());
    let folders = vec!["/home/ann lee/shop/cart".into()];
    for transform in [Transform::Focus(key), Transform::MyCode(MyCode { folders, except: vec![] })]
    {
        let query = Query { transforms: vec![transform], ..Query::default() };
        check(shop(), query, &[Part::Paths], &["ann"], &["/project/mod.rs"]);
    }
}

#[test]
fn all_but_the_selection_is_absent() {
    let other_request = ["payroll", "batch", "salaries", "db.internal", "code at 300", "/hr/"];
    let range = Some(TimeRange { start: 2 * MILLISECOND, end: 24 * MILLISECOND });
    let spans = Some(SpanFilter { name: "GET /cart".into(), pick: SpanPick::Number(1) });
    for query in [
        Query { threads: vec!["web".into()], ..Query::default() },
        Query { range, ..Query::default() },
        Query { spans, ..Query::default() },
    ] {
        check(
            shop(),
            query,
            &[Part::Unselected],
            &other_request,
            &["source of cart", "code at 200"],
        );
    }
    let [cart, regex] = ["cart", "regex"].map(FunctionKey::named);
    let transforms = vec![Transform::Focus(cart), Transform::Hide(regex)];
    let absent = ["main", "regex", "payroll", "code at 100"];
    check(
        shop(),
        Query { transforms, ..Query::default() },
        &[Part::Unselected],
        &absent,
        &["cart"],
    );
}

#[test]
fn a_selection_has_its_own_figures_without_its_query() {
    let range = |start, end| Some(TimeRange { start: start * MILLISECOND, end: end * MILLISECOND });
    let spans = Some(SpanFilter { name: "GET /cart".into(), pick: SpanPick::All });
    for query in [
        Query { range: range(2, 24), ..Query::default() },
        Query { range: range(22, 23), ..Query::default() },
        Query { spans, ..Query::default() },
    ] {
        let sender = Selection::new(Arc::new(shop()), &query).unwrap();
        let Shared { profile, query } = without(&sender, &[Part::Unselected], &mut []).unwrap();
        for query in [query, Query::default()] {
            let reader = Selection::new(Arc::new(profile.clone()), &query).unwrap();
            assert_eq!(figures(&reader), figures(&sender), "{query:?}");
        }
    }
}

#[test]
fn a_title_that_quotes_the_command_becomes_the_program_s_name() {
    for command in [&["/home/ann lee/shop", "hunter2"][..], &["shop hunter2", ""]] {
        let mut profile = shop();
        profile.meta.command = command.iter().map(|&word| word.into()).collect();
        profile.meta.title = "shop hunter2".into();
        let sender = Selection::new(Arc::new(profile), &Query::default()).unwrap();
        assert_eq!(without(&sender, &[Part::Command], &mut []).unwrap().profile.meta.title, "shop");
    }
}

#[test]
fn a_profile_of_calls_loses_paths_and_threads_but_cannot_be_transformed() {
    let mut calls = ProfileBuilder::new("test");
    calls.metric("Ir", Unit::Count);
    let mut edges = Edges::default();
    for (tid, name) in [(1, "kept"), (2, "dropped")] {
        let (file, thread) = (Some(calls.file("/home/ann/a.c")), calls.thread(1, tid, "", ""));
        let function = Function { file, ..Function::named(calls.string(name)) };
        edges.places.push(Place { file, line: tid, address: 0 }, &[7]);
        let places = edges.places.end_block();
        edges.own.push(OwnBlock { function: calls.function(function), thread, places });
        edges.own_costs.push(&[7.0]);
    }
    calls.edges = Some(edges);
    let calls = calls.finish();
    let query = Query { threads: vec!["1".into()], ..Query::default() };
    check(calls.clone(), query, &[Part::Paths, Part::Unselected], &["ann", "dropped"], &["kept"]);

    let query = Query { transforms: vec![Transform::CollapseRecursion], ..Query::default() };
    let selection = Selection::new(Arc::new(calls), &query).unwrap();
    assert_eq!(
        without(&selection, &[Part::Unselected], &mut []).err(),
        Some(ShareError::NeedsStacks)
    );
}

#[test]
fn folders_are_found_in_text_and_slashes_in_names_are_not_folders() {
    let mut names = Names::default();
    names.leave_out(&[Part::Paths], &Profile::default());
    for (text, expected) in [
        ("run (/home/a b/job.py:7)", "run (job.py:7)"),
        ("run (app/jobs/job.py:7)", "run (job.py:7)"),
        ("(lambda at ../src/é/x.cc:1:2)", "(lambda at x.cc:1:2)"),
        ("Cannot read /a/b or /c/d.", "Cannot read b or d."),
        ("load file:///srv/app/x.js", "load file:x.js"),
        ("/srv/app.rb", "app.rb"),
        (r"Run (C:\Users\Ann O'Lee\shop\cart.cs:7)", "Run (cart.cs:7)"),
        (r"main C:\Program Files (x86)\Shop\shop.exe", "main shop.exe"),
        ("{closure:D:/www/shop/cart.php:3}", "{closure:cart.php:3}"),
        (r"load \\files\ann\cart.py and E:\b\c.py", "load cart.py and c.py"),
        (r"run (app\jobs\job.py:7)", "run (job.py:7)"),
        ("total - app/models/cart.rb:12", "total - cart.rb:12"),
        (r"require::lib\billing\tax.php", "require::tax.php"),
        ("src/billing/tax.js:total", "tax.js:total"),
    ] {
        assert_eq!(names.text(text), expected);
    }
    for name in [
        "net/http.(*conn).serve",
        "a/./b",
        "operator/(int, int)",
        "Integer#/",
        "a / b",
        r"App\Shop\Cart->total",
        "java/util/HashMap.get",
        "I/O",
    ] {
        assert_eq!(names.text(name), name);
    }
}

#[test]
fn the_contents_name_what_would_be_sent() {
    let Contents { always, span_names, optional, .. } = contents(&shop());
    assert_eq!(always, "The names and costs of 5 functions on 2 threads");
    assert_eq!(span_names, ["GET /cart", "POST /salaries"]);
    let summaries: Vec<&str> = optional.iter().map(|holding| &holding.summary[..]).collect();
    assert_eq!(
        summaries,
        [
            "Source text of 4 whole files (76 B), machine code of 4 functions",
            "Paths in 5 folders",
            "The command line",
            "2 I/O targets",
            "The machine's name",
            "1 label",
            "The start time",
        ]
    );
    assert_eq!(optional[3].items, ["/home/ann lee/ledger.db", "tcp db.internal:5432"]);
}

fn sent(profile: Profile, omitted: &[Part]) -> Profile {
    let selection = Selection::new(Arc::new(profile), &Query::default()).unwrap();
    let mut file = Vec::new();
    glass::write(&without(&selection, omitted, &mut []).unwrap().profile, &mut file).unwrap();
    glass::read(&file[..]).unwrap()
}

#[test]
fn what_was_left_out_stays_out_of_later_copies_and_of_sums() {
    let parts = [Part::Source, Part::Paths, Part::Command, Part::IoTargets];
    let clean = sent(shop(), &parts);
    assert_eq!(contents(&clean).withheld, parts);
    let sum = bytes_of(&sent(Profile::merge(vec![shop(), clean]).unwrap(), &[]));
    for word in ["source of", "code at", "/home", "hunter2", "db.internal"] {
        assert!(!sum.contains(word), "{word} has come back");
    }
}

#[test]
fn the_start_and_the_exit_status_can_be_left_out() {
    let mut profile = shop();
    profile.meta.run.exit = Some(Exit::Status(3));
    let listed = contents(&profile).optional.pop().unwrap();
    assert_eq!(listed.items, ["2006-07-14 23:58:24 UTC", "exit status 3"]);
    let meta = sent(profile, &[listed.part]).meta;
    assert_eq!((meta.started, meta.run.exit), (None, None));
    assert!(meta.withheld.contains(&Part::Run));
}

#[test]
fn labels_lose_their_credentials_and_keep_a_commit() {
    let commit = "9fceb02d0ae598e95dc970b74767f19372d61af8";
    let mut profile = shop();
    let labels = [("commit", commit), ("api_token", "opensesame"), ("db", "pg://ann:tiger@db/x")];
    profile.meta.labels = labels.map(|(key, value)| (key.into(), value.into())).into();
    let (key, text) = (profile.strings.push("password"), profile.strings.push("swordfish"));
    profile.sample_labels.push(SampleLabel { sample: 1, key, value: LabelValue::Text(text) });
    let listed = contents(&sent(profile, &[])).optional;
    assert_eq!(
        listed.iter().find(|holding| holding.part == Part::Labels).unwrap().items,
        ["api_token=***", &format!("commit={commit}"), "db=pg://ann:***@db/x", "password=***"]
    );
}

#[test]
fn a_sum_keeps_the_host_and_the_labels_on_which_its_parts_agree() {
    let [mut one, mut other] = [shop(), shop()];
    one.meta.labels.insert("region".into(), "eu".into());
    other.meta.labels.insert("region".into(), "us".into());
    let meta = Profile::merge(vec![one.clone(), other.clone()]).unwrap().meta;
    assert_eq!((&*meta.host, meta.labels), ("build-7", shop().meta.labels));
    other.meta.host = "build-8".into();
    assert_eq!(Profile::merge(vec![one, other]).unwrap().meta.host, "");
}

#[test]
fn relative_and_windows_folders_leave_the_command_and_the_warnings() {
    let mut profile = shop();
    profile.meta.command = ["secret/build/shop", r"--in=C:\secret\a.txt"].map(String::from).into();
    profile.meta.warnings[0].text = "secret/build/shop has no symbols.".into();
    let meta = sent(profile, &[Part::Paths]).meta;
    assert_eq!(meta.command, ["shop", "--in=a.txt"]);
    assert_eq!(meta.warnings[0].text, "shop has no symbols.");
}

fn with_credentials() -> Profile {
    let mut profile = shop();
    let title = "worker postgres://shop:hun/ter2@db --password=hunter2/x";
    profile.meta.command = vec![title.into()];
    profile.meta.title = base_name(title).into();
    profile.meta.warnings[0].remedy = format!("Run `{title}` again.");
    let name = profile.strings.push("/srv/postgres:/shop:hunter2@db");
    profile.io_calls[0].target = Some(Target { kind: TargetKind::File, name });
    profile.threads[ThreadId::at(0)].process = profile.strings.push("w -p1hunter2");
    for (span, digit) in ["0", "1"].into_iter().enumerate() {
        let name = format!("GET /reset/9f86d081884c7d659a2feaa0c55ad01{digit}");
        profile.spans[span].name = profile.strings.push(&name);
    }
    profile
}

#[test]
fn masked_credentials_are_gone_from_a_recording_s_tables() {
    let mut profile = with_credentials();
    assert!(has_credentials(&profile));
    mask_credentials(&mut profile);
    assert!(!has_credentials(&profile));
    assert!(!["ter2", "9f86d"].iter().any(|secret| bytes_of(&profile).contains(secret)));
    assert_eq!(profile.meta.command, ["worker postgres://shop:***@db --password=***"]);
    assert_eq!(profile.spans[0].name, profile.spans[1].name);
    assert_eq!(&profile.strings[profile.spans[0].name], "GET /reset/:id");
}

#[test]
fn an_old_file_s_credentials_are_masked_as_it_is_sent_and_its_link_picks_the_same_request() {
    let name = "GET /reset/9f86d081884c7d659a2feaa0c55ad011".into();
    let spans = Some(SpanFilter { name, pick: SpanPick::All });
    let query = Query { spans, ..Query::default() };
    check(with_credentials(), query, &[], &["ter2", "9f86d"], &["GET /reset/:id"]);
}

#[test]
fn an_export_names_what_its_format_holds() {
    use crate::export::{self, Format};
    let selection = Selection::new(Arc::new(shop()), &Query::default()).unwrap();
    for format in [Format::Folded, Format::Callgrind, Format::Speedscope, Format::Dot, Format::Svg]
    {
        let mut bytes = Vec::new();
        export::write(format, &selection, &mut bytes).unwrap();
        let written = String::from_utf8(bytes).unwrap();
        let said = format!("{:?}", contents_of_export(&selection, format));
        for private in ["hunter2", "/hr/", ".cargo", "db.internal", "source of", "salaries"] {
            assert_eq!(said.contains(private), written.contains(private), "{format:?}: {private}");
        }
        assert!(said.contains("ledger.db"));
    }
}
