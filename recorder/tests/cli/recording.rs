//! What a recording says about itself, and the manual's recipe for CI.

use serde_json::json;

use super::*;

fn shell(folder: &Folder, script: &str) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_stackglass")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", script]).current_dir(folder.path());
    shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    shell.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    shell.output().unwrap()
}

fn commit(folder: &Folder, branch: &str) -> String {
    let script = format!(
        "git init -q; git checkout -qb {branch}; git add .; \
         git -c user.name=a -c user.email=a@example.com commit -qm work; git rev-parse HEAD"
    );
    let output = shell(folder, &script);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn the_machine_the_commit_and_the_labels_are_kept_listed_and_can_be_left_out() {
    let folder = Folder::with(&[("file", "")]);
    let commit = commit(&folder, "fix/cart");
    let host = String::from_utf8(shell(&folder, "uname -n").stdout).unwrap();
    folder.text("record --label query=a=b --label api_token=opensesame -- true");
    let recording = &folder.json("report profile.glass")["recording"];
    assert_eq!(recording["host"], host.trim());
    assert_eq!(
        recording["labels"],
        json!({"api_token": "***", "branch": "fix/cart", "commit": commit, "query": "a=b"})
    );
    let facts = format!("on {} · exit status 0 · api_token=*** · branch=fix/cart", host.trim());
    assert!(folder.text("report profile.glass").contains(&facts));

    let listed = folder.run("upload profile.glass --dry-run --label region=eu").stderr;
    let listed = String::from_utf8(listed).unwrap();
    for text in ["(--without host)", "5 labels  (--without labels)", "region=eu", "(--without run)"]
    {
        assert!(listed.contains(text), "{listed}");
    }
    folder.text("export profile.glass --without host,labels,run -o bare.glass");
    assert_eq!(
        folder.json("report bare.glass")["recording"],
        json!({"started": null, "host": null, "labels": null, "command": ["true"], "exit_status": null})
    );
    assert!(folder.error("record --label nothing -- true").contains("KEY=VALUE"));
}

#[test]
fn the_recipe_for_ci_fails_a_branch_that_is_slower_than_main() {
    // It spins by its own CPU clock, so a busy machine changes nothing.
    let program = |milliseconds| {
        format!(
            "#include <time.h>\nvoid parse(void) {{\n  while (clock() < {milliseconds} * 1000)\n    \
             for (volatile int i = 0; i < 100000; i++);\n}}\nint main(void) {{ parse(); }}\n"
        )
    };
    let folder = Folder::with(&[("Makefile", "CFLAGS = -g\n"), ("bench.c", &program(50))]);
    commit(&folder, "main");
    std::fs::write(folder.path().join("bench.c"), program(200)).unwrap();
    commit(&folder, "slower");
    let page = include_str!("../../../docs/ci.md");
    let recipe = page.split("```bash\n").nth(1).unwrap().split("```").next().unwrap();
    let output = shell(&folder, recipe);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let comment = std::fs::read_to_string(folder.path().join("comment.md")).unwrap();
    for text in ["### Slower", "Means of 5 runs before", "| `parse` in", "| `bench.c:4` |"] {
        assert!(comment.contains(text), "{comment}");
    }
}
