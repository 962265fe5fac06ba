//! Reads a URL, and connects to the server that it names.

use std::{env, sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::{
    error::{Error, Result, one_line},
    outlet::{Outlet, apart},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(crate) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    pub(crate) fn at(url: &str) -> Result<Self> {
        // The client would take the rest of such a password for the host's name, and look it up.
        if url.matches('@').count() > 1 {
            return Err(Error::Target("write an @ in a PostgreSQL user name or password as %40".to_owned()));
        }
        let (place, options) = url.rsplit_once('?').filter(|(_, options)| !options.contains('@')).unwrap_or((url, ""));

        // The client knows nothing of certificates, so those options are taken out.
        let mut options: Vec<_> = options.split('&').filter(|option| !option.is_empty()).collect();
        let mut take = |prefix: &str| {
            let option = options.extract_if(.., |option| option.starts_with(prefix)).last()?.replace('+', "%2B");
            url::form_urlencoded::parse(option.as_bytes()).next().map(|(_, value)| value.into_owned())
        };
        let (mode, tls) = tls::settings(take("sslmode=").as_deref(), take("sslrootcert=").as_deref())?;

        let mut config: Config = (format!("{place}?{}", options.join("&")).parse())
            .map_err(|error| Error::Target(format!("bad PostgreSQL URL: {}", one_line(&error))))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            let advice = "the PostgreSQL URL has no host; for a socket, add ?host=/var/run/postgresql";
            return Err(Error::Target(advice.to_owned()));
        }
        config.ssl_mode(mode);
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("gleaner");
        }
        if !url.contains("keepalives") {
            config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
        }
        Ok(Self { config, tls })
    }

    pub(crate) async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        question: impl AsyncFnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = self.clone();
        let mut answers = apart(async move |outlet| {
            let answer = server.session(outlet, question).await?;
            outlet.send(answer).await
        })?;
        answers.first().await
    }

    /// Does `work` in a read-only transaction on a connection of its own, unless `outlet` is abandoned first.
    pub(super) async fn session<T, R>(
        &self,
        outlet: &Outlet<T>,
        work: impl AsyncFnOnce(&Client) -> Result<R>,
    ) -> Result<R> {
        // The client's own timeout covers only the socket, not the handshake.
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let (client, mut connection) = timeout(limit, self.config.connect(self.tls.clone()))
            .await
            .map_err(|_| Error::Connect(format!("no answer in {} s", limit.as_secs())))?
            .map_err(|error| Error::Connect(self.anonymous(one_line(&error))))?;
        let work = async {
            client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
            work(&client).await
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            closed = &mut connection => return Err(closed.err().map_or(Error::Stopped, Error::from)),
            () = outlet.abandoned() => Err(Error::Stopped),
        };
        if outcome.is_ok() {
            // Says goodbye, which keeps a complaint out of the server's log.
            drop(client);
            let _ = timeout(limit, connection).await;
        } else {
            // A busy server notices a closed socket only when it next writes.
            let _ = timeout(limit, client.cancel_token().cancel_query(self.tls.clone())).await;
        }
        outcome
    }

    fn anonymous(&self, message: String) -> String {
        match self.config.get_user() {
            Some(user) => message.replace(&format!("\"{user}\""), "(hidden)"),
            None => message,
        }
    }
}
