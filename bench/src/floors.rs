//! The least that a path can cost on this machine.

use std::{fs::File, io::Write};

use reqwest::blocking::Client;
use roost_mocks::MockModel;

use crate::{
    Result,
    measure::{check, output},
    roost::Roost,
};

/// How many times an empty program a whole process takes to make one call with clap and tonic.
pub const MINIMAL_CLIENT: f64 = 1.9;

pub fn flush(roost: &Roost) -> Result<impl FnMut() -> Result + use<>> {
    let mut file = File::create(roost.dir.path().join("flushed"))?;
    Ok(move || Ok(file.write_all(&[0; 200]).and_then(|()| file.sync_data())?))
}

/// One request on loopback, to the mock.
pub fn hop(http: &Client, model: &MockModel, body: &str) -> Result {
    check(&http.post(model.url() + "/chat/completions").body(body.to_owned()).send()?.text()?, "pong")
}

pub fn process(roost: &Roost) -> Result {
    output(&mut roost.program("roost-empty")).map(drop)
}
