#include "report/listing.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "report/python_text.h"
#include "support/algorithms.h"

namespace tensorkiln::report {
namespace {

std::string file_name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

/// The shortest end of the path that none of the others has.
std::string distinct_name(const std::string& path, const std::vector<std::string>& paths) {
  for (std::size_t slash = path.rfind('/'); slash != std::string::npos && slash > 0;
       slash = path.rfind('/', slash - 1)) {
    const std::string_view end = std::string_view(path).substr(slash);
    const auto ends_so = [&](const std::string& each) {
      return each != path && each.ends_with(end);
    };
    if (!any_of(paths, ends_so)) return std::string(end.substr(1));
  }
  return path;
}

}  // namespace

Listing::Listing(const std::vector<Origin>& calls, const std::vector<SourceFile>& sources) {
  std::map<std::string, Calls> by_path;
  for (const Origin& call : calls) {
    if (!by_path.contains(call.file)) paths_.push_back(call.file);
    by_path[call.file].push_back(&call);
  }
  names_ = map(paths_, [&](const std::string& path) { return distinct_name(path, paths_); });
  for (int file = 0; file < std::ssize(paths_); ++file) {
    add_file(file, by_path[paths_[file]], sources);
  }
}

Listing::Spot Listing::spot_of(const Origin& call) {
  if (call.line > 0) return {call.line, call.source};
  return {0, call.call + '\n' + call.module};
}

void Listing::add_file(int file, const Calls& calls, const std::vector<SourceFile>& sources) {
  std::map<Spot, const Origin*> with_lines;
  std::set<Spot> nodes;
  for (const Origin* call : calls) {
    if (call->line > 0) {
      with_lines.emplace(spot_of(*call), call);
    } else if (nodes.insert(spot_of(*call)).second) {
      rows_by_spot_.emplace(spot_of(*call), rows_.size());
      rows_.push_back({file, 0, call->module, call->call});
    }
  }
  if (with_lines.empty()) return;

  std::optional<PythonText> text;
  bool is_given = false;
  for (const SourceFile& source : sources) {
    if (text || file_name_of(source.path) != file_name_of(paths_[file])) continue;
    is_given = true;
    text.emplace(source.text);
    if (!all_of(with_lines, [&](const auto& item) { return text->has(*item.second); }))
      text.reset();
  }
  if (!text) {
    if (is_given) changed_.push_back(names_[file]);
    for (const auto& [spot, call] : with_lines) {
      rows_by_spot_.emplace(spot, rows_.size());
      rows_.push_back({file, call->line, call->source});
    }
    return;
  }
  std::set<int> lines;
  for (const auto& item : with_lines) text->add_surroundings(*item.second, lines);
  std::map<int, int> rows_by_line;
  for (const int line : lines) {
    rows_by_line[line] = static_cast<int>(rows_.size());
    rows_.push_back({file, line, std::string(text->line(line))});
  }
  for (const auto& [spot, call] : with_lines) rows_by_spot_.emplace(spot, rows_by_line[call->line]);
}

int Listing::row_of(const Origin& call) const {
  int elsewhere = -1;
  for (auto [found, end] = rows_by_spot_.equal_range(spot_of(call)); found != end; ++found) {
    if (paths_[rows_[found->second].file] == call.file) return found->second;
    elsewhere = found->second;
  }
  return elsewhere;
}

std::string Listing::without_folders(std::string text) const {
  for (std::size_t file = 0; file < paths_.size(); ++file) {
    const std::string& path = paths_[file];
    if (path == names_[file]) continue;
    for (std::size_t at = text.find(path); at != std::string::npos;
         at = text.find(path, at + names_[file].size())) {
      text.replace(at, path.size(), names_[file]);
    }
  }
  return text;
}

}  // namespace tensorkiln::report
