//! What the virtual machines with a JIT compiler have in common.
//!
//! Their functions run on the native stack, which every sampler copies. The unwinder hands each
//! frame without call frame information to the machine's reader, which looks up its code in the
//! running process. So nothing runs inside the program, and it needs no flags.

pub mod cache;
pub mod frames;
pub mod memory;
pub mod namer;

use std::io::ErrorKind;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Warning, WarningKind};

use super::{Moment, NativeStack, Runtime};
use crate::assemble::{FrameNamer, ProfileAssembler};
use crate::collect::stacks::{Frame, Node};
use crate::event::{Sampler, SpaceId, ThreadRef};
use crate::procfs::is_running;
use crate::unwind::address_space::Mapping;
use crate::unwind::jit::{JitFrame, JitStep};
use frames::FrameTable;
use memory::ProcessMemory;
use namer::{END_OF_BLOCKED, END_OF_RUNNING, Namer, Role, Work};

/// The reader of one process's virtual machine.
pub trait Machine: Sized {
    /// What the machine's binary says of itself.
    type Build;
    const LANGUAGE: &str;

    /// A quick test, before the file is read.
    fn may_be_in(mapping: &Mapping) -> bool;

    /// `None` if the ELF file is not this machine.
    fn read_build(file: &object::File) -> Option<Self::Build>;

    /// `Ok(None)` is for a machine that has not started yet, and an error for one that cannot be read.
    fn attach(build: &Rc<Self::Build>, process: Process) -> Result<Option<Self>, Warning>;

    fn step(&mut self, frame: &mut JitFrame, table: &mut FrameTable) -> Option<JitStep>;

    /// Takes the file name of a library, and the name of a function in it.
    fn role(library: &str, function: &str) -> Role;

    /// The work to which a thread is given over, if it is one of the machine's own.
    fn work_of_thread(_thread: ThreadRef) -> Option<Work> {
        None
    }

    fn warning(&self) -> Option<Warning> {
        None
    }

    /// Drops all that refers to the [`FrameTable`].
    fn forget(&mut self);
}

pub struct Process {
    pub pid: u32,
    pub memory: ProcessMemory,
    /// That of the machine's binary.
    pub path: String,
    /// What to add to an address that the machine's binary states.
    pub bias: u64,
    /// How long ago the machine was first found not to have started.
    pub waited: Duration,
}

enum Found<M> {
    /// There was none in the map that was read at this time.
    Nothing(u64),
    /// Its binary has been loaded since this time at the latest.
    Starting(Instant),
    Unreadable,
    Running(Box<M>),
}

pub struct Jit<M: Machine> {
    machines: FxHashMap<SpaceId, Found<M>>,
    /// By path and inode.
    builds: FxHashMap<(String, u64), Option<Rc<M::Build>>>,
    table: FrameTable,
    warnings: Vec<Warning>,
}

impl<M: Machine> Default for Jit<M> {
    fn default() -> Self {
        let (machines, builds, table, warnings) = Default::default();
        Self { machines, builds, table, warnings }
    }
}

impl<M: Machine> Jit<M> {
    fn search(&mut self, pid: u32, since: Instant, frame: &mut JitFrame) -> Found<M> {
        let (space, modules) = (&mut frame.context.space, &mut *frame.context.modules);
        let candidates = space.mappings().iter().filter(|it| M::may_be_in(it));
        let candidates: Vec<_> = candidates.map(|it| (it.addresses.start, it.inode)).collect();
        let found = candidates.into_iter().find_map(|(start, inode)| {
            let site = space.site(modules, start)?;
            let (library, address) = modules.get(site);
            let build = self.builds.entry((library.path.clone(), inode)).or_insert_with(|| {
                let bytes = library.elf()?.bytes()?;
                M::read_build(&object::File::parse(&*bytes).ok()?).map(Rc::new)
            });
            Some((build.clone()?, library.path.clone(), start.wrapping_sub(address)))
        });
        let Some((build, path, bias)) = found else { return Found::Nothing(space.time()) };
        let attached = match ProcessMemory::open(pid) {
            Ok(memory) => {
                M::attach(&build, Process { pid, memory, path, bias, waited: since.elapsed() })
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_running(pid) => {
                Err(refusal(M::LANGUAGE))
            }
            Err(_) => return Found::Unreadable,
        };
        match attached {
            Ok(Some(machine)) => {
                self.warn(machine.warning());
                Found::Running(Box::new(machine))
            }
            Ok(None) => Found::Starting(since),
            Err(warning) => {
                self.warn(Some(warning));
                Found::Unreadable
            }
        }
    }

    fn warn(&mut self, warning: Option<Warning>) {
        let new = warning.filter(|it| !self.warnings.contains(it));
        self.warnings.extend(new);
    }

    fn runs_in(&self, pid: u32) -> bool {
        let mut spaces = [Sampler::Agent, Sampler::Tracer].into_iter();
        spaces.any(|sampler| {
            matches!(self.machines.get(&SpaceId { pid, sampler }), Some(Found::Running(_)))
        })
    }
}

impl<M: Machine> Runtime for Jit<M> {
    fn step(&mut self, runtime: u8, space: SpaceId, frame: &mut JitFrame) -> Option<JitStep> {
        let searched_since = match self.machines.get(&space) {
            Some(Found::Running(_) | Found::Unreadable) => None,
            Some(&Found::Nothing(time)) if time == frame.context.space.time() => None,
            Some(&Found::Starting(since)) => Some(since),
            Some(Found::Nothing(_)) | None => Some(Instant::now()),
        };
        if let Some(since) = searched_since {
            let found = self.search(space.pid, since, frame);
            self.machines.insert(space, found);
        }
        let Found::Running(machine) = self.machines.get_mut(&space)? else { return None };
        self.table.runtime = runtime;
        machine.step(frame, &mut self.table)
    }

    /// The program's frames are in the stack already. This folds the machine's own work.
    fn interleave(&mut self, stack: &mut NativeStack) -> Option<Node> {
        let node = stack.unwound.node;
        let is_native = matches!(stack.stacks.get(node).1, Frame::Code(_));
        if !is_native || !self.runs_in(stack.thread.pid) {
            return None;
        }
        if !matches!(stack.moment, Moment::Running(_)) {
            return Some(stack.push_own(Some(node), END_OF_BLOCKED));
        }
        let mut frames = std::iter::successors(Some(node), |&it| stack.stacks.get(it).0);
        let runs_program =
            frames.any(|it| matches!(stack.stacks.get(it).1, Frame::Interpreted { .. }));
        let work = (!runs_program).then(|| M::work_of_thread(stack.thread)).flatten();
        Some(match work.map(Work::label) {
            Some((name, kind)) => stack.stacks.push_label(None, name, kind),
            None => stack.push_own(Some(node), END_OF_RUNNING),
        })
    }

    fn namer(&self) -> Box<dyn FrameNamer + '_> {
        Box::new(Namer::new(&self.table, M::role))
    }

    fn add_to(&self, assembler: &mut ProfileAssembler) {
        for warning in &self.warnings {
            assembler.builder.add_warning(warning.clone());
        }
    }

    fn end_image(&mut self, space: SpaceId) {
        self.machines.remove(&space);
    }

    fn forget(&mut self) {
        self.table = FrameTable::default();
        self.machines.retain(|space, _| is_running(space.pid));
        self.builds.retain(|_, build| build.as_ref().is_some_and(|it| Rc::strong_count(it) > 1));
        for found in self.machines.values_mut() {
            if let Found::Running(machine) = found {
                machine.forget();
            }
        }
    }
}

fn refusal(language: &str) -> Warning {
    Warning {
        kind: WarningKind::MissingNames,
        text: format!(
            "The system does not let the recorder read the memory of a {language} process, so only \
             its native frames are shown."
        ),
        remedy: "Run as root, which in a container needs `--cap-add SYS_PTRACE`.".into(),
    }
}
