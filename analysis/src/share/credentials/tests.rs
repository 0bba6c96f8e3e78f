use super::*;

/// Words are separated by ` | `, and what is to be masked stands between `«` and `»`.
#[track_caller]
fn check(marked: &str, mask: impl Fn(&str) -> String) {
    let pieces = marked.split(['«', '»']).enumerate();
    let expected: String = pieces.map(|(at, it)| if at % 2 == 0 { it } else { MASK }).collect();
    assert_eq!(mask(&marked.replace(['«', '»'], "")), expected);
    assert_eq!(mask(&expected), expected, "masking again changes nothing");
}

fn command(text: &str) -> String {
    mask_command(&text.split(" | ").map(String::from).collect::<Vec<_>>()).join(" | ")
}

#[test]
fn credentials_in_a_command_are_masked() {
    for marked in [
        "app | --password=«a b;c&d» | --db-pass | «two words» | -token | «t» | --apiKey=«k»",
        "app | --client-secret | «-x1» | --key=«hunter2» | --auth | «ann:pw» | --pin | «123456»",
        "java | -Dspring.datasource.password=«x» | -Djavax.net.ssl.keyStorePassword=«x» | Main",
        "env | PGPASSWORD=«x» | AWS_SECRET_ACCESS_KEY=«x/y» | MYSQL_PWD=«x» | GH_TOKEN=«x» | psql",
        "docker | run | -e | DB_PASS=«x» | --env=API_TOKEN=«x» | shop:7@sha256:00ff",
        "mysql | -p«secret» | shop",
        "/usr/bin/mysqldump | -uroot | -p«123456» | shop",
        "./app | -u | ann | -p | «secret»",
        "./app | -p«s3cret-one»",
        "./app | -p | «hunter2» | /password:«x» | https://app/done?state=1&code=«Zk3vQ9xT0bLw8RnYc2Hd»",
        "sh | -c | cd a;mysql -p«x» -e \"CREATE USER a IDENTIFIED BY '«y»'\"",
        "sh | -c | echo «x» |docker login --password-stdin",
        "python3 | -c | connect(token = '«x»')",
        "sudo | redis-cli | -a | «x» | config | set | requirepass | «y»",
        "sshpass | -p | «x» | ssh | host",
        "curl | -u | ann:«x» | -H | Authorization: «Bearer abc» | -H | X-Api-Key:«abc»",
        "curl | --user=ann:«x» | -H | Cookie: «a=1; b=2» | -d | user=ann&password=«x»&go=1",
        r#"curl | -d | {"user":"ann","password":"«a b»"}"#,
        "app | postgres://shop:«p@ss/w#rd»@db:5432/shop | redis://:«x»@cache | --url=amqp://u:«x»@q",
        "app | https://db/?user=ann&password=«x»&ssl=1 | https://s3/a?X-Amz-Signature=«abc»",
        "app | https://hooks.example/services/T1/«Zk3vQ9xT0bLw8RnYc2HdE5aM»",
        "git | clone | https://«ghp_16C7e42F292c6912E7710c838347Ae178B4a»@example.com/a.git",
        "app | Server=db;User Id=ann;Password=«a b»;Pooling=true",
        "app | host=db user=ann password=«x» dbname=shop | host=db password=«'a b'» port=1",
        "app | ann:«x»@tcp(db:3306)/shop | jdbc:sqlserver://db;user=ann;password=«x»",
        "sqlplus | scott/«tiger»@orcl",
        "openssl | enc | -k | «x» | -passin | «pass:x»",
        "sh | -c | PGPASSWORD=«x» psql -c 'select 1' && mysql -p«y» shop",
        r#"bash | -lc | ssh db "app --password '«a b»' --fast" > log"#,
        "sh | -c | curl -H 'Authorization: «Basic YTpi»' https://ann:«x»@example.com/",
        "worker: queue=mail --token «x» [busy] |  | ",
        "curl | -H | Authorization: | «Bearer» | «abc»",
        "app | «AKIAIOSFODNN7EXAMPLE» | «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» | --x=«sk_live_4eC39HqLyjWDarjtT1»",
        "app | «9f86d081884c7d659a2feaa0c55ad015» | «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»",
    ] {
        check(marked, command);
    }
}

#[test]
fn ordinary_arguments_stay() {
    for words in [
        "gcc | -O2 | -pthread | -pipe | -pedantic | -std=c11 | -o | build/app | src/token.c",
        "sort | --key=2,2 | -k | 3 | --sort-key | name | passwords.txt",
        "app | --password-file | /run/db | --token-ttl=60 | --max-tokens | 100 | --tokenizer=bert",
        "app | --no-password | input | --password | --verbose | --author=ann | --key | server.pem",
        "app | -p | 8080 | -p8080 | -u | 1000:1000 | --bypass | cache | --auth=none | --keyboard=us",
        "mysql | -u | root | -p | --batch",
        "cargo | bench | -p | base64-simd | --keys | 1000 | --secret-name | db",
        "psql | -p | 5432 | postgres://ann@db:5432/shop | http://host:8080/a?to=ann@example.com",
        "ffmpeg | -pass | 1 | -pix_fmt | yuv420p | -preset | slow",
        "git | show | 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
        "app | --commit=9f86d081884c7d659a2feaa0c55ad015 | target/deps/app-9f86d081884c7d65",
        "env | PWD=/home/ann | RUST_LOG=debug | scp | ann@host:/a | x86_64-unknown-linux-gnu",
        "java | com.shop.CheckoutServiceBenchmark | testHttpRequestParsing | 12345678901234567890",
        "sh | -c | grep -r token src; echo 'größe'",
        "puma 6.4.2 (tcp://0.0.0.0:9292) [shop]",
    ] {
        check(words, command);
    }
}

#[test]
fn long_tokens_in_a_request_s_path_are_masked_and_names_stay() {
    for token in [
        "0123456789abcdef0123456789abcdef",
        "3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "c3k2lp-9f86d081884c7d659a2f",
        "xYz_Ab-dEfGhJkMnPqRs",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
        "bot123456:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw",
    ] {
        assert_eq!(mask_span_name(&format!("GET /reset/{token}/edit")), "GET /reset/:id/edit");
    }
    assert_eq!(mask_span_name("GET /in?user=7&token=abc"), "GET /in?user=7&token=***");
    for name in [
        "GET /cart/1234567",
        "GET /blog/how-to-profile-a-rails-app-in-2024",
        "GET /reports/2024-01-15_2024-02-15.csv",
        "POST /api/v2/getUserAccountSettingsV2",
        "POST /shop.CheckoutService/ListShippingOptions",
        "GET /internationalization/password_reset_requests",
        "GET /wiki/%D0%9F%D1%80%D0%BE%D1%84%D0%B8%D0%BB%D1%8C",
        "auth: check the session",
    ] {
        assert_eq!(mask_span_name(name), name);
    }
}

#[test]
fn random_tokens_of_the_usual_alphabets_are_recognised() {
    let base64 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
    let mut state = 1u64;
    // Hexadecimal, base 36, base 62 and Base64, at the shortest lengths that libraries use.
    for (alphabet, length) in [(16, 16), (36, 24), (62, 20), (64, 20), (64, 43)] {
        let mut character = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            char::from(base64[(state >> 33) as usize % alphabet])
        };
        let tokens = (0..2000).map(|_| (0..length).map(|_| character()).collect::<String>());
        let missed: Vec<String> = tokens.filter(|token| !is_random(token)).collect();
        assert!(missed.len() <= 20, "base {alphabet}, {length} characters: {missed:?}");
    }
}

#[test]
fn a_line_of_source_loses_its_secret_strings_and_nothing_else() {
    for marked in [
        r#"const char *db_password = "«hunter2»";"#,
        "DB = connect('postgres://shop:«x»@db/shop', api_key: '«abcdef»')",
        r#"if (token == "(" || key == "content-type") password = read_line("Password: ");"#,
    ] {
        check(marked, mask_source_line);
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..<_>::default()
    })]

    #[test]
    fn any_text_can_be_masked(text in r#"([ |=:/@'"\\;&é?%-]|-p|-u|-c| \| |token|sqlplus|://|C:){0,24}"#) {
        let words = text.split(" | ").count();
        let masked = mask_command(&text.split(" | ").map(String::from).collect::<Vec<_>>());
        assert_eq!(masked.len(), words);
        for masked in [mask_span_name(&text), mask_source_line(&text), mask_text(&text)] {
            assert!(masked == text || masked.contains(MASK) || masked.contains(PATH_MASK));
        }
        assert!(crate::share::without_folders(&text).len() <= text.len());
    }
}
