//! The gRPC service `kfarm.v1.Farm`, which launchers call.

use super::api::Api;
use super::blobs::{admit, store_failed};
use super::tokens::{Role, require};
use crate::Caller;
use kfarm_proto::action::Kind;
use kfarm_proto::farm_server::Farm;
use kfarm_proto::{
    Action, Digest, ExecuteRequest, ExecuteResponse, Failure, FailureKind, FarmStatus, FoundEntry,
    KnownFrontends, ModuleRequest, ModuleResponse, NewEntry, Recorded, Span, StatusRequest,
    TraceRecord,
};
use kfarm_telemetry::{Context, Process};
use kfarm_transport::{BATCH_PRIORITY, PRIORITY_HEADER, TRACE_HEADER};
use tonic::{Request, Response, Status};

fn caller<T>(request: &Request<T>, impatient: bool, file: &str) -> Result<Caller, Status> {
    let is_batch = request
        .metadata()
        .get(PRIORITY_HEADER)
        .is_some_and(|priority| priority == BATCH_PRIORITY);
    Ok(Caller {
        name: require(request, Role::Client)?,
        impatient,
        is_batch,
        file: file.to_owned(),
    })
}

/// Records the call if its client asks for that, and logs a failure.
async fn traced<R, T>(
    request: &Request<R>,
    name: &str,
    call: impl Future<Output = Result<T, Failure>>,
) -> (Result<T, Failure>, Vec<Span>) {
    let parent = request
        .metadata()
        .get(TRACE_HEADER)
        .and_then(|header| Context::parse(header.to_str().ok()?));
    let process = parent.as_ref().map(|_| Process {
        service: "kfarm-coordinator",
        name: String::new(),
    });
    let (ended, spans) = kfarm_telemetry::record(process, parent, name, call).await;
    let trace_id = spans.first().map(|root| &*root.trace);
    let seconds = spans.first().map(Span::seconds);
    match &ended {
        // Every launcher asks, and many farms share no files.
        Err(failure) if failure.kind() == FailureKind::NoAgent => {
            tracing::debug!(trace_id, call = name, "no agent fits: {}", failure.message);
        }
        Err(failure) => {
            tracing::info!(trace_id, call = name, seconds, cause = ?failure.message, "a call failed")
        }
        Ok(_) if trace_id.is_some() => {
            tracing::info!(trace_id, call = name, seconds, "a call ended")
        }
        Ok(_) => {}
    }
    (ended, spans)
}

#[tonic::async_trait]
impl Farm for Api {
    async fn execute(
        &self,
        mut request: Request<ExecuteRequest>,
    ) -> Result<Response<ExecuteResponse>, Status> {
        let caller = caller(
            &request,
            request.get_ref().impatient,
            &request.get_ref().file,
        )?;
        let tasks = std::mem::take(&mut request.get_mut().tasks);
        let call = self.service.coordinator.execute(tasks, &caller);
        let (ended, spans) = traced(&request, "execute", call).await;
        Ok(Response::new(ExecuteResponse {
            failure: ended.as_ref().err().cloned(),
            outcomes: ended.unwrap_or_default(),
            spans,
        }))
    }

    async fn compile_module(
        &self,
        request: Request<ModuleRequest>,
    ) -> Result<Response<ModuleResponse>, Status> {
        let caller = caller(
            &request,
            request.get_ref().impatient,
            &request.get_ref().file,
        )?;
        let call = self
            .service
            .coordinator
            .compile_module(request.get_ref(), &caller);
        let (ended, spans) = traced(&request, "compile module", call).await;
        Ok(Response::new(ModuleResponse {
            failure: ended.as_ref().err().cloned(),
            result: ended.ok(),
            spans,
        }))
    }

    async fn record_trace(
        &self,
        request: Request<TraceRecord>,
    ) -> Result<Response<Recorded>, Status> {
        require(&request, Role::Client)?;
        if !kfarm_telemetry::is_id(&request.get_ref().build) {
            return Err(Status::invalid_argument(
                "a build's id is not 16 hex digits",
            ));
        }
        self.service.traces.take(request.into_inner()).await;
        Ok(Response::new(Recorded {}))
    }

    async fn find_frontends(
        &self,
        request: Request<Action>,
    ) -> Result<Response<KnownFrontends>, Status> {
        require(&request, Role::Client)?;
        let key = request
            .get_ref()
            .manifest_key()
            .ok_or_else(|| Status::invalid_argument("not an action that reads files"))?;
        let of_parts =
            Some(request.get_ref()).filter(|action| matches!(action.kind, Some(Kind::Parts(_))));
        let mismatch = of_parts.and_then(|action| self.service.coordinator.mismatch_for(action));
        Ok(Response::new(KnownFrontends {
            results: self.service.cache.manifest(&key).await,
            mismatch: mismatch.unwrap_or_default().message,
            has_no_agent: self.service.coordinator.has_no_agent(),
            takes_files: self.service.coordinator.takes_files_for(request.get_ref()),
        }))
    }

    async fn read_entry(&self, request: Request<Digest>) -> Result<Response<FoundEntry>, Status> {
        require(&request, Role::Client)?;
        admit(request.get_ref(), u64::MAX)?;
        let contents = self.service.cache.read_shared(request.get_ref()).await;
        Ok(Response::new(FoundEntry {
            contents: contents.map_err(store_failed)?,
            may_publish: require(&request, Role::Publisher).is_ok(),
        }))
    }

    async fn write_entry(&self, request: Request<NewEntry>) -> Result<Response<Recorded>, Status> {
        require(&request, Role::Publisher)?;
        let NewEntry { key, contents } = request.into_inner();
        let key = key.unwrap_or_default();
        admit(&key, u64::MAX)?;
        let written = self.service.cache.write_shared(&key, contents).await;
        written
            .map(|()| Response::new(Recorded {}))
            .map_err(store_failed)
    }

    async fn get_status(
        &self,
        request: Request<StatusRequest>,
    ) -> Result<Response<FarmStatus>, Status> {
        let status = self.service.coordinator.status().await;
        let mut status = status.map_err(|failure| Status::unavailable(failure.message))?;
        // The names of files and kernels are only for those who know the trace.
        let trace = request.into_inner().trace;
        for agent in &mut status.agents {
            agent.work.retain(|job| job.trace == trace);
        }
        status
            .agents
            .retain(|agent| trace.is_empty() || !agent.work.is_empty());
        Ok(Response::new(status))
    }
}
