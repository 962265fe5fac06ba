//! Finds the queries that each row belongs to.

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::{common::internal_datafusion_err, error::Result};
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    Ladder, Patterns,
    sets::{Bits, QuerySet, Set, words_of},
};

/// Each number is that of an argument. A NULL there passes for no query.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
#[rkyv(serialize_bounds(__S: rkyv::ser::Writer + rkyv::ser::Allocator, __S::Error: rkyv::rancor::Source))]
#[rkyv(deserialize_bounds(__D::Error: rkyv::rancor::Source))]
#[rkyv(bytecheck(bounds(__C: rkyv::validation::ArchiveContext, __C::Error: rkyv::rancor::Source)))]
pub enum Test {
    Always(QuerySet),
    /// The argument is a set.
    Within(u32),
    /// Those that are not in the argument. Here NULL passes for all.
    Outside(u32),
    /// These queries, where the argument is true.
    Flag(u32, QuerySet),
    Ladder(u32, Ladder),
    Patterns(u32, Box<Patterns>),
    All(#[rkyv(omit_bounds)] Vec<Test>),
    Any(#[rkyv(omit_bounds)] Vec<Test>),
}

impl Test {
    pub(super) fn run<const W: usize>(&self, arguments: &[ArrayRef], rows: usize) -> Result<Vec<Set<W>>> {
        let argument = |number: &u32| &arguments[*number as usize];
        let known = |mut sets: Vec<Set<W>>, number| {
            if let Some(nulls) = argument(number).logical_nulls() {
                (!nulls.inner()).set_indices().for_each(|row| sets[row] = Set::NONE);
            }
            sets
        };
        Ok(match self {
            Self::Always(set) => vec![set.fixed(); rows],
            Self::Within(number) => words_of(argument(number))?.as_chunks().0.to_vec(),
            Self::Outside(number) => {
                words_of(argument(number))?.as_chunks().0.iter().map(|set| [!0; W].without(*set)).collect()
            }
            Self::Ladder(number, ladder) => known(ladder.look_up(argument(number))?, number),
            Self::Patterns(number, patterns) => known(patterns.look_up(argument(number))?, number),
            Self::Flag(..) => {
                let mut sets = vec![Set::NONE; rows];
                self.add(&mut sets, arguments)?;
                sets
            }
            Self::Any(tests) => {
                let mut sets = vec![Set::NONE; rows];
                tests.iter().try_for_each(|test| test.add(&mut sets, arguments))?;
                sets
            }
            Self::All(tests) => {
                let Some((first, rest)) = tests.split_first() else { return Ok(vec![[!0; W]; rows]) };
                let mut sets = first.run(arguments, rows)?;
                rest.iter().try_for_each(|test| test.narrow(&mut sets, arguments))?;
                sets
            }
        })
    }

    fn add<const W: usize>(&self, sets: &mut [Set<W>], arguments: &[ArrayRef]) -> Result<()> {
        let Self::Flag(number, queries) = self else {
            let others = self.run(arguments, sets.len())?;
            sets.iter_mut().zip(others).for_each(|(set, other)| *set = set.or(other));
            return Ok(());
        };
        let flags = arguments[*number as usize].as_boolean_opt();
        let flags = flags.ok_or_else(|| internal_datafusion_err!("a predicate is not boolean"))?;
        let passed = flags.nulls().map_or_else(|| flags.values().clone(), |nulls| flags.values() & nulls.inner());
        let queries = queries.fixed();
        passed.set_indices().for_each(|row| sets[row] = sets[row].or(queries));
        Ok(())
    }

    fn narrow<const W: usize>(&self, sets: &mut [Set<W>], arguments: &[ArrayRef]) -> Result<()> {
        let rows = sets.len();
        let mut by = |others: &[Set<W>]| sets.iter_mut().zip(others).for_each(|(set, other)| *set = set.and(*other));
        match self {
            Self::Within(number) => by(words_of(&arguments[*number as usize])?.as_chunks().0),
            _ => by(&self.run(arguments, rows)?),
        }
        Ok(())
    }
}
