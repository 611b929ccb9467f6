//! Chromium, driven through WebDriver.

use crate::farm::servers::{Process, free_port};
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::tool;
use serde_json::{Value, json};

pub struct Browser<'a> {
    sandbox: &'a Sandbox,
    url: String,
    _driver: Process,
}

impl<'a> Browser<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let port = free_port();
        let mut driver = Process::start(
            sandbox,
            &format!(
                "ulimit -v unlimited; HOME=$SANDBOX exec {} --port={port}",
                tool("chromedriver").display()
            ),
        );
        driver.wait_for("started successfully");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1000";
        let flags: Vec<&str> = flags
            .split(' ')
            .chain(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .collect();
        let options = json!({ "goog:chromeOptions": { "binary": tool("chromium"), "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let mut browser = Self {
            sandbox,
            url: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
        };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.sandbox.write("request", body.to_string());
        self.sandbox.json(&format!(
            "curl -sS --fail-with-body --json @request {}{path}",
            self.url
        ))["value"]
            .take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn resize(&self, width: u32, height: u32) {
        self.post("/window/rect", json!({ "width": width, "height": height }));
    }

    /// The value of an expression, which may be a promise.
    #[track_caller]
    pub fn ask(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    pub fn text(&self) -> String {
        self.ask("document.body.innerText")
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn shows(&self, words: &str) {
        wait_until(words, || self.text().contains(words));
    }

    /// Each row's cells, with tabs between them.
    pub fn rows(&self) -> Vec<String> {
        serde_json::from_value(self.ask("[...document.querySelectorAll('tbody tr')].map(row => [...row.cells].map(cell => cell.textContent).join('\\t'))")).unwrap()
    }

    pub fn press(&self, keys: &str) {
        let actions: Vec<Value> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }),
        );
    }

    /// In the middle of the first element that matches.
    #[track_caller]
    pub fn click(&self, xpath: &str) {
        let found = self.post("/element", json!({ "using": "xpath", "value": xpath }));
        let id = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.post(&format!("/element/{id}/click"), json!({}));
    }

    /// Presses the mouse's button at a point of the window, or lets it go there.
    pub fn mouse(&self, action: &str, point: &Value) {
        let actions = json!([{ "type": "pointerMove", "x": point[0], "y": point[1] }, { "type": action, "button": 0 }]);
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }),
        );
    }

    /// Errors of scripts and of the page's security policy.
    pub fn errors(&self) -> Vec<Value> {
        let all = self.post("/se/log", json!({ "type": "browser" }));
        all.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.sandbox.try_run(&format!("curl -s --json '{{\"script\": \"return document.body.innerText\", \"args\": []}}' {}/execute/sync", self.url)).stdout);
        }
        self.sandbox
            .try_run(&format!("curl -s -X DELETE {}", self.url));
    }
}
