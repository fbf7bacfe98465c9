// Prepares the biases and masks of attention. It reads more bytes of those than of tokens, so their layout
// and type matter.
#include <cmath>

#include "base/half.h"
#include "graph/value_numbering.h"
#include "passes/fusion/fusion.h"
#include "passes/setup.h"

namespace impasto {
namespace {

constexpr std::int64_t kMinReuse = 8;

/// Converts a view's elements to fp16 in row-major order. Returns false if one could lose more than 1/64.
bool round_to_fp16(const float* from, const View& view, int axis, Half*& to) {
  constexpr float kLimit = 64;
  for (std::int64_t i = 0; i < view.shape[axis]; ++i, from += view.strides[axis]) {
    if (axis + 1 < view.rank()) {
      if (!round_to_fp16(from, view, axis + 1, to)) return false;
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
      : rewriter_(rewriter), is_invariant_(invariant_storages(rewriter.program())) {}

  void prepare(StepId step) {
    Attention attention = *rewriter_.get<Attention>(step);
    const auto mask =
        std::ranges::find_if(attention.biases, [&](const View& bias) { return is_mask_of_windows(bias); });
    if (mask != attention.biases.end()) {
      std::iter_swap(mask, attention.biases.end() - 1);
      flag_mask(step, attention);
    }
    for (View& bias : attention.biases) {
      if (distinct_count(bias) * kMinReuse <= bias.count())
        bias = broadcast(with_contiguous_keys(step, distinct_part(bias)), bias.shape);
    }
    if (rewriter_.accepts(attention)) rewriter_.replace(step, std::move(attention));
  }

 private:
  bool is_mask_of_windows(const View& bias) const {
    constexpr std::int64_t kManyWindows = 32;
    const Shape shape = distinct_part(bias).shape;
    return is_invariant_[bias.storage] && element_count({shape.begin(), shape.end() - 2}) >= kManyWindows;
  }

  /// Inserts a step before `next`, unless an equal one exists. The layers of a network share their masks, and
  /// so what is computed from those.
  template <class Kind>
  View computed_once(StepId next, Kind primitive, const Shape& shape) {
    primitive.output = {.shape = shape, .strides = dense_strides(shape)};
    const auto [known, is_new] = computed_.try_emplace(*value_key(primitive));
    if (is_new) {
      known->second = primitive.output = rewriter_.program().allocate(DataType::Float32, shape);
      rewriter_.insert_before(next, std::move(primitive), "attention bias");
    }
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
    const bool is_accepted = rewriter_.accepts(attention);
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

  /// Returns the bias with contiguous keys, as fp16 if that is safe. A relative position table comes with its
  /// heads innermost.
  View with_contiguous_keys(StepId step, const View& bias) {
    Program& program = rewriter_.program();
    if (rewriter_.stores_fp16() && program.is_constant(bias) && bias.type == DataType::Float32) {
      Tensor fp16_bias(DataType::Float16, bias.shape);
      Half* to = fp16_bias.values<Half>().data();
      if (round_to_fp16(program.storages[bias.storage].constant->values<float>().data() + bias.offset, bias,
                        0, to))
        return program.add_constant(fp16_bias);
    }
    if (!varies_along(bias, bias.rank() - 1) || bias.strides.back() == 1) return bias;
    return computed_once(step, Elementwise{.inputs = {bias}}, bias.shape);
  }

  Rewriter& rewriter_;
  std::vector<bool> is_invariant_;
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
