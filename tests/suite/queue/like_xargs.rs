//! Whatever `xargs` can do with a program and a list.

use super::*;

fn map_prints_what_xargs_prints(db: Db) {
    let site = Site::on(db, "");
    site.script("bare", "echo \"no first line: $1\"\n");
    site.sh(
        r#"mkdir in; for name in 'caff\350' '-n' 'a b' 'two\nlines' '\364\217\277\251' "'" '{}'; do
        printf '\037\000\377' > "in/$(printf -- "$name")"; done; find in -type f -print0 > list"#,
    )
    .succeeded();
    for (number, command) in
        ["md5sum", "./bare", "gzip -nc", r"printf '%s\0'", r#"echo "$(printf '\351')""#]
            .into_iter()
            .enumerate()
    {
        let line = format!(
            "xargs -0 -n1 {command} < list > theirs; lancio map -0 --name q{number} -- {command} < list > ours && cmp ours theirs"
        );
        site.sh(&line).succeeded();
    }
    let items = column(site.json("queue results q0").as_array().unwrap(), "item");
    assert!(items.as_array().unwrap().contains(&json!(r"in/caff\xe8")), "{items}");
}

fn two_maps_with_one_name_share_the_work_and_each_print_it_all(db: Db) {
    let site = Site::on(db, "");
    let map = "(seq 50; ./hold gate; seq 51 300) | lancio map --name q -- sh -c 'echo $1 | tee -a ran' sh";
    site.script("both", &format!("{map} > one & {map} > two && wait $!"));
    let mut both = site.background("sh both");
    site.wait_for_lines("one", 50);
    site.wait_for_lines("two", 50);
    site.open("gate");
    assert!(both.wait().success(), "{}", site.read("err"));
    assert_eq!([site.lines("one"), site.lines("two")], [sequence(300), sequence(300)]);
    assert_eq!(site.lines("ran").len(), 300);
}

fn a_named_map_is_refused_with_another_command_once_it_has_results(db: Db) {
    let site = Site::on(db, "");
    site.sh("seq 2 | lancio map --name q -- ./missing").exited(2);
    assert_eq!(site.sh("seq 2 | lancio map --name q -- echo a").succeeded(), "a 1\na 2\n");
    let again = site.sh("seq 3 | lancio map --name q -- echo b");
    assert_eq!(again.stdout, "");
    assert_contains(&again.exited(2), "another command");
    assert_eq!(
        site.sh("lancio queue drop q; echo 1 | lancio map --name q -- echo b").succeeded(),
        "b 1\n"
    );

    // One that still waits for its list has no results yet.
    site.script("early", "(./hold gate; seq 2) | lancio map --name p --rate 99/s -- echo a");
    let mut early = site.background("sh early");
    wait_until("its start", || {
        site.sql("select count(rate) from lancio_stored_queue_terms") == "1"
    });
    assert_eq!(site.sh("true | lancio map --name p -- echo b").succeeded(), "");
    site.open("gate");
    assert_eq!(early.wait().code(), Some(2));
    site.wait_for_message("another command");
}

fn unique_items_are_added_once_and_failed_ones_are_listed_and_retried_by_name(db: Db) {
    let site = Site::on(db, "");
    assert_eq!(
        site.json("queue add q --unique a b a"),
        json!({"queue": "q", "added": 2, "duplicates": 1})
    );
    site.lancio("queue work q -- test a =").exited(1);
    site.sh("for n in 1 2 3; do printf '%s\n' a b c d | lancio queue add q --unique & done; wait")
        .succeeded();
    site.lancio("queue work q -- false").exited(1);
    assert_eq!(column(&site.entries(), "item"), json!(["a", "b", "c", "d"]));

    assert_contains(
        &site.lancio("queue retry q c a").exited(1),
        "not among the failed items: \"a\"",
    );
    assert_eq!(
        column(site.json("queue results q --failed").as_array().unwrap(), "item"),
        json!(["b", "d"])
    );
    assert_eq!(site.entries()[2]["outcome"], "waiting");
}

on_both_databases!(
    map_prints_what_xargs_prints,
    two_maps_with_one_name_share_the_work_and_each_print_it_all,
    a_named_map_is_refused_with_another_command_once_it_has_results,
    unique_items_are_added_once_and_failed_ones_are_listed_and_retried_by_name,
);

#[test]
fn another_placeholder_leaves_braces_alone() {
    let site = Site::new("");
    assert_eq!(
        site.sh("echo x | lancio map -I @ -- echo '.a // {}' @.json").succeeded(),
        ".a // {} x.json\n"
    );
    assert_contains(
        &site.sh("echo x | lancio map -I % -- sh -c 'echo %'").exited(2),
        "instead of %",
    );
}

#[test]
fn a_carriage_return_ends_lines_only_in_a_list_that_begins_so() {
    let site = Site::new("");
    for (list, items) in [
        (r"a\rb\r\rc", ["a", "b", "c"]),
        (r"a\r\nb\rx\r\nc\r\n", ["a", "b\rx", "c"]),
        (r"a\rb\nc\rx\n", ["a", "b", "c\rx"]),
        (r"a\nb\rx\nc\n", ["a", "b\rx", "c"]),
    ] {
        assert_eq!(
            column(&parsed(&site.sh(&format!("printf '{list}' | lancio map --json true"))), "item"),
            json!(items)
        );
    }
}

#[test]
fn verbose_names_each_worker_and_item_and_gives_the_total() {
    let said =
        Site::new("").sh("seq 2 | lancio map -v -j1 --success-codes 0,1 -- test 1 =").exited(0);
    for part in [
        "worker 1 took \"1\"",
        "worker 1 finished \"2\" in ",
        "2 items: 2 succeeded and 0 failed, in ",
    ] {
        assert_contains(&said, part);
    }
}
