//! The rules of ARCHITECTURE.md, checked against the source.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::project_files;

const PURE: [&str; 10] = [
    "time", "schedule", "model", "pipeline", "lane", "plan", "silence", "lease", "recovery", "step",
];

/// Each source file's path and code, without its tests and comments.
fn files() -> BTreeMap<String, String> {
    let files = project_files("src/**/*.rs").into_iter();
    let files = files.filter(|(path, _)| !path.contains("tests") && !path.contains("properties"));
    let code = |text: &str| {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
        lines.flat_map(|line| [line, "\n"]).collect()
    };
    files.map(|(path, text)| (path, code(&text))).collect()
}

fn modules() -> BTreeMap<String, String> {
    let mut modules = BTreeMap::<_, String>::new();
    for (path, code) in files() {
        let name = path.split(['/', '.']).nth(1).unwrap();
        if !["lib", "main"].contains(&name) {
            modules.entry(name.to_owned()).or_default().push_str(&code);
        }
    }
    modules
}

/// The paths that follow each `prefix`, with one level of braces spelled out.
fn paths_after(prefix: &str, code: &str) -> Vec<String> {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let mut paths = Vec::new();
    for rest in code.split(prefix).skip(1) {
        let (stem, rest) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap());
        let list = rest.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
        let items =
            list.split(',').map(str::trim).filter(|item| list.is_empty() || !item.is_empty());
        paths.extend(items.map(|item| format!("{stem}{item}")));
    }
    paths
}

/// The modules named after `crate::`.
fn uses(code: &str) -> BTreeSet<String> {
    let module = |path: &String| path.split([':', ' ']).next().unwrap().to_owned();
    paths_after("crate::", code).iter().map(module).collect()
}

/// For each file of `actors`, by its path as a module, the others that it declares or imports from.
fn imports_among_actors() -> BTreeMap<String, BTreeSet<String>> {
    let as_module = |(path, code): (String, String)| {
        let name = path.strip_prefix("src/")?.trim_end_matches(".rs").trim_end_matches("/mod");
        name.starts_with("actors").then(|| (name.replace('/', "::"), code))
    };
    let files: BTreeMap<_, _> = files().into_iter().filter_map(as_module).collect();
    let parent = |path: &str| path.rsplit_once("::").map(|(parent, _)| parent.to_owned());
    let file_of = |path: String| {
        std::iter::successors(Some(path), |path| parent(path)).find(|it| files.contains_key(it))
    };
    let imports = |name: &String, code: &str| {
        assert!(!code.contains("super::super::"), "{name} should give the path from `crate`");
        let above = parent(name).unwrap_or_default();
        let relative = paths_after("super::", code).into_iter().map(|it| format!("{above}::{it}"));
        let children = files.keys().filter(|other| parent(other).as_ref() == Some(name)).cloned();
        let paths = paths_after("crate::", code).into_iter().chain(relative).chain(children);
        paths.filter_map(file_of).filter(|other| other != name).collect()
    };
    files.iter().map(|(name, code)| (name.clone(), imports(name, code))).collect()
}

#[test]
fn each_module_uses_only_those_listed_above_it() {
    let rows = include_str!("../../ARCHITECTURE.md")
        .lines()
        .skip_while(|line| !line.starts_with("| module"));
    let rows = rows.skip(2).take_while(|line| line.starts_with('|'));
    let rows = rows
        .map(|row| row.split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>());
    let (modules, mut above) = (modules(), BTreeSet::new());
    for row in rows {
        let (name, listed) = (row[1], row[3]);
        let allowed: BTreeSet<_> = listed.split(", ").filter(|name| !name.is_empty()).collect();
        assert!(allowed.is_subset(&above), "{name} is listed above a module that it uses");
        above.insert(name);
        let used = uses(&modules[name]);
        let extra: Vec<_> = used
            .iter()
            .filter(|other| *other != name && !allowed.contains(other.as_str()))
            .collect();
        assert!(extra.is_empty(), "{name} uses {extra:?}");
    }
    assert!(modules.keys().map(String::as_str).eq(above), "a module is not in the table");
}

#[test]
fn no_files_of_actors_import_each_other_in_a_circle() {
    let mut left = imports_among_actors();
    assert!(left["actors::supervisor::children"].contains("actors::instance"));
    assert!(left["actors::node"].contains("actors::view"));
    while let Some(leaf) =
        left.keys().find(|name| left[*name].iter().all(|it| !left.contains_key(it)))
    {
        left.remove(&leaf.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}

/// A `lasting` one is alerted as a health problem. Any other would be logged and never alerted.
#[test]
fn a_critical_event_is_an_incident_or_lasting() {
    for (path, code) in files().iter().filter(|(path, _)| *path != "src/alert/incident.rs") {
        for rest in code.split("critical = true,").skip(1) {
            assert!(rest.trim_start().starts_with("lasting = true"), "{path}");
        }
    }
}

#[test]
fn the_pure_modules_read_no_clock_and_do_no_io() {
    let modules = modules();
    for name in PURE {
        for effect in
            ["::now()", "std::fs", "std::io", "std::env", "std::process", "tokio", "tracing"]
        {
            assert!(!modules[name].contains(effect), "{name} has {effect}");
        }
    }
}

#[test]
fn sqlx_and_actix_each_stay_in_one_module() {
    for (library, owner) in [("sqlx::", "store"), ("actix::", "actors")] {
        let users: Vec<_> = modules()
            .into_iter()
            .filter(|(_, code)| code.contains(library))
            .map(|(name, _)| name)
            .collect();
        assert_eq!(users, [owner]);
    }
}

#[test]
fn no_two_types_share_a_name() {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (path, code) in files() {
        for line in code.lines().filter(|line| !line.starts_with(' ')) {
            let mut words = line.split([' ', '<', '(', ';', ':']);
            let is_type = words.any(|word| ["struct", "enum", "trait", "type"].contains(&word));
            if let Some(name) = words.next().filter(|name| is_type && *name != "Result") {
                places.entry(name.to_owned()).or_default().push(path.clone());
            }
        }
    }
    assert!(places.contains_key("InstanceState"));
    places.retain(|_, paths| paths.len() > 1);
    assert!(places.is_empty(), "{places:?}");
}
