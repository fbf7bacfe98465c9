// A filter's gradient, as a matrix product over pixels: [output, pixel] times [pixel, term], where the terms
// are the filter's [row, column, input]. Both factors are gathered a chunk of pixels at a time.
#include "backends/cpu/convolution/reader.h"
#include "backends/cpu/convolution/tiling.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_product.h"

namespace impasto::cpu {
namespace {

/// Pieces of one length, but for the last.
struct Division {
  Division(Index whole, Index most, Index multiple = 1)
      : extent(whole),
        length(std::min(even_piece(whole, most, multiple), whole)),
        count(divide_up(whole, length)) {}

  Range operator[](Index piece) const { return {piece * length, std::min(length, extent - piece * length)}; }

  Index extent;
  Index length;
  Index count;
};

struct Chunk {
  Range images;
  Range rows;
  Range columns;

  Index image_pixels() const { return rows.count * columns.count; }
  Index pixels() const { return images.count * image_pixels(); }
};

/// A task sums one block of the filter over one share of the chunks. The shares are then added in order, and
/// do not depend on the number of threads.
class CorrelationKernel final : public CpuKernel {
 public:
  CorrelationKernel(const ConvBackwardWeights& sums, const Setup& setup)
      : CpuKernel(setup, "correlation"),
        sums_(sums),
        columns_(sums.columns.output, kChunkPixels),
        rows_(sums.rows.output, kChunkPixels / columns_.length),
        images_(sums.input.shape[Batch], kChunkPixels / (rows_.length * columns_.length)),
        outputs_(sums.group_outputs(), kMaxOutputs),
        terms_(sums.output.strides[1], kBlockFloats / kMaxOutputs, kLineFloats),
        shares_(std::clamp<Index>(kEnoughTasks / blocks(), 1, divide_up(chunks(), kMinChunks))),
        patch_row_stride_(span(sums.columns, columns_.length) * sums.group_inputs()),
        patch_image_stride_(span(sums.rows, rows_.length) * patch_row_stride_),
        reader_(simd(), {{{sums.input}}}, Border::Constant),
        patch_(reserve_workspace(images_.length * patch_image_stride_)),
        gradients_(reserve_workspace(outputs_.length * kGradientStride)),
        panel_(reserve_workspace(kChunkPixels * PanelProduct::panel_width(simd()))),
        block_(reserve_workspace(outputs_.length * block_stride())) {
    reserve_shared(shares_ > 1 ? shares_ * sums.output.count() : 0);
  }

  std::int64_t work_items() const override { return blocks() * shares_; }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      sum_block(dispatch, item % blocks(), item / blocks(), workspace);
    });
    if (shares_ > 1 && completes(dispatch)) add_shares(dispatch);
  }

 private:
  static constexpr Index kChunkPixels = 96;  ///< A panel of them stays in the first-level cache.
  static constexpr Index kGradientStride = kChunkPixels + kLineFloats;
  static constexpr Index kMaxOutputs = 128;
  static constexpr Index kBlockFloats = 1 << 17;
  static constexpr Index kEnoughTasks = 32;
  static constexpr Index kMinChunks = 4;  ///< In a share, to repay adding it.

  struct Block {
    Index group;
    Range outputs;
    Range terms;
  };

  static Index span(const ConvAxis& slide, Index outputs) {
    return (outputs - 1) * slide.stride + slide.reach();
  }
  Index blocks() const { return sums_.groups() * outputs_.count * terms_.count; }
  Index chunks() const { return images_.count * rows_.count * columns_.count; }
  Index block_stride() const { return round_up(terms_.length, kLineFloats) | kLineFloats; }
  Index row_terms() const { return sums_.output.strides[2]; }

  void sum_block(const Dispatch& dispatch, Index index, Index share, float* workspace) const {
    const Block block{index / terms_.count / outputs_.count, outputs_[index / terms_.count % outputs_.count],
                      terms_[index % terms_.count]};
    const Index first = chunks() * share / shares_;
    for (Index i = first; i < chunks() * (share + 1) / shares_; ++i) {
      const Chunk chunk{images_[i / columns_.count / rows_.count], rows_[i / columns_.count % rows_.count],
                        columns_[i % columns_.count]};
      stage(dispatch, block, chunk, workspace);
      multiply(block, chunk, i > first, workspace);
    }
    float* filter =
        shares_ > 1 ? shared(dispatch) + share * sums_.output.count() : dispatch.address<float>(sums_.output);
    const Index first_output = block.group * sums_.group_outputs() + block.outputs.first;
    simd().copy_rows({workspace + block_, block_stride(), 1},
                     {filter + first_output * terms_.extent + block.terms.first, terms_.extent},
                     block.outputs.count, block.terms.count);
  }

  /// The gradients as planes, and the input under those rows of the filter that the block has.
  void stage(const Dispatch& dispatch, const Block& block, const Chunk& chunk, float* workspace) const {
    const auto inputs_of = [](const ConvAxis& slide, const Range& outputs, Index first_tap, Index last_tap) {
      return Range{outputs.first * slide.stride - slide.before + first_tap * slide.dilation,
                   (outputs.count - 1) * slide.stride + (last_tap - first_tap) * slide.dilation + 1};
    };
    const int inputs = sums_.group_inputs();
    for (Index i = 0; i < chunk.images.count; ++i) {
      const Index image = chunk.images.first + i;
      const Region seen{image,
                        inputs_of(sums_.rows, chunk.rows, block.terms.first / row_terms(),
                                  block.terms.last() / row_terms()),
                        inputs_of(sums_.columns, chunk.columns, 0, sums_.columns.taps - 1),
                        static_cast<int>(block.group) * inputs, inputs};
      reader_.stage(dispatch, seen,
                    Box::of(workspace + patch_ + i * patch_image_stride_, {patch_row_stride_, inputs, 1}));
      const Region own{image, chunk.rows, chunk.columns,
                       static_cast<int>(block.group * sums_.group_outputs() + block.outputs.first),
                       static_cast<int>(block.outputs.count)};
      copy_box(simd(), box_of(dispatch, sums_.gradient, own),
               Box::of(workspace + gradients_ + i * chunk.image_pixels(),
                       {chunk.columns.count, 1, kGradientStride}),
               own.extents());
    }
  }

  /// Writes [pixel, term], in runs of terms that are consecutive in the patch.
  void gather(const Block& block, const Chunk& chunk, const Range& terms, const float* patch,
              Rows<float> panel) const {
    const Index inputs = sums_.group_inputs();
    const Index run = sums_.columns.dilation == 1 ? row_terms() : inputs;
    for (Index term = terms.first; term <= terms.last();) {
      const Index length = std::min(run - term % run, terms.last() + 1 - term);
      const float* corner =
          patch +
          (term / row_terms() - block.terms.first / row_terms()) * sums_.rows.dilation * patch_row_stride_ +
          term % row_terms() / inputs * sums_.columns.dilation * inputs + term % inputs;
      for (Index image = 0, pixel = 0; image < chunk.images.count; ++image) {
        for (Index row = 0; row < chunk.rows.count; ++row, pixel += chunk.columns.count) {
          simd().copy_rows(
              {corner + image * patch_image_stride_ + row * sums_.rows.stride * patch_row_stride_,
               sums_.columns.stride * inputs, 1},
              {panel[pixel] + (term - terms.first), panel.stride}, chunk.columns.count, length);
        }
      }
      term += length;
    }
  }

  void multiply(const Block& block, const Chunk& chunk, bool accumulates, float* workspace) const {
    const Division panels(block.terms.count, PanelProduct::panel_width(simd()), simd().lanes);
    const Run pixels{0, chunk.pixels()};
    for (Index i = 0; i < panels.count; ++i) {
      const auto [first, count, step] = panels[i];
      const Rows<float> panel{workspace + panel_, round_up(count, simd().lanes)};
      gather(block, chunk, {block.terms.first + first, count}, workspace + patch_, panel);
      const Sums sums{{workspace + block_ + first, 0, block_stride()},
                      1,
                      static_cast<int>(block.outputs.count),
                      static_cast<int>(count)};
      simd().multiply[0]({{workspace + gradients_, 0, kGradientStride},
                          {&pixels, 1},
                          reinterpret_cast<const std::byte*>(panel.data),
                          sums,
                          accumulates});
    }
  }

  void add_shares(const Dispatch& dispatch) const {
    const Division strips(sums_.output.count(), kBufferFloats, kLineFloats);
    for_each(dispatch, {0, strips.count}, [&](Index strip, float* /*workspace*/) {
      const auto [first, count, step] = strips[strip];
      alignas(64) float totals[kBufferFloats] = {};
      simd().fold_columns(Op::Add, {shared(dispatch) + first, strips.extent}, shares_, count, totals);
      std::copy_n(totals, count, dispatch.address<float>(sums_.output) + first);
    });
  }

  ConvBackwardWeights sums_;
  Division columns_;
  Division rows_;
  Division images_;
  Division outputs_;
  Division terms_;
  Index shares_;
  Index patch_row_stride_;
  Index patch_image_stride_;
  Reader reader_;
  // Offsets in a workspace.
  Index patch_;
  Index gradients_;
  Index panel_;
  Index block_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const ConvBackwardWeights& sums, const Setup& setup) {
  return std::make_unique<CorrelationKernel>(sums, setup);
}

}  // namespace impasto::cpu
