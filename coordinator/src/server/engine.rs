//! Takes statements and answers them, whoever asks and however agents are attached.

use std::{
    collections::BTreeMap,
    future::ready,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::array::RecordBatch;
use datafusion::{common::exec_err, error::Result};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use gleaner_operators::{Equipment, Worker, classify, external};
use gleaner_protocol::{
    AgentProfile, ByteCount, PoolStatus, Progress, QueryEvent, QueryId, QueryStatus, RestingAgent, transport::BatchUse,
};
use gleaner_shared_fs::{
    Storage, Workspace,
    spool::{self, Spool},
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    Asker, Attached,
    batches::Asked,
    company::Company,
    pool::Pool,
    query::{Answer, Query},
};
use crate::{
    catalog::{Catalog, export},
    planner::{Placement, PoolModel},
    scheduler::Policy,
    store::Store,
};

pub(super) const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub struct Settings {
    /// Half for the spool, and half for the stages that the coordinator runs.
    pub memory: ByteCount,
    /// Where the spool and operators go when they outgrow that.
    pub scratch: PathBuf,
    /// A URL, if the spool goes to a bucket instead.
    pub spool: Option<PathBuf>,
    pub workspace: Workspace,
    pub policy: Policy,
    pub placement: Placement,
    /// For an agent within this process. A coordinator has none.
    pub equipment: Equipment,
}

pub struct Engine {
    pub(super) pool: Arc<Pool>,
    pub(super) worker: Arc<Worker>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) store: Arc<Store>,
    pub(super) compute: Handle,
    pub(super) company: Company,
    link_bytes_per_second: f64,
    placement: Placement,
    query_ids: AtomicU64,
    queries: Mutex<BTreeMap<QueryId, Entry>>,
    resting: Mutex<Vec<Weak<Mutex<RestingAgent>>>>,
    _clock: AbortOnDropHandle<()>,
}

struct Entry {
    query: Arc<Query>,
    /// Its write has begun to take effect.
    writing: bool,
}

impl Engine {
    /// Planning and merging run on `compute`, and the rest on the caller's runtime.
    pub fn new(storage: Arc<Storage>, store: Arc<Store>, settings: Settings, compute: Handle) -> Result<Arc<Self>> {
        let half = ByteCount(settings.memory.0 / 2);
        let worker = Worker::new(storage, half, &settings.scratch, settings.equipment)?;
        let catalog = Catalog::new(&worker, store.clone(), settings.workspace)?;
        let link_bytes_per_second = settings.policy.link_bytes_per_second;
        let pool = Arc::new(Pool::new(Spool::new(settings.spool.unwrap_or(settings.scratch), half), settings.policy));
        export::register(&catalog.session(), pool.clone());
        let clock = tokio::spawn({
            let pool = pool.clone();
            async move { pool.keep_time().await }
        });
        Ok(Arc::new(Self {
            pool,
            worker,
            catalog,
            store,
            compute,
            company: Company::default(),
            link_bytes_per_second,
            placement: settings.placement,
            query_ids: AtomicU64::new(1),
            queries: Mutex::default(),
            resting: Mutex::default(),
            _clock: AbortOnDropHandle::new(clock),
        }))
    }

    pub fn attach(&self, profile: AgentProfile) -> Attached {
        Attached::new(self, profile)
    }

    pub fn worker(&self) -> Arc<Worker> {
        self.worker.clone()
    }

    /// Lists an agent as resting for as long as the entry is held.
    pub(super) fn rest(&self, agent: RestingAgent) -> Arc<Mutex<RestingAgent>> {
        let (entry, mut resting) = (Arc::new(Mutex::new(agent)), self.resting.lock());
        resting.retain(|other| other.strong_count() > 0);
        resting.push(Arc::downgrade(&entry));
        entry
    }

    pub(super) fn resting(&self) -> Vec<RestingAgent> {
        self.resting.lock().iter().filter_map(Weak::upgrade).map(|agent| agent.lock().clone()).collect()
    }

    pub(super) fn progress(&self, id: QueryId) -> Option<Progress> {
        let query = self.queries.lock().get(&id)?.query.clone();
        Some(query.progress(self))
    }

    /// Must come before a write takes effect. From then on the query is neither withdrawn nor, after
    /// a crash, started again.
    pub async fn before_write(&self, id: QueryId) -> Result<()> {
        match self.queries.lock().get_mut(&id) {
            Some(entry) => entry.writing = true,
            None => return exec_err!("the query was cancelled"),
        }
        self.store.call(move |store| store.begin_effect(id)).await.map_err(external)
    }

    /// Makes sure that the query writes nothing, unless it is too late, and says which.
    pub(super) fn withdraw(&self, id: QueryId) -> bool {
        let mut queries = self.queries.lock();
        let in_time = queries.get(&id).is_none_or(|entry| !entry.writing);
        if in_time {
            queries.remove(&id);
        }
        in_time
    }

    pub fn status(&self) -> PoolStatus {
        let status = |Entry { query, .. }: &Entry| QueryStatus {
            id: query.id,
            client: query.asker.name.clone(),
            seconds: query.seconds(&self.pool),
            waiting: query.progress(self).waiting,
        };
        let queries = self.queries.lock().values().map(status).collect();
        PoolStatus { agents: self.pool.agents(), resting: self.resting(), queries, spool: self.pool.spool.size() }
    }

    pub(super) fn pool_model(&self) -> PoolModel {
        let agents = self.pool.agents();
        let rate: f64 = agents.iter().map(|agent| agent.rate.0).sum();
        PoolModel {
            agents: agents.len().max(1) as f64,
            threads: agents.iter().map(|agent| f64::from(agent.threads)).sum::<f64>().max(1.0),
            memory: agents.iter().map(|agent| agent.memory).min().unwrap_or(ByteCount::mib(4096)),
            work_per_byte: rate / self.link_bytes_per_second,
            relayed: agents.iter().filter(|agent| agent.relayed.0 > 0).count() as f64 / agents.len().max(1) as f64,
            small_work: 0.005,
            placement: self.placement,
        }
    }

    /// Runs one statement. Dropping the stream cancels it everywhere.
    pub fn query(self: &Arc<Self>, sql: String, asker: Asker) -> BoxStream<'static, QueryEvent> {
        self.query_as(QueryId(self.query_ids.fetch_add(1, Relaxed)), sql.into(), asker)
    }

    /// The events of each statement in turn. The caller stops at a failure.
    pub fn batch(
        self: &Arc<Self>,
        statements: Vec<String>,
        wanted: BatchUse,
        asker: Asker,
    ) -> BoxStream<'static, QueryEvent> {
        let (engine, id) = (self.clone(), QueryId(self.query_ids.fetch_add(1, Relaxed)));
        stream::iter(Asked::batch(statements, wanted))
            .flat_map(move |asked| engine.query_as(id, asked, asker.clone()))
            .boxed()
    }

    /// With an id from the history.
    pub(super) fn query_as(
        self: &Arc<Self>,
        id: QueryId,
        asked: Asked,
        asker: Asker,
    ) -> BoxStream<'static, QueryEvent> {
        let query = Arc::new(Query::new(id, asker, &self.pool));
        self.queries.lock().insert(id, Entry { query: query.clone(), writing: false });
        let listed = Listed { engine: self.clone(), query };
        let (engine, query) = (self.clone(), listed.query.clone());
        let answer = async move { query.respond(&engine, asked).await }.instrument(tracing::info_span!("query", %id));
        let answer = AbortOnDropHandle::new(self.compute.spawn(answer));

        let steps = stream::unfold(Some((listed, answer)), |running| async {
            let (listed, mut answer) = running?;
            let failed = |why| stream::iter([QueryEvent::Failed(why)]).boxed();
            let events = match tokio::time::timeout(PROGRESS_EVERY, &mut answer).await {
                Err(_) => {
                    let progress = QueryEvent::Progress(listed.query.progress(&listed.engine));
                    return Some((stream::iter([progress]).boxed(), Some((listed, answer))));
                }
                Ok(Ok(Ok(answer))) => listed.finish(answer).boxed(),
                Ok(Ok(Err(error))) => failed(classify(&error).to_string()),
                Ok(Err(_)) => failed("an internal error stopped the query; the coordinator's log has it".into()),
            };
            Some((events, None))
        });
        stream::iter([QueryEvent::Accepted(id)]).chain(steps.flatten()).boxed()
    }
}

/// A query's entry in the status, which lasts until its last row is sent.
struct Listed {
    engine: Arc<Engine>,
    query: Arc<Query>,
}

impl Listed {
    fn finish(self, answer: Answer) -> impl Stream<Item = QueryEvent> + use<> {
        let done = QueryEvent::Done(self.query.report(&self.engine.pool));
        let whole = |batch: &RecordBatch| match spool::encode(batch) {
            Ok(bytes) => QueryEvent::Rows(bytes),
            Err(error) => QueryEvent::Failed(error.to_string()),
        };
        let event = |piece: gleaner_shared_fs::Result<_>| {
            piece.map_or_else(|error| QueryEvent::Failed(error.to_string()), QueryEvent::Rows)
        };
        let rows = match answer {
            Answer::Nothing => stream::empty().boxed(),
            Answer::Batch(batch) => stream::iter([whole(&batch)]).boxed(),
            Answer::Spooled(rows) if rows.pieces.is_empty() => {
                stream::iter([whole(&RecordBatch::new_empty(rows.schema.clone()))]).boxed()
            }
            Answer::Spooled(rows) => {
                spool::read((0..rows.pieces.len()).map(move |piece| rows.pieces[piece].clone())).map(event).boxed()
            }
            Answer::Shared(rows) => rows.read().map(event).boxed(),
        };
        let until_failure = |failed: &mut bool, event| {
            ready((!std::mem::replace(failed, matches!(event, QueryEvent::Failed(_)))).then_some(event))
        };
        rows.chain(stream::iter([done])).scan(false, until_failure).inspect(move |_| _ = &self)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.engine.queries.lock().remove(&self.query.id);
    }
}
