// Every kernel of the library. build.rs compiles this file into one embedded fatbin.
#include "colour.cuh"
#include "decode.cuh"
#include "fill.cuh"
#include "forcing.cuh"
#include "gather.cuh"
#include "inflate.cuh"
#include "reduce.cuh"
#include "statistics.cuh"
