//! lancio beside psql, for each of libpq's keywords and variables.

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::*;

/// Prints each keyword of the installed libpq, with its variable.
const KEYWORDS: &str = r#"
import ctypes as c
class Option(c.Structure):
    _fields_ = [(name, c.c_char_p) for name in "keyword variable a b c d".split()] + [("size", c.c_int)]
defaults = c.CDLL("libpq.so.5").PQconndefaults
defaults.restype = c.POINTER(Option)
for option in defaults():
    if not option.keyword:
        break
    print(option.keyword.decode(), (option.variable or b"").decode())
"#;

const ACCESS: &str = "
local all all trust
host all lancio all trust
hostssl all holder all cert
hostnossl all plain all trust
hostssl all secure all trust
host all app all password
host all salted all scram-sha-256
";

/// Notes how each item's session is connected.
const WITNESS: &str = "
create table sessions (item text, facts text);
create function note_session() returns trigger language plpgsql as $$ begin
    insert into sessions select new.item, concat_ws(' ', session_user, inet_client_addr(), ssl, client_dn,
        nullif(nullif(current_setting('application_name'), 'psql'), 'lancio'), current_setting('work_mem'))
    from pg_stat_ssl where pid = pg_backend_pid();
    return new;
end $$;
create trigger noted before insert on lancio_queue_items for each row execute function note_session()";

const DEFAULTS: [(&str, &str); 5] = [
    ("host", "127.0.0.1"),
    ("port", "PORT"),
    ("user", "app"),
    ("password", "a%2Bb:c"),
    ("dbname", "app"),
];

/// With these lancio does what psql does, be it to fail. A keyword without a value lifts its default.
const SAME: &[&str] = &[
    "host=localhost",
    "host=SOCKET",
    "host=SOCKET&sslmode=require",
    "host=/none,127.0.0.1",
    "host&hostaddr=127.0.0.1",
    "host=hidden.test&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=ours.crt",
    "hostaddr=localhost",
    "host=a,b&hostaddr=127.0.0.1",
    "port=x",
    "port=PORT,PORT",
    "dbname",
    "dbname=none",
    "password=a+b:c",
    "password=wrong",
    "user=salted",
    "password",
    "password&passfile=passwords",
    "password&passfile=open-passwords",
    "host&port&user&password&dbname&service=erp",
    "service=erp&application_name=mine",
    "service=none",
    "options=-c%20work_mem%3D7MB",
    "options=-c%20none%3D1",
    "application_name=a+b",
    "fallback_application_name=lancio",
    "connect_timeout=5",
    "connect_timeout=soon",
    "target_session_attrs=read-write",
    "target_session_attrs=primary",
    "target_session_attrs=standby",
    "sslmode=disable",
    "sslmode=allow",
    "sslmode=prefer",
    "sslmode=require",
    "sslmode=verify_full",
    "sslmode=REQUIRE",
    "sslmode=",
    "sslmode=verify-ca",
    "user=secure&sslmode=allow",
    "user=secure&sslmode=disable",
    "user=plain",
    "user=plain&sslmode=require",
    "user=plain&ssl=true",
    "user=plain&requiressl=1",
    "ssl_mode=verify-full",
    "ssl=1",
    "sslrootcert=theirs.crt",
    "sslmode=require&sslrootcert=theirs.crt",
    "sslmode=require&sslrootcert=ours.crt",
    "host=localhost&sslmode=verify-ca&sslrootcert=ours.crt",
    "host=localhost&sslmode=verify-full&sslrootcert=ours.crt",
    "user=holder",
    "user=holder&sslcert=holder.crt&sslkey=holder.key",
    "user=holder&sslcert=holder.crt&sslkey=open.key",
    "sslsni=1&sslcompression=0&ssl_min_protocol_version=TLSv1.2&ssl_max_protocol_version=TLSv1.3",
    "channel_binding=prefer&gssencmode=disable&krbsrvname=postgres",
    "client_encoding=UTF8&replication=0&keepalives=1",
];

/// The first keyword of each is refused by name.
const REFUSED: &[&str] = &[
    "channel_binding=require",
    "client_encoding=LATIN1",
    "keepalives_idle=30",
    "keepalives_interval=30",
    "keepalives_count=3",
    "tcp_user_timeout=1000",
    "replication=database",
    "target_session_attrs=prefer-standby",
    "sslpassword=x",
    "sslcrl=x",
    "sslcrldir=x",
    "sslsni=0",
    "sslcompression=1",
    "ssl_min_protocol_version=TLSv1.3",
    "ssl_max_protocol_version=TLSv1.2",
    "requirepeer=nobody",
    "gssencmode=require",
    "gsslib=gssapi",
    "krbsrvname=other",
    // Of later versions.
    "require_auth=md5",
    "sslcertmode=require",
    "sslnegotiation=direct",
    "sslkeylogfile=x",
    "gssdelegation=1",
    "load_balance_hosts=first",
    "min_protocol_version=3.2",
    "max_protocol_version=2.0",
    "scram_client_key=x",
    "scram_server_key=x",
    "oauth_issuer=x",
    "oauth_client_id=x",
    "oauth_client_secret=x",
    "oauth_scope=x",
];

struct Comparison {
    site: Site,
    server: Postgres,
    /// The variable of each keyword, or nothing.
    variables: BTreeMap<String, String>,
}

impl Comparison {
    fn new() -> Self {
        let (server, site) = (Postgres::new(), Site::new(""));
        site.certify();
        let roles = ["holder", "plain", "secure", "salted", "app"]
            .map(|it| format!("create user {it} superuser password 'a+b:c';"));
        server.administer(&[&roles.concat(), "create database app"]);
        std::fs::write(server.folder.join("data/pg_hba.conf"), ACCESS).unwrap();
        server.serve_tls(&site, "server");
        site.lancio(&format!("queue add q first --database {}", server.url("app"))).succeeded();
        Ran::of(psql(&server.url("app")).args(["-c", WITNESS])).succeeded();

        let service = "# ours\n[erp]\nhost=127.0.0.1\nuser=app\npassword=a+b:c\napplication_name=served\nport=";
        site.write(".pg_service.conf", format!("{service}{}\n[other]\nuser=none\n", server.port));
        site.write("passwords", "other:*:*:*:wrong\n127.0.0.1:*:app:app:a+b\\:c\n");
        let permit = "cp passwords open-passwords; cp holder.key open.key; chmod 644 open*; chmod 600 passwords";
        Ran::of(site.program("sh").args(["-c", permit])).succeeded();
        let listing = Ran::of(site.program("/usr/bin/python3").args(["-c", KEYWORDS])).succeeded();
        let pairs = listing.lines().map(|line| line.split_once(' ').unwrap());
        Self {
            variables: pairs.map(|(keyword, variable)| (keyword.into(), variable.into())).collect(),
            site,
            server,
        }
    }

    /// The case as a URL alone, and with each keyword that has a variable in that.
    fn forms(&self, case: &str) -> [(String, Vec<(String, String)>); 2] {
        let given: Vec<_> = case.split('&').map(|pair| pair.split_once('=').ok_or(pair)).collect();
        let is_given = |keyword| {
            given.iter().any(|it| it.map_or_else(|lifted| lifted, |(it, _)| it) == keyword)
        };
        let pairs = DEFAULTS
            .into_iter()
            .filter(|(keyword, _)| !is_given(*keyword))
            .chain(given.iter().flatten().copied());
        let pairs: Vec<_> = pairs.map(|(keyword, value)| (keyword, self.fill(value))).collect();
        [false, true].map(|as_variables| {
            let (mut query, mut env) = (Vec::new(), Vec::new());
            for (keyword, value) in &pairs {
                match self.variables.get(*keyword).filter(|it| as_variables && !it.is_empty()) {
                    Some(name) => env.push((
                        name.clone(),
                        percent_encoding::percent_decode_str(value).decode_utf8_lossy().into(),
                    )),
                    None => query.push(format!("{keyword}={value}")),
                }
            }
            (format!("postgres://?{}", query.join("&")), env)
        })
    }

    fn fill(&self, text: &str) -> String {
        text.replace("PORT", &self.server.port.to_string())
            .replace("SOCKET", &self.server.folder.display().to_string())
    }

    fn run(&self, command: &mut Command, env: &[(String, String)]) -> Ran {
        Ran::of(
            command
                .current_dir(self.site.path(""))
                .env("HOME", self.site.path(""))
                .envs(env.iter().cloned()),
        )
    }

    fn lancio(&self, url: &str, env: &[(String, String)], item: &str) -> Ran {
        self.run(self.site.command("queue add q --database").args([url, item]), env)
    }

    #[track_caller]
    fn assert_same(&self, url: &str, env: &[(String, String)]) {
        let insert =
            "insert into lancio_queue_items (company, queue, item) values ('default', 'q', 'psql')";
        let (ours, theirs) =
            (self.lancio(url, env, "lancio"), self.run(psql(url).args(["-w", "-c", insert]), env));
        let context = format!("{url} {env:?}\n{}{}", ours.stderr, theirs.stderr);
        assert_eq!(ours.code == 0, theirs.code == 0, "{context}");
        if ours.code == 0 {
            let facts = Ran::of(
                psql(&self.server.url("app")).args(["-c", "delete from sessions returning facts"]),
            )
            .succeeded();
            let (one, other) = facts.trim_end().split_once('\n').unwrap();
            assert_eq!(one, other, "{context}");
        }
    }
}

#[test]
fn each_keyword_and_variable_means_what_it_means_to_psql_or_is_refused_by_name() {
    let it = Comparison::new();
    let cases = || SAME.iter().chain(REFUSED).flat_map(|case| case.split('&'));
    for keyword in it.variables.keys() {
        assert!(
            cases().any(|pair| pair.starts_with(&format!("{keyword}="))),
            "no case has {keyword}"
        );
    }
    for (url, env) in SAME.iter().flat_map(|case| it.forms(case)) {
        it.assert_same(&url, &env);
    }
    for case in REFUSED {
        for (url, env) in it.forms(case) {
            assert_contains(
                &it.lancio(&url, &env, "x").exited(2),
                &format!("`{}`", case.split('=').next().unwrap()),
            );
        }
    }
    for url in [
        "postgresql://app:a+b:c@127.0.0.1:PORT",
        "postgres://app@/app?host=SOCKET&port=PORT",
        "postgres://secure@%2Fnone:1,127.0.0.1:PORT/app?sslmode=require&sslmode=allow",
        "postgres://app:a%2Bb%3Ac@[127.0.0.1]:PORT/a%70p",
    ] {
        it.assert_same(&it.fill(url), &[("PGSSLMODE".into(), "prefer".into())]);
    }

    let [(plain, _), _] = it.forms("sslmode=require");
    Ran::of(
        it.site.program("sh").args(["-c", "mkdir .postgresql; cp theirs.crt .postgresql/root.crt"]),
    )
    .succeeded();
    it.assert_same(&plain, &[]);
    std::fs::remove_dir_all(it.site.path(".postgresql")).unwrap();

    let with_system = |case: &str, authority: &str| {
        it.lancio(&it.forms(case)[0].0, &[("SSL_CERT_FILE".into(), authority.into())], "x")
    };
    with_system("sslrootcert=system", "ours.crt").succeeded();
    with_system("sslmode=verify-full", "ours.crt").succeeded();
    assert_contains(&with_system("sslrootcert=system", "theirs.crt").exited(2), "not trusted");
    assert_contains(
        &with_system("sslmode=verify-ca&sslrootcert=theirs.crt", "ours.crt").exited(2),
        "not trusted",
    );
    assert_contains(
        &with_system("sslrootcert=system&sslmode=require", "ours.crt").exited(2),
        "verify-full",
    );
}
