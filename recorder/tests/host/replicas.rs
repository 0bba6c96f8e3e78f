//! Two hosts over one real S3-compatible server: SeaweedFS, on loopback.

use std::env;
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;

use crate::rig::*;

const KEY: &str = "test-key";
const SECRET: &str = "test-secret";

/// SeaweedFS cannot be given port 0. These are below the range that port 0 draws from, so no other
/// test can take one between this check and its use.
fn free_ports<const COUNT: usize>() -> [u16; COUNT] {
    let from = rand::random_range(12_000..28_000);
    let mut free = (from..).filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
    std::array::from_fn(|_| free.next().unwrap())
}

/// Returns the server and its endpoint.
fn start_s3(weed: PathBuf, user: &User) -> (Running, String) {
    let identity = format!(
        r#"{{"identities": [{{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{{"accessKey": "{KEY}", "secretKey": "{SECRET}"}}]}}]}}"#
    );
    user.write("s3.json", identity);
    let mut command = Command::new(weed);
    command.current_dir(user.path("")).env_clear().env("HOME", user.path(""));
    command.args(["-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
    command.args(["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]);
    command.args(["-volume.max=40", "-volume.minFreeSpace=1MiB", "-filer.localSocket=filer.sock"]);
    command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
    let ports: [u16; 8] = free_ports();
    for (service, ports) in ["s3", "master", "volume", "filer"].iter().zip(ports.chunks(2)) {
        command.arg(format!("-{service}.port={}", ports[0]));
        command.arg(format!("-{service}.port.grpc={}", ports[1]));
    }
    let log = std::fs::File::create(user.path("weed.log")).unwrap();
    let server = Running(command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
    (server, format!("http://127.0.0.1:{}", ports[0]))
}

/// SeaweedFS makes the bucket at its first write.
fn start_replica(user: &User, endpoint: &str) -> Server {
    let flags = ["serve", "--listen", "0", "--store", "s3://profiles/team", "--rate", "1000000"];
    let mut command = user.command(&flags);
    command.env("AWS_ENDPOINT_URL", endpoint).env("AWS_ACCESS_KEY_ID", KEY);
    Server::start(command.env("AWS_SECRET_ACCESS_KEY", SECRET).stderr(Stdio::null()))
}

#[test]
fn two_replicas_lose_nothing_when_one_is_killed() {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
    let Some(weed) = folders.iter().map(|folder| folder.join("weed")).find(|path| path.is_file())
    else {
        assert!(env::var_os("CI").is_none(), "CI must have SeaweedFS's `weed` on PATH");
        // The test harness hides what the printing macros write.
        let notice = b"SKIPPED: the S3 test needs SeaweedFS's `weed` on PATH\n";
        return std::io::stderr().write_all(notice).unwrap();
    };
    let user = User::new();
    let (s3, endpoint) = start_s3(weed, &user);
    let [doomed, survivor] = [(); 2].map(|()| start_replica(&user, &endpoint));
    let accepts = |host: &Server| host.post(bulky(10)).send().unwrap().status() == 201;
    wait_until("the store is up", || survivor.get("health").status() == 200 && accepts(&doomed));

    let large = bulky(11 << 20);
    let sent = receipt(doomed.post(&large));
    let id = field(&sent, "id");
    assert!(survivor.download(&id).bytes().unwrap() == large);
    let delete = survivor.request("DELETE", &format!("api/profiles/{id}"));
    assert_eq!(delete.bearer_auth(field(&sent, "delete_token")).send().unwrap().status(), 204);
    assert_eq!(doomed.download(&id).status(), 404);

    let (acknowledged, enough) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let count = || acknowledged.lock().unwrap().len();
    std::thread::scope(|scope| {
        let client = || {
            while !enough.load(Ordering::Relaxed) {
                let (bytes, key) = (bulky(50_000), format!("{:032x}", rand::random::<u128>()));
                let to = |host: &Server| host.post(&bytes).header("idempotency-key", &key);
                // As a load balancer would, turn to the other replica.
                let first = to(&doomed).send().and_then(|answer| answer.json());
                let sent = first.unwrap_or_else(|_| receipt(to(&survivor)));
                acknowledged.lock().unwrap().push((field(&sent, "id"), bytes));
            }
        };
        let clients = [(); 4].map(|()| scope.spawn(client));
        let failed = || clients.iter().any(|client| client.is_finished());
        wait_until("there is load", || count() >= 20 || failed());
        doomed.process.signal(Signal::SIGKILL);
        let before = count();
        wait_until("the survivor has taken over", || count() >= before + 20 || failed());
        enough.store(true, Ordering::Relaxed);
    });
    for (id, bytes) in acknowledged.into_inner().unwrap() {
        assert!(survivor.download(&id).bytes().unwrap() == bytes);
    }

    s3.signal(Signal::SIGSTOP);
    assert_refused(survivor.post(bulky(10)), 503, "cannot reach its store");
    s3.signal(Signal::SIGCONT);
    wait_until("service has resumed", || accepts(&survivor));
}

#[cfg(feature = "s3")]
#[test]
fn a_bucket_without_credentials_is_refused_at_the_start() {
    let user = User::new();
    // Were the refusal ever lost, these would be asked and no real service.
    let decoy = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", decoy.local_addr().unwrap());
    let mut command = user.command(&["serve", "--listen", "0", "--store", "s3://profiles"]);
    command.env("AWS_ENDPOINT_URL", &endpoint).env("AWS_METADATA_ENDPOINT", &endpoint);
    let mut host = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    wait_until("the host has ended", || host.0.try_wait().unwrap().is_some());
    let error = std::io::read_to_string(host.0.stderr.take().unwrap()).unwrap();
    assert!(error.contains("AWS_ACCESS_KEY_ID") && error.contains("--cloud-credentials"));
    decoy.set_nonblocking(true).unwrap();
    assert!(decoy.accept().is_err());
}
