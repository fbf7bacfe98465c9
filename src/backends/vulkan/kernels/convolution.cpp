#include <fmt/ranges.h>

#include "backends/gpu/weight_marks.h"
#include "backends/vulkan/kernels/conv_layer_norm.h"
#include "backends/vulkan/kernels/conv_sources.h"
#include "backends/vulkan/kernels/conv_tiling.h"
#include "backends/vulkan/kernels/kernels.h"
#include "backends/vulkan/kernels/mlp.h"

namespace impasto::vulkan {
namespace {

Arithmetic choose_arithmetic(const Convolution& conv, Arithmetic fastest) {
  constexpr int kMaxColourInputs = 8;
  const ConvWeights::Extents& extents = conv.filter.extents();
  // A colour matrix on pixels in 0..255 needs more than fp16, and has too little arithmetic to gain from it.
  const bool is_colour_matrix =
      extents.per_output() <= kMaxColourInputs && conv.sources[0].view.type != DataType::Float16;
  // A picture's channels fill one vector in either type, and its large mean would swamp sums in fp16.
  const bool reads_picture =
      fastest == Arithmetic::PackedFp16 && extents.inputs <= vector_elements(Arithmetic::Fp32);
  return is_colour_matrix || reads_picture ? Arithmetic::Fp32 : fastest;
}

bool may_pad(const TapAxis& axis, std::int64_t results, int phases, std::int64_t extent) {
  const auto [first, last] = std::ranges::minmax(axis.origins);
  return first < 0 || last + (divide_up(results, phases) - 1) * axis.stride +
                              std::int64_t{axis.taps - 1} * axis.dilation >=
                          extent;
}

/// Adds the passes of one convolution: those that prepare its weights and its layer norm, its own, and those
/// that finish split-K and an instance norm.
class ConvolutionPasses {
 public:
  ConvolutionPasses(ShaderKernel& kernel, const Convolution& conv, std::optional<View> pixel_factors,
                    Arithmetic arithmetic, WeightCache& weights, const TilingChoice& choose)
      : kernel_(kernel),
        conv_(conv),
        is_depthwise_(fits_depthwise(conv)),
        arithmetic_(is_depthwise_ ? Arithmetic::Fp32 : arithmetic),
        layout_(conv, is_depthwise_, arithmetic_),
        tiling_(choose_tiling(choose)),
        source_vectors_(ConvLayout::source_vectors(conv, arithmetic_)),
        tiles_(conv.output.shape[Batch] * tiling_.tiles_down * tiling_.tiles_across * n_tiles()),
        pixel_factors_(std::move(pixel_factors)) {
    kernel.set_name(name());
    std::vector<int> operand_access{0};
    for (const Upsampled& operand : conv.operands) operand_access.push_back(result_access(operand.view));
    epilogue_ = CompiledExpr::of(joined_expressions(conv), operand_access).value();
    set_geometry();
    add_weights(weights);
    add_tables();
    if (tiling_.splits > 1)
      partial_sums_ =
          kernel.add_scratch(DataType::Float32, {tiles_, tiling_.splits, tiling_.block.m, tiling_.block.n});
    if (conv.norm)
      moments_ = kernel.add_scratch(DataType::Float32,
                                    {conv.output.shape[Batch], conv.output_channels(),
                                     tiling_.tiles_down * tiling_.tiles_across * conv.phases(), 4});

    kernel.add_pass(is_depthwise_ ? depthwise_shader()
                    : conv.hidden ? mlp_shader()
                                  : gemm_shader(),
                    tiles_ * tiling_.splits, binder());
    if (tiling_.splits > 1) kernel.add_pass(split_k_shader(), tiles_, binder());
    if (conv.norm) add_norm_factors(kernel, *moments_, *conv.norm);
  }

 private:
  ConvTiling choose_tiling(const TilingChoice& choose) const {
    if (is_depthwise_) return choose_depthwise_tiling(conv_, layout_);
    if (conv_.hidden) return choose_mlp_tiling(conv_, arithmetic_, kernel_.gpu());
    return choose ? choose(gemm_tilings(conv_, layout_, arithmetic_, kernel_.gpu()))
                  : choose_gemm_tiling(conv_, layout_, arithmetic_, kernel_.gpu());
  }

  /// Returns the number of workgroups that share a tile of pixels. An MLP's workgroup has all its results.
  int n_tiles() const { return conv_.hidden ? 1 : tiling_.n_tiles(layout_); }

  std::string name() const {
    if (is_depthwise_) return "depthwise";
    if (conv_.hidden) return fmt::format("back-to-back GEMM, {}", name_of(arithmetic_));
    const StageShape& stage = tiling_.stage;
    return fmt::format("implicit GEMM {}x{}x{}, stages of {}x{}x{}, {} threads, {}{}{}{}", tiling_.tile_rows,
                       tiling_.tile_columns, tiling_.block.n, stage.window_rows, stage.window_columns,
                       stage.chunk_vectors * vector_elements(arithmetic_), tiling_.block.threads,
                       name_of(arithmetic_), tiling_.streams_weights() ? ", weights streamed" : "",
                       std::array{"", ", patch prefetched", ", prefetched"}[code_of(tiling_.prefetch)],
                       tiling_.splits > 1 ? fmt::format(", split-K {}", tiling_.splits) : "");
  }

  int result_access(const View& view) const {
    return access_along(view, Channel, layout_.groups > 1 ? conv_.output_channels() / layout_.groups : 0);
  }
  int group_inputs(const ConvolutionSource& source) const {
    return narrow(source.view.shape[Channel]) / layout_.groups;
  }
  int source_granule() const {
    return layout_.groups > 1            ? group_inputs(conv_.sources[0])
           : is_depthwise_ && conv_.gate ? conv_.output_channels()
                                         : 0;
  }

  bool is_native(const ConvolutionSource& source) const {
    return vulkan::is_native(source.view, arithmetic_, source_granule());
  }

  void set_geometry() {
    const int stages = tiling_.stage.count(layout_, source_vectors_.back());
    block_ = {.splits = divisor(tiling_.splits),
              .n_tiles = divisor(n_tiles()),
              .tiles_across = divisor(tiling_.tiles_across),
              .tiles_down = divisor(tiling_.tiles_down),
              .stages = stages,
              .source_rows = narrow(conv_.sources[0].rows()),
              .source_columns = narrow(conv_.sources[0].columns()),
              .result_rows = narrow(conv_.result_rows()),
              .result_columns = narrow(conv_.result_columns()),
              .row_origin = layout_.rows.origins[0],
              .column_origin = layout_.columns.origins[0],
              .row_phases = conv_.rows.phases(),
              .column_phases = conv_.columns.phases(),
              .epsilon = conv_.layer_norm ? conv_.layer_norm->epsilon : 0};
    std::ranges::transform(epilogue_.numbers, block_.numbers,
                           [](double number) { return static_cast<float>(number); });
    for (std::size_t i = 0; i < conv_.sources.size(); ++i) {
      const ConvolutionSource& source = conv_.sources[i];
      block_.sources[i] = {.image = {.channels = group_inputs(source)},
                           .first_vector = source_vectors_[i],
                           .access = access_along(source.view, Channel, source_granule()),
                           .is_native = is_native(source)};
    }
  }

  Tensor pack(const ConvWeights& filter, DataType type) const {
    return is_depthwise_ ? pack_depthwise_weights(conv_, filter, layout_, tiling_.block.n)
                         : pack_gemm_weights(conv_, filter, layout_, tiling_.weight_order(arithmetic_), type,
                                             kernel_.threads());
  }

  void add_weights(WeightCache& cache) {
    const DataType type = operand_type(arithmetic_);
    if (conv_.computed) return add_weight_packing(type);
    if (conv_.hidden) return add_mlp_weights(kernel_, conv_, tiling_, arithmetic_, cache, block_);
    std::vector<std::int64_t> channels;
    for (const ConvolutionSource& source : conv_.sources) channels.push_back(source.view.shape[Channel]);
    const WeightOrder order = tiling_.weight_order(arithmetic_);
    const std::string packing = fmt::format(
        "vulkan {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", kernel_.device_key(), is_depthwise_,
        name_of(arithmetic_), conv_.groups, conv_.gate ? conv_.gate->activated_half : -1,
        layout_.merges_phases, layout_.columns.taps, layout_.rows.first_taps, layout_.columns.first_taps,
        channels, tiling_.block.n, tiling_.stage.window_rows, tiling_.stage.window_columns,
        tiling_.stage.chunk_vectors, order.step_vectors, order.sharing_rows, conv_.output_channels());
    const auto packed = cache.get(conv_.filter, packing, [&] {
      const Tensor weights = pack(conv_.filter, type);
      using enum Uploader::Order;
      return std::pair(kernel_.upload(weights.bytes(), tiling_.streams_weights() ? Fragments : Unchanged),
                       weights.bytes().size());
    });
    block_.weights = kernel_.keep({packed, packed->first.get()});
    kernel_.add_packed_weights(block_.weights, packed->second, type);
  }

  void add_weight_packing(DataType type) {
    const std::vector<std::uint32_t> marks = weight_marks(conv_.computed->view);
    const Tensor table = pack(conv_.filter.over(marks.data()), DataType::Float32);
    const Address on_device = kernel_.keep(kernel_.upload(table.bytes()));
    const View storage{conv_.computed->view.storage};
    const View packed = *(computed_weights_ = kernel_.add_scratch(type, {table.count()}));
    kernel_.add_pass({"pack_weights", {{"kResultType", code_of(type)}}}, groups_for(table.count() / 4),
                     [=](const Dispatch& dispatch) {
                       return shader::PackWeights{address_in(dispatch, packed), address_in(dispatch, storage),
                                                  on_device, kFirstWeightMark, narrow(packed.count())};
                     });
  }

  /// Uploads the bias, the column table and the tile table as one buffer.
  void add_tables() {
    const std::vector<ColumnQuad> quads = layout_.quads(conv_, tiling_.block.n);
    std::vector<std::array<int, 4>> table;
    for (const ColumnQuad& quad : quads) {
      std::array<float, 4> bias{};
      std::copy_n(conv_.bias.begin() + quad.filter_output, quad.count, bias.begin());
      table.push_back(std::bit_cast<std::array<int, 4>>(bias));
    }
    for (const ColumnQuad& quad : quads)
      table.push_back({quad.channel, quad.count, quad.row_phase, quad.column_phase});
    for (std::size_t first = 0; first < quads.size(); first += tiling_.block.n / 4) {
      const ColumnQuad& quad = quads[first];
      const int group = quad.channel / (conv_.output_channels() / layout_.groups);
      table.push_back({layout_.rows.origins[quad.row_phase], layout_.columns.origins[quad.column_phase],
                       group * group_inputs(conv_.sources[0])});
    }
    const std::size_t bytes = quads.size() * sizeof(table[0]);
    block_.bias = kernel_.keep(kernel_.upload(std::as_bytes(std::span(table))));
    block_.column_table = block_.bias + bytes;
    block_.tile_table = block_.column_table + bytes;
    kernel_.add_packed_weights(block_.bias, bytes, DataType::Float32);
  }

  Constants tile_constants() const {
    constexpr int kMaxBatch = 8;
    constexpr int kMaxUnrolled = 32;  // NVIDIA's compiler leaves a batch of more instructions as a loop.
    constexpr int kOperandRegisters = 32;
    int uniform_operands = 0;
    int registers = 0;  // These hold the operands of one result.
    for (std::size_t i = 0; i < conv_.operands.size(); ++i) {
      const View& view = conv_.operands[i].view;
      if (varies_along(view, Row) || varies_along(view, Column)) {
        registers += view.type == DataType::Float16 ? 2 : 4;
      } else {
        uniform_operands |= 1 << i;
      }
    }
    const int taps = conv_.max_pool ? 4 : 1;
    const int outputs = tiling_.band_pixels / taps;
    const int lanes =
        floor_power_of_two(tiling_.block.threads / (tiling_.block.n / (conv_.gate ? 8 : 4)), outputs);
    const int batch = floor_power_of_two(
        std::min(registers > 0 ? kOperandRegisters / registers : kMaxBatch,
                 kMaxUnrolled / std::max(narrow(std::ssize(conv_.epilogue.instructions)), 1)) /
            taps,
        outputs / lanes);
    Constants constants{
        {"kTileVectors", tiling_.tile_vectors},
        {"kTileRows", tiling_.tile_rows},
        {"kTileColumns", tiling_.tile_columns},
        {"kN", tiling_.block.n},
        {"kBandPixels", tiling_.band_pixels},
        {"kResultAccess", result_access(conv_.output)},
        {"kLanes", lanes},
        {"kBatchOutputs", batch},
        {"kHasLayerNorm", conv_.layer_norm.has_value()},
        {"kHasHiddenLayer", conv_.hidden.has_value()},
        {"kFirstInstruction", conv_.hidden ? std::ssize(conv_.hidden->activation.instructions) : 0},
        {"kHasGate", conv_.gate.has_value()},
        {"kGateActivation", code_of(conv_.gate.value_or(Gate()).activation)},
        {"kPools", conv_.max_pool},
        {"kHasNorm", conv_.norm.has_value()},
        {"kHasTileTable", layout_.sections > 1},
        {"kHasPhases", conv_.phases() > 1},
        {"kUniformOperands", uniform_operands},
        {"kHasWholeQuads", conv_.output_channels() / layout_.groups % 4 == 0},
        {"kResultPitch", tiling_.result_pitch}};
    constants.insert(constants.end(), epilogue_.constants.begin(), epilogue_.constants.end());
    return constants;
  }

  Constants axis_constants() const {
    return {{"kRowTaps", layout_.rows.taps},           {"kRowStride", layout_.rows.stride},
            {"kRowDilation", layout_.rows.dilation},   {"kColumnTaps", layout_.columns.taps},
            {"kColumnStride", layout_.columns.stride}, {"kColumnDilation", layout_.columns.dilation},
            {"kBorder", code_of(conv_.border)},        {"kHasPixelFactors", pixel_factors_.has_value()}};
  }

  Specialization depthwise_shader() const {
    const int activated = conv_.gate ? conv_.gate->activated_half * conv_.output_channels() : 0;
    const int other = conv_.gate ? conv_.output_channels() - activated : 0;
    return Specialization{kernel_.variant_for("depthwise", conv_.output.type), tile_constants()}
        .with(prologue_constants(conv_.sources, source_granule()))
        .with(axis_constants())
        .with({{"kSourceAccess", block_.sources[0].access},
               {"kRunPixels", kDepthwiseRun},
               {"kFirstHalf", activated},
               {"kSecondHalf", other}});
  }

  Specialization split_k_shader() const {
    constexpr int kMaxInFlight = 32;
    const int quads = divide_up(tiling_.band_pixels * tiling_.block.n / 4, tiling_.block.threads);
    return Specialization{kernel_.variant_for("split_k_reduction", conv_.output.type), tile_constants(),
                          tiling_.block.threads}
        .with({{"kSplitsInFlight", floor_power_of_two(kMaxInFlight / quads, tiling_.splits)}});
  }

  /// Returns a shader that includes conv_patch.glsl and fragments.glsl, with their constants.
  Specialization patch_shader(std::string_view base) const {
    const StageShape& stage = tiling_.stage;
    const auto natives = std::ranges::count_if(
        conv_.sources, [&](const ConvolutionSource& source) { return is_native(source); });
    const bool masks = source_vectors_.back() % stage.chunk_vectors != 0 ||
                       std::ranges::any_of(conv_.sources, [&](const ConvolutionSource& source) {
                         return is_native(source) && group_inputs(source) % vector_elements(arithmetic_) != 0;
                       });
    return tile_shader(base, arithmetic_, kernel_.gpu(), tiling_.block.threads)
        .with(tiling_.block.constants())
        .with(prologue_constants(conv_.sources, source_granule()))
        .with(tile_constants())
        .with(axis_constants())
        .with({{"kWindowRows", stage.window_rows},
               {"kWindowColumns", stage.window_columns},
               {"kChunkVectors", stage.chunk_vectors},
               {"kSourceCount", std::ssize(conv_.sources)},
               {"kHasNativeSource", natives > 0},
               {"kHasForeignSource", natives < std::ssize(conv_.sources)},
               {"kMasksChannels", masks},
               {"kCenters", conv_.layer_norm && conv_.layer_norm->centers},
               {"kLaneRows", tiling_.lane_rows},
               {"kLaneColumns", tiling_.lane_columns},
               {"kFragmentsAcross",
                tiling_.sharing_rows > 1 ? tiling_.tile_columns / tiling_.block.fragment_rows : 1},
               {"kRowPitch", tiling_.row_pitch},
               {"kColumnPitch", tiling_.column_pitch},
               {"kMayPad",
                may_pad(layout_.rows, conv_.result_rows(), conv_.rows.phases(), conv_.sources[0].rows()) ||
                    may_pad(layout_.columns, conv_.result_columns(), conv_.columns.phases(),
                            conv_.sources[0].columns())}});
  }

  Specialization mlp_shader() const {
    return patch_shader(is_bottleneck(conv_) ? "bottleneck" : "mlp")
        .with(mlp_constants(conv_, arithmetic_, kernel_.gpu()));
  }

  Specialization gemm_shader() const {
    // Unrolling a stream saves up to a tenth of a layer's time, and costs up to a second of compiling.
    constexpr double kMinUnrolledCycles = 40000;
    const bool rolls = tiling_.streams_weights() && tiling_.cycles < kMinUnrolledCycles;
    Specialization shader = patch_shader("convolution");
    if (arithmetic_ == Arithmetic::Matrices)
      shader.unrolled_products =
          (rolls ? tiling_.ring_steps : tiling_.stage_steps()) * tiling_.block.fragments();
    return shader.with({{"kWeightPitch", tiling_.weight_order(arithmetic_).pitch()},
                        {"kSharingRows", tiling_.sharing_rows},
                        {"kRingSteps", tiling_.ring_steps},
                        {"kRollsStream", rolls},
                        {"kHasOneStage", tiling_.streams_weights() && block_.stages == 1},
                        {"kPrefetchesPatch", tiling_.prefetch != Prefetch::Nothing},
                        {"kPrefetchesWeights", tiling_.prefetch == Prefetch::Both},
                        {"kSplitsK", tiling_.splits > 1}});
  }

  /// Returns the function that adds a dispatch's addresses to the parameters.
  std::function<shader::Convolution(const Dispatch&)> binder() const {
    return [unbound = block_, sources = conv_.sources, operands = conv_.operands, result = conv_.output,
            pixel_factors = pixel_factors_, weights = computed_weights_, partial_sums = partial_sums_,
            moments = moments_](const Dispatch& dispatch) {
      shader::Convolution block = unbound;
      for (std::size_t i = 0; i < sources.size(); ++i) {
        bind(block.sources[i], sources[i], dispatch);
        block.sources[i].image.channels = unbound.sources[i].image.channels;
      }
      std::ranges::transform(operands, block.operands, [&](const Upsampled& operand) {
        return image(dispatch, operand.view, operand.upsample);
      });
      block.result = image(dispatch, result);
      if (pixel_factors) block.pixel_factors = address_in(dispatch, *pixel_factors);
      if (weights) block.weights = address_in(dispatch, *weights);
      if (partial_sums) block.partial_sums = address_in(dispatch, *partial_sums);
      if (moments) block.moments = moments_in(dispatch, *moments);
      return block;
    };
  }

  ShaderKernel& kernel_;
  const Convolution& conv_;
  bool is_depthwise_;
  Arithmetic arithmetic_;
  ConvLayout layout_;
  ConvTiling tiling_;
  std::vector<int> source_vectors_;
  std::int64_t tiles_;
  CompiledExpr epilogue_;
  shader::Convolution block_{};  ///< The parameters, without the addresses that a dispatch gives.

  // These are the kernel's scratch memory.
  std::optional<View> pixel_factors_;
  std::optional<View> computed_weights_;
  std::optional<View> partial_sums_;
  std::optional<View> moments_;
};

}  // namespace

bool fits_shader(const Convolution& conv, Arithmetic fastest) {
  const auto fits = [](const Upsampled& image) {
    return is_pixel_type(image.view.type) && std::has_single_bit(static_cast<unsigned>(image.upsample));
  };
  const Arithmetic arithmetic = choose_arithmetic(conv, fastest);
  if (conv.hidden && !fits_mlp(conv, arithmetic)) return false;
  if (conv.gate && conv.groups > 1 && !fits_depthwise(conv)) return false;
  if (conv.layer_norm && !fits_layer_norm(conv, arithmetic)) return false;
  return std::ssize(conv.sources) <= shader::kMaxSources && std::ranges::all_of(conv.sources, fits) &&
         std::ssize(conv.operands) <= shader::kMaxOperands && std::ranges::all_of(conv.operands, fits) &&
         is_pixel_type(conv.output.type) && CompiledExpr::can_fuse(joined_expressions(conv), 1);
}

void add_passes(ShaderKernel& kernel, const Convolution& conv, const CompileContext& context,
                const TilingChoice& choose) {
  const Arithmetic arithmetic = choose_arithmetic(conv, kernel.arithmetic(context.precision));
  Convolution packed = conv;
  packed.sources = pack_thin_sources(kernel, conv, arithmetic);
  const std::optional<View> pixel_factors =
      conv.layer_norm ? lower_layer_norm(kernel, packed, arithmetic, context) : std::nullopt;
  const ConvolutionPasses passes(kernel, packed, pixel_factors, arithmetic, context.weights, choose);
}

}  // namespace impasto::vulkan
