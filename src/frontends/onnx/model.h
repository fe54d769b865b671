#pragma once

// What an ONNX file holds, as plain structs.

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "frontends/onnx/element.h"

namespace tensorkiln::frontends::onnx {

using Names = std::vector<std::string>;

struct StoredTensor {
  Element element = Element::undefined;
  std::optional<Tensor> data = {};  ///< Absent if no type holds its elements.
};

struct StoredGraph;

/// In a function's body, an attribute that the caller gives.
struct AttributeReference {
  std::string name;
};

using StoredAttribute =
    std::variant<std::monostate, std::int64_t, double, std::string, Ints, std::vector<double>,
                 Names, StoredTensor, std::shared_ptr<const StoredGraph>, AttributeReference>;
using StoredAttributes = std::map<std::string, StoredAttribute, std::less<>>;

struct StoredNode {
  std::string name;
  std::string key;  ///< Such as "onnx::Relu" or "com.example::Op".
  std::string overload;
  Names inputs;  ///< An empty name is an optional one that is left out.
  Names outputs;
  StoredAttributes attributes;
};

/// A size that is fixed, named or neither.
struct DeclaredSize {
  std::optional<std::int64_t> value;
  std::string name;
};

struct Declaration {
  std::string name;
  std::string_view kind = "tensor";  ///< Or "sequence", "map", ...
  Element element = Element::undefined;
  std::optional<std::vector<DeclaredSize>> shape = {};
};

struct StoredGraph {
  std::vector<StoredNode> nodes;
  std::map<std::string, StoredTensor> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, Declaration> declarations;  ///< Of outputs, and of values inside.
};

/// By domain; ONNX's own is "onnx".
using Opsets = std::map<std::string, std::int64_t>;

struct StoredFunction {
  StoredGraph body;
  Opsets opsets;
  StoredAttributes defaults;
};

struct StoredModel {
  StoredGraph graph;
  Opsets opsets;
  std::map<std::pair<std::string, std::string>, StoredFunction>
      functions;  ///< By key and overload.
  std::string producer = {};
};

}  // namespace tensorkiln::frontends::onnx
