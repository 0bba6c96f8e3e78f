//! The frames of dotnet-trace, which writes them alike in speedscope files and in trace events.

use crate::model::*;

/// Whether a frame of this name ends a stack, and only says what kind of code was running.
pub(super) fn marks_self_time(name: &str) -> bool {
    matches!(name, "CPU_TIME" | "UNMANAGED_CODE_TIME")
}

/// From `ASSEMBLY!METHOD`, where a question mark stands for a part that is unknown.
pub(super) fn function(builder: &mut ProfileBuilder, frame: &str) -> Function {
    // Each stack begins with frames for its process and its thread, which have no assembly. The
    // one for the process holds the command line, and that may hold anything.
    let parts = frame.split_once('!').filter(|_| !is_process(frame));
    let Some((assembly, method)) = parts else {
        return Function { kind: FunctionKind::Runtime, ..Function::named(builder.string(frame)) };
    };
    let (name, kind) = match method {
        "?" => ("[unknown]", FunctionKind::Unnamed),
        method => (method, FunctionKind::Code),
    };
    let library = (assembly != "?").then(|| builder.library(assembly, &[]));
    Function { library, kind, ..Function::named(builder.string(name)) }
}

fn is_process(frame: &str) -> bool {
    ["Process ", "Process32 ", "Process64 "].iter().any(|start| frame.starts_with(start))
}
