#include "backends/gpu/folded_norm.h"

#include <numeric>

namespace impasto {
namespace {

std::span<const float> values_of(const std::optional<View>& row, const Program& program) {
  if (!row) return {};
  return program.storages[row->storage].constant->values<float>().subspan(row->offset, row->count());
}

std::string key_of(std::span<const float> values) {
  return ' ' + std::to_string(values.size()) + ' ' +
         std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

void fold_norm(const FusedLayerNorm& norm, const Program& program, std::span<float> weights, float& bias) {
  const std::span<const float> shifts = values_of(norm.bias, program);
  const std::span<const float> gains = values_of(norm.gain, program);
  bias += static_cast<float>(std::inner_product(shifts.begin(), shifts.end(), weights.begin(), 0.0));
  std::transform(gains.begin(), gains.end(), weights.begin(), weights.begin(), std::multiplies{});
  if (!norm.centers || norm.keeps_mean) return;
  const auto mean = static_cast<float>(std::accumulate(weights.begin(), weights.end(), 0.0) /
                                       static_cast<double>(weights.size()));
  for (float& weight : weights) weight -= mean;
}

std::string folding_key(std::span<const float> bias, const std::optional<FusedLayerNorm>& norm,
                        const Program& program) {
  if (!norm) return key_of(bias);
  return key_of(bias) + (norm->centers && !norm->keeps_mean ? " centred" : " plain") +
         key_of(values_of(norm->gain, program)) + key_of(values_of(norm->bias, program));
}

}  // namespace impasto
