#pragma once

// Changes that keep a file well formed, so that they reach the code behind its parser.

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace tensorkiln::fuzz {

/// Remembers pieces of the inputs that it has seen, and puts them in like places of others.
class Mutator {
 public:
  void seed(unsigned number) { random_.seed(number); }
  std::size_t below(std::size_t count) { return random_() % count; }

  /// Changes a number, a string or an item of JSON, or of any text with such tokens.
  void change_text(std::string& text);
  /// Changes one field of a message of Protocol Buffers.
  void change_message(std::string& message, const std::string& place = "");

 private:
  std::int64_t number_near(std::int64_t old);
  /// Notes the piece, and gives one that was seen in such a place.
  std::string trade(const std::string& place, std::string_view piece);
  void change_number(std::string& text);
  void change_item(std::string& text);
  void change_bytes(std::string& bytes);

  std::minstd_rand random_;
  std::map<std::string, std::vector<std::string>> seen_;
};

}  // namespace tensorkiln::fuzz
