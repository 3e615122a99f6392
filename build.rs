//! Links `roost` at a fixed address, where the linker is known to take that. Relocating it would cost each command
//! some fifty page faults. The daemon, which reads the network, keeps its random address.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static = std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !is_static {
        println!("cargo::rustc-link-arg-bin=roost=-no-pie");
    }
}
