//! The JSON that a request sends.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray, UInt64Array,
};
use axum::http::StatusCode;
use gleaner_coordinator::server::{Job, Parameters};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Problem, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    sql: String,
    parameters: Option<Vec<Box<RawValue>>>,
    budget: Option<f64>,
}

/// Whatever its `Content-Type`, which `curl -d` gets wrong.
pub(super) fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| invalid(format!("cannot read the request's JSON: {cause}")))
}

pub(super) fn job(body: &[u8]) -> Result<Job> {
    let Statement { sql, parameters, budget } = read(body)?;
    let mut job = Job::new(vec![sql], budget);
    if let Some(values) = parameters.filter(|values| !values.is_empty()) {
        let columns = values.iter().map(|json| Ok(("", value(json.get())?))).collect::<Result<Vec<_>>>()?;
        job.parameters =
            Parameters::of_row(&RecordBatch::try_from_iter(columns).map_err(invalid)?, 0).map_err(invalid)?;
    }
    Ok(job)
}

fn value(json: &str) -> Result<ArrayRef> {
    let is_fraction = json.contains(['.', 'e', 'E']);
    Ok(match json {
        "null" => Arc::new(NullArray::new(1)),
        _ if json.starts_with('"') => Arc::new(StringArray::from(vec![read::<String>(json.as_bytes())?])),
        _ if let Ok(truth) = json.parse::<bool>() => Arc::new(BooleanArray::from(vec![truth])),
        _ if let Ok(whole) = json.parse::<i64>() => Arc::new(Int64Array::from(vec![whole])),
        _ if let Ok(whole) = json.parse::<u64>() => Arc::new(UInt64Array::from(vec![whole])),
        _ if is_fraction
            && let Ok(number) = json.parse::<f64>()
            && number.is_finite() =>
        {
            Arc::new(Float64Array::from(vec![number]))
        }
        _ => {
            return Err(invalid(
                "a parameter is null, true, false, text or a number of 64 bits; send any other as text, and cast it",
            ));
        }
    })
}

fn invalid(why: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, why)
}
