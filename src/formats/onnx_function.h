// ONNX's model-local functions. The reader inlines their bodies at each call.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "formats/proto_reader.h"
#include "graph/graph.h"

namespace impasto {

/// The opset version of each domain. ONNX's own domain is "".
using Opsets = std::map<std::string, int>;

inline std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }
/// Reads an `OperatorSetIdProto`.
void read_opset(ProtoReader message, Opsets& opsets);

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<ProtoReader> defaults;  ///< The attributes that have default values.
  std::vector<ProtoReader> nodes;
  Opsets opsets;
  std::size_t bytes = 0;
};

class Functions {
 public:
  /// A function's domain, name and overload.
  using Key = std::tuple<std::string, std::string, std::string>;

  /// Reads a `FunctionProto`.
  void add(ProtoReader message);
  const Function* find(const Key& key) const;

  /// Returns a unique number for a call. Throws once the inlined bodies exceed a limit, as they can when
  /// functions call others twice.
  int count_call(const Function& function);

 private:
  std::map<Key, Function> functions_;
  int calls_ = 0;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

/// The bindings of the names and attributes in a function's body, for one call.
class CallSite {
 public:
  /// `captured` lists the outer values that the subgraphs in the node's attributes read.
  CallSite(const Function& function, const Node& call, std::vector<std::string> captured, int number);

  std::string value_name(const std::string& name) const;
  std::string node_name(const std::string& name) const { return name.empty() ? name : prefix_ + name; }
  const Attribute* attribute(const std::string& name) const;
  void add_default(const std::string& name, const Attribute& value) { attributes_.emplace(name, value); }
  const std::vector<std::string>& captured() const { return captured_; }

 private:
  std::string prefix_;
  std::map<std::string, std::string> names_;
  decltype(Node::attributes) attributes_;
  std::vector<std::string> captured_;
};

}  // namespace impasto
