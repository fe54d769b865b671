#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ir/origin.h"

namespace tensorkiln::report {

/// A file of the user's program. The caller reads it: a path that a model or an engine names may
/// come from a stranger, so nothing here opens one.
struct SourceFile {
  std::string path;
  std::string text;
};

/// The model as rows of text: lines of the user's program, or the nodes of a model file.
class Listing {
 public:
  struct Row {
    int file = 0;
    int line = 0;  ///< 0 for a call that has no line, such as a node.
    std::string text;
    std::string call = {};  ///< Only for one with no line, whose `text` is its module.
  };

  /// A source of the same file name, in which each of the calls' lines reads as it did, adds the
  /// functions around them. Otherwise there are only the lines that the calls carry.
  Listing(const std::vector<Origin>& calls, const std::vector<SourceFile>& sources);

  /// With no more of their folders than tells them apart.
  const std::vector<std::string>& file_names() const { return names_; }
  const std::vector<Row>& rows() const { return rows_; }
  /// The names of the files for which a source was given that does not agree.
  const std::vector<std::string>& changed_files() const { return changed_; }

  /// -1 if there is none. The call may be of a copy of the model in another folder.
  int row_of(const Origin& call) const;
  /// The text, with the files' paths replaced by their names.
  std::string without_folders(std::string text) const;

 private:
  /// The line and its text, or 0 and what tells the call apart.
  using Spot = std::pair<int, std::string>;
  using Calls = std::vector<const Origin*>;

  static Spot spot_of(const Origin& call);
  void add_file(int file, const Calls& calls, const std::vector<SourceFile>& sources);

  std::vector<std::string> paths_;
  std::vector<std::string> names_;
  std::vector<std::string> changed_;
  std::vector<Row> rows_;
  std::multimap<Spot, int> rows_by_spot_;
};

}  // namespace tensorkiln::report
