//! Throwaway database servers on loopback, and what their own logs say that they ran.

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::rig::*;

pub type Counts = BTreeMap<String, u64>;

pub struct Database {
    _server: Server,
    folder: Rig,
    pub port: u16,
    /// As `report --by query` names it.
    pub system: &'static str,
}

impl Database {
    /// With `ssl`, it has a certificate, and clients may ask for TLS.
    pub fn postgres(ssl: bool) -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").unwrap().map(|it| it.unwrap().path());
        let tools = versions.max().unwrap().join("bin");
        Self::start("postgresql", |folder, port| {
            let mut initdb = unprivileged(folder, &tools.join("initdb"));
            run(initdb.args(["--username=shop", "--auth=trust", "--no-sync", "data"]));
            if ssl {
                let mut openssl = unprivileged(folder, Path::new("openssl"));
                openssl.args([
                    "req",
                    "-x509",
                    "-newkey",
                    "rsa:2048",
                    "-nodes",
                    "-subj",
                    "/CN=localhost",
                ]);
                run(openssl.args(["-keyout", "data/server.key", "-out", "data/server.crt"]));
            }
            let mut server = unprivileged(folder, &tools.join("postgres"));
            server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", port]);
            server.args([
                "--fsync=off",
                "--jit=off",
                "--log_statement=all",
                &format!("--ssl={ssl}"),
            ]);
            server
        })
        .once_log_has("ready to accept connections")
    }

    pub fn mariadb() -> Self {
        Self::start("mysql", |folder, port| {
            let mut server = unprivileged(folder, Path::new("/usr/sbin/mariadbd"));
            server.args(["--no-defaults", "--skip-grant-tables", "--skip-innodb"]);
            server.args(["--default-storage-engine=MEMORY", "--default-tmp-storage-engine=MEMORY"]);
            server.arg(format!("--datadir={}", folder.path("").display()));
            server.args(["--socket=socket", "--bind-address=127.0.0.1", "--port", port]);
            server.args(["--general-log", "--general-log-file=statements"]);
            server
        })
        .once_log_has("ready for connections")
    }

    pub fn redis() -> Self {
        Self::start("redis", |folder, port| {
            let mut server = folder.command("redis-server");
            server.args(["--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "log"]);
            server
        })
        .once_log_has("Ready to accept")
    }

    fn start(system: &'static str, command: impl FnOnce(&Rig, &str) -> Command) -> Self {
        let folder = Rig::new();
        fs::set_permissions(folder.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let log = fs::File::options().create(true).append(true).open(folder.path("log")).unwrap();
        let server = Server::start(command(&folder, &port.to_string()).stderr(Stdio::from(log)));
        Self { _server: server, folder, port, system }
    }

    fn once_log_has(mut self, words: &str) -> Self {
        wait_until(self.system, || {
            assert!(!self._server.has_ended(), "{}", self.read("log"));
            self.read("log").contains(words) && TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
        self
    }

    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path(file)).unwrap()).into()
    }

    /// Tells a program where the database is.
    pub fn offer(&self, command: &mut Command) {
        let port = self.port.to_string();
        match self.system {
            "postgresql" => {
                let settings =
                    [("PGHOST", "127.0.0.1"), ("PGUSER", "shop"), ("PGDATABASE", "postgres")];
                command.envs(settings).env("PGPORT", port)
            }
            "mysql" => command.env("MYSQL_PORT", port),
            _ => command.env("REDIS_PORT", port),
        };
    }

    /// How often it has run each statement, by its own account.
    pub fn executed(&self) -> Counts {
        let mut counts = Counts::new();
        let (file, marks) = match self.system {
            "postgresql" => ("log", ["LOG:  statement", "LOG:  execute "]),
            "mysql" => ("statements", [" Query", " Execute"]),
            _ => return self.redis_calls(),
        };
        for line in self.read(file).lines() {
            if let Some((_, rest)) = marks.iter().find_map(|mark| line.split_once(mark)) {
                let (_, statement) =
                    rest.split_once(if file == "log" { ':' } else { '\t' }).unwrap();
                *counts.entry(without_values(statement.trim())).or_default() += 1;
            }
        }
        counts
    }

    fn redis_calls(&self) -> Counts {
        let port = self.port.to_string();
        let statistics = run(Command::new("redis-cli").args(["-p", &port, "INFO", "commandstats"]));
        let calls = statistics.lines().filter_map(|line| {
            let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            Some((name.to_uppercase(), rest.split(',').next()?.parse().ok()?))
        });
        calls.collect()
    }
}

/// The databases refuse to run as root.
fn unprivileged(folder: &Rig, program: &Path) -> Command {
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;
    let mut command = folder.command(program);
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// The programs put a space on each side of a value, and none inside it.
fn without_values(statement: &str) -> String {
    let is_value = |word: &str| word.starts_with(|first: char| "'$0123456789".contains(first));
    let words = statement.split(' ').map(|word| if is_value(word) { "?" } else { word });
    words.collect::<Vec<_>>().join(" ")
}
