//! The host under crashes, failing storage and bad uploads.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;

use flate2::Compression;
use flate2::write::GzEncoder;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use stackglass_analysis::model::SourceFile;

use crate::rig::*;

fn answer(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn peak_memory_in_mib(server: &Server) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", server.process.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn a_kill_keeps_what_was_acknowledged_and_nothing_else() {
    let user = User::new();
    let host = user.serve(&[]);
    // Large enough to be stored in parts, and to be streamed rather than cached.
    let bytes = bulky(11 << 20);
    let id = host.upload(&bytes);
    let mut unfinished = host.begin_upload(bytes.len());
    unfinished.write_all(&bytes[..bytes.len() - 1]).unwrap();
    drop(host);

    let host = user.serve(&[]);
    assert!(host.download(&id).bytes().unwrap() == bytes);
    assert_eq!(user.stored("profiles"), [format!("{id}.glass")]);
    assert_eq!(names(&user.path("store")), ["v1"]);
}

#[test]
fn a_profile_without_its_record_is_never_served_and_is_swept() {
    let user = User::new();
    let host = user.serve(&[]);
    let [kept, abandoned] = ["a", "b"].map(|title| host.upload(encode(&profile(title))));
    std::fs::remove_file(user.path(&format!("store/v1/records/{abandoned}.json"))).unwrap();
    for half_written in [format!("profiles/{abandoned}.glass#1"), format!("records/{kept}.json#2")]
    {
        let file = std::fs::File::create(user.path(&format!("store/v1/{half_written}"))).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(host.download(&abandoned).status(), 404);
    drop(host);

    for marker in user.stored("due") {
        let due = |name| user.path(&format!("store/v1/due/{name}"));
        std::fs::rename(due(marker.clone()), due(format!("000000000001{}", &marker[12..])))
            .unwrap();
    }
    let host = user.serve(&[]);
    wait_until("the sweep is over", || user.stored("due").is_empty());
    assert_eq!(user.stored("profiles"), [format!("{kept}.glass")]);
    assert_eq!(user.stored("records"), [format!("{kept}.json")]);
    assert_eq!(host.download(&kept).status(), 200);
}

#[test]
fn a_damaged_record_does_not_stop_the_sweep() {
    let user = User::new();
    for folder in ["profiles", "records", "due"] {
        std::fs::create_dir_all(user.path(&format!("store/v1/{folder}"))).unwrap();
    }
    let ids: Vec<String> = (0..8).map(|digit| digit.to_string().repeat(32)).collect();
    for (index, id) in ids.iter().enumerate() {
        user.write(&format!("store/v1/profiles/{id}.glass"), "bytes");
        user.write(&format!("store/v1/due/000000000001-{id}"), "");
        if index % 2 == 0 {
            user.write(&format!("store/v1/records/{id}.json"), "{");
        }
    }
    let _host = user.serve(&[]);
    wait_until("the others are swept", || user.stored("due").len() == 4);
    let damaged = ids.iter().step_by(2).map(|id| format!("{id}.glass"));
    let mut left = user.stored("profiles");
    left.sort();
    assert_eq!(left, Vec::from_iter(damaged));
}

#[test]
fn a_retry_with_another_lifetime_changes_it() {
    let user = User::new();
    let host = user.serve(&[]);
    let [first, second] = ["", "?expires=1h"].map(|lifetime| {
        let request = host.request("POST", &format!("api/profiles{lifetime}"));
        receipt(request.header("idempotency-key", "k".repeat(32)).body(encode(&profile("a"))))
    });
    assert_eq!(first["id"], second["id"]);
    assert!(first["expires"].is_null() && second["expires"].is_u64());
}

#[test]
fn a_connection_may_be_idle_for_longer_than_a_client_may_stall() {
    use std::io::{Read, Write};
    let user = User::new();
    let host = user.serve(&["--timeout", "2s"]);
    let connect = || std::net::TcpStream::connect(host.address()).unwrap();
    let mut reused = connect();
    reused.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    // Two silent connections, one after the other, outlast the limit for certain.
    for _ in 0..2 {
        assert_eq!(connect().read(&mut [0]).unwrap(), 0);
    }
    reused.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
    let mut answers = String::new();
    reused.read_to_string(&mut answers).unwrap();
    assert_eq!(answers.matches("200 OK").count(), 2);
}

#[test]
fn a_store_of_layout_1_is_read() {
    let user = User::new();
    let (id, bytes) = ("0123456789abcdef0123456789abcdef", encode(&profile("old")));
    for folder in ["profiles", "records"] {
        std::fs::create_dir_all(user.path("store/v1").join(folder)).unwrap();
    }
    user.write(&format!("store/v1/profiles/{id}.glass"), &bytes);
    let fields = r#""title":"old","description":"","uploaded":1,"expires":null"#;
    user.write(
        &format!("store/v1/records/{id}.json"),
        format!(r#"{{{fields},"size":{}}}"#, bytes.len()),
    );
    assert_eq!(user.serve(&[]).download(id).bytes().unwrap(), bytes);
}

#[test]
fn an_upload_under_way_outlives_a_request_to_stop() {
    let user = User::new();
    let mut host = user.serve(&[]);
    let bytes = encode(&profile("late"));
    let mut upload = host.begin_upload(bytes.len());
    host.process.signal(Signal::SIGTERM);
    wait_until("the host has stopped listening", || {
        std::fs::read_to_string(user.path("log")).unwrap().contains("stopping")
    });
    upload.write_all(&bytes).unwrap();
    assert!(answer(upload).starts_with("HTTP/1.1 201"));
    assert!(host.process.0.wait().unwrap().success());
}

#[test]
fn a_full_disk_is_a_clear_error_and_passes() {
    let user = User::new();
    let mut command = user.serve_command(&[]);
    // A limit on file size makes writes fail as on a full disk, and needs no mount.
    let limit_files = || {
        // SAFETY: ignoring a signal runs no code.
        unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }?;
        Ok(setrlimit(Resource::RLIMIT_FSIZE, 100_000, 100_000)?)
    };
    // SAFETY: the closure makes two system calls and allocates nothing.
    let host = Server::start(unsafe { command.pre_exec(limit_files) });
    assert_refused(host.post(bulky(1 << 20)), 507, "disk is full");
    let id = host.upload(bulky(1000));
    assert_eq!(user.stored("profiles"), [format!("{id}.glass")]);
}

#[test]
fn a_store_that_fails_is_a_clear_error_and_service_resumes() {
    let user = User::new();
    let host = user.serve(&[]);
    let bytes = encode(&profile("app"));
    let id = host.upload(&bytes);
    std::fs::rename(user.path("store"), user.path("away")).unwrap();
    user.write("store", "not a folder");
    assert_refused(host.post(&bytes), 503, "cannot reach its store");
    assert_refused(host.request("GET", "health"), 503, "cannot reach its store");
    assert_eq!(host.download(&id).status(), 503);

    std::fs::remove_file(user.path("store")).unwrap();
    std::fs::rename(user.path("away"), user.path("store")).unwrap();
    assert_eq!(host.get("health").status(), 200);
    assert_eq!(host.download(&id).status(), 200);
    host.upload(&bytes);
}

#[test]
fn too_large_is_refused_whether_or_not_it_is_announced() {
    let user = User::new();
    let host = user.serve(&["--max-size", "64K"]);
    assert_refused(host.post(vec![0; 1 << 20]), 413, "64.00 KiB");
    let mut chunked = TcpStream::connect(host.address()).unwrap();
    let name = host.address();
    let head = format!(
        "POST /api/profiles HTTP/1.1\r\nHost: {name}\r\nTransfer-Encoding: chunked\r\n\r\n"
    );
    write!(chunked, "{head}fffff\r\n{}", "x".repeat(70_000)).unwrap();
    assert!(answer(chunked).starts_with("HTTP/1.1 413"));
    host.upload(bulky(60_000));
}

#[test]
fn too_frequent_is_refused_for_that_client_alone() {
    let user = User::new();
    let host = user.serve(&["--rate", "1", "--behind-proxy", "--open"]);
    let from = |client: &str| host.post(encode(&profile("app"))).header("x-forwarded-for", client);
    let id = field(&receipt(from("192.0.2.1")), "id");
    let again = from("203.0.113.9, 192.0.2.1").send().unwrap();
    assert_eq!(again.status(), 429);
    assert!(header(&again, "retry-after").parse::<u32>().unwrap() <= 60);
    receipt(from("192.0.2.2"));
    assert_eq!(host.download(&id).status(), 200);
}

#[test]
fn too_slow_is_cut_off_while_others_are_served() {
    let user = User::new();
    let host = user.serve(&["--timeout", "5s"]);
    let silent = TcpStream::connect(host.address()).unwrap();
    let stalled: Vec<TcpStream> = (0..20).map(|_| host.begin_upload(1 << 20)).collect();
    let dripping = host.begin_upload(1 << 20);
    let mut drip = dripping.try_clone().unwrap();
    std::thread::spawn(move || wait_until("it is cut off", || drip.write_all(b"x").is_err()));
    host.upload(encode(&profile("prompt")));
    for slow in stalled.into_iter().chain([dripping]) {
        assert!(answer(slow).starts_with("HTTP/1.1 408"));
    }
    assert_eq!(answer(silent), "");
}

#[test]
fn malformed_uploads_are_refused_and_not_kept() {
    let user = User::new();
    let host = user.serve(&[]);
    let good = bulky(10_000);
    let mut flipped = good.clone();
    flipped[5000] ^= 1;
    let followed = [&good[..], b"<script>alert(1)</script>"].concat();
    let page = b"<!doctype html><script>alert(1)</script>";
    for bad in [&b""[..], page, &good[..good.len() - 1], &good[..12], &flipped, &followed] {
        assert_refused(host.post(bad), 422, "refused");
    }
    assert_eq!(user.stored("profiles"), [""; 0]);
}

#[test]
fn compression_bombs_are_refused_in_bounded_memory() {
    let user = User::new();
    let host = user.serve(&[]);
    let mut member = GzEncoder::new(Vec::new(), Compression::default());
    member.write_all(&[b'a'; 8 << 20]).unwrap();
    let gzip = member.finish().unwrap().repeat(1000);

    let mut padded = profile("bomb");
    let (path, text) = (padded.strings.push("a.c"), Some(" ".repeat(140 << 20)));
    padded.files.push(SourceFile { text, ..SourceFile::without_text(path) });
    for bomb in [gzip, encode(&padded)] {
        let status = host.post(bomb).send().unwrap().status();
        assert!(status == 413 || status == 422, "{status}");
    }
    assert!(peak_memory_in_mib(&host) < 100);
    host.upload(FOLDED);
}

#[test]
fn stored_bytes_are_a_download_and_never_a_page() {
    let user = User::new();
    let host = user.serve(&[]);
    let path = format!("api/profiles/{}", host.upload(encode(&profile("<html>"))));
    let response = host.request("GET", &path).header("accept", "text/html").send().unwrap();
    assert_eq!(header(&response, "content-type"), "application/x-stackglass");
    assert_eq!(header(&response, "x-content-type-options"), "nosniff");
    assert!(header(&response, "content-disposition").starts_with("attachment"));
    assert!(header(&response, "content-security-policy").contains("sandbox"));
    assert_eq!(header(&response, "cache-control"), "private, no-cache");
    let again = host.request("GET", &path).header("if-none-match", header(&response, "etag"));
    assert_eq!(again.send().unwrap().status(), 304);

    let page = host.get("");
    let policy = header(&page, "content-security-policy");
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe-inline"));
    assert_eq!(header(&page, "referrer-policy"), "no-referrer");
    assert_eq!(header(&host.download(&"0".repeat(32)), "cache-control"), "no-store");
}
