//! Shares a query's budget among its stages by their work.

use parking_lot::Mutex;

/// Kept back from every stage, for later ones that turn out larger than foreseen.
const RESERVE: f64 = 0.05;

pub(super) struct Budget(Option<Mutex<Left>>);

struct Left {
    money: f64,
    work: f64,
}

impl Budget {
    pub(super) fn new(money: Option<f64>) -> Self {
        Self(money.map(|money| Mutex::new(Left { money, work: 0.0 })))
    }

    /// Notes the work of the stages to come.
    pub(super) fn foresee(&self, work: f64) {
        self.0.iter().for_each(|left| left.lock().work = work);
    }

    /// Takes out what a stage may spend, so that stages that overlap cannot spend it twice.
    pub(super) fn allow(&self, work: f64) -> Option<f64> {
        let mut left = self.0.as_ref()?.lock();
        let allowed = left.money * (1.0 - RESERVE) * if work < left.work { work / left.work } else { 1.0 };
        (left.money, left.work) = (left.money - allowed, left.work - work);
        Some(allowed)
    }

    pub(super) fn give_back(&self, money: f64) {
        self.0.iter().for_each(|left| left.lock().money += money);
    }
}
