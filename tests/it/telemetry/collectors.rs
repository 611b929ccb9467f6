//! Export to otel-tui, which is built on the OpenTelemetry Collector's receiver, and to one that
//! keeps what it gets.

use super::history::PARENT;
use super::stored_spans;
use crate::farm::servers::free_port;
use crate::farm::site::{COMPILE, Site};
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::{from_conda, tool};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A terminal of the sandbox's own.
struct Screen<'a>(&'a Sandbox);

impl Screen<'_> {
    fn tmux(&self, words: &str) -> String {
        self.0
            .try_run(&format!(
                "ulimit -v unlimited; HOME=$SANDBOX {} -S $SANDBOX/tmux {words}",
                tool("tmux").display()
            ))
            .stdout
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        // The receiver outlives its terminal.
        self.0.try_run(&format!(
            "kill -KILL {}",
            self.tmux("list-panes -F '#{pane_pid}'").trim()
        ));
        self.tmux("kill-server");
    }
}

#[test]
fn a_real_receiver_takes_both_protocols() {
    for protocol in ["grpc", "http/protobuf"] {
        let site = Site::new();
        let [grpc, http] = [(); 2].map(|()| free_port());
        let screen = Screen(&site);
        let receiver = from_conda("otel-tui", "otel-tui");
        let flags =
            format!("--host 127.0.0.1 --grpc {grpc} --http {http} --disable-internal-metrics");
        screen.tmux(&format!(
            "new-session -d -x 240 -y 120 env AUTH_TOKEN=word {} {flags}",
            receiver.display()
        ));
        let port = if protocol == "grpc" { grpc } else { http };
        wait_until("the receiver", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        site.run(&format!(
            "export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{port} OTEL_EXPORTER_OTLP_PROTOCOL={protocol} OTEL_SERVICE_NAME=ours
             OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20word OTEL_EXPORTER_OTLP_COMPRESSION=gzip kfarm run -- {COMPILE}"
        ));
        wait_until("the trace", || {
            screen.tmux("capture-pane -p").contains("ours")
        });
        screen.tmux("send-keys Enter");
        let names = [
            "host frontend",
            "split",
            "queue wait",
            "codegen",
            "ptxas",
            "embed",
        ];
        wait_until("its spans", || {
            Some(screen.tmux("capture-pane -p"))
                .is_some_and(|shown| names.iter().all(|name| shown.contains(name)))
        });
    }
}

/// Each span's service, name and attributes' names.
#[derive(Clone, Default)]
struct Kept(Arc<Mutex<Vec<String>>>);

#[tonic::async_trait]
impl TraceService for Kept {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        for resource in request.into_inner().resource_spans {
            let service = resource
                .resource
                .unwrap()
                .attributes
                .into_iter()
                .find(|at| at.key == "service.name")
                .unwrap()
                .value;
            for span in resource
                .scope_spans
                .into_iter()
                .flat_map(|scope| scope.spans)
            {
                let keys: Vec<String> = span.attributes.into_iter().map(|at| at.key).collect();
                self.0.lock().unwrap().push(format!(
                    "{service:?} {}: {} {} links",
                    span.name,
                    keys.join(" "),
                    span.links.len()
                ));
            }
        }
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

#[test]
fn each_span_is_exported_once_by_the_client_or_else_by_the_coordinator() {
    let site = Site::new();
    let kept = Kept::default();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let otel = format!(
        "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_ENDPOINT=http://{}",
        listener.local_addr().unwrap()
    );
    let server =
        tonic::transport::Server::builder().add_service(TraceServiceServer::new(kept.clone()));
    runtime.spawn(
        server.serve_with_incoming(tokio_stream::wrappers::TcpListenerStream::new(listener)),
    );
    let _farm = (
        site.coordinator_at(site.port, &format!("env {otel}"), ""),
        site.agent("node"),
    );
    let run = |variables: &str| {
        site.run(&format!(
            "{}{variables} kfarm run -- {COMPILE}",
            site.as_client()
        ))
    };

    run(&otel);
    let first = stored_spans(&site, 0).len();
    for off in [
        format!("{PARENT}-00"),
        "OTEL_TRACES_SAMPLER=always_off".into(),
    ] {
        run(&format!("{otel} {off}"));
    }
    run(&format!("{otel} OTEL_SDK_DISABLED=true"));
    let expected = first + stored_spans(&site, 0).len();
    wait_until("the coordinator's export", || {
        kept.0.lock().unwrap().len() >= expected
    });
    let all = kept.0.lock().unwrap().clone();
    assert_eq!(all.len(), expected);
    let has = |parts: &[&str]| {
        all.iter()
            .any(|span| parts.iter().all(|part| span.contains(part)))
    };
    assert!(
        has(&[
            "kfarm-agent",
            " piece: ",
            "kfarm.file",
            "kfarm.kernel",
            "kfarm.registers"
        ]) && has(&["kfarm-coordinator", " job: ", "1 links"])
    );
    site.run(&format!("{otel} {COMPILE}"));
    wait_until("a lone launcher's export", || {
        kept.0.lock().unwrap().len() > expected
    });
}

/// `scripts/bench overhead` measures what it costs.
#[test]
fn a_collector_that_is_down_or_silent_or_misnamed_fails_nothing() {
    let site = Site::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for endpoint in [
        format!("http://{}", silent.local_addr().unwrap()),
        format!("http://127.0.0.1:{}", free_port()),
        "'no url'".into(),
    ] {
        for protocol in ["grpc", "http/protobuf", "pigeon"] {
            let otel = format!(
                "OTEL_EXPORTER_OTLP_TIMEOUT=9000000 OTEL_EXPORTER_OTLP_ENDPOINT={endpoint} OTEL_EXPORTER_OTLP_PROTOCOL={protocol}"
            );
            assert_eq!(site.run(&format!("{otel} timeout 100 {COMPILE} 2>&1")), "");
            assert!(
                site.run(&format!("{otel} timeout 100 kfarm run -- {COMPILE} 2>&1"))
                    .contains("the collector lacks some of the trace")
            );
        }
    }
    assert!(site.read("two-kernels.o") == site.expected);
}

#[test]
fn a_collector_that_asks_for_a_pause_gets_it() {
    use std::io::{Read, Write};
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = listener.local_addr().unwrap();
    let answered = sandbox.path("answered");
    let collector = std::thread::spawn(move || {
        let times = ["429 Busy\r\nretry-after: 1", "200 OK"].map(|status| {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 1 << 16]).unwrap() > 0);
            let asked = std::time::Instant::now();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
            asked
        });
        std::fs::write(answered, "").unwrap();
        times
    });
    sandbox.write("a.c", "int x;");
    sandbox.run(&format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{endpoint} kfarm run -- timeout 20 \
         sh -c 'kfarm clang -c a.c; until [ -e answered ]; do sleep 0.05; done'"
    ));
    let [refused, repeated] = collector.join().unwrap();
    assert!((repeated - refused).as_millis() >= 1000);
}
