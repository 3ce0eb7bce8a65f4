fn main() {
    // The scripts are embedded by their directory, which cargo would not watch.
    println!("cargo::rerun-if-changed=src/machine/scripts");
}
