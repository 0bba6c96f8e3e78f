//! The package, gem or module that a script belongs to. Each is a row of the table of libraries, whose
//! path is its folder without a version.

use super::{Function, LibraryId, Location, LocationId, Place, ProfileBuilder};

const PYTHON: &str = "Python standard library";
const RUBY: &str = "Ruby standard library";
const NODE: &str = "Node.js standard library";

impl ProfileBuilder {
    /// The package of the source file at `path`. A program's own files are in none.
    pub fn package(&mut self, path: &str) -> Option<LibraryId> {
        package_of(path).map(|package| self.library(package, &[]))
    }

    /// A frame of an interpreted function, in its package. A line of 0 is unknown.
    pub fn script_frame(
        &mut self,
        name: &str,
        path: &str,
        first_line: u32,
        line: u32,
    ) -> LocationId {
        let (file, library) = (Some(self.file(path)), self.package(path));
        let function =
            Function { file, library, line: first_line, ..Function::named(self.string(name)) };
        let function = self.function(function);
        self.location(Location {
            place: Place { file, line, address: 0 },
            ..Location::of(function)
        })
    }
}

fn package_of(path: &str) -> Option<&str> {
    // The path up to the end of the name that follows the last `folder`.
    let after = |folder: &str, length: fn(&str) -> Option<usize>| {
        let start = path.rfind(folder)? + folder.len();
        Some(&path[..start + length(&path[start..])?])
    };
    let python = |rest: &str| rest.find(['/', '.']);
    let node =
        |rest: &str| rest.match_indices('/').nth(rest.starts_with('@').into()).map(|it| it.0);
    let is_before_version = |folder: &str| {
        path.split(folder).skip(1).any(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
    };
    (after("/site-packages/", python).or_else(|| after("/dist-packages/", python)))
        .or_else(|| after("/node_modules/", node))
        .or_else(|| after("/gems/", gem_name).filter(|_| !path.ends_with(".py")))
        .or_else(|| after("/vendor_ruby/", python))
        .or_else(|| {
            let is_python = is_before_version("/lib/python") || is_before_version("/lib64/python");
            let is_ruby = is_before_version("/ruby/") && path.ends_with(".rb");
            [
                (is_python || path.starts_with("<frozen "), PYTHON),
                (is_ruby || path.starts_with("<internal:"), RUBY),
                (path.starts_with("node:"), NODE),
            ]
            .into_iter()
            .find_map(|(is_it, name)| is_it.then_some(name))
        })
}

/// A gem's folder is its name and then its version, or the commit that Bundler has checked out.
fn gem_name(rest: &str) -> Option<usize> {
    let folder = &rest[..rest.find('/')?];
    let is_version = |text: &str| {
        text.starts_with(|it: char| it.is_ascii_digit()) && text.contains('.')
            || text.len() == 12 && text.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let mut dashes = folder.match_indices('-').map(|(at, _)| at);
    dashes.find(|&at| folder[at + 1..].split('-').next().is_some_and(is_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_in_the_package_that_installed_it() {
        for (path, expected) in [
            ("/v/lib/python3.12/site-packages/pandas/core/frame.py", Some("pandas")),
            ("/usr/lib/python3/dist-packages/six.py", Some("six")),
            ("/usr/lib/python3.11/json/decoder.py", Some(PYTHON)),
            ("<frozen importlib._bootstrap>", Some(PYTHON)),
            ("/a/node_modules/express/node_modules/qs/lib/parse.js", Some("qs")),
            ("/a/node_modules/@babel/core/lib/index.js", Some("@babel/core")),
            ("node:fs", Some(NODE)),
            ("/var/lib/gems/3.1.0/gems/aws-sdk-s3-1.2.0/lib/s3.rb", Some("aws-sdk-s3")),
            ("/g/gems/nokogiri-1.15.0-x86_64-linux/lib/nokogiri.rb", Some("nokogiri")),
            ("/g/bundler/gems/rails-0a1b2c3d4e5f/lib/rails.rb", Some("rails")),
            ("/usr/lib/ruby/vendor_ruby/rack/builder.rb", Some("rack")),
            ("/usr/lib/ruby/3.1.0/ipaddr.rb", Some(RUBY)),
            ("/home/me/shop/gems/cart/price.rb", None),
            ("/home/me/lib/python_tools/run.py", None),
        ] {
            let mut builder = ProfileBuilder::new("test");
            let package = builder.package(path);
            assert_eq!(package.map(|it| builder.library_name(it)), expected, "{path}");
        }
    }
}
