//! The rules of ARCHITECTURE.md, checked against the source.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::project_files;

const PURE: [&str; 8] =
    ["time", "schedule", "model", "lane", "plan", "silence", "lease", "recovery"];

/// Each module's code, without its tests and comments.
fn modules() -> BTreeMap<String, String> {
    let mut modules = BTreeMap::<_, String>::new();
    for (path, text) in project_files("src/**/*.rs") {
        let name = path.split(['/', '.']).nth(1).unwrap();
        if !["lib", "main"].contains(&name)
            && !path.contains("tests")
            && !path.contains("properties")
        {
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            modules.entry(name.to_owned()).or_default().extend(lines.flat_map(|line| [line, "\n"]));
        }
    }
    modules
}

/// The modules named after `crate::`, alone or in braces.
fn uses(code: &str) -> BTreeSet<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(str::trim).collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

#[test]
fn each_module_uses_only_those_listed_above_it() {
    let rows = include_str!("../../ARCHITECTURE.md").lines().filter(|line| line.starts_with("| `"));
    let rows = rows
        .map(|row| row.split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>());
    let (modules, mut above) = (modules(), BTreeSet::new());
    for row in rows.filter(|row| row.len() == 5) {
        let (name, listed) = (row[1], row[3]);
        let allowed = match listed {
            "any above" => above.clone(),
            list => list.split(", ").filter(|name| !name.is_empty()).collect(),
        };
        assert!(allowed.is_subset(&above), "{name} is listed above a module that it uses");
        above.insert(name);
        let used = uses(&modules[name]);
        let extra: Vec<_> = used.difference(&allowed).filter(|other| **other != name).collect();
        assert!(extra.is_empty(), "{name} uses {extra:?}");
    }
    assert!(modules.keys().map(String::as_str).eq(above), "a module is not in the table");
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
