#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/cpu_kernel.h"
#include "base/elements.h"
#include "base/fail.h"

namespace impasto {
namespace cpu {
namespace {

Index second_level_cache_bytes() {
  constexpr Index kSmall = 512 << 10;  // This also applies if the system reports no size.
  constexpr Index kLarge = 2 << 20;
  return std::clamp(static_cast<Index>(l2_cache_bytes()), kSmall, kLarge);
}

/// AMD's last-level cache serves a few nearby cores. On other processors a line usually crosses a ring or a
/// mesh.
double shared_line_cost() {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) return 4;
#endif
  return 16;
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(int threads, std::string_view instruction_set)
      : HostBackend(DeviceKind::Cpu),
        machine_(new Machine{select_microkernels(instruction_set), second_level_cache_bytes(),
                             shared_line_cost(), ThreadPool(threads)}) {}

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    const int threads = machine_->pool.size();
    return fmt::format("CPU, {}, {} thread{}", machine_->simd.name, threads, threads == 1 ? "" : "s");
  }

  Precision resolve(Precision requested) const override {
    const Microkernels& simd = machine_->simd;
    if (requested == Precision::Bf16 && (simd.has(WeightFormat::Bfloat16Pairs) || simd.has_amx()))
      return Precision::Bf16;
    const bool allows_fp16 = requested == Precision::Mixed || requested == Precision::Fp16;
    return allows_fp16 && simd.has(WeightFormat::Float16) ? requested : Precision::Fp32;
  }

  bool stores_fp16(Precision precision) const override { return precision == Precision::Fp16; }
  int fp32_norm_pixel_limit() const override { return 16; }

  bool accepts(const Primitive& fused, Precision precision) const override {
    return std::visit(
        Overloaded{[&](const Convolution& conv) { return cpu::accepts(conv, precision); },
                   [](const Elementwise& map) { return cpu::accepts(map); },
                   [](const Resample& resample) { return is_float(resample.input.type) && !resample.shades; },
                   [](const Attention& attention) { return cpu::accepts(attention); },
                   [](const ChannelAttention& attention) { return cpu::accepts(attention); },
                   [](const GridSample& sample) { return sample.coordinates.empty(); },
                   [](const auto& /*other*/) { return true; }},
        fused);
  }

  bool prefers_phases(const Convolution& conv, Precision precision) const override {
    return cpu::prefers_phases(conv, *machine_, precision);
  }

  /// Channels-last pixels with this few channels would leave most of a vector empty.
  int planar_channel_limit() const override { return PlanarConvArgs::kMaxOutputs; }

  std::unique_ptr<Kernel> compile(const Primitive& primitive, const CompileContext& context) override {
    const Setup setup{machine_, *this, context};
    return std::visit(Overloaded{[](const Concat&) -> std::unique_ptr<Kernel> {
                                   fail("a concatenation was not planned as copies");
                                 },
                                 [&](const auto& other) { return cpu::compile(other, setup); }},
                      primitive);
  }

 private:
  ThreadPool* pool() const override { return &machine_->pool; }

  std::shared_ptr<Machine> machine_;
};

}  // namespace
}  // namespace cpu

std::shared_ptr<Backend> open_cpu_backend(int threads, std::string_view instruction_set) {
  return std::make_shared<cpu::CpuBackend>(threads, instruction_set);
}

std::shared_ptr<Backend> open_cpu_backend(int threads) {
  const char* instruction_set = std::getenv("IMPASTO_CPU_ISA");
  return open_cpu_backend(threads, instruction_set != nullptr ? instruction_set : "");
}

}  // namespace impasto
