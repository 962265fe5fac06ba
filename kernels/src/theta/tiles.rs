//! Deals build rows into tiles of near neighbours, each with a box of its least and greatest values.

pub(super) const TILE: usize = 128;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub(super) [f64; TILE]);

#[derive(Default)]
pub(super) struct Tiles {
    pub(super) count: usize,
    /// For each group of `TILE` tiles: each input's least values, then its greatest.
    pub(super) boxes: Vec<Lanes>,
    /// For each tile: each input's values, then the rows that they come from, or -1 for padding.
    pub(super) values: Vec<Lanes>,
}

impl Tiles {
    pub(super) fn new(inputs: &[&[f64]], rows: impl Iterator<Item = u32>) -> Self {
        let mut rows: Vec<_> = rows.map(|row| (0.0, row)).collect();
        halve(&mut rows, inputs, 0);
        let (mut values, mut boxes) = (Vec::new(), Vec::new());
        for group in rows.chunks(TILE * TILE) {
            let first = boxes.len();
            boxes.resize(first + 2 * inputs.len(), Lanes([0.0; TILE]));
            for (place, tile) in group.chunks(TILE).enumerate() {
                for (input, ends) in inputs.iter().zip(boxes[first..].chunks_mut(2)) {
                    let lanes = std::array::from_fn(|lane| input[tile[lane.min(tile.len() - 1)].1 as usize]);
                    ends[0].0[place] = lanes.into_iter().fold(f64::MAX, f64::min);
                    ends[1].0[place] = lanes.into_iter().fold(f64::MIN, f64::max);
                    values.push(Lanes(lanes));
                }
                values.push(Lanes(std::array::from_fn(|lane| tile.get(lane).map_or(-1.0, |row| f64::from(row.1)))));
            }
        }
        Self { count: rows.len().div_ceil(TILE), boxes, values }
    }
}

/// Splits the rows at the median of each input in turn, as a k-d tree does.
fn halve(rows: &mut [(f64, u32)], inputs: &[&[f64]], depth: usize) {
    if rows.len() <= TILE {
        return;
    }
    let (input, middle) = (inputs[depth % inputs.len()], rows.len().div_ceil(TILE) / 2 * TILE);
    rows.iter_mut().for_each(|(key, row)| *key = input[*row as usize]);
    rows.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    let (low, high) = rows.split_at_mut(middle);
    halve(low, inputs, depth + 1);
    halve(high, inputs, depth + 1);
}
