//! The coordinator as it is to those who come with a token in place of a certificate.

use std::sync::Arc;

use gleaner_protocol::transport::{self, Fingerprint, Role, ServerKey, Token};

use super::{Client, Refusal, listener::Shared};

#[derive(Clone)]
pub struct Service(pub(super) Arc<Shared>);

impl Service {
    /// All who bear one token are one client.
    pub async fn sign_in(&self, bearer: &str) -> Result<Client, Refusal> {
        let unknown = |why: &str| Refusal::Unknown(why.into());
        let token: Token = bearer.parse().map_err(|_| unknown("this is not a token from `gleaner token create`"))?;
        let secret = Fingerprint::of(&token.secret);
        match self.0.store.call(move |store| store.bearer(secret)).await? {
            None => Err(unknown("this token is not known")),
            Some(peer) if peer.revoked => Err(unknown("this token has been revoked")),
            Some(peer) if peer.expired => Err(unknown("this token has expired")),
            Some(peer) if peer.role == Role::Agent => Err(unknown("this token has the agent role, which cannot query")),
            Some(peer) => Ok(Client { shared: self.0.clone(), member: self.0.members.get(peer.id), peer }),
        }
    }

    /// A fresh certificate for these names and addresses, from the pool's authority.
    pub fn certify(&self, hosts: &[String]) -> transport::Result<ServerKey> {
        self.0.authority.certify(hosts)
    }
}
