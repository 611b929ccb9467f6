//! The gRPC service `kfarm.v1.Agents`, through which agents attach and get jobs.

use super::api::Api;
use super::tokens::{Role, require};
use futures::stream::BoxStream;
use kfarm_proto::agent_message::Message;
use kfarm_proto::agents_server::Agents;
use kfarm_proto::{AgentMessage, Assignment, Offer};
use kfarm_telemetry::OrLog;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

const MAX_SLOTS: u32 = 4096;
const MAX_TOOLS: usize = 192;
const MAX_COMPILERS: usize = 64;

fn is_sound(offer: &Offer) -> bool {
    (1..=MAX_SLOTS).contains(&offer.slots)
        && (offer.tools_of(&kfarm_target::Role::CLANG).next().is_some()
            || !offer.compilers.is_empty())
        && offer.compilers.len() <= MAX_COMPILERS
        && offer.tools.len() <= MAX_TOOLS
}

#[tonic::async_trait]
impl Agents for Api {
    type AttachStream = BoxStream<'static, Result<Assignment, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        require(&request, Role::Agent)?;
        let mut inbox = request.into_inner();
        let hello = match inbox.message().await?.and_then(|first| first.message) {
            Some(Message::Hello(hello)) if hello.offer.as_ref().is_some_and(is_sound) => hello,
            _ => {
                let rule = format!(
                    "the first message must offer 1 to {MAX_SLOTS} slots, a compiler, and at most {MAX_TOOLS} tools and {MAX_COMPILERS} compilers"
                );
                return Err(Status::invalid_argument(rule));
            }
        };
        let (outbox, assignments) = tokio::sync::mpsc::unbounded_channel();
        let service = self.service.clone();
        // The session outlives the call, to release the agent's jobs.
        tokio::spawn(async move {
            service
                .coordinator
                .attend(
                    hello,
                    inbox.map_while(|message| message.or_log("an agent's stream broke")),
                    outbox,
                )
                .await
        });
        Ok(Response::new(Box::pin(
            UnboundedReceiverStream::new(assignments).map(Ok),
        )))
    }
}
