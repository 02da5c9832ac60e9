// Every kernel of the library. build.rs compiles this file into one embedded fatbin.
#include "decode.cuh"
#include "reduce.cuh"
