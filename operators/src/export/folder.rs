//! Carries the survey of an exported folder's table to the coordinator, which cannot see its files.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use datafusion::error::Result;
use gleaner_protocol::{Answer, Encoding, FileSurvey};
use gleaner_shared_fs::{Footer, Listed};

use crate::{
    external,
    survey::{Content, Groups, Method, Surveyed, Surveyor},
};

/// Footers are parsed so many at a time, and then dropped.
const FOOTERS_AT_ONCE: usize = 256;

pub(super) async fn send_survey(
    surveyor: &Surveyor,
    table: &str,
    options: &[(String, String)],
    known: Option<u64>,
) -> Result<Answer> {
    let Some(location) = surveyor.locate(table)? else { return Ok(Answer::NoTable) };
    let listing = surveyor.list(table, &[location], options).await?;
    let (method, mut digest) = (listing.method(options, Vec::new())?, DefaultHasher::new());
    listing.files.iter().for_each(|file| (&file.name, &file.version).hash(&mut digest));
    let digest = digest.finish();
    if known == Some(digest) {
        return Ok(Answer::Unchanged);
    }
    let mut contents = Vec::new();
    match method {
        Method::Files => contents.resize(listing.files.len(), Vec::new()),
        Method::Parquet => {
            for Listed { version, .. } in &listing.files {
                let file = surveyor.storage.open(version, None).map_err(external)?;
                contents.push(Footer::bytes(&file).await.map_err(external)?.to_vec());
            }
        }
        Method::Records(..) => {
            for file in surveyor.survey(table, &listing.files, &method, None).await? {
                contents.push(serde_json::to_vec(&file?.outline()).map_err(external)?);
            }
        }
    }
    let files = listing.files.into_iter().zip(contents);
    let files = files.map(|(Listed { name, version }, content)| FileSurvey { name, version, content }).collect();
    Ok(Answer::Survey { digest, encoding: method.encoding(), passed_over: listing.passed_over as u64, files })
}

pub fn receive_survey(encoding: Encoding, files: &[FileSurvey]) -> Result<Vec<Arc<Surveyed>>> {
    let footer = |file: &FileSurvey| Footer::parse(&file.version, &file.content).map(Arc::new).map_err(external);
    let outlined = |FileSurvey { version, content, .. }: &FileSurvey| {
        let content = Content::Outline(serde_json::from_slice(content).map_err(external)?);
        Ok(Arc::new(Surveyed { version: version.clone(), content }))
    };
    match encoding {
        Encoding::Parquet => {
            let groups = |files: &[FileSurvey]| Groups::of(&files.iter().map(footer).collect::<Result<Vec<_>>>()?);
            Ok(files.chunks(FOOTERS_AT_ONCE).map(groups).collect::<Result<Vec<_>>>()?.concat())
        }
        Encoding::Records => files.iter().map(outlined).collect(),
        _ => Ok(files.iter().map(|file| Surveyed::unknown(file.version.clone())).collect()),
    }
}
