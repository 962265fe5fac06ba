//! Tokens, enrolment, renewal and revocation.

use std::time::{Duration, Instant};

use gleaner_protocol::transport::{self, Fingerprint, Reply, Role, Sender};

use super::{Error, Known, Result, Session, refuse};

const MOST_NAME_CHARACTERS: usize = 64;

impl Session {
    pub(super) async fn enrol(&self, secret: &[u8], name: String, as_agent: bool, public_key: &[u8]) -> Result<Reply> {
        let (shared, from) = (&self.shared, self.connection.remote_address().ip());
        // Held throughout, so that attempts made at once are counted exactly.
        let mut attempts = shared.attempts.lock().await;
        let wait = || Error::Busy("too many attempts to enrol came from this address; wait a minute".into());
        let tally = attempts.of(from, Instant::now()).ok_or_else(wait)?;
        let secret = Fingerprint::of(secret);
        let Some(token) = shared.store.call(move |store| store.tokens(Some(secret))).await?.pop() else {
            tally.guesses += 1;
            tracing::warn!(%from, "refused an unknown token");
            return refuse("this token is not known");
        };
        if token.revoked || token.left.is_zero() {
            return refuse(if token.revoked { "this token has been revoked" } else { "this token has expired" });
        }
        if as_agent != (token.role == Role::Agent) {
            let usable = if as_agent { "gleaner login" } else { "gleaner agent --join" };
            return refuse(format!("this token has the {} role, and is for `{usable}`", token.role));
        }
        if !(1..=MOST_NAME_CHARACTERS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return refuse(format!("a name has 1 to {MOST_NAME_CHARACTERS} printable characters"));
        }
        tally.enrolments += 1;
        let (certificate, credential) = shared.authority.admit(public_key)?;
        let admitted = name.clone();
        shared.store.call(move |store| store.add_peer(&credential, &admitted, token.id)).await?;
        tracing::info!(name, role = %token.role, token = token.id, %from, "enrolled");
        Ok(Reply::Enrolled { certificate, role: token.role, renew_in: shared.authority.renew_in() })
    }

    pub(super) async fn renew(&self, known: &Known) -> Result<Reply> {
        let (authority, id) = (&self.shared.authority, known.peer.id);
        let shown = transport::peer_credential(&self.connection).ok_or_else(transport::Error::unexpected)?;
        let (certificate, credential) = authority.admit(&shown.public_key)?;
        self.shared.store.call(move |store| store.learn_key(id, &credential)).await?;
        tracing::debug!(name = known.peer.name, "renewed a certificate");
        Ok(Reply::Enrolled { certificate, role: known.peer.role, renew_in: authority.renew_in() })
    }

    pub(super) async fn revoke(
        &self,
        known: &Known,
        token: Option<i64>,
        name: Option<String>,
        sender: &mut Sender,
    ) -> Result {
        let named = name.clone();
        let Some(machines) = self.shared.store.call(move |store| store.revoke(token, named.as_deref())).await? else {
            return refuse(if name.is_some() { "no machine has that name" } else { "no token has that id" });
        };
        tracing::info!(token, name, machines = machines.len(), by = known.peer.name, "revoked");
        let _unanswered = self.revoking.read().await;
        machines.iter().for_each(|&machine| self.shared.members.get(machine).revoked.cancel());
        let told = async {
            _ = sender.send(&Reply::Revoked(machines.len() as u32)).await;
            sender.finish().await;
        };
        _ = tokio::time::timeout(Duration::from_secs(1), told).await;
        Ok(())
    }
}
