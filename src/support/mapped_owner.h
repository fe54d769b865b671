#pragma once

#include <memory>

#include "support/file.h"

namespace tensorkiln {

/// Keeps a file mapped for the tensors that lie in it, and lets their users find it again.
struct MappedOwner {
  std::shared_ptr<const MappedFile> file;

  static std::shared_ptr<const void> of(const std::shared_ptr<const MappedFile>& file) {
    return {file.get(), MappedOwner{file}};
  }

  /// For when a tensor has been copied. Does nothing for an owner of any other kind.
  static void release_pages(const std::shared_ptr<const void>& owner) {
    if (const auto* mapped = std::get_deleter<MappedOwner>(owner)) mapped->file->release_pages();
  }

  void operator()(const void*) { file.reset(); }
};

}  // namespace tensorkiln
