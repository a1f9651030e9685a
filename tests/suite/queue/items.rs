//! Odd items and odd results.

use super::parsed;
use crate::support::*;

fn items_reach_the_command_unchanged(db: Db) {
    let site = Site::on(db, "");
    let longest = "é".repeat(32 << 10);
    let items = [
        " two  words ",
        "it's \"quoted\" \\",
        "$(touch hacked) `touch hacked`; *",
        "-n",
        "one\r\ntwo\n",
        "però 日本語 🦀",
        "{}",
        "",
        "twice",
        "twice",
        "NULL",
        &longest,
    ];
    site.write("list", items.map(|item| format!("{item}\0")).concat());
    let ran = site.sh(
        r#"lancio map -0 --name q --json -- sh -c 'printf %s "$1$LANCIO_ITEM."' sh '<{}>' < list"#,
    );

    assert_eq!(column(&parsed(&ran), "item"), json!(items));
    assert_eq!(
        column(&parsed(&ran), "result"),
        json!(items.map(|item| format!("<{item}>{item}.")))
    );
    assert_eq!(parsed(&ran), site.entries());
    assert!(!site.path("hacked").exists());
}

fn an_item_that_is_too_long_or_has_a_nul_costs_no_other(db: Db) {
    let site = Site::on(db, "");
    let (just_over, far_over) = (vec![b'x'; (64 << 10) + 1], vec![b'x'; 1 << 20]);
    site.write("list", [b"a", &just_over[..], &far_over, b"caf\xe9", b"n\0l", b"z"].join(&b'\n'));
    let too_long = "the item is longer than the limit of 64 KiB";
    let nul =
        "the item holds a NUL byte, which no argument can; if NUL separates the items, give -0";

    let ran = site.sh("lancio map --name m --json echo < list");
    assert_eq!(column(&parsed(&ran), "error"), json!([null, too_long, too_long, null, nul, null]));
    assert_eq!(column(&parsed(&ran), "result"), json!(["a", null, null, "caf\\xe9\n", null, "z"]));
    assert_contains(&ran.exited(1), "3 items failed");
    assert_eq!(site.json("queue retry m")["retried"], 0);

    let messages = site.sh("lancio queue add q < list").exited(1);
    assert_contains(&messages, &format!(r#"item 5, "n\\x00l": {nul}"#));
    assert_eq!(column(&site.entries(), "item"), json!(["a", r"caf\xe9", "z"]));
}

fn a_result_that_is_too_long_fails_its_item_once_and_any_other_is_kept(db: Db) {
    let site = Site::on(db, "");
    site.script(
        "print",
        r"#!/bin/sh
        echo $1 >> begun
        case $1 in
        nul) printf 'a\0b\377' ;;
        latin) printf 'caf\351' ;;
        endless) yes ;;
        over) yes | head -c 1048577 ;;
        most) yes | head -c 1048575; printf 'x\n' ;;
        newlines) printf 'a\n\n' ;;
        esac",
    );
    site.lancio("queue add q nul latin endless over most newlines").succeeded();
    assert_contains(&site.lancio("queue work q ./print").exited(1), "2 items failed");

    let (entries, too_long) = (site.entries(), "its result is longer than the limit of 1 MiB");
    assert_eq!(column(&entries, "error"), json!([null, null, too_long, too_long, null, null]));
    assert_eq!(column(&entries[..2], "result"), json!([r"a\x00b\xff", r"caf\xe9"]));
    assert_eq!(
        (text(&entries[4]["result"]).len(), &entries[5]["result"]),
        (1 << 20, &json!("a\n"))
    );
    assert_eq!(site.lines("begun").len(), 6);
}

on_both_databases!(
    items_reach_the_command_unchanged,
    an_item_that_is_too_long_or_has_a_nul_costs_no_other,
    a_result_that_is_too_long_fails_its_item_once_and_any_other_is_kept,
);

#[test]
fn a_list_saved_on_windows_reads_like_a_clean_one() {
    let site = Site::new("");
    let saved = "\u{feff}uno\r\n\r\nperò due\r\ntre";
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.as_bytes(), &utf16] {
        site.write("list", bytes);
        assert_eq!(
            site.sh("lancio map echo '<{}>' < list").succeeded(),
            "<uno>\n<però due>\n<tre>\n"
        );
    }
}

#[test]
fn a_formula_stays_text_in_csv() {
    let site = Site::new("");
    site.write("list", "=1+1\n@SUM(A1)\n-2.5\na,\"b\"\n");
    let printed = site.sh("lancio map --name q --csv echo < list").succeeded();
    assert_eq!(printed, site.lancio("queue results q --csv").succeeded());
    let rows = csv::Reader::from_reader(printed.as_bytes()).into_records().map(Result::unwrap);
    let cells: Vec<_> = rows.map(|row| [row[0].to_owned(), row[2].to_owned()]).collect();
    assert_eq!(cells, ["'=1+1", "'@SUM(A1)", "-2.5", "a,\"b\""].map(|cell| [cell; 2]));
}

#[test]
fn an_item_is_refused_as_a_program_or_a_script_with_the_safe_form() {
    let site = Site::new("");
    assert_contains(&site.sh("echo id | lancio map -- {}").exited(2), "cannot be the program");
    let refusal = site.sh("echo id | lancio map -- bash -ec 'echo {}'").exited(2);
    assert_contains(&refusal, r#"sh -c 'gzip -- "$1"' sh {}"#);
}
