//! Names a virtual machine's frames for one profile, and folds its own native frames away.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{
    Function, FunctionId, FunctionKind, GARBAGE_COLLECTION, Location, LocationId, Place,
    ProfileBuilder, StackId,
};

use super::frames::{FrameTable, SourceLine};
use crate::assemble::FrameNamer;

/// The ids that follow the last native frame of a running and of a blocked thread. They stand for
/// no function.
pub const END_OF_RUNNING: u32 = u32::MAX;
pub const END_OF_BLOCKED: u32 = u32::MAX - 1;

/// What a native function is to a virtual machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It does what the program's code says, and is never shown.
    Interpreter,
    /// It is not shown when it has only passed a call on to the program's code.
    Dispatch,
    Work(Work),
    Other,
}

impl Role {
    fn work(self) -> Option<Work> {
        if let Self::Work(work) = self { Some(work) } else { None }
    }
}

/// Work of the machine's own. One frame stands for all the functions that do it.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    GarbageCollection,
    Compilation,
}

impl Work {
    pub fn label(self) -> (&'static str, FunctionKind) {
        match self {
            Self::GarbageCollection => (GARBAGE_COLLECTION, FunctionKind::Gc),
            Self::Compilation => ("[JIT compilation]", FunctionKind::Runtime),
        }
    }
}

pub struct Namer<'a> {
    table: &'a FrameTable,
    /// Takes the file name of a library, and the name of a function in it.
    role_of: fn(&str, &str) -> Role,
    functions: Vec<Option<FunctionId>>,
    /// `None` for the program's own functions.
    roles: FxHashMap<FunctionId, Option<Role>>,
}

impl FrameNamer for Namer<'_> {
    fn extend(
        &mut self,
        caller: Option<StackId>,
        id: u32,
        builder: &mut ProfileBuilder,
    ) -> StackId {
        let (base, mut native) = self.split(caller, builder);
        let mut own = Vec::new();
        if let Some(lines) = self.table.frames.get(id as usize) {
            while native.pop_if(|frame| frame.1 == Role::Dispatch).is_some() {}
            own.extend(
                lines.iter().zip(0..).map(|(&it, index)| self.location(it, index > 0, builder)),
            );
        } else if id == END_OF_RUNNING
            && let Some((name, kind)) =
                native.iter().find_map(|frame| frame.1.work()).map(Work::label)
        {
            native.clear();
            own.push(builder.frame(name, kind));
        }
        let locations = native.into_iter().map(|frame| frame.0).chain(own);
        let stack = locations.fold(base, |caller, location| Some(builder.stack(caller, location)));
        stack.or(caller).expect("native frames come before their end")
    }
}

impl<'a> Namer<'a> {
    pub fn new(table: &'a FrameTable, role_of: fn(&str, &str) -> Role) -> Self {
        let functions = vec![None; table.functions.len()];
        Self { table, role_of, functions, roles: FxHashMap::default() }
    }

    fn location(
        &mut self,
        line: SourceLine,
        inlined: bool,
        builder: &mut ProfileBuilder,
    ) -> LocationId {
        let index = line.function as usize;
        let function = *self.functions[index].get_or_insert_with(|| {
            let described = self.table.functions[index].describe(builder);
            let function = builder.function(described);
            self.roles.insert(function, None);
            function
        });
        let place = Place { file: builder.functions[function].file, line: line.line, address: 0 };
        builder.location(Location { function, place, inlined })
    }

    /// That of a stack's innermost function.
    fn role(&mut self, stack: StackId, builder: &ProfileBuilder) -> Option<Role> {
        let id = builder.leaf(stack);
        *self.roles.entry(id).or_insert_with(|| {
            let Function { library, .. } = builder.functions[id];
            let library = library.map_or("", |library| builder.library_name(library));
            Some((self.role_of)(library, builder.name(id)))
        })
    }

    /// The stack up to its last function of the program, and the native frames after that which are
    /// not the interpreter's, outermost first.
    fn split(
        &mut self,
        mut stack: Option<StackId>,
        builder: &ProfileBuilder,
    ) -> (Option<StackId>, Vec<(LocationId, Role)>) {
        let mut native = Vec::new();
        while let Some((frame, role)) = stack.and_then(|it| Some((it, self.role(it, builder)?))) {
            native.extend(
                (role != Role::Interpreter).then_some((builder.stacks[frame].location, role)),
            );
            stack = builder.stacks[frame].caller;
        }
        native.reverse();
        (stack, native)
    }
}
