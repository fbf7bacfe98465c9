// Tables of offsets that are stored as sums of short terms. Windows, shifts and padding move rows and columns
// independently, so a table for an H x W image takes time and memory in proportion to H + W.
#pragma once

#include <compare>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "graph/view.h"

namespace impasto {

/// A list of offsets below 2^31. The index of an entry is a mixed-radix number, and the entry is the sum of
/// terms that each depend on their own digits of it.
class SeparableTable {
 public:
  /// The value of an entry that has no offset, as one in zero padding. It absorbs any sum.
  static constexpr std::int64_t kOutside = std::numeric_limits<std::int64_t>::min();

  struct Digit {
    std::int64_t of(std::int64_t number) const { return number / place % extent; }
    auto operator<=>(const Digit&) const = default;

    std::int64_t place = 1;
    std::int64_t extent = 1;
  };

  struct Term {
    bool is_linear() const { return values.empty(); }
    std::int64_t size() const;
    /// Returns the term's part of the entry at `index`.
    std::int64_t at(std::int64_t index) const;
    auto operator<=>(const Term&) const = default;

    std::vector<Digit> digits;
    std::int64_t stride = 0;           ///< A linear term is its only digit times this.
    std::vector<std::int64_t> values;  ///< Any other term lists its values, row-major over `digits`.
  };

  /// The numbers `first + pitch * i`, for `i` below `count`.
  struct Progression {
    std::int64_t first = 0;
    std::int64_t pitch = 1;
    std::int64_t count = 1;
  };

  /// Lists the offsets of a view's elements in row-major order, with one term for each axis that does not
  /// coalesce. An axis may have `positions`, which replace its indices. A negative position is outside.
  explicit SeparableTable(const View& view, std::span<const std::vector<std::int64_t>> positions = {});

  /// Returns the terms, of which the first has the outermost digit.
  std::span<const Term> terms() const { return terms_; }
  std::int64_t size() const;
  std::int64_t at(std::int64_t index) const;
  bool has_outside() const;

  /// Returns the table of `map.at(entry)`, or nullopt if all of it would be outside. With `margins`, which
  /// has a number for each digit of `map`, outermost first, it also returns nullopt if adding that number to
  /// the digit of some entry would carry.
  std::optional<SeparableTable> mapped(const SeparableTable& map,
                                       std::span<const std::int64_t> margins = {}) const;
  /// Returns the shortest progression that has all entries, and replaces each by its `i` in that.
  Progression factor_out();
  /// Lists the values of all terms, and sums the shortest ones until at most `count` are left. Their sum
  /// alone is the entry.
  std::vector<Term> listed_terms(std::size_t count) const;

  auto operator<=>(const SeparableTable&) const = default;

 private:
  void coalesce();
  void make_terms_nonnegative();
  void split_at(std::int64_t place);
  std::int64_t remove_carries(Digit digit);
  void merge_terms_reaching(std::span<const Digit> digits);
  void add(const Term& part, const SeparableTable& from);

  std::int64_t base_ = 0;
  std::vector<Term> terms_;
};

}  // namespace impasto
