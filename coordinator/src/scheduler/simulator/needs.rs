//! Stages that only some agents may run.

use gleaner_protocol::{Ability, ByteCount};

use super::{
    faults::{check, check_failure, cores},
    scenario::{Blow, Fault, Hardware, Job, Scenario},
    world::simulate,
};

const PYTHON: Hardware = Hardware { has_python: true, ..Hardware::CORE };

fn in_python(work: f64) -> Job {
    let mut job = Job::scan(work, 160);
    job.shape.needs.abilities.push(Ability::Python);
    job
}

#[test]
fn only_agents_with_the_memory_take_part() {
    let mut job = Job::scan(1.0, 160);
    job.shape.needs.memory = ByteCount::mib(2048);
    let large = Hardware { memory: ByteCount::mib(2048), speed: 0.2, ..Hardware::CORE };
    assert_eq!(check(vec![Hardware::CORE, large], vec![job], &[]).last().atoms, [(1, 160)].into());
}

#[test]
fn a_stage_waits_for_another_able_agent_when_its_only_one_dies() {
    let job = in_python(1.0).with(0.3, Fault::Hit(0, Blow::Kill)).with(60.0, Fault::Join(PYTHON));
    let report = check(vec![PYTHON, Hardware::CORE], vec![job], &["kill"]);
    assert!((60.0..61.0).contains(&report.last().seconds), "{report:?}");
}

#[test]
fn a_refusal_by_every_able_agent_fails_the_stage() {
    let lacking = Hardware { has_mount: false, ..PYTHON };
    check_failure(vec![lacking, Hardware::CORE, lacking], Job { needs_mount: true, ..in_python(1.0) }, "no mount");
}

#[test]
fn a_waiting_stage_holds_nobody_up_and_saves_up_no_turns() {
    let mut scenario = Scenario::new(7, cores(2), vec![Job::scan(24.0, 2400)]);
    scenario.clients.push(vec![in_python(1.0)]);
    scenario.clients.push(vec![Job { delay: 10.0, ..Job::scan(40.0, 4000) }]);
    let report = simulate(&scenario);
    // Alone for 10 s, and then with half of the pool for the last 4 s of its work.
    assert!((13.5..15.0).contains(&report.last().seconds) && report.fired["unmet needs"] == 1, "{report:?}");
}

#[test]
fn an_avoided_agent_works_only_while_it_is_the_only_one() {
    let mut job = Job::scan(4.0, 160);
    job.shape.needs.avoids.push(Ability::Python);
    let atoms = |pool, job, faults| check(pool, vec![job], faults).last().atoms.clone();
    assert_eq!(atoms(vec![PYTHON, Hardware::CORE], job.clone(), &[]), [(1, 160)].into());
    let joined = atoms(vec![PYTHON], job.clone().with(1.0, Fault::Join(Hardware::CORE)), &["join"]);
    let left = atoms(vec![Hardware::CORE, PYTHON], job.with(1.0, Fault::Hit(0, Blow::Leave)), &["leave"]);
    assert!((35..60).contains(&joined[&0]) && (30..45).contains(&left[&0]), "{joined:?} {left:?}");
}
