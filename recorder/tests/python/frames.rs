//! Which frames a stack has, and in which order.

use stackglass_analysis::glass;
use stackglass_analysis::model::{Profile, StackId, WaitKind};

use crate::*;

fn open(rig: &Rig) -> Profile {
    glass::read(std::fs::File::open(rig.path("out.glass")).unwrap()).unwrap()
}

/// The files and lines of a stack's Python frames, outermost first.
fn lines(profile: &Profile, stack: StackId) -> Vec<(String, u32)> {
    let places = profile.stacks.frames(stack).map(|it| profile.locations[it].place);
    let lines = places.filter_map(|it| Some((profile.file_path(it.file?).to_owned(), it.line)));
    let mut lines: Vec<_> = lines.filter(|(file, _)| file.ends_with(".py")).collect();
    lines.reverse();
    lines
}

const NESTED: &str = "
import asyncio, json, os, traceback
def here():
    print(json.dumps([(it.filename, it.lineno) for it in traceback.extract_stack()])); os.mkdir('mark'); time.sleep(0.3)
class Größe:
    def __init__(self):
        for _ in 合計(): pass
def 合計():
    try:
        raise ValueError
    except ValueError:
        yield sorted(
            [1],
            key=lambda _: here(),
        )
async def inner():
PADDING
    [Größe() for _ in range(1)]
async def outer():
    await inner()
asyncio.run(outer())
";

#[test]
fn a_wait_and_a_call_have_the_files_and_lines_of_pythons_own_traceback() {
    let rig = with_script(
        &NESTED.replace("PADDING", &["    x = 1\n".repeat(300), "\n".repeat(300)].concat()),
    );
    let said = run(&mut rig.record(&["--mode", "wall", "--io"], &[&python(), "app.py"]));
    let expected: Vec<(String, u32)> = serde_json::from_str(&said).unwrap();
    let profile = open(&rig);
    let is_sleep = |stack| {
        profile
            .wait_at(stack)
            .is_some_and(|it| it.kind == WaitKind::Sleep || it.call.contains("select"))
    };
    let sleep = profile.samples.stack.iter().find(|&&stack| is_sleep(stack));
    assert_eq!(lines(&profile, *sleep.unwrap()), expected);
    let is_mark = |name| profile.strings[name].ends_with("/mark");
    let call = profile.io_calls.iter().find(|it| it.target.is_some_and(|it| is_mark(it.name)));
    assert_eq!(lines(&profile, call.unwrap().stack.unwrap()), expected);
    assert!(rig.folded("out.glass").cost(&["__init__;合計;"]) > 0.2e9);
}

const ALTERNATING: &str = "
def one_leaf(): return 1
def other_leaf(): return 2
def one(): return one_leaf()
def other(): return other_leaf()
print('ready', flush=True)
end = time.thread_time() + 1
while time.thread_time() < end:
    for _ in range(500):
        one(); next(map(lambda _: other(), 'x'))
";

fn assert_possible(stacks: &Folded) {
    assert!(stacks.cost(&["<module>;one;one_leaf"]) > 0.0, "{}", stacks.0);
    assert!(stacks.cost(&["<module>;<lambda>;other;other_leaf"]) > 0.0, "{}", stacks.0);
    assert_eq!(stacks.cost(&["one_leaf"]), stacks.cost(&["<module>;one;one_leaf"]));
    assert_eq!(stacks.cost(&["other_leaf"]), stacks.cost(&["<module>;<lambda>;other;other_leaf"]));
    assert!(stacks.cost(&["[unknown Python"]) < 0.1 * stacks.cost(&[]), "{}", stacks.0);
}

#[test]
fn no_leaf_is_under_the_wrong_caller() {
    assert_possible(&record(&with_script(ALTERNATING), &[]));
}

#[test]
fn an_attached_program_has_the_same_stacks() {
    let rig = with_script(
        &ALTERNATING.replace("+ 1\n", "+ 600\n").replace("'ready'", "__import__('os').getpid()"),
    );
    let mut program = Server::start(rig.command(python()).arg("app.py"));
    let pid = program.greeting();
    run(rig.command(BINARY).args([
        "record",
        "--no-open",
        "-o",
        "out.glass",
        "--duration",
        "2s",
        "--pid",
        pid.trim(),
    ]));
    assert!(!program.has_ended());
    assert_possible(&rig.folded("out.glass"));
}

#[test]
fn c_that_calls_back_lies_between_its_caller_and_the_callback() {
    let rig = with_script(
        "
import ctypes
library = ctypes.CDLL('./libvisit.so')
def callback(): work(0.2); library.churn()
def start(): library.visit(ctypes.CFUNCTYPE(None)(callback))
start()",
    );
    let source = "volatile long sink; void visit(void (*callback)(void)) { callback(); sink++; }
        void churn(void) { for (long i = 0; i < 100000000; i++) sink++; }";
    compile(&rig, source, "-shared -fPIC -o libvisit.so");
    let stacks = record(&rig, &[]);
    for leaf in ["work", "churn"] {
        let order = ["<module>", "start", "visit", "callback", leaf];
        let mut found = stacks.0.lines().filter(|it| it.contains(leaf)).peekable();
        assert!(found.peek().is_some(), "{}", stacks.0);
        let in_order =
            found.filter(|line| line.split([';', ' ']).filter(|it| order.contains(it)).eq(order));
        let cost: f64 =
            in_order.map(|it| it.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum();
        assert!(cost > 0.95 * stacks.cost(&[leaf]), "{}", stacks.0);
    }
    assert_eq!(stacks.cost(&["start", "PyEval"]), 0.0);
}

#[test]
fn code_that_takes_the_place_of_freed_code_has_its_own_name() {
    let rig = with_script(
        "
def run(name, seconds):
    space = {'work': work}
    exec(f'def {name}(seconds): work(seconds)', space)
    space.pop(name)(seconds)
for round in range(10):
    run(f'slow_{round}', 0.04); run(f'fast_{round}', 0.01)",
    );
    let stacks = record(&rig, &[]);
    assert_near("slow", stacks.share(";run;", ";slow_"), 0.8, 0.1);
    assert!(
        (0..10).all(|round| stacks.cost(&[&format!("slow_{round};work")]) > 0.0),
        "{}",
        stacks.0
    );
}

#[test]
fn collecting_garbage_is_a_leaf_and_a_script_is_in_its_package() {
    let rig = with_script(
        "
import gc, sys, fractions
sys.path.insert(0, sys.path[0] + '/site-packages')
import shop.cart
def tidy():
    kept = [[] for _ in range(100000)]
    end = time.thread_time() + 0.3
    while time.thread_time() < end: gc.collect()
tidy(); shop.cart.total(work); sum(fractions.Fraction(1, 7) for _ in range(50000))",
    );
    std::fs::create_dir_all(rig.path("site-packages/shop")).unwrap();
    std::fs::write(rig.path("site-packages/shop/cart.py"), "def total(work): work(0.1)").unwrap();
    let stacks = record(&rig, &[]);
    assert!(stacks.share("tidy", "tidy;[garbage collection]") > 0.7, "{}", stacks.0);
    assert_eq!(stacks.cost(&["work;[garbage collection]"]), 0.0);
    let report = rig.report(&["out.glass"]);
    assert_eq!(report.function("total")["library"], "shop");
    let mut functions = report.0["functions"].as_array().unwrap().iter();
    let adding = functions.find(|it| it["name"].as_str().unwrap().ends_with("_add"));
    assert_eq!(adding.unwrap()["library"], "Python standard library");
    assert_eq!(rig.report(&["out.glass", "--my-code"]).total("total"), 0.0);
}

#[test]
fn only_a_thread_that_wants_the_gil_waits_for_it() {
    let rig = with_script(
        "
import threading
lock = threading.Lock(); lock.acquire()
def bystander(): lock.acquire()
threads = [threading.Thread(target=it) for it in (lambda: work(0.4), lambda: work(0.4), bystander)]
for thread in threads: thread.start()
threads[0].join(); threads[1].join(); lock.release()",
    );
    let stacks = record(&rig, &["--mode", "wall"]);
    let has_gil = evaluate("sysconfig.get_config_var('Py_GIL_DISABLED')") != "1";
    let waited = stacks.cost(&["work;[waiting for the GIL]"]);
    assert!(if has_gil { waited > 0.1e9 } else { waited == 0.0 }, "{}", stacks.0);
    assert!(stacks.share("bystander", "GIL") < 0.2, "{}", stacks.0);
}

#[test]
fn every_file_of_a_series_names_a_forked_child_that_goes_on() {
    let rig = with_script("import os\nif os.fork(): os.wait()\nelse: work(2.5)");
    run(&mut rig.record(&["--save-every", "1s"], &[&python(), "app.py"]));
    let files = std::fs::read_dir(rig.path(""))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let all: Vec<_> = files.filter(|it| it.ends_with(".glass")).map(|it| rig.folded(&it)).collect();
    assert!(all.len() >= 3);
    assert_near("work", all.iter().map(|it| it.cost(&["<module>;work"])).sum(), 2.5e9, 0.1);
}
