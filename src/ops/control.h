#pragma once

// Barriers by which data decides what runs, and at which sizes.

#include "ir/graph.h"

namespace tensorkiln::ops {

/// Reads an int64 of rank 0 as `size`. That gives a symbol in it its value, or else must be what it
/// already is. The result is empty, and only carries the size.
struct Measure {
  static constexpr std::string_view kName = "measure";
  Dim size = 0;

  void fields(auto& field) { field("size", size); }
  Type infer(const Types& inputs) const;
};

/// Runs one of two bodies. The inputs are a boolean of rank 0, those of `then`, and those of
/// `otherwise`.
struct If {
  static constexpr std::string_view kName = "if";
  Body then;
  Body otherwise;
  Types results;

  void fields(auto& field) {
    field("then", then);
    field("otherwise", otherwise);
    field("results", results);
  }
  Types infer(const Types& inputs) const;
};

/// Runs a body again and again. The inputs are the carried values, then those of which each trip
/// gets one slice along axis 0, then those that every trip gets whole. The body gives the next
/// carried values, then values that are stacked along a new axis 0. So do the results.
struct Loop {
  static constexpr std::string_view kName = "loop";
  Body body;
  std::int64_t carried = 0;
  std::int64_t sliced = 0;
  /// If set, the loop runs while the first carried value, a boolean of rank 0, holds. It then has
  /// no slices and no `trips`.
  bool conditional = false;
  Dim trips = 0;
  /// Whether it slices and stacks from the last place to the first.
  bool reverse = false;
  Types results;

  void fields(auto& field) {
    field("body", body);
    field("carried", carried);
    field("sliced", sliced);
    field("conditional", conditional);
    field("trips", trips);
    field("reverse", reverse);
    field("results", results);
  }
  Types infer(const Types& inputs) const;
};

}  // namespace tensorkiln::ops
