// Making constants, and reading values when planning.
#pragma once

#include <optional>
#include <vector>

#include "graph/program_builder.h"

namespace impasto {

/// One number, repeated.
Value filled(ProgramBuilder& builder, DataType type, const Shape& shape, double number);
/// A row of int64.
Value integer_row(ProgramBuilder& builder, std::span<const std::int64_t> integers);
/// The int64 row 0, 1, ..., `count - 1`.
Value iota(ProgramBuilder& builder, std::int64_t count);

/// The elements in row-major order, by way of `ProgramBuilder::known`. `T` is float, double or
/// `std::int64_t`.
template <class T>
std::vector<T> read(const Value& value);
/// Likewise, for a value that must have one element.
template <class T>
T read_scalar(const Value& value);

/// The number that a constant repeats, if it is one that a double holds exactly.
std::optional<double> as_number(const Value& value);

}  // namespace impasto
