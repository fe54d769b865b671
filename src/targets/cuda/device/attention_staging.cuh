#pragma once

// Shared by the host and the device.

/// The floats from one query to the next in a warp's staging memory. The padding beyond 64 avoids
/// bank conflicts.
constexpr int kStagingPitch = 72;
