//! The page brings itself up to date, and that disturbs nobody.

use super::browser::{Browser, ENTER};
use super::*;

const PLACES: &str = "[...document.querySelectorAll('#heading button')].map(it => it.value + JSON.stringify(it.getBoundingClientRect()))";

fn chatty() -> (Site, Daemon, Browser) {
    let command = "seq 200; while test -e lancio.toml -a ! -e end; do date +%N; sleep 0.2; done";
    let site = Site::new(&(job("chatty", command, AT_ONCE) + &job("quiet", "true", "") + WEB));
    let daemon = site.start();
    let browser = Browser::at(&site, "/job?name=chatty");
    browser.wait_to_read("#output", "200");
    (site, daemon, browser)
}

#[test]
fn buttons_keep_their_places_and_a_click_outlasts_an_update() {
    let (site, _daemon, browser) = chatty();
    browser.show_as(375, "light");
    let places = browser.value(PLACES);
    browser.hold(Some("button[value=cancel]"));
    browser.wait_for_update();
    browser.hold(None);
    browser.wait_to_read("#answer", "Done");
    browser.wait_to_read("#output h2", "cancelled");
    assert_eq!(browser.value(PLACES), places);

    browser.click("button[value=disable]");
    browser.wait_to_read("#answer", "chatty is disabled");
    assert_eq!(browser.value(PLACES), places);
    assert_eq!(
        browser
            .value("[...document.querySelectorAll('#heading button:enabled')].map(it => it.value)"),
        json!(["trigger", "enable"])
    );

    site.lancio("enable chatty").succeeded();
    browser.value("location.reload()");
    wait_until("the answer to go", || {
        browser.evaluate("document.querySelector('#state') && !document.querySelector('#answer')")
            == Ok(json!(true))
    });
}

#[test]
fn scrolling_focus_and_typing_outlast_an_update() {
    let (_site, _daemon, browser) = chatty();
    let (console, length) = (
        "document.querySelector('.console')",
        "document.querySelector('.console').innerText.length",
    );
    browser.value(&format!("{console}.focus()"));
    let before = browser.value(length).as_u64();
    browser.wait_for_update();
    wait_until("more output", || browser.value(length).as_u64() > before);
    assert_eq!(browser.value(&format!("document.activeElement == {console}")), true);

    browser.value(&format!("{console}.scrollTop = -900"));
    browser.click("summary");
    browser.type_into("[name=reason]", "half a th");
    let reading = format!("[{console}.scrollTop, {length}, scrollY, document.activeElement.value]");
    let before = browser.value(&reading);
    browser.wait_for_update();
    assert_eq!((browser.value(&reading), &before[3]), (before.clone(), &json!("half a th")));

    browser.click("nav a[href='/jobs']");
    browser.type_into("[name=q]", &format!("quiet{ENTER}"));
    browser.wait_to_read("#jobs", "1 job");
    browser.value("history.back()");
    browser.wait_to_read("#jobs", "2 jobs");
    wait_until("an empty field", || {
        browser.value("document.querySelector('[name=q]').value") == ""
    });
}

#[test]
fn a_frozen_daemon_is_in_view_on_a_phone_with_the_buttons_off_until_it_is_back() {
    let (_site, daemon, browser) = chatty();
    browser.show_as(375, "light");
    browser.value("document.querySelector('#history').scrollIntoView()");
    let enabled = || browser.value("document.querySelectorAll('main button:enabled').length");
    daemon.signal(Signal::STOP);
    browser.wait_to_read("#notices", "lancio is not answering");
    let is_in_view =
        "(({ top, bottom }) => top >= 0 && bottom <= innerHeight)(offline.getBoundingClientRect())";
    let seen = (browser.value(is_in_view), enabled());
    daemon.signal(Signal::CONT);
    assert_eq!(seen, (json!(true), json!(0)));
    wait_until("the buttons", || enabled() != 0 && browser.value("offline.hidden") == true);
}

#[test]
fn a_double_click_gives_one_command() {
    let (site, _daemon, browser) = chatty();
    browser.value("[1, 2].forEach(() => document.querySelector('button[value=trigger]').click())");
    browser.wait_to_read("#answer", "Done");
    browser.wait_for_update();
    assert_eq!(site.json("audit").as_array().unwrap().len(), 1);
}
