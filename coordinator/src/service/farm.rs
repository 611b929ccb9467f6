//! `kfarm.v1.Farm`

use super::Api;
use super::tokens::{Role, require};
use crate::Caller;
use kfarm_proto::farm_server::Farm;
use kfarm_proto::{
    Action, ExecuteRequest, ExecuteResponse, FarmStatus, KnownFrontends, ModuleRequest, ModuleResponse, StatusRequest,
};
use kfarm_transport::{BATCH_PRIORITY, PRIORITY_HEADER};
use tonic::{Request, Response, Status};

fn caller<T>(request: &Request<T>, impatient: bool) -> Result<Caller, Status> {
    let is_batch = request.metadata().get(PRIORITY_HEADER).is_some_and(|priority| priority == BATCH_PRIORITY);
    Ok(Caller { name: require(request, Role::Client)?, impatient, is_batch })
}

#[tonic::async_trait]
impl Farm for Api {
    async fn execute(&self, request: Request<ExecuteRequest>) -> Result<Response<ExecuteResponse>, Status> {
        let caller = caller(&request, request.get_ref().impatient)?;
        Ok(Response::new(match self.0.coordinator.execute(request.into_inner().tasks, &caller).await {
            Ok(outcomes) => ExecuteResponse { outcomes, failure: None },
            Err(failure) => ExecuteResponse { outcomes: Vec::new(), failure: Some(failure) },
        }))
    }

    async fn compile_module(&self, request: Request<ModuleRequest>) -> Result<Response<ModuleResponse>, Status> {
        let caller = caller(&request, request.get_ref().impatient)?;
        Ok(Response::new(match self.0.coordinator.compile_module(request.get_ref(), &caller).await {
            Ok(result) => ModuleResponse { result: Some(result), failure: None },
            Err(failure) => ModuleResponse { result: None, failure: Some(failure) },
        }))
    }

    async fn find_frontends(&self, request: Request<Action>) -> Result<Response<KnownFrontends>, Status> {
        require(&request, Role::Client)?;
        let key = request.get_ref().manifest_key().ok_or_else(|| Status::invalid_argument("not a Frontends action"))?;
        Ok(Response::new(self.0.coordinator.store.known_frontends(&key).await))
    }

    async fn get_status(&self, _request: Request<StatusRequest>) -> Result<Response<FarmStatus>, Status> {
        self.0.coordinator.status().await.map(Response::new).map_err(|failure| Status::unavailable(failure.message))
    }
}
