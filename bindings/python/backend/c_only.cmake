# libnetcdf asks CMake for a C++ compiler, though nothing that is built of it here is C++.
set(CMAKE_CXX_COMPILER_ID_RUN TRUE)
set(CMAKE_CXX_COMPILER_FORCED TRUE)
