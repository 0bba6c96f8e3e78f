use nix::sys::signal::Signal;
use stackglass_analysis::glass;

use crate::rig::*;

#[test]
fn several_files_are_served_as_one_profile() {
    let user = User::new();
    user.write("a.folded", "main;one 3\n");
    user.write("b.folded", "main;two 4\n");
    let mut viewer = Server::start(&mut user.command(&["view", "a.folded", "b.folded"]));
    assert!(viewer.url.starts_with("http://127.0.0.1:"));

    let page = viewer.get("");
    assert!(header(&page, "content-security-policy").starts_with("default-src 'none'"));
    assert!(page.text().unwrap().contains(r#"name="stackglass-profile" content="profile.glass""#));
    let profile = glass::read(viewer.get("profile.glass")).unwrap();
    assert_eq!(profile.samples.costs.columns[0].iter().sum::<f64>(), 7.0);

    viewer.process.signal(Signal::SIGINT);
    assert!(viewer.process.0.wait().unwrap().success());
}

#[test]
fn without_a_file_the_page_is_given_no_profile() {
    let viewer = Server::start(&mut User::new().command(&["view"]));
    assert!(!viewer.get("").text().unwrap().contains("stackglass-profile"));
    assert_eq!(viewer.get("profile.glass").status(), 404);
}

#[test]
fn the_secret_and_a_loopback_name_are_both_needed() {
    let user = User::new();
    user.write("a.folded", FOLDED);
    let viewer = Server::start(&mut user.command(&["view", "a.folded"]));
    let named = |host| viewer.request("GET", "profile.glass").header("host", host);
    assert_refused(named("rebound.example"), 403, "only as localhost");
    assert_refused(named("localhost.example:80"), 403, "only as localhost");
    assert_eq!(named("localhost:9").send().unwrap().status(), 200);
    for path in ["../", "../profile.glass", "../00000000000000000000000000000000/profile.glass"] {
        assert_refused(viewer.request("GET", path), 403, "secret");
    }
}

#[test]
fn a_bad_file_or_a_busy_port_is_an_error() {
    let user = User::new();
    assert!(user.fail(&["view", "missing.glass"]).contains("missing.glass"));
    let first = Server::start(&mut user.command(&["view"]));
    let port = first.address().split(':').nth(1).unwrap();
    assert!(user.fail(&["view", "--port", port]).contains("--port"));
}

#[test]
fn the_page_shares_through_the_viewer_and_never_sees_the_token() {
    let user = User::new();
    let host = user.serve(&["--token", "sesame"]);
    let mut view = user.command(&["view"]);
    let viewer =
        Server::start(view.env("STACKGLASS_HOST", &host.url).env("STACKGLASS_TOKEN", "sesame"));
    assert!(!viewer.get("").text().unwrap().contains("sesame"));

    let bytes = encode(&profile("shop"));
    let id = viewer.upload(&bytes);
    assert_eq!(host.download(&id).bytes().unwrap(), bytes);
    assert!(user.run(&["uploads"]).contains(&id));
}
