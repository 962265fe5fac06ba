//! One thread under a cgroup quota: flat out until the period's budget is spent, then not at all.

const PERIOD: f64 = 0.02;
/// The kernel gives no smaller budget, so a tiny quota has a longer period.
const LEAST_BUDGET: f64 = 0.001;

pub(super) struct Quota {
    share: f64,
    period_end: f64,
    used: f64,
    /// How far the accounts have been kept.
    clock: f64,
}

impl Quota {
    /// `phase`, from 0 to 1, places the periods' edges.
    pub(super) fn new(share: f64, phase: f64, now: f64) -> Self {
        Self { share, period_end: now + phase * PERIOD, used: 0.0, clock: now }
    }

    pub(super) fn throttle(&mut self, factor: f64) {
        self.share = (self.share * factor).clamp(0.005, 1.0);
    }

    fn period(&self) -> f64 {
        PERIOD.max(LEAST_BUDGET / self.share)
    }

    fn budget(&self) -> f64 {
        self.share * self.period()
    }

    /// The CPU time that the present period can still give.
    fn available(&self) -> f64 {
        (self.budget() - self.used).min(self.period_end - self.clock).max(0.0)
    }

    /// Moves on to `now`, and gives the CPU time that the thread had on the way if it was `busy`.
    pub(super) fn advance(&mut self, now: f64, busy: bool) -> f64 {
        let mut had = self.available().min(now - self.clock);
        let mut used_now = had;
        if now >= self.period_end {
            let whole = ((now - self.period_end) / self.period()).floor();
            self.period_end += (whole + 1.0) * self.period();
            used_now = self.budget().min(now - (self.period_end - self.period()));
            had += whole * self.budget() + used_now;
            self.used = 0.0;
        }
        self.clock = now;
        self.used += if busy { used_now } else { 0.0 };
        if busy { had } else { 0.0 }
    }

    /// When it will have had so much more CPU time.
    pub(super) fn finish(&self, cpu_seconds: f64) -> f64 {
        let rest = cpu_seconds - self.available();
        if rest <= 1e-12 {
            return self.clock + cpu_seconds.max(0.0);
        }
        let whole = (rest / self.budget()).ceil() - 1.0;
        self.period_end + whole * self.period() + rest - whole * self.budget()
    }
}

#[test]
fn a_thread_runs_in_bursts() {
    let mut quota = Quota::new(0.25, 1.0, 0.0);
    assert!((quota.finish(0.004) - 0.004).abs() < 1e-9);
    assert!((quota.finish(0.012) - 0.042).abs() < 1e-9);
    assert!((quota.advance(0.042, true) - 0.012).abs() < 1e-9);
    assert!((quota.finish(0.004) - 0.061).abs() < 1e-9);
}
