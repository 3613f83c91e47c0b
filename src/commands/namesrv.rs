use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ringmq_auth::AclFile;
use ringmq_namesrv::{NameServer, NameServerConfig};
use ringmq_runtime::{Tls, allowed_cpus, format_cpu_list, parse_cpu_list, pin_current_thread};
use ringmq_tls::{ClientAuth, Identity, Mode, ServerSettings, TlsServer};

use super::serving::{Serving, announce, announce_start, facts, logs};

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen; 0.0.0.0:9876 admits other machines
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9876", value_parser = resolve)]
    listen: SocketAddr,
    /// The CPUs to run on, such as 0-1 [default: all that the process may use]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
    /// Where items of `mqadmin updateKvConfig` are kept [default: ~/namesrv/kvConfig.json]
    #[arg(long, value_name = "FILE")]
    kv_file: Option<PathBuf>,
    /// A plain_acl.yml. Only its admin accounts may then register a broker or change anything
    #[arg(long, value_name = "FILE")]
    acl_file: Option<PathBuf>,
    #[command(flatten)]
    logs: logs::Options,
    #[command(flatten)]
    tls: TlsOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
struct TlsOptions {
    /// The server's certificate and any intermediate ones, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// disabled, permissive (TLS and plain text) or enforcing [default: permissive]
    #[arg(long, value_name = "MODE", requires = "tls_cert")]
    tls_mode: Option<Mode>,
    /// Whether clients show a certificate: none, optional or require [default: none]
    #[arg(long, value_name = "WHEN", requires_all = ["tls_cert", "tls_ca"])]
    tls_client_auth: Option<ClientAuth>,
    /// The authorities that sign clients' certificates
    #[arg(long, value_name = "FILE", requires = "tls_client_auth")]
    tls_ca: Option<PathBuf>,
}

impl TlsOptions {
    fn settings(self) -> Result<Option<ServerSettings>> {
        let is_enforcing = self.tls_mode == Some(Mode::Enforcing);
        let needs_client_certificate = self.tls_client_auth == Some(ClientAuth::Require);
        ensure!(
            is_enforcing || !needs_client_certificate,
            "--tls-client-auth require needs --tls-mode enforcing, or a client could do without TLS"
        );
        let files =
            self.tls_cert.zip(self.tls_key).filter(|_| self.tls_mode != Some(Mode::Disabled));
        Ok(files.map(|(certificate, key)| ServerSettings {
            identity: Identity { certificate, key },
            is_enforcing,
            client_authorities: self
                .tls_ca
                .filter(|_| self.tls_client_auth != Some(ClientAuth::None)),
            needs_client_certificate,
        }))
    }
}

fn resolve(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write an address and a port, such as 0.0.0.0:9876".to_owned())
}

pub fn run(options: Options) -> Result<()> {
    // First, so that the threads of the log and the allocator stay on those cores too.
    if let Some(cores) = &options.cores {
        pin_current_thread(&parse_cpu_list(cores).context("--cores")?)?;
    }
    let serving = Serving::begin(&options.logs)?;
    let cpus = allowed_cpus()?;
    let cores = format_cpu_list(&cpus);
    let kv_file = options
        .kv_file
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join("namesrv/kvConfig.json"));
    let acl_file = options.acl_file.as_deref().map(AclFile::watch).transpose()?;
    let tls = options.tls.settings()?;
    let is_guarded =
        acl_file.is_some() || tls.as_ref().is_some_and(|it| it.needs_client_certificate);
    let tls = Tls { server: tls.map(TlsServer::new).transpose()?, client: None };
    if !is_guarded && !options.listen.ip().is_loopback() {
        tracing::warn!(
            "{} is unprotected: whoever reaches it can register a broker and take its traffic; \
             use --acl-file",
            options.listen
        );
    }
    let server = NameServer::start_guarded(
        NameServerConfig { listen: options.listen, cpus, kv_file },
        acl_file,
        &tls,
    )?;

    let address = server.address();
    announce_start("name server", &format!("on {address}{}, on CPUs {cores}", facts::tls(&tls)));
    if address.ip().is_loopback() {
        let port = address.port();
        announce(&format!(
            "Only this machine can reach it; `--listen 0.0.0.0:{port}` admits others."
        ));
    }
    serving.wait(|| server.has_failed());
    Ok(server.stop()?)
}
