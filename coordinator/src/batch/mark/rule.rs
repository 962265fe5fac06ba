//! Says which queries a row belongs to, and becomes a call of a [`Test`].

use std::collections::VecDeque;

use datafusion::{
    error::Result,
    logical_expr::{Expr, lit},
};
use gleaner_operators::shared::{Operation, Patterns, QuerySet, Rungs, Test};

use crate::batch::template::grouped;

#[derive(Clone)]
pub(super) enum Rule {
    Always(QuerySet),
    /// The expression gives a set.
    Within(Expr),
    Outside(Expr),
    Flag(Expr, QuerySet),
    Ladder(Expr, Rungs),
    Patterns {
        text: Expr,
        patterns: Box<Patterns>,
        negated: bool,
    },
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

impl Rule {
    /// `None` if there is nothing to test.
    pub(super) fn all(rules: impl IntoIterator<Item = Self>) -> Option<Self> {
        let rules = rules.into_iter().flat_map(|rule| if let Self::All(parts) = rule { parts } else { vec![rule] });
        Self::joined(rules, QuerySet::and, Self::All)
    }

    pub(super) fn any(rules: impl IntoIterator<Item = Self>) -> Option<Self> {
        let rules = rules.into_iter().flat_map(|rule| if let Self::Any(parts) = rule { parts } else { vec![rule] });
        Self::joined(rules, QuerySet::or, Self::Any)
    }

    /// All the comparisons of one value become one ladder.
    fn joined(
        rules: impl Iterator<Item = Self>,
        both: fn(&QuerySet, &QuerySet) -> QuerySet,
        many: fn(Vec<Self>) -> Self,
    ) -> Option<Self> {
        let (mut kept, mut ladders) = (Vec::new(), Vec::new());
        for rule in rules {
            match rule {
                Self::Ladder(value, rungs) => ladders.push((value, rungs)),
                other => kept.push(other),
            }
        }
        for alike in grouped(ladders, |(value, _)| value.clone()) {
            let (mut values, mut queue): (Vec<_>, VecDeque<_>) = alike.into_iter().unzip();
            // In pairs, so that a long list's keys are each copied only a few times.
            while let Some(first) = queue.pop_front() {
                match queue.pop_front() {
                    Some(second) => queue.push_back(first.combine(&second, both)),
                    None => kept.push(Self::Ladder(values.swap_remove(0), first)),
                }
            }
        }
        if kept.len() > 1 { Some(many(kept)) } else { kept.pop() }
    }

    /// Whether few rows, if any, will belong to no query.
    pub(super) fn is_loose(&self) -> bool {
        match self {
            Self::Always(_) | Self::Outside(_) => true,
            Self::Within(_) | Self::Flag(..) => false,
            Self::Ladder(_, rungs) => !rungs.sets.iter().any(QuerySet::is_empty),
            Self::Patterns { negated, .. } => *negated,
            Self::All(rules) => rules.iter().all(Self::is_loose),
            Self::Any(rules) => rules.iter().any(Self::is_loose),
        }
    }

    /// Whether it is too much work to run twice.
    pub(super) fn is_costly(&self) -> bool {
        const MOST_CHEAP_ARGUMENTS: usize = 16;
        let mut arguments = Vec::new();
        self.test(&mut arguments);
        arguments.len() > MOST_CHEAP_ARGUMENTS
    }

    /// Each row's set. `like` is any set of the same width.
    pub(super) fn set(&self, like: &QuerySet) -> Result<Expr> {
        if let Self::Within(set) = self { Ok(set.clone()) } else { self.call(Operation::Mark, like) }
    }

    /// Whether a row belongs to any query.
    pub(super) fn passes(&self, like: &QuerySet) -> Result<Expr> {
        self.call(Operation::Passes, like)
    }

    fn call(&self, operation: fn(Test) -> Operation, like: &QuerySet) -> Result<Expr> {
        let mut arguments = Vec::new();
        let test = self.test(&mut arguments);
        arguments.extend(arguments.is_empty().then(|| lit(true)));
        operation(test).call(like, arguments)
    }

    fn test(&self, arguments: &mut Vec<Expr>) -> Test {
        let mut number = |expr: &Expr| {
            arguments.iter().position(|known| known == expr).unwrap_or_else(|| {
                arguments.push(expr.clone());
                arguments.len() - 1
            }) as u32
        };
        match self {
            Self::Always(set) => Test::Always(set.clone()),
            Self::Within(set) => Test::Within(number(set)),
            Self::Outside(set) => Test::Outside(number(set)),
            Self::Flag(predicate, set) => Test::Flag(number(predicate), set.clone()),
            Self::Ladder(value, rungs) => Test::Ladder(number(value), rungs.ladder()),
            Self::Patterns { text, patterns, .. } => Test::Patterns(number(text), patterns.clone()),
            Self::All(rules) => Test::All(rules.iter().map(|rule| rule.test(arguments)).collect()),
            Self::Any(rules) => Test::Any(rules.iter().map(|rule| rule.test(arguments)).collect()),
        }
    }
}
