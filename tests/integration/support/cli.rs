//! Runs the `ncfeed` command.

use std::process::Command;

use serde_json::Value;

/// `NCFEED_BIN` says where the command is, for a test binary that was built elsewhere.
pub fn command(line: &str) -> Command {
    let mut command = crate::support::child::program(
        std::env::var("NCFEED_BIN").unwrap_or(env!("CARGO_BIN_EXE_ncfeed").into()),
    );
    command.args(line.split_whitespace()).env_remove("RUST_LOG");
    command
}

/// The exit status, stdout and stderr.
pub fn run(line: &str) -> (i32, String, String) {
    outcome(&mut command(line))
}

/// As [`run`].
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (
        output.status.code().unwrap_or_else(|| panic!("{command:?}: {}, {stderr}", output.status)),
        stdout,
        stderr,
    )
}

/// The lines of a run that succeeds in silence.
pub fn json_lines(line: &str) -> Vec<Value> {
    let (status, stdout, stderr) = run(line);
    assert_eq!((status, &*stderr), (0, ""));
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
