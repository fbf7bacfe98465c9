#include "formats/architectures/module.h"

#include <charconv>

#include "base/fail.h"

namespace impasto::architectures {

Module Module::operator[](std::string_view child) const {
  return Module(*tree_, name_.empty() ? std::string(child) : fmt::format("{}.{}", name_, child));
}

bool Module::exists() const {
  const auto below = tree_->tensors.lower_bound(name_ + '.');
  return tree_->tensors.contains(name_) ||
         (below != tree_->tensors.end() && below->first.starts_with(name_ + '.'));
}

std::vector<std::string_view> Module::names() const {
  const weights::StateDict& tensors = tree_->tensors;
  std::vector<std::string_view> found;
  if (const auto own = tensors.find(name_); own != tensors.end()) found.push_back(own->first);
  const std::string prefix = name_ + '.';
  for (auto entry = tensors.lower_bound(prefix); entry != tensors.end() && entry->first.starts_with(prefix);
       ++entry)
    found.push_back(entry->first);
  return found;
}

std::vector<Module> Module::children() const {
  std::set<int> numbers;
  for (std::string_view name : names()) {
    name.remove_prefix(std::min(name_.size() + 1, name.size()));
    if (int number = 0; std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc{})
      numbers.insert(number);
  }
  std::vector<Module> modules;
  modules.reserve(numbers.size());
  for (const int number : numbers) modules.push_back((*this)[number]);
  return modules;
}

void Module::ignore(std::string_view child) const {
  for (const std::string_view name : (*this)[child].names()) tree_->used.insert(name);
}

const weights::StoredTensor& Module::stored() const {
  const auto found = tree_->tensors.find(name_);
  if (found == tree_->tensors.end()) fail("it lacks the tensor {:?}", name_);
  tree_->used.insert(found->first);
  return found->second;
}

std::int64_t Module::extent(std::size_t axis) const {
  const Shape& shape = stored().shape();
  if (axis >= shape.size() || element_count(shape) == 0)
    fail("its tensor {:?} has the shape {}", name_, to_string(shape));
  return shape[axis];
}

Tensor Module::load() const { return stored().load(); }

Value Module::constant(const Tensor& tensor) const {
  return {tree_->graph, tree_->graph.constant(tensor, name_)};
}

Value Module::value() const {
  return tree_->graph.contains(name_) ? Value(tree_->graph, tree_->graph.find(name_)) : constant(load());
}

Value Module::per_channel() const { return value().reshape({-1, 1, 1}); }

std::optional<Value> Module::bias() const {
  return has("bias") ? std::optional((*this)["bias"].value()) : std::nullopt;
}

Value Module::input(std::int64_t folded) const {
  constexpr std::int64_t kAny = TensorInfo::kAnySize;
  const std::int64_t channels = (*this)["weight"].extent(1) / folded;
  if (channels == 0) fail("its layer {:?} takes too few channels", name_);
  return {tree_->graph, tree_->graph.input({"input", DataType::Float32, {kAny, channels, kAny, kAny}}),
          channels};
}

Value Module::convolve(const char* op, const Value& x, const Value& weight, const std::optional<Value>& bias,
                       std::int64_t stride, std::int64_t padding, std::int64_t groups) const {
  std::vector<GraphValue> operands{weight};
  if (bias) operands.push_back(*bias);
  return x.apply(op, operands,
                 {{"strides", std::vector(2, stride)}, {"pads", std::vector(4, padding)}, {"group", groups}},
                 '/' + name_);
}

Value Module::conv(const Value& x, const ConvOptions& options) const {
  const Module weight = (*this)["weight"];
  const std::int64_t taps = weight.extent(2);
  const std::int64_t groups = weight.extent(1) == 1 ? x.channels() : 1;
  if (weight.extent(1) * groups != x.channels() || weight.extent(3) != taps ||
      (!options.padding && taps % 2 == 0))
    fail("its layer {:?} has weights of {} for {} channels", name_, to_string(weight.stored().shape()),
         x.channels());
  return convolve("Conv", x, weight.value(), bias(), options.stride, options.padding.value_or(taps / 2),
                  groups)
      .with_channels(weight.extent(0));
}

Value Module::conv(const Value& x, const Tensor& weight, const Tensor& bias) const {
  return convolve("Conv", x, (*this)["weight"].constant(weight), (*this)["bias"].constant(bias), 1,
                  weight.shape()[2] / 2)
      .with_channels(weight.shape()[0]);
}

Value Module::conv_transpose(const Value& x, std::int64_t stride, std::int64_t padding) const {
  const Module weight = (*this)["weight"];
  return convolve("ConvTranspose", x, weight.value(), bias(), stride, padding)
      .with_channels(weight.extent(1));
}

Value Module::prelu(const Value& x) const { return x.apply("PRelu", {(*this)["weight"].per_channel()}); }

Value Module::batch_norm(const Value& x) const {
  std::vector<GraphValue> operands;
  for (const char* name : {"weight", "bias", "running_mean", "running_var"})
    operands.push_back((*this)[name].value());
  return x.apply("BatchNormalization", operands);
}

// The opset has no GroupNormalization, so each group is one channel of an instance norm.
Value Module::group_norm(const Value& x, std::int64_t groups) const {
  const auto filled = [&](float number) {
    return tree_->graph.constant(Tensor::floats({groups}, std::vector(groups, number)));
  };
  const Value normalized = x.reshape({0, groups, -1})
                               .apply("InstanceNormalization", {filled(1), filled(0)}, {}, '/' + name_)
                               .reshape(x.apply("Shape"));
  return normalized * (*this)["weight"].per_channel() + (*this)["bias"].per_channel();
}

Value Module::layer_norm_2d(const Value& x) const {
  return layer_norm(x.channels_last(), 1e-6F).channels_first();
}

Value Module::linear(const Value& x) const {
  const Module weight = (*this)["weight"];
  const Value product =
      x.apply("MatMul", {weight.value().permute({1, 0})}, {}, '/' + name_).with_channels(weight.extent(0));
  const std::optional<Value> offset = bias();
  return offset ? product + *offset : product;
}

Value Module::layer_norm(const Value& x, float epsilon) const {
  return x.apply("LayerNormalization", {(*this)["weight"].value(), (*this)["bias"].value()},
                 {{"epsilon", epsilon}}, '/' + name_);
}

}  // namespace impasto::architectures
