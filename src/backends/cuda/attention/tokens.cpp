#include "backends/cuda/attention/tokens.h"

namespace impasto::cuda {

MatrixBatch::MatrixBatch(std::initializer_list<const Tokens*> tokens, std::vector<Member> others)
    : members_(std::move(others)) {
  for (const Tokens* each : tokens) {
    members_.push_back({*each, 2});
    if (!each->indices) continue;
    members_.push_back({*each->indices, 1});
    fits_ = fits_ && (each->token_count() == 1 || each->indices->strides.back() == 1);
  }
  // The first view sets the order in which the matrices run. The model's own order keeps the heads of a
  // window together.
  const View& last = members_.back().view;
  const Shape shape(last.shape.begin(), last.shape.end() - members_.back().inner);
  merged_.push_back({.shape = shape, .strides = dense_strides(shape)});
  for (const auto& [view, inner] : members_) {
    View& leading = merged_.emplace_back(view);
    leading.shape = shape;
    leading.strides.resize(shape.size());
  }
  merge_axes(merged_);
  fits_ = fits_ && merged_[0].rank() <= kMaxBatchAxes;
  for (View& view : merged_) view = with_rank(view, kMaxBatchAxes);
  shape_ = merged_[0].shape;
  merged_.erase(merged_.begin());
}

BatchRef MatrixBatch::first_elements(const Dispatch& dispatch, const View& member) const {
  const View& leading = merged_[std::ranges::find(members_, member, &Member::view) - members_.begin()];
  BatchRef ref{dispatch.address(member), member.type};
  std::ranges::transform(leading.strides, ref.strides,
                         [](std::int64_t stride) { return static_cast<int>(stride); });
  return ref;
}

MatricesRef MatrixBatch::matrices(const Dispatch& dispatch, const View& member) const {
  return {first_elements(dispatch, member),
          static_cast<int>(member.strides.end()[-2]),
          static_cast<int>(member.strides.back()),
          static_cast<int>(member.shape.end()[-2]),
          static_cast<int>(member.shape.back()),
          has_runs(member, kVectorWidth) ? kVectorWidth
          : has_runs(member, 2)          ? 2
                                         : 1};
}

TokensRef MatrixBatch::tokens(const Dispatch& dispatch, const Tokens& member) const {
  TokensRef ref{matrices(dispatch, member),
                member.indices ? first_elements(dispatch, *member.indices) : BatchRef{}};
  ref.rows = static_cast<int>(member.token_count());
  return ref;
}

}  // namespace impasto::cuda
