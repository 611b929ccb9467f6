//! GitHub Actions' cache, against a stand-in that is written from the source of OpenDAL's client and from GitHub's
//! rules for matching keys. Nothing here has met the real service.

use super::machines::{ONE_FILE, check_sharing, mixed_project};
use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use bytes::Bytes;
use ghac::v1::*;
use prost::Message;
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Entry {
    key: String,
    contents: Bytes,
    is_final: bool,
}

type Entries = State<Arc<Mutex<Vec<Entry>>>>;

async fn call(
    entries: Entries,
    Path(method): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Vec<u8>, StatusCode> {
    if headers["authorization"] != "Bearer runner-token" {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let mut entries = entries.lock().unwrap();
    let url = |number: usize| {
        format!(
            "http://{}/blobs/{number}?sig=signed",
            headers["host"].to_str().unwrap()
        )
    };
    Ok(match &*method {
        "CreateCacheEntry" => {
            let key = CreateCacheEntryRequest::decode(body).unwrap().key;
            if entries.iter().any(|entry| entry.key == key) {
                return Err(StatusCode::CONFLICT);
            }
            entries.push(Entry {
                key,
                ..Entry::default()
            });
            CreateCacheEntryResponse {
                ok: true,
                signed_upload_url: url(entries.len() - 1),
            }
            .encode_to_vec()
        }
        "FinalizeCacheEntryUpload" => {
            let key = FinalizeCacheEntryUploadRequest::decode(body).unwrap().key;
            entries
                .iter_mut()
                .find(|entry| entry.key == key)
                .unwrap()
                .is_final = true;
            FinalizeCacheEntryUploadResponse {
                ok: true,
                entry_id: 1,
            }
            .encode_to_vec()
        }
        _ => {
            let key = GetCacheEntryDownloadUrlRequest::decode(body).unwrap().key;
            let newest = entries
                .iter()
                .rposition(|entry| entry.is_final && entry.key.starts_with(&key));
            let signed_download_url = newest.map(url).unwrap_or_default();
            GetCacheEntryDownloadUrlResponse {
                ok: newest.is_some(),
                signed_download_url,
                matched_key: key,
            }
            .encode_to_vec()
        }
    })
}

async fn download(entries: Entries, Path(number): Path<usize>) -> Bytes {
    entries.lock().unwrap()[number].contents.clone()
}

async fn upload(entries: Entries, Path(number): Path<usize>, body: Bytes) -> StatusCode {
    entries.lock().unwrap()[number].contents = body;
    StatusCode::CREATED
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_gets_a_second_result_although_no_entry_can_be_replaced() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let variables = format!(
        "KFARM_REMOTE=gha:// ACTIONS_CACHE_SERVICE_V2=true ACTIONS_RUNTIME_TOKEN=runner-token ACTIONS_RESULTS_URL=http://{}/",
        listener.local_addr().unwrap()
    );
    let routes = Router::new()
        .route(
            "/twirp/github.actions.results.api.v1.CacheService/{method}",
            post(call),
        )
        .route("/blobs/{number}", get(download).put(upload));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::default())).into_future());
    let build = format!(
        r#"echo '#include "a.h"' >> plain.c; for n in 1 2; do echo "int a$n;" > a.h; rm -f c.o; {ONE_FILE}; done"#
    );
    check_sharing(&mixed_project(), &variables, &variables, &build, 2);
}
