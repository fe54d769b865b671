#pragma once

#include <string>

namespace tensorkiln {

/// One call in the user's program. Every node refers to the call that it came from.
struct Origin {
  std::string call;    ///< As the user knows it: "torch.nn.Conv2d.forward".
  std::string module;  ///< The path of the module that was running: "layer1.0.conv1".
  std::string file;    ///< Empty if unknown.
  int line = 0;
  std::string function;
  std::string source;  ///< The text of the line; empty if unknown.

  /// Such as "model.py:27, in forward: t = self.layers(t)".
  std::string place() const {
    if (file.empty()) return "an unknown line";
    return file + (line > 0 ? ":" + std::to_string(line) : "") + ", in " + function +
           (source.empty() ? "" : ": " + source);
  }
};

}  // namespace tensorkiln
