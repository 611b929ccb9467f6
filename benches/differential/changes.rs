//! Makes random changes to a small tree, and compares kfarm's outputs with the stock compiler's
//! after each. The tests run a few hundred steps, and the benchmark many more.

use fastrand::Rng;
use std::fs;
use std::path::Path;
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each header that is found adds a word to the object, so that any change of the search shows.
const SOURCE: &str = r#"#define HAS(name) __has_include(<name>)
#define THIRD <sub/c.h>
const char *words[] = {
#if HAS(a.h)
#include <a.h>
#endif
#if __has_include("b.h")
#include "b.h"
#endif
#if __has_include(THIRD)
#include THIRD
#endif
#if __has_include("x/a.h")
#include "x/a.h"
#endif
  WORD};
"#;

const FOLDERS: [&str; 5] = ["x", "y", "z", "src", "x/sub"];
const HEADERS: [&str; 4] = ["a.h", "b.h", "c.h", "sub/c.h"];

/// The texts have equal lengths, so that an edit keeps a file's size.
const TEXTS: [&str; 5] = [
    "\"one\",",
    "\"two\",",
    "#pragma once\n\"once\",",
    "#warning found\n\"warned\",",
    "\"next\",\n#if __has_include_next(<a.h>)\n\"more\",\n#endif",
];

const FLAGS: [&str; 5] = [
    "-DWORD=0 -Ix -Iy -MMD",
    "-DWORD=0 -Iy -Ix -I. -MD -MP",
    "-DWORD=__FILE__ -Ix -isystem $PWD/y -I. -MMD",
    "-DWORD=0 -iquote z -Ix -idirafter y -MD -O1",
    "@flags.rsp -MMD",
];

const VARIABLES: [&str; 4] = ["", "CPATH=z", "C_INCLUDE_PATH=y", "UNRELATED=1"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn header(random: &mut Rng) -> String {
    format!("{}/{}", pick(random, &FOLDERS), pick(random, &HEADERS))
}

/// A shell command. It may fail, as when it renames a file that is not there.
fn change(random: &mut Rng) -> String {
    let [file, other] = [header(random), header(random)];
    let [folder, other_folder] = [pick(random, &FOLDERS[..3]), pick(random, &FOLDERS[..3])];
    let write = format!("printf '%-64s\\n' '{}' > {file}", pick(random, &TEXTS));
    let make_folder = format!("mkdir -p $(dirname {file})");
    match random.usize(..16) {
        0..=3 => format!("{make_folder}; {write}"),
        4 | 5 => format!("rm -rf {file}"),
        6 => format!("{make_folder}; mv -T {other} {file}"),
        7 => format!("{make_folder}; ln -sfnr {other} {file}"),
        8 => format!("{make_folder}; ln -fT {other} {file}"),
        9 => format!("{make_folder}; cp -p --remove-destination {other} {file}"),
        10 | 11 => format!("touch -r {file} time && {write} && touch -r time {file}"),
        12 => format!(
            "mv -T {folder} moved; mv -T {other_folder} {folder}; mv -T moved {other_folder}"
        ),
        13 => format!(
            "rm -rf {folder}; ln -sT {other_folder} {folder}; [ -d {folder} ] || rm {folder}"
        ),
        14 => format!("rm -f {file}; mkdir -p {file}"),
        _ => format!("echo -DWORD=0 -I{folder} -I{other_folder} > flags.rsp"),
    }
}

/// What a compile gave: its status, its messages, its object, and the words of its depfile.
#[derive(Debug, PartialEq)]
struct Outputs(Option<i32>, String, Option<Vec<u8>>, Vec<String>);

fn compile(mut command: Command, tree: &Path) -> Result<Outputs> {
    let ended = command.output()?;
    let depfile = fs::read_to_string(tree.join("a.d")).unwrap_or_default();
    let mut listed: Vec<String> = depfile
        .split_whitespace()
        .filter(|word| *word != "\\")
        .map(str::to_owned)
        .collect();
    // Clang may list one file twice, and kfarm lists it once.
    listed.sort();
    listed.dedup();
    Ok(Outputs(
        ended.status.code(),
        String::from_utf8(ended.stderr)?,
        fs::read(tree.join("a.o")).ok(),
        listed,
    ))
}

/// Returns how many of the compiles were hits. `shell` must give each script an empty cache of
/// this run's own, and `kfarm` on `PATH`.
pub fn run(
    shell: &dyn Fn(&str) -> Command,
    tree: &Path,
    compiler: &str,
    seed: u64,
    steps: usize,
) -> Result<u64> {
    fs::create_dir_all(tree.join("src"))?;
    fs::write(tree.join("src/a.c"), SOURCE)?;
    fs::write(tree.join("flags.rsp"), "-DWORD=0 -Iz")?;
    let start = format!("cd '{}'; rm -f a.o a.d", tree.display());
    let mut random = Rng::with_seed(seed);
    let (mut flags, mut variable) = (FLAGS[0], VARIABLES[0]);
    for step in 0..steps {
        let mut changed = String::new();
        match random.usize(..12) {
            0 => flags = pick(&mut random, &FLAGS),
            1 => variable = pick(&mut random, &VARIABLES),
            _ => {
                changed = change(&mut random);
                shell(&format!("{start}; set +e; {changed}")).output()?;
            }
        }
        let words = format!("{compiler} {flags} -c src/a.c");
        let theirs = compile(shell(&format!("{start}; {variable} {words}")), tree)?;
        let ours = compile(shell(&format!("{start}; {variable} kfarm {words}")), tree)?;
        if ours != theirs {
            let Outputs(status, messages, _, listed) = &ours;
            return Err(format!(
                "seed {seed}, step {step}: after `{changed}`, `{variable} {words}` differs\nkfarm: {status:?} {messages} {listed:?}\nstock: {:?} {} {:?}",
                theirs.0, theirs.1, theirs.3
            ).into());
        }
    }
    let stats: serde_json::Value =
        serde_json::from_slice(&shell("kfarm stats --json").output()?.stdout)?;
    Ok(stats["plain_hits"]
        .as_u64()
        .ok_or("kfarm stats has no hits")?)
}
