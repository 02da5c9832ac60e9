//! With the `cuda` feature, compiles the kernels into fatbins that the crate embeds.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Machine code is built for each of these that the toolkit knows. Code for `X.0` also runs on
/// `X.y`, and PTX for the oldest serves any card that is newer than the toolkit.
const ARCHITECTURES: [u32; 6] = [70, 75, 80, 90, 100, 120];

const SOURCES: [&str; 5] = [
    "kernels/ncfeed.cu",
    "kernels/examples/climatology.cu",
    "kernels/examples/dot.cu",
    "kernels/examples/double_buffer.cu",
    "kernels/examples/raymarch.cu",
];

const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed=kernels");
    for name in TOOLKIT_VARIABLES.iter().chain(&["NVCC", "NCFEED_DENY_KERNEL_WARNINGS"]) {
        println!("cargo::rerun-if-env-changed={name}");
    }
    if let Err(message) = compile(&find_nvcc()) {
        message.lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn find_nvcc() -> PathBuf {
    let named = TOOLKIT_VARIABLES.iter().filter_map(env::var_os);
    let toolkits = named.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    let found = toolkits.chain(usual).map(|root| root.join("bin/nvcc")).find(|path| path.is_file());
    env::var_os("NVCC").map(PathBuf::from).or(found).unwrap_or_else(|| "nvcc".into())
}

fn compile(nvcc: &Path) -> Result<(), String> {
    let known = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let is_known = |sm: &u32| known.split_whitespace().any(|name| name == format!("sm_{sm}"));
    let targets: Vec<u32> = ARCHITECTURES.into_iter().filter(is_known).collect();
    let oldest =
        targets.first().ok_or("nvcc knows no GPU from sm_70 on; install CUDA 11 or newer")?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    for source in SOURCES.map(Path::new) {
        let mut command = Command::new(nvcc);
        command.args(["--fatbin", "-std=c++17", "-O3", "-Wno-deprecated-gpu-targets"]);
        command.args(["--threads=0", "-Xfatbin=-compress-all"]);
        if env::var_os("NCFEED_DENY_KERNEL_WARNINGS").is_some() {
            command.arg("--Werror=all-warnings");
        }
        command.args(targets.iter().map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}")));
        command.arg(format!("-gencode=arch=compute_{oldest},code=compute_{oldest}"));
        let name = source.with_extension("fatbin");
        run(command.arg(source).arg("-o").arg(out.join(name.file_name().unwrap_or_default())))?;
    }
    Ok(())
}

fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|cause| {
        format!("cannot run {program}: {cause}; set CUDA_LIBRARY_PATH to a CUDA toolkit")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{program} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
    }
}
