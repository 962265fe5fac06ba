//! Whose turn it is: the client that has had least of the pool, then its stage that has had least.

use std::collections::BTreeMap;

use gleaner_protocol::{ClientId, StageId};

/// A query is absent between its stages, so a client counts as present for this long after one.
const LINGER_SECONDS: f64 = 1.0;

#[derive(Default)]
pub(super) struct Fairness {
    /// The work handed out for each.
    clients: BTreeMap<ClientId, f64>,
    stages: BTreeMap<StageId, (ClientId, f64)>,
    contended_until: f64,
}

impl Fairness {
    /// A newcomer starts level with whoever is next, so it neither waits nor shuts others out.
    pub(super) fn admit(&mut self, stage: StageId, client: ClientId) {
        let level = least(self.clients.values().copied());
        self.clients.entry(client).or_insert(level);
        let siblings = self.stages.values().filter(|(owner, _)| *owner == client);
        self.stages.insert(stage, (client, least(siblings.map(|&(_, served)| served))));
    }

    pub(super) fn dismiss(&mut self, stage: StageId, now: f64) {
        if self.clients.len() > 1 {
            self.contended_until = now + LINGER_SECONDS;
        }
        let Some((client, _)) = self.stages.remove(&stage) else { return };
        if self.stages.values().all(|(owner, _)| *owner != client) {
            self.clients.remove(&client);
        }
    }

    pub(super) fn charge(&mut self, stage: StageId, work: f64) {
        if let Some((client, served)) = self.stages.get_mut(&stage) {
            *served += work;
            self.clients.entry(*client).and_modify(|served| *served += work);
        }
    }

    /// A stage saves up no turns on agents that cannot run it. If it did, it and every newcomer
    /// that started level with it would later shut the others out.
    pub(super) fn pass_over(&mut self, passed: StageId, chosen: StageId) {
        let ((client, _), (other, served)) = (self.stages[&passed], self.stages[&chosen]);
        if client == other {
            self.stages.insert(passed, (client, served));
        } else {
            self.clients.insert(client, self.clients[&other]);
        }
    }

    pub(super) fn is_contended(&self, now: f64) -> bool {
        self.clients.len() > 1 || now < self.contended_until
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.stages.is_empty()
    }

    /// The stages in the order of their claims. A tie goes to the newer, which may be short.
    pub(super) fn order(&self) -> Vec<StageId> {
        let mut order: Vec<StageId> = self.stages.keys().rev().copied().collect();
        let claim = |stage: &StageId| {
            let (client, served) = self.stages[stage];
            (self.clients[&client], served)
        };
        order.sort_by(|a, b| {
            let (a, b) = (claim(a), claim(b));
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        order
    }
}

fn least(served: impl Iterator<Item = f64>) -> f64 {
    served.min_by(f64::total_cmp).unwrap_or(0.0)
}
