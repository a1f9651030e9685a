fn main() -> std::process::ExitCode {
    lancio::cli::main()
}
