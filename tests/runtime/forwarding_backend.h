#pragma once

#include "backends/backend.h"

namespace impasto {

/// Passes every call on to another back end, so that a test overrides only what it restricts.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(std::shared_ptr<Backend> inner) : inner_(std::move(inner)) {}

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return inner_->allocate(bytes); }
  bool accepts(const Primitive& fused, Precision precision) const override {
    return inner_->accepts(fused, precision);
  }
  bool prefers_phases(const Convolution& conv, Precision precision) const override {
    return inner_->prefers_phases(conv, precision);
  }
  int planar_channel_limit() const override { return inner_->planar_channel_limit(); }
  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  Capabilities capabilities() const override { return inner_->capabilities(); }
  Precision resolve(Precision requested) const override { return inner_->resolve(requested); }
  std::size_t available_memory() const override { return inner_->available_memory(); }
  void require_access(Memory memory) const override { inner_->require_access(memory); }
  Tensor host_tensor(DataType type, Shape shape) override { return inner_->host_tensor(type, shape); }
  std::unique_ptr<CommandQueue> create_queue(std::optional<void*> stream) override {
    return inner_->create_queue(stream);
  }
  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    return inner_->compile(primitive, context);
  }
  void finalize(std::span<const std::unique_ptr<Kernel>> kernels) override { inner_->finalize(kernels); }

 private:
  std::shared_ptr<Backend> inner_;
};

}  // namespace impasto
