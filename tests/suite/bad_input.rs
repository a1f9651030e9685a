//! Whatever is wrong, the error names the cause and the place, and nothing stored changes.

use std::os::unix::process::CommandExt;

use crate::support::*;

const JOB: &str = "[[job]]\nname = 'a'\ncommand = 'true'\n";

/// The line marked `#!` is the one to be named.
const MISTAKES: &[(&str, &str)] = &[
    ("JOB retires = 2 #!", "unknown key `retires`; did you mean `retries`?"),
    ("time_zone = 'UTC' #!", "did you mean `timezone`?"),
    ("timezone = 'Europe/Roma' #!", "did you mean `Europe/Rome`?"),
    ("timezone = 'Rome' #!", "did you mean `Europe/Rome`?"),
    ("timezone = 'Europe/Milan' #!", "or \"UTC\"\n"),
    ("JOB database = 'jobs.db' #!", "a top-level key stands above the first table"),
    ("standby.hours = '00:00-23:59'\nJOB missed = 'skip'\nevery = '1h' #!", "can never fire"),
    ("[[jobs]] #!", "did you mean `job`?"),
    ("[job] #!\nname = 'a'", "two brackets"),
    ("[[job]] #!\nname = 'a'", "no `command`"),
    ("[[job]] #!\ncommand = 'true'", "no `name`"),
    ("[[job]]\nname = \"a\\nb\" #!\ncommand = 'true'", "control characters"),
    ("[[job]]\nname = 'a'\ncommand = [] #!", "must begin with a program"),
    ("[[job]]\nname = 'a'\ncommand = \"a\\u0000\" #!", "NUL"),
    ("JOB every = 5m #!", "quot"),
    ("JOB every = 90 #!", "no unit"),
    ("JOB every = '500ms' #!", "at least 1s"),
    ("JOB retries = 2.6 #!", "expected a whole number, found a float"),
    ("JOB retries = -1 #!", "from 0"),
    ("JOB nice = 20 #!", "from 0 to 19"),
    ("JOB nice = -21 #!", "down to -20"),
    ("JOB nice = 'low' #!", "expected a whole number"),
    ("JOB success_codes = [0, 256] #!", "from 0 to 255"),
    ("JOB success_codes = [] #!", "no run could succeed"),
    ("JOB leftovers = 'leave' #!", "keep, wait, kill"),
    ("JOB shell = [] #!", "must begin with a program"),
    ("JOB shell = ['bash', '-c'] #!", "leave out `-c`"),
    ("JOB retry_max_delay = 60 #!", "no unit"),
    ("stop_after = 30 #!", "no unit"),
    ("JOB stop_after = '30s' #!", "a top-level key stands above the first table"),
    ("JOB enabled = 'yes' #!", "true or false"),
    ("JOB missed = 'never' #!", "once, skip, all"),
    ("JOB output_limit = 'lots' #!", "not a size"),
    ("JOB env = { PORT = 80 } #!", "`PORT`: expected text"),
    ("JOB cron = [\n'@daily',\n'61 * * * *', #!\n]", "minute field"),
    ("JOB cron = '0 0 30 2 *' #!", "never fire"),
    ("JOB at = [] #!", "never fire"),
    ("JOB at = '25:00' #!", "not a time of day"),
    ("JOB once = '01/02/2027' #!", "not a date and time"),
    ("JOB every = '1h'\ncron = '@daily' #!", "one kind of schedule"),
    ("JOB start = 2027-01-01T00:00:00 #!", "first point of `every`"),
    ("JOB after = 'aa' #!", "no job named \"aa\"; did you mean `a`?"),
    (
        "JOB after = 'b' #!\n[[job]]\nname = 'b'\ncommand = 'true'\nafter = 'a'",
        "a waits for b waits for a",
    ),
    ("JOB [[job]]\nname = 'a' #!\ncommand = 'true'", "two jobs are named"),
    (
        "JOB id = 1\n[[job]]\nname = 'b'\nid = 1 #!\ncommand = 'true'",
        "id 1 already belongs to \"a\"",
    ),
    ("JOB instance = 5 #!", "instance 5, which is not declared"),
    ("JOB id = 1\n[[route]]\nids = '0-9'\nto = 80 #!", "routed to instance 80"),
    ("[[route]]\nids = '9-0' #!\nto = 0", "rising range"),
    ("[[instance]]\nid = 100 #!", "0 to 99"),
    ("[[instance]]\nid = 1\n[[instance]]\nid = 1 #!", "declared twice"),
    ("[[instance]]\nid = 0\nconcurrency = 0 #!", "unlimited"),
    ("[defaults]\nevery = '1h' #!", "cannot be a default"),
    ("[standby]\nhours = '23-5' #!", "range of hours"),
    ("[standby]\ndates = ['25-12'] #!", "month first"),
    ("standby.hours = '23:15-05:00'\nJOB missed = 'skip'\nat = '05:00' #!", "can never fire"),
    ("standby.weekdays = 'sun'\nJOB missed = 'skip'\ncron = '* * * * 0' #!", "can never fire"),
    ("heartbeat = '2h' #!", "1s to 1h"),
    ("include = ['jobs.toml'] #!", "cannot read"),
    ("database = 'mysql://erp:hunter2@db/erp' #!", "postgres:// URL"),
    ("databse = 'postgres://erp:hunter2@db/erp' #!", "did you mean `database`?"),
];

#[test]
fn each_mistake_is_named_with_its_line() {
    let site = Site::new("");
    for (config, cause) in MISTAKES {
        let config = config.replace("JOB ", JOB);
        site.configure(&config);
        let error = site.lancio("check").exited(2);
        let line = config.lines().position(|line| line.ends_with("#!")).unwrap() + 1;
        assert_contains(&error, cause);
        assert_contains(&error, &format!("lancio.toml:{line}:"));
        assert_eq!(error.matches("error:").count(), 1, "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn all_errors_of_all_files_are_shown_at_once_and_nothing_is_created() {
    let site = Site::new(&format!(
        "include = 'jobs.d/*.toml'\nhistory = 3\n{JOB}evry = '1h'\ntimeout = 1h\n"
    ));
    site.write("jobs.d/more.toml", format!("timezone = 'UTC'\n{JOB}"));
    let error = site.lancio("run").exited(2);
    for part in [
        "lancio.toml:2:",
        "lancio.toml:6:",
        "evry = '1h'",
        "lancio.toml:7:",
        "more.toml:1:",
        "main file only",
        "more.toml:3:",
        "5 errors",
    ] {
        assert_contains(&error, part);
    }
    assert!(!site.path("lancio-state").exists());
}

/// Such a file is parsed in pieces.
#[test]
fn a_long_file_keeps_its_order_its_tables_and_its_line_numbers() {
    let table = |number| {
        let log = if number == 700 { "[log]\nlevel = 'warn'\n" } else { "" };
        format!(
            "[[job]]\nname = 'job-{number}'\ncommand = \'\'\'\n[[job]]\n\'\'\'\n\
             tags = [\n'a']\n{log}[job.env]\nN = '{number}'\n"
        )
    };
    let config: String = (0..2000).map(table).collect();
    let site = Site::new(&config);
    let names: Value = (0..2000).map(|number| format!("job-{number}")).collect();
    assert_eq!(column(site.json("check")["jobs"].as_array().unwrap(), "name"), names);

    for (right, wrong) in [("N = '1200'", "N = 1200"), ("N = '1200'", "N = '1200")] {
        let line = config.lines().position(|line| line == right).unwrap() + 1;
        site.configure(&config.replace(right, wrong));
        let error = site.lancio("check").exited(2);
        assert_contains(&error, &format!("lancio.toml:{line}:"));
        assert_eq!(error.matches("error:").count(), 1, "{error}");
    }
}

#[test]
fn a_job_that_requires_a_file_is_not_taken_for_one_that_requires_a_folder_of_that_name() {
    let [file, folder] = [("file", "data"), ("folder", "data/")]
        .map(|(name, path)| job(name, "true", &format!("requires = '{path}'")));
    for jobs in [format!("{file}{folder}"), format!("{folder}{file}")] {
        let site = Site::new(&jobs);
        site.write("data", "");
        let warnings = site.lancio("check").exited(0);
        assert_contains(&warnings, "\"folder\" cannot run");
        assert_eq!(warnings.matches("cannot run").count(), 1, "{warnings}");
    }
}

#[test]
fn a_database_in_a_missing_folder_is_a_warning() {
    let site = Site::new("database = 'nowhere/jobs.db'");
    assert_contains(&site.lancio("check").exited(0), "nowhere does not exist");
}

#[test]
fn a_file_as_windows_saves_it_reads_like_a_clean_one() {
    let clean = "[[job]]\nname = 'novità'\ncommand = '''\necho a\necho b'''\nat = 'Mon-Fri 7:30'\nmissed = 'Skip'\n";
    let site = Site::new(clean);
    let expected = site.json("check");
    let crlf = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
    for bytes in
        [crlf.as_bytes().to_vec(), crlf.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        site.write("lancio.toml", bytes);
        assert_eq!(site.json("check"), expected);
    }
    site.write("lancio.toml", b"[[job]]\nname = 'novit\xe0'\n");
    assert_contains(&site.lancio("check").exited(2), "lancio.toml:2: this is not UTF-8");
}

#[test]
fn what_depends_on_the_clock_or_the_host_is_only_a_warning() {
    let site = Site::new(
        "[[job]]\nname = 'a'\ncommand = ['no-such-program']\nuser = 'no-such-user'\nonce = 2001-01-01T00:00:00Z",
    );
    let warnings = site.json("check")["warnings"].to_string();
    for part in ["lancio.toml:3:", "no-such-program", "no-such-user", "lancio.toml:5:", "is past"] {
        assert_contains(&warnings, part);
    }
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("run.skipped")["reason"], "past");
    assert_eq!(site.job_status("a")["state"], "finished");
}

#[test]
fn limits_are_refused_by_name() {
    let site = Site::new(&"[[job]]\n".repeat(100_001));
    assert_contains(&site.lancio("check").exited(2), "100,000 jobs");
    assert_contains(&site.lancio("check --config /dev/zero").exited(2), "64 MiB");
}

#[test]
fn the_file_is_found_by_flag_then_variable_then_folder() {
    let site = Site::new(&job("folder", "true", ""));
    site.write("variable.toml", job("variable", "true", ""));
    site.write("flag.toml", job("flag", "true", ""));
    let found = |arguments, variable| {
        Ran::of(site.command(arguments).env("LANCIO_CONFIG", variable).env("LANCIO_HISTORY", "x"))
    };
    assert_contains(&found("check", "").succeeded(), "folder");
    assert_contains(&found("check", "variable.toml").succeeded(), "variable");
    assert_contains(&found("check --config flag.toml", "variable.toml").succeeded(), "flag");
    assert_contains(&found("check", "gone.toml").exited(2), "cannot read gone.toml");
    assert_contains(&site.lancio("history foldr").exited(2), "did you mean `folder`?");
    assert_contains(
        &Ran::of(site.command("check").env("LANCIO_LOG", "loud")).exited(2),
        "LANCIO_LOG",
    );
}

#[test]
fn an_unusable_state_folder_or_log_is_named() {
    let site = Site::new("");
    for (config, cause) in [
        ("state_dir = 'hold/state'", "hold/state: Not a directory"),
        ("log.file = 'hold/log'", "cannot write the log"),
        ("database = 'gone/jobs.db'", "gone/jobs.db: cannot create it"),
    ] {
        site.configure(config);
        assert_contains(&site.lancio("run").exited(2), cause);
    }

    site.configure("state_dir = 'sealed'");
    // The binary is copied, since another user may have no way to the build folder.
    Ran::of(site.program("sh").args(["-c", "mkdir -m 555 sealed && cp $LANCIO lancio"]))
        .succeeded();
    let mut run = site.program("./lancio");
    if is_root() {
        run.uid(65534);
    }
    assert_contains(&Ran::of(run.arg("run")).exited(2), "sealed: Permission denied");
}

#[test]
fn a_file_that_is_no_database_is_named_and_left_alone() {
    let site = Site::new("database = 'notes.txt'");
    let notes = "These are somebody's notes, and certainly not a database.\n".repeat(100);
    site.write("notes.txt", &notes);
    for command in ["run", "status", "history"] {
        assert_contains(&site.lancio(command).exited(2), "notes.txt: file is not a database");
    }
    assert_eq!(site.read("notes.txt"), notes);
}

#[test]
fn a_postgresql_url_that_cannot_work_is_named_without_its_password() {
    let server = Postgres::shared();
    for (url, cause) in [
        (server.url("absent"), "\"absent\" does not exist"),
        (server.url("postgres").replace("lancio:", "stranger:"), "\"stranger\" does not exist"),
        (server.url("postgres?sslmode=hunter2"), "sslmode"),
        (server.url("absent?pasword=hunter2"), "`pasword` is not a setting"),
        (server.url("absent?sslrootcert=-----BEGIN%20hunter2"), "must name a file"),
        (server.url("absent?channel_binding="), "`channel_binding`"),
        ("${DATABASE_URL}".into(), r#"{ env = "NAME" }"#),
    ] {
        let site = Site::with_database(Some(url), "log.level = 'trace'");
        let error = site.lancio("run").exited(2);
        assert_contains(&error, cause);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

fn a_newer_schema_is_refused_untouched(db: Db) {
    let site = Site::on(db, "");
    site.start().stop();
    site.sql("insert into lancio_schema (version) values (1000)");
    site.configure(&job("sync", "true", AT_ONCE));
    for command in ["run", "status"] {
        assert_contains(&site.lancio(command).exited(2), "a newer lancio");
    }
    assert_eq!(site.sql("select count(*) from lancio_stored_jobs"), "0");
}
on_both_databases!(a_newer_schema_is_refused_untouched);

#[test]
fn no_command_silently_uses_another_database_than_the_daemon() {
    let site = Site::new(&job("sync", "true", AT_ONCE));
    let url = Postgres::shared().create_database();
    let daemon = site.spawn(site.command("run").env("LANCIO_DATABASE", &url));
    site.wait_for_event("run.succeeded");
    daemon.stop();
    for command in ["status", "history", "logs sync", "plan", "next sync", "run"] {
        let error = site.lancio(command).exited(2);
        assert_contains(&error, "set LANCIO_DATABASE");
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_contains(
        &Ran::of(site.command("history").env("LANCIO_DATABASE", &url)).succeeded(),
        "succeeded",
    );
}

#[test]
fn a_parameter_that_is_given_as_an_option_gets_its_right_form() {
    for command in ["trigger", "pipeline"] {
        let refusal = Site::new("").lancio(&format!("{command} report --account A-1")).exited(2);
        assert_contains(&refusal, "tip: give a job's parameter as account=VALUE");
    }
}
