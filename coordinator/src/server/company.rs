//! Merges queries under load. A query runs at once unless one of its shape is running. Those that
//! arrive meanwhile, from any clients, wait for that one and then run as a batch.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gleaner_protocol::{ByteCount, StageReport};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Engine, query::Query, running::Running};
use crate::batch::{Batch, Outcome, Reading, Rows, Shape};

/// However long the query ahead takes.
const MOST_WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Company(Mutex<HashMap<Shape, Weak<Lane>>>);

/// Lasts while any query of its shape runs or waits.
#[derive(Default)]
pub(super) struct Lane {
    running: Arc<AsyncMutex<()>>,
    gathering: Mutex<Option<Gathering>>,
    /// Queries that waited could not be shared, so no more need wait.
    is_in_vain: AtomicBool,
}

struct Gathering {
    party: Weak<Party>,
    members: Vec<(String, oneshot::Sender<Turn>)>,
}

/// Its run stops when its last member leaves.
struct Party {
    query: Arc<Query>,
    _run: AbortOnDropHandle<()>,
}

pub(super) enum Turn {
    Shared(Rows),
    Alone(Option<Arc<Held>>),
}

/// Others of its shape gather while this is held.
type Held = (Arc<Lane>, Option<OwnedMutexGuard<()>>);

/// A party's stage on a member's clock. How many rows it gave would tell of the others' queries.
pub(super) fn as_seen_by(member: &Query, party: &Query, stage: StageReport) -> StageReport {
    StageReport { rows: 0, bytes: ByteCount(0), ..stage }.later(party.began.as_secs_f64() - member.began.as_secs_f64())
}

impl Company {
    fn lane(&self, shape: Shape) -> Arc<Lane> {
        let mut lanes = self.0.lock();
        lanes.retain(|_, lane| lane.strong_count() > 0);
        let known = lanes.entry(shape).or_default();
        known.upgrade().unwrap_or_else(|| {
            let lane = Arc::default();
            *known = Arc::downgrade(&lane);
            lane
        })
    }

    pub(super) async fn join(engine: &Arc<Engine>, query: &Query, sql: &str) -> Turn {
        let Some(reading) = Reading::of(sql) else { return Turn::Alone(None) };
        let lane = engine.company.lane(reading.shape);
        let running = lane.running.clone().try_lock_owned().ok();
        if running.is_some() || lane.is_in_vain.load(Relaxed) {
            return Turn::Alone(Some(Arc::new((lane, running))));
        }
        let (sender, turn) = oneshot::channel();
        let party = lane.gather(engine, query, (sql.to_owned(), sender));
        *query.party.lock() = Arc::downgrade(&party.query);
        let turn = turn.await.unwrap_or(Turn::Alone(None));
        *query.party.lock() = Weak::new();
        if let Turn::Shared(_) = turn {
            let stages = party.query.reports.lock().clone();
            query.reports.lock().extend(stages.into_iter().map(|stage| as_seen_by(query, &party.query, stage)));
        }
        turn
    }
}

impl Lane {
    fn gather(
        self: &Arc<Self>,
        engine: &Arc<Engine>,
        first: &Query,
        member: (String, oneshot::Sender<Turn>),
    ) -> Arc<Party> {
        let mut gathering = self.gathering.lock();
        if let Some(gathering) = &mut *gathering
            && let Some(party) = gathering.party.upgrade()
        {
            gathering.members.push(member);
            return party;
        }
        let query = Arc::new(Query::new(first.id, first.asker.clone(), &engine.pool));
        let run = self.clone().run(engine.clone(), query.clone()).instrument(tracing::info_span!("merged queries"));
        let party = Arc::new(Party { query, _run: AbortOnDropHandle::new(engine.compute.spawn(run)) });
        *gathering = Some(Gathering { party: Arc::downgrade(&party), members: vec![member] });
        party
    }

    async fn run(self: Arc<Self>, engine: Arc<Engine>, query: Arc<Query>) {
        let running = tokio::time::timeout(MOST_WAIT, self.running.clone().lock_owned()).await.ok();
        let is_own =
            |gathering: &mut Gathering| gathering.party.upgrade().is_some_and(|p| Arc::ptr_eq(&p.query, &query));
        let Some(Gathering { members, .. }) = self.gathering.lock().take_if(is_own) else { return };
        let (statements, senders): (Vec<_>, Vec<_>) = members.into_iter().filter(|(_, to)| !to.is_closed()).unzip();
        let (mut batch, held) = (Batch::new(statements), Arc::new((self.clone(), running)));
        let runner = Running::new(&query, &engine, false);
        for (number, sender) in senders.into_iter().enumerate() {
            _ = sender.send(match batch.outcome(number, &engine.site(&runner)).await {
                Outcome::Shared(rows) => Turn::Shared(rows),
                Outcome::Alone(_) => Turn::Alone(Some(held.clone())),
            });
        }
        self.is_in_vain.store(batch.count() > 1 && batch.notes.is_empty(), Relaxed);
    }
}
