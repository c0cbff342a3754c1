fn main() -> std::process::ExitCode {
    kinrelay::cli::main()
}
