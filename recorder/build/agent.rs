//! Builds the library that is injected into profiled programs, as `$OUT_DIR/agent.so`, and the one
//! for heap mode as `agent-heap.so`.

use std::{env, fs};

pub fn embed(build: &crate::Build) -> anyhow::Result<()> {
    // Each has a profile of its own, since cargo gives both the same file name.
    for (profile, features) in [("agent", ""), ("agent-heap", "heap")] {
        let embedded = build.out.join(format!("{profile}.so"));
        if build.is_lint() {
            fs::write(embedded, [])?;
            continue;
        }
        build.watch(&[
            "recorder/agent",
            "recorder/interpreters",
            "recorder/protocols",
            "recorder/ring",
        ]);
        let folder = build.nested(("stackglass-agent", features), profile, &env::var("TARGET")?)?;
        fs::copy(folder.join("libstackglass_agent.so"), embedded)?;
    }
    Ok(())
}
