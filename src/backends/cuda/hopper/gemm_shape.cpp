#include "backends/cuda/hopper/gemm_shape.h"

#include <numeric>
#include <utility>

#include "base/thread_pool.h"

namespace impasto::cuda::hopper {
namespace {

constexpr int kMaxElementStride = 8;  // Of the TMA.
constexpr int kMaxReach = 256;

bool fits_source(const ConvolutionSource& source) {
  const View& view = source.view;
  const auto runs_forwards = [&](ImageAxis axis) { return view.shape[axis] == 1 || view.strides[axis] > 0; };
  const bool has_one_scale =
      !source.scale || (!varies_along(*source.scale, 0) && source.scale->strides[1] == 1);
  return view.type == DataType::Float16 && has_aligned_lines(view, kVectorChannels) &&
         view.shape[Channel] <= std::numeric_limits<short>::max() &&
         std::ranges::all_of(std::array{Batch, Row, Column}, runs_forwards) && source.upsample == 1 &&
         has_one_scale && !source.shift && source.negative_slope == 1;
}

bool fits_window(const Window& window) {
  return window.stride <= kMaxElementStride && window.phases() <= kMaxPhases &&
         std::int64_t{window.taps} * window.dilation < kMaxReach &&
         std::ranges::all_of(window.origins, [](int origin) { return std::abs(origin) < kMaxReach; });
}

/// Lays the pixels of each of so many images out as one row or, for float results, as one column of strips.
std::optional<Convolution> flattened(Convolution conv, std::int64_t images) {
  const std::int64_t pixels = conv.output.count() / images / conv.output_channels();
  const std::int64_t columns = fits_half_store(conv, kVectorChannels) ? pixels : kStripPixels;
  const auto flatten = [&](View& view) {
    const std::optional<View> line = reshaped(view, {images, pixels / columns, columns, view.shape[Channel]});
    if (line) view = *line;
    return line.has_value();
  };
  const auto flatten_image = [&](Upsampled& image) { return image.upsample == 1 && flatten(image.view); };
  if (pixels % columns != 0 || !flatten(conv.output) || !std::ranges::all_of(conv.sources, flatten_image) ||
      !std::ranges::all_of(conv.operands, flatten_image))
    return std::nullopt;
  return conv;
}

Convolution with_row_phases(Convolution conv, int phases) {
  std::vector<Filter::TapSums> rows(phases, Filter::TapSums(conv.rows.taps + phases - 1));
  Filter::TapSums columns;
  for (int tap = 0; tap < conv.columns.taps; ++tap) columns.push_back({tap});
  const std::vector<float> bias = std::exchange(conv.bias, {});
  for (int phase = 0; phase < phases; ++phase) {
    for (int tap = 0; tap < conv.rows.taps; ++tap) rows[phase][phase + tap] = {tap};
    conv.bias.insert(conv.bias.end(), bias.begin(), bias.end());
  }
  conv.filter = conv.filter.phased(std::move(rows), {columns});
  conv.rows = {conv.rows.taps + phases - 1, phases, 1, std::vector(phases, conv.rows.origins[0])};
  return conv;
}

std::span<const float> values_of(const std::optional<View>& row, const Program& program) {
  if (!row) return {};
  return program.storages[row->storage].constant->values<float>().subspan(row->offset, row->count());
}

/// Takes all of a layer norm into one output's weights, but for the division by the deviation. Weights that
/// add up to zero ignore a pixel's mean.
void absorb_norm(const PixelNorm& norm, const Program& program, std::span<float> weights, float& bias) {
  const std::span<const float> shifts = values_of(norm.bias, program);
  const std::span<const float> gains = values_of(norm.gain, program);
  bias += static_cast<float>(std::inner_product(shifts.begin(), shifts.end(), weights.begin(), 0.0));
  std::transform(gains.begin(), gains.end(), weights.begin(), weights.begin(), std::multiplies{});
  if (!norm.centers) return;
  const auto mean = static_cast<float>(std::accumulate(weights.begin(), weights.end(), 0.0) /
                                       static_cast<double>(weights.size()));
  for (float& weight : weights) weight -= mean;
}

/// The filter's output in a row of the GEMM, unless that is padding.
std::optional<int> output_at(const GemmShape& shape, const Convolution& conv, int tile, int row) {
  const int channels = conv.output_channels();
  const int vector = tile * shape.tile_vectors + row / kVectorChannels % shape.tile_vectors;
  const int phase = vector / shape.phase_vectors;
  const int channel = vector % shape.phase_vectors * kVectorChannels + row % kVectorChannels;
  if (phase >= conv.phases() || channel >= channels) return std::nullopt;
  const int half = conv.gate ? row / (kTileOutputs / 2) ^ conv.gate->activated_half : 0;
  return (phase + half) * channels + channel;
}

/// Writes one output's weights, which are [tap row, tap column, input], to its row of each k-step. A k-step
/// is [8 outputs, half of the depth, output, channel].
void pack_row(const GemmShape& shape, const Convolution& conv, std::span<const float> weights, int row,
              Half* step) {
  constexpr int kCoreMatrix = 8 * kVectorChannels;
  const std::int64_t inputs = conv.filter.extents().inputs;
  std::vector<int> first_inputs{0};
  for (const ConvolutionSource& source : conv.sources)
    first_inputs.push_back(first_inputs.back() + static_cast<int>(source.view.shape[Channel]));

  step += row / 8 * 2 * kCoreMatrix + row % 8 * kVectorChannels;
  for (const Segment& segment : shape.segments) {
    const int end = first_inputs[segment.source + 1];
    for (int first = first_inputs[segment.source]; first < end; first += kStepChannels) {
      for (int y = segment.row_origin / conv.rows.dilation; y < conv.rows.taps; y += shape.rows.grids) {
        for (int x = segment.column_origin / conv.columns.dilation; x < conv.columns.taps;
             x += shape.columns.grids) {
          const float* from = &weights[(y * conv.columns.taps + x) * inputs + first];
          for (int i = 0; i < std::min(kStepChannels, end - first); ++i)
            step[i / kVectorChannels * kCoreMatrix + i % kVectorChannels] = Half(from[i]);
          step += kStepBytes / sizeof(Half);
        }
      }
    }
  }
}

DeviceMemory pack(const GemmShape& shape, const Convolution& conv, const Gpu& gpu, const Program& program) {
  constexpr std::int64_t kWeightsPerThread = 1 << 17;
  const std::int64_t rows = std::int64_t{shape.padded_tiles()} * kTileOutputs;
  std::vector<std::byte> packed(shape.weight_bytes() + rows * sizeof(float));
  auto* biases = reinterpret_cast<float*>(&packed[shape.weight_bytes()]);
  ThreadPool pool(static_cast<int>(
      std::clamp<std::int64_t>(conv.filter.extents().count() / kWeightsPerThread, 1, gpu.packing_threads)));
  pool.run(rows / 8, [&](std::int64_t eight, int /*thread*/) {
    std::vector<float> weights(conv.filter.extents().per_output());
    const auto tile = static_cast<int>(eight * 8 / kTileOutputs);
    for (std::int64_t index = eight * 8; index < (eight + 1) * 8; ++index) {
      const auto row = static_cast<int>(index % kTileOutputs);
      const std::optional<int> output = output_at(shape, conv, tile, row);
      if (!output) continue;
      conv.filter.read(*output, weights);
      biases[index] = conv.bias[*output];
      if (conv.layer_norm) absorb_norm(*conv.layer_norm, program, weights, biases[index]);
      require_halves(weights);
      pack_row(shape, conv, weights, row,
               reinterpret_cast<Half*>(&packed[std::size_t{kStepBytes} * shape.steps * tile]));
    }
  });
  return DeviceMemory(packed);
}

/// Tells this packing from others of the same filter.
std::string packing_key(const GemmShape& shape, const Convolution& conv, const Gpu& gpu,
                        const Program& program) {
  std::string key = "cuda k-steps";
  const auto add = [&](auto... values) { ((key += ' ' + std::to_string(values)), ...); };
  const auto add_all = [&](std::span<const float> values) {
    add(values.size());
    key.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  };
  add(gpu.index, conv.phases(), shape.rows.grids, shape.columns.grids,
      conv.gate ? conv.gate->activated_half : -1);
  for (const ConvolutionSource& source : conv.sources) add(source.view.shape[Channel]);
  add_all(conv.bias);
  if (!conv.layer_norm) return key;
  add(conv.layer_norm->centers);
  add_all(values_of(conv.layer_norm->gain, program));
  add_all(values_of(conv.layer_norm->bias, program));
  return key;
}

}  // namespace

bool fits_gemm(const Convolution& conv) {
  const bool reads_outside = overhang(conv.rows, conv.sources[0].rows(), conv.result_rows()) > 0 ||
                             overhang(conv.columns, conv.sources[0].columns(), conv.result_columns()) > 0;
  const bool has_store =
      fits_half_store(conv, kVectorChannels) || !(conv.gate || conv.layer_norm || conv.max_pool || conv.norm);
  if (conv.groups > 1 || conv.computed || (reads_outside && conv.border != Border::Constant) ||
      !fits_window(conv.rows) || !fits_window(conv.columns) || !has_store ||
      !std::ranges::all_of(conv.sources, fits_source) || (conv.layer_norm && conv.sources[0].scale))
    return false;
  const GemmShape shape(conv);
  return shape.segments.size() <= kMaxSegments && shape.has_common_origins(conv, 1);
}

std::vector<Convolution> gemm_forms(const Convolution& conv) {
  if (conv.is_pointwise()) {
    for (const std::int64_t images : {std::int64_t{1}, conv.output.shape[Batch]}) {
      if (std::optional<Convolution> flat = flattened(conv, images)) return {std::move(*flat)};
    }
  }
  std::vector<Convolution> forms{conv};
  if (conv.phases() > 1 || conv.gate || conv.rows.taps < 3 || conv.rows.stride > 1 || conv.rows.dilation > 1)
    return forms;
  for (int phases = 2;
       phases <= 4 && phases * round_up(conv.output_channels(), kVectorChannels) <= kTileOutputs;
       phases *= 2) {
    if (Convolution taller = with_row_phases(conv, phases); fits_gemm(taller))
      forms.push_back(std::move(taller));
  }
  return forms;
}

GemmShape::Axis::Axis(const Window& window)
    : taps(window.taps),
      grids(std::min(window.stride / std::gcd(window.stride, window.dilation), window.taps)),
      spacing(window.dilation / std::gcd(window.stride, window.dilation)) {}

GemmShape::GemmShape(const Convolution& conv)
    : rows(conv.rows),
      columns(conv.columns),
      phase_vectors(divide_up(conv.output_channels(), kVectorChannels)),
      tile_vectors(conv.gate ? kTileVectors / 2 : kTileVectors),
      output_tiles(divide_up(conv.phases() * phase_vectors, tile_vectors)),
      has_float_results(!fits_half_store(conv, kVectorChannels)) {
  const auto narrow = [](std::int64_t value) { return static_cast<short>(value); };
  for (int source = 0; source < std::ssize(conv.sources); ++source) {
    for (int row = 0; row < rows.grids; ++row) {
      for (int column = 0; column < columns.grids; ++column) {
        const Segment& segment = segments.emplace_back(Segment{
            narrow(source), narrow(divide_up(conv.sources[source].view.shape[Channel], kStepChannels)),
            narrow(rows.tap_count(row)), narrow(columns.tap_count(column)), narrow(row * conv.rows.dilation),
            narrow(column * conv.columns.dilation)});
        steps += segment.depth * segment.tap_rows * segment.tap_columns;
      }
    }
  }
}

bool GemmShape::has_common_origins(const Convolution& conv, int tiles) const {
  const auto has_one = [](const Window& window) {
    return std::ranges::count(window.origins, window.origins[0]) == window.phases();
  };
  return (has_one(conv.rows) && has_one(conv.columns)) || phase_vectors % (tiles * tile_vectors) == 0;
}

std::shared_ptr<const DeviceMemory> GemmShape::on_device(const Convolution& conv, const Gpu& gpu,
                                                         const CompileContext& context) const {
  return context.weights.get(conv.filter, packing_key(*this, conv, gpu, context.program),
                             [&] { return pack(*this, conv, gpu, context.program); });
}

}  // namespace impasto::cuda::hopper
