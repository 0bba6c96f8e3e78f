//! The source file of each class. JFR does not state it, so it is derived from the class's name.
//!
//! Java requires a public class to be in the file of its name. The JVM's other languages have no
//! such rule, so in their packages the class's own name stands for the file, without an ending.

use rustc_hash::FxHashSet;

use crate::import::java_names;
use crate::model::*;

/// The packages of the other languages' own libraries.
const LANGUAGE_PACKAGES: [&str; 7] = [
    "kotlin/",
    "kotlinx/",
    "scala/",
    "groovy/",
    "org/codehaus/groovy/",
    "org/apache/groovy/",
    "clojure/",
];

#[derive(Default)]
pub struct SourceFiles {
    /// The packages in which some method was not compiled from Java.
    other_languages: FxHashSet<String>,
}

impl SourceFiles {
    /// The file of a method. Its path is final only after [`Self::finish`].
    pub fn of_method(
        &mut self,
        class: &str,
        name: &str,
        descriptor: &str,
        builder: &mut ProfileBuilder,
    ) -> FileId {
        let outermost = class.split(['$', '+']).next().unwrap_or(class);
        if outermost.ends_with("Kt") || is_of_another_language(class, name, descriptor) {
            self.other_languages.insert(java_names::package(outermost).into());
        }
        builder.file(&format!("{outermost}.java"))
    }

    /// Removes the ending from the files of every package that has shown another language.
    pub fn finish(self, builder: &mut ProfileBuilder) {
        for id in builder.files.ids() {
            let class = builder.file_path(id).trim_end_matches(".java").to_owned();
            if self.other_languages.contains(java_names::package(&class)) {
                builder.files[id].path = builder.string(&class);
            }
        }
    }
}

/// Whether the method uses another language's types, or has a name that its compiler generates.
fn is_of_another_language(class: &str, name: &str, descriptor: &str) -> bool {
    let has_its_types = LANGUAGE_PACKAGES
        .iter()
        .any(|package| class.starts_with(package) || descriptor.contains(&format!("L{package}")));
    let is_kotlin =
        name.ends_with("$default") || name == "invokeSuspend" || class.ends_with("$Companion");
    let is_scala = name.starts_with("$anonfun$") || class.ends_with('$');
    let is_groovy = name == "doCall" && class.contains("_closure");
    let is_clojure = name == "invokeStatic" && class.contains('$');
    has_its_types || is_kotlin || is_scala || is_groovy || is_clojure
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The path for the class `shop/Cart` in a file that also has the given method.
    fn path_beside(class: &str, name: &str, descriptor: &str) -> String {
        let (mut files, mut builder) = (SourceFiles::default(), ProfileBuilder::new("JFR"));
        let cart = files.of_method("shop/Cart$Item", "price", "()I", &mut builder);
        files.of_method(class, name, descriptor, &mut builder);
        files.finish(&mut builder);
        builder.file_path(cart).into()
    }

    #[test]
    fn a_class_is_in_a_java_file_unless_its_package_has_another_language() {
        assert_eq!(path_beside("shop/Order", "lambda$total$0", "()V"), "shop/Cart.java");
        assert_eq!(path_beside("okhttp3/UtilKt", "read", "()V"), "shop/Cart.java");
        for (class, name, descriptor) in [
            ("shop/MainKt", "main", "()V"),
            ("shop/Order", "total$default", "()V"),
            ("shop/Order", "each", "(Lscala/Function1;)V"),
            ("shop/Order$", "apply", "()V"),
            ("shop/Order$_total_closure1", "doCall", "()V"),
            ("shop/core$total", "invokeStatic", "()V"),
        ] {
            assert_eq!(path_beside(class, name, descriptor), "shop/Cart", "{class} {name}");
        }
    }
}
