//! How a store reaches S3, against a stand-in on loopback that shows what it was asked.

use super::servers::Process;
use crate::sandbox::Sandbox;
use kfarm_cache::{S3, StorageBackend};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// The head of the next request, in lower case.
async fn request(listener: &TcpListener) -> (String, TcpStream) {
    let mut stream = BufReader::new(listener.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).await.unwrap() > 0);
    }
    (head.to_lowercase(), stream.into_inner())
}

async fn answer(stream: &mut TcpStream, length: usize, start: &str) {
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\netag: a\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT";
    let text = format!("{head}\r\ncontent-length: {length}\r\n\r\n{start}");
    stream.write_all(text.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn a_pod_gets_its_credentials() {
    let sandbox = Sandbox::new();
    sandbox.write("token", "pod-token");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let _coordinator = Process::start(
        &sandbox,
        &format!(
            "export AWS_ENDPOINT_URL={url}/for-other-services AWS_ENDPOINT_URL_S3={url} KFARM_TOKEN=a KFARM_AGENT_TOKEN=b
            export AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/credentials AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token
            exec kfarm coordinator --listen 127.0.0.1:0 --store s3://farm"
        ),
    );
    let (head, mut stream) = request(&listener).await;
    assert!(
        head.starts_with("get /credentials ") && head.contains("pod-token"),
        "{head}"
    );
    let keys = r#"{"AccessKeyId":"pod-key","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}"#;
    answer(&mut stream, keys.len(), keys).await;
    let (head, _) = request(&listener).await;
    assert!(
        head.starts_with("put /farm/v1/") && head.contains("pod-key"),
        "{head}"
    );
}

#[tokio::test]
async fn a_large_blob_may_take_a_minute() {
    const SIZE: usize = 8 << 20;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let variable = |name: &str| match name {
        "AWS_ENDPOINT_URL" => Some(url.clone()),
        "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY" => Some("key".to_owned()),
        _ => None,
    };
    let store = S3::new("farm", variable).unwrap();
    let server = async {
        let (_, mut blob) = request(&listener).await;
        answer(&mut blob, SIZE, "").await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(60)).await;
        tokio::time::resume();
        blob.write_all(&vec![7; SIZE]).await.unwrap();
        let (_, mut marker) = request(&listener).await;
        answer(&mut marker, 0, "").await;
    };
    let (read, ()) = futures::join!(store.read("blob"), server);
    assert_eq!(read.unwrap().unwrap().len(), SIZE);
}
