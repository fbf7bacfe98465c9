#include "backends/conformance.h"
#include "base/elements.h"

namespace impasto {
namespace {

constexpr int kOps = static_cast<int>(Op::Select) + 1;

/// Returns an input of the given shape, which may be broadcast along some axes.
View any_operand(Case& data, const Shape& shape, Values values = {}, std::optional<DataType> type = {}) {
  Shape own = shape;
  const bool repeats = data.one_in(2);
  for (std::int64_t& extent : own) extent = repeats && data.one_in(2) ? 1 : extent;
  return broadcast(data.input(own, data.any_arrangement(), values, type), shape);
}

/// Returns a range in which the operation is defined for the given argument.
Values domain(Op op, int argument) {
  const bool positive = op == Op::Sqrt || op == Op::Log || (op == Op::Pow && argument == 0) ||
                        ((op == Op::Div || op == Op::Remainder) && argument == 1);
  return positive ? Values{0.1, 4} : op == Op::Pow ? Values{-2, 2} : Values{-9, 9};
}

Elementwise one_operation(Op op, DataType arithmetic) {
  Elementwise map{.arithmetic = arithmetic};
  map.expr.add(op, ExprArg::input(0), arity(op) > 1 ? ExprArg::input(1) : ExprArg{},
               arity(op) > 2 ? ExprArg::input(2) : ExprArg{});
  return map;
}

TEST_P(Conformance, EachFloatOperation) {
  for (int seed = 0; seed < 4 * kOps; ++seed) {
    Case data = start(seed);
    const auto op = static_cast<Op>(seed % kOps);
    if (op >= Op::BitAnd && op <= Op::BitXor) continue;
    const bool doubles = seed / kOps == 3;
    const Shape shape = seed < kOps ? Shape{3, 1001} : data.any_shape(data.between(1, 4), 20000);
    Elementwise map = one_operation(op, doubles ? DataType::Float64 : DataType::Float32);
    for (int argument = 0; argument < arity(op); ++argument) {
      const bool integral = op == Op::Equal || op == Op::LessEqual || (op == Op::Select && argument == 0);
      const DataType type = integral ? DataType::Int8 : doubles ? DataType::Float64 : data.activation_type();
      map.inputs.push_back(any_operand(data, shape, integral ? Values{-1, 1} : domain(op, argument), type));
    }
    map.output =
        data.output(shape, data.any_arrangement(), doubles ? DataType::Float64 : data.activation_type());
    check(data, map, Agreement::Rounding);
  }
}

TEST_P(Conformance, FloatOperationsFarFromZero) {
  unsigned seed = 0;
  for (const Op op : {Op::Exp, Op::Sigmoid, Op::Tanh, Op::Erf, Op::Softplus, Op::Gelu, Op::Silu, Op::Mish,
                      Op::Log, Op::Round, Op::Floor}) {
    for (const double limit : {1e-3, 85.0, 1e4, 1e30}) {
      Case data = start(++seed);
      Elementwise map = one_operation(op, DataType::Float32);
      map.inputs = {data.input({500}, Arrangement::Dense, {-limit, limit}, DataType::Float32)};
      map.output = data.output({500}, Arrangement::Dense, DataType::Float32);
      check(data, map, Agreement::Rounding);
    }
  }
}

TEST_P(Conformance, EachIntegerOperation) {
  unsigned seed = 0;
  for (const Op op :
       {Op::Abs, Op::Neg, Op::Sign, Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max, Op::Pow,
        Op::Remainder, Op::Equal, Op::Less, Op::LessEqual, Op::BitAnd, Op::BitOr, Op::BitXor, Op::Select}) {
    for (const DataType type : {DataType::Int64, DataType::UInt64, DataType::Int32, DataType::UInt8}) {
      Case data = start(++seed);
      const Shape shape = data.any_shape(data.between(1, 3), 3000);
      Elementwise map = one_operation(op, type == DataType::UInt64 ? type : DataType::Int64);
      for (int argument = 0; argument < arity(op); ++argument) {
        const double limit = argument == 0 && size_of(type) == 8 && op != Op::Select ? 1e18 : 9;
        map.inputs.push_back(any_operand(data, shape, {-limit, limit}, type));
      }
      map.output = data.output(shape, data.any_arrangement(), type);
      check(data, map, Agreement::Exact);
    }
  }
}

TEST_P(Conformance, Expressions) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(1, 5), 60000);
    Elementwise map;
    const int inputs = data.between(1, 4);
    for (int input = 0; input < inputs; ++input) map.inputs.push_back(any_operand(data, shape));
    const auto any_arg = [&] {
      const int results = static_cast<int>(map.expr.instructions.size());
      if (results > 0 && data.one_in(4)) return ExprArg::result(data.between(0, results - 1));
      return data.one_in(3) ? ExprArg::constant(data.number()) : ExprArg::input(data.between(0, inputs - 1));
    };
    for (int left = data.between(2, 6); left > 0; --left) {
      const Op op = data.one_of(
          {Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max, Op::PRelu, Op::Abs, Op::Sigmoid, Op::Tanh});
      ExprArg first = map.expr.value();
      ExprArg second = arity(op) == 2 ? any_arg() : ExprArg{};
      if (arity(op) == 2 && data.one_in(2)) std::swap(first, second);
      map.expr.add(op, first, second);
    }
    map.output = data.output(shape, data.any_arrangement());
    if (accepts(map)) check(data, map, Agreement::Rounding);
  }
}

TEST_P(Conformance, Copies) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(0, 8), seed % 5 == 0 ? 200000 : 10000);
    const DataType type = data.one_in(2) ? data.any_type() : data.activation_type();
    const Values values = size_of(type) == 8 ? Values{-1e18, 1e18} : Values{-200, 200};
    const Elementwise copy{.inputs = {any_operand(data, shape, values, type)},
                           .output = data.output(shape, data.any_arrangement(), type)};
    check(data, copy, Agreement::Exact);
  }
}

TEST_P(Conformance, Transposes) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(2, 8), 60000);
    AxisOrder order(shape.size());
    for (int axis = 0; axis < std::ssize(order); ++axis) {
      order[axis] = axis;
      std::swap(order[axis], order[data.between(0, axis)]);
    }
    const bool converts = data.one_in(4);
    const View input = permuted(data.input(shape, Arrangement::Dense, {-200, 200},
                                           converts ? data.activation_type() : data.any_type()),
                                order);
    const View output =
        data.output(input.shape, Arrangement::Dense, converts ? data.activation_type() : input.type);
    check(data, Elementwise{.inputs = {input}, .output = output}, Agreement::Exact);
  }
}

TEST_P(Conformance, CopiesBetweenPlanesAndPixels) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Case data = start(seed);
    const Shape shape{data.between(1, 3), data.between(1, 9), 16LL * data.between(1, 9), data.between(2, 4)};
    const bool converts = data.one_in(3);
    const DataType type = converts ? data.activation_type() : data.any_type();
    const bool to_planes = seed % 2 == 0;
    Shape uncropped = shape;
    const int margin = data.one_of({0, 0, 16, 1, 4});
    uncropped[Column] += 2LL * margin;
    const View input =
        data.input(uncropped, to_planes ? Arrangement::Dense : Arrangement::Planar, {-200, 200}, type);
    const Elementwise copy{.inputs = {sliced(input, Column, margin, shape[Column])},
                           .output = data.output(shape, to_planes ? Arrangement::Planar : Arrangement::Dense,
                                                 converts ? data.activation_type() : type)};
    check(data, copy, Agreement::Exact);
  }
}

TEST_P(Conformance, OverflowIsFlagged) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(2, 9000);
    Elementwise map{.inputs = {data.input(shape, data.any_arrangement(), {-66000, 66000}, DataType::Float32)},
                    .output = data.output(shape, data.any_arrangement(), DataType::Float16)};
    if (seed % 2 == 0) map.expr.add(Op::Neg, ExprArg::input(0));
    check(data, map, Agreement::Exact);
  }
}

TEST_P(Conformance, ChangesOfLayoutAndType) {
  unsigned seed = 0;
  for (const std::int64_t channels : {1, 2, 3, 4, 7, 16, 21, 100}) {
    for (int variant = 0; variant < 8; ++variant) {
      Case data = start(++seed);
      const Shape shape{2, 19, 45, channels};
      const auto type = [&](bool bytes) { return bytes ? DataType::UInt8 : data.activation_type(); };
      const bool to_planes = variant % 2 == 0;
      const Elementwise copy{
          .inputs = {data.input(shape, to_planes ? Arrangement::Dense : Arrangement::Planar, {-20, 300},
                                type(variant / 2 == 1))},
          .output = data.output(shape, to_planes ? Arrangement::Planar : Arrangement::Dense,
                                type(variant / 2 == 2))};
      check(data, copy, Agreement::Exact);
    }
  }
}

TEST_P(Conformance, Casts) {
  constexpr int kTypes = static_cast<int>(DataType::UInt64) + 1;
  for (int seed = 0; seed < kTypes * kTypes; ++seed) {
    Case data = start(seed);
    const auto from = static_cast<DataType>(seed / kTypes);
    const auto to = static_cast<DataType>(seed % kTypes);
    const Elementwise cast{.arithmetic = is_float(from) || is_float(to) ? DataType::Float32 : DataType::Int64,
                           .inputs = {data.input({5, 37}, data.any_arrangement(), {-300, 300}, from)},
                           .output = data.output({5, 37}, data.any_arrangement(), to)};
    check(data, cast, Agreement::Exact);
  }
}

}  // namespace
}  // namespace impasto
