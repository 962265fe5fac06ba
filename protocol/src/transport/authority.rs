//! The coordinator's certificate authority.

use std::path::Path;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    PublicKeyData, SubjectPublicKeyInfo,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};

use super::{Error, Fingerprint, Identity, Result, load_private, save_private};

/// The name in every coordinator's certificate. Coordinators are told apart by their CAs, so one
/// can move to another address.
pub(super) const SERVER_NAME: &str = "coordinator.gleaner";

#[derive(Serialize, Deserialize)]
struct Stored {
    certificate: String,
    key: String,
}

pub struct Authority {
    pub(super) certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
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
        Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate, key).map_err(Error::tls)?, certificate })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.certificate)
    }

    /// A certificate for an agent or a client, as PEM, and its fingerprint. It names no role:
    /// the catalog holds that, by fingerprint.
    pub fn admit(&self, public_key: &[u8]) -> Result<(String, Fingerprint)> {
        let key = SubjectPublicKeyInfo::from_der(public_key).map_err(Error::tls)?;
        let certificate = self.sign(&key, "member.gleaner", ExtendedKeyUsagePurpose::ClientAuth)?;
        Ok((certificate.pem(), Fingerprint::of(certificate.der())))
    }

    /// An identity for the coordinator's own home.
    pub fn admit_self(&self, addresses: Vec<String>) -> Result<(Identity, Fingerprint)> {
        let key = KeyPair::generate().map_err(Error::tls)?;
        let (certificate, fingerprint) = self.admit(&key.subject_public_key_info())?;
        Ok((Identity { addresses, authority: self.fingerprint(), certificate, key: key.serialize_pem() }, fingerprint))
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
        params.signed_by(key, &self.issuer).map_err(Error::tls)
    }
}
