//! Tokens, and the machines that they admitted.

use std::time::Duration;

use gleaner_protocol::transport::{Credential, Fingerprint, Role, TokenStatus};
use rusqlite::{OptionalExtension, Row, params};

use super::{Result, Store, now};

/// The holder of a certificate, or the bearers of a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub id: i64,
    pub name: String,
    pub role: Role,
    pub revoked: bool,
    /// Its token has, or its certificate is from before they had dates and was not renewed in time.
    pub expired: bool,
}

impl Store {
    pub fn add_token(&self, secret: Fingerprint, role: Role, lifetime: Duration) -> Result<()> {
        let expires = now().saturating_add(lifetime.as_secs().try_into().unwrap_or(i64::MAX));
        let sql = "INSERT INTO tokens (secret_hash, role, expires) VALUES (?, ?, ?)";
        self.0.lock().execute(sql, params![secret.0, role.to_string(), expires])?;
        Ok(())
    }

    /// All tokens, or the one with this secret.
    pub fn tokens(&self, secret: Option<Fingerprint>) -> Result<Vec<TokenStatus>> {
        let sql = "SELECT id, role, max(expires - ?1, 0), revoked,
            (SELECT count(*) FROM identities i WHERE i.token = t.id AND NOT i.revoked)
            FROM tokens t WHERE ?2 IS NULL OR secret_hash = ?2 ORDER BY id";
        self.rows(sql, params![now(), secret.map(|secret| secret.0)], |row| {
            let left = Duration::from_secs(row.get(2)?);
            Ok(TokenStatus { id: row.get(0)?, role: role(row, 1)?, left, revoked: row.get(3)?, machines: row.get(4)? })
        })
    }

    /// Revokes a token with the machines that it admitted, or the machines of a name with their
    /// tokens. Gives the machines' ids, or `None` if there is no such token or name.
    pub fn revoke(&self, token: Option<i64>, name: Option<&str>) -> Result<Option<Vec<i64>>> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        let sql = "UPDATE tokens SET revoked = 1 WHERE id = ?1 OR id IN (SELECT token FROM identities WHERE name = ?2)";
        let tokens = transaction.execute(sql, params![token, name])?;
        // The coordinator's own identity has no token, and is never revoked.
        let sql = "UPDATE identities SET revoked = 1 WHERE token = ?1 OR name = ?2 AND token IS NOT NULL
            OR NOT revoked AND certificate_hash IN (SELECT secret_hash FROM tokens WHERE revoked) RETURNING id";
        let machines = transaction
            .prepare(sql)?
            .query_map(params![token, name], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        transaction.commit()?;
        Ok((tokens > 0).then_some(machines))
    }

    /// The machine is revoked from the start if its token has been meanwhile.
    pub fn add_peer(&self, credential: &Credential, name: &str, token: i64) -> Result<()> {
        let sql = "INSERT INTO identities (certificate_hash, key_hash, name, role, token, revoked)
            SELECT ?, ?, ?, role, id, revoked FROM tokens WHERE id = ?";
        self.0.lock().execute(sql, params![credential.certificate.0, credential.key().0, name, token])?;
        Ok(())
    }

    /// The identity of those who show a token with each request, made at the first. It has the hash of
    /// the secret in place of a certificate's. That of a token which admits nobody is not made, and has no id.
    pub fn bearer(&self, secret: Fingerprint) -> Result<Option<Peer>> {
        let sql = "SELECT ifnull(i.id, 0), 'token ' || t.id, t.role, t.revoked, expires <= unixepoch()
            FROM tokens t LEFT JOIN identities i ON certificate_hash = secret_hash WHERE secret_hash = ?";
        let connection = self.0.lock();
        let Some(mut peer) = connection.prepare_cached(sql)?.query_row([secret.0], peer).optional()? else {
            return Ok(None);
        };
        if peer.id == 0 && !peer.revoked && !peer.expired && peer.role != Role::Agent {
            let sql = "INSERT INTO identities (certificate_hash, name, role, token)
                SELECT secret_hash, ?, role, id FROM tokens WHERE secret_hash = ?";
            peer.id = connection.prepare(sql)?.insert(params![peer.name, secret.0])?;
        }
        Ok(Some(peer))
    }

    /// Makes this the key of the coordinator's own home, in place of any other.
    pub fn set_own_peer(&self, credential: &Credential) -> Result<()> {
        let sql = "INSERT INTO identities (id, certificate_hash, key_hash, name, role)
            VALUES ((SELECT max(id) FROM identities WHERE token IS NULL), ?1, ?2, 'coordinator', 'admin')
            ON CONFLICT (id) DO UPDATE SET certificate_hash = ?1, key_hash = ?2, undated_until = NULL";
        self.0.lock().execute(sql, [credential.certificate.0, credential.key().0])?;
        Ok(())
    }

    /// Version 1 knew a machine only by its certificate, which renewal changes.
    pub fn learn_key(&self, peer: i64, credential: &Credential) -> Result<()> {
        let sql = "UPDATE identities SET key_hash = ? WHERE id = ? AND key_hash IS NULL";
        self.0.lock().execute(sql, params![credential.key().0, peer])?;
        Ok(())
    }

    pub fn peer(&self, credential: &Credential) -> Result<Option<Peer>> {
        let sql = "SELECT id, name, role, revoked, (certificate_hash = ?1 AND undated_until < unixepoch()) IS TRUE
            FROM identities WHERE certificate_hash = ?1 OR key_hash = ?2 ORDER BY id";
        let (connection, hashes) = (self.0.lock(), [credential.certificate.0, credential.key().0]);
        Ok(connection.prepare_cached(sql)?.query_row(hashes, peer).optional()?)
    }
}

/// From a row that begins with an identity's id, name, role, revocation and expiry.
pub(super) fn peer(row: &Row) -> rusqlite::Result<Peer> {
    Ok(Peer { id: row.get(0)?, name: row.get(1)?, role: role(row, 2)?, revoked: row.get(3)?, expired: row.get(4)? })
}

fn role(row: &Row, column: usize) -> rusqlite::Result<Role> {
    super::word(row, column, |name| name.parse().ok())
}
