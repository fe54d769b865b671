# A project of its own, which uses an installed TensorKiln.

cmake_minimum_required(VERSION 3.22)
project(RunEngine LANGUAGES CXX)

find_package(TensorKiln 0.1 REQUIRED)
add_executable(run_engine run_engine.cpp)
target_link_libraries(run_engine PRIVATE TensorKiln::tensorkiln)
