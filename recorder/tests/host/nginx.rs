//! The host behind a real nginx with TLS, on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use stackglass_analysis::glass;

use crate::rig::*;

const MANUAL: &str = include_str!("../../../docs/hosting.md");

struct Nginx<'a> {
    user: &'a User,
    url: String,
    port: u16,
    _process: Running,
}

impl<'a> Nginx<'a> {
    /// Serves the manual's block as `edit` leaves it, with only its addresses and files replaced.
    fn start(user: &'a User, host: &Server, edit: impl Fn(&str) -> String) -> Self {
        // Another test may take the port between our finding it and nginx's binding it.
        let mut attempts = (0..20).filter_map(|_| {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            Self::start_at(port, user, host, &edit)
        });
        attempts
            .next()
            .unwrap_or_else(|| panic!("{:?}", std::fs::read_to_string(user.path("nginx.log"))))
    }

    fn start_at(
        port: u16,
        user: &'a User,
        host: &Server,
        edit: impl Fn(&str) -> String,
    ) -> Option<Self> {
        make_certificate(user);
        let block = MANUAL.split_once("```nginx\n").unwrap().1.split_once("```").unwrap().0;
        let mut block = edit(block);
        for (manuals, ours) in [
            ("listen 443", format!("listen 127.0.0.1:{port}")),
            ("127.0.0.1:7878", host.address().into()),
            ("/etc/ssl/profiles.pem", "certificate.pem".into()),
            ("/etc/ssl/private/profiles.key", "key.pem".into()),
        ] {
            assert!(block.contains(manuals), "the manual no longer has {manuals}");
            block = block.replace(manuals, &ours);
        }
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path temporary-{name};")).concat();
        let main = "daemon off; master_process off; pid nginx.pid; events {}";
        // Started by root, nginx would give its folders to a user that it never becomes.
        let owner = if nix::unistd::geteuid().is_root() { "user root;" } else { "" };
        user.write(
            "nginx.conf",
            format!("{owner} {main} http {{ access_log off; {folders}\n{block} }}"),
        );
        let _ = std::fs::remove_file(user.path("nginx.pid"));

        let mut nginx = Command::new("nginx");
        nginx.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin").stderr(Stdio::null());
        nginx.args(["-e", "nginx.log", "-c", "nginx.conf", "-p"]).arg(user.path(""));
        let mut process = Running(nginx.spawn().expect("`scripts/setup test` installs nginx"));
        let mut has_ended = false;
        wait_until("nginx listens", || {
            has_ended = process.0.try_wait().unwrap().is_some();
            has_ended
                || user.path("nginx.pid").exists()
                    && TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let url = format!("https://localhost:{port}/");
        (!has_ended).then_some(Self { user, url, port, _process: process })
    }

    fn restart(self, host: &Server, edit: impl Fn(&str) -> String) -> Self {
        let (user, port) = (self.user, self.port);
        drop(self);
        Self::start_at(port, user, host, edit).unwrap()
    }

    /// Runs stackglass with our certificate as its only root, and `token` for this host.
    fn stackglass(&self, token: &str, args: &[&str]) -> Output {
        let mut command = self.user.command(args);
        command.env("SSL_CERT_FILE", self.user.path("certificate.pem"));
        command.env("STACKGLASS_HOST", &self.url).env("STACKGLASS_TOKEN", token).output().unwrap()
    }

    #[track_caller]
    fn refusal(&self, token: &str, args: &[&str]) -> String {
        let output = self.stackglass(token, args);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The answer's headers and body.
    fn curl(&self, args: &[&str]) -> String {
        let mut curl = Command::new("curl");
        curl.args(["-qsSi", "--http1.1", "--noproxy", "*", "--cacert", "certificate.pem"])
            .args(args);
        stdout(curl.current_dir(self.user.path("")).output().unwrap())
    }
}

fn make_certificate(user: &User) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost \
        -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out certificate.pem";
    let mut openssl = Command::new("openssl");
    stdout(openssl.args(request.split_whitespace()).current_dir(user.path("")).output().unwrap());
}

/// A `.glass` file with about `size` bytes of machine code, which an upload takes along.
fn with_machine_code(size: usize) -> Vec<u8> {
    let mut profile = glass::read(&bulky(size)[..]).unwrap();
    let library = profile.libraries.ids().next();
    profile.functions.iter_mut().for_each(|function| function.library = library);
    encode(&profile)
}

#[test]
fn behind_the_manual_s_nginx_a_profile_is_uploaded_read_and_deleted() {
    let user = User::new();
    let host = user.serve(&["--behind-proxy", "--token", "sesame", "--max-size", "3M"]);
    let nginx = Nginx::start(&user, &host, str::to_owned);
    // Above nginx's own limit of 1 MiB, and above the host's.
    user.write("large.glass", with_machine_code(2 << 20));
    user.write("huge.glass", with_machine_code(4 << 20));

    assert!(nginx.refusal("", &["upload", "large.glass"]).contains("needs a token"));
    assert!(nginx.refusal("sesame", &["upload", "huge.glass"]).contains("--max-size"));
    let url = stdout(nginx.stackglass("sesame", &["upload", "large.glass"]));
    assert!(url.starts_with(&nginx.url), "{url}");

    let report = stdout(nginx.stackglass("", &["report", "--json", &url]));
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["total"], 100.0);
    let page = nginx.curl(&[&url]);
    assert!(page.contains(&format!(r#""og:url" content="{url}""#)), "{page}");
    assert!(page.contains("Strict-Transport-Security"));
    assert!(user.fail(&["report", &url]).contains("certificate"));

    stdout(nginx.stackglass("", &["uploads", "--delete", &url]));
    assert_eq!(user.stored("profiles"), [""; 0]);
}

#[test]
fn a_host_without_a_token_takes_no_upload_through_nginx() {
    let user = User::new();
    user.write("app.folded", FOLDED);
    let host = user.serve(&[]);
    let without = |block: &str, start: &str| {
        block.lines().filter(|line| !line.trim().starts_with(start)).collect::<Vec<_>>().join("\n")
    };
    let post = |nginx: &Nginx| {
        nginx.curl(&["--data-binary", "@app.folded", &format!("{}api/profiles", nginx.url)])
    };
    let nginx = Nginx::start(&user, &host, str::to_owned);
    assert!(post(&nginx).starts_with("HTTP/1.1 403"));
    let bare = |block: &str| without(block, "proxy_set_header");
    let nginx = nginx.restart(&host, |block| bare(block).replace("version 1.1", "version 1.0"));
    assert!(post(&nginx).starts_with("HTTP/1.1 403"));
    let nginx = nginx.restart(&host, bare);
    assert!(nginx.refusal("", &["upload", "app.folded"]).contains("--open"));
    assert_eq!(user.stored("profiles"), [""; 0]);

    // The host does not learn its public name from such a proxy, and the link is right all the same.
    let open = user.serve(&["--open"]);
    let nginx = nginx.restart(&open, bare);
    assert!(stdout(nginx.stackglass("", &["upload", "app.folded"])).starts_with(&nginx.url));
}

#[test]
fn a_proxy_s_answer_is_never_taken_for_the_host_s() {
    let user = User::new();
    user.write("app.folded", FOLDED);
    let host = user.serve(&["--behind-proxy", "--open"]);
    let mut nginx = Nginx::start(&user, &host, str::to_owned);
    let url = stdout(nginx.stackglass("", &["upload", "app.folded"]));
    let login = "location /login { default_type text/html; return 200 '<h1>Sign in</h1> 1'; }";
    for answer in [
        "return 302 /login;",
        "return 307 /login;",
        "rewrite ^ /login last;",
        "if ($request_method = DELETE) { return 204; }",
    ] {
        let edit =
            |block: &str| block.replace("location / {", &format!("{login} location / {{ {answer}"));
        nginx = nginx.restart(&host, edit);
        assert!(nginx.refusal("", &["uploads", "--delete", &url]).contains("proxy"), "{answer}");
        assert!(user.run(&["uploads"]).contains(&url));
        if answer.contains("/login") {
            assert!(nginx.refusal("", &["upload", "app.folded"]).contains("sign in"), "{answer}");
            assert!(nginx.refusal("", &["report", &url]).contains("sign in"), "{answer}");
        }
    }
    let nginx = nginx.restart(&host, str::to_owned);
    stdout(nginx.stackglass("", &["uploads", "--delete", &url]));
    assert_eq!(user.stored("profiles"), [""; 0]);
}
