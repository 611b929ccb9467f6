//! Random changes to a project's files, and to the way in which it is built.

use super::projects::Project;
use fastrand::Rng;

const FOLDERS: [&str; 5] = ["x", "y", "z", "src", "x/sub"];
const HEADERS: [&str; 4] = ["a.h", "b.h", "c.h", "sub/c.h"];

const FLAGS: [&str; 3] = [
    "-DWORD=0 -Ix -Iy -MMD",
    "-DWORD=1 -Iy -Ix -I. -MD -MP -O1",
    "-DWORD=0 -I$PWD/x -I$PWD/z -MMD",
];

/// The wrapper reads `CI_SITE`, and GCC's specs read `SITE_ROOT`.
const VARIABLES: [&str; 7] = [
    "",
    "CPATH=z",
    "C_INCLUDE_PATH=y",
    "UNRELATED=1",
    "CI_SITE=a",
    "CI_SITE=b HOME=/nowhere",
    "SITE_ROOT=x",
];

/// All that a build depends on, beside its files.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub checkout: &'static str,
    pub has_base: bool,
    has_wrapper: bool,
    flags: &'static str,
    variables: &'static str,
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn header(random: &mut Rng) -> String {
    format!("{}/{}", pick(random, &FOLDERS), pick(random, &HEADERS))
}

impl Conditions {
    pub fn new() -> Self {
        Self {
            checkout: "one",
            has_base: false,
            has_wrapper: false,
            flags: FLAGS[0],
            variables: VARIABLES[0],
        }
    }

    pub fn with_other_flags(&self, random: &mut Rng, project: &Project) -> Self {
        let flags = pick(random, &[&FLAGS, project.own_flags].concat());
        Self { flags, ..*self }
    }

    /// Changes one of the conditions, or else returns a shell command that changes the files.
    pub fn change(&mut self, random: &mut Rng, project: &Project) -> String {
        let other = if self.checkout == "one" { "two" } else { "one" };
        match random.usize(..32) {
            0 | 1 => *self = self.with_other_flags(random, project),
            2 | 3 => self.variables = pick(random, &VARIABLES),
            4 => self.has_wrapper ^= true,
            5 => self.has_base ^= true,
            6 => self.checkout = other,
            7 => {
                let old = std::mem::replace(&mut self.checkout, other);
                return format!("cd ..; rm -rf {other}; cp -a {old} {other}");
            }
            8..14 if !project.own_changes.is_empty() => {
                return pick(random, project.own_changes).to_owned();
            }
            _ => return change_of_files(random, project),
        }
        String::new()
    }

    /// The script that builds the project. `launcher` is `kfarm`, or nothing.
    pub fn build(&self, project: &Project, launcher: &str) -> String {
        let Self {
            flags, variables, ..
        } = self;
        let wrapper = if self.has_wrapper { "./wrapper" } else { "" };
        let (base, sources) = if self.has_base {
            ("$PWD", "$PWD/src")
        } else {
            ("", "src")
        };
        format!(
            "export KFARM_BASE_DIR={base} SITE_ROOT=y {variables}; L='{launcher} {wrapper}' SRC={sources} FLAGS=\"{flags}\"\n{}",
            project.build
        )
    }
}

/// A shell command. It may fail, as when it renames a file that is not there.
pub fn change_of_files(random: &mut Rng, project: &Project) -> String {
    let [file, other] = [header(random), header(random)];
    let [folder, other_folder] = [pick(random, &FOLDERS[..3]), pick(random, &FOLDERS[..3])];
    let write = format!(
        "printf '%-64s\\n' '{}' > {file}",
        pick(random, project.texts)
    );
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
