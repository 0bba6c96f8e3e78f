use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::Value;
use stackglass_analysis::glass;

use crate::rig::*;

#[test]
fn a_profile_is_uploaded_read_listed_and_deleted() {
    let user = User::new();
    let host = user.serve(&[]);
    user.write("app.folded", FOLDED);
    let url = user.run(&["upload", "app.folded", "--to", &host.url]);
    assert!(url.starts_with(&host.url));

    let functions = |input| {
        serde_json::from_str::<Value>(&user.run(&["report", "--json", input])).unwrap()["functions"]
            .clone()
    };
    assert_eq!(functions(&url), functions("app.folded"));
    user.run(&["diff", &url, "app.folded", "--fail-above", "1"]);
    let viewer = Server::start(&mut user.command(&["view", &url]));
    assert_eq!(glass::read(viewer.get("profile.glass")).unwrap().functions.len(), 4);

    assert!(user.run(&["uploads"]).contains(&url));
    assert!(User::new().fail(&["uploads", "--delete", &url]).contains("not uploaded from here"));
    user.run(&["uploads", "--delete", &url]);
    assert!(user.fail(&["report", &url]).contains("deleted"));
    assert_eq!(user.run(&["uploads", "--json"]), "[]");
    assert_eq!(user.stored("profiles"), [""; 0]);
}

#[test]
fn what_is_left_out_never_reaches_the_host() {
    let user = User::new();
    let host = user.serve(&[]);
    let mut private = profile("app");
    private.meta.command = vec!["app".into(), "--buyer=hunter2".into()];
    user.write("app.glass", encode(&private));

    let plan = user.command(&["upload", "app.glass", "--dry-run"]).output().unwrap();
    assert!(String::from_utf8(plan.stderr).unwrap().contains("--buyer=hunter2"));

    let flags = ["--without", "command", "--only-selection", "--focus", "cold"];
    let url = user.run(&[&["upload", "app.glass", "--to", &host.url], &flags[..]].concat());
    assert_eq!(user.stored("profiles").len(), 1);
    let sent = format!("{:?}", glass::read(host.download(id_of(&url))).unwrap());
    assert!(sent.contains("cold") && !sent.contains("hot<T>") && !sent.contains("hunter2"));
}

#[test]
fn the_url_carries_the_query() {
    let user = User::new();
    let host = user.serve(&[]);
    user.write("app.folded", FOLDED);
    let url = user.run(&["upload", "app.folded", "--to", &host.url, "--focus", "render"]);
    assert!(url.split_once('#').unwrap().1.contains("render"), "{url}");
    let passed_on = user.run(&["upload", &url, "--to", &host.url]);
    assert_eq!(passed_on.split_once('#').unwrap().1, url.split_once('#').unwrap().1);
}

#[test]
fn a_raw_post_may_be_in_any_format() {
    let user = User::new();
    let host = user.serve(&[]);
    let form = "application/x-www-form-urlencoded";
    let id = field(&receipt(host.post(FOLDED).header("content-type", form)), "id");
    assert_eq!(glass::read(host.download(&id)).unwrap().functions.len(), 4);
}

#[test]
fn the_host_opens_no_path_that_an_upload_names() {
    let user = User::new();
    let host = user.serve(&[]);
    user.write("secret.c", "int the_hosts_own_secret;\n");
    let path = user.path("secret.c");
    let id = host.upload(format!("events: Ir\nfl={}\nfn=main\n1 10\n", path.display()));
    let stored = glass::read(host.download(&id)).unwrap();
    assert_eq!(stored.files.iter().map(|file| &file.text).collect::<Vec<_>>(), [&None]);
}

#[test]
fn a_link_unfurls_and_its_text_stays_text() {
    let user = User::new();
    let host = user.serve(&["--public-url", "https://profiles.example/team", "--open"]);
    let sent = receipt(host.post(encode(&profile(r#"</title>"><script>shop"#))));
    let id = field(&sent, "id");
    assert_eq!(field(&sent, "url"), format!("https://profiles.example/team/{id}"));
    let page = host.get(&id).text().unwrap();
    assert!(page.contains(r#""og:title" content="&lt;/title&gt;&quot;&gt;&lt;script&gt;shop""#));
    assert!(page.contains("Top functions: hot&lt;T&gt; 75"), "{page}");
    assert!(!page.contains("<script>shop"));
}

#[test]
fn only_the_delete_token_deletes_and_nothing_lists() {
    let user = User::new();
    let host = user.serve(&[]);
    let [first, second] = [(); 2].map(|()| receipt(host.post(encode(&profile("same")))));
    let id = field(&first, "id");
    assert_ne!(id, field(&second, "id"));
    for path in ["", "api/profiles", "api/profiles/", "api", "v1/profiles", "health"] {
        assert!(!host.get(path).text().unwrap().contains(&id));
    }
    let delete = || host.request("DELETE", &format!("api/profiles/{id}"));
    assert_refused(delete(), 401, "delete token");
    assert_refused(delete().bearer_auth(field(&second, "delete_token")), 403, "delete token");
    assert_eq!(host.download(&id).status(), 200);
    assert_eq!(delete().bearer_auth(field(&first, "delete_token")).send().unwrap().status(), 204);
    assert_eq!(host.download(&id).status(), 404);

    let log = std::fs::read_to_string(user.path("log")).unwrap();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert!(log.contains("\"status\":204") && !log.contains(&id));
}

#[test]
fn a_token_is_needed_once_others_can_reach_the_host() {
    let user = User::new();
    assert!(user.fail(&["serve", "--listen", "0.0.0.0:0"]).contains("STACKGLASS_TOKEN"));
    assert!(user.fail(&["serve", "--listen", "0", "--behind-proxy"]).contains("--open"));

    let host = user.serve(&["--token", "sesame"]);
    user.write("app.folded", FOLDED);
    let error = user.fail(&["upload", "app.folded", "--to", &host.url]);
    assert!(error.contains("STACKGLASS_TOKEN") && error.contains("stackglass upload app.folded"));
    assert_refused(host.post(FOLDED).bearer_auth("sesam"), 401, "not this host's");
    let from_another_site = host.post(FOLDED).header("sec-fetch-site", "cross-site");
    assert_refused(from_another_site, 403, "Other sites");
    for origin in ["http://other.example", "null"] {
        assert_refused(host.post(FOLDED).header("origin", origin), 403, "Other sites");
    }
    receipt(
        host.post(FOLDED).bearer_auth("sesame").header("origin", host.url.trim_end_matches('/')),
    );

    let mut upload = user.command(&["upload", "app.folded"]);
    upload.env("STACKGLASS_HOST", &host.url).env("STACKGLASS_TOKEN", "sesame");
    assert_eq!(host.download(id_of(&stdout(upload.output().unwrap()))).status(), 200);
}

#[test]
fn an_upload_expires_when_it_or_the_host_says() {
    let user = User::new();
    let host = user.serve(&["--expires", "1day"]);
    let asking = |time| host.post(encode(&profile("app"))).query(&[("expires", time)]);
    assert_refused(asking("soon"), 400, "7d");
    let (brief, capped) = (receipt(asking("1s")), receipt(asking("10years")));
    let apart = capped["expires"].as_u64().unwrap() - brief["expires"].as_u64().unwrap();
    assert!((86_399..90_000).contains(&apart));

    wait_until("it has expired", || host.download(&field(&brief, "id")).status() == 404);
    assert_eq!(user.stored("profiles"), [field(&capped, "id") + ".glass"]);
}

#[test]
fn a_retry_after_a_lost_answer_stores_one_copy() {
    let user = User::new();
    let host = user.serve(&["--open"]);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let address = host.address().to_owned();
    std::thread::spawn(move || {
        for loses_the_answer in [true, false] {
            let (mut client, _) = proxy.accept().unwrap();
            let mut server = TcpStream::connect(&address).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            let mut first = [0];
            server.read_exact(&mut first).unwrap();
            if !loses_the_answer {
                client.write_all(&first).unwrap();
                let _ = std::io::copy(&mut server, &mut client);
            }
            let _ = client.shutdown(Shutdown::Both);
        }
    });
    user.write("app.folded", FOLDED);
    let output = user.command(&["upload", "app.folded", "--to", &url]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("Trying again"));
    assert_eq!(user.stored("profiles"), [format!("{}.glass", id_of(&stdout(output)))]);
}

#[test]
fn a_key_that_is_used_again_cannot_change_an_upload() {
    let user = User::new();
    let host = user.serve(&[]);
    let keyed =
        |title, key: &str| host.post(encode(&profile(title))).header("idempotency-key", key);
    let [first, second] =
        ["a", "b"].map(|title| field(&receipt(keyed(title, &"k".repeat(32))), "id"));
    assert_ne!(first, second);
    assert_eq!(host.download(&first).bytes().unwrap(), encode(&profile("a")));
    assert_refused(keyed("a", "1"), 400, "random");
}
