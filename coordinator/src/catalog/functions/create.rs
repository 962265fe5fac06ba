//! Checks a `CREATE FUNCTION`, and keeps the code that it names.

use bytes::Bytes;
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
    execution::SessionState,
};
use futures::{StreamExt, TryFutureExt, stream};
use gleaner_functions::{Definition, Function, Language, Type, check_module};
use gleaner_operators::external;
use gleaner_protocol::{ByteCount, CodeHash, FileVersion};

use super::{
    Functions, PART_BYTES,
    body::SqlBody,
    library::{Body, Declared},
    options,
    statement::Create,
    types::resolve,
};

const MOST_MODULE_BYTES: ByteCount = ByteCount::mib(64);
const MOST_FILE_BYTES: ByteCount = ByteCount::mib(8192);
const MOST_FILES: usize = 1000;

impl Functions {
    pub(super) async fn declare(&self, create: &Create, session: &SessionState) -> Result<Declared> {
        let arguments = create.parameters.iter().map(|(_, kind)| resolve(kind, session)).collect::<Result<Vec<_>>>()?;
        let returns = resolve(&create.returns, session)?;
        let body = match create.language.as_str() {
            "sql" if create.state.is_some() || !create.options.is_empty() => {
                return plan_err!("a SQL function takes no STATE and no options");
            }
            "sql" => {
                let names =
                    create.parameters.iter().zip(1..).map(|((name, _), at)| name.clone().unwrap_or(format!("${at}")));
                Body::Sql(SqlBody { parameters: names.zip(arguments).collect(), returns, text: create.body.clone() })
            }
            "wasm" => self.ship(create, Language::Wasm, arguments, returns, session).await?,
            "python" => self.ship(create, Language::Python, arguments, returns, session).await?,
            other => return plan_err!("there is no language {other}; there are sql, wasm and python"),
        };
        let parameters = create.parameters.iter().map(|(name, kind)| match name {
            Some(name) => format!("{name} {kind}"),
            None => kind.to_string(),
        });
        let options = create.options.iter().map(|(option, value)| format!("{option} = {value}"));
        Ok(Declared {
            is_aggregate: create.is_aggregate,
            arguments: parameters.collect::<Vec<_>>().join(", "),
            returns: create.returns.to_string(),
            options: options.collect::<Vec<_>>().join(", "),
            body,
        })
    }

    async fn ship(
        &self,
        create: &Create,
        language: Language,
        arguments: Vec<Type>,
        returns: Type,
        session: &SessionState,
    ) -> Result<Body> {
        if create.is_aggregate != create.state.is_some() || create.is_aggregate && arguments.is_empty() {
            return plan_err!("an AGGREGATE FUNCTION needs an argument and a STATE type, and no other takes a STATE");
        }
        let mut definition = Definition::new(create.name.clone(), arguments, returns, language, CodeHash([0; 32]));
        definition.state = create.state.as_ref().map(|state| resolve(state, session)).transpose()?;
        let locations = options::apply(&create.options, &mut definition)?;
        for file in self.find(&locations, MOST_FILES, MOST_FILE_BYTES).await? {
            let name = file.path.rsplit('/').next().unwrap_or_default();
            if definition.files.contains_key(name) || name.starts_with("gleaner_") || name.starts_with('.') {
                return plan_err!("a function cannot have two files named {name}, nor one named .* or gleaner_*");
            }
            definition.files.insert(name.to_owned(), self.keep(&file).await?);
        }
        if language == Language::Python {
            definition.code =
                self.code.add(stream::iter([Ok(Bytes::from(create.body.clone()))])).await.map_err(external)?;
        } else {
            let module = self.find(std::slice::from_ref(&create.body), 1, MOST_MODULE_BYTES).await?;
            definition.code = self.keep(&module[0]).await?;
            let (function, module) =
                (Function::new(definition.clone()), std::fs::read(self.code.path(definition.code))?);
            let checked = tokio::task::block_in_place(|| check_module(&function, &module));
            checked.map_err(|cause| plan_datafusion_err!("{} cannot be used: {cause}", create.body))?;
        }
        Ok(Body::Shipped(Box::new(definition)))
    }

    async fn find(&self, locations: &[String], most: usize, most_bytes: ByteCount) -> Result<Vec<FileVersion>> {
        let mut files = Vec::new();
        for location in locations {
            let found = self.storage.list_all(location).await.map_err(external)?;
            let is_empty = found.is_empty();
            files.extend(found);
            if is_empty || files.len() > most || files.iter().map(|file| file.size).sum::<ByteCount>() > most_bytes {
                let limit = format!("there may be {most} at most, of {most_bytes} in all");
                return plan_err!(
                    "{location} names {} files; {limit}",
                    if is_empty { "no" } else { "too many or too large" }
                );
            }
        }
        Ok(files)
    }

    async fn keep(&self, version: &FileVersion) -> Result<CodeHash> {
        let (file, size) = (&self.storage.open(version, None).map_err(external)?, version.size.0);
        let part = |start: u64| file.read(start..size.min(start + PART_BYTES as u64)).map_err(|error| error.failure());
        self.code.add(stream::iter((0..size).step_by(PART_BYTES)).then(part)).await.map_err(external)
    }
}
