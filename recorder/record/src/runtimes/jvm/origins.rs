//! Where a JVM's classes came from: their jars and their source files.

use std::cell::RefCell;

use super::jars::Jars;
use super::sources::Sources;

pub struct Origins {
    jars: RefCell<Jars>,
    sources: RefCell<Sources>,
}

/// The JDK's own classes are in no jar, and their sources are not the user's.
fn is_of_jdk(class: &str) -> bool {
    ["java/", "jdk/", "sun/"].iter().any(|start| class.starts_with(start))
}

impl Origins {
    pub fn of_running(pid: u32) -> Self {
        Self { jars: Jars::new(pid).into(), sources: Sources::of_running(pid).into() }
    }

    /// Call while the process runs, for each class that will be asked about.
    pub fn note_class(&self, class: &str) {
        if !is_of_jdk(class) {
            self.jars.borrow_mut().note_open_files();
        }
    }

    /// Call often while the process runs, since `note_class` may have put its search off.
    pub fn catch_up(&self) {
        self.jars.borrow_mut().look_if_wanted();
    }

    pub fn jar_of(&self, class: &str) -> Option<String> {
        (!is_of_jdk(class)).then(|| self.jars.borrow_mut().path_of(class))?
    }

    /// The path of the source file `name` of `package`, which is written as `com/shop`. It is
    /// relative if the file was not found. `project` is the folder of the user's code.
    pub fn source_of(&self, package: &str, name: &str, project: &str) -> String {
        let relative = if package.is_empty() { name.into() } else { format!("{package}/{name}") };
        let found =
            (!is_of_jdk(&relative)).then(|| self.sources.borrow_mut().find(package, name, project));
        found.flatten().unwrap_or(relative)
    }
}
