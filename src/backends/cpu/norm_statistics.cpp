#include "backends/cpu/norm_statistics.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/blocks.h"

namespace impasto::cpu {
namespace {

class InstanceNormStatsKernel final : public CpuKernel {
 public:
  InstanceNormStatsKernel(const InstanceNormStats& norm, const Setup& setup)
      : CpuKernel(setup, "moments"),
        input_(norm.input),
        blocks_(input_.shape, kTaskElements, {1, 64, input_.shape[Channel]}),
        statistics_(norm.factors, blocks_.count() / input_.shape[Batch]) {
    const auto [rows, columns, channels] = blocks_.max_extents();
    reserve_workspace(rows * columns * channels);
    reserve_shared(statistics_.floats());
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [rows, columns, channels] = block.extents;
      Box values = block.box(dispatch, input_);
      if (!values.has_rows()) {
        const Box dense = Box::of(workspace, {columns * channels, channels, 1});
        copy_box(simd(), values, dense, block.extents);
        values = dense;
      }
      simd().add_moments(values.patch(), rows, columns, static_cast<int>(channels), true,
                         statistics_.moments(shared(dispatch), item, 0));
    });
    if (completes(dispatch)) statistics_.write_factors(dispatch, pool(), shared(dispatch));
  }

 private:
  View input_;
  Blocks blocks_;
  NormStatistics statistics_;
};

}  // namespace

void NormStatistics::write_factors(const Dispatch& dispatch, ThreadPool& pool, float* memory) const {
  const Index lines = divide_up(channels_, kLineFloats);
  pool.run(factors_.scale.shape[0] * lines, [&](Index item, int /*thread*/) {
    write_factors(dispatch, memory, item / lines, item % lines * kLineFloats);
  });
  if (factors_.group_size > 1) merge_groups(dispatch);
}

void NormStatistics::store(const Dispatch& dispatch, Index plane, double mean, double variance) const {
  const auto parameter = [&](const View& view) {
    return dispatch.address<float>(view)[plane % channels_ * view.strides[0]];
  };
  const double scale = parameter(factors_.gamma) / std::sqrt(variance + factors_.epsilon);
  dispatch.address<float>(factors_.scale)[plane] = static_cast<float>(scale);
  dispatch.address<float>(factors_.shift)[plane] =
      static_cast<float>(parameter(factors_.beta) - mean * scale);
}

void NormStatistics::merge_groups(const Dispatch& dispatch) const {
  const float* means = dispatch.address<float>(factors_.shift);
  const float* variances = dispatch.address<float>(factors_.scale);
  const int size = factors_.group_size;
  for (Index first = 0; first < factors_.scale.count(); first += size) {
    const double mean = std::accumulate(means + first, means + first + size, 0.0) / size;
    double sum = 0;
    for (Index i = first; i < first + size; ++i) sum += variances[i] + (means[i] - mean) * (means[i] - mean);
    for (Index i = first; i < first + size; ++i) store(dispatch, i, mean, sum / size);
  }
}

void NormStatistics::write_factors(const Dispatch& dispatch, float* memory, Index image,
                                   Index first_channel) const {
  // The moments of each part are shifted to the pivot of the first part. Doubles have enough precision for
  // that.
  const Index channels = std::min<Index>(kLineFloats, channels_ - first_channel);
  const float* pivots = moments(memory, image * parts_, first_channel).rows[Moments::Pivot];
  double count = 0;
  std::array<double, kLineFloats> sums{};
  std::array<double, kLineFloats> squares{};
  for (Index part = 0; part < parts_; ++part) {
    const Rows<float> rows = moments(memory, image * parts_ + part, first_channel).rows;
    for (Index i = 0; i < channels; ++i) {
      const double distance = double{rows[Moments::Pivot][i]} - pivots[i];
      const double moved = rows[Moments::Sum][i] + rows[Moments::Count][i] * distance;
      sums[i] += moved;
      squares[i] += rows[Moments::Squares][i] + distance * (rows[Moments::Sum][i] + moved);
    }
    count += rows[Moments::Count][0];
  }

  for (Index i = 0; i < channels; ++i) {
    const Index plane = image * channels_ + first_channel + i;
    const double offset = sums[i] / count;
    const double variance = std::max(squares[i] / count - offset * offset, 0.0);
    if (factors_.group_size == 1) {
      store(dispatch, plane, pivots[i] + offset, variance);
    } else {
      dispatch.address<float>(factors_.shift)[plane] = static_cast<float>(pivots[i] + offset);
      dispatch.address<float>(factors_.scale)[plane] = static_cast<float>(variance);
    }
  }
}

std::unique_ptr<Kernel> compile(const InstanceNormStats& norm, const Setup& setup) {
  return std::make_unique<InstanceNormStatsKernel>(norm, setup);
}

}  // namespace impasto::cpu
