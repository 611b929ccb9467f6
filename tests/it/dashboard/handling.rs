//! The pages under a user's hands, and behind a network that fails.

use super::browser::Browser;
use super::{ENTER, local_dashboard};
use crate::farm::servers::{Process, free_port};
use crate::sandbox::{Sandbox, wait_until};

const ESCAPE: &str = "\u{e00c}";

/// The lowest contrast of any text against what lies behind it, with that text.
const LOWEST_CONTRAST: &str = "(() => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d');
    const luminance = (layers) => {
        for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
            .map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
    const contrasts = [...document.body.querySelectorAll('main *, header *')].filter((node) => node.firstChild instanceof Text).map((node) => {
        const ratio = luminance([getComputedStyle(node).color]) / luminance(behind(node));
        return [Math.max(ratio, 1 / ratio), node.outerHTML];
    });
    return contrasts.sort((a, b) => a[0] - b[0])[0];
})()";

/// Each colour of text on the page and on a card, and the timeline's labels on its boxes.
const SAMPLES: &str = "['main', '.card'].forEach((place) => {
    const add = (className) => document.querySelector(place).appendChild(Object.assign(document.createElement('span'), { className, textContent: 'x' }));
    ['finished', 'running', 'failed', 'cancelled', ''].forEach((state) => add(`badge ${state}`));
    ['good', 'bad', 'soft'].forEach(add);
    for (const box of ['frontend', 'piece', 'host', 'other', 'wait', 'failed']) add('').style.background = `var(--${box})`;
})";

#[test]
fn clicks_searches_and_short_ids_work_and_a_proxys_error_passes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int x = ;\n");
    sandbox.try_run("kfarm run --name one kfarm clang -c a.c");
    sandbox.try_run("kfarm run --name two false");
    let _running = Process::start(
        &sandbox,
        "exec kfarm run --name three sh -c 'while [ -e a.c ]; do sleep 0.2; done'",
    );
    let (_server, link) = local_dashboard(&sandbox);
    let browser = Browser::start(&sandbox);
    browser.open(&link);
    browser.shows("three");

    browser.press("/failed");
    assert_eq!(browser.rows().len(), 2);
    browser.press(ESCAPE);
    assert!(browser.rows().len() == 3 && browser.ask("location.hash") == "#/");

    browser.ask("(window.real = fetch, fetch = async () => new Response('<h1>Bad Gateway</h1>', { status: 502 }), 0)");
    browser.shows("The server does not answer");
    browser.ask("(fetch = real, 0)");
    wait_until("the recovery", || {
        !browser.text().contains("does not answer")
    });

    // The running build's row changes while the button is down, and a new build would move it.
    let point = browser.ask("(({ x, y }) => [x + 5, y + 5].map(Math.round))(document.querySelector('tbody a').getBoundingClientRect())");
    browser.mouse("pointerDown", &point);
    sandbox.run("kfarm run --name four true");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    browser.mouse("pointerUp", &point);
    wait_until("the running build", || {
        browser.ask("document.title") == "three · kfarm"
    });
    browser.shows("0 running, 0 waiting");

    let builds = sandbox.json("kfarm trace list --json");
    let open = |place: usize, tab: &str| {
        let id = &builds[place]["id"].as_str().unwrap()[..6];
        browser.open(&link.replace("#/?", &format!("#/build/{id}/{tab}?")));
    };
    open(2, "problems");
    browser.shows("the command failed (exit status: 1)");
    open(3, "misses");
    browser.shows("a.c failed");
    browser.press(&format!("/failed{ENTER}"));
    assert_eq!(browser.rows().len(), 1);

    browser.ask(SAMPLES);
    for _ in ["light", "dark"] {
        let lowest = browser.ask(LOWEST_CONTRAST);
        assert!(lowest[0].as_f64() >= Some(4.5), "{lowest}");
        browser.press("t");
    }
    assert!(browser.errors().is_empty());
}

#[test]
fn the_token_page_answers_an_empty_a_wrong_and_a_changed_token() {
    let sandbox = Sandbox::new();
    let address = format!("127.0.0.1:{}", free_port());
    let serve = |token: &str| {
        let mut server = Process::start(
            &sandbox,
            &format!("KFARM_DASHBOARD_TOKEN={token} exec kfarm dashboard --listen {address}"),
        );
        server.wait_for("http://");
        server
    };
    let first = serve("first");
    let browser = Browser::start(&sandbox);
    browser.open(&format!("http://{address}/"));
    browser.shows("This dashboard needs a token");
    browser.press(&format!(" {ENTER}"));
    browser.shows("Type or paste the token first");
    browser.press(&format!("wröng{ENTER}"));
    browser.shows("That token is not known here");
    browser.press(&format!("first {ENTER}"));
    browser.shows("No builds yet");

    drop(first);
    let _second = serve("second");
    browser.shows("the dashboard has a new one");
    browser.press(&format!("http://{address}/#/?token=second{ENTER}"));
    browser.shows("No builds yet");
}

#[test]
fn what_was_chosen_stays_in_view_and_a_stale_token_or_a_slow_server_does_no_harm() {
    const DOWN: &str = "\u{e015}";
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("for n in $(seq 25); do kfarm run --name \"a build with a long title, number $n\" true; done");
    sandbox.run("kfarm run --name last kfarm clang $GPU -O1 -c two-kernels.c");
    let (_server, link) = local_dashboard(&sandbox);
    let browser = Browser::start(&sandbox);
    browser.resize(500, 500);
    browser.open(&link);
    browser.shows("number 25");
    browser.open(&format!(
        "{}#/?token=stale",
        link.split_once('#').unwrap().0
    ));
    browser.shows("number 25");
    assert!(link.ends_with(browser.ask("localStorage.token").as_str().unwrap()));
    assert!(
        browser
            .ask("document.querySelector('td').offsetWidth")
            .as_u64()
            > Some(200)
    );

    browser.click("//a[.='a build with a long title, number 1']");
    wait_until("the top of its page", || {
        browser.ask("!!document.querySelector('.tabs') && scrollY == 0") == true
    });
    browser.press("b");
    browser.shows("number 25");
    browser.click("//a[.='last']");
    browser.shows("Its steps");
    browser.click("(//tbody//a)[last()]");
    let is_in_view = "(({ top, bottom }) => top >= 0 && bottom <= innerHeight + 1)(document.querySelector('.details').getBoundingClientRect())";
    browser.shows("on the critical path");
    wait_until("the step in view", || browser.ask(is_in_view) == true);

    browser.press("6");
    browser.shows("Nothing to compare with");
    browser.ask("document.querySelector('select').focus()");
    for number in [25, 24] {
        browser.press(DOWN);
        let chosen = "document.activeElement.selectedOptions?.[0].text ?? ''";
        wait_until("the next build", || {
            browser
                .ask(chosen)
                .as_str()
                .unwrap()
                .contains(&format!("number {number}"))
        });
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    browser.ask("(fetch = () => new Promise(() => {}), location.assign('#/'))");
    browser.shows("The server is slow to answer");
}

#[test]
fn a_farm_that_refuses_the_token_is_not_called_silent() {
    let site = crate::farm::site::Site::new();
    let _coordinator = site.coordinator("");
    let script = site.as_client()
        + "KFARM_TOKEN=another-token-0123456789 exec kfarm dashboard --listen 127.0.0.1:0";
    let mut server = Process::start(&site, &script);
    let link = format!("http://{}", server.wait_for("http://"));
    let browser = Browser::start(&site);
    browser.open(&link.replace("#/?", "#/farm?"));
    browser.shows("The farm refuses this dashboard");
}
