//! REST APIs as tools: each operation of an OpenAPI 3 document becomes one.

mod document;
mod layout;
mod operation;
mod schema;

pub(crate) use self::{
    document::{Document, tool_name},
    layout::Layout,
    operation::{Operation, RESERVED, form_pairs, plain, with_query},
};
