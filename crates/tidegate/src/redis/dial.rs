//! Opening connections: credentials, TLS and socket options.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use redis::aio::{MultiplexedConnection, PubSub};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo,
    RedisConnectionInfo, RedisResult, TlsCertificates,
};

use crate::settings::store::{Address, Login, StoreConfig, StoreTls};

/// How long a probe or a question about the topology may take. With the pause before the next one,
/// it stays within the two seconds in which shared counting must resume.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

/// Why a store cannot be used at all. A store that is merely down is no error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// There is nothing to run the store's background tasks.
    #[error("a Redis store must be created inside a tokio runtime")]
    NoRuntime,
    /// A file named under `tls` is missing or unreadable.
    #[error("cannot read {path}: {cause}")]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file named under `tls` holds something else.
    #[error("{0} is not a PEM file")]
    NotPem(PathBuf),
    /// The certificates or the key cannot be used.
    #[error("the store's TLS files cannot be used: {0}")]
    Tls(#[from] redis::RedisError),
}

/// Opens connections to the servers, or to the sentinels, of one store.
#[derive(Clone)]
pub(super) struct Dialer {
    session: RedisConnectionInfo,
    tls: Option<StoreTls>,
    patience: Duration,
}

impl Dialer {
    pub(super) fn new(config: &StoreConfig, login: &Login, database: u16) -> Self {
        let mut session =
            RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
        if let Some(username) = &login.username {
            // Without a password the user would not be sent either; one with `nopass` takes any.
            session = session.set_username(username).set_password("");
        }
        if let Some(password) = &login.password {
            session = session.set_password(password.expose());
        }
        // TCP, TLS and AUTH take four round trips, which matters on a long link.
        let patience = (config.timeout() * 4).clamp(PATIENCE, PATIENCE * 3);
        Self { session, tls: config.tls.clone(), patience }
    }

    /// Finds what would make every connection fail, without opening one.
    pub(super) fn check(&self) -> Result<(), ConnectError> {
        if self.tls.is_some() {
            // The client library uses the process's provider. An application's own choice stands.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        self.client(&Address::Tcp("localhost".into(), 1)).map(drop)
    }

    /// A connection that is driven by the current runtime.
    pub(super) async fn connect(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        let options = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.patience))
            .set_response_timeout(None)
            .set_pipeline_buffer_size(1024);
        let client = self.client(address).map_err(io::Error::other)?;
        client.get_multiplexed_async_connection_with_config(&options).await
    }

    pub(super) async fn listen(&self, address: &Address, channel: &str) -> RedisResult<PubSub> {
        within(self.patience, async {
            let client = self.client(address).map_err(io::Error::other)?;
            let mut subscription = client.get_async_pubsub().await?;
            subscription.subscribe(channel).await?;
            Ok(subscription)
        })
        .await
    }

    /// The files are read each time, so renewed certificates need no restart.
    fn client(&self, address: &Address) -> Result<Client, ConnectError> {
        let target = match (address.clone(), &self.tls) {
            (Address::Unix(path), _) => ConnectionAddr::Unix(path),
            (Address::Tcp(host, port), None) => ConnectionAddr::Tcp(host, port),
            (Address::Tcp(host, port), Some(_)) => {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            }
        };
        let info = target
            .into_connection_info()?
            .set_redis_settings(self.session.clone())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let Some(tls) = &self.tls else { return Ok(Client::open(info)?) };

        let read = |path: &Option<PathBuf>| path.as_deref().map(read_pem).transpose();
        let client_tls = read(&tls.cert)?
            .zip(read(&tls.key)?)
            .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        Ok(Client::build_with_tls(info, TlsCertificates { client_tls, root_cert: read(&tls.ca)? })?)
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>, ConnectError> {
    let bytes =
        fs::read(path).map_err(|cause| ConnectError::Unreadable { path: path.into(), cause })?;
    let text = String::from_utf8_lossy(&bytes);
    if !text.contains("-----BEGIN ") {
        return Err(ConnectError::NotPem(path.into()));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Fails `work` as a silent connection would if it takes longer than `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(no_answer(limit)))
}

pub(super) fn no_answer(limit: Duration) -> redis::RedisError {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}")).into()
}
