//! Agents and clients that speak the real protocol, and compile nothing.

use crate::failure::Result;
use crate::servers::AGENT_TOKEN;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kfarm_cache::Store;
use kfarm_proto::agent_message::Message;
use kfarm_proto::*;
use kfarm_transport::{Address, Connection, Fault, Security, Token};
use std::time::Duration;
use tokio_stream::wrappers::UnboundedReceiverStream;

/// As the real agent's.
const HEARTBEAT: Duration = Duration::from_millis(500);

pub async fn connect(urls: &str, token: &str, user: &str) -> Result<Connection> {
    let addresses = Address::parse_list(urls, &Security::default())?;
    Ok(Connection::open(
        &addresses,
        &Token::new(token, "the token")?,
        user,
        Duration::from_secs(10),
    )
    .await?)
}

fn clang() -> Option<Digest> {
    Some(Digest::of(b"clang"))
}

/// An action that is equal to no other.
pub fn task(module: Option<Digest>) -> Task {
    let backend = HostBackend {
        module,
        // With this choice of warnings, an agent gets the action as it is.
        flags: vec!["-Weverything".to_owned(), fastrand::u128(..).to_string()],
        plain: true,
    };
    Task {
        memory: 0,
        action: Some(Action::new(
            Toolchain::default().with(&kfarm_target::Role::CLANG, clang().unwrap_or_default()),
            action::Kind::HostBackend(backend),
        )),
        weight: 1000,
        afresh: false,
    }
}

pub async fn execute(
    connection: &Connection,
    tasks: Vec<Task>,
) -> std::result::Result<Vec<Digest>, Fault> {
    let response = connection
        .farm()
        .execute(ExecuteRequest {
            tasks,
            ..ExecuteRequest::default()
        })
        .await?
        .into_inner();
    let outputs = response
        .outcomes
        .into_iter()
        .filter_map(|outcome| outcome.result?.output)
        .collect();
    response
        .failure
        .map_or(Ok(outputs), |failure| Err(failure.into()))
}

/// What an agent makes of an input.
pub fn answer(input: &[u8]) -> Bytes {
    input.iter().rev().copied().collect()
}

/// Downloads the input, takes its time, and uploads the answer.
pub async fn answer_job(
    connection: Connection,
    action: Action,
    time: Duration,
) -> Result<ActionResult> {
    let store = Store::local(None);
    connection.pull(&store, action.inputs()).await?;
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
    let output = store
        .put_blob(answer(&store.blob(action.inputs().first()).await?))
        .await?;
    connection.push(&store, vec![output.clone()]).await?;
    Ok(result_with(output))
}

pub fn result_with(output: Digest) -> ActionResult {
    ActionResult {
        output: Some(output),
        ..ActionResult::default()
    }
}

pub fn hello(slots: u32) -> Hello {
    let offer = Offer {
        slots,
        tools: vec![Tool {
            role: "clang".into(),
            digest: clang(),
            version: "simulated".into(),
            ..Tool::default()
        }],
        ..Offer::default()
    };
    Hello {
        offer: Some(offer),
        resumed: Vec::new(),
    }
}

/// One session of an agent, whose `work` gives each job's result.
pub async fn agent<F: Future<Output = Result<ActionResult>>>(
    urls: String,
    slots: u32,
    work: impl Fn(Connection, Action) -> F,
) -> Result {
    let connection = connect(&urls, AGENT_TOKEN, "").await?;
    let (outbox, outgoing) = tokio::sync::mpsc::unbounded_channel();
    let send = |message| {
        outbox
            .send(AgentMessage {
                message: Some(message),
            })
            .map_err(|_| "the session has ended")
    };
    send(Message::Hello(hello(slots)))?;
    let mut incoming = connection
        .agents()
        .attach(UnboundedReceiverStream::new(outgoing))
        .await?
        .into_inner();
    let mut running = FuturesUnordered::new();
    let mut heartbeats = tokio::time::interval(HEARTBEAT);
    loop {
        tokio::select! {
            assignment = incoming.message() => for job in assignment?.ok_or("the session has ended")?.jobs {
                let result = work(connection.clone(), job.action.unwrap_or_default());
                running.push(async move { (job.lease, result.await) });
            },
            Some((lease, result)) = running.next() => {
                send(Message::Report(Report { lease, verdict: Some(Ok(result?).into()) }))?;
            }
            _ = heartbeats.tick() => send(Message::Heartbeat(Heartbeat {}))?,
        }
    }
}

/// Sends one job for each input, and returns their outputs.
pub async fn round_trip(connection: &Connection, inputs: &[Bytes]) -> Result<Vec<Bytes>> {
    let store = Store::local(None);
    let digests =
        futures::future::try_join_all(inputs.iter().map(|input| store.put_blob(input.clone())))
            .await?;
    connection.push(&store, digests.clone()).await?;
    let outputs = execute(
        connection,
        digests
            .into_iter()
            .map(|digest| task(Some(digest)))
            .collect(),
    )
    .await?;
    connection.pull(&store, outputs.clone()).await?;
    Ok(
        futures::future::try_join_all(outputs.iter().map(|output| store.blob(Some(output))))
            .await?,
    )
}

pub fn random_input(length: usize) -> Bytes {
    std::iter::repeat_with(|| fastrand::alphanumeric() as u8)
        .take(length)
        .collect()
}
