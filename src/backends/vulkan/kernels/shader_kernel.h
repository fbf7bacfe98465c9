#pragma once

#include <functional>

#include "backends/vulkan/device/uploader.h"

namespace impasto::vulkan {

/// Returns how a GEMM multiplies at a precision, on a device that may use `fastest`.
Arithmetic arithmetic_at(Precision precision, Arithmetic fastest);

/// A kernel as a list of passes, each of which is one pipeline. Its work items are the workgroups of all
/// passes.
class ShaderKernel final : public Kernel {
 public:
  /// `fastest` is the best arithmetic that the device may use, whatever the precision. `threads` of the host
  /// may prepare its weights.
  ShaderKernel(Context& context, Uploader& uploader, Arithmetic fastest, double flops, int threads)
      : context_(context), uploader_(uploader), fastest_(fastest), flops_(flops), threads_(threads) {}

  std::string name() const override { return name_; }
  std::size_t scratch_bytes() const override { return scratch_bytes_; }
  std::int64_t work_items() const override { return groups_; }
  std::vector<PackedWeightSpan> packed_weights() override { return packed_weights_; }

  std::vector<Specialization> pipelines() const;
  /// Compiles any pipeline that is still missing.
  void record(const Dispatch& dispatch, Recorder& recorder) const;

  // The remaining functions build the kernel.

  const Gpu& gpu() const { return context_.device->gpu(); }
  int threads() const { return threads_; }
  /// Returns how a GEMM multiplies at this precision.
  Arithmetic arithmetic(Precision precision) const { return arithmetic_at(precision, fastest_); }
  /// Returns the name of a shader's variant for results of this type. With the device's own fp16, rounding to
  /// it takes a tenth of the instructions.
  std::string variant_for(const std::string& shader, DataType result) const {
    return result == DataType::Float16 && fastest_ != Arithmetic::Fp32 ? shader + "_float16" : shader;
  }
  /// Identifies the device among those that share a `WeightCache`.
  const void* device_key() const { return context_.device.get(); }

  /// Adds a pass, which runs after the earlier ones. `bind(dispatch)` returns its parameter block.
  template <class Bind>
  void add_pass(const Specialization& specialization, std::int64_t groups, Bind bind) {
    static_assert(sizeof(bind(Dispatch())) <= Pipelines::kParameterBytes);
    if (name_.empty()) name_ = specialization.shader;
    groups_ += groups;
    passes_.push_back({specialization, groups, [bind = std::move(bind)](const Dispatch& dispatch) {
                         const auto block = bind(dispatch);
                         const std::span bytes = std::as_bytes(std::span(&block, 1));
                         return std::vector(bytes.begin(), bytes.end());
                       }});
  }

  /// Raises the estimate by which submissions are cut, for work that is bound by latency.
  void add_work(double flops) { flops_ += flops; }
  void set_name(std::string name) { name_ = std::move(name); }
  /// Returns a dense view of new scratch memory.
  View add_scratch(DataType type, const Shape& shape);
  std::shared_ptr<const Allocation> upload(std::span<const std::byte> bytes,
                                           Uploader::Order order = Uploader::Order::Unchanged) {
    return uploader_.upload(bytes, order);
  }
  /// Keeps memory alive for as long as the kernel, and returns its address.
  Address keep(std::shared_ptr<const Allocation> memory) {
    return memory_.emplace_back(std::move(memory))->address;
  }
  /// Keeps an entry of the weight cache alive, for the next plan that needs it.
  void keep_cached(std::shared_ptr<const void> entry) { cached_.push_back(std::move(entry)); }
  void add_packed_weights(Address address, std::size_t bytes, DataType type);

 private:
  struct Pass {
    Specialization pipeline;
    std::int64_t groups;
    std::function<std::vector<std::byte>(const Dispatch&)> bind;
  };

  Context& context_;
  Uploader& uploader_;
  Arithmetic fastest_;
  double flops_;
  int threads_;
  std::string name_;
  std::vector<Pass> passes_;
  std::int64_t groups_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::vector<std::shared_ptr<const Allocation>> memory_;
  std::vector<std::shared_ptr<const void>> cached_;
  std::vector<PackedWeightSpan> packed_weights_;
};

/// Returns the address of a view's first element. The view may be one from `ShaderKernel::add_scratch`.
Address address_in(const Dispatch& dispatch, const View& view);

}  // namespace impasto::vulkan
