//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::{fmt::Display, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
pub(super) fn settings(mode: Option<&str>, root: Option<&str>) -> Result<(SslMode, MakeRustlsConnect)> {
    let refuse = |reason: &str| Err(Error::Target(reason.to_owned()));
    let (mode, checks_name) = match (mode, root) {
        (Some("disable"), _) => (SslMode::Disable, false),
        (Some("verify-full"), None) | (Some("verify-full") | None, Some("system")) => {
            return match MakeRustlsConnect::with_native_certs() {
                Ok((connector, _)) => Ok((SslMode::Require, connector)),
                Err(_) => refuse("this system has no root certificates; name a file with sslrootcert"),
            };
        }
        (_, Some("system")) => return refuse("sslrootcert=system needs sslmode=verify-full"),
        (Some("verify-ca"), None) => return refuse("sslmode=verify-ca needs sslrootcert"),
        (None | Some("allow" | "prefer"), _) => (SslMode::Prefer, false),
        (Some("require" | "verify-ca"), _) => (SslMode::Require, false),
        (Some("verify-full"), _) => (SslMode::Require, true),
        _ => return refuse("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
    };
    let algorithms = ring::default_provider().signature_verification_algorithms;
    let verifier = Verifier { roots: root.map(roots).transpose()?, checks_name, algorithms };
    let config = ClientConfig::builder().dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok((mode, MakeRustlsConnect::new(config.with_no_client_auth())))
}

fn roots(path: &str) -> Result<RootCertStore> {
    let unreadable = |cause: &dyn Display| Error::Target(format!("cannot read sslrootcert {path}: {cause}"));
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path).map_err(|error| unreadable(&error))? {
        roots.add(certificate.map_err(|error| unreadable(&error))?).map_err(|error| unreadable(&error))?;
    }
    if roots.is_empty() { Err(unreadable(&"it holds no certificate")) } else { Ok(roots) }
}

#[derive(Debug)]
struct Verifier {
    /// Without them, the link is encrypted but the server may be anyone.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
