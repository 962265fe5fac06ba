//! What `status` says of agents.

use gleaner_bench::lab::wait_for;
use gleaner_protocol::{
    Ability, AgentProfile, ByteCount, Offer, Rate, RestingAgent,
    transport::{Link, Request, enrol},
};

use super::Pool;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_agent_is_listed_once_as_it_works_and_rests() {
    let pool = Pool::start(&[]);
    let (identity, _) = enrol(&pool.token.parse().unwrap(), "desk", true).await.unwrap();
    let (first, second) = (Link::open(&identity).await.unwrap(), Link::open(&identity).await.unwrap());
    let abilities = vec![Ability::Python, Ability::Export("assays".into())];
    let offer = Offer { abilities, notes: vec!["no driver\u{1b}".into()], price: 0.25 };
    let shows = |state: &str| {
        let listed = || Ok(Some(pool.run("head", &["status"])).filter(|shown| shown.contains(state)));
        let shown = wait_for(state, listed).unwrap();
        let once = |part| shown.matches(part).count() == 1;
        assert!(["desk", "Python, export assays", "no driver\\u{1b}", "0.25"].into_iter().all(once), "{shown}");
    };

    let profile = AgentProfile {
        name: "other".into(),
        threads: 1,
        memory: ByteCount::mib(64),
        rate: Rate(1.0),
        offer: offer.clone(),
    };
    let mut working = first.request(&Request::Work(profile)).await.unwrap();
    working.1.reply().await.unwrap();
    shows("idle");

    let resting = |reason: &str| RestingAgent { name: "other".into(), reason: reason.into(), offer: offer.clone() };
    let (mut news, mut replies) = second.request(&Request::Rest(resting("its owner is here"))).await.unwrap();
    replies.reply().await.unwrap();
    shows("resting: its owner is here");
    news.send(&resting("on battery")).await.unwrap();
    shows("resting: on battery");

    drop(news);
    wait_for("it to go", || Ok(pool.run("head", &["status"]).contains("no agent is connected").then_some(()))).unwrap();
}
