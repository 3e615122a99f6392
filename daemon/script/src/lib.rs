//! Runs an agent's TypeScript on QuickJS, with no Node.
//!
//! Invariants: a script runs on a thread of its own, in an engine that serves one task at a time, so one that spins
//! or fills its memory takes nothing else with it. It reaches the world only through its [`Host`], and reads no file:
//! every module is handed to the [`Program`] first. An engine that has hit a limit is never used again.

mod engine;
mod memory;
mod module;
mod native;
mod program;
mod task;

pub use module::{Import, Module, SyntaxError};
pub use program::{Outcome, Program, Thrown};
pub use task::{Ask, Host, NoHost, Note, Pattern, Pin, Reply, Task, ToolContext};
