#include "formats/onnx_function.h"

#include <limits>

#include "base/fail.h"

namespace impasto {

void read_opset(ProtoReader message, Opsets& opsets) {
  enum class Field { Domain = 1, Version = 2 };
  std::string domain;
  std::int64_t version = 0;
  while (message.next()) {
    if (message.field<Field>() == Field::Domain) domain = message.text();
    if (message.field<Field>() == Field::Version) version = message.integer();
  }
  opsets[canonical_domain(domain)] =
      static_cast<int>(std::clamp<std::int64_t>(version, 0, std::numeric_limits<int>::max()));
}

void Functions::add(ProtoReader message) {
  enum class Field {
    Name = 1,
    Input = 4,
    Output = 5,
    Node = 7,
    Opset = 9,
    Domain = 10,
    Default = 11,
    Overload = 13
  };
  Function function{.bytes = message.bytes().size()};
  Key key;
  auto& [domain, name, overload] = key;
  while (message.next()) {
    switch (message.field<Field>()) {
      case Field::Name: name = message.text(); break;
      case Field::Input: function.inputs.push_back(message.text()); break;
      case Field::Output: function.outputs.push_back(message.text()); break;
      case Field::Node: function.nodes.push_back(message.message()); break;
      case Field::Opset: read_opset(message.message(), function.opsets); break;
      case Field::Domain: domain = canonical_domain(message.text()); break;
      case Field::Default: function.defaults.push_back(message.message()); break;
      case Field::Overload: overload = message.text(); break;
    }
  }
  if (!functions_.emplace(key, std::move(function)).second) fail("the function {:?} is defined twice", name);
}

const Function* Functions::find(const Key& key) const {
  const auto found = functions_.find(key);
  return found == functions_.end() ? nullptr : &found->second;
}

int Functions::count_call(const Function& function) {
  constexpr std::size_t kMaxNodes = 250'000;
  constexpr std::size_t kMaxMegabytes = 256;
  nodes_ += function.nodes.size() + 1;
  bytes_ += function.bytes;
  if (nodes_ > kMaxNodes || bytes_ >> 20 >= kMaxMegabytes)
    fail("its functions expand to more than {} nodes or {} MB", kMaxNodes, kMaxMegabytes);
  return ++calls_;
}

CallSite::CallSite(const Function& function, const Node& call, std::vector<std::string> captured, int number)
    : prefix_(fmt::format("{}#{}/", call.op, number)),
      attributes_(call.attributes),
      captured_(std::move(captured)) {
  if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
    fail("{} has {} inputs and {} outputs, but its function has {} and {}", describe(call),
         call.inputs.size(), call.outputs.size(), function.inputs.size(), function.outputs.size());
  }
  for (std::size_t i = 0; i < function.inputs.size(); ++i)
    names_.emplace(function.inputs[i], i < call.inputs.size() ? call.inputs[i] : "");
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.outputs[i].empty()) names_.emplace(function.outputs[i], call.outputs[i]);
  }
}

std::string CallSite::value_name(const std::string& name) const {
  const auto found = names_.find(name);
  return found != names_.end() ? found->second : node_name(name);
}

const Attribute* CallSite::attribute(const std::string& name) const {
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? nullptr : &found->second;
}

}  // namespace impasto
