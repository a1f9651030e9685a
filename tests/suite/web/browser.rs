//! As much of a client of chromedriver as the tests need, to drive headless Chromium.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Child;

use rustix::process::{Pid, kill_process_group};

use super::*;

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn open(site: &Site) -> Self {
        let log = File::create(site.path("driver.log")).unwrap();
        let mut command = site.program("chromedriver");
        command.arg("--port=0").env("TMPDIR", site.path("")).stdout(log).process_group(0);
        let driver = command.spawn().expect("`make test` installs chromedriver");
        let mut browser = Self { driver, session: String::new() };
        let port = wait_for("chromedriver", || {
            let log = site.read("driver.log");
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --no-proxy-server";
        let flags: Vec<_> = flags.split(' ').chain(is_root().then_some("--no-sandbox")).collect();
        let wishes = json!({ "capabilities": { "alwaysMatch": { "acceptInsecureCerts": true, "goog:chromeOptions": { "args": flags } } } });
        browser.session = format!("http://127.0.0.1:{port}/session");
        let session = browser.call("", &wishes).unwrap();
        browser.session = format!("{}/{}", browser.session, text(&session["sessionId"]));
        browser
    }

    /// Signed in with the host's admin token, at that address.
    pub fn at(site: &Site, path: &str) -> Self {
        let (url, browser) = (client(site).url, Self::open(site));
        browser.go(&format!("{url}{path}"));
        browser.type_into("#token", &format!("{}{ENTER}", token(site, "")));
        browser.wait_to_read("header", "admin");
        browser
    }

    pub fn show_as(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (name, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)] {
            let command = json!({ "cmd": format!("Emulation.{name}"), "params": params });
            self.call("/goog/cdp/execute", &command).unwrap();
        }
    }

    /// Presses the mouse's button at the element, or with none lets it go.
    pub fn hold(&self, selector: Option<&str>) {
        let find = |selector| {
            self.call("/element", &json!({ "using": "css selector", "value": selector }))
        };
        let actions = selector.map_or(json!([{ "type": "pointerUp", "button": 0 }]), |selector| {
            json!([{ "type": "pointerMove", "x": 0, "y": 0, "origin": find(selector).unwrap() }, { "type": "pointerDown", "button": 0 }])
        });
        self.call(
            "/actions",
            &json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }),
        )
        .unwrap();
    }

    /// Until the page has fetched itself twice more, so that one update lies wholly after now.
    pub fn wait_for_update(&self) {
        let fetches = || {
            self.value("performance.getEntriesByType('resource').filter(it => it.initiatorType == 'fetch').length").as_u64()
        };
        let before = fetches().unwrap();
        wait_until("an update", || fetches() >= Some(before + 2));
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.evaluate(expression).unwrap()
    }

    pub fn go(&self, url: &str) {
        self.call("/url", &json!({ "url": url })).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value, Value> {
        self.call("/execute/sync", &json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Returns all the text of the element, once it has `part` in it.
    #[track_caller]
    pub fn wait_to_read(&self, selector: &str, part: &str) -> String {
        wait_for(&format!("{part:?} in {selector}"), || {
            let shown =
                self.evaluate(&format!("document.querySelector({selector:?}).innerText")).ok()?;
            Some(text(&shown).to_owned()).filter(|shown| shown.contains(part))
        })
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", &json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act(selector, "value", &json!({ "text": keys }));
    }

    /// Tries again if the page replaced the element in the meantime.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: &Value) {
        wait_for(selector, || {
            let found = self
                .call("/element", &json!({ "using": "css selector", "value": selector }))
                .ok()?;
            self.call(&format!("/element/{}/{action}", text(&found[ELEMENT])), body).ok()
        });
    }

    fn call(&self, path: &str, body: &Value) -> Result<Value, Value> {
        let mut reply =
            agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let answer: Value = serde_json::from_reader(reply.body_mut().as_reader()).unwrap();
        let value = answer["value"].clone();
        if reply.status().is_success() { Ok(value) } else { Err(value) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
        let _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        let _ = self.driver.wait();
    }
}
