//! Reads a JavaScript function's name, script and lines from its `SharedFunctionInfo`.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Function, FunctionKind, ProfileBuilder};

use super::heap::{Heap, Object, integer};
use super::layout::Layout;
use super::positions::Position;
use crate::now;
use crate::runtimes::jit::cache::{ObjectCache, fingerprint};
use crate::runtimes::jit::frames::{FrameTable, Label, SourceFunction, SourceLine};
use crate::symbols::path_of_script;

pub struct JsFunction {
    index: u32,
    /// `None` for a function that is built into V8.
    script: Option<Rc<Script>>,
    has_name: bool,
}

impl JsFunction {
    pub fn is_built_in(&self) -> bool {
        self.script.is_none()
    }

    /// Such as those that resume an async function.
    pub fn is_nameless_built_in(&self) -> bool {
        self.is_built_in() && !self.has_name
    }

    pub fn line(&self, position: Option<Position>) -> SourceLine {
        let place = self.script.as_ref().zip(position.and_then(Position::offset));
        SourceLine { function: self.index, line: place.map_or(0, |(script, at)| script.line(at)) }
    }
}

struct Script {
    path: String,
    /// The offset of each line. Empty if the source could not be read.
    line_starts: Vec<u32>,
    /// How many lines of its file come before it.
    line_offset: i32,
}

impl Script {
    fn line(&self, offset: u32) -> u32 {
        match self.line_starts.partition_point(|&start| start <= offset) as u32 {
            0 => 0,
            line => line.saturating_add_signed(self.line_offset),
        }
    }
}

fn line_starts(source: &[u16]) -> Vec<u32> {
    let ends_line = |&(index, &unit): &(usize, &u16)| match unit {
        0x0a | 0x2028 | 0x2029 => true,
        0x0d => source.get(index + 1) != Some(&0x0a),
        _ => false,
    };
    let later = source.iter().enumerate().filter(ends_line).map(|(index, _)| index as u32 + 1);
    [0].into_iter().chain(later).collect()
}

struct Described {
    name: String,
    script: Rc<Script>,
    line: u32,
}

impl SourceFunction for Described {
    fn describe(&self, builder: &mut ProfileBuilder) -> Function {
        let (file, library) =
            (Some(builder.file(&self.script.path)), builder.package(&self.script.path));
        Function { file, library, line: self.line, ..Function::named(builder.string(&self.name)) }
    }
}

const RECENT_SCRIPTS: usize = 8;

/// By id, name and length, which stay the same when a script is moved.
type Scripts = FxHashMap<(i32, String, u64), Rc<Script>>;

#[derive(Default)]
pub struct Functions {
    cache: ObjectCache<JsFunction>,
    scripts: Scripts,
    /// The scripts of the functions that were read last, latest first.
    recent_scripts: Vec<Object>,
    /// When a failed search of scripts may be followed by another.
    next_search: u64,
}

impl Functions {
    pub fn get(
        &mut self,
        shared: Object,
        heap: &Heap,
        layout: &Layout,
        table: &mut FrameTable,
    ) -> Option<Rc<JsFunction>> {
        let fingerprint = |address| {
            let fields =
                [layout.shared_name, layout.shared_script].map(|it| heap.memory.word(address + it));
            heap.is(Object(address), layout.types.shared).then(|| fingerprint(fields))
        };
        self.cache.at(shared.0, fingerprint, || {
            if let Some(script) = heap.field(shared, layout.shared_script) {
                self.recent_scripts.retain(|&it| it != script);
                self.recent_scripts.insert(0, script);
                self.recent_scripts.truncate(RECENT_SCRIPTS);
            }
            read(shared, heap, layout, &mut self.scripts, table)
        })
    }

    /// Searches the functions of `scripts`, and then of those that were met last.
    pub fn search(
        &mut self,
        scripts: impl Iterator<Item = Object>,
        (heap, layout): (&Heap, &Layout),
        is_wanted: impl Fn(Object) -> bool,
    ) -> Option<Object> {
        const FUNCTIONS_OF_SCRIPT: u64 = 88;
        /// Searches that fail take at most a tenth of the time.
        const REST: u64 = 10;
        let began = Some(now()).filter(|&time| time >= self.next_search)?;
        let scripts = scripts.chain(self.recent_scripts.iter().copied());
        let mut scripts = scripts.filter(|&script| heap.is(script, layout.types.script));
        let found = scripts.find_map(|script| {
            heap.objects(heap.field(script, FUNCTIONS_OF_SCRIPT)?)?
                .into_iter()
                .find(|&it| is_wanted(it))
        });
        if found.is_none() {
            self.next_search = began + (now() - began) * REST;
        }
        found
    }

    /// Keeps the scripts of the functions that were in use, since a large one takes a while to read.
    pub fn forget(&mut self) {
        self.scripts.retain(|_, script| Rc::strong_count(script) > 1);
        self.cache = ObjectCache::default();
    }
}

fn read(
    shared: Object,
    heap: &Heap,
    layout: &Layout,
    scripts: &mut Scripts,
    table: &mut FrameTable,
) -> Option<JsFunction> {
    const SCRIPT_OF_DEBUG_INFO: u64 = 24;
    let named = heap.field(shared, layout.shared_name);
    let (name, start) = match named.filter(|&it| heap.is(it, layout.types.scope)) {
        Some(scope) => name_and_start(scope, heap, layout)?,
        None => (named.and_then(|it| heap.text(it)).unwrap_or_default(), None),
    };
    let has_name = !name.is_empty();
    let mut script = heap.field(shared, layout.shared_script)?;
    if heap.type_of(script)? == layout.types.debug_info {
        script = heap.field(script, SCRIPT_OF_DEBUG_INFO)?;
    }
    if heap.type_of(script)? != layout.types.script {
        let name = if has_name { name } else { "(built-in)".into() };
        return Some(JsFunction {
            index: table.add_function(Label(name, FunctionKind::Runtime)),
            script: None,
            has_name,
        });
    }
    let script = read_script(script, heap, scripts)?;
    let line = start.map_or(0, |start| script.line(start));
    let name = match (&*name, start) {
        ("", Some(0)) => "(top level)".into(),
        ("", _) if line == 0 => "(anonymous)".into(),
        ("", _) => format!("(anonymous):{line}"),
        _ => name,
    };
    let index = table.add_function(Described { name, script: script.clone(), line });
    Some(JsFunction { index, script: Some(script), has_name })
}

/// A compiled function's name, and the offset at which its source starts (`scope-info.tq`). A
/// function without a name has the one that V8 inferred from what it was assigned to.
fn name_and_start(scope: Object, heap: &Heap, layout: &Layout) -> Option<(String, Option<u32>)> {
    const LOCAL_COUNT: u64 = 2;
    const EARLY_POSITION: u64 = 3;
    /// A scope with this many locals keeps their names in one table.
    const MANY_LOCALS: u64 = 75;
    let address = |index: u64| scope.0 + 8 + 8 * index;
    let number = |index| u32::try_from(integer(heap.memory.word(address(index))?)?).ok();
    let locals = u64::from(number(LOCAL_COUNT)?);
    let after_locals = layout.scope_locals + locals + if locals < MANY_LOCALS { locals } else { 1 };
    let [name, _slot, inferred] = heap.memory.words(address(after_locals))?;
    // The scope of a script or a module has no place for an inferred name.
    let is_function = Object::of(inferred).is_some();
    let start = match layout.has_early_position {
        true => number(EARLY_POSITION),
        false if is_function => number(after_locals + 3),
        false => Some(0),
    };
    let mut names = [name, inferred].into_iter().filter_map(|word| heap.text(Object::of(word)?));
    Some((names.find(|name| !name.is_empty()).unwrap_or_default(), start))
}

fn read_script(script: Object, heap: &Heap, scripts: &mut Scripts) -> Option<Rc<Script>> {
    const SOURCE: u64 = 8;
    const NAME: u64 = 16;
    const LINE_OFFSET: u64 = 24;
    const ID: u64 = 64;
    let source = heap.field(script, SOURCE)?;
    let name = heap.field(script, NAME).and_then(|it| heap.text(it)).unwrap_or_default();
    let line_offset = heap.integer_field(script, LINE_OFFSET)?;
    let key = (heap.integer_field(script, ID)?, name, heap.string_length(source).unwrap_or(0));
    let script = scripts.entry(key).or_insert_with_key(|(_, name, length)| {
        // A data URL holds the whole source.
        let is_unnamed = name.is_empty() || name.starts_with("data:");
        Rc::new(Script {
            path: if is_unnamed { "<eval>".into() } else { path_of_script(name) },
            line_starts: heap.units(source, *length).map_or(Vec::new(), |it| line_starts(&it)),
            line_offset,
        })
    });
    Some(script.clone())
}
