//! Builds the explorer and writes `$OUT_DIR/page.rs`, which lists its files, gzipped.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use wasm_bindgen_cli_support::Bindgen;

use crate::Build;

const TARGET: &str = "wasm32-unknown-unknown";

/// A path on the site, and what is served there.
type File = (String, Vec<u8>);

pub fn embed(build: &Build) -> Result<()> {
    println!("cargo::rerun-if-env-changed=STACKGLASS_NO_PAGE");
    let wanted = env::var_os("STACKGLASS_NO_PAGE").is_none_or(|value| value.is_empty())
        && !build.is_lint()
        && env::var("PROFILE")? == "release";
    let mut files = Vec::new();
    if wanted {
        build.watch(&["web", "static", "analysis/src", "Cargo.toml", "Cargo.lock"]);
        files.extend(programs(build)?);
        files.extend(static_files(&build.workspace.join("static"))?);
    }

    let mut code = String::from("pub static FILES: &[(&str, &[u8])] = &[\n");
    for (index, (path, bytes)) in files.iter().enumerate() {
        let packed = build.out.join(format!("page-{index}.gz"));
        let mut encoder = GzEncoder::new(fs::File::create(&packed)?, Compression::default());
        encoder.write_all(bytes)?;
        encoder.finish()?;
        writeln!(code, "    ({path:?}, include_bytes!({packed:?})),")?;
    }
    Ok(fs::write(build.out.join("page.rs"), code + "];\n")?)
}

/// The page and the worker: each a wasm module with the script that binds it.
fn programs(build: &Build) -> Result<Vec<File>> {
    let libraries = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    ensure!(
        Path::new(String::from_utf8(libraries.stdout)?.trim()).exists(),
        "the explorer needs Rust's WebAssembly target: run `rustup target add {TARGET}`"
    );
    let built = build.nested(("stackglass-web", ""), "wasm", TARGET)?;
    let bound = build.out.join("bound");
    let mut files = Vec::new();
    for program in ["page", "worker"] {
        // Classic scripts, since a page opened from disk may not load modules.
        Bindgen::new()
            .input_path(built.join(program).with_extension("wasm"))
            .no_modules(true)?
            .remove_name_section(true)
            .remove_producers_section(true)
            .generate(&bound)?;
        for name in [format!("{program}.js"), format!("{program}_bg.wasm")] {
            let bytes = fs::read(bound.join(&name))?;
            files.push((name, bytes));
        }
    }
    Ok(files)
}

fn static_files(folder: &Path) -> Result<Vec<File>> {
    let text = |name: &str| {
        fs::read_to_string(folder.join(name)).with_context(|| format!("reading static/{name}"))
    };
    let index: String =
        text("index.html")?.split_inclusive('\n').filter(|l| !l.contains("data-trunk")).collect();
    let mut style = String::new();
    for import in text("style.css")?.lines().filter_map(|line| line.split('"').nth(1)) {
        style += &text(import)?;
    }
    let mut files = vec![("index.html".into(), index.into()), ("style.css".into(), style.into())];

    let mut names = ["boot.js", "worker-boot.js", "icon.svg"].map(String::from).to_vec();
    for example in fs::read_dir(folder.join("examples"))? {
        names.push(format!("examples/{}", example?.file_name().display()));
    }
    names.sort();
    for name in names {
        let bytes = fs::read(folder.join(&name))?;
        files.push((name, bytes));
    }
    Ok(files)
}
