//! REST APIs as tools: each operation of an OpenAPI 3 document becomes one.

mod document;
mod operation;
mod schema;

pub(crate) use self::{
    document::Document,
    operation::{Operation, RESERVED},
};
