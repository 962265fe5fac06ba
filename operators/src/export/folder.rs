//! Carries the survey of an exported folder's table to the coordinator, which cannot see its files.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use datafusion::error::Result;
use gleaner_protocol::{Answer, Encoding, FileSurvey};
use gleaner_shared_fs::{Footer, csv};
use prost::Message;

use crate::{
    Survey, Surveyed, Surveyor,
    codec::{decode_schema, encode_schema},
    external,
};

pub(super) async fn send_survey(surveyor: &Surveyor, table: &str, known: Option<u64>) -> Result<Answer> {
    let Some(location) = surveyor.locate(table)? else { return Ok(Answer::NoTable) };
    let Survey { encoding, files } = surveyor.survey(table, &[location], None, csv::Options::default()).await?;
    let mut digest = DefaultHasher::new();
    files.iter().for_each(|file| file.version.hash(&mut digest));
    let digest = digest.finish();
    if known == Some(digest) {
        return Ok(Answer::Unchanged);
    }
    let mut sent = Vec::new();
    for Surveyed { version, schema, rows, .. } in files {
        let columns = match encoding {
            Encoding::Parquet => {
                let file = surveyor.storage.open(&version, None).map_err(external)?;
                Footer::bytes(&file).await.map_err(external)?.to_vec()
            }
            Encoding::Csv => encode_schema(&schema)?.encode_to_vec(),
            Encoding::Files => Vec::new(),
        };
        sent.push(FileSurvey { version, columns, rows });
    }
    Ok(Answer::Survey { digest, encoding, files: sent })
}

pub fn receive_survey(encoding: Encoding, files: Vec<FileSurvey>) -> Result<Survey> {
    let receive = |FileSurvey { version, columns, rows }| {
        Ok(match encoding {
            Encoding::Parquet => Surveyed::parquet(Arc::new(Footer::parse(&version, &columns).map_err(external)?)),
            Encoding::Csv => {
                let schema = decode_schema(&Message::decode(&columns[..]).map_err(external)?)?;
                Surveyed { version, footer: None, schema, rows }
            }
            Encoding::Files => Surveyed::as_row(version),
        })
    };
    Ok(Survey { encoding, files: files.into_iter().map(receive).collect::<Result<_>>()? })
}
