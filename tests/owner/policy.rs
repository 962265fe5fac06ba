//! The desktop policy, as pure logic.

use std::{fs, time::Duration};

use gleaner_agent::{
    policy::{Hours, Judge, Readings, Reason, Rules, Usage},
    system::on_battery,
};
use gleaner_protocol::ByteCount;

const IDLE: Duration = Duration::from_secs(300);

fn judge(hours: &[&str]) -> Judge {
    let hours = hours.iter().map(|hours| hours.parse().unwrap()).collect();
    Judge::new(Rules {
        idle: IDLE,
        most_load: 0.5,
        keep_free: ByteCount::mib(1024),
        memory: ByteCount::mib(4096),
        hours,
    })
}

/// Noon on a Monday, with nobody there.
fn quiet() -> Readings {
    let usage = Usage { load: 0.1, gpu_percent: 5, free_memory: ByteCount::mib(8192), on_battery: false };
    Readings { time: "2026-06-01T12:00".parse().unwrap(), at_desk: false, terminals_idle: Duration::MAX, usage }
}

fn at(judge: &mut Judge, second: u64, working: bool, change: impl FnOnce(&mut Readings)) -> Option<Reason> {
    let mut readings = quiet();
    change(&mut readings);
    judge.judge(Duration::from_secs(second), working, &readings)
}

#[test]
fn the_owner_stops_work_at_once_and_for_the_idle_time() {
    let judge = &mut judge(&[]);
    assert_eq!(at(judge, 0, true, |_| ()), None);
    assert_eq!(at(judge, 1, true, |now| now.at_desk = true), Some(Reason::Desk));
    assert_eq!(at(judge, 300, false, |_| ()), Some(Reason::Owner(IDLE)));
    assert_eq!(at(judge, 301, false, |_| ()), None);
    assert_eq!(at(judge, 302, true, |now| now.terminals_idle = IDLE / 2), Some(Reason::Owner(IDLE)));
    assert_eq!(at(judge, 452, false, |now| now.terminals_idle = IDLE), None);
}

#[test]
fn other_needs_stop_work_until_they_have_been_gone_for_a_while() {
    let cases: [(fn(&mut Readings), _); 4] = [
        (|now| now.usage.load = 0.6, Reason::Load),
        (|now| now.usage.gpu_percent = 26, Reason::Gpu),
        (|now| now.usage.free_memory = ByteCount::mib(1000), Reason::Memory),
        (|now| now.usage.on_battery = true, Reason::Battery),
    ];
    for (need, reason) in cases {
        let judge = &mut judge(&[]);
        let verdicts = [at(judge, 0, true, need), at(judge, 29, false, |_| ()), at(judge, 31, false, |_| ())];
        assert_eq!(verdicts, [Some(reason), Some(reason), None]);
    }
}

#[test]
fn a_worker_gets_only_memory_that_it_can_keep() {
    let free = |mib| move |now: &mut Readings| now.usage.free_memory = ByteCount::mib(mib);
    let judge = &mut judge(&[]);
    assert_eq!((at(judge, 0, false, free(9000)), judge.spare_memory()), (None, ByteCount::mib(4096)));
    assert_eq!((at(judge, 1, false, free(3072)), judge.spare_memory()), (None, ByteCount::mib(2048)));
    assert_eq!(at(judge, 2, true, free(1100)), None);
    assert_eq!(at(judge, 3, false, free(1100)), Some(Reason::Memory));
}

#[test]
fn hours() {
    let cases = [
        ("18:00-08:00", "01T17:59", false),
        ("18:00-08:00", "01T18:00", true),
        ("18:00-08:00", "02T07:59", true),
        ("18:00-08:00", "02T08:00", false),
        ("9:00-17:00", "03T12:00", true),
        ("sat-sun", "05T23:59", false),
        ("sat-sun", "06T00:00", true),
        ("sat-sun", "07T23:59", true),
        ("Fri-Mon", "01T12:00", true),
        ("fri-mon", "02T12:00", false),
        ("mon-fri 18:00-08:00", "06T07:00", true),
        ("mon-fri 18:00-08:00", "06T19:00", false),
        ("mon-fri 18:00-08:00", "01T07:00", false),
        ("sun 22:00-24:00", "07T23:59", true),
        ("sun 22:00-02:00", "08T01:00", true),
    ];
    for (hours, time, within) in cases {
        let verdict = at(&mut judge(&["wed 03:00-04:00", hours]), 0, true, |now| {
            now.time = format!("2026-06-{time}").parse().unwrap();
        });
        assert_eq!(verdict, (!within).then_some(Reason::Hours), "{hours} at {time}");
    }
    for bad in ["", "18-08", "24:00-01:00", "10:60-11:00", "1:00-25:00", "noon", "mon tue", "mon 1:00-2:00 x", "1:00"] {
        assert!(bad.parse::<Hours>().is_err(), "{bad}");
    }
}

#[test]
fn only_the_machines_own_battery_counts() {
    let folder = tempfile::tempdir().unwrap();
    let set = |supply: &str, values: &[(&str, &str)]| {
        let supply = folder.path().join(supply);
        fs::create_dir_all(&supply).unwrap();
        values.iter().for_each(|(name, value)| fs::write(supply.join(name), format!("{value}\n")).unwrap());
        on_battery(folder.path())
    };
    assert!(!set("mouse", &[("type", "Battery"), ("scope", "Device"), ("status", "Discharging"), ("online", "1")]));
    assert!(!set("AC", &[("type", "Mains"), ("online", "0")]));
    assert!(set("BAT0", &[("type", "Battery"), ("status", "Discharging")]));
    assert!(!set("AC", &[("online", "1")]));
}
