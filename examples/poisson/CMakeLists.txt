cmake_minimum_required(VERSION 3.18)
project(poisson LANGUAGES CXX)

# Nothing here knows of kfarm: configure with -DCMAKE_CXX_COMPILER_LAUNCHER=kfarm.
set(OFFLOAD_FLAGS "-fopenmp --offload-arch=sm_80" CACHE STRING "Clang's flags for the offload target")
separate_arguments(offload_flags UNIX_COMMAND "${OFFLOAD_FLAGS}")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library(kernels STATIC kernels.cpp)
target_compile_features(kernels PUBLIC cxx_std_17)
target_compile_options(kernels PUBLIC ${offload_flags} -Wall -Wextra)
target_link_options(kernels PUBLIC ${offload_flags})

add_executable(poisson main.cpp)
target_link_libraries(poisson PRIVATE kernels)

enable_testing()
add_test(NAME poisson COMMAND poisson)
