#pragma once

/// Notes the time, in nanoseconds, at which its predecessor ends. It lets its successor start
/// early, as the predecessor would have.
extern "C" __global__ void tensorkiln_stamp(unsigned long long* time) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*time));
}
