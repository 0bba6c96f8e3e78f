//! Turns the stack traces and threads of a JFR chunk into those of a profile.

use rustc_hash::FxHashMap;

use super::chunk::{Chunk, ConstantKey, Value};
use super::source_files::SourceFiles;
use crate::import::frames::{StackPath, at_line};
use crate::import::{OpenError, java_names};
use crate::model::*;

pub struct Stacks<'a> {
    chunk: &'a Chunk<'a>,
    files: &'a mut SourceFiles,
    path: StackPath,
    stacks: FxHashMap<Option<ConstantKey>, Stack>,
    /// `None` for a method that is left out.
    methods: FxHashMap<Option<ConstantKey>, Option<Function>>,
    is_inlined: FxHashMap<Option<ConstantKey>, bool>,
    threads: FxHashMap<Option<ConstantKey>, ThreadId>,
}

#[derive(Clone, Copy)]
pub struct Stack {
    pub id: StackId,
    /// It was deeper than the recording's limit, and lacks its outer frames.
    pub is_cut: bool,
}

impl<'a> Stacks<'a> {
    pub fn new(chunk: &'a Chunk<'a>, files: &'a mut SourceFiles) -> Self {
        let (path, stacks, methods, is_inlined, threads) = Default::default();
        Self { chunk, files, path, stacks, methods, is_inlined, threads }
    }

    pub fn stack(
        &mut self,
        reference: &Value,
        builder: &mut ProfileBuilder,
    ) -> Result<Stack, OpenError> {
        if let Some(&known) = self.stacks.get(&reference.key()) {
            return Ok(known);
        }
        let trace = self.chunk.look_up(reference)?;
        let is_cut = trace.field("truncated").number() != 0;
        let mut locations =
            Vec::from_iter(is_cut.then(|| builder.frame(CUT_STACK, FunctionKind::Runtime)));
        if let Value::List(frames) = trace.field("frames") {
            // A frame stays inlined only if the frame that it was inlined into is shown.
            let mut has_host = false;
            for frame in frames.iter().rev() {
                let is_inlined = self.is_inlined(frame.field("type"))?;
                has_host &= is_inlined;
                if let Some(function) = self.method(frame.field("method"), builder)? {
                    let line = (frame.field("lineNumber").number() as i32).max(0) as u32;
                    let location = at_line(builder, function, line);
                    locations.push(builder.location(Location { inlined: has_host, ..location }));
                    has_host = true;
                }
            }
        }
        let id = self.path.stack(builder, locations)?.unwrap_or_else(|| {
            let location = builder.frame(NO_STACK, FunctionKind::Runtime);
            builder.stack(None, location)
        });
        self.stacks.insert(reference.key(), Stack { id, is_cut });
        Ok(Stack { id, is_cut })
    }

    fn is_inlined(&mut self, frame_type: &Value) -> Result<bool, OpenError> {
        if !self.is_inlined.contains_key(&frame_type.key()) {
            self.is_inlined.insert(frame_type.key(), self.chunk.text(frame_type)? == "Inlined");
        }
        Ok(self.is_inlined[&frame_type.key()])
    }

    fn method(
        &mut self,
        reference: &Value,
        builder: &mut ProfileBuilder,
    ) -> Result<Option<Function>, OpenError> {
        if let Some(&known) = self.methods.get(&reference.key()) {
            return Ok(known);
        }
        let (chunk, method) = (self.chunk, self.chunk.look_up(reference)?);
        let class = chunk.text(chunk.look_up(method.field("type"))?.field("name"))?;
        let name = chunk.text(method.field("name"))?;
        let descriptor = chunk.text(method.field("descriptor"))?;
        let function = function(&class, &name, &descriptor, self.files, builder);
        self.methods.insert(reference.key(), function);
        Ok(function)
    }

    pub fn thread(
        &mut self,
        reference: &Value,
        builder: &mut ProfileBuilder,
    ) -> Result<ThreadId, OpenError> {
        if let Some(&known) = self.threads.get(&reference.key()) {
            return Ok(known);
        }
        let thread = self.chunk.look_up(reference)?;
        let mut name = self.chunk.text(thread.field("javaName"))?;
        if name.is_empty() {
            name = self.chunk.text(thread.field("osName"))?;
        }
        let id = match thread.field("virtual").number() {
            0 => builder.thread(0, thread.field("osThreadId").number() as u32, &name, ""),
            // A program may have millions of them.
            _ => builder.thread(0, 0, "virtual threads", ""),
        };
        self.threads.insert(reference.key(), id);
        Ok(id)
    }
}

fn function(
    class: &str,
    name: &str,
    descriptor: &str,
    files: &mut SourceFiles,
    builder: &mut ProfileBuilder,
) -> Option<Function> {
    // async-profiler marks machine code by these descriptors, and gives its library as the class.
    const NATIVE: &str = "()L;";
    const IN_KERNEL: &str = "(Lk;)L;";
    let (name, library, file, kind) = match descriptor {
        _ if name.is_empty() => ("[unknown]".into(), String::new(), None, FunctionKind::Unnamed),
        IN_KERNEL => (name.into(), KERNEL.into(), None, FunctionKind::Kernel),
        // async-profiler's wrapper of `malloc` is the innermost frame of each allocation.
        NATIVE if class.starts_with("libasyncProfiler") && name.ends_with("_hook") => {
            return None;
        }
        NATIVE if class.is_empty() => (name.into(), String::new(), None, FunctionKind::Runtime),
        NATIVE => (name.into(), class.into(), None, FunctionKind::Code),
        _ => {
            // The JDK writes the name of a hidden class with dots.
            let class = &class.replace('.', "/");
            if java_names::only_forwards_calls(class) {
                return None;
            }
            let file = files.of_method(class, name, descriptor, builder);
            let name = java_names::method(class, name, descriptor);
            (name, java_names::package_name(class), Some(file), FunctionKind::Code)
        }
    };
    let library = (!library.is_empty()).then(|| builder.library(&library, &[]));
    Some(Function { library, file, kind, ..Function::named(builder.string(&name)) })
}
