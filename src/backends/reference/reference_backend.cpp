#include "backends/reference/reference_backend.h"

#include "backends/host_backend.h"
#include "backends/reference/kernels.h"
#include "base/arithmetic.h"

namespace impasto {
namespace {

class ReferenceKernel final : public HostKernel {
 public:
  explicit ReferenceKernel(Primitive primitive) : primitive_(std::move(primitive)) {}

  std::string name() const override { return "reference"; }

  std::vector<PackedWeightSpan> packed_weights() override {
    constexpr std::int64_t kWordFloats = 4;
    auto& conv = std::get<Convolution>(primitive_);
    const ConvWeights::Extents extents = conv.filter.extents();
    Tensor weights(DataType::Float32, {round_up(extents.count(), kWordFloats)});
    for (int output = 0; output < extents.outputs; ++output)
      conv.filter.read(output,
                       weights.values<float>().subspan(output * extents.per_output(), extents.per_output()));
    const Shape shape{1, extents.outputs, extents.rows, extents.columns, extents.inputs};
    conv.filter = ConvWeights(weights, {.shape = shape, .strides = dense_strides(shape)});
    conv.bias.resize(round_up(std::ssize(conv.bias), kWordFloats));
    const std::span bias = std::as_writable_bytes(std::span(conv.bias));
    return {{weights.bytes().data(), weights.bytes().size()}, {bias.data(), bias.size()}};
  }

  void run(const Dispatch& dispatch) const override {
    if (dispatch.range.begin == dispatch.range.end) return;
    std::vector<std::byte*> memory(dispatch.storages.size());
    for (const auto& views : {inputs_of(primitive_), outputs_of(primitive_)}) {
      for (const View* view : views) memory[view->storage] = dispatch.storages[view->storage].address();
    }
    evaluate_reference(primitive_, memory);
  }

 private:
  Primitive primitive_;
};

class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend() : HostBackend(DeviceKind::Reference) {}

  std::string name() const override { return "reference"; }
  std::string description() const override { return "reference, plain loops, 1 thread"; }

  Precision resolve(Precision requested) const override {
    return requested == Precision::Auto ? Precision::Fp32 : requested;
  }

  bool accepts(const Primitive& /*fused*/, Precision /*precision*/) const override { return true; }
  bool prefers_phases(const Convolution& /*conv*/, Precision /*precision*/) const override { return true; }

  /// In fp16 this back end aligns pixels as a GPU does, so that this layout is tested without a GPU.
  int pixel_alignment(Precision precision) const override { return precision == Precision::Fp16 ? 8 : 1; }

  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& /*context*/) override {
    return std::make_unique<ReferenceKernel>(primitive);
  }
};

}  // namespace

std::shared_ptr<Backend> open_reference_backend() { return std::make_shared<ReferenceBackend>(); }

void evaluate_reference(const Primitive& primitive, std::span<std::byte* const> memory) {
  std::visit([&](const auto& each) { reference::run(each, memory); }, primitive);
}

}  // namespace impasto
