//! What leaves the user's computer, or reaches its other users, when no flag is given.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd::geteuid;
use stackglass_analysis::glass;
use stackglass_analysis::model::{FunctionKind, Profile, ProfileBuilder, Unit};

use crate::rig::*;

const SOURCE: &str =
    "int secret_above;\nint work(void) {\n  return the_recipe();\n}\nint secret_below;\n";
const CALLGRIND: &str = "cmd: app --password hunter2\nevents: Ir\nfl=app.c\nfn=work\n3 10\n";
const NOBODY: u32 = 65534;

fn programmer() -> User {
    let user = User::new();
    user.write("app.c", SOURCE);
    user.write("app.callgrind", CALLGRIND);
    user
}

/// Returns what the command said on stderr.
fn said(user: &User, args: &[&str]) -> String {
    let output =
        user.command(args).env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn saved(user: &User, name: &str) -> Profile {
    glass::read(File::open(user.path(name)).unwrap()).unwrap()
}

/// All that the host has after an upload with these arguments, as text.
fn uploaded(user: &User, host: &Server, args: &[&str]) -> String {
    let url = user.run(&[&["upload", "--to", &host.url], args].concat());
    format!("{:?}", glass::read(host.download(id_of(&url))).unwrap())
}

#[test]
fn a_recording_has_no_password_of_its_command() {
    let user = User::new();
    let host = user.serve(&[]);
    let command = ["--", "true", "--password", "hunter2", "postgres://shop:hunter2@db"];
    for mode in ["cpu", "exact"] {
        let log = said(
            &user,
            &[&["record", "--mode", mode, "--upload", &host.url], &command[..]].concat(),
        );
        assert!(log.contains("true --password *** postgres://shop:***@db"), "{log}");
        assert!(!format!("{log}{:?}", saved(&user, "profile.glass")).contains("hunter2"));
    }
}

#[test]
fn the_recording_of_a_running_process_has_no_password_of_its_title() {
    let user = User::new();
    let mut sleep = Command::new("sleep");
    let target = Running(sleep.arg0("worker --token=hunter2").arg("600").spawn().unwrap());
    let attach = ["record", "--pid", &target.0.id().to_string(), "--duration", "50ms"];
    let output = user.command(&attach).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    if !output.status.success() && log.contains("ptrace_scope") {
        return eprintln!("skipped: this system lets no user attach to a process");
    }
    let profile = saved(&user, "profile.glass");
    assert_eq!(profile.meta.command, ["worker --token=***", "600"]);
    assert!(!format!("{log}{profile:?}").contains("hunter2"));
}

#[test]
fn another_tool_s_command_is_masked_wherever_it_goes() {
    let user = programmer();
    let host = user.serve(&[]);
    let log = said(&user, &["export", "app.callgrind", "--format", "callgrind", "-o", "out"]);
    assert!(log.contains("out holds:") && log.contains("app --password ***"), "{log}");
    let posted = glass::read(host.download(&host.upload(CALLGRIND))).unwrap();
    let exported = fs::read_to_string(user.path("out")).unwrap();
    for text in [exported, uploaded(&user, &host, &["app.callgrind"]), format!("{posted:?}")] {
        assert!(text.contains("***") && !text.contains("hunter2"), "{text}");
    }
    let to = host.url.replace("://", "://ann:hunter2@") + "nowhere";
    let error = user.fail(&["upload", "app.callgrind", "--to", &to]);
    assert!(error.contains("To try again") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_request_s_token_is_masked_as_it_is_recorded_and_its_name_is_listed() {
    let server = "import socket
s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True)
c = s.accept()[0]; c.recv(999); c.send(b'HTTP/1.1 204 No Content\\r\\n\\r\\n'); c.close()";
    let user = User::new();
    let mut record =
        user.command(&["record", "--requests", "--", "/usr/bin/python3", "-c", server]);
    let mut recorder =
        Running(record.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(recorder.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut client = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    client.write_all(b"GET /reset/9f86d081884c7d659a2feaa0c55ad015 HTTP/1.1\r\n\r\n").unwrap();
    assert!(recorder.0.wait().unwrap().success());

    assert!(!format!("{:?}", saved(&user, "profile.glass")).contains("9f86d"));
    assert!(said(&user, &["upload", "profile.glass", "--dry-run"]).contains("  GET /reset/:id\n"));
}

#[test]
fn only_the_sampled_functions_leave_unless_whole_files_are_asked_for() {
    let user = programmer();
    let host = user.serve(&[]);
    let log = said(&user, &["export", "app.callgrind", "--format", "glass", "-o", "out.glass"]);
    assert!(
        log.contains("the sampled functions in 1 file") && log.contains("app.c (3 of 5 lines)")
    );
    let exported = format!("{:?}", saved(&user, "out.glass"));
    let sent_on = uploaded(&user, &host, &["out.glass", "--whole-files"]);
    for text in [exported, sent_on, uploaded(&user, &host, &["app.callgrind"])] {
        assert!(text.contains("the_recipe") && !text.contains("secret_"), "{text}");
    }
    assert!(uploaded(&user, &host, &["app.callgrind", "--whole-files"]).contains("secret_below"));
}

#[test]
fn source_that_was_left_out_is_not_sent_from_the_disk() {
    let user = programmer();
    let host = user.serve(&[]);
    let export = ["export", "app.callgrind", "--format", "glass", "--without", "source"];
    user.run(&[&export[..], &["-o", "clean.glass"]].concat());
    // As a release before the section `omit` wrote it.
    let mut unmarked = saved(&user, "clean.glass");
    unmarked.meta.withheld.clear();
    user.write("unmarked.glass", encode(&unmarked));
    for args in [
        &["clean.glass"][..],
        &["clean.glass", "--source-dir", ".", "--whole-files"],
        &["app.callgrind", "clean.glass"],
        &["unmarked.glass"],
    ] {
        assert!(!uploaded(&user, &host, args).contains("the_recipe"), "{args:?}");
    }
    assert!(user.run(&["report", "clean.glass", "--function", "work"]).contains("the_recipe"));
}

#[test]
fn another_tool_s_profile_is_given_no_configuration() {
    let user = programmer();
    let host = user.serve(&[]);
    fs::create_dir(user.path("config")).unwrap();
    let names = ["database.yml", "id_rsa", "wp-config.php", "settings.py", "config/keys.rb"];
    names.iter().for_each(|name| user.write(name, "a\nb\nhunter2\n"));
    symlink("database.yml", user.path("link.c")).unwrap();
    let named = names.iter().chain(&["link.c"]).map(|name| format!("fl={name}\nfn=f\n3 1\n"));
    user.write("all.callgrind", CALLGRIND.to_owned() + &named.collect::<String>());
    let sent = uploaded(&user, &host, &["all.callgrind", "--whole-files"]);
    assert!(sent.contains("the_recipe") && !sent.contains("hunter2"), "{sent}");
}

#[test]
fn a_link_s_preview_has_no_paths() {
    let user = User::new();
    let host = user.serve(&[]);
    let mut builder = ProfileBuilder::new("test");
    builder.meta.title = "/home/ann/shop".into();
    builder.metric("samples", Unit::Samples);
    let thread = builder.thread(1, 1, "", "");
    for name in ["total (/home/ann/cart.py:7)", "[read] /home/ann", r"Run C:\Users\ann\a.cs"] {
        let frame = builder.frame(name, FunctionKind::Code);
        let stack = builder.stack(None, frame);
        builder.sample(stack, thread, None, &[1.0]);
    }
    let id = host.upload(encode(&builder.finish()));
    let page = host.get(&id).text().unwrap();
    assert!(page.contains("total (cart.py:7) 33") && page.contains("[read] 33"), "{page}");
    assert!(!page.contains("/ann") && !page.contains("Users"), "{page}");

    let earlier =
        r#"{"title":"shop","description":"f (/home/ann/a.py:1) 9%","size":1,"uploaded":1}"#;
    user.write(&format!("store/v1/records/{id}.json"), earlier);
    assert!(host.get(&id).text().unwrap().contains(r#"content="f (a.py:1) 9%""#));
}

fn all_under(path: &Path) -> Vec<PathBuf> {
    let inside = names(path).into_iter().flat_map(|name| all_under(&path.join(name)));
    inside.chain([path.into()]).collect()
}

#[test]
fn a_store_that_others_could_read_is_closed_to_them() {
    let user = User::new();
    fs::create_dir_all(user.path("store/v1/profiles")).unwrap();
    user.write("store/v1/profiles/earlier.glass", "");
    for path in all_under(&user.path("store")) {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    user.serve(&[]).upload(FOLDED);
    for path in all_under(&user.path("store")) {
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_folder_with_other_things_in_it_keeps_its_mode() {
    let user = User::new();
    fs::create_dir(user.path("store")).unwrap();
    user.write("store/notes.txt", "");
    fs::set_permissions(user.path("store"), Permissions::from_mode(0o755)).unwrap();
    user.serve(&[]).upload(FOLDED);
    let modes = ["store", "store/v1"].map(|it| fs::metadata(user.path(it)).unwrap().mode() & 0o777);
    assert_eq!(modes, [0o755, 0o700]);
}

#[test]
fn under_sudo_a_new_store_is_the_caller_s() {
    let user = User::new();
    let caller = [("SUDO_UID", NOBODY.to_string()), ("SUDO_GID", NOBODY.to_string())];
    let host = Server::start(user.serve_command(&[]).envs(caller));
    host.upload(FOLDED);
    host.upload(bulky(6 << 20));
    // The variables mean nothing to a process that is not root.
    let owner = if geteuid().is_root() { NOBODY } else { geteuid().as_raw() };
    for path in all_under(&user.path("store")) {
        assert_eq!(fs::metadata(&path).unwrap().uid(), owner, "{path:?}");
    }
}

#[test]
fn the_browser_s_argument_works_once_and_only_for_its_user() {
    let user = programmer();
    user.write(
        "browser",
        "#!/bin/sh\necho \"$@\" > arguments.new && /bin/mv arguments.new arguments",
    );
    fs::set_permissions(user.path("browser"), Permissions::from_mode(0o755)).unwrap();
    let view = ["view", "app.callgrind", "--focus", "work"];
    for args in [&view[..], &["record", "--live", "--", "/bin/cat"]] {
        let mut command = user.command(args);
        command.env("DISPLAY", ":0").env("BROWSER", user.path("browser")).stdin(Stdio::piped());
        let _running =
            Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the browser starts", || user.path("arguments").exists());
        let link = fs::read_to_string(user.path("arguments")).unwrap();
        fs::remove_file(user.path("arguments")).unwrap();

        let follow = |uid: u32| {
            let mut curl = Command::new("curl");
            curl.args(["-qso/dev/null", "--noproxy", "*", "-w", "%{http_code} %{redirect_url}"]);
            stdout(curl.arg(link.trim()).uid(uid).current_dir("/").output().unwrap())
        };
        if geteuid().is_root() {
            assert_eq!(follow(NOBODY), "403");
        }
        let first = follow(geteuid().as_raw());
        let secret = first.split('/').nth(3).unwrap();
        assert!(first.starts_with("303 ") && secret.len() == 32 && !link.contains(secret));
        assert_eq!(first.contains("work"), args == view);
        assert_eq!(follow(geteuid().as_raw()), "403");
    }
}

#[test]
fn the_token_goes_only_to_its_own_host() {
    let user = programmer();
    let [team, other] = [(); 2].map(|()| user.serve(&["--token", "sesame"]));
    let upload = |to: &str| {
        let mut command = user.command(&["upload", "app.callgrind", "--to", to]);
        command
            .env("STACKGLASS_HOST", &team.url)
            .env("STACKGLASS_TOKEN", "sesame")
            .output()
            .unwrap()
    };
    assert!(upload(team.url.trim_end_matches('/')).status.success());
    // The other host would have taken that very token.
    let refused = String::from_utf8(upload(&other.url).stderr).unwrap();
    assert!(refused.contains("goes only to STACKGLASS_HOST"), "{refused}");
    assert_eq!(user.stored("profiles").len(), 1);
}

#[test]
fn an_enter_from_before_the_question_is_no_answer() {
    let user = programmer();
    let host = user.serve(&[]);
    for (answer, stored) in [("n\n", 0), ("\n", 1)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keyboard = File::from(terminal.master);
        keyboard.write_all(b"\n").unwrap();
        let mut shown = Vec::new();
        let mut wait_for = |keyboard: &mut File, text: &[u8]| {
            while !shown.ends_with(text) {
                let mut byte = [0];
                keyboard.read_exact(&mut byte).unwrap();
                shown.extend(byte);
            }
        };
        // The terminal has taken the Enter once it echoes it.
        wait_for(&mut keyboard, b"\n");
        let mut command = user.command(&["upload", "app.callgrind", "--to", &host.url]);
        command.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
        let mut upload = Running(command.stdout(Stdio::null()).spawn().unwrap());
        drop(command);
        wait_for(&mut keyboard, b"[Y/n] ");
        keyboard.write_all(answer.as_bytes()).unwrap();
        upload.0.wait().unwrap();
        assert_eq!(user.stored("profiles").len(), stored);
    }
}
