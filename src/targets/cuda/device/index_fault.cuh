#pragma once

// Shared by the host and the device.

/// Where kernels report an index that is out of range. It lies in host memory that the GPU can
/// write, so looking at it costs the host nothing.
struct alignas(16) IndexFault {
  long long index;
  long long size_plus_one;  ///< Of the axis. 0 while there is no fault.
};
