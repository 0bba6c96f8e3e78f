use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::Value;
use stackglass_analysis::glass;
use stackglass_analysis::model::{FunctionKind, Profile, ProfileBuilder, Unit};
use tempfile::TempDir;

pub const FOLDED: &str = "main;parse 30\nmain;render;escape 70\n";

/// A home folder, and an environment with nothing of the real user's in it.
pub struct User(TempDir);

impl User {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stackglass"));
        command.args(args).current_dir(self.0.path()).env_clear().env("HOME", self.0.path());
        command.stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> String {
        stdout(self.command(args).output().unwrap())
    }

    pub fn fail(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn serve_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0", "--store", "store"]);
        let log = std::fs::File::options().create(true).append(true).open(self.path("log"));
        command.args(flags).stderr(log.unwrap());
        command
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(&mut self.serve_command(flags))
    }

    /// The names in one of the store's folders.
    pub fn stored(&self, folder: &str) -> Vec<String> {
        names(&self.path("store/v1").join(folder))
    }
}

pub fn names(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).into_iter().flatten();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A process that is killed when it is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    pub process: Running,
    pub url: String,
    client: Client,
}

#[expect(deprecated, reason = "the product uses ring too")]
pub fn client() -> reqwest::blocking::ClientBuilder {
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy()
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Running(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut url = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://"), "{command:?} printed no URL");
        let client = client().no_gzip().timeout(Duration::from_secs(120));
        let client = client.pool_max_idle_per_host(0).build().unwrap();
        Self { process, url: url.trim().into(), client }
    }

    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path).send().unwrap()
    }

    pub fn post(&self, body: impl AsRef<[u8]>) -> RequestBuilder {
        self.request("POST", "api/profiles").body(body.as_ref().to_vec())
    }

    /// Returns the id.
    pub fn upload(&self, body: impl AsRef<[u8]>) -> String {
        field(&receipt(self.post(body)), "id")
    }

    pub fn download(&self, id: &str) -> Response {
        self.get(&format!("api/profiles/{id}"))
    }

    /// An upload of `length` bytes of which none has been sent, and which the host is waiting for.
    pub fn begin_upload(&self, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        let head = format!(
            "POST /api/profiles HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\
             Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n",
            self.address()
        );
        stream.write_all(head.as_bytes()).unwrap();
        let mut interim = [0; 25];
        stream.read_exact(&mut interim).unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
        stream
    }
}

pub fn receipt(request: RequestBuilder) -> Value {
    let response = request.send().unwrap();
    assert_eq!(response.status(), 201, "{:?}", response.text());
    response.json().unwrap()
}

pub fn id_of(url: &str) -> &str {
    url.split('#').next().unwrap().rsplit('/').next().unwrap()
}

pub fn field(value: &Value, name: &str) -> String {
    value[name].as_str().unwrap().into()
}

pub fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

#[track_caller]
pub fn assert_refused(request: RequestBuilder, status: u16, words: &str) {
    let response = request.send().unwrap();
    let (found, text) = (response.status(), response.text().unwrap());
    assert!(found == status && text.contains(words), "{found}: {text}");
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn profile(title: &str) -> Profile {
    let mut builder = ProfileBuilder::new("test");
    builder.meta.title = title.into();
    builder.metric("samples", Unit::Samples);
    let thread = builder.thread(1, 1, "main", "app");
    for (name, cost) in [("hot<T>", 75.0), ("cold", 25.0)] {
        let frame = builder.frame(name, FunctionKind::Code);
        let stack = builder.stack(None, frame);
        builder.sample(stack, thread, None, &[cost]);
    }
    builder.finish()
}

pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    glass::write(profile, &mut bytes).unwrap();
    bytes
}

/// A `.glass` file of a little over `size` bytes.
pub fn bulky(size: usize) -> Vec<u8> {
    use stackglass_analysis::model::{Architecture, CodeBlock, Library};
    let mut profile = profile("bulky");
    let mut bytes = vec![0; size];
    rand::fill(&mut bytes[..]);
    let code = vec![CodeBlock { address: 0, bytes, lines: Vec::new() }];
    let path = profile.strings.push("app");
    profile.libraries.push(Library {
        path,
        build_id: Vec::new(),
        code,
        architecture: Architecture::X86_64,
    });
    encode(&profile)
}
