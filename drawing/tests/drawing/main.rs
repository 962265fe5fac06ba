//! Drawings, read back as XML.

use std::ops::Range;

use gleaner_drawing::{Agents, Bar, Mark, Timeline, bars, rectangle};
use gleaner_protocol::{AttemptReport, ByteCount, Origin, Outcome, StageId, StageReport, StageState, Unit};
use quick_xml::{Reader, events::Event};

fn attempt(agent: &str, rows: Range<u32>, time: Range<f64>, origin: Origin, outcome: Outcome) -> AttemptReport {
    AttemptReport {
        agent: agent.into(),
        unit: Unit { columns: 0..1, rows },
        share: 0.0,
        origin,
        outcome,
        start: Some(time.start),
        end: time.end,
        file_bytes: ByteCount(0),
        moved_bytes: ByteCount(0),
        cost: 0.0,
    }
}

fn stage(space: Unit, attempts: Vec<AttemptReport>) -> StageReport {
    StageReport {
        id: StageId(1),
        tables: Vec::new(),
        axes: String::new(),
        space,
        state: StageState::Running,
        start: 0.0,
        end: 0.0,
        rows: 0,
        bytes: ByteCount(0),
        functions: Vec::new(),
        attempts,
    }
}

/// The rectangle, and the timeline.
fn draw(stage: StageReport, marks: &[Mark], seconds: f64) -> [String; 2] {
    let stages = &[stage];
    let agents = &Agents::of(stages);
    [rectangle(&stages[0], agents), Timeline { stages, agents, marks, seconds, width: 840.0 }.draw()]
}

/// Each element's name, class and steps.
fn elements(svg: &str) -> Vec<[String; 3]> {
    let (mut reader, mut found) = (Reader::from_str(svg), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                let value = |name| tag.try_get_attribute(name).unwrap().map(|given| given.value.to_string());
                let name = tag.name().as_ref().to_owned();
                found.push([name, value("class").unwrap_or_default(), value("d").unwrap_or_default()]);
            }
            Event::Eof => return found,
            _ => {}
        }
    }
}

fn steps(svg: &str, class: &str) -> Vec<String> {
    elements(svg).into_iter().filter(|[_, own, _]| own == class).map(|[.., steps]| steps).collect()
}

#[test]
fn a_rectangle_shows_who_has_each_part_and_a_timeline_where_lost_work_went() {
    let attempts = vec![
        attempt("first", 0..1, 0.0..1.0, Origin::Allocated, Outcome::Committed),
        attempt("second", 1..3, 0.1..2.0, Origin::Allocated, Outcome::Lost),
        attempt("first", 2..3, 2.0..3.0, Origin::Reassigned, Outcome::Running),
    ];
    let [rectangle, timeline] = draw(stage(Unit { columns: 0..2, rows: 0..4 }, attempts), &[], 3.0);
    assert_eq!(steps(&rectangle, "agent-0"), ["M0.0 0.0H120.0v60.0H0.0z"]);
    assert_eq!(steps(&rectangle, "agent-0 open"), ["M240.0 0.0H360.0v60.0H240.0z"]);
    assert_eq!(steps(&rectangle, "agent-1"), [""; 0]);
    assert_eq!((steps(&timeline, "reassigned open").len(), steps(&timeline, "arrow").len()), (1, 1));
    assert!(timeline.contains("<title>second → first: unit 0..1x2..3</title>"), "{timeline}");
}

#[test]
fn names_stay_text() {
    let name = "</text></title><script>\"&\u{1}\u{ffff}";
    let attempts = vec![attempt(name, 0..1, 0.0..1.0, Origin::Stolen, Outcome::Committed)];
    let marks = [Mark { agent: name, seconds: 0.5, what: name }];
    let [rectangle, timeline] = draw(stage(Unit::default(), attempts), &marks, 1.0);
    for svg in [rectangle, timeline, bars(&[Bar { name: name.into(), seconds: 1.0, against: None }], 840.0)] {
        assert!(svg.contains("&lt;/title&gt;&lt;script&gt;&quot;&amp;\u{fffd}\u{fffd}"), "{svg}");
        assert!(elements(&svg).iter().all(|[name, ..]| ["svg", "path", "title", "text"].contains(&name.as_str())));
    }
}

#[test]
fn a_crowd_is_drawn_small_and_keeps_its_one_lost_attempt() {
    let mut attempts = Vec::new();
    for (agent, turn) in (0..200).flat_map(|agent| (0..100).map(move |turn| (agent, turn))) {
        let (atom, start) = (agent * 100 + turn, f64::from(turn));
        let outcome = if atom == 4321 { Outcome::Lost } else { Outcome::Committed };
        attempts.push(attempt(&format!("pc{agent}"), atom..atom + 1, start..start + 1.0, Origin::Allocated, outcome));
    }
    let [rectangle, timeline] = draw(stage(Unit { columns: 0..1, rows: 0..20_000 }, attempts), &[], 100.0);
    assert!(rectangle.len() + timeline.len() < 100_000, "{} and {} bytes", rectangle.len(), timeline.len());
    assert!(timeline.contains("Timeline of 20000 attempts on 200 agents"));
    // The other is in the legend.
    assert_eq!(steps(&timeline, "lost").len(), 2);
}

#[test]
fn no_time_and_no_attempt_still_give_numbers() {
    for svg in draw(stage(Unit::default(), Vec::new()), &[], 0.0) {
        assert!(!elements(&svg).is_empty() && !svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}
