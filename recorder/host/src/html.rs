//! The page and a profile as one file that works offline.

use std::io::Write;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;

use super::page::{self, Page};

/// What `boot.js` loads. It looks for them in the document before it asks a server.
const CARRIED: [&str; 5] =
    ["page.js", "page_bg.wasm", "worker-boot.js", "worker.js", "worker_bg.wasm"];
const STYLE_TAG: &str = r#"<link rel="stylesheet" href="style.css">"#;
const SCRIPT_TAG: &str = r#"<script src="boot.js"></script>"#;
const NO_PAGE: &str = "this stackglass was built without its page; use a release build";

pub fn write(profile: &Profile, mut out: impl Write) -> Result<()> {
    let text = |path| page::text(path).context(NO_PAGE);
    let (index, style, script) = (text(page::INDEX)?, text("style.css")?, text("boot.js")?);
    let icon = format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(text("icon.svg")?));
    let (head, tail) = index.split_once(SCRIPT_TAG).context("the page has no boot script")?;
    let head =
        head.replace("icon.svg", &icon).replace(STYLE_TAG, &format!("<style>{style}</style>"));

    let mut page = Page::default();
    let policy = format!(
        "default-src 'none'; script-src {} blob: 'wasm-unsafe-eval'; worker-src blob:; \
         style-src {}; img-src data: blob:; connect-src blob:; base-uri 'none'; form-action 'none'",
        allowance(&script),
        allowance(&style),
    );
    page.meta(&[("http-equiv", "Content-Security-Policy"), ("content", &policy)]);
    if !profile.meta.title.is_empty() {
        page.title(&profile.meta.title);
    }
    out.write_all(page.fill(&head).as_bytes())?;

    for path in CARRIED {
        write_block(&mut out, path, page::gzipped(path).context(NO_PAGE)?)?;
    }
    // Every block is gzip, but a `.glass` file is compressed already.
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    glass::write(profile, &mut packed)?;
    write_block(&mut out, "profile", &packed.finish()?)?;
    Ok(write!(out, "<script>{script}</script>{tail}")?)
}

fn write_block(mut out: impl Write, name: &str, gzipped: &[u8]) -> std::io::Result<()> {
    let data = base64::display::Base64Display::new(gzipped, &BASE64_STANDARD);
    writeln!(out, r#"<script type="application/gzip" data-file="{name}">{data}</script>"#)
}

/// The source expression that allows exactly this inline script or style.
fn allowance(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}
