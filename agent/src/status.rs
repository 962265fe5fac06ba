//! What an agent is doing, and why.

use std::fmt;

use gleaner_protocol::Offer;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contact {
    #[default]
    Connecting,
    Connected,
    Failed {
        why: String,
        /// It may mend with nobody's help.
        passing: bool,
    },
}

/// What is known to the process that is connected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub contact: Contact,
    /// It has a part in a query.
    pub busy: bool,
    pub offer: Option<Offer>,
    /// Why the machine may suspend in the middle of a query.
    pub may_suspend: Option<String>,
}

#[derive(Default)]
pub struct Board(pub(crate) watch::Sender<Condition>);

impl Board {
    pub(crate) fn update(&self, change: impl FnOnce(&mut Condition)) {
        self.0.send_if_modified(|condition| {
            let before = condition.clone();
            change(condition);
            before != *condition
        });
    }

    /// Returns what it was before.
    pub(crate) fn set_contact(&self, mut contact: Contact) -> Contact {
        self.update(|condition| std::mem::swap(&mut condition.contact, &mut contact));
        contact
    }

    pub(crate) fn connected(&self) {
        self.set_contact(Contact::Connected);
    }

    /// By choice. A failure to connect still stands.
    pub(crate) fn disconnected(&self) {
        self.update(|condition| {
            condition.busy = false;
            if condition.contact == Contact::Connected {
                condition.contact = Contact::Connecting;
            }
        });
    }

    pub fn offer(&self, offer: Offer) {
        self.update(|condition| condition.offer = Some(offer));
    }

    pub(crate) async fn until_busy(&self, busy: bool) {
        _ = self.0.subscribe().wait_for(|condition| condition.busy == busy).await;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    /// Why its policy keeps it from working.
    pub resting: Option<String>,
    /// What ended its last try at working.
    pub failure: Option<String>,
    pub contact: Contact,
    pub busy: bool,
    /// What it cannot see or do on this machine.
    pub notes: Vec<String>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.name)?;
        match (self.failure.as_ref().or(self.resting.as_ref()), &self.contact) {
            (Some(reason), _) => write!(f, "resting: {reason}")?,
            (None, Contact::Connected) if self.busy => f.write_str("working")?,
            (None, Contact::Connected) => f.write_str("ready, with no query to work on")?,
            (None, Contact::Connecting) => f.write_str("connecting")?,
            (None, Contact::Failed { .. }) => f.write_str("not working")?,
        }
        if let Contact::Failed { why, .. } = &self.contact {
            write!(f, "\n  not connected: {why}")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))
    }
}
