//! The certificate that the coordinator shows to other programs, kept fresh.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use gleaner_coordinator::server::Service;
use gleaner_protocol::transport::{ServerKey, https_config};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

use crate::{Error, Settings};

/// After this the certificate is made again, or read again in case it has been replaced.
const FRESH: Duration = Duration::from_secs(3600);

pub(crate) struct Tls {
    source: Source,
    latest: Mutex<(SystemTime, TlsAcceptor)>,
}

enum Source {
    Authority(Service, Vec<String>),
    Files { chain: PathBuf, key: PathBuf },
}

impl Tls {
    pub(crate) fn new(service: Service, settings: Settings) -> Result<Arc<Self>, Error> {
        let source = match settings.own_certificate {
            Some((chain, key)) => Source::Files { chain, key },
            None => {
                let given = settings.hosts.iter().map(|host| host.trim_matches(['[', ']']).to_owned());
                let bound = settings.http.into_iter().chain(settings.flight).map(|address| address.ip());
                let bound = bound.filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
                let local = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
                Source::Authority(service, given.chain(bound).chain(local).collect())
            }
        };
        Ok(Arc::new(Self { latest: Mutex::new((SystemTime::now(), source.load()?)), source }))
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let (since, acceptor) = &mut *self.latest.lock();
        if !since.elapsed().is_ok_and(|age| age < FRESH) {
            *since = SystemTime::now();
            match self.source.load() {
                Ok(fresh) => *acceptor = fresh,
                Err(cause) => tracing::error!("the certificate stays as it was: {cause}"),
            }
        }
        acceptor.clone()
    }
}

impl Source {
    fn load(&self) -> Result<TlsAcceptor, Error> {
        let config = match self {
            Self::Authority(service, hosts) => https_config(service.certify(hosts)?)?,
            Self::Files { chain, key } => https_config(read(chain, key)?).map_err(|cause| unusable(chain, cause))?,
        };
        Ok(Arc::new(config).into())
    }
}

fn read(chain: &Path, key: &Path) -> Result<ServerKey, Error> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    Ok((
        certificates.map_err(|cause| unusable(chain, cause))?,
        PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, cause))?,
    ))
}

fn unusable(file: &Path, cause: impl ToString) -> Error {
    Error::File(file.to_owned(), cause.to_string())
}
