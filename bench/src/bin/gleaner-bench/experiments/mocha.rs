//! Placement behind a limited link, forced both ways and chosen.
//!
//! One agent exports rasters and graphs from behind the link. Another is beside the coordinator.

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
    time::Instant,
};

use anyhow::{Result, ensure};
use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch},
    compute::cast,
    datatypes::{DataType, Int64Type},
    ipc::reader::FileReader,
};
use clap::Args;
use fastrand::Rng;
use gleaner_bench::lab::{Lab, output};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

use super::Setting;
use crate::outside::{
    Cgroup,
    network::{HEAD, Network},
};

const FUNCTIONS: &str = include_str!("../../../../../examples/rasters/functions.sql");
const SIDE: usize = 512;
const RASTERS: usize = 400;
/// A fifth of a raster.
const CLIPPED_SIDE: usize = 229;
const GRAPHS: usize = 800;
const GRAPH_BYTES: usize = 16 << 10;
const PLACEMENTS: [Option<&str>; 3] = [Some("source"), Some("pool"), None];

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setting: Setting,
    /// The speed of the source's link
    #[arg(long, default_value_t = 100)]
    megabits: u64,
    /// Only the queries whose names begin so
    #[arg(default_value = "")]
    only: String,
}

type Row = (i64, Vec<u8>);

struct Case {
    name: String,
    /// Over `{rows}`, which is the table's first so many.
    sql: String,
    table: &'static str,
    rows: usize,
    /// The source's CPU quota.
    source_cores: Option<f64>,
    expected: Vec<Row>,
}

/// Noise, so that nothing is gained by compression.
fn noise(id: usize, bytes: usize) -> Vec<u8> {
    let mut values = vec![0; bytes];
    Rng::with_seed(id as u64).fill(&mut values);
    values
}

fn raster(id: usize) -> Vec<u8> {
    noise(id, SIDE * SIDE)
}

fn square(side: usize, pixel: impl Fn(usize, usize) -> u8) -> Vec<u8> {
    (0..side * side).map(|at| pixel(at / side, at % side)).collect()
}

fn cases() -> Vec<Case> {
    let case = |name: &str, sql: &str, rows, expected| Case {
        name: name.into(),
        sql: sql.into(),
        table: "rasters",
        rows,
        source_cores: None,
        expected,
    };
    let each = |rows, make: &dyn Fn(Vec<u8>) -> Vec<u8>| (0..rows).map(|id| (id as i64, make(raster(id)))).collect();
    let brightest = |all: Vec<u8>, one: Vec<u8>| all.iter().zip(one).map(|(&all, one)| all.max(one)).collect();
    let composite = (0..RASTERS).map(raster).reduce(brightest).map(|image| (0, image));
    let clipped = each(RASTERS, &|image| square(CLIPPED_SIDE, |y, x| image[y * SIDE + x]));
    let doubled = each(RASTERS / 8, &|image| square(2 * SIDE, |y, x| image[y / 2 * SIDE + x / 2]));
    let medians = each(RASTERS / 8, &|mut image| vec![*image.select_nth_unstable(SIDE * SIDE / 2).1]);
    let mut cases = vec![
        case("composite", "SELECT 0, composite(image) FROM {rows}", RASTERS, Vec::from_iter(composite)),
        case("clipping", &format!("SELECT id, clip(image, {CLIPPED_SIDE}) FROM {{rows}}"), RASTERS, clipped),
        case("doubled resolution", "SELECT id, double_resolution(image) FROM {rows}", RASTERS / 8, doubled),
        Case {
            source_cores: Some(0.15),
            ..case("median, from a weak source", "SELECT id, median_pixel(image) FROM {rows}", RASTERS / 8, medians)
        },
    ];
    for percent in [0, 25, 50, 75, 100] {
        let least = 256 - 256 * percent / 100;
        let passing = (0..GRAPHS).filter(|&id| usize::from(noise(id, GRAPH_BYTES)[0]) >= least);
        let sql = format!("SELECT id FROM {{rows}} WHERE vertices(image) >= {least}");
        let expected = passing.map(|id| (id as i64, Vec::new())).collect();
        cases.push(Case { table: "graphs", ..case(&format!("graphs, {percent}% selected"), &sql, GRAPHS, expected) });
    }
    cases
}

fn write_table(path: &Path, rows: usize, bytes: usize) -> Result<()> {
    let ids = Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef;
    let images = Arc::new(BinaryArray::from_iter_values((0..rows).map(|id| noise(id, bytes))));
    let batch = RecordBatch::try_from_iter([("id", ids), ("image", images)])?;
    let layout = WriterProperties::builder().set_max_row_group_row_count(Some((2 << 20) / bytes));
    let layout = layout.set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), Some(layout))?;
    writer.write(&batch)?;
    Ok(writer.close().map(drop)?)
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (gleaner, folder) = (options.setting.gleaner()?, tempfile::tempdir_in(options.setting.data()?)?);
    let [exported, shared] = ["exported", "shared"].map(|name| folder.path().join(name));
    [&exported, &shared].into_iter().try_for_each(fs::create_dir)?;
    write_table(&exported.join("rasters.parquet"), RASTERS, SIDE * SIDE)?;
    write_table(&exported.join("graphs.parquet"), GRAPHS, GRAPH_BYTES)?;
    let mut cases = cases();
    cases.retain(|case| case.name.starts_with(&options.only));

    let mut network = Network::new(options.megabits * 1_000_000)?;
    let (python, export) = (options.setting.python.to_string_lossy(), format!("site={}", exported.display()));
    let mut seconds = Vec::new();
    for placement in PLACEMENTS {
        let forced = placement.map_or(Vec::new(), |site| vec!["--place-functions", site]);
        let mut times = Vec::new();
        for alike in cases.chunk_by(|a, b| a.source_cores == b.source_cores) {
            let (quota, mut lab) = (Cgroup::new()?, Lab::start_at(HEAD, &gleaner, &shared, folder.path(), &forced)?);
            let flags = ["--threads", "1", "--allow-python", &python, "--export", &export];
            quota.limit(alike[0].source_cores)?;
            network.add(&shared, || quota.admit(lab.add_agent("instrument", &flags)?.pid()))?;
            lab.add_agent("desk", &flags[..4])?;
            lab.wait_for_agents(2)?;
            output(lab.command("head").args(["sql", "--", FUNCTIONS]))?;
            for case in alike {
                times.push(time(&lab, case, &folder.path().join("result.arrow"))?);
            }
        }
        seconds.push(times);
    }

    println!(
        "| query | at the source | in the pool | chosen | gain | chosen over the better |\n|---|---|---|---|---|---|"
    );
    for (index, case) in cases.iter().enumerate() {
        let [source, pool, chosen] = [0, 1, 2].map(|placement| seconds[placement][index]);
        let (gain, loss) = (source.max(pool) / chosen, chosen / source.min(pool));
        println!("| {} | {source:.3} s | {pool:.3} s | {chosen:.3} s | {gain:.1}x | {loss:.2} |", case.name);
    }
    println!("\nEvery answer was right.");
    Ok(())
}

/// The client's time, after a run over a few rows has started the function's workers. A short
/// query is run several times, and gives its median.
fn time(lab: &Lab, case: &Case, result: &Path) -> Result<f64> {
    const ENOUGH_SECONDS: f64 = 1.0;
    let run = |rows: usize| -> Result<f64> {
        let sql = case.sql.replace("{rows}", &format!("(SELECT * FROM site.{} WHERE id < {rows})", case.table));
        let began = Instant::now();
        output(lab.command("head").args(["sql", "--format", "arrow", "--output"]).arg(result).arg(sql))?;
        Ok(began.elapsed().as_secs_f64())
    };
    run(case.rows / 50)?;
    let mut times = Vec::new();
    while times.iter().sum::<f64>() < ENOUGH_SECONDS {
        times.push(run(case.rows)?);
    }
    ensure!(read(result)? == case.expected, "{} gave a wrong answer", case.name);
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

fn read(result: &Path) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in FileReader::try_new(File::open(result)?, None)? {
        let batch = batch?;
        let images = batch.columns().get(1).map(|images| cast(images, &DataType::Binary)).transpose()?;
        let image = |row| images.as_ref().map_or(Vec::new(), |images| images.as_binary::<i32>().value(row).to_vec());
        let ids = batch.column(0).as_primitive::<Int64Type>();
        rows.extend((0..ids.len()).map(|row| (ids.value(row), image(row))));
    }
    rows.sort();
    Ok(rows)
}
