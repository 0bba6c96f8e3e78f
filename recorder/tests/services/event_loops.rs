//! Requests that share a thread.

use crate::databases::Database;
use crate::rig::*;
use crate::web::*;

fn part(report: &Report, route: &str, name: &str) -> f64 {
    let mut routes = report.0["routes"].as_array().unwrap().iter();
    routes.find(|row| row["name"] == route).unwrap()["split"][name].as_f64().unwrap()
}

/// The pool has two connections, so most statements are sent while another request is served.
#[test]
fn concurrent_requests_of_node_each_get_their_own_cpu_time_and_queries() {
    let (rig, database) = (Rig::new(), Database::postgres(false));
    let mut command = rig.record(&["--mode", "wall", "--requests"], &[&node(), &app("pool.js")]);
    database.offer(&mut command);
    let server = WebServer::start(&mut command);
    let routes = ["slow", "quick", "client", "callback", "compute"];
    let paths = (0..4).flat_map(|number| routes.map(|route| format!("/{route}/{number}")));
    let at_once: Vec<_> = paths.map(|path| server.send(&[&path])).collect();
    let bodies: Vec<_> = at_once.into_iter().map(body).collect();
    let computed: f64 = bodies.iter().filter_map(|body| body.parse::<f64>().ok()).sum();
    server.get("/slow/4");
    body(server.send(&["/first", "/second"]));
    server.stop();

    for (route, expected) in [
        ("slow", "5× SELECT pg_sleep(?) AS slow"),
        ("quick", "12× SELECT ? AS quick"),
        ("client", "4× SELECT ? AS client"),
        ("callback", "4× SELECT ? AS callback"),
        ("compute", ""),
    ] {
        assert_eq!(query_counts(&rig, &format!("GET /{route}/*")), expected);
    }
    let report = rig.report(&["out.glass", "--by", "route"]);
    let cpu = part(&report, "GET /compute/:id", "cpu") + part(&report, "GET /compute/:id", "gc");
    assert_near("CPU time", cpu, computed / 4.0, 0.15);
    assert_eq!(part(&report, "GET /compute/:id", "database"), 0.0);
    assert!(part(&report, "GET /slow/:id", "database") >= 0.1e9);
    assert!(part(&report, "GET /slow/:id", "cpu") < cpu / 2.0);
    assert!(part(&report, "GET /first", "cpu") > 0.0 && part(&report, "GET /second", "cpu") > 0.0);
    assert!(rig.folded("out.glass").cost(&["[awaiting PostgreSQL];[epoll"]) > 0.0);
}

#[test]
fn asyncio_lists_every_request_and_says_what_is_not_known() {
    let rig = Rig::new();
    let mut command = rig.record(&["--mode", "wall", "--requests"], &[PYTHON, &app("tasks.py")]);
    let server = WebServer::start(&mut command);
    server.get("/alone");
    for stream in [server.send(&["/pair/1"]), server.send(&["/pair/2"])] {
        body(stream);
    }
    server.stop();

    let report = rig.report(&["out.glass", "--by", "span"]);
    assert_eq!(report.span_counts(), "GET /alone ×1, GET /pair/1 ×1, GET /pair/2 ×1");
    assert!(report.span("GET /alone")["split"]["other"].is_number());
    assert!(report.span("GET /pair/1")["min"].as_f64().unwrap() >= 50e6);
    assert!(report.span("GET /pair/1")["split"]["cpu"].is_null());
    assert!(report.warnings().contains("suspended tasks are not seen"), "{}", report.warnings());
}
