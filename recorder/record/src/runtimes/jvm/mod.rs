//! Java methods, read from HotSpot's own structures.

mod code_cache;
mod compiled;
mod debug_info;
mod jars;
mod methods;
mod numbers;
mod origins;
mod sources;
mod step;
mod structs;

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use stackglass_analysis::model::{Warning, WarningKind};

use super::jit::frames::FrameTable;
use super::jit::memory::ProcessMemory;
use super::jit::namer::{Role, Work};
use super::jit::{Machine, Process};
use crate::event::ThreadRef;
use crate::procfs;
use crate::unwind::address_space::Mapping;
use crate::unwind::jit::{JitFrame, JitStep};
use code_cache::CodeCache;
use debug_info::FullDebugInfo;
use methods::Methods;
use origins::Origins;
use structs::{Exports, Structs};

const VERSIONS: RangeInclusive<u32> = 11..=25;
const LIBRARY: &str = "libjvm.so";

pub struct Jvm {
    memory: ProcessMemory,
    code: CodeCache,
    methods: Methods,
    origins: Rc<Origins>,
    /// The return address of the Java methods that native code has called.
    call_stub_return: u64,
    debug_info: FullDebugInfo,
    /// It had time to compile the program's methods before we came.
    was_warm: bool,
}

impl Machine for Jvm {
    type Build = Exports;
    const LANGUAGE: &str = "Java";

    fn may_be_in(mapping: &Mapping) -> bool {
        mapping.path.ends_with(LIBRARY)
    }

    fn read_build(file: &object::File) -> Option<Exports> {
        Exports::read(file)
    }

    fn attach(exports: &Rc<Exports>, process: Process) -> Result<Option<Self>, Warning> {
        const WARM_AFTER: Duration = Duration::from_secs(1);
        const LONGEST_LOADING: Duration = Duration::from_secs(5);
        let Process { pid, memory, bias, waited, .. } = process;
        // The tables also end early if the process exits while they are read.
        let unknown = |version| {
            if procfs::is_running(pid) { Err(unknown_version(version)) } else { Ok(None) }
        };
        // The library's constructors fill the tables, so a member may only be missing so far.
        let Some(early) = Structs::read(exports, &memory, bias) else { return Ok(None) };
        let Some(stub) = early.address("StubRoutines::_call_stub_return_address") else {
            return if waited < LONGEST_LOADING { Ok(None) } else { unknown(None) };
        };
        let Some(call_stub_return) = memory.pointer(stub) else { return Ok(None) };
        // The JVM has started, so the tables are whole now.
        let Some(structs) = Structs::read(exports, &memory, bias) else { return Ok(None) };
        // Java 8 has no such list, and gives HotSpot's version for its own.
        let version = (structs.address("CodeCache::_heaps"))
            .and(structs.address("Abstract_VM_Version::_vm_major_version"));
        let Some(version) = version else { return unknown(None) };
        let Some(version) = memory.u32(version) else { return Ok(None) };
        let avoids_zero = version >= 20;
        let origins = Rc::new(Origins::of_running(pid));
        let parts = || {
            let methods = Methods::new(&structs, avoids_zero, origins.clone())?;
            Some((CodeCache::new(&structs, &memory, avoids_zero)?, methods))
        };
        let Some((code, methods)) = VERSIONS.contains(&version).then(parts).flatten() else {
            return unknown(Some(version));
        };
        let debug_info = FullDebugInfo::turn_on(pid, &structs, &memory);
        let was_warm = procfs::age(pid).is_some_and(|age| age > WARM_AFTER);
        Ok(Some(Self { memory, code, methods, origins, call_stub_return, debug_info, was_warm }))
    }

    fn step(&mut self, frame: &mut JitFrame, table: &mut FrameTable) -> Option<JitStep> {
        self.origins.catch_up();
        self.step_over(frame, table)
    }

    fn role(library: &str, function: &str) -> Role {
        // The VM thread runs every kind of operation, and these are the collectors'.
        const OF_COLLECTORS: [&str; 7] =
            ["Collect", "GC", "G1", "CMS", "VM_Z", "VM_X", "Shenandoah"];
        let is_operation = function.starts_with("VM_") && function.contains("::doit");
        match library {
            LIBRARY if is_operation && OF_COLLECTORS.iter().any(|it| function.contains(it)) => {
                Role::Work(Work::GarbageCollection)
            }
            LIBRARY if function.starts_with("CompileBroker::compiler_thread_loop") => {
                Role::Work(Work::Compilation)
            }
            LIBRARY => Role::Dispatch,
            _ => Role::Other,
        }
    }

    fn work_of_thread(thread: ThreadRef) -> Option<Work> {
        const COLLECTORS: [&str; 10] = [
            "GC Thread#",
            "G1 ",
            "ParGC Thread",
            "CMS ",
            "Shenandoah",
            "ZWorker",
            "ZDriver",
            "ZDirector",
            "XWorker",
            "XDriver",
        ];
        const COMPILERS: [&str; 3] = ["C1 CompilerThre", "C2 CompilerThre", "JVMCI"];
        let name = procfs::thread_name(thread.pid, thread.tid);
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        (is_one_of(&COLLECTORS).then_some(Work::GarbageCollection))
            .or(is_one_of(&COMPILERS).then_some(Work::Compilation))
    }

    fn warning(&self) -> Option<Warning> {
        let code = match self.debug_info {
            FullDebugInfo::Off => "compiled code",
            FullDebugInfo::TurnedOn(..) if self.was_warm => {
                "code that it compiled before the recording"
            }
            _ => return None,
        };
        Some(Warning {
            kind: WarningKind::MissingLines,
            text: format!(
                "The JVM describes {code} only at calls and safepoints. Time in between is shown at \
                 the next of these, which may be another line or another inlined method."
            ),
            remedy: "Start it with `-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints`."
                .into(),
        })
    }

    fn forget(&mut self) {
        self.code.forget();
        self.methods.forget();
    }
}

fn unknown_version(version: Option<u32>) -> Warning {
    let name = version.map_or("this version of Java".into(), |version| format!("Java {version}"));
    Warning {
        kind: WarningKind::MissingNames,
        text: format!("The recorder does not know {name}, so only its native frames are shown."),
        remedy: format!(
            "Run it on HotSpot, Java {} to {}, or open a recording of Java Flight Recorder.",
            VERSIONS.start(),
            VERSIONS.end()
        ),
    }
}
