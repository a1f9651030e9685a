//! Settings that would otherwise be misread, or do nothing, in silence.

use super::*;

#[test]
fn a_tz_that_names_no_zone_is_an_error_unless_the_file_has_its_own() {
    let check = |config, env: &[(&str, &str)]| {
        Ran::of(Site::new(config).command("check").envs(env.iter().copied()))
    };
    assert_contains(
        &check("", &[("TZ", "Europe/Stokholm")]).exited(2),
        "the variable TZ: \"Europe/Stokholm\" is not a time zone",
    );
    check("timezone = 'UTC'", &[("TZ", "Europe/Stokholm")]).succeeded();
    for zone in
        ["", "UTC", ":Europe/Rome", "CET-1CEST,M3.5.0,M10.5.0/3", "/usr/share/zoneinfo/Asia/Tokyo"]
    {
        check("", &[("TZ", zone)]).succeeded();
    }
    let next = Ran::of(Site::new("").command("next --cron @daily").env("TZ", "Rome"));
    assert_contains(&next.exited(2), "did you mean `Europe/Rome`?");
}

#[test]
fn a_key_is_suggested_only_if_it_is_close() {
    for (key, advice) in [
        ("comand", "; did you mean `command`?"),
        ("retry", "; did you mean `retries`?"),
        ("Timeout", "; did you mean `timeout`?"),
        ("on_failure", "; use an [[alert]]"),
        ("depends_on", "; use `after`"),
        ("on_success", "\n"),
        ("owner", "\n"),
        ("batch", "; did you mean `watch`?"),
    ] {
        let said = Site::new(&job("a", "true", &format!("{key} = 1"))).lancio("check").exited(2);
        assert_contains(&said, &format!("unknown key `{key}`{advice}"));
    }
}

#[test]
fn whatever_has_no_effect_is_named() {
    let step =
        |keys: &str| job("a", "true", "") + &job("b", "true", &format!("after = 'a'; {keys}"));
    for (config, warning) in [
        (step("env.LANCIO_LAST_SUCCESS = 'x'"), "`env.LANCIO_LAST_SUCCESS` has no effect"),
        (step("requires = 'in/*.csv'"), "`requires` takes no pattern"),
        (step("missed = 'all'"), "`missed` has no effect"),
        (step("overlap = 'queue'"), "`overlap` has no effect"),
        (step("retry_delay = '1m'"), "`retry_delay` has no effect"),
        (step("release_after_timeout = true"), "`release_after_timeout` has no effect"),
        ("[[job]]\nname = 'a'\ncommand = ['true']\nshell = 'bash'".into(), "`shell` has no effect"),
        ("[[job]]\nname = 'a'\ncommand = ['cat', '$LANCIO_FILE']".into(), "or write `{file}`"),
        (job("a", "true", "shell = 'bash -e'"), "make each argument an item"),
        ("cluster = true".into(), "`cluster = true` needs PostgreSQL"),
        ("lease = '1m'".into(), "`lease` has no effect"),
        ("[[instance]]\nid = 1\nnodes = 'a'".into(), "`nodes` has no effect"),
        ("[mail]\nfrom = 'a@example.com'".into(), "[mail] has no effect"),
        (job("a", "ls\u{a0}-l", ""), "a no-break space"),
    ] {
        assert_contains(&Site::new(&config).lancio("check").exited(0), warning);
    }
}

#[test]
fn a_variable_that_has_no_effect_is_shown_on_its_own_line() {
    let config = "[[job]]\nname = 'a'\ncommand = 'true'\nenv.FIRST = '1'\nenv.LANCIO_JOB = 'b'\n";
    assert_contains(&Site::new(config).lancio("check").exited(0), "env.LANCIO_JOB = ");
}

#[test]
fn a_misspelt_type_is_the_only_error_of_its_parameter() {
    let config = job("a", "true", "params.rows = { type = 'int', min = 1, default = 5 }");
    let said = Site::new(&config).lancio("check").exited(2);
    assert_contains(&said, "integer");
    assert_eq!(said.matches("lancio.toml:").count(), 1, "{said}");
}

#[test]
fn a_character_that_only_looks_plain_is_named() {
    for (line, name) in [
        ("company\u{a0}= 'a'", "a no-break space (U+00A0)"),
        ("company =\u{202f}'a'", "a no-break space (U+202F)"),
        ("company = “a”", "a curly quote"),
        ("\u{200b}company = 'a'", "an invisible character"),
    ] {
        assert_contains(&Site::new(&format!("\n{line}")).lancio("check").exited(2), name);
    }
}

#[test]
fn a_job_that_seems_renamed_is_warned_of_and_can_get_its_past_back() {
    let named = |name, keys| job(name, "echo sync", keys) + &job("kept", "echo sync", "");
    let site = Site::new(&named("old", "id = 1"));
    let _daemon = site.start();
    site.lancio("trigger old --wait").succeeded();
    for (keys, is_warned_of) in [("id = 1", false), ("renamed_from = 'old'", false), ("", true)] {
        site.configure(&named("new", keys));
        assert_eq!(
            site.lancio("check").exited(0).contains("\"new\" has the command of \"old\""),
            is_warned_of
        );
    }
    let reloaded = site.lancio("reload");
    assert_contains(&(reloaded.stdout + &reloaded.stderr), "give it renamed_from = \"old\"");

    for (name, keys) in [("old", ""), ("new", "renamed_from = 'old'")] {
        site.configure(&named(name, keys));
        site.lancio("reload").succeeded();
    }
    assert_eq!(site.history("new").len(), 1);
}
