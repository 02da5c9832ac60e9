# cmake -S bindings/c/examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.24)
project(ncfeed_examples C)
find_package(ncfeed REQUIRED)

add_executable(play play.c)
target_link_libraries(play ncfeed::ncfeed)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES native)
  endif()
  enable_language(CUDA)
  add_executable(double_buffer double_buffer.cu)
  target_link_libraries(double_buffer ncfeed::ncfeed)
endif()
