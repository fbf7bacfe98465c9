#include "backends/cuda/gemm/gemm_shape.h"

#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/gpu/folded_norm.h"
#include "backends/gpu/packing_threads.h"
#include "platform/thread_pool.h"

namespace impasto::cuda {
namespace {

constexpr int kMaxElementStride = 8;  // This is the TMA's limit.
constexpr int kMaxReceptiveField = 256;

bool fits_source(const ConvolutionSource& source, DataType type) {
  const View& view = source.view;
  const auto runs_forwards = [&](ImageAxis axis) { return view.shape[axis] == 1 || view.strides[axis] > 0; };
  const bool has_one_scale =
      !source.scale || (!varies_along(*source.scale, 0) && source.scale->strides[1] == 1);
  return view.type == type &&
         has_aligned_lines(view, type == DataType::Float16 ? kVectorChannels : kQuadChannels) &&
         view.shape[Channel] <= std::numeric_limits<short>::max() &&
         std::ranges::all_of(std::array{Batch, Row, Column}, runs_forwards) && source.upsample == 1 &&
         has_one_scale && !source.shift && source.negative_slope == 1;
}

bool fits_window(const PolyphaseAxis& window) {
  return window.stride <= kMaxElementStride && window.phases() <= kMaxPhases &&
         std::int64_t{window.taps} * window.dilation < kMaxReceptiveField &&
         std::ranges::all_of(
             window.origins, [](int origin) { return std::abs(origin) < kMaxReceptiveField; });
}

/// Reshapes the pixels into `images` images that are each one row or, for an fp32 epilogue, one column of
/// strips.
std::optional<Convolution> flattened_into(Convolution conv, std::int64_t images) {
  const std::int64_t pixels = conv.output.count() / images / conv.output_channels();
  const std::int64_t columns = fits_fp16_epilogue(conv, kVectorChannels) ? pixels : kStripPixels;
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
  std::vector<ConvWeights::TapSums> rows(phases, ConvWeights::TapSums(conv.rows.taps + phases - 1));
  ConvWeights::TapSums columns;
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

/// Returns the output channel in a row of a tile of packed weights, or nothing for padding.
std::optional<int> output_at(const GemmShape& shape, const Convolution& conv, int tile, int row) {
  if (shape.has_fp32_sources) row = row / 32 * 32 + row % 8 / 4 * 16 + row / 8 % 4 * 4 + row % 4;
  const int channels = conv.output_channels();
  const int vector = tile * shape.tile_vectors + row / kVectorChannels % shape.tile_vectors;
  const int phase = vector / shape.phase_vectors;
  const int channel = vector % shape.phase_vectors * kVectorChannels + row % kVectorChannels;
  if (phase >= conv.phases() || channel >= channels) return std::nullopt;
  const int half = conv.gate ? row / (kTileOutputs / 2) ^ conv.gate->activated_half : 0;
  return (phase + half) * channels + channel;
}

/// Converts a float to bf16, rounding to nearest even.
std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>(
      (std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/// One output channel's weights in a k-step, which are the two halves of its K.
using StepRow = std::array<std::uint16_t, kStepChannels>;

StepRow fp16_row(const std::array<float, kStepChannels>& weights) {
  StepRow row{};
  std::ranges::transform(weights, row.begin(), [](float weight) { return Half(weight).bits; });
  return row;
}

/// Splits fp32 weights into high and low bf16 parts. `ldmatrix` gives a lane the channels `c` and `c + 4`, so
/// those are adjacent here.
StepRow bf16x3_row(const std::array<float, kStepChannels>& weights) {
  StepRow row{};
  for (int channel = 0; channel < kFp32StepChannels; ++channel) {
    const int place = channel % kQuadChannels * 2 + channel / kQuadChannels;
    row[place] = to_bfloat16(weights[channel]);
    row[place + kFp32StepChannels] =
        to_bfloat16(weights[channel] - std::bit_cast<float>(std::uint32_t{row[place]} << 16));
  }
  return row;
}

/// Writes one output channel's weights, which are [tap row, tap column, input], to its row of each k-step. A
/// k-step is [8 outputs, half of K, output, channel].
void pack_row(const GemmShape& shape, const Convolution& conv, std::span<const float> weights, int row,
              std::byte* step) {
  constexpr int kVectorBytes = kVectorChannels * sizeof(Half);
  constexpr int kMatrixBytes = 8 * kVectorBytes;
  const std::int64_t inputs = conv.filter.extents().inputs;
  std::vector<int> first_inputs{0};
  for (const ConvolutionSource& source : conv.sources)
    first_inputs.push_back(first_inputs.back() + static_cast<int>(source.view.shape[Channel]));

  step += row / 8 * 2 * kMatrixBytes + row % 8 * kVectorBytes;
  for (const Segment& segment : shape.segments) {
    const int end = first_inputs[segment.source + 1];
    for (int first = first_inputs[segment.source]; first < end; first += shape.step_channels()) {
      for (int x = segment.column_origin / conv.columns.dilation; x < conv.columns.taps;
           x += shape.columns.grids) {
        for (int y = segment.row_origin / conv.rows.dilation; y < conv.rows.taps; y += shape.rows.grids) {
          std::array<float, kStepChannels> own{};
          std::copy_n(&weights[(y * conv.columns.taps + x) * inputs + first],
                      std::min(kStepChannels, end - first), own.begin());
          const StepRow bits = shape.has_fp32_sources ? bf16x3_row(own) : fp16_row(own);
          std::memcpy(step, bits.data(), kVectorBytes);
          std::memcpy(step + kMatrixBytes, &bits[kVectorChannels], kVectorBytes);
          step += kStepBytes;
        }
      }
    }
  }
}

DeviceMemory pack(const GemmShape& shape, const Convolution& conv, const Gpu& gpu, const Program& program) {
  const std::int64_t rows = std::int64_t{shape.padded_tiles()} * kTileOutputs;
  Tensor memory(DataType::UInt8, {static_cast<std::int64_t>(shape.weight_bytes() + rows * sizeof(float))});
  const std::span<std::byte> packed = memory.bytes();
  auto* biases = reinterpret_cast<float*>(&packed[shape.weight_bytes()]);
  ThreadPool pool(threads_to_pack(conv.filter, gpu.packing_threads));
  pool.run(rows / 8, [&](std::int64_t eight, int /*thread*/) {
    std::vector<float> weights(conv.filter.extents().per_output());
    const auto tile = static_cast<int>(eight * 8 / kTileOutputs);
    for (std::int64_t index = eight * 8; index < (eight + 1) * 8; ++index) {
      const auto row = static_cast<int>(index % kTileOutputs);
      const std::optional<int> output = output_at(shape, conv, tile, row);
      if (!output) continue;
      conv.filter.read(*output, weights);
      biases[index] = conv.bias[*output];
      if (conv.layer_norm) fold_norm(*conv.layer_norm, program, weights, biases[index]);
      if (!shape.has_fp32_sources) require_fp16_range(weights);
      pack_row(shape, conv, weights, row, &packed[std::size_t{kStepBytes} * shape.steps * tile]);
    }
  });
  return DeviceMemory(packed);
}

/// Returns the weight cache key that tells this packing from others of the same weights.
std::string packing_key(const GemmShape& shape, const Convolution& conv, const Gpu& gpu,
                        const Program& program) {
  std::string key = "cuda k-steps";
  const auto add = [&](auto... values) { ((key += ' ' + std::to_string(values)), ...); };
  add(gpu.index, shape.step_channels(), shape.phase_vectors, conv.phases(), shape.rows.grids,
      shape.columns.grids, conv.gate ? conv.gate->activated_half : -1);
  for (const ConvolutionSource& source : conv.sources) add(source.view.shape[Channel]);
  return key + folding_key(conv.bias, conv.layer_norm, program);
}

}  // namespace

bool fits_gemm(const Convolution& conv, DataType type) {
  const auto is_readable = [type](const ConvolutionSource& source) { return fits_source(source, type); };
  const bool reads_outside = overhang(conv.rows, conv.sources[0].rows(), conv.result_rows()) > 0 ||
                             overhang(conv.columns, conv.sources[0].columns(), conv.result_columns()) > 0;
  const bool has_store = (type == DataType::Float16 && fits_fp16_epilogue(conv, kVectorChannels)) ||
                         !(conv.layer_norm || conv.max_pool || conv.norm);
  if (type == DataType::Float32 && !conv.is_pointwise()) return false;
  if (conv.groups > 1 || conv.computed || conv.hidden || (reads_outside && conv.border != Border::Constant) ||
      !fits_window(conv.rows) || !fits_window(conv.columns) || !has_store ||
      !std::ranges::all_of(conv.sources, is_readable) || (conv.layer_norm && conv.sources[0].scale))
    return false;
  const GemmShape shape(conv);
  return shape.segments.size() <= kMaxSegments && shape.has_common_origins(conv, 1);
}

std::optional<Convolution> flattened(const Convolution& conv) {
  std::optional<Convolution> flat = flattened_into(conv, 1);
  return flat ? flat : flattened_into(conv, conv.output.shape[Batch]);
}

std::vector<Convolution> gemm_forms(const Convolution& conv) {
  if (std::optional<Convolution> flat = conv.is_pointwise() ? flattened(conv) : std::nullopt)
    return {std::move(*flat)};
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

int operand_maps(const Convolution& conv) {
  return static_cast<int>(std::ranges::count_if(conv.operands, [](const Upsampled& operand) {
    return varies_along(operand.view, Row) || varies_along(operand.view, Column);
  }));
}

double memory_bytes(const Convolution& conv) {
  const auto bytes_of = [](const View& view) {
    return static_cast<double>(view.count() * size_of(view.type));
  };
  double bytes = bytes_of(conv.output) * (1 + operand_maps(conv));
  for (const ConvolutionSource& source : conv.sources) bytes += bytes_of(source.view);
  return bytes;
}

GemmShape::TapGrids::TapGrids(const PolyphaseAxis& window)
    : taps(window.taps),
      grids(std::min(window.stride / std::gcd(window.stride, window.dilation), window.taps)),
      spacing(window.dilation / std::gcd(window.stride, window.dilation)) {}

GemmShape::GemmShape(const Convolution& conv)
    : rows(conv.rows),
      columns(conv.columns),
      phase_vectors(cuda::phase_vectors(conv)),
      tile_vectors(conv.gate ? kTileVectors / 2 : kTileVectors),
      output_tiles(divide_up(conv.phases() * phase_vectors, tile_vectors)),
      has_fp32_sources(conv.sources[0].view.type == DataType::Float32),
      has_fp32_epilogue(has_fp32_sources || !fits_fp16_epilogue(conv, kVectorChannels)) {
  const auto narrow = [](std::int64_t value) { return static_cast<short>(value); };
  for (int source = 0; source < std::ssize(conv.sources); ++source) {
    for (int row = 0; row < rows.grids; ++row) {
      for (int column = 0; column < columns.grids; ++column) {
        const Segment& segment = segments.emplace_back(Segment{
            narrow(source), narrow(divide_up(conv.sources[source].view.shape[Channel], step_channels())),
            narrow(rows.tap_count(row)), narrow(columns.tap_count(column)), narrow(row * conv.rows.dilation),
            narrow(column * conv.columns.dilation)});
        steps += segment.channel_steps * segment.tap_rows * segment.tap_columns;
      }
    }
  }
}

bool GemmShape::has_common_origins(const Convolution& conv, int tiles) const {
  const auto has_one = [](const PolyphaseAxis& window) {
    return std::ranges::count(window.origins, window.origins[0]) == window.phases();
  };
  return (has_one(conv.rows) && has_one(conv.columns)) || phase_vectors % (tiles * tile_vectors) == 0;
}

std::shared_ptr<const DeviceMemory> GemmShape::on_device(const Convolution& conv, const Gpu& gpu,
                                                         const CompileContext& context) const {
  return context.weights.get(conv.filter, packing_key(*this, conv, gpu, context.program),
                             [&] { return pack(*this, conv, gpu, context.program); });
}

}  // namespace impasto::cuda
