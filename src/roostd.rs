fn main() -> std::process::ExitCode {
    roost_daemon::main()
}
