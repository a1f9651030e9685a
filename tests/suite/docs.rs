//! What the docs show works. `make check-docs` runs just these.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::support::*;

/// The fenced blocks of that language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// What stands between backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn pages() -> Vec<(String, String)> {
    [project_files("*.md"), project_files("docs/*.md")].concat()
}

#[test]
fn the_readme_s_commands_work_in_an_empty_folder() {
    let site = Site::new("");
    std::fs::remove_file(site.path("lancio.toml")).unwrap();
    let lines = blocks(include_str!("../../README.md"), "sh").into_iter().flat_map(str::lines);
    let (mut daemon, mut printed) = (None, String::new());
    for line in lines.map(|line| line.split('#').next().unwrap().trim()) {
        match line.strip_suffix(" &") {
            Some(command) => {
                daemon = Some(site.start_with(command.strip_prefix("lancio ").unwrap()))
            }
            None => {
                printed +=
                    &Ran::of(site.program("sh").args(["-c", &line.replace("lancio ", "$LANCIO ")]))
                        .succeeded()
            }
        }
    }
    assert_contains(&printed, "hello from run");
    assert_eq!(daemon.unwrap().wait().code(), Some(0));
}

#[test]
fn every_configuration_shown_or_shipped_passes_check() {
    // Those are pieces of one file, which its own test puts together.
    let whole = pages().into_iter().filter(|(path, _)| !path.ends_with("tutorial.md"));
    let shown = whole.flat_map(|(path, page)| {
        blocks(&page, "toml")
            .into_iter()
            .map(|block| (path.clone(), block.to_owned()))
            .collect::<Vec<_>>()
    });
    let all: Vec<_> = shown
        .chain(project_files("config/**/*.toml"))
        .chain(project_files("examples/**/*.toml"))
        .filter(|(path, _)| !path.ends_with("Cargo.toml"))
        .collect();
    assert!(all.len() > 5);
    for (path, config) in all {
        let ran = Site::new(&config).lancio("check");
        assert_eq!(ran.code, 0, "in {path}: {}", ran.stderr);
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (path, page) in pages() {
        let own = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(&path);
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.starts_with("http")) {
            let (name, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if name.is_empty() { own.clone() } else { own.with_file_name(name) };
            let has_anchor = |text: String| {
                let headings = text.lines().filter(|line| line.starts_with('#'));
                headings
                    .map(|it| slug::slugify(it.replace('\'', "")))
                    .any(|it| it == slug::slugify(anchor))
            };
            let is_there = file.exists()
                && (anchor.is_empty() || std::fs::read_to_string(file).is_ok_and(has_anchor));
            assert!(is_there, "{path} links to {target}");
        }
    }
}

#[test]
fn the_manual_has_every_command_and_each_event_once() {
    let rows = include_str!("../../docs/operations.md").lines().filter(|it| it.starts_with('|'));
    let commands: BTreeSet<_> = rows
        .flat_map(quoted)
        .filter_map(|it| it.trim_start_matches("lancio ").split(' ').next())
        .collect();
    for command in lancio::cli_definition().get_subcommands().filter(|it| !it.is_hide_set()) {
        assert!(commands.contains(command.get_name()), "{}", command.get_name());
    }
    let code: String = project_files("src/**/*.rs").into_iter().map(|(_, code)| code).collect();
    let named = regex_lite::Regex::new(r#"(?:event = |=> )"([a-z_]+\.[a-z_]+)""#).unwrap();
    let mut logged: BTreeSet<_> = named.captures_iter(&code).map(|it| it[1].to_owned()).collect();
    // Their names are made from the outcome.
    logged.extend(
        ["succeeded", "failed", "timed_out", "cancelled", "lost"].map(|it| format!("run.{it}")),
    );
    let rows = include_str!("../../docs/events.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split("` |").next());
    let mut listed: Vec<_> = rows.flat_map(|names| names.split("`, `")).collect();
    listed.sort_unstable();
    assert_eq!(listed, logged.iter().collect::<Vec<_>>());
}

#[test]
fn each_message_that_troubleshooting_explains_is_in_the_code() {
    let code: String = project_files("src/**/*.rs").into_iter().map(|(_, code)| code).collect();
    let page = include_str!("../../docs/troubleshooting.md");
    let messages: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert!(messages.len() > 10);
    assert_eq!(messages.into_iter().filter(|it| !code.contains(it)).collect::<Vec<_>>(), [""; 0]);
}

/// What differs from one try to the next. Counts do not, nor do the dates that a page chose.
static VARYING: LazyLock<regex_lite::Regex> = LazyLock::new(|| {
    let today = chrono::Utc::now().date_naive();
    let days: Vec<_> =
        (-3..=3).map(|days| (today + chrono::TimeDelta::days(days)).to_string()).collect();
    let varying = [
        // A date around the one on which the pages were made or are tried, with its weekday and offset.
        &format!(r"([A-Z]\w\w )?\S*(2027-01-0[1-3]|{})\S*( [0-9:]{{8}} [+-]\S+)?", days.join("|")),
        r"\b[0-9:]{8}\b",
        r"\b[0-9.]+(µs|ms|s| [KM]iB)\b",
        // Who and where.
        r"\S*[@/]\S*",
    ];
    regex_lite::Regex::new(&varying.join("|")).unwrap()
});

fn in_outline(line: &str) -> String {
    VARYING.replace_all(line, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Adds each `toml` block to the file, and gives each command of the `console` blocks, which must print what is shown.
fn follow(page: &str) {
    let free =
        std::net::TcpListener::bind("127.0.0.4:0").unwrap().local_addr().unwrap().to_string();
    let (page, site, mut daemon) = (page.replace("127.0.0.1:8138", &free), Site::new(""), None);
    for (language, block) in
        page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'))
    {
        if language == "toml" {
            site.configure(&(site.read("lancio.toml") + block));
            continue;
        }
        for (command, shown) in format!("\n{block}")
            .split("\n$ ")
            .skip(1)
            .map(|it| it.split_once('\n').unwrap_or((it, "")))
        {
            if command.ends_with('&') {
                daemon = Some(site.start_with("run --node host-a"));
                continue;
            }
            let mut shell = site.program("bash");
            shell.args(["-c", &format!("lancio() {{ $LANCIO \"$@\"; }}; exec 2>&1; {command}")]);
            // One that only reads may come a moment too soon.
            let only_reads = ["history", "status", "web", "why"]
                .iter()
                .any(|it| command.starts_with(&format!("lancio {it}")));
            wait_until(&format!("{command} to print {shown}"), || {
                let ran = Ran::of(&mut shell);
                let printed: Vec<_> = ran.stdout.lines().map(in_outline).collect();
                let is_as_shown = shown.lines().all(|line| printed.contains(&in_outline(line)))
                    && (ran.code == 0) != shown.contains("error: ");
                assert!(is_as_shown || only_reads, "{command} printed:\n{}", ran.stdout);
                is_as_shown
            });
        }
    }
    assert_eq!(daemon.unwrap().wait().code(), Some(0));
}

#[test]
fn the_tutorial_works_as_shown() {
    follow(include_str!("../../docs/tutorial.md"));
}

#[test]
fn each_recipe_works_as_shown() {
    let recipes: Vec<_> = include_str!("../../docs/recipes.md").split("\n## ").skip(1).collect();
    assert_eq!(recipes.len(), 5);
    std::thread::scope(|scope| {
        for recipe in recipes {
            scope.spawn(|| follow(recipe));
        }
    });
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let site = Site::new(&job("broken", "false", AT_ONCE));
    let _daemon = site.start();
    site.wait_for_runs("broken", 1);
    for command in ["history", "why nothing", "--help"] {
        let on_a_terminal = |no_color| {
            let mut script = site.program("script");
            script.args(["-qc", &format!("$LANCIO {command}"), "/dev/null"]).env("TERM", "xterm");
            Ran::of(script.env("NO_COLOR", no_color)).stdout.contains('\x1b')
        };
        let piped = site.lancio(command);
        let is_piped_in_colour = (piped.stdout + &piped.stderr).contains('\x1b');
        assert_eq!(
            [on_a_terminal(""), on_a_terminal("1"), is_piped_in_colour],
            [true, false, false],
            "{command}"
        );
    }
}

fn schema_keys(schema: &Value, keys: &mut BTreeSet<String>) {
    keys.extend(
        schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys().cloned()),
    );
    let inner = schema.as_object().into_iter().flat_map(|object| object.values());
    inner.chain(schema.as_array().into_iter().flatten()).for_each(|inner| schema_keys(inner, keys));
}

#[test]
fn the_schema_and_the_docs_have_exactly_the_keys_that_are_read() {
    let mut read = BTreeSet::new();
    for (_, code) in project_files("src/settings/**/*.rs") {
        for call in [
            ".get(",
            ".require(",
            ".set(",
            ".set_optional(",
            ".list(",
            ".table(",
            ".tables(",
            "filled_list(",
            "read_lines(",
            "weekdays(",
            "ignores(",
        ] {
            let arguments =
                code.split(call).skip(1).filter_map(|rest| rest.split([')', '|']).next());
            read.extend(
                arguments.filter_map(|arguments| arguments.split('"').nth(1)).map(str::to_owned),
            );
        }
    }
    let mut in_schema = BTreeSet::new();
    schema_keys(
        &serde_json::from_str(include_str!("../../config/lancio.schema.json")).unwrap(),
        &mut in_schema,
    );
    assert_eq!(read.symmetric_difference(&in_schema).collect::<Vec<_>>(), [""; 0]);

    assert_eq!(read.difference(&keys_in_tables()).collect::<Vec<_>>(), [""; 0]);
}

/// The words in the first column of each table of the manual that is headed "key".
fn keys_in_tables() -> BTreeSet<String> {
    let manual: String = project_files("docs/*.md").into_iter().map(|(_, page)| page).collect();
    let mut keys = BTreeSet::new();
    for table in manual.split("\n\n").filter(|block| block.starts_with('|')) {
        let mut column = table.lines().filter_map(|row| row.split('|').nth(1));
        if column.next().is_some_and(|heading| heading.contains("key")) {
            let words = column.flat_map(quoted).flat_map(|it| it.split(['[', ']', '.', ' ']));
            keys.extend(words.map(str::to_owned));
        }
    }
    keys
}
