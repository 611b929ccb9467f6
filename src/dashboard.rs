//! `kfarm dashboard`

use crate::hosting::{is_loopback, listen, resolve};
use crate::output::Outcome;
use crate::output::print;
use crate::status;
use crate::trace;
use kfarm_coordinator::service::{Role, Tokens};
use kfarm_dashboard::{Dashboard, FarmSource, NoStatus};
use kfarm_settings::{DASHBOARD_TOKEN, Settings};
use kfarm_telemetry::OrLog;
use kfarm_transport::{Fault, Token, TokenError};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use tokio::net::TcpListener;

const USUAL_ADDRESS: &str = "127.0.0.1:7421";

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to serve on [default: 127.0.0.1:7421, or a free port if that is taken]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Listen beyond loopback, although the token then travels in the clear
    #[arg(long)]
    insecure: bool,
}

pub async fn open_port(address: &str, insecure: bool) -> Outcome<TcpListener> {
    if !insecure && !is_loopback(&resolve(address).await?) {
        let hint =
            "kfarm: hint: reach it through `ssh -L`, or give --insecure behind a proxy with TLS";
        Err(format!(
            "{address} is not a loopback address, and the dashboard has no TLS\n{hint}"
        ))?;
    }
    listen(address).await
}

/// The token is kept in a file, so that links and open tabs outlive a restart.
fn kept_token(dir: &Path) -> Outcome<String> {
    let user = rustix::process::geteuid().as_raw();
    fs_err::create_dir_all(dir)?;
    let mut options = File::options();
    options.read(true).append(true).create(true).mode(0o600);
    options.custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    let mut file = options.open(dir.join(format!("dashboard-{user}.token")))?;
    let found = file.metadata()?;
    if found.uid() != user || found.mode() & 0o077 != 0 {
        return Err("others can read its file".into());
    }
    let mut text = String::new();
    if file.read_to_string(&mut text)? == 0 {
        text = Token::generate()?;
        file.write_all(text.as_bytes())?;
    }
    Ok(text)
}

impl Arguments {
    pub async fn run(self, settings: Settings) -> Outcome {
        let (token, query) = match Token::from_env(DASHBOARD_TOKEN.name) {
            Err(TokenError::Missing(_)) => {
                let kept = settings
                    .writable_dir()
                    .and_then(|dir| kept_token(dir).or_log("not keeping the dashboard's token"));
                let text = match kept {
                    Some(text) => text,
                    None => Token::generate()?,
                };
                (
                    Token::new(&text, "the dashboard's token in KFARM_DIR")?,
                    format!("#/?token={}", text.trim()),
                )
            }
            given => (given?, String::new()),
        };
        let mut tokens = Tokens::default();
        tokens.add(Role::Client, None, &token)?;
        let listener = match (&self.listen, self.insecure || settings.security.insecure) {
            (Some(address), insecure) => open_port(address, insecure).await?,
            // Others on a login node may have taken it.
            (None, _) => listen(USUAL_ADDRESS)
                .await
                .or(listen("127.0.0.1:0").await)?,
        };
        let address = listener.local_addr()?;
        let host = kfarm_process::host_name();
        print(format_args!("http://{address}/{query}\n"));
        eprintln!(
            "kfarm: from another machine, first run `ssh -N -L {0}:{address} {host}`",
            address.port()
        );
        let history = trace::history(&settings)?;
        let settings = Arc::new(settings);
        let farm = settings.url.clone().map(|url| -> FarmSource {
            Box::new(move || {
                let settings = settings.clone();
                let url = url.clone();
                Box::pin(async move {
                    Ok(status::as_json(
                        &status::ask(&settings, &url)
                            .await
                            .map_err(|fault| match fault {
                                Fault::Denied(cause) => NoStatus::Refused(cause),
                                other => NoStatus::Unanswered(other.to_string()),
                            })?,
                    ))
                })
            })
        });
        Ok(
            Dashboard::new(history, farm, move |header| tokens.admits_client(header))
                .serve(listener)
                .await?,
        )
    }
}
