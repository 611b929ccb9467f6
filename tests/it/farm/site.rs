//! A sandbox with a source file, its embedded build, and the commands to run a farm on it.

use super::servers::{Process, free_port};
use crate::sandbox::{Sandbox, wait_until};
use kfarm_transport::{Address, Connection, Security, Token};
use serde_json::Value;

pub const CLIENT_TOKEN: &str = "client-secret-4711";
pub const AGENT_TOKEN: &str = "agent-secret-4712";
pub const COMPILE: &str = "kfarm clang $GPU -O2 -c two-kernels.c";

/// Each ptxas notes who runs it. On an agent whose name starts with `slow`, it then waits until
/// `open` exists.
const GATE: &str = r#"echo "${AGENT:-client} $$" >> $SANDBOX/runs
case $AGENT in slow*) echo $$ > $SANDBOX/held; until [ -e $SANDBOX/open ]; do sleep 0.02; done;; esac
[ ! -e $SANDBOX/more ] || . $SANDBOX/more"#;

pub struct Site {
    pub sandbox: Sandbox,
    pub port: u16,
    /// The embedded build's object.
    pub expected: Vec<u8>,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    pub fn new() -> Self {
        let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
        sandbox.share_tool_digests("agents/agent");
        sandbox.run(&format!("mkdir -p cuda/bin; ln ptxas cuda/bin; {COMPILE} -o expected.o; kfarm stats --reset; rm -r cache/v1/{{blobs,results}}"));
        sandbox.write("before-ptxas", GATE);
        sandbox.write("runs", "");
        Self {
            expected: sandbox.read("expected.o"),
            sandbox,
            port: free_port(),
        }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The start of a script that uses the farm. The name of the user must stay text wherever it
    /// goes. Without the source manifest, so that a repeat build reaches the farm too.
    /// It sends no files, so that a farm without a share gets only backends.
    pub fn as_client(&self) -> String {
        format!(
            "export KFARM_URL={} KFARM_TOKEN={CLIENT_TOKEN} KFARM_MANIFEST=0 KFARM_SEND_FILES=0 USER='a b:*ü'\n",
            self.url()
        )
    }

    /// `before` is put in front of the command.
    pub fn coordinator_at(&self, port: u16, before: &str, flags: &str) -> Process {
        let tokens = format!(
            "export KFARM_TOKEN={CLIENT_TOKEN} KFARM_AGENT_TOKEN={AGENT_TOKEN} KFARM_DIR=coordinator"
        );
        let mut coordinator = Process::start(
            self,
            &format!("{tokens}; exec {before} kfarm coordinator --listen 127.0.0.1:{port} {flags}"),
        );
        coordinator.wait_for("listening on");
        coordinator
    }

    pub fn coordinator(&self, flags: &str) -> Process {
        self.coordinator_at(self.port, "", flags)
    }

    pub fn agent_with(&self, name: &str, before: &str, flags: &str) -> Process {
        let variables = format!(
            "export AGENT={name} KFARM_AGENT_TOKEN={AGENT_TOKEN} KFARM_DIR=agents KFARM_URL={}",
            self.url()
        );
        let mut agent = Process::start(
            self,
            &format!(
                "{variables}; exec {before} kfarm agent --name {name} --compiler gcc --clang clang {flags}"
            ),
        );
        agent.wait_for("attached to");
        agent
    }

    /// An agent with one slot and the sandbox's ptxas.
    pub fn agent(&self, name: &str) -> Process {
        self.agent_with(name, "", "--cuda cuda --slots 1")
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run(&(self.as_client() + "kfarm status --json"))).unwrap()
    }

    pub fn wait_for_queue(&self, jobs: u64) {
        let depth =
            |queue: &Value| queue["queued"].as_u64().unwrap() + queue["running"].as_u64().unwrap();
        wait_until("the queue's depth", || {
            depth(&self.status()["queue"]) == jobs
        });
    }

    pub fn start_build(&self, before: &str) -> Process {
        Process::start(
            self,
            &format!(
                "{}rm -f two-kernels.o; {before} exec {COMPILE}",
                self.as_client()
            ),
        )
    }

    /// Starts a build, and waits until a slow agent is in the middle of one of its jobs.
    pub fn start_held_build(&self, before: &str) -> Process {
        let build = self.start_build(before);
        self.wait_for("held");
        build
    }

    /// Returns what the launcher printed.
    #[track_caller]
    pub fn finish(&self, mut build: Process) -> String {
        build.succeeds();
        assert!(
            self.read("two-kernels.o") == self.expected,
            "the object differs from the embedded build's"
        );
        build.log()
    }

    /// A strict build, which therefore ends on the farm.
    #[track_caller]
    pub fn build(&self) {
        assert_eq!(self.finish(self.start_build("")), "");
    }

    pub fn open_gate(&self) {
        self.write("open", "");
    }

    /// How often ptxas has run on the agent, or on the `client`.
    pub fn runs(&self, name: &str) -> usize {
        self.text("runs")
            .lines()
            .filter(|line| line.split(' ').next() == Some(name))
            .count()
    }

    pub async fn connect(&self, token: &str) -> Result<Connection, kfarm_transport::Fault> {
        let addresses = Address::parse_list(&self.url(), &Security::default()).unwrap();
        Connection::open(
            &addresses,
            &Token::new(token, "test").unwrap(),
            "test",
            std::time::Duration::from_secs(60),
        )
        .await
    }
}
