//! JavaScript functions, read from the heap of Node.js's V8.

mod code;
mod functions;
mod heap;
mod layout;
mod positions;
mod step;

use std::rc::Rc;

use stackglass_analysis::model::{Warning, WarningKind};

use super::jit::frames::FrameTable;
use super::jit::namer::{Role, Work};
use super::jit::{Machine, Process};
use crate::unwind::address_space::Mapping;
use crate::unwind::jit::{JitFrame, JitStep};
use code::{CodeTable, ObjectReader};
use functions::Functions;
use heap::Heap;
use layout::Build;
use step::Stepper;

pub struct Node {
    build: Rc<Build>,
    /// The path of the binary that holds V8.
    path: String,
    heap: Heap,
    functions: Functions,
    codes: CodeTable,
}

impl Machine for Node {
    type Build = Build;
    const LANGUAGE: &str = "Node.js";

    /// A program that was packed into one file has a name of its own, but V8 is large.
    fn may_be_in(mapping: &Mapping) -> bool {
        const SMALLEST: u64 = 8 << 20;
        mapping.is_of_a_file() && mapping.addresses.end - mapping.addresses.start >= SMALLEST
    }

    fn read_build(file: &object::File) -> Option<Build> {
        layout::read(file)
    }

    fn attach(build: &Rc<Build>, process: Process) -> Result<Option<Self>, Warning> {
        let layout = build.as_ref().as_ref().map_err(|&version| unknown_version(version))?;
        Ok(Some(Self {
            build: build.clone(),
            path: process.path,
            heap: Heap::new(process.memory, layout),
            functions: Functions::default(),
            codes: CodeTable::default(),
        }))
    }

    fn step(&mut self, frame: &mut JitFrame, table: &mut FrameTable) -> Option<JitStep> {
        let library = frame.context.modules.get(frame.site).0;
        let is_generated = library.elf().is_none();
        if !is_generated && library.path != self.path {
            return None;
        }
        let (heap, layout) = (&self.heap, self.build.as_ref().as_ref().ok()?);
        let reader = ObjectReader { heap, layout, functions: &mut self.functions, table };
        Stepper { frame, codes: &mut self.codes, reader }.step(is_generated)
    }

    fn role(library: &str, function: &str) -> Role {
        /// The names of the functions, less `v8::internal::`, under which all of such work runs.
        const OF_COLLECTOR: &str = "Heap::CollectGarbage Heap::StartIncrementalMarking \
            IncrementalMarking:: IncrementalMarkingJob:: ConcurrentMarking:: ScavengerCollector:: \
            Sweeper:: ArrayBufferSweeper:: PageEvacuationJob:: PointersUpdatingJob:: \
            ParallelClearingJob:: MemoryAllocator::Unmapper::";
        const OF_COMPILERS: &str = "OptimizingCompileDispatcher:: OptimizingCompileTaskExecutor:: \
            Compiler::CompileOptimized Compiler::Finalize Compiler::CompileBaseline \
            maglev::MaglevConcurrentDispatcher:: baseline::BaselineBatchCompiler:: \
            baseline::ConcurrentBaselineCompiler:: wasm::WasmCompilationUnit::";
        const OF_CALLS: &str = "Builtin_HandleApiCall FunctionCallbackArguments::";
        /// How the names begin of the built-in code that is JavaScript's library, and not its operators.
        const OF_LIBRARY: &str = "Array BigInt Date FindOrdered Json Map Math Number Object Proxy \
            Reflect RegExp SetPrototype String TypedArray Weak";
        if let Some(name) = function.strip_prefix("Builtins_") {
            let is_shown = OF_LIBRARY.split(' ').any(|start| name.starts_with(start))
                || name.contains("Megamorphic");
            return if is_shown { Role::Dispatch } else { Role::Interpreter };
        }
        let name = function.strip_prefix("v8::internal::").unwrap_or_default();
        let is_one_of = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
        let is_node = library.starts_with("libnode.") || library == "node";
        match function {
            _ if is_one_of(OF_CALLS) || name.contains("::HandleApiCallHelper") => Role::Interpreter,
            _ if is_one_of(OF_COLLECTOR) => Role::Work(Work::GarbageCollection),
            _ if is_one_of(OF_COMPILERS) => Role::Work(Work::Compilation),
            _ if function.starts_with("v8::") => Role::Dispatch,
            // In a stripped build, such as Debian's, V8's entry into JavaScript has no name.
            _ if is_node
                && function.strip_prefix(library).is_some_and(|it| it.starts_with('+')) =>
            {
                Role::Dispatch
            }
            _ => Role::Other,
        }
    }

    fn forget(&mut self) {
        self.functions.forget();
        self.codes = CodeTable::default();
    }
}

fn unknown_version(version: Option<(u32, u32)>) -> Warning {
    let version = version.map_or(String::new(), |(major, minor)| format!(" (V8 {major}.{minor})"));
    Warning {
        kind: WarningKind::MissingNames,
        text: format!(
            "The recorder does not know this build of Node.js{version}, so it cannot read its \
             JavaScript functions."
        ),
        remedy: "Use Node.js 18 to 24, or have it write their names: start it with `node \
                 --perf-basic-prof --interpreted-frames-native-stack`."
            .into(),
    }
}
