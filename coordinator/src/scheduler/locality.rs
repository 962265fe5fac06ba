//! What each agent would have to read through the relay, and when a steal is worth that.

use std::{collections::BTreeMap, ops::Range};

use gleaner_lp::Uncached;
use gleaner_protocol::AgentId;

use super::{Readers, Reads, Scheduler, agent::Agent, column::Region, stage::Stage};

/// A miss takes the link and the coordinator's time from everyone, and evicts something else. So
/// it has to save this many times its own time, and a little more than a passing delay.
const MISS_WEIGHT: f64 = 4.0;
const MISS_SECONDS: f64 = 0.02;

pub(super) struct Locality {
    all: Bytes,
    /// Has each agent that reads through the relay.
    cached: BTreeMap<AgentId, Bytes>,
}

#[derive(Default)]
struct Bytes {
    whole: f64,
    rows: Spans,
    columns: Spans,
}

/// The sizes of chunks, by the first atom that reads each and by the atom after the last. Once
/// they are summed, each entry includes those before it.
#[derive(Default)]
struct Spans([Vec<(u32, f64)>; 2]);

impl Spans {
    fn read_by(&self, atoms: &Range<u32>) -> f64 {
        let before = |edges: &[(u32, f64)], atom: u32| {
            edges[..edges.partition_point(|edge| edge.0 < atom)].last().map_or(0.0, |edge| edge.1)
        };
        before(&self.0[0], atoms.end) - before(&self.0[1], atoms.start + 1)
    }

    fn total(&self) -> f64 {
        self.0[0].last().map_or(0.0, |edge| edge.1)
    }
}

impl Bytes {
    fn add(&mut self, readers: &Readers, bytes: f64) {
        let (Spans([starts, ends]), atoms) = match readers {
            Readers::All => return self.whole += bytes,
            Readers::Rows(atoms) => (&mut self.rows, atoms),
            Readers::Columns(atoms) => (&mut self.columns, atoms),
        };
        starts.push((atoms.start, bytes));
        ends.push((atoms.end, bytes));
    }

    fn sum(&mut self) {
        for edges in self.rows.0.iter_mut().chain(&mut self.columns.0) {
            edges.sort_by_key(|edge| edge.0);
            (1..edges.len()).for_each(|nth| edges[nth].1 += edges[nth - 1].1);
        }
    }
}

impl Locality {
    pub(super) fn new(Reads { relayed, chunks }: Reads) -> Option<Self> {
        if relayed.is_empty() || chunks.is_empty() {
            return None;
        }
        let mut all = Bytes::default();
        let mut cached: BTreeMap<_, _> = relayed.into_iter().map(|agent| (agent, Bytes::default())).collect();
        for chunk in chunks {
            all.add(&chunk.readers, chunk.bytes.0 as f64);
            for (agent, bytes) in chunk.cached {
                cached.entry(agent).and_modify(|cached| cached.add(&chunk.readers, bytes.min(chunk.bytes).0 as f64));
            }
        }
        cached.values_mut().chain([&mut all]).for_each(Bytes::sum);
        Some(Self { all, cached })
    }

    fn lacks(&self, agent: AgentId, part: impl Fn(&Bytes) -> f64) -> f64 {
        self.cached.get(&agent).map_or(0.0, |cached| part(&self.all) - part(cached))
    }

    pub(super) fn streamed_bytes(&self) -> f64 {
        self.all.rows.total()
    }

    pub(super) fn uncached(&self, agent: AgentId) -> Uncached {
        Uncached {
            setup_bytes: self.lacks(agent, |bytes| bytes.whole),
            build_bytes: self.lacks(agent, |bytes| bytes.columns.total()),
            probe_bytes: self.lacks(agent, |bytes| bytes.rows.total()),
        }
    }
}

impl Stage {
    /// The bytes that the agent would relay to stream the rows.
    pub(super) fn uncached(&self, agent: AgentId, rows: &Range<u32>) -> f64 {
        self.locality.as_ref().map_or(0.0, |locality| locality.lacks(agent, |bytes| bytes.rows.read_by(rows)))
    }

    /// The same for a build that is not yet under way.
    pub(super) fn uncached_entry(&self, agent: AgentId, column: usize) -> f64 {
        let locality = self.locality.as_ref().filter(|_| !self.has_entered(agent, column));
        let part = |bytes: &Bytes| bytes.whole + bytes.columns.read_by(&self.columns[column].atoms);
        locality.map_or(0.0, |locality| locality.lacks(agent, part))
    }

    pub(super) fn uncached_as_allocated(&self) -> f64 {
        let entries = self.seats.iter().map(|(&agent, seat)| self.uncached_entry(agent, seat.column));
        let regions = self.columns.iter().flat_map(|column| &column.regions);
        entries.chain(regions.filter_map(|region| Some(self.uncached(region.owner?, &region.rows)))).sum()
    }

    /// One of the agent's own, some of whose files it has.
    pub(super) fn cached_region(&self, agent: AgentId, column: usize) -> Option<&Region> {
        let all = &self.locality.as_ref()?.all.rows;
        let has_some = |region: &&Region| self.uncached(agent, &region.rows) < all.read_by(&region.rows);
        self.columns[column].regions.iter().filter(|region| region.owner == Some(agent)).find(has_some)
    }
}

impl Scheduler {
    /// The time that relaying so many more bytes has to save.
    pub(super) fn hurdle(&self, bytes: f64) -> f64 {
        if bytes > 0.0 { MISS_SECONDS + MISS_WEIGHT * bytes / self.link.bytes_per_second() } else { 0.0 }
    }

    /// The region whose last atom the thief would gain most by taking. One that it lacks more of
    /// than its owner does must be a gain even so.
    pub(super) fn choose_victim<'a>(&self, stage: &'a Stage, column: usize, thief: &Agent) -> Option<&'a Region> {
        let owned = || stage.columns[column].regions.iter().filter_map(|it| Some((it, self.agents.get(&it.owner?)?)));
        let seconds = |agent: &Agent, rows: &Range<u32>| stage.stream_seconds(agent, stage.unit_work(column, rows));
        let fetching = |bytes: f64| bytes / self.link.bytes_per_second();
        let mut finishes = BTreeMap::new();
        for (region, owner) in owned() {
            let is_away = owner.silent || self.now < owner.resting_until;
            *finishes.entry(owner.id).or_insert(if is_away { f64::INFINITY } else { owner.mean_free }) +=
                seconds(owner, &region.rows) / f64::from(owner.threads)
                    + fetching(stage.uncached(owner.id, &region.rows));
        }
        let gains = owned().filter_map(|(region, owner)| {
            let atom = region.rows.end - 1..region.rows.end;
            let (own, owners) = (stage.uncached(thief.id, &atom), stage.uncached(owner.id, &atom));
            let taken = thief.next_free + seconds(thief, &atom) + fetching(own.min(owners)) + self.hurdle(own - owners);
            (own <= owners || taken < finishes[&owner.id]).then_some((finishes[&owner.id] - taken, region))
        });
        gains.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, region)| region)
    }
}
