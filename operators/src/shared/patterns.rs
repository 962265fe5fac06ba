//! An index from a text to the queries whose `LIKE` patterns it matches, in one pass over its bytes.
//!
//! A pattern is pieces with `%` between them. An Aho-Corasick automaton finds every piece of every
//! pattern, and each find takes a step in all the patterns that were waiting for that piece.

use std::collections::{HashMap, VecDeque};

use arrow::{
    array::{ArrayRef, AsArray},
    compute::cast,
    datatypes::DataType,
};
use datafusion::error::Result;
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    ladder::by_text,
    sets::{Bits, QuerySet, Set, flatten},
};

const MOST_MOVES: usize = 1 << 20;
const MOST_PIECES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Patterns {
    /// For each byte, its column of `moves`. Bytes that are in no piece share the first.
    letters: Vec<u8>,
    /// For each state and letter, where the next state's row begins. States that find come last.
    moves: Vec<u32>,
    row: u32,
    first_finding: u32,
    /// For each state that finds, the pieces that end there.
    found: Vec<Vec<u32>>,
    lengths: Vec<u32>,
    /// For each piece, and each place that it may have in a pattern, the queries that have it there.
    places: Vec<u64>,
    /// For each place, the queries whose pattern ends with it.
    lasts: Vec<u64>,
    /// The queries whose pattern begins with `%`, and those whose pattern ends with one.
    open: [QuerySet; 2],
    /// Those whose pattern is nothing but `%`.
    always: QuerySet,
    /// Those whose answer is turned over, for `NOT LIKE`.
    negated: QuerySet,
}

impl Patterns {
    /// Each of `queries` has its own pattern. `None` if some pattern is beyond this index.
    pub fn new(patterns: &[Option<&str>], queries: &QuerySet, negated: bool) -> Option<Self> {
        let patterns: Vec<_> = queries.iter().filter_map(|query| Some((query, patterns[query]?))).collect();
        let pieces_of = |pattern| str::split(pattern, '%').filter(|piece| !piece.is_empty());
        let most = patterns.iter().map(|(_, pattern)| pieces_of(pattern).count()).max()?.max(1);
        if most > MOST_PIECES || patterns.iter().any(|(_, text)| text.is_empty() || text.contains(['_', '\\'])) {
            return None;
        }
        let those = |test: fn(&str) -> bool| queries.of(patterns.iter().filter(|(_, p)| test(p)).map(|(q, _)| *q));
        let none = queries.of([]);
        let (mut pieces, mut numbers) = (Vec::new(), HashMap::new());
        let (mut places, mut lasts) = (Vec::new(), vec![none.clone(); most]);
        for &(query, pattern) in &patterns {
            for (place, piece) in pieces_of(pattern).enumerate() {
                let number = *numbers.entry(piece).or_insert_with(|| {
                    pieces.push(piece.as_bytes());
                    places.resize(pieces.len() * most, none.clone());
                    pieces.len() - 1
                });
                places[number * most + place].insert(query);
            }
            pieces_of(pattern).count().checked_sub(1).inspect(|&last| lasts[last].insert(query));
        }
        let (letters, row) = alphabet(&pieces);
        if row * pieces.iter().map(|piece| piece.len()).sum::<usize>() > MOST_MOVES {
            return None;
        }
        let (moves, found) = automaton(&pieces, &letters, row);
        let mut order: Vec<_> = (0..found.len()).collect();
        order.sort_by_key(|&state| !found[state].is_empty());
        let mut starts = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &state)| starts[state] = (rank * row) as u32);
        let quiet = order.partition_point(|&state| found[state].is_empty());
        Some(Self {
            moves: order.iter().flat_map(|&state| &moves[state * row..][..row]).map(|&next| starts[next]).collect(),
            first_finding: (quiet * row) as u32,
            found: order[quiet..].iter().map(|&state| found[state].clone()).collect(),
            lengths: pieces.iter().map(|piece| piece.len() as u32).collect(),
            places: flatten(&places),
            lasts: flatten(&lasts),
            open: [those(|pattern| pattern.starts_with('%')), those(|pattern| pattern.ends_with('%'))],
            always: those(|pattern| pattern.bytes().all(|byte| byte == b'%')),
            negated: if negated { those(|_| true) } else { none },
            row: row as u32,
            letters,
        })
    }

    pub(super) fn look_up<const W: usize>(&self, array: &ArrayRef) -> Result<Vec<Set<W>>> {
        let texts = cast(array, &DataType::Utf8View)?;
        let (places, lasts) = (self.places.as_chunks::<W>().0, self.lasts.as_chunks::<W>().0);
        let [open_start, open_end] = self.open.each_ref().map(QuerySet::fixed::<W>);
        let (always, negated) = (self.always.fixed::<W>(), self.negated.fixed::<W>());
        let (letters, moves) = (&self.letters[..256], &self.moves[..]);
        // Each is a place, where its piece ended, and the queries that have got so far.
        let mut reached: Vec<(usize, usize, Set<W>)> = Vec::new();
        Ok(by_text(texts.as_string_view(), |text| {
            let (mut state, mut matched) = (0, always);
            reached.clear();
            for (end, byte) in (1..).zip(text.bytes()) {
                state = moves[state as usize + letters[byte as usize] as usize];
                if state < self.first_finding {
                    continue;
                }
                for &piece in &self.found[((state - self.first_finding) / self.row) as usize] {
                    let start = end - self.lengths[piece as usize] as usize;
                    for (place, &having) in places[piece as usize * lasts.len()..][..lasts.len()].iter().enumerate() {
                        let before = reached.iter().filter(|step| step.0 + 1 == place && step.1 <= start);
                        let ready = match (place, start) {
                            _ if !having.any() => continue,
                            (0, 0) => having,
                            (0, _) => having.and(open_start),
                            _ => having.and(before.fold(Set::NONE, |all, step| all.or(step.2))),
                        };
                        let whole = ready.and(lasts[place]);
                        matched = matched.or(if end == text.len() { whole } else { whole.and(open_end) });
                        // Only a query's earliest arrival matters, which bounds the list.
                        let earlier = reached.iter().filter(|step| step.0 == place);
                        let new = earlier.fold(ready.without(whole), |new, step| new.without(step.2));
                        reached.extend(new.any().then_some((place, end, new)));
                    }
                }
            }
            matched.without(negated).or(negated.without(matched))
        }))
    }
}

/// The letter of each byte, and how many there are. Some bytes are never in UTF-8, so they fit.
fn alphabet(pieces: &[&[u8]]) -> (Vec<u8>, usize) {
    let (mut letters, mut last) = (vec![0; 256], 0);
    for &byte in pieces.iter().copied().flatten() {
        if letters[byte as usize] == 0 {
            last += 1;
            letters[byte as usize] = last;
        }
    }
    (letters, usize::from(last) + 1)
}

/// The next state for each state and letter, and the pieces that end at each state.
fn automaton(pieces: &[&[u8]], letters: &[u8], row: usize) -> (Vec<usize>, Vec<Vec<u32>>) {
    let (mut moves, mut found) = (vec![0; row], vec![Vec::new()]);
    for (number, piece) in (0..).zip(pieces) {
        let mut state = 0;
        for &byte in *piece {
            let cell = state * row + letters[byte as usize] as usize;
            if moves[cell] == 0 {
                moves[cell] = found.len();
                found.push(Vec::new());
                moves.resize(found.len() * row, 0);
            }
            state = moves[cell];
        }
        found[state].push(number);
    }
    // Each state comes with that of its longest proper suffix, whose row is already whole.
    let mut queue: VecDeque<_> = moves[..row].iter().filter(|&&next| next != 0).map(|&next| (next, 0)).collect();
    while let Some((state, suffix)) = queue.pop_front() {
        let inherited = found[suffix].clone();
        found[state].extend(inherited);
        for letter in 0..row {
            match (moves[state * row + letter], moves[suffix * row + letter]) {
                (0, fallback) => moves[state * row + letter] = fallback,
                deeper => queue.push_back(deeper),
            }
        }
    }
    (moves, found)
}
