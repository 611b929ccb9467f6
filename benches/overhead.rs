//! What kfarm adds where it has little to do, and what tracing costs: `scripts/bench overhead`.
//!
//! The commands of a group take turns, and each is compared with the group's first in the same
//! round.

#[path = "setup/program.rs"]
mod program;
#[path = "setup/quartiles.rs"]
mod quartiles;

use quartiles::quartiles;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Times frames while the timeline of the page that it is added to is zoomed and moved.
const FRAMES: &str = "<script type='module' nonce='NONCE'>
const times = [];
window.requestAnimationFrame = (draw) => draw();
for (const key of [...'+++---0'.repeat(10), ...'++++', ...Array(30).fill('ArrowRight')]) {
  const start = performance.now();
  document.dispatchEvent(new KeyboardEvent('keydown', { key }));
  document.querySelector('canvas').getContext('2d').getImageData(0, 0, 1, 1);
  times.push(performance.now() - start);
}
times.sort((a, b) => a - b);
const [middle, last] = [times[52], times[103]].map((time) => time.toFixed(1));
document.body.textContent = `${'RESULT'}: ${document.querySelector('.tools').innerText.match(/[\\d,]+ jobs.*slots/)}: a frame takes ${middle} ms, and at most ${last} ms`;
</script>";

/// Milliseconds for a command, whose first words may set variables.
fn time(folder: &Path, line: &str) -> Result<f64> {
    let (variables, words): (Vec<&str>, Vec<&str>) = line
        .split(' ')
        .partition(|word| word.starts_with("OTEL_") || word.starts_with("KFARM_"));
    let kfarm = program::program();
    let mut command = Command::new(if words[0] == "kfarm" {
        &kfarm
    } else {
        words[0]
    });
    command
        .args(
            words[1..]
                .iter()
                .map(|&word| if word == "kfarm" { &kfarm } else { word }),
        )
        .current_dir(folder)
        .stderr(Stdio::null());
    command
        .env("KFARM_DIR", folder.join("cache"))
        .envs(variables.iter().filter_map(|pair| pair.split_once('=')));
    let start = Instant::now();
    if command.status()?.success() {
        Ok(start.elapsed().as_secs_f64() * 1e3)
    } else {
        Err(format!("{line} failed").into())
    }
}

fn round(folder: &Path, commands: &[(&str, String)]) -> Result<Vec<f64>> {
    commands
        .iter()
        .map(|(_, line)| time(folder, line))
        .collect()
}

fn group(folder: &Path, rounds: usize, commands: &[(&str, String)]) -> Result {
    round(folder, commands)?;
    let all = (0..rounds)
        .map(|_| round(folder, commands))
        .collect::<Result<Vec<_>>>()?;
    for (place, (name, _)) in commands.iter().enumerate() {
        let [low, added, high] = quartiles(all.iter().map(|times| times[place] - times[0]));
        let added = if place == 0 {
            String::new()
        } else {
            format!("{added:.1} ms ({low:.1} to {high:.1})")
        };
        println!(
            "| {name} | {:.1} ms | {added} |",
            quartiles(all.iter().map(|times| times[place]))[1]
        );
    }
    Ok(())
}

fn job_span(number: u64) -> serde_json::Value {
    let start = 1 + number / 64 * 1_000_000;
    let texts = serde_json::json!({ "worker": format!("node{}", number % 8), "kernel": format!("kernel{number}") });
    serde_json::json!({ "id": number.to_string(), "name": "piece", "start": start, "end": start + fastrand::u64(200_000..1_000_000), "texts": texts })
}

fn frames(folder: &Path) -> Result {
    let root = serde_json::json!({ "id": "root", "name": "build", "start": 1, "end": 157_000_000 });
    let spans = serde_json::Value::from_iter((0..10_000).map(job_span).chain([root]));
    fs::write(
        folder.join("cache/history/v1/00000000000000aa.jsonl"),
        format!("{spans}\n"),
    )?;
    let export = [
        "--dir=cache",
        "trace",
        "export",
        "00000000000000aa",
        "--format=html",
    ];
    let page = String::from_utf8(
        Command::new(program::program())
            .args(export)
            .current_dir(folder)
            .output()?
            .stdout,
    )?;
    let nonce = page
        .split_once("nonce=\"")
        .and_then(|(_, rest)| rest.split('"').next())
        .ok_or("the export has no page")?;
    fs::write(
        folder.join("page.html"),
        page.clone() + &FRAMES.replace("NONCE", nonce),
    )?;
    let mut browser = Command::new("chromium");
    browser.args("--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync --window-size=1400,1000 --dump-dom".split(' '));
    browser
        .args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        )
        .arg(format!(
            "--user-data-dir={}",
            folder.join("profile").display()
        ));
    let shown = String::from_utf8(browser.arg(folder.join("page.html")).output()?.stdout)?;
    println!(
        "\n{}",
        shown
            .split_once("RESULT: ")
            .and_then(|(_, rest)| rest.split('<').next())
            .ok_or("the page gave no result")?
    );
    Ok(())
}

fn exporting(collector: SocketAddr, protocol: &str, words: &str) -> String {
    format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{collector} OTEL_EXPORTER_OTLP_PROTOCOL={protocol} {words}"
    )
}

fn main() -> Result {
    let clang = env::var("KFARM_TEST_CLANG").map_err(|_| "run this through scripts/bench")?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let silent = TcpListener::bind("127.0.0.1:0")?;
    fs::write(
        folder.join("a.c"),
        "#include <stdio.h>\nint f(void) { return puts(\"a\"); }\n",
    )?;
    std::thread::sleep(Duration::from_secs(1));
    let hit = format!("kfarm --memory-limit=4GiB --time-limit=60 {clang} -c a.c");
    println!("| command | median | added (quartiles) |\n|---|---|---|");
    group(
        folder,
        500,
        &[
            ("`true`", "/bin/true".into()),
            ("Passed through", "kfarm /bin/true".into()),
        ],
    )?;
    let off = (
        "A hit, with tracing off",
        format!("KFARM_HISTORY_SIZE=0 {hit}"),
    );
    group(
        folder,
        500,
        &[
            off.clone(),
            ("With the history, as by default", hit.clone()),
        ],
    )?;
    let closed = TcpListener::bind("127.0.0.1:0")?.local_addr()?;

    let faults = [
        off,
        (
            "The collector is down, gRPC",
            exporting(closed, "grpc", &hit),
        ),
        (
            "The collector is down, HTTP",
            exporting(closed, "http/protobuf", &hit),
        ),
        (
            "It never answers, gRPC",
            exporting(silent.local_addr()?, "grpc", &hit),
        ),
        (
            "It never answers, HTTP",
            exporting(silent.local_addr()?, "http/protobuf", &hit),
        ),
        (
            "The same under `kfarm run`",
            exporting(
                silent.local_addr()?,
                "http/protobuf",
                &format!("kfarm run -- {hit}"),
            ),
        ),
    ];
    group(folder, 12, &faults)?;
    frames(folder)
}
