#pragma once

#include <stdexcept>

#include "tensorkiln/export.h"

namespace tensorkiln {

/// The base of everything that TensorKiln throws.
class TENSORKILN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model uses something that cannot be compiled.
class TENSORKILN_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An argument or a tensor is not what the call expects.
class TENSORKILN_API InputError : public Error {
 public:
  using Error::Error;
};

/// A file is damaged, of another kind, or from a newer release.
class TENSORKILN_API FormatError : public Error {
 public:
  using Error::Error;
};

/// A device or one of its libraries is missing, out of memory or has failed.
class TENSORKILN_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in TensorKiln.
class TENSORKILN_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace tensorkiln
