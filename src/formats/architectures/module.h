#pragma once

#include <optional>
#include <set>

#include "formats/architectures/value.h"
#include "formats/weights/state_dict.h"

namespace impasto::architectures {

/// A state dict, and the graph that is being built from it.
struct ModuleTree {
  const weights::StateDict& tensors;
  GraphBuilder graph{kOpset};
  std::set<std::string_view> used;  ///< The names of the tensors that the architecture has accounted for.
  std::map<std::string, std::string> metadata;
};

/// A name in a state dict with all that lies below it, like PyTorch's `nn.Module`. Its layers take their
/// sizes from the shapes of its tensors "weight" and "bias". The bias is optional.
class Module {
 public:
  explicit Module(ModuleTree& tree, std::string name = {}) : tree_(&tree), name_(std::move(name)) {}

  Module operator[](std::string_view child) const;
  Module operator[](int child) const { return (*this)[std::to_string(child)]; }
  /// Returns whether a tensor has this name, or lies below it.
  bool exists() const;
  bool has(std::string_view child) const { return (*this)[child].exists(); }
  /// Returns the numbered children that have tensors, in order.
  std::vector<Module> children() const;
  /// Accounts for the tensors of a child that the graph does not need.
  void ignore(std::string_view child) const;
  std::map<std::string, std::string>& metadata() const { return tree_->metadata; }

  // These are for a module that is itself a tensor.
  std::int64_t extent(std::size_t axis) const;
  Tensor load() const;
  /// Returns the tensor as a constant of the graph, which has the same name.
  Value value() const;

  /// Adds the graph's input, with the channels that this convolution takes, divided by `folded`.
  Value input(std::int64_t folded = 1) const;

  struct ConvOptions {
    std::int64_t stride = 1;
    std::optional<std::int64_t> padding;  ///< The default keeps the size.
  };
  // The groups of a convolution follow from the channels of `x`.
  Value conv(const Value& x, const ConvOptions& options) const;
  Value conv(const Value& x) const { return conv(x, {}); }
  /// Convolves with tensors that were computed from the module's own.
  Value conv(const Value& x, const Tensor& weight, const Tensor& bias) const;
  Value conv_transpose(const Value& x, std::int64_t stride, std::int64_t padding = 0) const;
  Value prelu(const Value& x) const;
  Value batch_norm(const Value& x) const;
  Value group_norm(const Value& x, std::int64_t groups) const;
  /// Normalises each pixel of a feature map over its channels.
  Value layer_norm_2d(const Value& x) const;

  // These two are for tokens.
  Value linear(const Value& x) const;
  Value layer_norm(const Value& x, float epsilon = 1e-5F) const;

 private:
  const weights::StoredTensor& stored() const;
  /// Returns the names of this tensor and of all below it.
  std::vector<std::string_view> names() const;
  Value constant(const Tensor& tensor) const;
  Value per_channel() const;
  Value convolve(const char* op, const Value& x, const Value& weight, const std::optional<Value>& bias,
                 std::int64_t stride, std::int64_t padding, std::int64_t groups = 1) const;
  std::optional<Value> bias() const;

  ModuleTree* tree_;
  std::string name_;
};

}  // namespace impasto::architectures
