// Creates constants, and reads values at plan time.
#pragma once

#include <optional>
#include <vector>

#include "graph/program_builder.h"

namespace impasto {

/// Returns a constant that broadcasts one number to `shape`.
Value filled(ProgramBuilder& builder, DataType type, const Shape& shape, double number);
/// Returns a constant int64 vector.
Value int64_vector(ProgramBuilder& builder, std::span<const std::int64_t> integers);
/// Returns the int64 vector 0, 1, ..., `count - 1`.
Value iota(ProgramBuilder& builder, std::int64_t count);

/// Returns the elements in row-major order, through `ProgramBuilder::known`. `T` is float, double or
/// `std::int64_t`.
template <class T>
std::vector<T> read(const Value& value);
/// Reads a value at plan time, like `read`. Throws unless it has exactly one element.
template <class T>
T read_scalar(const Value& value);

/// Returns the number that a constant broadcasts, if it has only one and a double holds it exactly.
std::optional<double> as_number(const Value& value);

}  // namespace impasto
