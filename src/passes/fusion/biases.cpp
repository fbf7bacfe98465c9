// An attention reads more bytes of biases than of tokens, so their layout and their type matter.
#include <cmath>

#include "base/half.h"
#include "graph/value_numbering.h"
#include "passes/fusion/fusion.h"
#include "passes/setup.h"

namespace impasto {
namespace {

constexpr std::int64_t kMinReuse = 8;

/// Writes a view's elements in row-major order, and fails if one would lose more than 1/64 as a half.
bool round_to_halves(const float* from, const View& view, int axis, Half*& to) {
  constexpr float kLimit = 64;
  for (std::int64_t i = 0; i < view.shape[axis]; ++i, from += view.strides[axis]) {
    if (axis + 1 < view.rank()) {
      if (!round_to_halves(from, view, axis + 1, to)) return false;
    } else {
      if (!(std::abs(*from) < kLimit)) return false;
      *to++ = Half(*from);
    }
  }
  return true;
}

class BiasPreparer {
 public:
  explicit BiasPreparer(Rewriter& rewriter)
      : editor_(rewriter), is_fixed_(fixed_storages(rewriter.program())) {}

  void prepare(StepId step) {
    Attention attention = *editor_.get<Attention>(step);
    const auto mask =
        std::ranges::find_if(attention.biases, [&](const View& bias) { return is_mask_of_windows(bias); });
    if (mask != attention.biases.end()) {
      std::iter_swap(mask, attention.biases.end() - 1);
      flag_mask(step, attention);
    }
    for (View& bias : attention.biases) {
      if (distinct_count(bias) * kMinReuse <= bias.count())
        bias = broadcast(in_rows(step, distinct_part(bias)), bias.shape);
    }
    if (editor_.accepts(attention)) editor_.replace(step, std::move(attention));
  }

 private:
  bool is_mask_of_windows(const View& bias) const {
    constexpr std::int64_t kManyWindows = 32;
    const Shape shape = distinct_part(bias).shape;
    return is_fixed_[bias.storage] && element_count({shape.begin(), shape.end() - 2}) >= kManyWindows;
  }

  /// The layers of a network share their masks, and so what is computed from those.
  template <class Kind>
  View computed_once(StepId next, Kind primitive, const Shape& shape) {
    primitive.output = {.shape = shape, .strides = dense_strides(shape)};
    const auto [known, is_new] = computed_.try_emplace(*value_key(primitive));
    if (is_new) known->second = editor_.compute_before(next, primitive, shape, primitive.output);
    return known->second;
  }

  void flag_mask(StepId step, Attention& attention) {
    const View mask = distinct_part(attention.biases.back());
    const auto of_matrices = [&](View view) {
      view.shape.resize(mask.rank() - 2);
      view.strides.resize(mask.rank() - 2);
      return view;
    };
    attention.mask_flags = of_matrices(attention.biases.back());
    const bool is_accepted = editor_.accepts(attention);
    attention.mask_flags.reset();
    if (!is_accepted) return;

    Shape shape = mask.shape;
    std::fill(shape.end() - 2, shape.end(), 1);
    Elementwise magnitude{.inputs = {computed_once(step, Reduce{Reduce::Kind::Max, mask}, shape),
                                     computed_once(step, Reduce{Reduce::Kind::Min, mask}, shape)}};
    magnitude.expr.add(Op::Max, ExprArg::input(0), magnitude.expr.add(Op::Neg, ExprArg::input(1)));
    attention.mask_flags = broadcast(of_matrices(computed_once(step, magnitude, shape)),
                                     of_matrices(attention.biases.back()).shape);
  }

  /// A table of relative positions has its heads innermost.
  View in_rows(StepId step, const View& bias) {
    Program& program = editor_.program();
    if (editor_.stores_fp16() && program.is_constant(bias) && bias.type == DataType::Float32) {
      Tensor halves(DataType::Float16, bias.shape);
      Half* to = halves.values<Half>().data();
      if (round_to_halves(program.storages[bias.storage].constant->values<float>().data() + bias.offset, bias,
                          0, to))
        return program.add_constant(halves);
    }
    if (!varies_along(bias, bias.rank() - 1) || bias.strides.back() == 1) return bias;
    return computed_once(step, Elementwise{.inputs = {bias}}, bias.shape);
  }

  Rewriter& editor_;
  std::vector<bool> is_fixed_;
  std::unordered_map<std::string, View> computed_;
};

}  // namespace

void prepare_attention_biases(Rewriter& rewriter) {
  rewriter.compact();
  BiasPreparer preparer(rewriter);
  for (StepId step = 0, end = rewriter.step_count(); step < end; ++step) {
    if (rewriter.get<Attention>(step) != nullptr) preparer.prepare(step);
  }
  rewriter.compact();
  rewriter.remove_unused();
}

}  // namespace impasto
