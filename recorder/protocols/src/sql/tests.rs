use super::Dialect::{Mysql, Postgres, Sqlite};
use super::*;

/// Reads the statement whole and in small pieces.
fn read_with(dialect: Dialect, backslash: Backslash, sql: &[u8]) -> String {
    let read = |piece: usize| {
        let (mut statement, mut text) = (Statement::new(dialect, backslash), [0; MAX_TEXT]);
        sql.chunks(piece).for_each(|bytes| statement.push(bytes, &mut text));
        String::from_utf8_lossy(statement.finish(&mut text)).into_owned()
    };
    let whole = read(usize::MAX);
    (1..4).for_each(|piece| assert_eq!(read(piece), whole, "in pieces of {piece}"));
    whole
}

#[track_caller]
fn check(dialect: Dialect, pairs: &[(&str, &str)]) {
    let backslash = if dialect == Mysql { Backslash::Escapes } else { Backslash::Ordinary };
    for (sql, expected) in pairs {
        assert_eq!(&read_with(dialect, backslash, sql.as_bytes()), expected, "{dialect:?}: {sql}");
    }
}

#[test]
fn values_and_lists_become_one_mark_in_every_dialect() {
    let pairs = [
        ("SELECT name\n  FROM t1 WHERE id = 42;", "SELECT name FROM t1 WHERE id = ?"),
        ("select a-1, b = -2.5e-3, .5, 0xFF", "select a-?, b = ?, ?, ?"),
        ("SELECT 'it''s', x'00', N'a'", "SELECT ?, ?, ?"),
        ("SELECT a IS NOT NULL, b = TRUE, c IS FALSE", "SELECT a IS NOT NULL, b = ?, c IS FALSE"),
        ("DELETE FROM t WHERE a IN (1, 'b',NULL , -3)", "DELETE FROM t WHERE a IN (?)"),
        ("INSERT INTO t VALUES (1, now()),(2, now())", "INSERT INTO t VALUES (?, now())"),
        ("/* it's */ SELECT a -- it's\nFROM/**/t", "SELECT a FROM t"),
        ("SET app.key TO secret; SELECT a", "SET app.key TO ?; SELECT a"),
        ("-- nothing", ""),
        ("SELECT -1, a -1 WHERE b BETWEEN -2 AND -3", "SELECT ?, a -? WHERE b BETWEEN ? AND ?"),
        ("SAVEPOINT s1; ROLLBACK TO SAVEPOINT \"s1\"", "SAVEPOINT ?; ROLLBACK TO SAVEPOINT ?"),
        ("UPDATE t SET a = b", "UPDATE t SET a = b"),
    ];
    for dialect in [Postgres, Mysql, Sqlite] {
        check(dialect, &pairs);
    }
}

#[test]
fn what_is_malformed_keeps_its_first_word() {
    let pairs = [
        ("select a from t where b = 'open", "SELECT"),
        ("SELECT 'O'Brien', 'D'Arcy'", "SELECT"),
        ("SELECT a /* open", "SELECT"),
        ("SELECT a; secret", "SELECT"),
        ("secret select", "?"),
    ];
    for dialect in [Postgres, Mysql, Sqlite] {
        check(dialect, &pairs);
    }
}

#[test]
fn postgres_has_dollar_quotes_escape_strings_and_nested_comments() {
    let pairs = [
        (r#"SELECT "a""b", $1::text, ARRAY[$2, $3]"#, r#"SELECT "a""b", ?::text, ARRAY[?]"#),
        ("SELECT $a$ $$ $a $ab$ '$a$, $$x$$, a$b$", "SELECT ?, ?, a$b$"),
        (r"SELECT E'it\'s', 'C:\', 'x'", "SELECT ?, ?, ?"),
        ("SELECT E'a'\n'b\\' x \\''", "SELECT"),
        ("SELECT /* a /* b */ c */ d", "SELECT d"),
        ("SELECT a IN ('b'::uuid, 'c'::uuid, 'd'::uuid)", "SELECT a IN (?::uuid)"),
        ("SELECT f($1::a b, $2::a b, $3::c[], $4::c[])", "SELECT f(?::a b, ?::c[])"),
        ("SELECT g(f(f($1::a), $2::a), b)", "SELECT g(f(f(?::a), ?::a), b)"),
        ("ALTER ROLE a SET app.key = secret", "ALTER ROLE a SET app.key = ?"),
        ("ALTER TABLE a RENAME TO b", "ALTER TABLE a RENAME TO b"),
        (r#"LISTEN "user:7"; NOTIFY user_7, 'a'"#, "LISTEN ?; NOTIFY ?, ?"),
        ("SELECT a --b\rFROM t", "SELECT a FROM t"),
    ];
    check(Postgres, &pairs);
    assert_eq!(read_with(Postgres, Backslash::Escapes, br"SELECT 'a\' b', c"), "SELECT ?, c");
    assert_eq!(read_with(Postgres, Backslash::Unknown, br"SELECT 'a\', b'"), "SELECT");
}

#[test]
fn mysql_has_escapes_double_quotes_and_comments_of_its_own() {
    let pairs = [
        (r#"SELECT `a`, 'it\'s', "b", 'C:\\', _utf8'c', ?"#, "SELECT `a`, ?, ?, ?, ?, ?"),
        ("SELECT a--1 # b\n-- c\n, d", "SELECT a-? , d"),
        ("SELECT /* a /* b */ c", "SELECT c"),
        ("SELECT /*!50000 ' */ secret ' */ '", "SELECT"),
        (r#"SELECT "a\" b" c""#, "SELECT"),
    ];
    check(Mysql, &pairs);
    // In GBK the first backslash is half of a character.
    assert_eq!(read_with(Mysql, Backslash::Escapes, b"SELECT '\xbf\\', ' a \xbf\\'"), "SELECT");
}

#[test]
fn sqlite_keeps_double_quotes_only_where_no_string_can_stand() {
    let pairs = [
        (r#"SELECT "t"."a" FROM "t" WHERE b = "c""#, r#"SELECT "t"."a" FROM "t" WHERE b = ?"#),
        (
            r#"INSERT INTO "t" ("a", "b") VALUES ("c", 1)"#,
            r#"INSERT INTO "t" ("a", "b") VALUES (?)"#,
        ),
        (r#"UPDATE "t" SET "a" = "b", "c" = :c"#, r#"UPDATE "t" SET "a" = ?, "c" = ?"#),
        (r#"SELECT [a] IS DISTINCT FROM "b", ?2, @c"#, "SELECT [a] IS DISTINCT FROM ?, ?, ?"),
        ("PRAGMA key = secret", "PRAGMA key = ?"),
    ];
    check(Sqlite, &pairs);
}

#[test]
fn only_what_is_long_without_its_values_is_cut() {
    let rows = format!("INSERT INTO t VALUES {}(1, 'a')", "(1, 'a'), ".repeat(MAX_TEXT));
    check(Postgres, &[(&rows, "INSERT INTO t VALUES (?)")]);
    let columns = format!("SELECT {}'a'", "column, ".repeat(MAX_TEXT));
    check(Postgres, &[(&columns, &format!("{}…", &columns[..MAX_TEXT - 3]))]);
}

/// Pieces that end or begin something in one dialect or another.
const AWKWARD: [&str; 25] = [
    "'", "\"", "\\", "`", "$$", "$a$", "--", "-- ", "#", "/*", "*/", "\n", ";", "?", "(", ")", ",",
    "[", "]", " ", "é", "E", "1", "SELECT ", "1::a,",
];

#[test]
fn no_value_survives_however_it_is_quoted() {
    let mut random = crate::random::Random::new(2);
    for _ in 0..6000 {
        let dialect = random.pick(&[Postgres, Mysql, Sqlite]);
        let escapes = dialect != Sqlite && random.below(2) == 0;
        let mut sql = String::from("SELECT a");
        for _ in 0..=random.below(4) {
            let value: String = (0..4).flat_map(|_| [random.pick(&AWKWARD), " SECRET "]).collect();
            let value = value + random.pick(&AWKWARD);
            let escaped = value.replace('\\', "\\\\").replace('\'', random.pick(&["\\'", "''"]));
            sql += &match (random.below(5), dialect) {
                (0, Postgres) => format!(", $tag${value}$tag$"),
                (1, Postgres) => format!(", E'{escaped}'"),
                (2, _) => format!(" /* {} */", value.replace('*', "")),
                (3, _) => format!(" -- {}\n", value.replace('\n', "")),
                _ if escapes => format!(", '{escaped}'"),
                _ => format!(", '{}'", value.replace('\'', "''")),
            };
        }
        let known = if escapes { Backslash::Escapes } else { Backslash::Ordinary };
        let text = read_with(dialect, random.pick(&[known, Backslash::Unknown]), sql.as_bytes());
        assert!(text.starts_with("SELECT") && !text.contains("SECRET"), "{dialect:?}: {sql}");
    }
}

#[test]
fn any_bytes_give_a_text_that_fits() {
    let mut random = crate::random::Random::new(3);
    for round in 0..6000 {
        // Some rounds begin just before the end of the buffer.
        let padding = if round % 20 == 0 { MAX_TEXT - random.below(40) } else { 1 };
        let mut sql = format!("SELECT {}", "a".repeat(padding)).into_bytes();
        for _ in 0..random.below(30) {
            sql.extend(random.pick(&AWKWARD).bytes());
        }
        random.damage(&mut sql);
        let text = read_with(random.pick(&[Postgres, Mysql, Sqlite]), Backslash::Escapes, &sql);
        assert!(text.chars().count() <= MAX_TEXT);
    }
}
