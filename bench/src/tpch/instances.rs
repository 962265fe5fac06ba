//! Distinct instances of the 22 templates, with parameters drawn as the specification draws them.
//!
//! Where it allows fewer than are asked for, a range is widened: periods begin on any day, and thresholds
//! take more values. Query 21 has nothing but a nation to vary, so it is given a list of them.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use arrow::temporal_conversions::date32_to_datetime;
use fastrand::Rng;
use tpchgen::{
    distribution::{Distribution, Distributions},
    generators::NationGenerator,
};

use super::queries::fill;

/// As days since 1970.
const YEAR_1993: i32 = 8401;
const MARCH_1995: i32 = 9190;

struct Draw {
    rng: Rng,
    /// How many instances are wanted.
    count: i32,
}

impl Draw {
    fn of(&mut self, values: &Distribution) -> String {
        values.get_value(self.rng.usize(..values.size())).to_owned()
    }

    fn number(&mut self, first: i32, last: i32) -> String {
        self.rng.i32(first..=last).to_string()
    }

    fn day(&mut self, first: i32, days: i32) -> String {
        date32_to_datetime(first + self.rng.i32(0..days)).unwrap_or_default().date().to_string()
    }

    fn brand(&mut self) -> String {
        format!("Brand#{}{}", self.number(1, 5), self.number(1, 5))
    }

    fn several(&mut self, count: usize, mut one: impl FnMut(&mut Self) -> String) -> Vec<String> {
        let mut values = Vec::new();
        while values.len() < count {
            let value = one(self);
            values.extend((!values.contains(&value)).then_some(value));
        }
        values
    }

    fn parameters(&mut self, number: usize) -> Vec<String> {
        let lists = Distributions::static_default();
        let (nation, region) = (|draw: &mut Self| draw.of(lists.nations()), |draw: &mut Self| draw.of(lists.regions()));
        let (kind, colour) = (self.of(lists.part_types()), self.of(lists.part_colors()));
        let (syllables, count): (Vec<_>, _) = (kind.split(' ').collect(), self.count);
        let year = self.day(YEAR_1993, 1462);
        match number {
            1 => vec![self.number(60, 120.max(59 + count))],
            2 => vec![self.number(1, 50), syllables[2].to_owned(), region(self)],
            3 => vec![self.of(lists.market_segments()), self.day(MARCH_1995, 31.max(count / 5 + 1))],
            4 | 15 => vec![self.day(YEAR_1993, 1735)],
            5 => vec![region(self), year],
            6 => vec![year, format!("0.0{}", self.number(2, 9)), self.number(24, 25)],
            7 => self.several(2, nation),
            8 => {
                let nations: Vec<_> = NationGenerator::default().iter().collect();
                let own = &nations[self.rng.usize(..nations.len())];
                vec![own.n_name.to_owned(), lists.regions().get_value(own.n_regionkey as usize).to_owned(), kind]
            }
            9 => vec![colour[..colour.len() - self.rng.usize(..=usize::from(colour.len() > 4))].to_owned()],
            10 => vec![self.day(YEAR_1993 + 31, 700)],
            11 => vec![nation(self), format!("0.000{}", self.number(100, 110.max(100 + count / 25)))],
            12 => [self.several(2, |draw| draw.of(lists.ship_modes())), vec![year]].concat(),
            13 => vec![self.of(lists.adjectives()), self.of(lists.nouns())],
            14 => vec![self.day(YEAR_1993, 1796)],
            16 => [vec![self.brand(), syllables[..2].join(" ")], self.several(8, |draw| draw.number(1, 50))].concat(),
            17 => vec![self.brand(), self.of(lists.part_containers())],
            18 => vec![self.number(312.min(316 - count), 315)],
            19 => {
                let brands = vec![self.brand(), self.brand(), self.brand()];
                [brands, vec![self.number(1, 10), self.number(10, 20), self.number(20, 30)]].concat()
            }
            20 => vec![colour, year, nation(self)],
            21 => {
                let mut nations = self.several(2, nation);
                nations.sort();
                vec![nations.join("', '")]
            }
            _ => self.several(7, |draw| draw.number(10, 34)),
        }
    }
}

/// `count` distinct instances of query `number`, in random order.
pub fn instances(number: usize, count: usize, seed: u64) -> Result<Vec<String>> {
    let mut draw = Draw { rng: Rng::with_seed(seed), count: i32::try_from(count)? };
    let (mut seen, mut instances) = (HashSet::new(), Vec::new());
    for _ in 0..100 * count {
        let parameters = draw.parameters(number);
        if instances.len() < count && seen.insert(parameters.clone()) {
            let sql = fill(number, &parameters)?;
            let list = format!("'{}'", parameters[0]);
            instances.push(if number == 21 { sql.replace(&format!("= {list}"), &format!("in ({list})")) } else { sql });
        }
    }
    ensure!(instances.len() == count, "query {number} has only {} distinct instances", instances.len());
    Ok(instances)
}
