//! A pool whose one GPU agent dies. The agents are within this process, so that one can offer a
//! GPU on a machine that has none.

use std::{future::ready, sync::Arc};

use arrow::{array::AsArray, datatypes::Int64Type};
use futures::StreamExt;
use gleaner_coordinator::{
    server::{Asker, Engine, Settings},
    store::Store,
};
use gleaner_operators::{Equipment, Executor};
use gleaner_protocol::{
    Ability, AgentProfile, ByteCount, ClientId, Offer, Outcome, QueryEvent, QueryReport, Rate, ToAgent,
};
use gleaner_shared_fs::{Roots, Storage, Workspace, spool};
use tokio::{runtime::Handle, task::JoinSet};

const SCORE: &str = "CREATE FUNCTION score(BIGINT) RETURNS BIGINT LANGUAGE python WITH (gpu = 'prefer') AS $$
import time
def score(ids):
    time.sleep(len(ids) / 2000)
    return [id * id for id in ids.to_pylist()]
$$";

/// The result's one number, if it has any.
async fn ask(engine: &Arc<Engine>, sql: &str) -> (Option<i64>, QueryReport) {
    let asker = Asker { client: ClientId(0), name: "test".into(), is_admin: true, budget: None };
    let (mut events, mut number) = (engine.query(sql.into(), asker), None);
    loop {
        match events.next().await.unwrap() {
            QueryEvent::Rows(rows) => {
                number = spool::decode(rows).unwrap().column(0).as_primitive_opt::<Int64Type>().map(|n| n.value(0));
            }
            QueryEvent::Done(report) => return (number, report),
            QueryEvent::Failed(why) => panic!("{why}"),
            _ => {}
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_cpus_finish_what_the_only_gpu_agent_began() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings {
        memory: ByteCount::mib(4096),
        scratch: folder.path().to_owned(),
        spool: None,
        workspace: Workspace::open(folder.path(), false).unwrap(),
        policy: Default::default(),
        placement: Default::default(),
        equipment: Equipment { python: Some("python3".into()), ..Equipment::default() },
    };
    let storage = Arc::new(Storage::new(Roots::Anywhere(Vec::new())).unwrap());
    let engine = Engine::new(storage, Arc::new(Store::in_memory().unwrap()), settings, Handle::current()).unwrap();
    let mut agents = JoinSet::new();
    // The agent dies on being given the unit after its last.
    let mut attach = |name: &str, abilities, mut units: usize| {
        let (offer, memory) = (Offer { abilities, ..Offer::default() }, ByteCount::mib(2048));
        let mut attached =
            engine.attach(AgentProfile { name: name.into(), threads: 1, memory, rate: Rate(1.0), offer });
        let executor = Executor::new(engine.worker(), attached.link.clone(), Handle::current(), 1);
        let lives = move |order: &ToAgent| {
            units -= usize::from(matches!(order, ToAgent::Run { .. }));
            ready(units > 0)
        };
        agents.spawn(async move { executor.obey(attached.orders().take_while(lives)).await });
    };
    attach("cpu", vec![Ability::Python], usize::MAX);
    ask(&engine, SCORE).await;
    ask(&engine, "CREATE TABLE ids AS SELECT value AS id FROM generate_series(1, 3000)").await;
    ask(&engine, "EXPLAIN SELECT score(id) FROM ids").await;

    attach("gpu", vec![Ability::Python, Ability::Gpu], 2);
    let (sum, report) = ask(&engine, "SELECT sum(score(id)) FROM ids").await;
    assert!(report.attempts().any(|attempt| attempt.agent == "gpu" && attempt.outcome == Outcome::Lost), "{report:?}");
    assert_eq!(sum, Some((1..=3000).map(|id| id * id).sum()));
}
