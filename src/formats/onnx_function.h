// The functions that a model defines for itself. The reader puts their bodies in the place of their calls.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "formats/message.h"
#include "graph/graph.h"

namespace impasto {

/// Versions by domain. ONNX's own is "".
using Opsets = std::map<std::string, int>;

inline std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }
/// Reads an `OperatorSetIdProto`.
void read_opset(Message message, Opsets& opsets);

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Message> defaults;  ///< Attributes.
  std::vector<Message> nodes;
  Opsets opsets;
  std::size_t bytes = 0;
};

class Functions {
 public:
  /// Domain, name and overload.
  using Key = std::tuple<std::string, std::string, std::string>;

  /// Reads a `FunctionProto`.
  void add(Message message);
  const Function* find(const Key& key) const;

  /// Numbers a call. Refuses it once the calls add up to too much, as functions that call others twice can.
  int count_call(const Function& function);

 private:
  std::map<Key, Function> functions_;
  int calls_ = 0;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

/// What the names and attributes in a function's body stand for in one call.
class CallSite {
 public:
  /// `captured` are the outer values that the graphs among the node's attributes read.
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
