//! The functions and lines that machine frames stand for.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Function, FunctionKind, ProfileBuilder};

use crate::unwind::jit::Shown;

/// A function of the program, as its virtual machine knows it.
pub trait SourceFunction {
    fn describe(&self, builder: &mut ProfileBuilder) -> Function;
}

/// A function that has only a name.
pub struct Label(pub String, pub FunctionKind);

impl SourceFunction for Label {
    fn describe(&self, builder: &mut ProfileBuilder) -> Function {
        Function { kind: self.1, ..Function::named(builder.string(&self.0)) }
    }
}

/// A function by its index in a [`FrameTable`], and a line in it or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub function: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct FrameTable {
    /// The number of the runtime that owns it.
    pub(super) runtime: u8,
    pub(super) functions: Vec<Box<dyn SourceFunction>>,
    /// For each id, a function and those that were inlined into it, outermost first.
    pub(super) frames: Vec<Rc<[SourceLine]>>,
    ids: FxHashMap<Rc<[SourceLine]>, u32>,
    labels: FxHashMap<&'static str, u32>,
}

impl FrameTable {
    pub fn add_function(&mut self, function: impl SourceFunction + 'static) -> u32 {
        self.functions.push(Box::new(function));
        self.functions.len() as u32 - 1
    }

    pub fn label(&mut self, name: &'static str, kind: FunctionKind) -> SourceLine {
        let known = self.labels.get(name).copied();
        let function = known.unwrap_or_else(|| self.add_function(Label(name.into(), kind)));
        self.labels.insert(name, function);
        SourceLine { function, line: 0 }
    }

    /// What stands for a machine frame that runs these lines, outermost first.
    pub fn show(&mut self, lines: &[SourceLine]) -> Shown {
        if lines.is_empty() {
            return Shown::Hidden;
        }
        let id = self.ids.get(lines).copied().unwrap_or_else(|| {
            let (lines, id) = (Rc::<[_]>::from(lines), self.frames.len() as u32);
            self.frames.push(lines.clone());
            self.ids.insert(lines, id);
            id
        });
        Shown::Interpreted { runtime: self.runtime, id }
    }
}
