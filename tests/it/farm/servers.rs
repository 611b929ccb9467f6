//! Processes that a test starts, and that end with it.

use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::{from_conda, tool};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// `script` must end by becoming the process.
    pub fn start(sandbox: &Sandbox, script: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let log = sandbox.path(&format!("log{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        let file = std::fs::File::create(&log).unwrap();
        Self {
            child: sandbox
                .command(script)
                .stdout(file.try_clone().unwrap())
                .stderr(file)
                .spawn()
                .unwrap(),
            log,
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The rest of the first whole line of the log that has `words`.
    #[track_caller]
    pub fn wait_for(&mut self, words: &str) -> String {
        let find = |log: String| Some(log.split_once(words)?.1.split_once('\n')?.0.to_owned());
        wait_until(words, || {
            self.child.try_wait().unwrap().is_some() || find(self.log()).is_some()
        });
        find(self.log()).unwrap_or_else(|| panic!("no `{words}` in:\n{}", self.log()))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// As a terminal does, for a process that leads its group.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("a process to end", || self.has_ended());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn succeeds(&mut self) {
        assert!(self.wait().success(), "{}", self.log());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                self.log().lines().take(30).collect::<Vec<_>>().join("\n")
            );
        }
    }
}

/// A port below those that the kernel hands out, so that it is still free when a server restarts on
/// it. A socket with its name keeps it from being chosen again, by any test, until this process ends.
pub fn free_port() -> u16 {
    let reserve = |port| {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!(
            "kfarm test port {port}"
        ))?)
        .map(std::mem::forget)
    };
    std::iter::repeat_with(|| fastrand::u16(10_000..30_000))
        .find(|&port| reserve(port).is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// An empty Redis.
pub fn redis(sandbox: &Sandbox, port: u16) -> Process {
    let mut redis = Process::start(
        sandbox,
        &format!(
            "exec {} --bind 127.0.0.1 --port {port} --save ''",
            tool("redis-server").display()
        ),
    );
    redis.wait_for("Ready to accept connections");
    redis
}

/// A WebDAV server on `port`, and the same behind TLS on `tls_port`, with the authority `web/cert.pem`. Anyone may read
/// `web/files`, and `ci` may write it with the password `s3cr/et`. `web/log` has each request.
pub fn nginx(sandbox: &Sandbox, port: u16, tls_port: u16) -> Process {
    sandbox.write("web/users", "ci:{PLAIN}s3cr/et\n");
    sandbox.write(
        "web/nginx.conf",
        format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log log; client_body_temp_path body; client_max_body_size 64m; root files;
                proxy_temp_path body; fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
                server {{
                    listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                    location / {{
                        dav_methods PUT; create_full_put_path on;
                        limit_except GET {{ auth_basic cache; auth_basic_user_file users; }}
                    }}
                    location /full/ {{ if ($request_method = PUT) {{ return 507; }} }}
                }}
            }}"
        ),
    );
    sandbox.run(
        "cd web; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let nginx = tool("/usr/sbin/nginx");
    let server = Process::start(
        sandbox,
        &format!("exec {nginx:?} -p $PWD/web -c nginx.conf -e stderr"),
    );
    wait_until("nginx", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

/// An S3 server with the bucket `farm`, which anyone may read, and the variables that lead to it.
pub fn s3(sandbox: &Sandbox) -> (Process, Vec<(String, String)>) {
    let weed = from_conda("weed", "seaweedfs");
    let identity = r#"{"identities":[{"name":"t","credentials":[{"accessKey":"key","secretKey":"secret"}],"actions":["Admin"]},{"name":"anonymous","actions":["Read"]}]}"#;
    sandbox.write("s3/identities.json", identity);
    let port = free_port();
    let others = [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ];
    let ports: String = others
        .map(|name| format!(" -{name}={}", free_port()))
        .concat();
    let flags = "-dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=16 \
                 -volume.minFreeSpace=0 -s3 -s3.config=s3/identities.json -s3.port.iceberg=0 -filer.localSocket=s3/filer -s3.localSocket=s3/s3";
    // Go reserves more address space than the cap on compilers allows.
    let server = Process::start(
        sandbox,
        &format!(
            "ulimit -v unlimited; exec {} server {flags} -s3.port={port}{ports}",
            weed.display()
        ),
    );
    wait_until("the S3 server", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    let put = |path| {
        format!(
            "{} -sf -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u key:secret -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' http://127.0.0.1:{port}/{path}",
            tool("curl").display()
        )
    };
    wait_until("the bucket", || sandbox.try_run(&put("farm")).status == 0);
    // For its first seconds the server holds writes back.
    let in_time = put("farm/ready") + " --max-time 1 --data-binary @/bin/sh";
    wait_until("the first volumes", || {
        (0..3).all(|_| sandbox.try_run(&in_time).status == 0)
    });
    let variables = [
        ("AWS_ENDPOINT", format!("http://127.0.0.1:{port}")),
        ("AWS_ACCESS_KEY_ID", "key".into()),
        ("AWS_SECRET_ACCESS_KEY", "secret".into()),
    ];
    (
        server,
        variables
            .map(|(name, value)| (name.to_owned(), value))
            .into(),
    )
}
