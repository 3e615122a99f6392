//! The floor of a command: a program that does nothing.

fn main() {}
