//! Unwinds and names the stacks of processes that another tool recorded, and that are long gone.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use stackglass_analysis::model::{FunctionKind, KERNEL, Profile};
use stackglass_ring::arch::Registers;

use super::assemble::{ProfileAssembler, SymbolCache};
use super::library::{Contents, VDSO};
use super::recording::Recording;
use super::ruby::Ruby;
use super::space::Process;
use super::stacks::Frame;
pub use super::stacks::Node as Stack;
use super::unwind::{Copied, Scene, Trail, Unwinder};

/// Code that a process mapped.
#[derive(Clone)]
pub struct Mapped {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: String,
    /// Where that build is now.
    pub file: Option<PathBuf>,
}

pub struct Replay {
    recording: Recording,
    unwinder: Unwinder,
    images: FxHashMap<u32, Image>,
    /// The recorded path of each file that is read from elsewhere.
    moved: FxHashMap<String, String>,
}

#[derive(Default)]
struct Image {
    /// By address, and apart. A child shares its parent's until either maps something.
    mapped: Rc<BTreeMap<u64, Mapped>>,
    /// Made from `mapped` when a sample needs it.
    process: Option<Process>,
}

impl Default for Replay {
    fn default() -> Self {
        let mut recording = Recording::default();
        recording.code.is_replayed = true;
        let (unwinder, images, moved) = Default::default();
        Self { recording, unwinder, images, moved }
    }
}

impl Replay {
    pub fn map(&mut self, pid: u32, new: Mapped) {
        let image = self.images.entry(pid).or_default();
        image.process = None;
        let mapped = Rc::make_mut(&mut image.mapped);
        let Range { start, end } = new.addresses;
        let covered = mapped.range(..end).rev().take_while(|(_, old)| old.addresses.end > start);
        for old in covered.map(|(_, old)| old.clone()).collect::<Vec<_>>() {
            let Range { start: old_start, end: old_end } = old.addresses;
            mapped.remove(&old_start);
            if old_end > end {
                let offset = old.offset.wrapping_add(end - old_start);
                mapped.insert(end, Mapped { addresses: end..old_end, offset, ..old.clone() });
            }
            if old_start < start {
                mapped.insert(old_start, Mapped { addresses: old_start..start, ..old });
            }
        }
        if let Some(file) = new.file.as_ref().filter(|file| **file != *new.path) {
            self.moved.insert(file.to_string_lossy().into(), new.path.clone());
        }
        mapped.insert(start, new);
    }

    pub fn exec(&mut self, pid: u32) {
        self.images.remove(&pid);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let mapped = self.images.get(&parent).map(|image| image.mapped.clone()).unwrap_or_default();
        self.images.insert(child, Image { mapped, process: None });
    }

    /// The stack with these addresses, innermost first.
    pub fn chain(&mut self, pid: u32, addresses: &[u64]) -> Option<Stack> {
        let mut stack = None;
        for (depth, address) in addresses.iter().enumerate().rev() {
            // A return address may lie just past its function.
            let address = address.wrapping_sub(u64::from(depth > 0));
            let process = self.images.entry(pid).or_default().process(pid);
            stack = Some(match process.at(0).site(&mut self.recording.code, address) {
                Some(site) => self.recording.stacks.push(stack, Frame::Code(site)),
                None => self.unknown(stack),
            });
        }
        stack
    }

    /// `memory` starts at the stack pointer. Also returns whether the stack is cut.
    pub fn unwind(&mut self, pid: u32, registers: &Registers, memory: &[u8]) -> (Stack, bool) {
        let Recording { code, stacks, .. } = &mut self.recording;
        let space = self.images.entry(pid).or_default().process(pid).at(0);
        let mut scene = Scene { code, space, memory: &mut Copied(registers.sp(), memory) };
        let trail = &mut Trail::default();
        let outcome = self.unwinder.walk(&mut scene, registers.into(), trail);
        let unwound = self.unwinder.finish(outcome, None, code, stacks, trail);
        (unwound.node, unwound.is_cut)
    }

    /// Kernel frames with no names become one.
    pub fn in_kernel(&mut self, caller: Option<Stack>, name: &str) -> Stack {
        let stacks = &mut self.recording.stacks;
        let frame = stacks.label(name, FunctionKind::Kernel);
        let repeated = caller.filter(|&caller| name == KERNEL && stacks.get(caller).1 == frame);
        repeated.unwrap_or_else(|| stacks.push(caller, frame))
    }

    pub fn unknown(&mut self, caller: Option<Stack>) -> Stack {
        self.recording.stacks.push_label(caller, "[unknown]", FunctionKind::Unnamed)
    }

    /// Names the stacks. `fill` adds the metrics and the samples.
    pub fn into_profile(
        mut self,
        fill: impl FnOnce(&mut ProfileAssembler) -> Result<()>,
    ) -> Result<Profile> {
        let mut names = SymbolCache::default();
        names.update(&self.recording.code);
        let mut lost = Vec::new();
        for library in &mut self.recording.code.libraries {
            if let Some(path) = self.moved.get(&library.path) {
                library.path.clone_from(path);
            }
            lost.extend(matches!(library.contents, Contents::Lost).then(|| library.path.clone()));
        }
        let ruby = Ruby::default();
        let mut naming = ProfileAssembler::new(&self.recording, &names, &ruby, 0);
        fill(&mut naming)?;
        if let [first, others @ ..] = &lost[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            naming.builder.warn(
                format!("Functions have no names, for want of the build that was profiled: {first}{more}."),
                "Give each file with `--binary`.",
            );
        }
        let profile = naming.finish();
        profile.validate()?;
        Ok(profile)
    }
}

impl Image {
    fn process(&mut self, pid: u32) -> &mut Process {
        self.process.get_or_insert_with(|| {
            let mut maps = String::new();
            self.mapped.values().for_each(|mapped| mapped.describe(&mut maps));
            let mut process = Process::new(pid);
            process.set(0, maps.as_bytes(), 0);
            process
        })
    }
}

impl Mapped {
    /// Appends its line of `/proc/PID/maps`. No file has the inode that is given for a lost one.
    fn describe(&self, maps: &mut String) {
        let is_file = self.path.starts_with('/') && !self.path.starts_with("//");
        let (path, inode) =
            match self.file.as_ref().and_then(|file| Some((file, file.metadata().ok()?))) {
                Some((file, facts)) => (file.to_string_lossy(), facts.ino()),
                // The vDSO of another kernel has other functions than ours.
                None if self.path == VDSO => ("linux-vdso.so.1".into(), u64::MAX),
                None => (self.path.as_str().into(), if is_file { u64::MAX } else { 0 }),
            };
        let (Range { start, end }, offset, path) =
            (&self.addresses, self.offset, path.replace('\n', " "));
        writeln!(maps, "{start:x}-{end:x} r-xp {offset:x} 00:00 {inode} {path}").ok();
    }
}
