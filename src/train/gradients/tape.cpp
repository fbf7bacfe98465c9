#include "train/gradients/tape.h"

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"

namespace impasto::train {

Tape::Tape(ProgramBuilder& builder, std::span<const Value> parameters)
    : builder_(builder), requires_grad_(builder.storage_count()) {
  for (const Value& parameter : parameters) requires_grad_[parameter.storage] = true;
  for (const Step& step : builder.program().steps) {
    if (std::ranges::none_of(inputs_of(step.primitive),
                             [&](const View* input) { return requires_grad(*input); }))
      continue;
    for (const View* output : outputs_of(step.primitive))
      requires_grad_[output->storage] = is_float(output->type);
  }
}

void Tape::add(const View& read, const Value& gradient) {
  if (!requires_grad(read)) return;
  View view = read;
  Value sum = expand(cast(gradient, read.type), read.shape);
  std::vector<int> repeated;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t extent = view.shape[axis];
    if (view.strides[axis] == 0) {
      repeated.push_back(axis);
      view.shape[axis] = 1;
    } else if (view.strides[axis] < 0) {
      view = sliced(view, axis, extent - 1, extent, -1);
      sum = slice(sum, axis, extent - 1, extent, -1);
    }
  }
  sum = reduce(Reduce::Kind::Sum, sum, repeated);
  if (builder_.program().is_whole(view)) return contributions_[view.storage].push_back({view, sum});
  if (!add_box(view, sum)) add_at(view.storage, positions(view), sum);
}

/// Looks for a shape of the storage in which the view is a box, and zero-pads the gradient to that shape.
/// Returns false if it finds none.
bool Tape::add_box(const View& read, const Value& gradient) {
  const std::int64_t count = count_of(read.storage);
  const AxisOrder order = memory_order(read);
  Shape box;
  Strides strides;
  for (const int axis : order) {
    if (read.shape[axis] == 1) continue;
    box.push_back(read.shape[axis]);
    strides.push_back(read.strides[axis]);
  }
  if (strides.empty() || strides.back() > 1) {
    box.push_back(1);
    strides.push_back(1);
  }
  if (box.size() > kMaxRank) return false;

  Shape before;
  Shape after;
  std::int64_t outer = round_up(count, strides[0]);
  for (std::size_t axis = 0; axis < box.size(); outer = strides[axis++]) {
    before.push_back(read.offset % outer / strides[axis]);
    after.push_back(outer / strides[axis] - before.back() - box[axis]);
    if (outer % strides[axis] != 0 || after.back() < 0) return false;
  }
  Value padded = pad(reshape(transpose(gradient, order), box), before, after, Border::Constant);
  if (padded.count() > count) padded = slice(reshape(padded, {padded.count()}), 0, 0, count);
  contributions_[read.storage].push_back(
      {{read.storage, read.type, 0, padded.shape, dense_strides(padded.shape)}, padded});
  return true;
}

Value Tape::positions(const View& view) const {
  const Value all = iota(builder_, count_of(view.storage));
  return all.with({all.storage, all.type, view.offset, view.shape, view.strides});
}

void Tape::add_at(StorageId storage, const Value& positions, const Value& gradient) {
  const Shape all{count_of(storage)};
  const Shape row{gradient.count()};
  const Value sums = scatter(filled(builder_, gradient.type, all, 0), reshape(positions, row),
                             reshape(gradient, row), 0, Op::Add);
  contributions_[storage].push_back({{storage, gradient.type, 0, all, {1}}, sums});
}

Value Tape::viewed_as(const Contribution& term, const View& whole) const {
  if (const std::optional<View> view = reindexed(term.gradient, term.whole, whole)) return value(*view);
  const StorageId copy = builder_.allocate(whole.type, {whole.count()}).storage;
  const auto in_copy = [&](View view) {
    view.storage = copy;
    return view;
  };
  builder_.emit(Elementwise{.inputs = {term.gradient}, .output = in_copy(term.whole)});
  return value(in_copy(whole));
}

Value Tape::gradient(const View& whole) const {
  if (!has_gradient(whole)) return filled(builder_, whole.type, whole.shape, 0);
  const std::vector<Contribution>& terms = contributions_.at(whole.storage);
  Value sum = viewed_as(terms[0], whole);
  for (const Contribution& term : std::span(terms).subspan(1)) sum = sum + viewed_as(term, whole);
  return sum;
}

}  // namespace impasto::train
