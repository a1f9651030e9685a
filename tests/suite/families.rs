//! `each`, patterns in `after`, and the errors in the keys that go with calendars, pools, files and templates.

use crate::support::*;

#[test]
fn a_family_has_a_job_for_each_combination_and_a_pattern_waits_for_all() {
    let keys = "each.shop = ['milano', 'roma']; each.year = [1, 2]; tags = '{shop}'; env.WHERE = 'in {shop}'; after = 'open-{shop}'";
    let jobs = [
        job("open-{shop}", "true", "each.shop = ['milano', 'roma']"),
        job(
            "close-{shop}-{year}",
            "shop=x && echo {shop} ${shop} $LANCIO_PARAM_YEAR $WHERE >> ran",
            keys,
        ),
        job("close-all", "echo all >> ran", "after = 'close-*'"),
    ];
    let site = Site::new(&jobs.concat());
    let _daemon = site.start();
    site.lancio("trigger open-milano open-roma").succeeded();
    let mut lines = site.wait_for_lines("ran", 5);
    assert_eq!(lines.pop().unwrap(), "all");
    lines.sort();
    assert_eq!(
        lines,
        ["milano x 1 in milano", "milano x 2 in milano", "roma x 1 in roma", "roma x 2 in roma"]
    );
    assert_eq!(site.json("disable --tag roma").as_array().unwrap().len(), 2);
}

#[test]
fn a_family_counts_towards_the_limit_before_it_is_expanded() {
    let keys: Vec<_> =
        ('a'..='z').map(|key| format!("each.{key} = {:?}", (0..100).collect::<Vec<_>>())).collect();
    let refusal = Site::new(&job("a", "true", &keys.join(";"))).lancio("check").exited(2);
    assert_contains(&refusal, "100,000 jobs at most");
}

#[test]
fn each_mistake_is_an_error_with_its_place() {
    let site = Site::new("");
    let head = "pools.erp = 2\ncalendar.it = {}\n[[job]]\nname = 't'\ntemplate = true\ncommand = 'true'\n\
                [[job]]\nname = 'w'\ncommand = 'true'\nwatch = 'w/*'\n[[job]]\nname = 'v'\ncommand = 'true'\nwatch = 'v/*'\n";
    let check = |text: &str, cause: &str| {
        site.write("lancio.toml", text);
        let refusal = site.lancio("check").exited(2);
        assert_contains(&refusal, cause);
        assert_contains(&refusal, "lancio.toml:");
    };
    for (keys, cause) in [
        ("at = '07:00'; calendar = 'itt'", "no [calendar.itt]; did you mean `it`?"),
        ("at = '07:00'; on_holiday = 'next'", "needs a `calendar`"),
        ("at = '07:00'; calendar = 'it'; on_holiday = 'later'", "not one of skip, next, previous"),
        ("at = 'sat 07:00'; calendar = 'it'", "could never fire"),
        ("at = 'workday 25 07:00'", "could never fire"),
        ("once = 2027-01-02T10:00:00; calendar = 'it'", "could never fire"),
        ("every = '1w'; calendar = 'it'", "needs a `start`"),
        ("after = 'w'; calendar = 'it'", "`calendar` needs"),
        ("at = ['07:00', '07:05']; spread = '5m'", "shorter than the 5m between"),
        ("cooldown = '1h'; spread = '5m'", "`spread` needs"),
        ("uses = 'epr'", "no pool \"epr\""),
        ("uses = { erp = 3 }", "has only 2"),
        ("uses = { erp = 0 }", "from 1"),
        ("uses = ['erp', 'erp']", "named twice"),
        ("after = 'close-*'", "no job of the file matches"),
        ("after = 'a['", "is not a valid pattern"),
        ("after = 't'", "is a template"),
        ("after = ['w', 'v']", "cannot come after both"),
        ("each.shop = ['a']", "it needs {shop}"),
        ("each.shop = []", "is empty"),
        ("each.shop = 'a'", "takes a list"),
        ("watch = 'in/'", "is a folder"),
        ("watch = 'in/**/*.csv'", "not supported"),
        ("watch = 'in/[a'", "is not a valid pattern"),
        ("watch = 'in/*.tmp'", "never ready"),
        ("watch = 'in/*'; move_to = './in'", "watches that folder"),
        ("watch = 'in/*'; marker = 'done'", "{file}.done"),
        ("watch = 'in/*'; every = '1h'", "one kind of schedule"),
        ("watch = 'in/*'; on_start = true", "would give it none"),
        ("watch = 'lancio-state/*'", "own database"),
        ("settle = '1s'", "goes with `watch`"),
        ("template = true; id = 1", "a template cannot have it"),
        ("template = 't'", "cannot set \"command\""),
    ] {
        check(&(head.to_owned() + &job("a", "true", keys)), cause);
    }
    check(&job("a", "cat {file}", "watch = 'in/*'"), "write \"$LANCIO_FILE\" there");
    check(&job("a-{n}", "echo {n}", "each.n = ['a b']"), "write \"$LANCIO_PARAM_N\"");
    check("[[job]]\nname = 'a'\ntemplate = 'none-such'", "no template named");
    check("calendar.it.holidays = '25-12'", "month first");
    check("calendar.it.weekend = 'mon-sun'", "no workday");
    check("pools.erp = 0", "from 1");
}
