//! Straight-line arithmetic on doubles, which is interpreted on the CPU and compiled for a GPU.

use std::{collections::HashMap, fmt::Write};

/// A step's result, by the step's position.
pub(super) type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Build(usize),
    Probe(usize),
    /// One of the query's, which is a parameter so that other values need no new kernel.
    Literal(usize),
    /// The bits of a double.
    Constant(u64),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Negate,
    Abs,
    /// Rounds to single precision.
    Narrow,
    Trunc,
    Floor,
    Ceil,
    Sqrt,
    Sin,
    Cos,
    Asin,
    Acos,
    Atan,
    Exp,
    Ln,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    /// This and those below give a truth.
    Above,
    And,
    Or,
}

/// Its last step says that a pair is ruled out.
pub(super) struct Program(pub(super) Vec<Step>);

/// Computes each thing once. So where a value's two bounds are the same, they cost one step.
#[derive(Default)]
pub(super) struct Builder {
    steps: Vec<Step>,
    known: HashMap<Step, Id>,
}

impl Builder {
    pub(super) fn step(&mut self, step: Step) -> Id {
        if let Step::Binary(Binary::Min | Binary::Max | Binary::And | Binary::Or, a, b) = step
            && a == b
        {
            return a;
        }
        *self.known.entry(step).or_insert_with(|| {
            self.steps.push(step);
            self.steps.len() - 1
        })
    }

    /// Only the steps that `result` needs.
    pub(super) fn finish(&self, result: Id) -> Program {
        let mut needed = vec![false; result + 1];
        needed[result] = true;
        for id in (0..=result).rev() {
            match self.steps[id] {
                Step::Unary(_, a) if needed[id] => needed[a] = true,
                Step::Binary(_, a, b) if needed[id] => (needed[a], needed[b]) = (true, true),
                _ => {}
            }
        }
        let (mut moved, mut steps) = (Vec::new(), Vec::new());
        for (&step, needed) in self.steps.iter().zip(needed) {
            moved.push(steps.len());
            steps.extend(needed.then(|| match step {
                Step::Unary(op, a) => Step::Unary(op, moved[a]),
                Step::Binary(op, a, b) => Step::Binary(op, moved[a], moved[b]),
                leaf => leaf,
            }));
        }
        Program(steps)
    }
}

impl Program {
    /// How many of its steps call a function that takes far longer than arithmetic.
    pub(super) fn slow_steps(&self) -> usize {
        use Unary::{Acos, Asin, Atan, Cos, Exp, Ln, Sin};
        self.0.iter().filter(|step| matches!(step, Step::Unary(Sin | Cos | Asin | Acos | Atan | Exp | Ln, _))).count()
    }

    pub(super) fn weight(&self) -> usize {
        self.0.iter().filter(|step| matches!(step, Step::Unary(..) | Step::Binary(..))).count() + 40 * self.slow_steps()
    }

    /// A CUDA function of this name.
    pub(super) fn cuda(&self, name: &str) -> String {
        let mut text = format!(
            "__device__ __forceinline__ bool {name}(const double* build, const double* probe, const double* literal) {{\n"
        );
        for (id, step) in self.0.iter().enumerate() {
            let value = match *step {
                Step::Build(input) => format!("build[{input}]"),
                Step::Probe(input) => format!("probe[{input}]"),
                Step::Literal(literal) => format!("literal[{literal}]"),
                Step::Constant(bits) => format!("__longlong_as_double({bits:#x}ull)"),
                Step::Unary(op, a) => format!("{}(v{a})", op.cuda()),
                Step::Binary(op, a, b) => op.cuda(a, b),
            };
            _ = writeln!(text, "    const auto v{id} = {value};");
        }
        text + &format!("    return v{};\n}}\n", self.0.len() - 1)
    }
}

impl Unary {
    fn cuda(self) -> &'static str {
        match self {
            Self::Negate => "-",
            Self::Abs => "fabs",
            Self::Narrow => "(double)(float)",
            Self::Trunc => "trunc",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Sqrt => "sqrt",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Asin => "asin",
            Self::Acos => "acos",
            Self::Atan => "atan",
            Self::Exp => "exp",
            Self::Ln => "log",
        }
    }
}

impl Binary {
    fn cuda(self, a: Id, b: Id) -> String {
        let sign = match self {
            Self::Min => return format!("v{a} < v{b} ? v{a} : v{b}"),
            Self::Max => return format!("v{a} > v{b} ? v{a} : v{b}"),
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Above => ">",
            Self::And => "&&",
            Self::Or => "||",
        };
        format!("v{a} {sign} v{b}")
    }
}
