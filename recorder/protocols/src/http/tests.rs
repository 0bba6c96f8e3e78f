use super::*;

/// Plays steps that start with `>` (read), `<` (written), `=` (sent from a file) or `.` (closed),
/// whole and in small pieces, and lists the events with their steps.
fn follow(steps: &[&str]) -> String {
    let play = |piece: usize| {
        let mut connection = Connection::default();
        let mut seen = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (direction, text) = step.split_at(1);
            let mut tell = |event: Event| match event {
                Event::FirstByte => {}
                Event::Request(name) => seen.push(String::from_utf8_lossy(name).into_owned()),
                other => seen.push(format!("{other:?}@{index}")),
            };
            let pieces = text.as_bytes().chunks(piece);
            match direction {
                ">" => pieces.for_each(|bytes| connection.read(bytes, &mut tell)),
                "<" => pieces.for_each(|bytes| connection.wrote(bytes, &mut tell)),
                "=" => connection.sent(text.parse().unwrap(), tell),
                _ => connection.closed(tell),
            }
        }
        seen.join(", ")
    };
    let whole = play(usize::MAX);
    (1..8).for_each(|piece| assert_eq!(play(piece), whole, "in pieces of {piece}"));
    whole
}

const GET: &str = ">GET /a HTTP/1.1\r\nHost: x\r\n\r\n";
const EMPTY: &str = "<HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

#[test]
fn a_reply_ends_with_its_stated_length() {
    let head = "<HTTP/1.1 200 OK\r\ncontent-LENGTH:  5 \r\n\r\n";
    let steps = [GET, head, "<hel", "<lo", GET, head, "=4", "=1", "."];
    assert_eq!(follow(&steps), "GET /a, Reply@3, GET /a, Reply@7");
}

#[test]
fn a_chunked_reply_ends_after_its_trailers() {
    let head = "<HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n";
    let steps = [GET, head, "<5;x=y\r\n0\r\n\r\n\r\nA\r\n", "=10", "<\r\n0\r\nSum: 1\r\n", "<\r\n"];
    assert_eq!(follow(&steps), "GET /a, Reply@5");
}

#[test]
fn a_reply_of_no_length_ends_with_the_connection() {
    assert_eq!(follow(&[GET, "<HTTP/1.0 200 OK\n\nhello", "<more", "."]), "GET /a, Reply@3");
}

#[test]
fn some_replies_have_no_body() {
    let long = "<HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n";
    assert_eq!(follow(&[">HEAD / HTTP/1.1\r\n\r\n", long]), "HEAD /, Reply@1");
    assert_eq!(follow(&[GET, "<HTTP/1.1 304 Not Modified\r\n\r\n"]), "GET /a, Reply@1");
    assert_eq!(follow(&[GET, "<HTTP/1.1 100 Continue\r\n\r\n", EMPTY]), "GET /a, Reply@2");
}

#[test]
fn a_body_is_never_taken_for_a_request() {
    let inner = ">GET /secret HTTP/1.1\r\n\r\n";
    let post = ">POST /a HTTP/1.1\r\nContent-Length: 24\r\n\r\n";
    assert_eq!(follow(&[post, EMPTY, inner, GET]), "POST /a, Reply@1, GET /a");
    let post = ">POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n18\r\n";
    assert_eq!(follow(&[post, inner, ">\r\n0\r\n\r\n", EMPTY, GET]), "POST /a, Reply@3, GET /a");
    assert_eq!(follow(&[GET, "<HTTP/1.1 101 Switching\r\n\r\n", inner]), "GET /a, Reply@1");
}

#[test]
fn names_hold_only_the_method_and_the_path() {
    let name = |target: &str| follow(&[&format!(">\r\nGET {target} HTTP/1.0\r\n")]);
    assert_eq!(name("/cart/1?token=/secret"), "GET /cart/1");
    assert_eq!(name("/cart;session=secret"), "GET /cart");
    assert_eq!(name("http://user:secret@host/cart#secret"), "GET /cart");
    assert_eq!(name("http://host?next=/secret"), "GET");
    assert_eq!(name(&"/x".repeat(500)), format!("GET {}/…", "/x".repeat(76)));
}

#[test]
fn other_conversations_are_given_up() {
    assert_eq!(follow(&[">\x16\x03\x01", GET]), "NotHttp@0");
    assert_eq!(follow(&[">PRI * HTTP/2.0\r\n\r\n"]), "NotHttp@0");
    assert_eq!(follow(&[">GET key\r\n"]), "NotHttp@0");
}

#[test]
fn pipelined_requests_get_their_replies_in_order() {
    let head = "<HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n";
    let steps = [GET, ">HEAD /b HTTP/1.1\r\n\r\n", GET, head, "<ok", head, "."];
    assert_eq!(follow(&steps), "GET /a, HEAD /b, GET /a, Reply@4, Reply@5, NoReply@6");
}

#[test]
fn damaged_conversations_have_a_reply_for_each_request() {
    let mut random = crate::random::Random::new(4);
    let post = ">POST /a?b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n";
    for _ in 0..6000 {
        let (mut connection, mut unanswered) = (Connection::default(), 0);
        let mut tell = |event: Event| match event {
            Event::Request(_) => unanswered += 1,
            Event::Reply | Event::NoReply => unanswered -= 1,
            _ => {}
        };
        for _ in 0..6 {
            let (direction, text) = random.pick(&[GET, post, EMPTY]).split_at(1);
            let mut bytes = text.as_bytes().to_vec();
            if random.below(3) == 0 {
                random.damage(&mut bytes);
            }
            match direction {
                ">" => connection.read(&bytes, &mut tell),
                _ => connection.wrote(&bytes, &mut tell),
            }
        }
        connection.closed(tell);
        assert_eq!(unanswered, 0);
    }
}
