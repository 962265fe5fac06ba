//! Keeps an agent connected, through restarts, sleep and changes of address.

use std::time::Duration;

use gleaner_protocol::transport::{Error, Link, Result};
use tokio::time::sleep;

use crate::{Board, Contact, Enrolment};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// After a refusal or another version, which only an administrator can mend.
const HOPELESS_PAUSE: Duration = Duration::from_secs(60);
const RENEWAL_PAUSE: Duration = Duration::from_secs(3600);

/// Calls `serve` with each new connection until `end`, and then says goodbye. `serve` calls
/// [`Board::connected`] once it is accepted, and returns why the connection broke.
pub(crate) async fn keep_connected(
    enrolment: &Enrolment,
    board: &Board,
    end: impl Future<Output = ()>,
    serve: impl AsyncFn(&Link) -> Error,
) -> Result<()> {
    let mut dialler = Dialler { enrolment, board, link: None, token_spent: false };
    let ended = tokio::select! {
        biased;
        () = end => Ok(()),
        error = dialler.persist(serve) => Err(error),
    };
    dialler.hang_up().await;
    ended
}

struct Dialler<'a> {
    enrolment: &'a Enrolment,
    board: &'a Board,
    link: Option<Link>,
    /// If the identity that it gave is refused, so would another be.
    token_spent: bool,
}

impl Dialler<'_> {
    /// Unless it is patient, an agent gives up when trying again cannot help, and when it has
    /// never been enrolled and nothing answers.
    async fn persist(&mut self, serve: impl AsyncFn(&Link) -> Error) -> Error {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut broke = self.connect(false, &serve).await;
            // A machine that was revoked, or off for a year, may have been given a new token since.
            if broke.is_none() || matches!(broke, Some(Error::Refused(_))) && !self.token_spent {
                broke = self.connect(true, &serve).await.or(broke);
            }
            let broke = broke.unwrap_or_else(|| Error::File(self.enrolment.path.clone(), "it is gone".into()));
            let unanswered = matches!(broke, Error::Absent(_)) && !self.enrolment.path.exists();
            if !self.enrolment.patient && (unanswered || !broke.is_passing()) {
                return broke;
            }
            let contact = Contact::Failed { why: broke.to_string(), passing: broke.is_passing() };
            let before = self.board.set_contact(contact.clone());
            if before != contact {
                tracing::warn!("{broke}; trying again");
            }
            pause = if before == Contact::Connected { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            let pause = if broke.is_passing() { pause } else { HOPELESS_PAUSE };
            // So that a room of machines does not call all at once.
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Why the connection failed or broke, or `None` if there is no identity to connect with.
    async fn connect(&mut self, afresh: bool, serve: &impl AsyncFn(&Link) -> Error) -> Option<Error> {
        let identity = if afresh { self.enrolment.enrol().await } else { self.enrolment.identity() };
        self.token_spent |= afresh && identity.is_ok();
        let opened = match identity.transpose()? {
            Ok(identity) => Link::open(&identity).await,
            Err(error) => Err(error),
        };
        let link = match opened {
            Ok(link) => &*self.link.insert(link),
            Err(error) => return Some(error),
        };
        let renewing = async {
            loop {
                let renewed = link.renew(&self.enrolment.path).await;
                let renewed = renewed.inspect_err(|error| tracing::debug!("cannot renew the certificate: {error}"));
                sleep(renewed.unwrap_or(RENEWAL_PAUSE)).await;
            }
        };
        let broke = tokio::select! {
            broke = serve(link) => broke,
            never = renewing => never,
        };
        self.hang_up().await;
        Some(broke)
    }

    async fn hang_up(&mut self) {
        if let Some(link) = self.link.take() {
            link.close().await;
        }
    }
}
