//! The routes. The page holds no data, and everything under `/api` needs the token in a header. A
//! cookie would go to every other user's server on the same login node.

use crate::page::page;
use crate::view::Viewer;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::future::BoxFuture;
use kfarm_telemetry::History;
use kfarm_telemetry::OrLog;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::net::TcpListener;

pub enum NoStatus {
    /// The farm has turned the dashboard's token or its version away.
    Refused(String),
    Unanswered(String),
}

/// Gives what `kfarm status --json` prints, or why it cannot.
pub type FarmSource = Box<dyn Fn() -> BoxFuture<'static, Result<Value, NoStatus>> + Send + Sync>;

type Guard = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub struct Dashboard {
    viewer: Mutex<Viewer>,
    farm: Option<FarmSource>,
    admits: Guard,
}

type Shared = State<Arc<Dashboard>>;

fn refusal(status: StatusCode, cause: &str) -> Response {
    (status, Json(json!({ "error": cause }))).into_response()
}

async fn guard(State(dashboard): Shared, request: Request, next: Next) -> Response {
    let is_admitted = request
        .headers()
        .get(header::AUTHORIZATION)
        .is_some_and(|value| (dashboard.admits)(value.as_bytes()));
    let mut response = if is_admitted || request.uri().path() == "/" {
        next.run(request).await
    } else {
        refusal(StatusCode::UNAUTHORIZED, "the token is missing or unknown")
    };
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn view(
    dashboard: Arc<Dashboard>,
    look: impl FnOnce(&mut Viewer) -> Option<Value> + Send + 'static,
) -> Response {
    let reading = tokio::task::spawn_blocking(move || {
        let mut viewer = dashboard.viewer.lock();
        look(&mut viewer).map(|found| Json(found).into_response())
    });
    let found = reading.await.or_log("cannot read the history").flatten();
    found.unwrap_or_else(|| refusal(StatusCode::NOT_FOUND, "the history has no such build"))
}

async fn builds(State(dashboard): Shared) -> Response {
    view(dashboard, |viewer| Some(json!(viewer.summaries()))).await
}

async fn build(State(dashboard): Shared, Path(id): Path<String>) -> Response {
    view(dashboard, move |viewer| {
        let build = viewer.find(&id)?;
        Some(viewer.page_of(&build))
    })
    .await
}

async fn comparison(
    State(dashboard): Shared,
    Path((id, other)): Path<(String, String)>,
) -> Response {
    view(dashboard, move |viewer| {
        let build = viewer.find(&id)?;
        Some(viewer.page_with_comparison(&build, &other))
    })
    .await
}

async fn farm(State(dashboard): Shared) -> Response {
    let Some(source) = &dashboard.farm else {
        return Json(Value::Null).into_response();
    };
    match source().await {
        Ok(status) => Json(status).into_response(),
        Err(NoStatus::Refused(cause)) => refusal(StatusCode::FORBIDDEN, &cause),
        Err(NoStatus::Unanswered(cause)) => refusal(StatusCode::BAD_GATEWAY, &cause),
    }
}

impl Dashboard {
    /// `admits` judges the value of an `authorization` header.
    pub fn new(
        history: History,
        farm: Option<FarmSource>,
        admits: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            viewer: Viewer::new(history).into(),
            farm,
            admits: Box::new(admits),
        }
    }

    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let shared = Arc::new(self);
        let routes = Router::new()
            .route("/", get(async || Html(page(None))))
            .route("/api/builds", get(builds))
            .route("/api/builds/{id}", get(build))
            .route("/api/builds/{id}/against/{other}", get(comparison))
            .route("/api/farm", get(farm));
        axum::serve(
            listener,
            routes
                .layer(middleware::from_fn_with_state(shared.clone(), guard))
                .with_state(shared),
        )
        .await
    }
}
