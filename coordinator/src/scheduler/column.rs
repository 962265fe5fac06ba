//! A column of a stage, and the rows of it that are still to be handed out.

use std::ops::Range;

use gleaner_protocol::{AgentId, Origin, Unit};

use super::{
    axis::{overlap, without},
    horizon::Horizon,
};

#[derive(Clone)]
pub(super) struct Column {
    pub(super) atoms: Range<u32>,
    pub(super) width: f64,
    /// None is empty.
    pub(super) regions: Vec<Region>,
    /// Lowered when a unit runs out of memory.
    pub(super) most_rows: u32,
    pub(super) horizon: Horizon,
}

/// Rows that no attempt answers for.
#[derive(Clone)]
pub(super) struct Region {
    pub(super) rows: Range<u32>,
    /// `None` if it is anyone's to take.
    pub(super) owner: Option<AgentId>,
    /// Of the units that its owner, or anyone if it has none, takes from it.
    pub(super) origin: Origin,
}

impl Column {
    pub(super) fn new(atoms: Range<u32>, width: f64, regions: Vec<Region>) -> Self {
        Self { atoms, width, regions, most_rows: u32::MAX, horizon: Horizon::default() }
    }

    pub(super) fn unit(&self, rows: Range<u32>) -> Unit {
        Unit { columns: self.atoms.clone(), rows }
    }

    pub(super) fn give_back(&mut self, rows: Range<u32>, origin: Origin) {
        self.regions.push(Region { rows, owner: None, origin });
    }

    /// Removes rows from whichever regions have them.
    pub(super) fn take(&mut self, rows: &Range<u32>) {
        while let Some(position) = self.regions.iter().position(|region| overlap(&region.rows, rows)) {
            let region = self.regions.swap_remove(position);
            self.regions.extend(without(&region.rows, rows).map(|rows| Region { rows, ..region }));
        }
    }

    pub(super) fn join_neighbours(&mut self) {
        self.regions.sort_by_key(|region| region.rows.start);
        self.regions.dedup_by(|next, region| {
            let joins = (region.rows.end, region.owner, region.origin) == (next.rows.start, next.owner, next.origin);
            if joins {
                region.rows.end = next.rows.end;
            }
            joins
        });
    }

    pub(super) fn disown(&mut self, agent: AgentId) {
        for region in self.regions.iter_mut().filter(|region| region.owner == Some(agent)) {
            (region.owner, region.origin) = (None, Origin::Stolen);
        }
    }
}
