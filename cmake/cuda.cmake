target_sources(core PRIVATE src/targets/cuda/target.cpp src/targets/cuda/absent.cpp)
