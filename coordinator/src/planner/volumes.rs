//! A stage's operators with their volume reduction factors: bytes out over bytes in.

use std::sync::Arc;

use datafusion::{
    logical_expr::LogicalPlan,
    physical_plan::{ExecutionPlan, displayable},
};
use gleaner_operators::{InputExec, is_metered};
use gleaner_protocol::ByteCount;

use super::{Stage, estimate::Estimate, input::Data, leaf::Leaf};

/// Two digits that matter, however small the ratio is.
pub fn factor(output: f64, input: f64) -> String {
    match output / input {
        ratio if !ratio.is_finite() => "unknown".to_owned(),
        0.0 => "0".to_owned(),
        ratio => format!("{ratio:.*}", (1.0 - ratio.log10().floor()).max(0.0) as usize),
    }
}

fn one_line(node: &Arc<dyn ExecutionPlan>) -> String {
    displayable(node.as_ref()).one_line().to_string().trim_end().to_owned()
}

impl Stage {
    /// The bytes of the tables that it reads, in all their rows and columns.
    pub fn stored_bytes(&self) -> f64 {
        self.inputs.iter().filter(|input| !matches!(input.data, Data::Spool(_))).map(|input| input.stored_bytes()).sum()
    }

    /// As estimated, from the top down.
    pub fn estimated_factors(&self) -> Vec<String> {
        fn describe(node: &LogicalPlan, depth: usize, lines: &mut Vec<String>) {
            let input = match Leaf::of(node) {
                Some(leaf) if matches!(leaf.input.data, Data::Spool(_)) => leaf.estimate.bytes(),
                Some(leaf) => leaf.input.stored_bytes(),
                None => node.inputs().into_iter().map(|input| Estimate::of(input).bytes()).sum(),
            };
            let factor = factor(Estimate::of(node).bytes(), input);
            let operator = Leaf::of(node).map_or_else(|| node.display().to_string(), |leaf| one_line(&leaf.plan));
            lines.push(format!("{:depth$}VRF {factor}: {operator}", ""));
            node.inputs().into_iter().for_each(|input| describe(input, depth + 2, lines));
        }
        let mut lines = Vec::new();
        describe(&self.logical, 0, &mut lines);
        lines
    }

    /// From the top down, given the bytes that left each node of the plan, children first.
    pub fn measured_factors(&self, meters: &[ByteCount]) -> Vec<String> {
        let mut lines = self.measured(&self.plan, true, &mut meters.iter()).1;
        lines.retain(|_| !meters.is_empty());
        lines
    }

    fn measured<'a>(
        &self,
        node: &Arc<dyn ExecutionPlan>,
        is_root: bool,
        meters: &mut impl Iterator<Item = &'a ByteCount>,
    ) -> (f64, Vec<String>) {
        let leaf = node.downcast_ref::<InputExec>().and_then(|leaf| self.inputs.iter().find(|i| i.id == leaf.id));
        let (mut input, mut beneath) = (leaf.map_or(0.0, |input| input.stored_bytes()), Vec::new());
        for child in node.children() {
            let (bytes, lines) = self.measured(child, false, meters);
            input += bytes;
            beneath.extend(lines.into_iter().map(|line| format!("  {line}")));
        }
        let (output, operator) = (meters.next().copied().unwrap_or_default(), one_line(node));
        // The next meter up takes in what an operator with none did.
        let (bytes, line) = match leaf.map(|input| &input.data) {
            Some(Data::Spool(_)) => (output.0 as f64, format!("{output}: {operator}")),
            _ if is_root || is_metered(node) => {
                (output.0 as f64, format!("VRF {}, {output}: {operator}", factor(output.0 as f64, input)))
            }
            _ => (input, operator),
        };
        beneath.insert(0, line);
        (bytes, beneath)
    }
}
