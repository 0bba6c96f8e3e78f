//! Names a wait on a futex, now that the functions which led to it have names.

use stackglass_analysis::model::{LockKind, StackId, Target, Wait};

use super::ProfileAssembler;
use crate::collect::locks::futex::start_of_rwlock;
use crate::collect::stacks::Futex;

impl ProfileAssembler<'_> {
    /// Only a lock is called one, and it goes by its variable if it is a global.
    pub(super) fn name_futex(&mut self, caller: Option<StackId>, futex: Futex) -> String {
        let by_name = caller.and_then(|caller| self.builder.lock_kind(caller));
        let start = match by_name {
            Some(LockKind::PosixReadWrite) => Some(start_of_rwlock(futex.address)),
            Some(LockKind::AtFutex) => Some(futex.address),
            Some(LockKind::Parked) | None => futex.has_owner.then_some(futex.address),
        };
        let target = start.map_or(Target::futex_at(futex.address), |start| {
            let variable = futex.variable.and_then(|(library, stated)| {
                let elf = self.recording.modules.libraries[library as usize].elf()?;
                let stated = stated.wrapping_sub(futex.address.wrapping_sub(start));
                let name = elf.symbols.with_binary(|binary| binary.variable_at(stated))??;
                // Static variables of different files or functions may have one name.
                let first = *self.lock_names.entry(name.clone()).or_insert((library, stated));
                Some(if first == (library, stated) { name } else { format!("{name}@{stated:#x}") })
            });
            Target::lock(variable.unwrap_or_else(|| format!("{start:#x}")))
        });
        Wait::new("futex", Some(target)).to_string()
    }
}
