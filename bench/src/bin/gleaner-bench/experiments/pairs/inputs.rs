//! Seeded vectors and points, as the tables `a` and `b`, and the joins that are timed on them.

use std::{
    f64::consts::TAU,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Result, anyhow};
use arrow::{
    array::{ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int64Array, RecordBatch},
    datatypes::{DataType, Field},
};
use fastrand::Rng;
use gleaner_bench::pairs::write;

pub(crate) const DIMENSION: usize = 384;
pub(crate) const COSINE_LIMIT: f64 = 0.1;

/// A join, and the folder that holds its tables.
pub(crate) struct Join {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) on: String,
    pub(crate) limit: f64,
}

impl Join {
    /// Each row of `a` is a row of `b` plus noise, and about half of those pairs pass.
    pub(crate) fn of_vectors(data: &Path, rows: usize) -> Result<Self> {
        let table = |side, ids: Range<usize>| {
            let values = ids.flat_map(|id| {
                let (mut own, mut other) =
                    (Rng::with_seed((rows + id) as u64), Rng::with_seed((id * 7919 % rows) as u64));
                let noise = if side == "a" { own.f32() } else { 0.0 };
                let mut shared = if side == "a" { other.fork() } else { Rng::with_seed(id as u64).fork() };
                (0..DIMENSION).map(move |_| shared.f32() - 0.5 + noise * (own.f32() - 0.5))
            });
            let (item, values) =
                (Field::new_list_field(DataType::Float32, true), Float32Array::from_iter_values(values));
            vec![(
                "v",
                Arc::new(FixedSizeListArray::new(item.into(), DIMENSION as i32, Arc::new(values), None)) as ArrayRef,
            )]
        };
        Ok(Self {
            name: format!("cosine, {rows} x {rows} x {DIMENSION}"),
            folder: generate(&data.join(format!("vectors-{rows}")), rows, 2048, table)?,
            on: format!("cosine_distance(a.v, b.v) < {COSINE_LIMIT}"),
            limit: COSINE_LIMIT,
        })
    }

    /// Points spread over a square, each with about one partner.
    pub(crate) fn of_points(data: &Path, rows: usize) -> Result<Self> {
        Self::near(data, "points", rows, 2.0 / (TAU * rows as f64), |_, rng| [rng.f64(), rng.f64()])
    }

    /// The worst case for tiles: `b` is a circle and `a` lies about its centre, so every tile's box
    /// is near enough and every pair has to be tested. Few points of `a` have any partner.
    pub(crate) fn of_circle(data: &Path, rows: usize) -> Result<Self> {
        const REACH: f64 = 1e-6;
        Self::near(data, "circle", rows, (1.0 - 0.999 * REACH).powi(2), |side, rng| {
            let (angle, radius) = (TAU * rng.f64(), if side == "a" { REACH * rng.f64().powi(8) } else { 1.0 });
            [radius * angle.cos(), radius * angle.sin()]
        })
    }

    fn near(data: &Path, name: &str, rows: usize, limit: f64, point: fn(&str, &mut Rng) -> [f64; 2]) -> Result<Self> {
        let table = |side, ids: Range<usize>| {
            let mut rng = Rng::with_seed(2 * ids.start as u64 + u64::from(side == "a"));
            let points: Vec<_> = ids.map(|_| point(side, &mut rng)).collect();
            let axis =
                |axis: usize| Arc::new(Float64Array::from_iter_values(points.iter().map(|p| p[axis]))) as ArrayRef;
            vec![("x", axis(0)), ("y", axis(1))]
        };
        Ok(Self {
            name: format!("distance, {rows} x {rows} ({name})"),
            folder: generate(&data.join(format!("{name}-{rows}")), rows, 16_384, table)?,
            on: format!("(a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) < {limit:e}"),
            limit,
        })
    }

    pub(crate) fn pairs(&self) -> String {
        format!("SELECT a.id, b.id AS other FROM a JOIN b ON {}", self.on)
    }

    /// A few numbers that stand for the pairs, as `bench/rivals/gpu.py` computes them.
    pub(crate) fn digest(&self) -> String {
        format!("SELECT count(*) AS pairs, sum(a.id * b.id % 1000003) AS digest FROM a JOIN b ON {}", self.on)
    }
}

/// Each table is a folder of files, which are written at once.
fn generate(
    folder: &Path,
    rows: usize,
    group_rows: usize,
    columns: impl Fn(&'static str, Range<usize>) -> Vec<(&'static str, ArrayRef)> + Sync,
) -> Result<PathBuf> {
    if folder.exists() {
        return Ok(folder.to_owned());
    }
    let (draft, file_rows) = (folder.with_extension("draft"), 8 * group_rows);
    let files =
        Mutex::new(["a", "b"].into_iter().flat_map(|side| (0..rows).step_by(file_rows).map(move |id| (side, id))));
    let next = || files.lock().ok()?.next();
    let write_files = || -> Result<()> {
        while let Some((side, first)) = next() {
            let ids = first..rows.min(first + file_rows);
            let id = Arc::new(Int64Array::from_iter_values(ids.clone().map(|id| id as i64))) as ArrayRef;
            let table = RecordBatch::try_from_iter([("id", id)].into_iter().chain(columns(side, ids)))?;
            fs::create_dir_all(draft.join(side))?;
            write(&draft.join(side).join(format!("{first:010}.parquet")), &table, group_rows)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..thread::available_parallelism()?.get()).map(|_| scope.spawn(write_files)).collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| anyhow!("a writer panicked"))?)
    })?;
    fs::rename(draft, folder)?;
    Ok(folder.to_owned())
}
