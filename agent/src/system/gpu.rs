//! How busy other programs keep the NVIDIA GPUs.

use nvml_wrapper::Nvml;

use super::{Family, family::session};

pub(super) struct Gpus {
    nvml: Nvml,
    /// The time of each GPU's last sample.
    seen: Vec<u64>,
}

impl Gpus {
    /// `None` on a machine with no NVIDIA driver.
    pub(super) fn find() -> Option<Self> {
        let nvml = Nvml::init().ok()?;
        Some(Self { seen: vec![0; nvml.device_count().ok()? as usize], nvml })
    }

    /// The most that a living process outside `own` has used of any GPU since the last call.
    pub(super) fn foreign_percent(&mut self, own: Option<Family>) -> u32 {
        let mut most = 0;
        for (index, seen) in (0..).zip(&mut self.seen) {
            // A GPU that nothing has used answers with an error.
            let samples = self.nvml.device_by_index(index).and_then(|gpu| gpu.process_utilization_stats(*seen));
            for sample in samples.unwrap_or_default() {
                *seen = sample.timestamp.max(*seen);
                let pid = sample.pid as i32;
                if pid > 0 && session(pid).is_some() && !own.is_some_and(|own| own.has(pid)) {
                    most = sample.sm_util.max(most);
                }
            }
        }
        most
    }
}
