//! A mixed build on a new machine, from each kind of shared store, beside ccache and sccache: `scripts/bench team`.
//!
//! One user fills all of a tool's stores in one build. Another then builds with a new home, cache and checkout.

#![allow(dead_code, reason = "the tests use the rest of their modules")]

#[path = "../setup/failure.rs"]
mod failure;
mod far;
#[path = "../setup/program.rs"]
mod program;
#[path = "../setup/quartiles.rs"]
mod quartiles;
#[path = "../../tests/it/sandbox.rs"]
mod sandbox;
#[path = "../../tests/it/farm/servers.rs"]
mod servers;
#[path = "../../tests/it/toolchain.rs"]
mod toolchain;

use failure::Result;
use quartiles::quartiles;
use sandbox::Sandbox;
use servers::{Process, free_port};

const ROUNDS: usize = 3;

/// The command, the extension and the number of each kind of source. Every tool caches the first three.
const SOURCES: [(&str, &str, usize); 6] = [
    ("gcc", "c", 12),
    ("g++", "cpp", 10),
    ("clang++", "cc", 8),
    ("gfortran", "f90", 6),
    ("$(NVCC)", "cu", 2),
    ("clang++ $(BARE_GPU)", "cxx", 2),
];
const FILES: usize = 40;
const COMMON_FILES: usize = 30;

fn source(extension: &str, name: &str) -> String {
    match extension {
        "c" => format!(
            "#include <math.h>\n#include <stdio.h>\nint {name}(double x) {{ return printf(\"%g\", sin(x)); }}\n"
        ),
        "f90" => format!(
            "module {name}\ncontains\nsubroutine s(a)\nreal :: a(:, :)\na = matmul(a, sin(a))\nend subroutine\nend module\n"
        ),
        "cu" => format!("__global__ void {name}(float *a) {{ a[threadIdx.x] *= 2; }}\n"),
        _ => format!(
            "#include <vector>\nvoid {name}(std::vector<int> &v, int x) {{\n#pragma omp target map(x)\nx++;\nv.push_back(x);\n}}\n"
        ),
    }
}

fn write_project(sandbox: &Sandbox) {
    let mut makefile = String::new();
    for (kind, (compiler, extension, count)) in SOURCES.into_iter().enumerate() {
        for name in (0..count).map(|number| format!("{extension}_{number}")) {
            sandbox.write(
                &format!("project/{name}.{extension}"),
                source(extension, &name),
            );
            let targets = if kind < 3 { "all common" } else { "all" };
            makefile += &format!(
                "{targets}: {name}.o\n{name}.o:; $L {compiler} -O2 -c {name}.{extension} -o $@\n"
            );
        }
    }
    sandbox.write("project/Makefile", makefile);
}

struct Build {
    seconds: f64,
    cpu_seconds: f64,
    /// The same for a repeat from the local cache.
    repeat_cpu_seconds: f64,
}

/// sccache has no base folder, so each of its checkouts is at one path.
fn build(sandbox: &Sandbox, user: u32, tool: &str, variables: &str, make: &str) -> Result<Build> {
    let is_ours = tool == "kfarm";
    let (before, after) = match tool {
        "sccache" => (
            "sccache --start-server >/dev/null",
            "sccache --stop-server >/dev/null",
        ),
        "kfarm" if user != 0 => ("", "kfarm stats --json | grep -q '\"file_misses\": 0'"),
        _ => ("", ""),
    };
    let repeat = if is_ours {
        format!("rm *.o; time make -s {make}")
    } else {
        String::new()
    };
    sandbox.write(
        "script.sh",
        format!("TIMEFORMAT='took %R %U %S'\n{before}\ntime make -s {make}\n{repeat}\n{after}"),
    );
    let checkout = if tool == "sccache" {
        "$SANDBOX/checkout"
    } else {
        "$HOME/checkout"
    };
    let ran = sandbox.try_run(&format!(
        r#"export HOME=$PWD/home{user}; rm -rf $HOME {checkout}; mkdir $HOME; cp -r project {checkout}; chown -R {user} $HOME {checkout}
        touch -d yesterday {checkout}/*; sleep 1; cd {checkout}; unset KFARM_DIR; umask 0; ulimit -v unlimited -d 6291456
        export PATH=$SANDBOX/bin:$PATH TMPDIR=$HOME L={tool} NVCC={nvcc:?} KFARM_BASE_DIR=$PWD CCACHE_BASEDIR=$PWD
        export SCCACHE_SERVER_PORT={port} {variables}
        setpriv --reuid {user} --regid {user} --clear-groups bash -e $SANDBOX/script.sh"#,
        nvcc = toolchain::from_conda("nvcc", "cuda-nvcc-impl"),
        port = free_port(),
    ));
    let lines = ran
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("took "));
    let mut times =
        Vec::from_iter(lines.flat_map(|line| line.split(' ').flat_map(str::parse::<f64>)));
    if ran.status != 0 || times.is_empty() {
        return Err(format!("{tool} with {variables}: {ran:?}").into());
    }
    times.resize(6, 0.0);
    Ok(Build {
        seconds: times[0],
        cpu_seconds: times[1] + times[2],
        repeat_cpu_seconds: times[4] + times[5],
    })
}

/// The variables of kfarm, ccache and sccache for a store at a port. A tool that lacks such a store has none.
fn variables(store: &str, port: u16) -> [String; 3] {
    let host = format!("127.0.0.1:{port}");
    let aws =
        format!("AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY=secret AWS_ENDPOINT=http://{host}");
    match store {
        "folder" => [
            "KFARM_REMOTE=$SANDBOX/stores/k",
            "CCACHE_REMOTE_STORAGE=file:$SANDBOX/stores/c",
            "SCCACHE_DIR=$SANDBOX/stores/s",
        ]
        .map(Into::into),
        "nginx" => [
            format!("KFARM_REMOTE=http://ci:s3cr%2Fet@{host}/k"),
            format!("CCACHE_REMOTE_STORAGE=http://ci:s3cr%2Fet@{host}/c"),
            String::new(),
        ],
        "Redis" => [
            "KFARM_REMOTE",
            "CCACHE_REMOTE_STORAGE",
            "SCCACHE_REDIS_ENDPOINT",
        ]
        .map(|name| format!("{name}=redis://{host}")),
        "SeaweedFS" => [
            format!("{aws} KFARM_REMOTE=s3://farm/k"),
            String::new(),
            format!(
                "{aws} SCCACHE_BUCKET=farm SCCACHE_REGION=us-east-1 SCCACHE_ENDPOINT=http://{host}"
            ),
        ],
        _ => [
            format!("KFARM_URL=http://{host} KFARM_TOKEN=for-ci KFARM_STRICT=0"),
            String::new(),
            String::new(),
        ],
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quartiles(values.into_iter())[1]
}

fn main() -> Result {
    let sandbox = Sandbox::new();
    write_project(&sandbox);
    sandbox.run(&format!(
        "chmod 755 .; mkdir -m 777 stores; install -D {:?} bin/kfarm",
        program::program()
    ));
    let [web, redis, farm] = [(); 3].map(|()| free_port());
    let (_bucket, aws) = servers::s3(&sandbox);
    let bucket = aws[0].1.rsplit(':').next().unwrap_or_default().parse()?;
    sandbox.write("tokens", "publisher ci for-ci\nagent none for-none\n");
    let _servers = [
        servers::nginx(&sandbox, web, free_port()),
        servers::redis(&sandbox, redis),
        Process::start(
            &sandbox,
            &format!("exec bin/kfarm coordinator --listen 127.0.0.1:{farm} --tokens tokens"),
        ),
    ];
    let stores = [
        ("folder", 0),
        ("nginx", web),
        ("Redis", redis),
        ("SeaweedFS", bucket),
        ("farm", farm),
    ];
    let tools = ["kfarm", "ccache", "sccache"];

    let each = |tool: usize| stores.map(|(store, port)| variables(store, port)[tool].clone());
    let list = |tool, name: &str| {
        let lists = each(tool);
        let named = lists
            .iter()
            .flat_map(|list| list.split(' '))
            .filter_map(|pair| pair.strip_prefix(name));
        format!(
            "{} {name}'{}'",
            lists.join(" "),
            Vec::from_iter(named).join([",", " "][tool])
        )
        .replace("'$SANDBOX", "$SANDBOX'")
        .replace("'file:$SANDBOX", "file:$SANDBOX'")
    };
    build(&sandbox, 0, "kfarm", &list(0, "KFARM_REMOTE="), "-j2 all")?;
    build(
        &sandbox,
        0,
        "ccache",
        &list(1, "CCACHE_REMOTE_STORAGE="),
        "-j2 all",
    )?;
    for store in each(2).iter().filter(|store| !store.is_empty()) {
        build(&sandbox, 0, "sccache", store, "-j2 all")?;
    }

    sandbox.run("chown -R 5001 stores");
    println!(
        "| store | kfarm, ccache and sccache: all {FILES} files | the {COMMON_FILES} that each caches | kfarm's CPU ÷ its local repeat's | round trips a file |"
    );
    println!("|---|---|---|---|---|");
    for (store, port) in stores {
        let settings = variables(store, port);
        let mut cells = Vec::new();
        let mut cpu_ratios = Vec::new();
        for target in ["all", "common"] {
            let mut seconds = [const { Vec::new() }; 3];
            for tool in (0..3 * ROUNDS)
                .map(|turn| turn % 3)
                .filter(|&tool| !settings[tool].is_empty())
            {
                let done = build(
                    &sandbox,
                    5001,
                    tools[tool],
                    &settings[tool],
                    &format!("-j2 {target}"),
                )?;
                seconds[tool].push(done.seconds);
                cpu_ratios.extend(
                    (tool == 0 && target == "all")
                        .then(|| done.cpu_seconds / done.repeat_cpu_seconds),
                );
            }
            let shown = seconds.map(|all| {
                if all.is_empty() {
                    "–".to_owned()
                } else {
                    format!("{:.2} s", median(all))
                }
            });
            cells.push(shown.join(", "));
        }
        let mut trips = "–".to_owned();
        if port != 0 {
            let time = |port| {
                build(&sandbox, 5001, "kfarm", &variables(store, port)[0], "all")
                    .map(|done| done.seconds)
            };
            let waited = time(far::relay_to(port)?)? - time(port)?;
            trips = format!(
                "{:.1}",
                waited / far::ROUND_TRIP.as_secs_f64() / FILES as f64
            );
        }
        println!(
            "| {store} | {} | {:.1} | {trips} |",
            cells.join(" | "),
            median(cpu_ratios)
        );
    }
    Ok(())
}
