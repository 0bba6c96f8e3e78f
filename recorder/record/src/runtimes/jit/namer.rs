//! Names a virtual machine's frames for one profile, and folds its own native frames away.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{
    Function, FunctionId, FunctionKind, GARBAGE_COLLECTION, Location, LocationId, Place,
    ProfileBuilder, StackId,
};

use super::frames::{FrameTable, SourceLine};
use crate::assemble::FrameNamer;

/// The id that follows a stack's last native frame. It stands for no function.
pub const END_OF_NATIVE_FRAMES: u32 = u32::MAX;

/// What a native function is to a virtual machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It only passes a call on to the program's code.
    Dispatch,
    Work(Work),
    Other,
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
        let Some(lines) = self.table.frames.get(id as usize) else {
            return self.fold_work(caller.expect("native frames come before their end"), builder);
        };
        let mut stack = caller;
        while let Some(dispatch) =
            stack.filter(|&it| self.role(it, builder) == Some(Role::Dispatch))
        {
            stack = builder.stacks[dispatch].caller;
        }
        for (index, &line) in lines.iter().enumerate() {
            let location = self.location(line, index > 0, builder);
            stack = Some(builder.stack(stack, location));
        }
        stack.expect("a frame has at least one function")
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

    /// Puts one frame in the place of the native frames of the machine's own work, if `stack` ends
    /// in such. It follows the function of the program that caused the work, if there is one.
    fn fold_work(&mut self, stack: StackId, builder: &mut ProfileBuilder) -> StackId {
        let (mut caller, mut outermost) = (Some(stack), None);
        while let Some((frame, role)) = caller.and_then(|it| Some((it, self.role(it, builder)?))) {
            if let Role::Work(work) = role {
                outermost = Some(work);
            }
            caller = builder.stacks[frame].caller;
        }
        let Some((name, kind)) = outermost.map(Work::label) else { return stack };
        let location = builder.frame(name, kind);
        builder.stack(caller, location)
    }
}
