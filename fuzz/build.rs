//! Compiles the kernels that decompress for the host, with the coverage that guides libFuzzer.

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../kernels");
    if std::env::var_os("CARGO_FEATURE_ENGINE").is_none() {
        return;
    }
    let flags = "-std=c++17 -Wno-unknown-pragmas -fno-strict-aliasing -U_FORTIFY_SOURCE \
        -fcf-protection=none -fsanitize=address,undefined -fsanitize-trap=undefined \
        -fsanitize-coverage=inline-8bit-counters,pc-table";
    for kernel in ["inflate", "lz4", "zstd"] {
        let mut build = cc::Build::new();
        build.cpp(true).compiler("clang++").opt_level(2).flags(flags.split_whitespace());
        build.file(format!("src/{kernel}.cpp")).compile(&format!("{kernel}_kernel"));
    }
}
