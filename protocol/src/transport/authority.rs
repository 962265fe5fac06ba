//! The coordinator's certificate authority.

use std::{path::Path, time::Duration};

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SubjectPublicKeyInfo, date_time_ymd,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::ParsedCertificate,
};
use serde::{Deserialize, Serialize};

use super::{Error, Fingerprint, Identity, Result, identity::now, load_private, save_private};

/// The name in every coordinator's certificate. Coordinators are told apart by their CAs, so one
/// can move to another address.
pub(super) const SERVER_NAME: &str = "coordinator.gleaner";

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// So a machine may be off for all but this part of a certificate's life.
const RENEWALS_IN_A_LIFE: u32 = 12;

/// What a holder of a certificate is known by. Renewal keeps the key.
#[derive(Clone, Debug)]
pub struct Credential {
    pub certificate: Fingerprint,
    pub public_key: Vec<u8>,
}

impl Credential {
    pub(super) fn of(certificate: &CertificateDer<'_>) -> Result<Self> {
        let public_key =
            ParsedCertificate::try_from(certificate).map_err(Error::tls)?.subject_public_key_info().to_vec();
        Ok(Self { certificate: Fingerprint::of(certificate), public_key })
    }

    pub fn key(&self) -> Fingerprint {
        Fingerprint::of(&self.public_key)
    }
}

/// A chain of certificates, and the key of its first.
pub type ServerKey = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[derive(Serialize, Deserialize)]
struct Stored {
    certificate: String,
    key: String,
}

pub struct Authority {
    pub(super) certificate: CertificateDer<'static>,
    pem: String,
    issuer: Issuer<'static, KeyPair>,
    /// Of the certificates that it signs. Its own does not expire, since tokens pin it.
    life: Duration,
}

impl Authority {
    /// Opens the authority kept at `path`, making it the first time.
    pub fn open(path: &Path) -> Result<Self> {
        let stored = match load_private(path)? {
            Some(stored) => stored,
            None => {
                let key = KeyPair::generate().map_err(Error::tls)?;
                let mut params = CertificateParams::default();
                params.distinguished_name.push(DnType::CommonName, "Gleaner pool");
                params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
                let stored = Stored {
                    certificate: params.self_signed(&key).map_err(Error::tls)?.pem(),
                    key: key.serialize_pem(),
                };
                save_private(path, &stored)?;
                stored
            }
        };
        let certificate = CertificateDer::from_pem_slice(stored.certificate.as_bytes()).map_err(Error::tls)?;
        let key = KeyPair::from_pem(&stored.key).map_err(Error::tls)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&certificate, key).map_err(Error::tls)?,
            certificate,
            pem: stored.certificate,
            life: YEAR,
        })
    }

    pub fn with_life(self, life: Duration) -> Self {
        Self { life: life.min(100 * YEAR), ..self }
    }

    /// How old a certificate is when it is renewed.
    pub fn renew_in(&self) -> Duration {
        self.life / RENEWALS_IN_A_LIFE
    }

    /// A secret that is the same after a restart.
    pub(super) fn lasting_secret(&self) -> Fingerprint {
        Fingerprint::of(&[b"stateless reset", self.issuer.key().serialized_der()].concat())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.certificate)
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// For programs other than Gleaner, which check the host's name. Some take no certificate that lasts
    /// much over a year, or that does not name its issuer's key.
    pub fn certify(&self, hosts: &[String]) -> Result<ServerKey> {
        const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
        let (key, mut params) =
            (KeyPair::generate().map_err(Error::tls)?, CertificateParams::new(hosts).map_err(Error::tls)?);
        params.distinguished_name.push(DnType::CommonName, "Gleaner coordinator");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let today = date_time_ymd(1970, 1, 1) + now();
        (params.not_before, params.not_after) = (today - MONTH, today + MONTH);
        Ok((vec![params.signed_by(&key, &self.issuer).map_err(Error::tls)?.der().clone()], key.into()))
    }

    /// A certificate for an agent or a client, as PEM. It names no role: the catalog holds that.
    pub fn admit(&self, public_key: &[u8]) -> Result<(String, Credential)> {
        let key = SubjectPublicKeyInfo::from_der(public_key).map_err(Error::tls)?;
        let certificate = self.sign(&key, "member.gleaner", ExtendedKeyUsagePurpose::ClientAuth)?;
        Ok((certificate.pem(), Credential::of(certificate.der())?))
    }

    /// A fresh identity for the coordinator's own home, with the key of the one before if any.
    pub fn admit_self(&self, addresses: Vec<String>, before: Option<Identity>) -> Result<(Identity, Credential)> {
        let key = before.map_or_else(KeyPair::generate, |before| KeyPair::from_pem(&before.key)).map_err(Error::tls)?;
        let (certificate, credential) = self.admit(&key.subject_public_key_info())?;
        let (authority, key, renew_at) = (self.fingerprint(), key.serialize_pem(), now() + self.renew_in());
        Ok((Identity { addresses, authority, certificate, key, renew_at }, credential))
    }

    pub(super) fn sign(
        &self,
        key: &impl PublicKeyData,
        name: &str,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Certificate> {
        let mut params = CertificateParams::new([name.to_owned()]).map_err(Error::tls)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![purpose];
        // The start is left far in the past, for machines whose clocks are behind.
        params.not_after = date_time_ymd(1970, 1, 1) + now() + self.life;
        params.signed_by(key, &self.issuer).map_err(Error::tls)
    }
}
