#pragma once

/// Marks what the shared library exports. All else is hidden, so that nothing of ours clashes with
/// the libraries that a framework brings into the same process.
#define TENSORKILN_API __attribute__((visibility("default")))
