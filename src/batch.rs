//! `kfarm submit` and `kfarm batch`

use crate::hosting::until_signal;
use crate::output::Form;
use crate::output::Outcome;
use crate::output::print;
use kfarm_batch::{Batch, Request, Summary};
use kfarm_launcher::batch_task;
use kfarm_process::Invocation;
use kfarm_settings::{Layers, Purpose, Settings};
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Reporting {
    #[command(flatten)]
    form: Form,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Running {
    /// Print the batch's id and return. The batch outlives the shell
    #[arg(long, conflicts_with = "junit")]
    detach: bool,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(clap::Args)]
pub struct SubmitArguments {
    #[arg(value_name = "BUILD_DIR|compile_commands.json")]
    database: PathBuf,
    /// Compile each GPU file for each of these instead, as in sm_80,sm_90
    #[arg(long, value_delimiter = ',', value_parser = architecture, value_name = "LIST")]
    arch: Vec<String>,
    /// Write the objects too, and not only fill the cache
    #[arg(long)]
    write_outputs: bool,
    /// How many files to have in hand at once [default: enough for the farm's slots]
    #[arg(short, long, value_parser = clap::value_parser!(u16).range(1..=4096), value_name = "COUNT")]
    jobs: Option<u16>,
    #[command(flatten)]
    running: Running,
}

#[derive(clap::Args)]
pub struct Id {
    /// A batch's id, the start of one, or `last`
    id: String,
}

#[derive(clap::Args)]
pub struct Reported {
    #[command(flatten)]
    id: Id,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the batches, the oldest first
    List(Form),
    /// Show how a batch stands, with its failures
    Status(Reported),
    /// Follow a batch to its end, and exit as `kfarm submit` would
    Wait(Reported),
    /// Show what became of each file, with its diagnostics
    Logs {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        form: Form,
    },
    /// Stop a batch. What it has compiled stays in the cache
    Cancel(Reported),
    /// Run the files of a batch that failed or were not reached
    Retry {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        running: Running,
    },
    /// The process behind --detach
    #[command(hide = true)]
    Resume(Id),
    /// The launcher of one file
    #[command(hide = true)]
    Step {
        #[arg(long)]
        write_outputs: bool,
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
}

fn architecture(name: &str) -> Result<String, &'static str> {
    Some(name.trim())
        .filter(|name| kfarm_batch::is_architecture(name))
        .map(str::to_owned)
        .ok_or("not a GPU such as sm_80 or gfx90a")
}

/// Prints the items as they come, since a batch may have very many.
fn print_list<T: serde::Serialize>(items: impl Iterator<Item = T>) {
    let mut out = BufWriter::new(std::io::stdout());
    let mut serializer = serde_json::Serializer::pretty(&mut out);
    serde::Serializer::collect_seq(&mut serializer, items).or_log("cannot print");
    writeln!(out).or_log("cannot print");
}

fn list(settings: &Settings, json: bool) -> Outcome {
    let batches = Batch::all(settings)?;
    let summaries = batches
        .iter()
        .map(|batch| Summary::of(batch).without_failures());
    if json {
        print_list(summaries);
    } else if batches.is_empty() {
        print("there is no batch yet: `kfarm submit BUILD_DIR` starts one\n");
    } else {
        print(format_args!("{}\n", Summary::HEADING));
        for summary in summaries {
            print(summary.row() + "\n");
        }
    }
    Ok(())
}

impl Id {
    fn find(&self, settings: &Settings) -> Outcome<Batch> {
        Ok(Batch::find(settings, &self.id)?)
    }
}

impl Reporting {
    /// Returns the status that tells how the batch went.
    fn report(&self, batch: &Batch) -> Outcome<u8> {
        let summary = Summary::of(batch);
        self.form.show(&summary);
        if let Some(path) = &self.junit {
            kfarm_batch::write_junit(batch, path)?;
        }
        Ok(summary.exit_status())
    }
}

impl Running {
    fn run(&self, batch: &Batch, settings: &Settings) -> Outcome<u8> {
        if self.detach {
            kfarm_batch::detach(batch, settings)?;
            if self.reporting.form.json {
                return self.reporting.report(batch).map(|_| 0);
            }
            print(format_args!("{}\n", batch.id));
            return Ok(0);
        }
        let work = kfarm_batch::run(batch, settings, false)?;
        eprintln!(
            "kfarm: batch {}, with {} compiles",
            batch.id, batch.request.tasks
        );
        until_signal(async { Ok(tokio::join!(work, kfarm_batch::follow(batch)).0?) })?;
        self.reporting.report(batch)
    }
}

impl SubmitArguments {
    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        let request = Request {
            database: self.database,
            architectures: self.arch,
            write_outputs: self.write_outputs,
            jobs: self.jobs.map(Into::into),
            ..Request::default()
        };
        self.running
            .run(&Batch::create(settings, request)?, settings)
    }
}

/// Meson and Bear list kfarm itself, where it is part of the compiler's name.
fn run_step(
    mut settings: Settings,
    writes_outputs: bool,
    mut command: Vec<OsString>,
) -> Outcome<u8> {
    if Path::new(&command[0]).ends_with("kfarm") {
        command.remove(0);
        settings = Settings::load(Layers::of_flags(&mut command)?)?;
    }
    settings.purpose = Purpose::Batch { writes_outputs };
    let (program, args) = command
        .split_first()
        .ok_or("the command names no compiler")?;
    let (status, report) = batch_task::run(
        &settings,
        Invocation {
            program: program.into(),
            args: args.to_vec(),
        },
    );
    print(format_args!("\n{}", serde_json::to_string(&report)?));
    Ok(status)
}

impl Command {
    pub fn run(self, settings: Settings) -> Outcome<u8> {
        match self {
            Self::List(form) => list(&settings, form.json)?,
            Self::Status(Reported { id, reporting }) => {
                reporting.report(&id.find(&settings)?)?;
            }
            Self::Wait(Reported { id, reporting }) => {
                let batch = id.find(&settings)?;
                until_signal(async {
                    kfarm_batch::follow(&batch).await;
                    Ok(())
                })?;
                return reporting.report(&batch);
            }
            Self::Logs { id, form } if form.json => print_list(id.find(&settings)?.outcomes()),
            Self::Logs { id, .. } => id.find(&settings)?.outcomes().for_each(print),
            Self::Cancel(Reported { id, reporting }) => {
                let batch = id.find(&settings)?;
                until_signal(async { Ok(batch.cancel().await?) })?;
                reporting.report(&batch)?;
            }
            Self::Retry { id, running } => return running.run(&id.find(&settings)?, &settings),
            Self::Resume(id) => {
                rustix::process::setsid()?;
                let batch = id.find(&settings)?;
                until_signal(async { Ok(kfarm_batch::run(&batch, &settings, true)?.await?) })?;
            }
            Self::Step {
                write_outputs,
                command,
            } => return run_step(settings, write_outputs, command),
        }
        Ok(0)
    }
}
