//! This machine's GPUs. Nothing is loaded until there is work that would repay it, and whatever
//! fails leaves a note and that work to the CPU.

mod card;
mod code;
mod compile;
mod seat;
mod survey;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use cudarc::driver::{CudaContext, DriverError};
use parking_lot::Mutex;

use self::{card::Card, survey::Survey};
pub(crate) use code::Code;
pub use compile::compile;
pub(crate) use seat::{CAPACITY, Copies, Seat};

/// Of kernels, compiled or loaded. Past this they are all forgotten.
const MOST_KERNELS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Preference {
    #[default]
    Never,
    /// Where a GPU is measured to be faster.
    Faster,
    /// To check the kernels against their twins.
    Always,
}

/// The default has none.
#[derive(Clone, Default)]
pub struct Gpus(Arc<Machine>);

#[derive(Default)]
struct Machine {
    preference: Preference,
    count: usize,
    survey: OnceLock<Survey>,
    cards: OnceLock<Result<Vec<Arc<Card>>, Fault>>,
    codes: Mutex<HashMap<String, Arc<Code>>>,
    /// Held by the one thread that opens a card or compiles, while the others go on with the CPU.
    loading: Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the driver answered {:?}", .0.0)]
    Driver(#[from] DriverError),
    #[error("{0}")]
    Other(String),
}

impl Gpus {
    /// Obeys `GLEANER_GPU`.
    pub fn find() -> Self {
        Self::new(match std::env::var("GLEANER_GPU").as_deref() {
            Ok("never") => Preference::Never,
            Ok("always") => Preference::Always,
            _ => Preference::Faster,
        })
    }

    pub fn new(preference: Preference) -> Self {
        let count = if preference == Preference::Never { 0 } else { survey::count_cards() };
        Self(Arc::new(Machine { preference, count, ..Machine::default() }))
    }

    fn survey(&self) -> &Survey {
        self.0.survey.get_or_init(|| if self.0.count == 0 { Survey::default() } else { Survey::take() })
    }

    /// Others' code may be able to use a card even if kernels cannot.
    pub fn is_present(&self) -> bool {
        self.count() > 0
    }

    /// CUDA numbers them from 0. Cards count until [`Self::notes`] or a kernel finds that they have no driver.
    pub fn count(&self) -> usize {
        if self.0.survey.get().is_some_and(|survey| !survey.has_driver) { 0 } else { self.0.count }
    }

    pub(crate) fn are_usable(&self) -> bool {
        self.is_present() && self.survey().obstacle.is_none()
    }

    /// Lines for `status`.
    pub fn notes(&self) -> Vec<String> {
        let Survey { names, obstacle, .. } = self.survey();
        let mut notes = names.clone();
        notes.extend(obstacle.iter().map(|obstacle| format!("joins and filters use no GPU: {obstacle}")));
        notes.extend(self.faults());
        notes
    }

    /// The notes that come from using the cards, and so may change.
    pub fn faults(&self) -> Vec<String> {
        match self.0.cards.get() {
            Some(Ok(cards)) => cards.iter().filter_map(|card| card.note()).collect(),
            Some(Err(fault)) => vec![format!("joins and filters use no GPU: {fault}")],
            None => Vec::new(),
        }
    }

    pub(crate) fn code(&self, name: &'static str, source: String) -> Arc<Code> {
        let mut codes = self.0.codes.lock();
        if codes.len() > MOST_KERNELS {
            codes.clear();
        }
        codes.entry(source).or_insert_with_key(|source| Arc::new(Code::new(name, source))).clone()
    }

    pub(crate) fn favours(&self, code: &Code, size: usize) -> bool {
        self.are_usable() && (self.0.preference == Preference::Always || code.favours_gpu(size))
    }

    /// A place on the least busy card, if one is ready or worth making ready.
    pub(crate) fn seat(&self, code: &Code) -> Option<Seat> {
        if !self.are_usable() {
            return None;
        }
        if let Some(seat) = self.least_busy().and_then(|card| card.seat(code)) {
            return Some(seat);
        }
        let _loading = match self.0.preference {
            Preference::Always => self.0.loading.lock(),
            _ if code.is_worth_loading() => self.0.loading.try_lock()?,
            _ => return None,
        };
        self.0.cards.get_or_init(|| {
            let count = CudaContext::device_count().map_err(Fault::from);
            let count = count.inspect_err(|fault| tracing::warn!("joins and filters use no GPU: {fault}"))?;
            Ok((0..count as usize).map(Card::new).collect())
        });
        let card = self.least_busy()?;
        card.attempt(card.load(code))?;
        card.seat(code)
    }

    fn least_busy(&self) -> Option<&Arc<Card>> {
        let cards = self.0.cards.get()?.as_ref().ok()?;
        cards
            .iter()
            .filter_map(|card| Some((card.seats()?, card)))
            .min_by_key(|(seats, _)| *seats)
            .map(|(_, card)| card)
    }
}
