#include "backends/cpu/convolution/weights.h"

#include <fmt/format.h>

#include <utility>

#include "backends/cpu/box.h"

namespace impasto::cpu {
namespace {

/// A job packs one cache line of a panel's outputs.
struct PackJob {
  Panel panel;
  int first = 0;     ///< The job's first output within the panel.
  Index offset = 0;  ///< The offset of the panel, in bytes.
};

class Packer {
 public:
  Packer(const Microkernels& simd, const ConvWeights& filter, const Packing& packing)
      : simd_(simd), filter_(filter), packing_(packing) {}

  void pack(const Panel& panel, int first, std::byte* matrix) {
    const Index width = round_up(panel.outputs, packing_.unit);
    const Index count = std::min<Index>(kLineFloats, width - first);
    Index k_size = packing_.k_size(panel);
    // The stride is an odd number of cache lines, which avoids conflict misses.
    const Index stride = round_up(k_size + kLineFloats, 2 * kLineFloats) + kLineFloats;
    taps_.resize(filter_.extents().per_output());
    outputs_.resize(count * stride);
    const Rows<float> outputs{outputs_.data(), stride};
    for (int i = 0; i < count; ++i) {
      if (first + i < panel.outputs) {
        filter_.read(panel.first_output + first + i, taps_);
        packing_.arrange(panel, taps_.data(), outputs[i]);
      } else {
        std::fill_n(outputs[i], k_size, 0.0F);
      }
    }

    if (const Index run = packing_.interleave; run > 1) {
      const Box to = Box::of(reinterpret_cast<float*>(matrix), {width * run, run, 1});
      return copy_box(simd_, Box::of(outputs.data, {run, stride, 1}), to.from(0, first, 0),
                      {k_size / run, count, run});
    }
    if (packing_.format == WeightFormat::Bfloat16Pairs) {
      simd_.pack_bf16_pairs(outputs, outputs, count, k_size);
      k_size /= 2;
    }
    const Box to{matrix,
                 packing_.format == WeightFormat::Float16 ? DataType::Float16 : DataType::Float32,
                 {0, width, 1}};
    if (k_size > 0)
      copy_2d(simd_, Box::of(outputs.data, {0, 1, stride}), to.from(0, 0, first), k_size, count);
  }

 private:
  const Microkernels& simd_;
  const ConvWeights& filter_;
  const Packing& packing_;
  std::vector<float> taps_;
  std::vector<float> outputs_;
};

/// Packs on all threads. Returns false if a weight overflows fp16.
bool pack(Machine& machine, const ConvWeights& filter, const Packing& packing, std::span<const PackJob> jobs,
          std::byte* to) {
  std::vector<Packer> packers(machine.pool.size(), Packer(machine.simd, filter, packing));
  std::atomic<bool> fits = true;
  machine.pool.run(std::ssize(jobs), [&](Index item, int thread) {
    packers[thread].pack(jobs[item].panel, jobs[item].first, to + jobs[item].offset);
    if (std::exchange(fp16_overflow, false)) fits = false;
  });
  return fits;
}

}  // namespace

Packing plain_packing(const ConvWeights& filter, int unit) {
  const Index k_size = filter.extents().per_output();
  return {"plain", WeightFormat::Float32, unit, [=](const Panel&) { return k_size; },
          [=](const Panel&, const float* taps, float* weights) { std::copy_n(taps, k_size, weights); }};
}

PackedWeights::PackedWeights(const Convolution& conv, std::span<const Panel> panels, const Packing& packing,
                             const Setup& setup)
    : format_(packing.format) {
  std::string key = fmt::format("cpu {} {} {} {}", packing.name, static_cast<int>(packing.format),
                                packing.unit, packing.interleave);
  std::vector<PackJob> jobs;
  for (const Panel& panel : panels) {
    const int width = round_up(panel.outputs, packing.unit);
    for (int first = 0; first < width; first += kLineFloats) jobs.push_back({panel, first, offsets_.back()});
    offsets_.push_back(offsets_.back() + packing.k_size(panel) * width * bytes_per_weight(packing.format));
    key += ' ' + std::to_string(panel.outputs);
  }

  if (conv.computed) {
    buffer_ = std::make_shared<std::unique_ptr<Buffer>>(setup.backend.allocate(bytes()));
    repack_ = [=, machine = setup.machine, filter = conv.filter, storage = conv.computed->view.storage,
               to = (*buffer_)->data()](const Dispatch& dispatch) {
      if (!pack(*machine, filter.over(dispatch.storages[storage].address()), packing, jobs, to))
        raise_overflow(dispatch);
    };
  } else {
    buffer_ = setup.context.weights.get(conv.filter, key, [&] {
      std::unique_ptr<Buffer> buffer = setup.backend.allocate(bytes());
      // Even a dry cache packs fp16 weights, since a weight that overflows changes the plan.
      if (setup.context.weights.is_dry() && packing.format != WeightFormat::Float16) return buffer;
      if (!pack(*setup.machine, conv.filter, packing, jobs, buffer->data())) throw WeightOverflow();
      return buffer;
    });
  }
  first_ = (*buffer_)->data();
}

PackedWeightSpan PackedWeights::as_span() const {
  using enum PackedWeightSpan::Format;
  return {(*buffer_)->data(), static_cast<std::size_t>(bytes()),
          format_ == WeightFormat::Float32   ? Float32
          : format_ == WeightFormat::Float16 ? Float16
                                             : Bfloat16};
}

}  // namespace impasto::cpu
