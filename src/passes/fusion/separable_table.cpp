#include "passes/fusion/separable_table.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/arithmetic.h"

namespace impasto {
namespace {

using Digit = SeparableTable::Digit;
using Term = SeparableTable::Term;

constexpr std::int64_t kOutside = SeparableTable::kOutside;

std::int64_t plus(std::int64_t a, std::int64_t b) {
  return a == kOutside || b == kOutside ? kOutside : a + b;
}

/// Returns the listed values of a term that are not outside.
auto inside(auto& term) {
  return term.values | std::views::filter([](std::int64_t value) { return value != kOutside; });
}

Term listed(Term term) {
  if (!term.is_linear()) return term;
  for (std::int64_t i = 0; i < term.digits[0].extent; ++i) term.values.push_back(i * term.stride);
  term.stride = 0;
  return term;
}

Term sum_of(const Term& outer, const Term& inner) {
  Term sum{.digits = outer.digits};
  sum.digits.insert(sum.digits.end(), inner.digits.begin(), inner.digits.end());
  sum.values.reserve(sum.size());
  const std::vector<std::int64_t> inner_values = listed(inner).values;
  for (const std::int64_t a : listed(outer).values) {
    for (const std::int64_t b : inner_values) sum.values.push_back(plus(a, b));
  }
  return sum;
}

/// Returns the largest `digit` among a term's values. A linear term must not carry from lower digits, and
/// carries from this one if the result is not below its extent.
std::int64_t reach_of(const Term& term, Digit digit) {
  if (term.is_linear()) return (term.digits[0].extent - 1) * digit.of(term.stride);
  const FastDivisor place(digit.place);
  const FastDivisor extent(digit.extent);
  int reach = 0;
  for (const std::int64_t value : term.values) {
    const int upper = place.divide(static_cast<int>(std::max<std::int64_t>(value, 0)));
    reach = std::max(reach, upper - extent.divide(upper) * extent.value);
  }
  return reach;
}

bool reaches_any(const Term& term, std::span<const Digit> digits) {
  return std::ranges::any_of(digits, [&](Digit digit) { return reach_of(term, digit) > 0; });
}

}  // namespace

std::int64_t SeparableTable::Term::size() const {
  std::int64_t size = 1;
  for (const Digit& digit : digits) size *= digit.extent;
  return size;
}

std::int64_t SeparableTable::Term::at(std::int64_t index) const {
  std::int64_t own = 0;
  for (const Digit& digit : digits) own = own * digit.extent + digit.of(index);
  return is_linear() ? own * stride : values[own];
}

SeparableTable::SeparableTable(const View& view, std::span<const std::vector<std::int64_t>> positions)
    : base_(view.offset) {
  const Strides places = dense_strides(view.shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    Term term{{{places[axis], view.shape[axis]}}, view.strides[axis]};
    if (!positions.empty() && !positions[axis].empty()) {
      for (const std::int64_t position : positions[axis])
        term.values.push_back(position < 0 ? kOutside : position * term.stride);
      term.stride = 0;
    }
    if (view.shape[axis] > 1 || !term.is_linear()) terms_.push_back(std::move(term));
  }
  coalesce();
}

std::int64_t SeparableTable::size() const {
  std::int64_t size = 1;
  for (const Term& term : terms_) size *= term.size();
  return size;
}

std::int64_t SeparableTable::at(std::int64_t index) const {
  std::int64_t entry = base_;
  for (const Term& term : terms_) entry = plus(entry, term.at(index));
  return entry;
}

bool SeparableTable::has_outside() const {
  return std::ranges::any_of(terms_,
                             [](const Term& term) { return std::ranges::count(term.values, kOutside) > 0; });
}

// If no digit carries when the terms are added, a linear term of `map` can be applied to each of them alone.
// A listed one cannot, so only one term may reach its digits.
std::optional<SeparableTable> SeparableTable::mapped(const SeparableTable& map,
                                                     std::span<const std::int64_t> margins) const {
  std::vector<Digit> digits;
  for (const Term& part : map.terms_) digits.insert(digits.end(), part.digits.begin(), part.digits.end());
  std::ranges::sort(digits, std::greater());

  SeparableTable from = *this;
  from.make_terms_nonnegative();
  for (const Digit& digit : digits) from.split_at(digit.place);
  for (std::size_t i = digits.size(); i-- > 0;) {
    const std::int64_t reach = from.remove_carries(digits[i]);
    if (!margins.empty() && reach + margins[i] >= digits[i].extent) return std::nullopt;
  }
  for (const Term& part : map.terms_) {
    if (!part.is_linear()) from.merge_terms_reaching(part.digits);
  }

  SeparableTable result = from;
  result.base_ = map.base_;
  for (Term& term : result.terms_) {
    term.stride = 0;
    for (std::int64_t& value : term.values) value = value == kOutside ? kOutside : 0;
  }
  for (const Term& part : map.terms_) result.add(part, from);
  const auto is_outside = [](const Term& term) { return !term.is_linear() && inside(term).empty(); };
  if (result.base_ == kOutside || std::ranges::any_of(result.terms_, is_outside)) return std::nullopt;
  result.coalesce();
  return result;
}

SeparableTable::Progression SeparableTable::factor_out() {
  make_terms_nonnegative();
  std::int64_t pitch = 0;
  std::int64_t span = 0;
  for (const Term& term : terms_) {
    pitch = std::gcd(pitch, term.stride);
    for (const std::int64_t value : inside(term)) pitch = std::gcd(pitch, value);
    span += term.is_linear() ? (term.size() - 1) * term.stride : std::ranges::max(term.values);
  }
  pitch = std::max<std::int64_t>(pitch, 1);
  for (Term& term : terms_) {
    term.stride /= pitch;
    for (std::int64_t& value : inside(term)) value /= pitch;
  }
  return {std::exchange(base_, 0), pitch, span / pitch + 1};
}

std::vector<Term> SeparableTable::listed_terms(std::size_t count) const {
  std::vector<Term> terms = terms_;
  while (terms.size() > count) {
    std::ranges::stable_sort(terms, std::greater(), &Term::size);
    terms.end()[-2] = sum_of(terms.end()[-2], terms.back());
    terms.pop_back();
  }
  const Term base{.values = {base_}};
  if (terms.empty()) return {base};
  terms.back() = sum_of(terms.back(), base);
  for (Term& term : terms) term = listed(std::move(term));
  return terms;
}

/// Orders the terms, and joins linear ones that continue each other.
void SeparableTable::coalesce() {
  std::ranges::sort(terms_, std::greater());
  std::vector<Term> joined;
  for (Term& term : terms_) {
    if (const Term* outer = joined.empty() ? nullptr : &joined.back();
        outer != nullptr && outer->is_linear() && term.is_linear() &&
        outer->digits[0].place == term.digits[0].place * term.size() &&
        outer->stride == term.stride * term.size()) {
      term.digits[0].extent *= outer->size();
      joined.pop_back();
    }
    joined.push_back(std::move(term));
  }
  terms_ = std::move(joined);
}

/// Moves each term's least value into the base.
void SeparableTable::make_terms_nonnegative() {
  for (Term& term : terms_) {
    if (term.stride < 0) term = listed(term);
    if (term.is_linear()) continue;
    const std::int64_t least = std::ranges::min(inside(term));
    for (std::int64_t& value : inside(term)) value -= least;
    base_ += least;
  }
}

/// Splits the linear terms that pass `place` evenly into a part below it and a part that steps by it.
void SeparableTable::split_at(std::int64_t place) {
  for (std::size_t i = 0, end = terms_.size(); i < end; ++i) {
    const std::int64_t stride = terms_[i].stride;
    if (stride == 0 || stride >= place || place % stride != 0) continue;
    const std::int64_t steps = place / stride;
    const Digit whole = terms_[i].digits[0];
    if (whole.extent <= steps || whole.extent % steps != 0) continue;
    terms_[i].digits[0].extent = steps;
    terms_.push_back({{{whole.place * steps, whole.extent / steps}}, place});
  }
}

/// Makes sure that one digit of the entries does not carry when the terms are added, if no lower one does.
/// Returns its largest value.
std::int64_t SeparableTable::remove_carries(Digit digit) {
  std::int64_t reach = digit.of(base_);
  for (const Term& term : terms_) reach += reach_of(term, digit);
  if (reach < digit.extent) return reach;
  merge_terms_reaching({&digit, 1});
  const std::int64_t share = digit.of(base_) * digit.place;
  for (std::int64_t& value : inside(terms_.back())) value += share;
  base_ -= share;
  return reach_of(terms_.back(), digit);
}

/// Replaces the terms that change any of these digits of the entries by their listed sum, which comes last.
void SeparableTable::merge_terms_reaching(std::span<const Digit> digits) {
  const auto reaching =
      std::ranges::stable_partition(terms_, [&](const Term& term) { return !reaches_any(term, digits); });
  if (reaching.empty()) return;
  std::ranges::sort(reaching, std::greater());
  Term sum = std::accumulate(reaching.begin() + 1, reaching.end(), listed(reaching.front()), sum_of);
  terms_.erase(reaching.begin(), reaching.end());
  terms_.push_back(std::move(sum));
}

/// Adds one term of a map, applied to the entries of `from`. That table has the same digits as this one.
void SeparableTable::add(const Term& part, const SeparableTable& from) {
  // A listed part sees the base together with the one term that reaches it, if there is one.
  const std::int64_t shared_base = part.is_linear() ? 0 : from.base_;
  bool is_reached = false;
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    const Term& source = from.terms_[i];
    if (!reaches_any(source, part.digits)) continue;
    is_reached = true;
    if (source.is_linear()) terms_[i].stride += part.at(source.stride);
    for (std::size_t entry = 0; entry < source.values.size(); ++entry) {
      std::int64_t& value = terms_[i].values[entry];
      if (value != kOutside) value = plus(value, part.at(shared_base + source.values[entry]));
    }
  }
  if (part.is_linear() || !is_reached) base_ = plus(base_, part.at(from.base_));
}

}  // namespace impasto
