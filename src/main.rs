//! kupgrade upgrades kubeadm clusters. Each module imports only from those listed after it.

// A command's futures nest more deeply than the default allows.
#![recursion_limit = "256"]

mod cli;

mod ui;

mod sim;

mod cluster;

mod machine;

mod engine;

mod checkpoint;

mod log;

mod ports;

mod preflight;

mod planner;

mod plan;

mod model;

fn main() -> std::process::ExitCode {
    cli::main()
}
