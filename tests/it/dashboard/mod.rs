//! The pages, in a real browser.

mod browser;
mod handling;

use crate::batch::write_database;
use crate::farm::servers::{Process, free_port};
use crate::farm::site::{AGENT_TOKEN, CLIENT_TOKEN, Site};
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::repository;
use browser::Browser;
use serde_json::json;

const ENTER: &str = "\u{e007}";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

const SOLVER: &str = "template <class T> struct Box {};
template <class T> void scale(double *a, int n) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) a[i] *= 2;
}
template void scale<Box<int>>(double *, int);
void fill(int *a) {
#pragma omp target
  *a = 1;
}";

/// How many of the canvas's pixels have the colour.
fn pixels(browser: &Browser, colour: &str) -> u64 {
    let count = format!(
        "new Promise(requestAnimationFrame).then(() => {{
            const canvas = document.querySelector('canvas');
            canvas.style.color = 'var(--{colour})';
            const rgb = getComputedStyle(canvas).color.match(/\\d+/g), all = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
            return all.filter((_, at) => at % 4 === 0 && rgb.every((value, part) => all[at + part] == value)).length;
        }})"
    );
    browser.ask(&count).as_u64().unwrap()
}

#[test]
fn a_coordinators_dashboard_shows_builds_on_two_agents() {
    let site = Site::new();
    let port = free_port();
    let _farm = (
        site.coordinator(&format!("--dashboard 127.0.0.1:{port}")),
        site.agent("slow1"),
        site.agent("slow2"),
    );
    let (browser, home) = (Browser::start(&site), format!("http://127.0.0.1:{port}/"));
    browser.open(&home);
    browser.shows("This dashboard needs a token");
    browser.press(&format!("{AGENT_TOKEN}{ENTER}"));
    browser.shows("That token is not known here");
    browser.press(&format!("{CLIENT_TOKEN}{ENTER}"));
    browser.shows("No builds yet");

    site.write("solver.cpp", SOLVER);
    site.write("plain.c", "int x;");
    site.write(&format!("{MARKUP}.c"), "#error </script></pre><b>bold</b>");
    let fence = format!(
        "clang++ $GPU -O2 -c {}",
        repository("tests/crashes/omp-fence.cpp").display()
    );
    write_database(
        &site,
        &["clang -c plain.c", "clang++ $GPU -O2 -c solver.cpp", &fence],
    );
    let client = site.as_client() + "unset KFARM_MANIFEST\n";
    site.run(&format!("{client}kfarm submit . --detach -j1"));
    browser.shows("1 of 3");
    browser.click("//tbody//a");
    wait_until("a kernel on each agent", || {
        let rows = browser.rows();
        ["\tslow1\t", "\tslow2\t"].iter().all(|agent| {
            rows.iter()
                .any(|row| row.starts_with("running\tpiece\t") && row.contains(agent))
        })
    });
    browser.shows("waits for its jobs on the farm");
    browser.press("f");
    wait_until("both agents at work", || {
        browser
            .rows()
            .iter()
            .filter(|row| row.contains("\tbusy\tnone\tnone\t1 of 1"))
            .count()
            == 2
    });
    browser.shows("clang version");
    site.open_gate();
    browser.press("b");
    browser.shows("finished");

    browser.click("//tbody//a");
    browser.shows("Critical path");
    assert!(
        ["piece", "host", "frontend", "critical"]
            .iter()
            .all(|colour| pixels(&browser, colour) > 100)
    );
    let api = site.json(&format!(
        "curl -sH 'authorization: Bearer {CLIENT_TOKEN}' {home}api/builds/{}",
        browser.ask("location.hash.slice(8)").as_str().unwrap()
    ));
    assert!(["slow1", "slow2"].iter().all(|name| {
        api["lanes"]
            .as_array()
            .unwrap()
            .contains(&json!({ "worker": name, "slot": 1 }))
    }));
    browser.press("n++");
    wait_until("the view in the address", || {
        browser
            .ask("location.hash")
            .as_str()
            .unwrap()
            .contains("to=")
    });
    let link = browser.ask("location.href");
    let details = browser.ask("document.querySelector('.details').innerText");
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    browser.shows(
        details
            .as_str()
            .filter(|text| text.contains("on the critical path"))
            .unwrap(),
    );
    browser.press("4");
    browser.shows("kfarm repaired the kernel in 'guilty(int*, int)'");

    site.write(
        "solver.cpp",
        SOLVER.replace(
            "a[i] *= 2",
            "a[i] = __builtin_sqrt(a[i]) / a[i + 1] + a[i + 2] / a[i + 3] / __builtin_sqrt(a[i + 4])",
        ),
    );
    site.try_run(&format!(
        "{client}kfarm run --name '{MARKUP}' -- sh -c 'kfarm clang++ $GPU -O2 -c solver.cpp; kfarm clang -c ./\\<*.c'"
    ));
    browser.press("b");
    browser.shows("1 failure");
    browser.click(&format!("//a[.='{MARKUP}']"));
    browser.shows("Critical path");
    browser.press("2");
    browser.shows("void scale<Box<int> >(double*, int)");
    for first in ["worse", "same"] {
        browser.click("//button[.='Registers']");
        assert!(
            browser.rows().len() == 2 && browser.rows()[0].ends_with(first),
            "{:?}",
            browser.rows()
        );
    }
    browser.press(&format!("/box<int{ENTER}"));
    assert!(
        matches!(&browser.rows()[..], [row] if row.split('\t').nth(3).unwrap().starts_with('+')),
        "{:?}",
        browser.rows()
    );
    browser.press("6");
    wait_until("the kernel that changed", || {
        browser
            .rows()
            .iter()
            .any(|row| row.starts_with("void scale<Box<int> >") && row.contains(" → "))
    });
    browser.press("3");
    browser.shows("solver.cpp changed");
    browser.press("4");
    browser.shows("error: </script></pre><b>bold</b>");
    let background = || browser.ask("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.press("t");
    assert_ne!(background(), before);

    site.run("kfarm trace export -o page.html");
    browser.press("b");
    drop(_farm);
    browser.shows("The server does not answer");
    browser.open(&format!("file://{}", site.path("page.html").display()));
    browser.shows(MARKUP);
    assert!(pixels(&browser, "piece") > 100);
    browser.press("4");
    browser.shows("error: </script></pre><b>bold</b>");
    assert_eq!(
        (
            browser.ask("document.images.length + performance.getEntriesByType('resource').length"),
            browser.errors()
        ),
        (json!(0), vec![])
    );
}

fn local_dashboard(sandbox: &Sandbox) -> (Process, String) {
    let mut server = Process::start(sandbox, "exec kfarm dashboard --listen 127.0.0.1:0");
    let link = format!("http://{}", server.wait_for("http://"));
    (server, link)
}

#[test]
fn the_local_one_only_reads_and_needs_its_token() {
    let sandbox = Sandbox::with("tests/stored");
    let (_server, link) = local_dashboard(&sandbox);
    let (home, token) = link.split_once("#/?token=").unwrap();
    let status = |words: &str| {
        sandbox.run(&format!(
            "curl -s --path-as-is -o body -w '%{{http_code}}' {words}"
        ))
    };
    let with = format!("-H 'authorization: Bearer {token}' {home}");
    let requests = [
        format!("{home}api/builds"),
        format!("{home}api/farm"),
        format!("{with}api/builds"),
        format!("-X DELETE {with}api/builds"),
        format!("{with}api/builds/..%2f..%2fstats-v1"),
    ];
    assert_eq!(
        requests.map(|words| status(&words)),
        ["401", "401", "200", "405", "404"]
    );
    assert!(local_dashboard(&sandbox).1.ends_with(token));
    assert_eq!(sandbox.run("stat -c %a cache/dashboard-*.token"), "600\n");
    assert!(
        sandbox
            .try_run("timeout 60 kfarm dashboard --listen 0.0.0.0:0")
            .stderr
            .contains("is not a loopback address")
    );
}

/// `scripts/bench overhead` measures its frames.
#[test]
fn ten_thousand_jobs_can_be_zoomed_down_to_one() {
    let sandbox = Sandbox::new();
    let job = |number: u64| {
        let start = 1_000_000 + number / 25 * 1_000_000;
        let texts = json!({ "worker": "node", "kernel": format!("k{number}") });
        json!({ "id": format!("{number}"), "name": "piece", "start": start, "end": start + 999_000, "texts": texts })
    };
    let root = json!({ "id": "root", "name": "build", "start": 1_000_000, "end": 401_000_000, "texts": { "title": "large" } });
    sandbox.write(
        "cache/history/v1/00000000000000aa.jsonl",
        format!(
            "{}\n",
            serde_json::Value::from_iter((0..10_000).map(job).chain([root]))
        ),
    );
    let (_server, link) = local_dashboard(&sandbox);
    let browser = Browser::start(&sandbox);
    browser.open(&link.replace("#/?", "#/build/00000000000000aa?job=7777&"));
    browser.shows("10,000 jobs on 25 slots");
    browser.shows("k7777");
    assert!(
        !browser
            .ask("location.href")
            .as_str()
            .unwrap()
            .contains("token")
    );
    browser.press(&"+".repeat(16));
    assert!(pixels(&browser, "piece") > 100_000);
    browser.click("//canvas");
    let chosen = browser
        .ask("Number(document.querySelector('.details code').textContent.slice(1))")
        .as_u64()
        .unwrap();
    assert!(
        (7778..7800).contains(&chosen),
        "{chosen} does not run beside 7777, in a lane below it"
    );
    browser.press("f");
    browser.shows("No farm");
    assert!(browser.errors().is_empty());
}
