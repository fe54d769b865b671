#pragma once

#include "frontends/common/model_file.h"
#include "frontends/mxnet/symbol.h"

namespace tensorkiln::frontends::mxnet {

/// The arrays of a model, by the names of its variables.
class Weights {
 public:
  /// Reads those that the options name, or else the one `.params` file beside the symbol file.
  Weights(const std::filesystem::path& symbol_path, const ImportOptions& options);

  /// Null for a variable that is not among them.
  const Tensor* find(const std::string& variable) const;

  /// Throws the error for variables that should be among them and are not, with the likely cause.
  [[noreturn]] void report_missing(const std::vector<std::string>& variables,
                                   const SymbolFile& symbol) const;

 private:
  void add(const std::string& name, const Tensor& tensor);

  std::filesystem::path symbol_path_;
  /// Where they came from, for messages. Empty if there was no file.
  std::string source_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace tensorkiln::frontends::mxnet
