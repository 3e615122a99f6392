//! `make bench`: roost beside OpenCode, against one instant mock model, and beside the floor.
//!
//! Every measurement checks the answer that it timed.

mod floors;
mod measure;
mod opencode;
mod peers;
mod roost;
mod subject;

use std::{env, error::Error, path::PathBuf};

use roost_mocks::MockModel;

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result {
    #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let installed = PathBuf::from(env::var_os("ROOST_PEERS").ok_or("run this with `make bench`")?);
    let model = MockModel::instant();
    let roost = roost::Roost::new(&model)?;
    let v1 = opencode::OpenCode::new(&installed, opencode::Version::One, &model)?;
    let v2 = opencode::OpenCode::new(&installed, opencode::Version::Two, &model)?;
    println!("{}\n", peers::compare(&model, [&roost, &v1, &v2])?);
    println!("{}", floors::compare(&model, &roost)?);
    Ok(())
}
