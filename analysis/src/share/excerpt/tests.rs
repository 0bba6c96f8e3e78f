use std::sync::Arc;

use super::*;
use crate::listing::{Listing, Options};
use crate::query::Query;
use crate::select::Selection;

/// Each line of `marked` begins with a mark: `>` for a line of `function` that was sampled, `+`
/// for another that is to be kept, and `-` for one that is to be left out.
fn profile(path: &str, function: &str, marked: &str) -> Profile {
    let mut builder = ProfileBuilder::new("test");
    builder.metric("samples", Unit::Samples);
    let (file, thread) = (builder.file(path), builder.thread(1, 1, "", ""));
    builder.files[file].text = Some(marked.lines().map(|it| format!("{}\r\n", &it[1..])).collect());
    let function = Function { file: Some(file), ..Function::named(builder.string(function)) };
    let function = builder.function(function);
    for (_, line) in marked.lines().zip(1..).filter(|(text, _)| text.starts_with('>')) {
        let place = Place { file: Some(file), line, address: 0 };
        let location = builder.location(Location { function, place, inlined: false });
        let stack = builder.stack(None, location);
        builder.sample(stack, thread, None, &[1.0]);
    }
    builder.finish()
}

fn excerpt(mut profile: Profile) -> Profile {
    keep_sampled_functions(&mut profile);
    profile
}

#[track_caller]
fn check(path: &str, function: &str, marked: &str) {
    let profile = excerpt(profile(path, function, marked));
    let expected = marked.lines().map(|line| (!line.starts_with('-')).then(|| &line[1..]));
    assert_eq!(Vec::from_iter(profile.files[FileId::at(0)].lines()), Vec::from_iter(expected));
}

const C: &str = r#"-const char *above = "secret";
-/* work(secret) */
+static int work(int count,
+                int step)
+{
+    int sum = 0; // }
+#ifdef FAST
+
>    sum += work(count - 1, '}');
+#endif
+out:
+    return sum;
+}
-#define BELOW "secret"
-int other(void) {
-    return work(1, 2);
-}"#;

#[test]
fn a_function_in_braces_is_kept_and_its_neighbours_are_not() {
    check("a.c", "work", C);
    check("a.c", "work.part.0", C);
    check("a.c", "work", "-int a;\n>void work(void) { spin(); }\n-  // secret\n-  int secret;\n-}");
    check("a.c", "work", "-int a;\n+void work(void) {\n>  spin(); }\n-  int secret;");
    check(
        "a.cc",
        "shop::Cart<int>::total(std::vector<int> const&) const",
        "-class Cart {\n-  int secret;\n+  int total(V v) const {\n+    if (v) {\n>      f();\n+    }\n+  }\n-  int secret;\n-};",
    );
    check(
        "a.rs",
        "<shop::Cart as core::fmt::Debug>::fmt",
        "-impl Debug for Cart {\n-    // secret\n+    fn fmt<T>(\n+        &self,\n+    ) -> R\n+    where\n+        T: A,\n+    {\n>        f()\n+    }\n-    const S: u8 = 1;\n-}",
    );
    check(
        "a.go",
        "main.(*Cart).Total",
        "-var secret = 1\n+func (c *Cart) Total(a interface{}) {\n>\tf(`\n+}`)\n+\tg()\n+}\n-var secret = 2",
    );
    check(
        "a.js",
        "total",
        "-const secret = 1\n+const total = ({ a }) => {\n>  f()\n+  g()\n+}\n-const secret = 2",
    );
}

#[test]
fn an_indented_function_is_kept_and_its_neighbours_are_not() {
    check("a.py", "total", "+def total():\n>    f()\n-try:\n-    KEY = 'secret'");
    check(
        "a.py",
        "Cart.total (a.py:5)",
        "-class Cart:\n-    KEY = 'secret'\n+    def total(self, a={}):\n+        '''Adds\n+up.'''\n>        f()\n+        return 1\n-\n-    # secret\n-    KEY = 'secret'",
    );
    check(
        "a.rb",
        "Shop::Cart#empty?",
        "-class Cart\n-  KEY = 'secret'\n+  def empty?\n>    f\n+  rescue Error\n+    g\n+  end\n-  KEY = 'secret'\n-end",
    );
    check(
        "a.rb",
        "block in <main>",
        "-KEY = 'secret'\n+get '/' do\n+  if a\n>    f\n+  end\n+end\n-KEY = 'secret'",
    );
}

#[test]
fn a_name_in_a_comment_or_a_string_begins_no_function() {
    let python =
        "-'''Write\n-def total():\n-'''\n-KEY = 'secret'\n-'''a'''\n+def total():\n>    f()";
    check("a.py", "total", python);
    check(
        "a.c",
        "work",
        "-/*\n-work(n) adds.\n-*/\n-  int secret;\n+  void work() {\n>    f();\n+  }",
    );
    check("a.rb", "Cart#==", "-KEY = 'secret'\n+def ==(other)\n>  f\n+end");
}

#[test]
fn without_bounds_only_the_sampled_lines_are_kept() {
    check("a.rb", "<main>", "-KEY = 'secret'\n>first\n-KEY = 'secret'\n>second\n-KEY = 'secret'");
    check("a.py", "Cart", "-class Cart(Base):\n-    KEY = 'secret'\n>    rates = load()");
    check("a.c", "work", "-int secret;\n-void work(void) {\n-int a;\n>spin();\n-}\n-int secret;");
}

#[test]
fn nothing_is_kept_of_data_of_minified_code_or_by_line_numbers_that_have_moved() {
    let mut edited = profile("a.c", "work", "-void work(void) {}\n>int secret;");
    edited.files[FileId::at(0)].changed = true;
    for profile in [
        edited,
        profile("database.yml", "block", "-a: 1\n>password: secret"),
        profile("a.js", "work", &format!(">function work() {{}} {}", "var secret;".repeat(100))),
    ] {
        assert_eq!(excerpt(profile).files[FileId::at(0)].lines().flatten().count(), 0);
    }
}

#[test]
fn a_listing_shows_what_is_left_out_and_keeps_the_line_numbers() {
    let profile = Arc::new(excerpt(profile("a.c", "work", C)));
    let selection = Selection::new(profile, &Query::default()).unwrap();
    let listing = Listing::new(&selection, FunctionId::at(0), &Options::default()).to_string();
    let rows: Vec<String> =
        listing.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[2], "a.c");
    assert_eq!(rows[4..6], ["… 2 lines left out by the sender", "3 static int work(int count,"]);
    assert!(rows.contains(&"1 1 9 sum += work(count - 1, '}');".into()), "{listing}");
    assert_eq!(rows.last().unwrap(), "… 4 lines left out by the sender");
}

#[test]
fn excerpts_of_one_file_add_up_to_an_unchanged_file() {
    let first = excerpt(profile("a.c", "f", "-int a;\n>void f() {}\n-void g() {}"));
    let second = excerpt(profile("a.c", "g", "-int a;\n-void f() {}\n>void g() {}"));
    let sum = Profile::merge(vec![first, second]).unwrap();
    let file = &sum.files[FileId::at(0)];
    assert_eq!(Vec::from_iter(file.lines()), [None, Some("void f() {}"), Some("void g() {}")]);
    assert!(!file.changed);
}
