use super::*;

enum Step {
    Write(Vec<u8>),
    Read(Vec<u8>),
}
use Step::{Read, Write};

/// Plays the steps in pieces of one size, and lists the texts that are sent and the other events,
/// each with its step.
fn play(steps: &[Step], piece: usize) -> String {
    let (mut connection, mut storage) = (Connection::new(1), Box::<Storage>::default());
    let (mut texts, mut seen) = (Vec::new(), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let tell = &mut |event: Event| match event {
            Event::Text(id, text) => texts.push((id, String::from_utf8_lossy(text).into_owned())),
            Event::Sent(id) => seen.push(texts.iter().find(|it| it.0 == id).unwrap().1.clone()),
            Event::Identified(_) => {}
            other => seen.push(format!("{other:?}@{index}")),
        };
        match step {
            Write(all) => all.chunks(piece).for_each(|it| connection.wrote(it, &mut storage, tell)),
            Read(all) => all.chunks(piece).for_each(|it| connection.read(it, &mut storage, tell)),
        }
    }
    seen.join(", ")
}

fn follow(steps: &[Step]) -> String {
    let whole = play(steps, usize::MAX);
    (1..8).for_each(|piece| assert_eq!(play(steps, piece), whole, "in pieces of {piece}"));
    whole
}

/// PostgreSQL's messages, each given as its type and its body.
fn messages(all: &[&str]) -> Vec<u8> {
    let frame = |message: &&str| {
        let (kind, body) = message.as_bytes().split_at(1);
        [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    };
    all.iter().flat_map(frame).collect()
}

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";

/// The given steps are numbered from 4.
fn postgres(steps: Vec<Step>) -> Vec<Step> {
    let opening = [
        Write(SSL_REQUEST.into()),
        Read(b"N".into()),
        Write([b"\0\0\0\x10\0\x03\0\0user\0a\0\0", &messages(&["pSECRET\0"])[..]].concat()),
        Read(messages(&["R\0\0\0\0", "Sstandard_conforming_strings\0on\0", "ZI"])),
    ];
    opening.into_iter().chain(steps).collect()
}

fn postgres_statements() -> Vec<Step> {
    postgres(vec![
        Write(messages(&["QSELECT 'SECRET\\', 'SECRET'\0"])),
        Read(messages(&["T", "DSECRET", "CSELECT 1\0"])),
        Read(messages(&["ZI"])),
        Write(messages(&["Pa\0SELECT a WHERE b = $1\0\0\0", "S"])),
        Read(messages(&["1", "ZI"])),
        Write(messages(&["B\0a\0SECRET", "E\0", "B\0a\0SECRET", "E\0", "S"])),
        Read(messages(&["2", "DSECRET", "C"])),
        Read(messages(&["2", "s", "ZT"])),
        Write(messages(&["E\0", "S"])),
        Read(messages(&["C", "ZT"])),
    ])
}

#[test]
fn postgres_counts_each_execution_once_under_its_text() {
    let prepared = "SELECT a WHERE b = ?";
    let expected =
        format!("SELECT ?, ?, Answered@6, {prepared}, {prepared}, Answered@10, Answered@11");
    assert_eq!(follow(&postgres_statements()), expected);
    let steps =
        ["QPREPARE a(int) AS SELECT $1\0", "QEXECUTE a(1)\0"].map(|it| Write(messages(&[it])));
    assert_eq!(follow(&postgres(steps.into())), "PREPARE a(int) AS SELECT ?, SELECT ?");
}

#[test]
fn postgres_skips_the_rest_of_a_pipeline_after_an_error() {
    let steps = vec![
        Write(messages(&["P\0COMMIT\0", "B\0\0", "E\0", "B\0\0", "E\0", "S", "QEND\0"])),
        Read(messages(&["1", "2", "ESECRET", "ZI"])),
        Read(messages(&["C", "ZI"])),
    ];
    assert_eq!(follow(&postgres(steps)), "COMMIT, COMMIT, END, Answered@5, Skipped@5, Answered@6");
}

#[test]
fn postgres_reads_a_repeated_message_again_where_its_meaning_may_have_changed() {
    let query = || Write(messages(&["QSELECT 'a\\', b --'\0"]));
    let setting = Read(messages(&["Sstandard_conforming_strings\0off\0"]));
    let steps = vec![query(), query(), setting, query()];
    assert_eq!(follow(&postgres(steps)), "SELECT ?, b, SELECT ?, b, SELECT ?");

    let [one, other] = ["QPREPARE a AS SELECT b\0", "QPREPARE a AS SELECT c\0"];
    let steps = [one, other, one].map(|it| Write(messages(&[it, "QEXECUTE a\0"])));
    let [b, c] = ["b", "c"].map(|it| format!("PREPARE a AS SELECT {it}, SELECT {it}"));
    assert_eq!(follow(&postgres(steps.into())), format!("{b}, {c}, {b}"));

    let steps =
        ["P\0END\0", "P\0BEGIN\0", "P\0END\0"].map(|it| Write(messages(&[it, "B\0\0", "E\0"])));
    assert_eq!(follow(&postgres(steps.into())), "END, BEGIN, END");
}

#[test]
fn postgres_follows_a_batch_of_any_length() {
    const ROWS: usize = 70_000;
    let steps = vec![
        Write([messages(&["P\0END\0"]), messages(&["B\0\0", "E\0"]).repeat(ROWS)].concat()),
        Read(messages(&["2", "C"]).repeat(ROWS)),
    ];
    let seen = play(&postgres(steps), 4096);
    assert_eq!(["END", "Answered", "Stopped"].map(|it| seen.matches(it).count()), [ROWS, ROWS, 0]);
}

/// MySQL's packets, numbered from `first`.
fn packets(first: u8, payloads: &[&[u8]]) -> Vec<u8> {
    let frame = |(payload, number): (&&[u8], u8)| {
        [&(payload.len() as u32).to_le_bytes()[..3], &[number], payload].concat()
    };
    payloads.iter().zip(first..).flat_map(frame).collect()
}

const OK: &[u8] = b"\0\0\0\x02\0\0\0";
const EOF: &[u8] = b"\xfe\0\0\x02\0";
const COLUMN: &[u8] = b"\x03def";

/// The given steps are numbered from 3.
fn mysql(capabilities: u32, steps: Vec<Step>) -> Vec<Step> {
    let opening = [
        Read(packets(0, &[b"\x0a8.0\0....saltsalt\0\xff\xff...\xff\xff"])),
        Write(packets(1, &[&[&(capabilities | 1 << 9).to_le_bytes()[..], b"SECRET"].concat()])),
        Read(packets(2, &[OK])),
    ];
    opening.into_iter().chain(steps).collect()
}

fn mysql_statements() -> Vec<Step> {
    let steps = vec![
        Write(packets(0, &[b"\x03CALL a('\\'SECRET')"])),
        Read(packets(1, &[b"\x01", COLUMN, EOF, b"\x06SECRET", b"\0", b"\xfe\0\0\x0a\0"])),
        Read(packets(7, &[OK])),
        Write(packets(0, &[b"\x16SELECT a WHERE b = ?"])),
        Read(packets(1, &[b"\0\x07\0\0\0\x01\0\x01\0\0\0\0", COLUMN, EOF, COLUMN, EOF])),
        Write([packets(0, &[b"\x19\x06\0\0\0"]), packets(0, &[b"\x17\x07\0\0\0SECRET"])].concat()),
        Read(packets(1, &[b"\xff\x01\x02SECRET"])),
    ];
    mysql(0, steps)
}

#[test]
fn mysql_follows_results_and_prepared_statements() {
    let expected = "CALL a(?), Answered@5, SELECT a WHERE b = ?, Answered@9";
    assert_eq!(follow(&mysql_statements()), expected);
}

#[test]
fn mysql_8_has_attributes_and_no_mark_after_the_columns() {
    let steps = vec![
        Write(packets(0, &[b"\x03\0\x01SELECT 1"])),
        Read(packets(1, &[b"\x01", COLUMN, b"\x011", b"\xfe\0\0\x02\0\0\0"])),
        Write(packets(0, &[b"\x03\x01\x01\0\x01\xfe\0\x01a\x06SECRETSELECT 1"])),
    ];
    assert_eq!(follow(&mysql(1 << 24 | 1 << 27, steps)), "SELECT ?, Answered@4, ?");
}

#[test]
fn mysql_takes_no_uploaded_file_for_a_statement() {
    let steps = vec![
        Write(packets(0, &[b"\x03LOAD DATA LOCAL INFILE 'a'"])),
        Read(packets(1, &[b"\xfba"])),
        Write(packets(0, &[b"\x03SELECT SECRET", b""])),
        Read(packets(2, &[OK])),
    ];
    assert_eq!(follow(&mysql(0, steps)), "LOAD DATA LOCAL INFILE ?, Answered@6");
}

fn redis_commands() -> Vec<Step> {
    vec![
        Write(b"*2\r\n$4\r\nauth\r\n$6\r\nSECRET\r\n*2\r\n$3\r\nGET\r\n$4\r\n*1\r\n\r\n".into()),
        Read(b"+OK\r\n>2\r\n+invalidate\r\n$6\r\nSECRET\r\n%1\r\n:1\r\n*2\r\n$-1\r\n".into()),
        Read(b"$0\r\n\r\n".into()),
        Write(b"*2\r\n$9\r\nsubscribe\r\n$6\r\nSECRET\r\n".into()),
        Read(b"*1\r\n:1\r\n*1\r\n:2\r\n".into()),
    ]
}

#[test]
fn redis_keeps_only_the_names_of_commands() {
    let expected = "AUTH, GET, Answered@1, Answered@2, SUBSCRIBE, Answered@4, Stopped(Streaming)@4";
    assert_eq!(follow(&redis_commands()), expected);
}

#[test]
fn what_cannot_be_read_is_given_up_with_its_reason() {
    assert_eq!(follow(&[Write(SSL_REQUEST.into()), Read(b"S".into())]), "Stopped(Encrypted)@1");
    assert_eq!(follow(&mysql(1 << 11, vec![])), "Stopped(Encrypted)@1");
    assert_eq!(follow(&mysql(1 << 5, vec![])), "Stopped(Compressed)@1");
    assert_eq!(follow(&[Write(b"GET / HTTP/1.1\r\n".into())]), "Stopped(OtherProtocol)@0");
    let unframed = vec![Write(b"secret".into()), Write(messages(&["QSELECT a\0"]))];
    assert_eq!(follow(&postgres(unframed)), "Stopped(OutOfStep)@4");
}

#[test]
fn damaged_conversations_neither_panic_nor_answer_more_than_was_sent() {
    let mut random = crate::random::Random::new(1);
    for round in 0..6000 {
        let mut steps = [postgres_statements, mysql_statements, redis_commands][round % 3]();
        for _ in 0..=random.below(3) {
            let step = random.below(steps.len());
            let (Write(bytes) | Read(bytes)) = &mut steps[step];
            random.damage(bytes);
        }
        let (mut connection, mut storage) = (Connection::new(1), Box::<Storage>::default());
        let mut unanswered = 0;
        let tell = &mut |event: Event| match event {
            Event::Sent(_) => unanswered += 1,
            Event::Answered | Event::Skipped => {
                assert!(unanswered > 0, "round {round}");
                unanswered -= 1;
            }
            _ => {}
        };
        for step in &steps {
            let (Write(bytes) | Read(bytes)) = step;
            for piece in bytes.chunks(1 + random.below(40)) {
                match step {
                    Write(_) => connection.wrote(piece, &mut storage, tell),
                    Read(_) => connection.read(piece, &mut storage, tell),
                }
            }
        }
    }
}
