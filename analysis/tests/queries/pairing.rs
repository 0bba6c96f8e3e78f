//! A comparison pairs the same things in every view, under every filter.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::functions::TableLayout;
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::inspection::Inspection;
use stackglass_analysis::explorer::link::UrlState;
use stackglass_analysis::explorer::outline::Outline;
use stackglass_analysis::explorer::pack::Pack;
use stackglass_analysis::explorer::search::Matches;
use stackglass_analysis::explorer::source::SourceQuestion;
use stackglass_analysis::explorer::tree::{OpenBranches, TreeRows};
use stackglass_analysis::graph::{self, CallGraph};
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::listing::{self, Listing};
use stackglass_analysis::query::{CodeGroup, FunctionKey, GroupAction, MyCode};

use super::*;

/// Each function's name, file and first line. There are namesakes in one file and in two, and two
/// files of one name.
const CODE: [(&str, &str, u32); 8] = [
    ("main", "main.c", 1),
    ("spin", "main.c", 11),
    ("(anonymous)", "main.c", 21),
    ("(anonymous)", "main.c", 31),
    ("helper", "net/util.c", 1),
    ("helper", "disk/util.c", 1),
    ("parse", "disk/util.c", 11),
    ("draw", "draw.c", 1),
];
const THREADS: [&str; 3] = ["", "worker", "worker"];
const GROUPINGS: [Grouping; 4] =
    [Grouping::Function, Grouping::Library, Grouping::File, Grouping::Line];

/// The frames, each an index into `CODE` and a line within that function; the thread; the cost.
type Sample = (Vec<(usize, u32)>, usize, u32);

/// How one and the same program may look in a profile.
#[derive(Clone, Copy, Debug)]
struct Build {
    folder: &'static str,
    program: &'static str,
    /// How many comment lines stand on top of each file.
    shift: u32,
    pid: u32,
    has_text: bool,
    /// The profile's tables are filled in the opposite order, and GCC has specialised `spin`.
    is_rebuilt: bool,
}

const FIRST: Build = Build {
    folder: "/home/ann/v1",
    program: "app",
    shift: 0,
    pid: 100,
    has_text: true,
    is_rebuilt: false,
};
const SECOND: Build = Build {
    folder: "/srv/ci/build-7",
    program: "app2",
    shift: 10,
    pid: 101,
    has_text: true,
    is_rebuilt: true,
};

impl Build {
    fn key(self, function: usize) -> FunctionKey {
        let (name, file, line) = CODE[function];
        FunctionKey {
            name: if name == "spin" && self.is_rebuilt { "spin.constprop.0" } else { name }.into(),
            library: Some(self.program.into()),
            file: Some(format!("{}/{file}", self.folder)),
            line: Some(line + self.shift),
        }
    }

    fn profile(self, samples: &[Sample]) -> Profile {
        let mut builder = ProfileBuilder::new("test");
        builder.metric("cost", Unit::Count);
        builder.meta.project = self.folder.into();
        let library = Some(builder.library(&format!("{}/{}", self.folder, self.program), &[]));
        for (tid, name) in (self.pid..).zip(THREADS) {
            builder.thread(self.pid, tid, name, self.program);
        }
        let mut samples = samples.to_vec();
        if self.is_rebuilt {
            samples.reverse();
        }
        for (frames, thread, cost) in samples {
            let stack = frames.into_iter().fold(None, |caller, (index, offset)| {
                let key = self.key(index);
                let (file, line) = (builder.file(&key.file.unwrap()), key.line.unwrap());
                let code = (1..=40).map(|line| format!("step({line});\n"));
                let text = "// A comment.\n".repeat(self.shift as usize) + &String::from_iter(code);
                builder.files[file].text = self.has_text.then_some(text);
                let name = builder.string(&key.name);
                let function = builder.function(Function {
                    library,
                    file: Some(file),
                    line,
                    ..Function::named(name)
                });
                let place = Place { file: Some(file), line: line + offset, address: 0 };
                let location = builder.location(Location { function, place, inlined: false });
                Some(builder.stack(caller, location))
            });
            builder.sample(stack.unwrap(), ThreadId::at(thread), None, &[cost.into()]);
        }
        builder.finish()
    }

    /// The query that the page makes of these clicks on a profile of this build.
    fn query(self, (thread, clicks): &Clicks) -> Query {
        let transform = |&(kind, function): &(usize, usize)| {
            let key = self.key(function);
            let file = CodeGroup::File(key.file.clone().unwrap());
            match kind {
                0 => Transform::Focus(key),
                1 => Transform::Hide(key),
                2 => Transform::Collapse(key),
                3 => Transform::Exclude(key),
                4 => Transform::FocusPath(vec![self.key(0), key]),
                5 => Transform::OnGroup(GroupAction::Exclude, file),
                6 => Transform::OnGroup(GroupAction::Hide, file),
                7 => Transform::CollapseLibrary(self.program.into()),
                8 => Transform::MyCode(MyCode {
                    folders: vec![format!("{}/disk", self.folder)],
                    except: vec![],
                }),
                _ => Transform::CollapseRecursion,
            }
        };
        let mut transforms: Vec<_> = clicks.iter().map(transform).collect();
        transforms.dedup();
        let threads = Vec::from_iter(thread.map(|thread| (self.pid + thread).to_string()));
        Query { threads, transforms, ..Query::default() }
    }
}

/// A thread, and the kind and the function of each transform.
type Clicks = (Option<u32>, Vec<(usize, usize)>);

fn clicks() -> impl Strategy<Value = Clicks> {
    (prop::option::of(0..3u32), prop::collection::vec((0..10usize, 0..CODE.len()), 0..3))
}

/// Every function is in the first sample, so that each click names something.
fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let frames = prop::collection::vec((0..CODE.len(), 1..4u32), 1..5);
    prop::collection::vec((frames, 0..THREADS.len(), 1..100u32), 1..10).prop_map(|mut samples| {
        samples.insert(0, ((0..CODE.len()).map(|index| (index, 1)).collect(), 0, 1));
        samples
    })
}

fn compared(before: Profile, after: Profile, query: &Query) -> Session {
    let mut session = Session::new(after, Some(before));
    session.apply(query).unwrap();
    session
}

/// Before and After of each row of each table and tree, and of each line of each listing.
fn every_figure(session: &mut Session) -> Vec<Vec<[i64; 2]>> {
    let plain = Highlighting::default();
    let selections = session.selections(plain.display).unwrap();
    let mut pages = Vec::new();
    for grouping in GROUPINGS {
        pages.push(
            session
                .function_page(&plain, TableLayout { grouping, ..TableLayout::default() }, 0..1000)
                .unwrap(),
        );
    }
    for shape in [FlameKind::Plain, FlameKind::Inverted] {
        let flame = session.flame(&plain, shape).unwrap();
        let rows = TreeRows::new(
            &mut flame.borrow_mut(),
            &OpenBranches { all: true, ..OpenBranches::default() },
            None,
        );
        pages.push(
            plain.emphasised(session, &selections, |it| rows.page(&flame.borrow(), 0..1000, it)),
        );
    }
    let figures = pages.iter().map(|page| {
        page.lines
            .iter()
            .map(|line| [0, 1].map(|column| line.cells[column].value.unwrap() as i64))
            .collect()
    });
    let mut figures: Vec<Vec<[i64; 2]>> = figures.collect();
    let comparison = selections.comparison().unwrap();
    let mut lines = Vec::new();
    for function in comparison.after.profile().functions.ids() {
        let listing = Listing::compared(&comparison, function, &listing::Options::default());
        let totals = listing
            .files
            .iter()
            .flat_map(|file| file.lines())
            .map(|line| line.before.as_ref().unwrap().total);
        lines.extend(
            totals.map(|it| [it.before as i64, it.after as i64]).filter(|it| *it != [0, 0]),
        );
    }
    figures.push(lines);
    figures.iter_mut().for_each(|figures| figures.sort_unstable());
    figures
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_moved_shifted_renumbered_copy_shows_no_change(
        samples in samples(), clicks in clicks(), has_text: bool,
    ) {
        let before = Build { has_text, ..FIRST }.profile(&samples);
        let mut session = compared(before, SECOND.profile(&samples), &SECOND.query(&clicks));
        for [before, after] in every_figure(&mut session).concat() {
            prop_assert_eq!(before, after);
        }
        let selections = session.selections(Default::default()).unwrap();
        for flipped in [false, true] {
            let graph = CallGraph::of_selections(&selections, flipped, &graph::Options::default());
            let nodes = graph.nodes.iter().flat_map(|node| &node.figures);
            for words in nodes.chain(graph.edges.iter().flat_map(|edge| &edge.label)) {
                prop_assert!(!["(+", "(−", "in After"].iter().any(|it| words.contains(it)), "{words}");
            }
        }
        let found = Inspection::new(&selections, selections.find(&SECOND.key(4)).unwrap());
        for relative in found.callers.listed.iter().chain(&found.callees.listed) {
            prop_assert_eq!(relative.cell.value, Some(0.0));
        }
    }

    #[test]
    fn swapping_the_sides_mirrors_every_figure(
        old in samples(), new in samples(), clicks in clicks(), has_text: bool,
    ) {
        let (old, new) = (Build { has_text, ..FIRST }.profile(&old), SECOND.profile(&new));
        let forth = every_figure(&mut compared(old.clone(), new.clone(), &SECOND.query(&clicks)));
        let mut back = every_figure(&mut compared(new, old, &FIRST.query(&clicks)));
        for figures in &mut back {
            figures.iter_mut().for_each(|figure| figure.reverse());
            figures.sort_unstable();
        }
        prop_assert_eq!(forth, back);
    }

    #[test]
    fn the_reader_of_a_comparison_sees_the_senders_figures(
        old in samples(), new in samples(), clicks in clicks(),
        omitted in prop::sample::subsequence(vec![Part::Source, Part::UnsampledSource, Part::Paths, Part::Command], 0..=4),
    ) {
        let mut state = UrlState::default();
        state.query = SECOND.query(&clicks);
        let mut sender = compared(FIRST.profile(&old), SECOND.profile(&new), &state.query);
        let hides_paths = omitted.contains(&Part::Paths);
        let packed = Pack { omitted, fragment: state.fragment() }.answer(&mut sender).unwrap();
        prop_assert!(!hides_paths || !packed.fragment.contains("build-7"));
        let [after, before] = [0, 1].map(|it| import::open(&packed.files[it][..], &mut OpenOptions::default()).unwrap());
        let mut reader = compared(before, after, &UrlState::parse(&packed.fragment).unwrap().query);
        prop_assert_eq!(every_figure(&mut reader), every_figure(&mut sender));
    }
}

fn source(session: &mut Session, function: FunctionKey) -> (Vec<String>, Vec<String>) {
    let question = SourceQuestion {
        function: Some(function),
        assembly: false,
        whole_file: false,
        columns: None,
        unfolded: vec![],
        as_shares: false,
    };
    let model = question.answer(session).unwrap().unwrap();
    let row = |row: &stackglass_analysis::explorer::source::SourceRow| {
        let amounts = Vec::from_iter(row.cells.iter().map(|cell| &*cell.amount)).join("|");
        (!amounts.trim_matches('|').is_empty()).then(|| format!("{} {amounts}", row.label))
    };
    (model.source.rows.iter().filter_map(row).collect(), model.notes.clone())
}

#[test]
fn a_function_that_is_gone_is_found_listed_and_filtered() {
    let old = [(vec![(0, 1), (7, 2)], 0, 30), (vec![(0, 2)], 0, 5)];
    let mut session = compared(FIRST.profile(&old), SECOND.profile(&old[1..]), &Query::default());
    let selections = session.selections(Default::default()).unwrap();
    let report = Matches::in_selections(&selections, "draw").report(&selections, None);
    assert_eq!((&*report.text, report.next), ("1 function gone in After", Some(FIRST.key(7))));
    let (rows, notes) = source(&mut session, FIRST.key(7));
    assert_eq!(rows, ["3 30||−30"]);
    assert!(notes[0].contains("gone in After"), "{notes:?}");
    session
        .apply(&Query { transforms: vec![Transform::Focus(FIRST.key(7))], ..Query::default() })
        .unwrap();
    assert_eq!((session.baseline().unwrap().total(), session.selection().total()), (30.0, 0.0));
}

#[test]
fn lines_without_source_are_paired_within_their_function_and_that_is_said() {
    let samples = [(vec![(1, 2)], 0, 235)];
    let before = Build { has_text: false, ..FIRST }.profile(&samples);
    let mut session = compared(before, SECOND.profile(&samples), &Query::default());
    let (rows, notes) = source(&mut session, SECOND.key(1));
    assert_eq!(rows, ["23 235|235|0"]);
    assert!(notes[0].starts_with("Without the source of both runs"), "{notes:?}");
}

#[test]
fn a_format_that_declares_no_lines_of_functions_is_paired_by_its_lines_with_a_cost() {
    let callgrind = |shift: u32| {
        let text = format!("events: Ir\nfl=/v{shift}/a.c\nfn=f\n{} 5\n+3 900\n+3 7\n", 10 + shift);
        import::open(text.as_bytes(), &mut OpenOptions::default()).unwrap()
    };
    let figures = every_figure(&mut compared(callgrind(0), callgrind(3), &Query::default()));
    assert_eq!(figures[3], [[5, 5], [7, 7], [900, 900]]);
}

#[test]
fn lower_bounds_are_not_subtracted() {
    let cycle = |cost: u32| {
        edges::graph(&format!("main 1, a {cost}, b 5, main>a {}, a>b 50, b>a 40", cost + 5))
    };
    let mut session = compared(cycle(10), cycle(20), &Query::default());
    let page =
        session.function_page(&Highlighting::default(), TableLayout::default(), 0..9).unwrap();
    let total = |name| page.lines.iter().find(|line| line.name == name).unwrap().cells[3].value;
    assert_eq!((total("main"), total("a")), (Some(10.0), None));
}

#[test]
fn a_path_through_hidden_functions_shows_its_change() {
    let run = |cost| timed(&format!("main 50\nmain;lib_a;lib_b;lib_c;lib_work {cost}")).finish();
    let mut session = compared(run(900), run(300), &Query::default());
    let selections = session.selections(Default::default()).unwrap();
    let graph = CallGraph::of_selections(&selections, false, &graph::Options::default());
    let dashed = graph.edges.iter().find(|edge| !edge.hides.is_empty() && !edge.is_stub()).unwrap();
    assert_eq!(dashed.label[0], "300 ms (−600 ms)");
}

#[test]
fn only_the_metrics_of_both_sides_are_offered() {
    let open = |text: &str| import::open(text.as_bytes(), &mut OpenOptions::default()).unwrap();
    let before = open("events: Ir Dr\nfl=a.c\nfn=main\n1 10 2\n");
    let after = open("events: Ir Bc Dr\nfl=a.c\nfn=main\n1 12 5 3\n");
    let outline = Outline::of(&Session::new(after, Some(before)), String::new(), None, Vec::new());
    assert_eq!(Vec::from_iter(outline.metrics.iter().map(|metric| &*metric.name)), ["Ir", "Dr"]);
}
