//! The `WITH` clause of a shipped function.

use std::time::Duration;

use bytesize::ByteSize;
use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::Result,
    sql::sqlparser::ast::Expr,
};
use gleaner_functions::{Definition, GpuUse};
use gleaner_protocol::ByteCount;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Sets the options in `definition`, and gives the locations of its files.
pub(super) fn apply(options: &[(String, Expr)], definition: &mut Definition) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for (option, value) in options {
        let wanted = |what: &str| plan_datafusion_err!("{option} takes {what}, not {value}");
        let text = word(value).unwrap_or_default();
        let choice = |choices: &[&str]| {
            let position = choices.iter().position(|choice| choice.eq_ignore_ascii_case(&text));
            position.ok_or_else(|| wanted(&choices.join(" or ")))
        };
        match option.as_str() {
            "packages" | "files" | "gpu" if !definition.is_python() => {
                return plan_err!("only a Python function takes {option}");
            }
            "packages" => {
                let packages = words(value).map(|all| all.iter().map(|one| one.replace(' ', "")).collect::<Vec<_>>());
                let packages = packages.filter(|packages| packages.iter().all(|package| is_requirement(package)));
                definition.packages = packages.ok_or_else(|| wanted("a list such as ['numpy', 'pillow>=10']"))?;
            }
            "files" => files.extend(words(value).ok_or_else(|| wanted("a list of paths"))?),
            "gpu" => {
                definition.gpu = [GpuUse::No, GpuUse::Prefer, GpuUse::Require][choice(&["no", "prefer", "require"])?]
            }
            "on_error" => definition.null_on_error = choice(&["fail", "null"])? == 1,
            "volatile" => definition.volatile = choice(&["false", "true"])? == 1,
            "memory" => {
                let size = text.parse::<ByteSize>().ok().filter(|&size| size >= ByteSize::mib(1));
                definition.memory = ByteCount(size.ok_or_else(|| wanted("a size of at least '1MiB'"))?.0);
            }
            "timeout" => {
                let time =
                    humantime::parse_duration(&text).ok().filter(|time| !time.is_zero() && *time <= LONGEST_TIMEOUT);
                definition.timeout = time.ok_or_else(|| wanted("a time such as '90s', up to '24h'"))?;
            }
            "batch_rows" => {
                definition.batch_rows = text.parse().ok().filter(|&rows| rows > 0).ok_or_else(|| wanted("a count"))?;
            }
            _ => {
                return plan_err!(
                    "there is no option {option}; there are packages, files, gpu, memory, timeout, batch_rows, on_error \
                     and volatile"
                );
            }
        }
    }
    Ok(files)
}

fn word(value: &Expr) -> Option<String> {
    match value {
        Expr::Value(value) => Some(value.value.clone().into_string().unwrap_or_else(|| value.to_string())),
        Expr::Identifier(name) => Some(name.value.clone()),
        _ => None,
    }
}

fn words(value: &Expr) -> Option<Vec<String>> {
    match value {
        Expr::Array(array) => array.elem.iter().map(word).collect(),
        one => Some(vec![word(one)?]),
    }
}

/// A name with at most one bound, so that uv cannot take it for an option, a path or a URL.
fn is_requirement(text: &str) -> bool {
    let (name, bound) = text.split_at(text.find(['<', '>', '=']).unwrap_or(text.len()));
    let version = ["==", ">=", "<=", ">", "<"].iter().find_map(|sign| bound.strip_prefix(sign));
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next))
        && (bound.is_empty()
            || version.is_some_and(|version| version.split('.').all(|part| part.parse::<u32>().is_ok())))
}
