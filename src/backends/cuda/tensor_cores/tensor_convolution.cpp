#include "backends/cuda/tensor_cores/tensor_convolution.h"

#include "backends/cuda/kernels.h"
#include "backends/cuda/tensor_cores/canonicalize.h"
#include "backends/cuda/tensor_cores/staging.h"
#include "backends/cuda/tensor_cores/tiny_map.h"
#include "base/fail.h"

namespace impasto::cuda {
namespace {

std::vector<NTile> make_n_tiles(const Convolution& conv, const WeightMatrix& matrix, int columns) {
  const int channels = conv.output_channels();
  std::vector<NTile> n_tiles;
  for (int index = 0; index < std::ssize(matrix.blocks); ++index) {
    const WeightMatrix::Block& block = matrix.blocks[index];
    for (int first = 0; first < matrix.block_width; first += columns) {
      NTile& n_tile = n_tiles.emplace_back(NTile{index * matrix.block_width + first, block.first_input,
                                                 block.row_origin, block.column_origin});
      std::ranges::fill(n_tile.places, ColumnPlace{channels});
      for (int column = 0; column < columns && first + column < std::ssize(block.outputs); ++column) {
        const int output = block.outputs[first + column];
        if (output == WeightMatrix::kNoOutput) continue;
        n_tile.bias[column] = conv.bias[output];
        if (column % kPlaceWidth != 0) continue;
        const int phase = output / channels;
        n_tile.places[column / kPlaceWidth] = {output % channels,
                                               static_cast<short>(phase / conv.columns.phases()),
                                               static_cast<short>(phase % conv.columns.phases())};
      }
    }
  }
  return n_tiles;
}

/// The layout of a `SplitKWorkspace` in scratch memory.
class SplitKLayout {
 public:
  /// Writing and reading the partial sums takes longer than their MMAs, so they are fp16 if the output is.
  SplitKLayout(const Convolution& conv, int splits)
      : type_(conv.output.type == DataType::Float16 ? DataType::Float16 : DataType::Float32),
        splits_(splits),
        split_bytes_(static_cast<int>(conv.output.count() * size_of(type_))) {
    const std::int64_t blocks = divide_up(conv.result_rows() * conv.result_columns(), kSplitKThreads);
    if (conv.norm && blocks > 1)
      totals_ = static_cast<unsigned>(conv.norm->scale.count() / kPlaceWidth * (blocks + 1));
    if (conv.norm && conv.norm->group_size > 1) planes_ = conv.norm->scale.count();
  }

  std::size_t bytes() const { return moments_offset() + planes_ * sizeof(Moments); }

  /// Returns where the reduction leaves each channel's moments for a group norm, or null without one.
  Moments* channel_moments(std::byte* scratch) const {
    return planes_ > 0 ? reinterpret_cast<Moments*>(scratch + moments_offset()) : nullptr;
  }

  SplitKWorkspace in(std::byte* scratch) const {
    return {scratch, type_, splits_, split_bytes_, reinterpret_cast<BlockTotals*>(scratch + sum_bytes()),
            totals_};
  }

 private:
  std::size_t sum_bytes() const { return static_cast<std::size_t>(splits_) * split_bytes_; }
  std::size_t moments_offset() const {
    return round_up(sum_bytes() + totals_ * sizeof(BlockTotals), alignof(Moments));
  }

  DataType type_;
  int splits_;
  int split_bytes_;
  unsigned totals_ = 0;
  std::size_t planes_ = 0;
};

/// Returns the shared memory to request. A kernel that starts early would crowd onto the SMs that are free
/// first, and leave the others idle. So its blocks request enough that no SM has room for more than its share
/// of them.
int shared_bytes_to_ask(std::int64_t blocks, const Tiling& tiling, const Gpu& gpu) {
  if (!gpu.overlaps_launches) return tiling.shared.total;
  const std::int64_t share = divide_up(blocks, gpu.multiprocessors);
  return std::max(tiling.shared.total, static_cast<int>(gpu.shared_bytes / (share + 1)));
}

/// The scratch memory holds the split-K workspace or the moments, and then the staged sources.
class TensorConvolution final : public CudaKernel {
 public:
  TensorConvolution(Convolution conv, const WeightMatrix& matrix, const Tiling& tiling, const Gpu& gpu,
                    const CompileContext& context)
      : conv_(std::move(conv)),
        tiling_(tiling),
        shared_bytes_(shared_bytes_to_ask(block_count(conv_, matrix, tiling), tiling, gpu)),
        shared_limit_(gpu.shared_bytes),
        has_wgmma_(gpu.has_wgmma),
        accumulation_(tiling.accumulation(conv_, gpu)),
        n_tile_count_(n_tile_count(matrix, tiling.columns)),
        weight_columns_(matrix.width()),
        weight_order_(matrix.order()),
        scratch_bytes_(result_scratch_bytes()),
        weights_(matrix.on_device(conv_, gpu, context.weights)) {
    const std::vector<KTile> k_tiles = make_k_tiles(conv_, matrix, tiling.limits);
    k_tile_count_ = static_cast<int>(k_tiles.size());
    k_tiles_ = upload(k_tiles);
    n_tiles_ = upload(make_n_tiles(conv_, matrix, tiling.columns));
    for (int source = 0; source < std::ssize(conv_.sources); ++source) {
      if (is_read_in_place(conv_.sources[source])) continue;
      const Staged& staged = staged_.emplace_back(
          Staged{source, {conv_, matrix, source}, round_up(scratch_bytes_, kStorageAlignment)});
      scratch_bytes_ = staged.offset + staged.staging.half8s() * kHalf8Bytes;
    }
  }

  std::string name() const override { return (has_wgmma_ ? "wgmma " : "mma ") + to_string(tiling_); }
  std::size_t scratch_bytes() const override { return scratch_bytes_; }
  std::int64_t work_items() const override {
    return is_split_k() ? 1 : divide_up(tiles(), tiles_per_round());
  }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), n_tiles_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const LoadArguments load(dispatch, conv_);
    TileArguments arguments = arguments_for(dispatch, load);
    for (const auto& [source, staging, offset] : staged_) {
      std::byte* copy = dispatch.scratch.address() + offset;
      if (dispatch.range.begin == 0) launch_staging(staging, load, source, copy, stream);
      arguments.sources[source] = staging.as_source(copy);
    }

    const int images = static_cast<int>(conv_.output.shape[Batch]);
    const TileLaunch shape{tiling_.limits.fragments,
                           tiling_.columns,
                           dim3(n_tile_count_ * tiling_.splits, tiling_.blocks_per_n_tile, images),
                           tiling_.warpgroups,
                           shared_bytes_,
                           shared_limit_};
    const auto launch_tiles = tiling_.epilogue == EpilogueKind::Fp16Simple     ? launch_fp16_simple_tiles
                              : tiling_.epilogue == EpilogueKind::Fp16Bytecode ? launch_fp16_bytecode_tiles
                                                                               : launch_fp32_tiles;
    launch_tiles(shape, arguments, weights_.refresh(dispatch, stream));

    const NormRef norm = conv_.norm ? NormRef(dispatch, *conv_.norm) : NormRef();
    if (is_split_k()) {
      NormRef own = norm;
      own.channel_moments = SplitKLayout(conv_, tiling_.splits).channel_moments(dispatch.scratch.address());
      launch_split_k_reduction(arguments, own, images, stream);
      if (own.channel_moments != nullptr) launch_moment_merge(own.channel_moments, 1, norm, stream);
    } else if (conv_.norm && dispatch.range.end == work_items()) {
      launch_moment_merge(arguments.moments, moment_partials(), norm, stream);
    }
  }

 private:
  struct Staged {
    int source;
    Staging staging;
    std::size_t offset;
  };

  bool is_split_k() const { return tiling_.splits > 1; }
  bool has_second_kernel() const { return is_split_k() || conv_.norm; }
  int tiles() const { return tile_count(conv_, tiling_.limits.fragments); }
  /// A round has one tile for each warpgroup. Work ranges are whole rounds, so that a warpgroup gets the same
  /// tiles however the work is cut.
  int tiles_per_round() const { return tiling_.blocks_per_n_tile * tiling_.warpgroups; }
  int moment_partials() const {
    return conv_.phases() * tiling_.blocks_per_n_tile * tiling_.warpgroups * kWarpgroupWarps;
  }

  std::size_t result_scratch_bytes() const {
    if (is_split_k()) return SplitKLayout(conv_, tiling_.splits).bytes();
    return conv_.norm ? conv_.norm->scale.count() * moment_partials() * sizeof(Moments) : 0;
  }

  TileArguments arguments_for(const Dispatch& dispatch, const LoadArguments& load) const {
    std::byte* scratch = has_second_kernel() ? dispatch.scratch.address() : nullptr;
    TileArguments arguments{
        .input_rows = load.rows,
        .border = load.border,
        .store = {dispatch, conv_},
        .simple = as_simple_epilogue(conv_, static_cast<int>(order_for(tiling_.columns).run))
                      .value_or(SimpleEpilogue{}),
        .max_pool = conv_.max_pool,
        .weights_are_resident = tiling_.weights_are_resident,
        .accumulation = accumulation_,
        .row_stride = conv_.rows.stride,
        .column_stride = conv_.columns.stride,
        .weights = weights_.data(),
        .weight_columns = weight_columns_,
        .weight_order = weight_order_,
        .n_tiles = n_tiles_.as<NTile>(),
        .k_tiles = k_tiles_.as<KTile>(),
        .k_tile_count = k_tile_count_,
        .k_tiles_per_split = divide_up(k_tile_count_, tiling_.splits),
        .phase_rows = static_cast<int>(phase_rows(conv_)),
        .phase_columns = static_cast<int>(phase_columns(conv_)),
        .tiles_across = Divisor(tiles_across(conv_)),
        .first_tile = static_cast<int>(dispatch.range.begin) * tiles_per_round(),
        .end_tile = is_split_k()
                        ? tiles()
                        : std::min(static_cast<int>(dispatch.range.end) * tiles_per_round(), tiles()),
        .stages = tiling_.stages,
        .shared = tiling_.shared,
        .partial = is_split_k() ? SplitKLayout(conv_, tiling_.splits).in(scratch) : SplitKWorkspace{},
        .moments = is_split_k() ? nullptr : reinterpret_cast<Moments*>(scratch)};
    std::ranges::transform(load.sources, arguments.sources,
                           [&](const SourceRef& source) { return in_place(source, load.columns); });
    return arguments;
  }

  Convolution conv_;
  Tiling tiling_;
  int shared_bytes_;
  int shared_limit_;
  bool has_wgmma_;
  Accumulation accumulation_;
  int n_tile_count_;
  int weight_columns_;
  ColumnOrder weight_order_;
  std::size_t scratch_bytes_;
  int k_tile_count_ = 0;
  std::vector<Staged> staged_;
  DeviceWeights weights_;
  DeviceMemory k_tiles_;
  DeviceMemory n_tiles_;
};

/// Checks the kernel's index limits: the batch is a grid dimension, and offsets within a row are 32 bits
/// wide.
bool fits_indices(const Convolution& conv) {
  constexpr std::int64_t kMaxImages = 65535;
  constexpr std::int64_t kMaxRowElements = 1 << 29;
  const auto fits = [](const ConvolutionSource& source) {
    const auto is_small = [&](ImageAxis axis, std::int64_t count) {
      return std::abs(source.view.strides[axis]) * count <= kMaxRowElements;
    };
    return is_small(Row, 1) && is_small(Column, source.view.shape[Column]) &&
           source.columns() * (source.view.shape[Channel] + kHalf8Width) <= kMaxRowElements;
  };
  return conv.output.shape[Batch] <= kMaxImages && std::ranges::all_of(conv.sources, fits);
}

}  // namespace

bool fits_tensor_convolution(const Convolution& conv) {
  if (!conv.max_pool && !conv.norm) return true;
  // Pooling and statistics need the simple epilogue. It is not known yet whether a residual will be fp16.
  const std::optional<SimpleEpilogue> simple = as_simple_epilogue(conv, kVectorWidth);
  if (!simple || simple->has_residual() || (conv.max_pool && conv.norm) || !fits_indices(conv)) return false;
  return conv.result_rows() % conv.rows.phases() == 0 && conv.result_columns() % conv.columns.phases() == 0;
}

std::unique_ptr<CudaKernel> make_tiled_convolution(const Convolution& canonical, const WeightMatrix& matrix,
                                                   const Tiling& tiling, const Gpu& gpu,
                                                   const CompileContext& context) {
  return std::make_unique<TensorConvolution>(canonical, matrix, tiling, gpu, context);
}

double estimate_tensor_cycles(const Convolution& conv, const Gpu& gpu) {
  const Convolution canonical = canonicalize_for_tiles(conv);
  double cycles = std::numeric_limits<double>::infinity();
  if (!fits_indices(canonical)) return cycles;
  if (is_tiny_map(canonical)) return 0;
  for (const Tiling& tiling : possible_tilings(canonical, WeightMatrix(canonical), gpu))
    cycles = std::min(cycles, tiling.cycles);
  return cycles;
}

std::unique_ptr<CudaKernel> make_tensor_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context) {
  const Convolution canonical = canonicalize_for_tiles(conv);
  if (fits_indices(canonical)) {
    const WeightMatrix matrix(canonical);
    if (auto kernel = make_tiny_map_convolution(canonical, matrix, gpu, context)) return kernel;
    if (const std::vector<Tiling> tilings = possible_tilings(canonical, matrix, gpu); !tilings.empty())
      return make_tiled_convolution(canonical, matrix, std::ranges::min(tilings, {}, &Tiling::cycles), gpu,
                                    context);
  }
  if (conv.max_pool || conv.norm)
    fail("a convolution is too large for the tensor cores of the {}; use the precision fp32", gpu.name);
  return make_fp32_convolution(conv, gpu, context);
}

}  // namespace impasto::cuda
