//! What the docs show works. `make check-docs` runs just these.

use std::collections::BTreeSet;

use crate::support::*;

/// The fenced blocks of that language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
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
    let shown = pages().into_iter().flat_map(|(path, page)| {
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
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.starts_with("http")) {
            let file =
                std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(&path).with_file_name(target);
            assert!(file.exists(), "{path} links to {target}");
        }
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
            ".fill(",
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

    let docs: String = pages().into_iter().map(|(_, page)| page).collect();
    let is_documented = |key: &String| {
        ["`{}`", "[{}]", "\n{} ="].iter().any(|form| docs.contains(&form.replace("{}", key)))
    };
    assert_eq!(read.iter().filter(|key| !is_documented(key)).collect::<Vec<_>>(), [""; 0]);
}
