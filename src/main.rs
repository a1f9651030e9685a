fn main() -> std::process::ExitCode {
    lancio::cli_main()
}
