//! kupgrade upgrades kubeadm clusters. Each module imports only from those listed after it.

mod cli;

mod ui;

mod sim;

mod cluster;

mod machine;

mod engine;

mod checkpoint;

mod log;

mod world;

mod preflight;

mod route;

mod plan;

mod model;

fn main() -> std::process::ExitCode {
    cli::main()
}
