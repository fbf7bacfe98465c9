// The weight gradient of a convolution (wgrad), as a split-K GEMM. M is the output channels, N is the
// filter's [row, column, input], and K is the pixels. Both operands are packed one chunk of pixels at a time.
#include "backends/cpu/convolution/input_loader.h"
#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_gemm.h"

namespace impasto::cpu {
namespace {

/// Divides a range into pieces of equal length, except for the last.
struct Partition {
  Partition(Index whole, Index max_length, Index multiple = 1)
      : extent(whole),
        length(std::min(balanced_block_size(whole, max_length, multiple), whole)),
        count(divide_up(whole, length)) {}

  Range operator[](Index piece) const { return {piece * length, std::min(length, extent - piece * length)}; }

  Index extent;
  Index length;
  Index count;
};

struct PixelChunk {
  Range images;
  Range rows;
  Range columns;

  Index image_pixels() const { return rows.count * columns.count; }
  Index pixels() const { return images.count * image_pixels(); }
};

/// Each task accumulates one block of the filter over one split of K. The splits are then reduced in order,
/// and do not depend on the number of threads.
class ConvBackwardWeightsKernel final : public CpuKernel {
 public:
  ConvBackwardWeightsKernel(const ConvBackwardWeights& wgrad, const Setup& setup)
      : CpuKernel(setup, "wgrad gemm"),
        wgrad_(wgrad),
        columns_(wgrad.columns.output, kChunkPixels),
        rows_(wgrad.rows.output, kChunkPixels / columns_.length),
        images_(wgrad.input.shape[Batch], kChunkPixels / (rows_.length * columns_.length)),
        outputs_(wgrad.group_outputs(), kMaxOutputs),
        n_tiles_(wgrad.output.strides[1], kBlockFloats / kMaxOutputs, kLineFloats),
        splits_(std::clamp<Index>(kEnoughTasks / blocks(), 1, divide_up(chunks(), kMinChunks))),
        patch_row_stride_(span(wgrad.columns, columns_.length) * wgrad.group_inputs()),
        patch_image_stride_(span(wgrad.rows, rows_.length) * patch_row_stride_),
        loader_(simd(), {{{wgrad.input}}}, Border::Constant),
        patch_(reserve_workspace(images_.length * patch_image_stride_)),
        gradients_(reserve_workspace(outputs_.length * kGradientStride)),
        panel_(reserve_workspace(kChunkPixels * PanelGemm::panel_width(simd()))),
        block_(reserve_workspace(outputs_.length * block_stride())) {
    reserve_shared(splits_ > 1 ? splits_ * wgrad.output.count() : 0);
  }

  std::int64_t work_items() const override { return blocks() * splits_; }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      compute_block(dispatch, item % blocks(), item / blocks(), workspace);
    });
    if (splits_ > 1 && completes(dispatch)) reduce_splits(dispatch);
  }

 private:
  static constexpr Index kChunkPixels = 96;  ///< The K block size, at which a packed panel stays in L1.
  static constexpr Index kGradientStride = kChunkPixels + kLineFloats;
  static constexpr Index kMaxOutputs = 128;
  static constexpr Index kBlockFloats = 1 << 17;
  static constexpr Index kEnoughTasks = 32;
  static constexpr Index kMinChunks = 4;  ///< The minimum chunks in a split, which amortises its reduction.

  struct FilterBlock {
    Index group;
    Range outputs;
    Range n_range;
  };

  static Index span(const ConvAxis& axis, Index outputs) {
    return (outputs - 1) * axis.stride + axis.reach();
  }
  Index blocks() const { return wgrad_.groups() * outputs_.count * n_tiles_.count; }
  Index chunks() const { return images_.count * rows_.count * columns_.count; }
  Index block_stride() const { return round_up(n_tiles_.length, kLineFloats) | kLineFloats; }
  Index filter_row_size() const { return wgrad_.output.strides[2]; }

  void compute_block(const Dispatch& dispatch, Index index, Index split, float* workspace) const {
    const FilterBlock block{index / n_tiles_.count / outputs_.count,
                            outputs_[index / n_tiles_.count % outputs_.count],
                            n_tiles_[index % n_tiles_.count]};
    const Index first = chunks() * split / splits_;
    for (Index i = first; i < chunks() * (split + 1) / splits_; ++i) {
      const PixelChunk chunk{images_[i / columns_.count / rows_.count],
                             rows_[i / columns_.count % rows_.count], columns_[i % columns_.count]};
      stage(dispatch, block, chunk, workspace);
      multiply(block, chunk, i > first, workspace);
    }
    float* filter = splits_ > 1 ? shared(dispatch) + split * wgrad_.output.count()
                                : dispatch.address<float>(wgrad_.output);
    const Index first_output = block.group * wgrad_.group_outputs() + block.outputs.first;
    simd().copy_rows({workspace + block_, block_stride(), 1},
                     {filter + first_output * n_tiles_.extent + block.n_range.first, n_tiles_.extent},
                     block.outputs.count, block.n_range.count);
  }

  /// Stages the output gradients as planes, and the input rows that the block's filter rows read.
  void stage(const Dispatch& dispatch, const FilterBlock& block, const PixelChunk& chunk,
             float* workspace) const {
    const auto inputs_of = [](const ConvAxis& axis, const Range& outputs, Index first_tap, Index last_tap) {
      return Range{outputs.first * axis.stride - axis.before + first_tap * axis.dilation,
                   (outputs.count - 1) * axis.stride + (last_tap - first_tap) * axis.dilation + 1};
    };
    const int inputs = wgrad_.group_inputs();
    for (Index i = 0; i < chunk.images.count; ++i) {
      const Index image = chunk.images.first + i;
      const ImageRegion seen{image,
                             inputs_of(wgrad_.rows, chunk.rows, block.n_range.first / filter_row_size(),
                                       block.n_range.last() / filter_row_size()),
                             inputs_of(wgrad_.columns, chunk.columns, 0, wgrad_.columns.taps - 1),
                             static_cast<int>(block.group) * inputs, inputs};
      loader_.stage(dispatch, seen,
                    Box::of(workspace + patch_ + i * patch_image_stride_, {patch_row_stride_, inputs, 1}));
      const ImageRegion own{image, chunk.rows, chunk.columns,
                            static_cast<int>(block.group * wgrad_.group_outputs() + block.outputs.first),
                            static_cast<int>(block.outputs.count)};
      copy_box(simd(), box_of(dispatch, wgrad_.gradient, own),
               Box::of(workspace + gradients_ + i * chunk.image_pixels(),
                       {chunk.columns.count, 1, kGradientStride}),
               own.extents());
    }
  }

  /// Writes a panel as [pixel, N], by copying the runs along N that are contiguous in the patch.
  void im2col(const FilterBlock& block, const PixelChunk& chunk, const Range& n_range, const float* patch,
              Rows<float> panel) const {
    const Index inputs = wgrad_.group_inputs();
    const Index run = wgrad_.columns.dilation == 1 ? filter_row_size() : inputs;
    for (Index n = n_range.first; n <= n_range.last();) {
      const Index length = std::min(run - n % run, n_range.last() + 1 - n);
      const float* corner = patch +
                            (n / filter_row_size() - block.n_range.first / filter_row_size()) *
                                wgrad_.rows.dilation * patch_row_stride_ +
                            n % filter_row_size() / inputs * wgrad_.columns.dilation * inputs + n % inputs;
      for (Index image = 0, pixel = 0; image < chunk.images.count; ++image) {
        for (Index row = 0; row < chunk.rows.count; ++row, pixel += chunk.columns.count) {
          simd().copy_rows(
              {corner + image * patch_image_stride_ + row * wgrad_.rows.stride * patch_row_stride_,
               wgrad_.columns.stride * inputs, 1},
              {panel[pixel] + (n - n_range.first), panel.stride}, chunk.columns.count, length);
        }
      }
      n += length;
    }
  }

  void multiply(const FilterBlock& block, const PixelChunk& chunk, bool accumulates, float* workspace) const {
    const Partition panels(block.n_range.count, PanelGemm::panel_width(simd()), simd().lanes);
    const InputRun pixels{0, chunk.pixels()};
    for (Index i = 0; i < panels.count; ++i) {
      const auto [first, count, step] = panels[i];
      const Rows<float> panel{workspace + panel_, round_up(count, simd().lanes)};
      im2col(block, chunk, {block.n_range.first + first, count}, workspace + patch_, panel);
      const OutputTile dst{{workspace + block_ + first, 0, block_stride()},
                           1,
                           static_cast<int>(block.outputs.count),
                           static_cast<int>(count)};
      simd().gemm[0]({{workspace + gradients_, 0, kGradientStride},
                      {&pixels, 1},
                      reinterpret_cast<const std::byte*>(panel.data),
                      dst,
                      accumulates});
    }
  }

  void reduce_splits(const Dispatch& dispatch) const {
    const Partition strips(wgrad_.output.count(), kBufferFloats, kLineFloats);
    for_each(dispatch, {0, strips.count}, [&](Index strip, float* /*workspace*/) {
      const auto [first, count, step] = strips[strip];
      alignas(64) float totals[kBufferFloats] = {};
      simd().reduce_columns(Op::Add, {shared(dispatch) + first, strips.extent}, splits_, count, totals);
      std::copy_n(totals, count, dispatch.address<float>(wgrad_.output) + first);
    });
  }

  ConvBackwardWeights wgrad_;
  Partition columns_;
  Partition rows_;
  Partition images_;
  Partition outputs_;
  Partition n_tiles_;
  Index splits_;
  Index patch_row_stride_;
  Index patch_image_stride_;
  InputLoader loader_;
  // These members are offsets in a workspace.
  Index patch_;
  Index gradients_;
  Index panel_;
  Index block_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const ConvBackwardWeights& wgrad, const Setup& setup) {
  return std::make_unique<ConvBackwardWeightsKernel>(wgrad, setup);
}

}  // namespace impasto::cpu
