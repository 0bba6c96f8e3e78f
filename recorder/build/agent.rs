//! Builds the library that is injected into profiled programs, as `$OUT_DIR/agent.so`.

use std::{env, fs};

pub fn embed(build: &crate::Build) -> anyhow::Result<()> {
    let embedded = build.out.join("agent.so");
    if build.is_lint() {
        return Ok(fs::write(embedded, [])?);
    }
    build.watch(&["recorder/agent", "recorder/interpreters", "recorder/ring"]);
    let folder = build.nested("stackglass-agent", "agent", &env::var("TARGET")?)?;
    fs::copy(folder.join("libstackglass_agent.so"), embedded)?;
    Ok(())
}
