//! Reads a saved document of any kind.

use serde::Deserialize;
use serde_json::Value;

use super::{Acceptance, Cluster, Comparison, Inspection, SCHEMA, Status, TestRun};

#[derive(Debug, Clone, PartialEq)]
pub struct Saved {
    pub status: Status,
    pub error: Option<String>,
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    Test(Box<TestRun>),
    Compare(Box<Comparison>),
    Accept(Box<Acceptance>),
    Cluster(Box<Cluster>),
    Inspect(Box<Inspection>),
}

/// Loosely typed, because another program's file may use the same keys for other things.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    schema: Value,
    kind: Value,
    tool: Value,
    status: Value,
    error: Value,
}

const NOT_OURS: &str = "is not a result of rdmaperf. Give a file that --json wrote";

impl Saved {
    /// The error continues a sentence that opens with the file's name.
    ///
    /// The text is parsed twice, and never into a `Value`, which would take gigabytes for a large cluster.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.trim_start().chars().next() {
            None => return Err("is empty. Give a file that --json wrote".to_owned()),
            Some('{') => {}
            Some(_) => return Err(NOT_OURS.to_owned()),
        }
        let header: Header = typed(text)?;
        let kind = header.kind.as_str().or(header.tool.is_string().then_some("test"));
        let kind = match (header.schema.as_u64(), kind) {
            (Some(schema), _) if schema > u64::from(SCHEMA) && header.status.is_string() => {
                return Err(format!("has schema {schema}, and this release reads {SCHEMA}. Use a later rdmaperf"));
            }
            (Some(schema), Some(kind)) if schema == u64::from(SCHEMA) => kind,
            (None, Some(_)) if header.status.is_string() && !header.schema.is_null() => {
                return Err("has a schema that is not a whole number. Give the file as --json wrote it".to_owned());
            }
            _ => return Err(NOT_OURS.to_owned()),
        };
        let status = Status::deserialize(&header.status).map_err(|error| format!("has no valid status: {error}"))?;
        let body = match kind {
            "test" => Body::Test(typed(text)?),
            "compare" => Body::Compare(typed(text)?),
            "accept" => Body::Accept(typed(text)?),
            "cluster" => Body::Cluster(typed(text)?),
            "inspect" => Body::Inspect(typed(text)?),
            _ => return Err(format!("is of the kind '{kind:.40}', which this release lacks. Use a later rdmaperf")),
        };
        Ok(Self { status, error: header.error.as_str().map(str::to_owned), body })
    }
}

fn typed<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| {
        let problem = if error.is_eof() {
            "is cut short"
        } else if error.is_syntax() {
            "is not valid JSON"
        } else {
            "has a value that is missing or wrong"
        };
        format!("{problem}: {error}. Give the file as --json wrote it")
    })
}
