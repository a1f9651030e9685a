//! AGLANCIO's exports as spreadsheets and Windows save them.

use super::*;

/// The ERP's files, each changed in the same way.
fn saved<T: AsRef<[u8]>>(change: impl Fn(&str) -> T) -> Site {
    let site = Site::new("");
    for (name, content) in ERP {
        site.write(name, change(content));
    }
    site
}

/// Writes a table again with another separator, and each cell changed by its column's name.
fn rewritten(table: &str, separator: u8, change: impl Fn(&str, &str) -> String) -> String {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    let header = reader.headers().unwrap().clone();
    writer.write_record(header.iter().map(|name| change("header", name))).unwrap();
    for row in reader.records() {
        let row = row.unwrap();
        writer
            .write_record(header.iter().zip(&row).map(|(name, cell)| change(name, cell)))
            .unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

#[track_caller]
fn assert_same_as_the_plain_files(site: &Site, options: &str) {
    let plain = Site::with_files(&ERP).try_import("aglancio .").succeeded();
    assert_eq!(site.try_import(&format!("aglancio . {options}")).succeeded(), plain);
}

#[test]
fn separators_titles_and_empty_rows_change_nothing() {
    for separator in *b",;\t|" {
        let site = saved(|table| {
            let empty_row = String::from(char::from(separator)).repeat(4);
            let rows = rewritten(table, separator, |_, cell| cell.into());
            let rows = rows.replacen('\n', &format!("\n\n{empty_row}\n  \n"), 1);
            format!("\u{feff}Esportazione del 4 gennaio\n\n{rows}{empty_row}").replace('\n', "\r\n")
        });
        assert_same_as_the_plain_files(&site, "");
    }
}

#[test]
fn letter_case_changes_nothing() {
    let site = Site::new("");
    for (name, table) in ERP {
        let table = rewritten(table, b',', |column, cell| match column {
            "header" => cell.to_uppercase().replace('_', "-"),
            "razi_azi" | "a_proc_prg" | "a_proc_nome" => cell.into(),
            _ => cell.to_lowercase(),
        });
        site.write(&name.to_lowercase().replace("csv", "CSV"), table);
    }
    assert_same_as_the_plain_files(&site, "");
}

#[test]
fn the_format_of_numbers_and_times_changes_nothing() {
    type Format = fn(u32) -> String;
    let formats: [(Format, Format); 4] = [
        (|number| format!("{number:06}"), |time| format!("{time:04}")),
        (|number| format!(" {number}.0 "), |time| format!("{time}.0")),
        (|number| format!("{number},00"), |time| format!("{:02}:{:02}", time / 100, time % 100)),
        (|number| format!("{number}\0"), |time| format!("{}:{:02}:00", time / 100, time % 100)),
    ];
    for (as_number, as_time) in formats {
        let change = |column: &str, cell: &str| match (column, cell.parse()) {
            ("a_prcs_ora" | "razi_standby_inizio" | "razi_standby_fine", Ok(time)) => as_time(time),
            (_, Ok(number)) => as_number(number),
            _ => format!("{cell}  "),
        };
        assert_same_as_the_plain_files(&saved(|table| rewritten(table, b';', change)), "");
    }
}

#[test]
fn an_encoding_is_read_by_its_mark_or_asked_for() {
    assert_same_as_the_plain_files(&saved(|table| utf16(&format!("\u{feff}{table}"))), "");

    let site = saved(|table| encoding_rs::WINDOWS_1252.encode(table).0.into_owned());
    let error = site.refused_import("aglancio .");
    assert_contains(&error, "ARPPROC.csv:2: this is not UTF-8 text");
    assert_contains(&error, "--encoding windows-1252");
    assert_same_as_the_plain_files(&site, "--encoding windows-1252");

    let site = saved(utf16);
    assert_contains(&site.refused_import("aglancio ."), "--encoding");
    assert_same_as_the_plain_files(&site, "--encoding utf-16le");
}

#[test]
fn a_missing_file_header_or_column_is_named() {
    assert_contains(&Site::new("").refused_import("aglancio ."), "has no ARPAZIEN.csv");
    assert_contains(&Site::new("").refused_import("aglancio lancio.toml"), "as the folder");
    assert_contains(&saved(|_| "").refused_import("aglancio ."), "csv:1: the file is empty");
    let headless = saved(|table| table.split_once('\n').unwrap().1.to_owned());
    assert_contains(&headless.refused_import("aglancio ."), "no row has the column name razi_azi");
    let misspelt = saved(|table| format!("title\r\n{}", table.replace("a_prcs_ora", "ora")));
    let error = "ARPPRCSCHED.csv:2: the column a_prcs_ora is missing";
    assert_contains(&misspelt.refused_import("aglancio ."), error);
}

#[test]
fn other_columns_are_named_and_ignored() {
    let site = saved(|table| table.replace('\n', ",note\n"));
    assert_same_as_the_plain_files(&site, "");
    let warning = "ARPPROC.csv:1: these columns are not carried over: note";
    assert_contains(&site.import("aglancio .").warnings, warning);
}
