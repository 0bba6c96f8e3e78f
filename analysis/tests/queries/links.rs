//! Links in the form that version 0.1 gave them open on the same view for ever.

use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::functions::RowOrder;
use stackglass_analysis::explorer::link::parts::*;
use stackglass_analysis::explorer::link::{UrlState, View};
use stackglass_analysis::explorer::summary::Chip;
use stackglass_analysis::explorer::tree::OpenBranches;
use stackglass_analysis::graph;
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::query::{FunctionKey, MyCode, SpanFilter, SpanPick, TimeRange};
use stackglass_analysis::view::io::IoGrouping;

use super::*;

fn released(line: usize) -> (&'static str, UrlState) {
    let link = include_str!("../golden/v1-links.txt").lines().nth(line).unwrap();
    (link, UrlState::parse(link).unwrap())
}

#[test]
fn every_filter_and_input_is_read_and_written_as_before() {
    let (link, state) = released(0);
    let [main, util] = ["main", "util"].map(FunctionKey::named);
    let placed = FunctionKey {
        library: Some("app".into()),
        file: Some("/src/a.c".into()),
        line: Some(7),
        ..main.clone()
    };
    let expected = Query {
        metric: Some("wall".into()),
        threads: vec!["12".into()],
        hide_idle_threads: true,
        range: Some(TimeRange { start: 5, end: 900 }),
        spans: Some(SpanFilter { name: "GET /cart".into(), pick: SpanPick::Number(3) }),
        transforms: vec![
            Transform::Focus(placed),
            Transform::FocusPath(vec![main, util.clone()]),
            Transform::Hide(util.clone()),
            Transform::HideLibrary("libc.so.6".into()),
            Transform::Collapse(util.clone()),
            Transform::CollapseLibrary("libz.so".into()),
            Transform::Exclude(util),
            Transform::CollapseRecursion,
            Transform::MyCode(MyCode {
                folders: vec!["/src".into()],
                except: vec!["/gen/".into()],
            }),
        ],
    };
    assert_eq!(state.query, expected);
    assert_eq!(
        Vec::from_iter(state.inputs.all()),
        ["api/profiles/a1", "api/profiles/b2", "local:19a-0"]
    );
    assert_eq!(
        (state.view, &*state.search, state.flipped, state.as_shares),
        (View::Flame, "a b", true, true)
    );
    assert_eq!(state.fragment(), link);
}

#[test]
fn every_view_finds_its_state() {
    let (_, state) = released(1);
    let table = state.part::<TableState>(TABLE).layout(false);
    assert_eq!(
        (table.grouping, table.order, table.reversed),
        (Grouping::Library, RowOrder::Column(1), true)
    );
    let colouring: Colouring = state.part(COLOURING);
    assert_eq!((colouring.by_library, colouring.picked.map(|paint| paint.0)), (true, Some(6)));
    let zoom = Zoom { from: 0.25, to: 0.5, scroll: 40.0, with: "util".into() };
    assert_eq!(state.part::<Option<Zoom>>(FLAME_ZOOM), Some(zoom));
    let [util, read] = ["util", "read"].map(FunctionKey::named);
    let options = graph::Options {
        minimum: Some(0.01),
        around: Some(util),
        up: 1,
        down: 3,
        also: vec![read],
        percent: true,
    };
    assert_eq!(state.part::<graph::Options>(GRAPH), options);
    let io = IoState {
        by: IoGrouping::CallAndTarget,
        open: Some("read /a".into()),
        slowest_first: true,
    };
    assert_eq!(state.part::<IoState>(IO), io);
    let within = Within {
        function: "util".into(),
        line: Some(("/src/a.c".into(), 9)),
        address: Some("4011f0".into()),
        unfolded: vec![("/src/a.c".into(), 1, 4)],
    };
    let source =
        SourceState { assembly: true, whole_file: true, columns: Some(vec!["Dr".into()]), within };
    assert_eq!(state.part::<SourceState>(SOURCE), source);
    assert_eq!(
        state.part::<OpenBranches>(TREE),
        OpenBranches { all: false, opened: vec![7], closed: vec![8] }
    );
    assert_eq!(state.part::<Vec<String>>(LANES), ["app (12)"]);
    assert!(state.part::<bool>(INVERTED) && state.part::<bool>(UNFOLDED));
}

#[test]
fn a_selected_call_path_is_the_same_one() {
    let (_, state) = released(1);
    let stacks = "main;load;util;read 900\nmain;save;util;write 100\n";
    let mut session =
        Session::new(import::open(stacks.as_bytes(), &mut OpenOptions::default()).unwrap(), None);
    session.apply(&state.query).unwrap();
    let focus = session.path_focus(
        &state.highlighting(),
        FlameKind::Plain,
        state.selected.as_ref().unwrap(),
    );
    assert_eq!(
        focus,
        Ok(Some(Transform::FocusPath(["main", "save", "util"].map(FunctionKey::named).into())))
    );
}

#[test]
fn the_dialog_of_requests_opens_as_their_view() {
    let (_, state) = released(2);
    let name = state.part::<RequestsState>(REQUESTS).name;
    assert_eq!((state.view, name.as_deref()), (View::Requests, Some("GET /cart")));
}

#[test]
fn the_filter_that_was_added_last_is_known_from_the_link() {
    let mut state = UrlState::default();
    state.query.transforms.push(Transform::CollapseRecursion);
    let old = state.query.clone();
    state.query.threads.push("12".into());
    state.follow_query(&old);
    assert_eq!(UrlState::parse(&state.fragment()).unwrap().last_chip(), Some(Chip::Threads));
}
