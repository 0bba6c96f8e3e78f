//! The traced threads: which process each is in, and what it is in the middle of.

use std::cell::RefCell;
use std::rc::Rc;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::targets::{Descriptors, Role};
use crate::model::*;

#[derive(Default)]
pub(super) struct Tasks {
    /// A row for each of the profile's threads.
    pub all: Table<ThreadId, Task>,
    /// By id. The first task has id 0 until a line shows its own.
    living: FxHashMap<u32, ThreadId>,
    /// The task that last began to make another. A child's lines can come before that returns.
    spawning: Option<ThreadId>,
    /// The id in strace's last "Process N attached".
    pub announced: Option<u32>,
}

#[derive(Default)]
pub(super) struct Task {
    pub descriptors: Rc<RefCell<Descriptors>>,
    /// A call whose line was interrupted.
    pub unfinished: Option<Unfinished>,
}

pub(super) struct Unfinished {
    pub call: super::Kind,
    pub start: Option<u64>,
    pub arguments: Vec<u8>,
}

impl Tasks {
    /// On stderr a line has an id only while several tasks are traced.
    #[inline]
    pub fn of_line(
        &mut self,
        builder: &mut ProfileBuilder,
        id: Option<u32>,
        resumes: bool,
    ) -> ThreadId {
        let only =
            || self.living.values().next().filter(|_| id.is_none() && self.living.len() == 1);
        if let Some(&known) = self.living.get(&id.unwrap_or(0)).or_else(only) {
            return known;
        }
        let Some(id) = id else {
            // With `-qq` the others end unseen, and the oldest is likeliest to be left.
            return self.all.ids().next().unwrap_or_else(|| self.add(builder, 0, None, b""));
        };
        let parent = self.spawning.and_then(|parent| {
            let call = self.all[parent]
                .unfinished
                .as_ref()
                .filter(|call| call.call.role == Role::Spawn)?;
            Some((parent, call.arguments.clone()))
        });
        let is_child = !resumes && (parent.is_some() || self.announced == Some(id));
        if !is_child && let Some(first) = self.living.remove(&0) {
            for thread in builder.threads.iter_mut().filter(|thread| thread.pid == 0) {
                thread.pid = id;
            }
            builder.threads[first].tid = id;
            self.living.insert(id, first);
            return first;
        }
        let (parent, flags) = parent.unzip();
        self.add(builder, id, parent, &flags.unwrap_or_default())
    }

    pub fn begins_to_spawn(&mut self, parent: ThreadId) {
        self.spawning = Some(parent);
    }

    /// `flags` are the arguments of the call that returned `child`.
    pub fn spawned(
        &mut self,
        builder: &mut ProfileBuilder,
        parent: ThreadId,
        child: u32,
        flags: &[u8],
        follows: bool,
    ) {
        if follows && !self.living.contains_key(&child) {
            self.add(builder, child, Some(parent), flags);
        }
    }

    pub fn exited(&mut self, builder: &ProfileBuilder, task: ThreadId) {
        self.living.remove(&builder.threads[task].tid);
        self.all[task] = Task::default();
    }

    fn add(
        &mut self,
        builder: &mut ProfileBuilder,
        id: u32,
        parent: Option<ThreadId>,
        flags: &[u8],
    ) -> ThreadId {
        let has = |flag: &str| memmem::find(flags, flag.as_bytes()).is_some();
        let unnamed = builder.string("");
        let mut thread = Thread { pid: id, tid: id, name: unnamed, process: unnamed };
        let mut task = Task::default();
        if let Some(parent) = parent {
            let (theirs, descriptors) = (builder.threads[parent], &self.all[parent].descriptors);
            thread = Thread {
                tid: id,
                pid: if has("CLONE_THREAD") { theirs.pid } else { id },
                ..theirs
            };
            task.descriptors = match has("CLONE_FILES") {
                true => Rc::clone(descriptors),
                false => Rc::new(RefCell::clone(descriptors)),
            };
        }
        builder.threads.push(thread);
        let task = self.all.push(task);
        self.living.insert(id, task);
        task
    }
}
