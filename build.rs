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

/// scripts/cuda.sh looks in the same places, in the same order.
const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"];
const USUAL_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

const OTHER_VARIABLES: [&str; 4] =
    ["NVCC", "NCFEED_DENY_KERNEL_WARNINGS", "NCFEED_FATBIN", "NCFEED_FATBIN_ARCHITECTURES"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed=kernels");
    for name in TOOLKIT_VARIABLES.iter().chain(&OTHER_VARIABLES) {
        println!("cargo::rerun-if-env-changed={name}");
    }
    match provide_kernels() {
        Ok(architectures) => println!("cargo::rustc-env=NCFEED_ARCHITECTURES={architectures}"),
        Err(message) => message.lines().for_each(|line| println!("cargo::error={line}")),
    }
}

/// Puts the fatbins into `OUT_DIR`, and returns the names of their architectures.
fn provide_kernels() -> Result<String, String> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    // Where there is no toolkit, the Python package's build compiles the library's kernels itself.
    if let Ok(fatbin) = env::var("NCFEED_FATBIN") {
        println!("cargo::rerun-if-changed={fatbin}");
        std::fs::copy(&fatbin, out.join("ncfeed.fatbin"))
            .map_err(|cause| format!("cannot copy {fatbin}, which NCFEED_FATBIN names: {cause}"))?;
        return Ok(env::var("NCFEED_FATBIN_ARCHITECTURES").unwrap_or_else(|_| "unknown".into()));
    }
    let nvcc = find_nvcc();
    link_driver_for_cust(&nvcc);
    let targets = known_architectures(&nvcc)?;
    compile(&nvcc, &targets, &out)?;
    Ok(targets.iter().map(|sm| format!("sm_{sm}")).collect::<Vec<_>>().join(" "))
}

fn listed_paths(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

fn find_nvcc() -> PathBuf {
    let named = TOOLKIT_VARIABLES.into_iter().flat_map(listed_paths);
    let toolkits = named.chain(USUAL_TOOLKITS.map(PathBuf::from)).map(|root| root.join("bin"));
    let mut candidates = toolkits.chain(listed_paths("PATH")).map(|folder| folder.join("nvcc"));
    let chosen = env::var_os("NVCC").filter(|name| !name.is_empty()).map(PathBuf::from);
    chosen.or_else(|| candidates.find(|path| path.is_file())).unwrap_or_else(|| "nvcc".into())
}

/// Some tests, examples and benchmarks call the driver through cust, so they alone link it.
fn link_driver_for_cust(nvcc: &Path) {
    let is_arm = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|name| name == "aarch64");
    let target = if is_arm { "targets/sbsa-linux/lib" } else { "targets/x86_64-linux/lib" };
    let roots = nvcc.ancestors().nth(2).map(PathBuf::from).into_iter();
    let roots = roots.chain(TOOLKIT_VARIABLES.into_iter().flat_map(listed_paths));
    let stubs = roots
        .flat_map(|root| ["lib64", "lib", target].map(|folder| root.join(folder).join("stubs")))
        .find(|folder| folder.join("libcuda.so").is_file());
    for kind in ["tests", "examples", "benches"] {
        if let Some(stubs) = &stubs {
            println!("cargo::rustc-link-arg-{kind}=-L{}", stubs.display());
        }
        println!("cargo::rustc-link-arg-{kind}=-lcuda");
    }
}

fn known_architectures(nvcc: &Path) -> Result<Vec<u32>, String> {
    let listing = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let is_known = |sm: &u32| listing.split_whitespace().any(|name| name == format!("sm_{sm}"));
    let known: Vec<u32> = ARCHITECTURES.into_iter().filter(is_known).collect();
    let oldest = known.first().ok_or("nvcc knows no GPU from sm_70 on; install CUDA 12")?;
    if *oldest != ARCHITECTURES[0] {
        println!("cargo::warning=this toolkit builds no kernels for GPUs older than sm_{oldest}");
    }
    Ok(known)
}

fn compile(nvcc: &Path, targets: &[u32], out: &Path) -> Result<(), String> {
    let oldest = targets[0];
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
        format!("cannot run {program}: {cause}; set CUDA_HOME to a CUDA toolkit")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{program} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
    }
}
