#include <cmath>

#include "backends/conformance.h"
#include "base/elements.h"
#include "graph/random.h"

namespace impasto {
namespace {

Shape any_image(Case& data) {
  Shape shape = data.any_shape(3, 60000);
  shape.insert(shape.begin(), data.one_of({1, 1, 2}));
  return shape;
}

TEST_P(Conformance, Pad) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(1, 5), 8000);
    const DataType type = data.one_in(3) ? data.any_type() : data.activation_type();
    Pad pad{.input = data.input(shape, data.any_arrangement(), {-100, 100}, type),
            .border = static_cast<Border>(seed % 5),
            .constant = 7};
    Shape padded = shape;
    for (std::int64_t& extent : padded) {
      const bool grows = data.one_in(2) && element_count(padded) < 20000;
      pad.before.push_back(grows ? data.between(0, 5) : 0);
      extent += pad.before.back() + (grows ? data.between(0, 5) : 0);
    }
    if (seed % 10 >= 8) padded.back() += 3 * shape.back();
    pad.output = data.output(padded, data.any_arrangement(), type);
    check(data, pad, Agreement::Exact);
  }
}

TEST_P(Conformance, PadOfLongRows) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Case data = start(seed);
    const Shape shape{data.between(2, 5), data.between(30, seed % 3 == 0 ? 3000 : 300)};
    const DataType type = data.any_type();
    Pad pad{.input = data.input(shape, data.any_arrangement(), {-100, 100}, type),
            .before = {data.between(0, 2), data.one_of({0, 1, 3, 4, 70})},
            .border = static_cast<Border>(seed % 5),
            .constant = 7};
    const Shape padded{shape[0] + pad.before[0], shape[1] + pad.before[1] + data.one_of({0, 1, 2, 45})};
    pad.output = data.output(padded, data.one_of({Arrangement::Dense, Arrangement::Sliced}), type);
    check(data, pad, Agreement::Exact);
  }
}

TEST_P(Conformance, Gather) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    Case data = start(seed);
    const int rank = data.between(1, 4);
    const int axis = data.between(0, rank - 1);
    const Shape shape = data.any_shape(rank, 30000);
    Shape table_shape = shape;
    table_shape[axis] = data.between(1, 9);
    Shape index_shape = data.one_in(2) ? shape : Shape(rank, 1);
    index_shape[axis] = shape[axis];

    const DataType type = data.one_in(2) ? data.any_type() : data.activation_type();
    const View table = data.input(table_shape, data.any_arrangement(), {-100, 100}, type);
    const DataType index_type = data.one_of({DataType::Int32, DataType::Int64});
    const Gather gather{
        broadcast(sliced(table, axis, 0, 1), shape),
        broadcast(data.input(index_shape, data.any_arrangement(), {-11, 11}, index_type), shape),
        table_shape[axis], table.strides[axis], data.output(shape, data.any_arrangement(), type)};
    check(data, gather, Agreement::Exact);
  }
}

TEST_P(Conformance, OneHot) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    const int depth = data.one_of({1, 3, 21, 100, 5000});
    const Shape shape =
        seed % 4 == 0 ? Shape{2, data.between(1, 100000 / depth)} : data.any_shape(2, 100000 / depth);
    const DataType type = data.any_type();
    const DataType index_type = data.one_of({DataType::Int32, DataType::Int64});
    const View indices =
        data.input({shape[0], 1, shape[1]}, data.any_arrangement(), {-depth - 2.0, depth + 2.0}, index_type);
    const OneHot hot{broadcast(indices, {shape[0], depth, shape[1]}), data.one_of({0, depth}),
                     data.input({2}, data.any_arrangement(), {-100, 100}, type),
                     data.output({shape[0], depth, shape[1]}, Arrangement::Dense, type)};
    check(data, hot, Agreement::Exact);
  }
}

TEST_P(Conformance, Scatter) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(1, 4), 20000);
    const DataType type = data.one_in(2) ? data.any_type() : DataType::Float32;
    Scatter scatter{.data = data.input(shape, data.any_arrangement(), {-2, 2}, type),
                    .axis = data.between(0, static_cast<int>(shape.size()) - 1)};
    if (seed % 5 > 0 && type != DataType::Float16)
      scatter.combine = std::array{Op::Add, Op::Mul, Op::Min, Op::Max}[seed % 5 - 1];
    Shape updates = shape;
    for (std::int64_t& extent : updates) extent -= extent > 1 && data.one_in(4) ? 1 : 0;
    // If several updates replace one element, any of them may win, so this case has only one.
    updates[scatter.axis] = scatter.combine ? data.between(1, 9) : 1;
    scatter.indices = data.input(updates, data.any_arrangement(), {-11, 11},
                                 data.one_of({DataType::Int32, DataType::Int64}));
    scatter.updates = data.input(updates, data.any_arrangement(), {-2, 2}, type);
    scatter.output = data.output(shape, data.any_arrangement(), type);
    check(data, scatter, scatter.combine && is_float(type) ? Agreement::Rounding : Agreement::Exact);
  }
}

TEST_P(Conformance, TopK) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    Case data = start(seed);
    Shape shape =
        seed % 8 == 0 ? Shape{2, data.between(500, 9000)} : data.any_shape(data.between(1, 3), 20000);
    const DataType type = data.any_type();
    TopK top{data.input(shape, data.any_arrangement(),
                        size_of(type) == 8 ? Values{-1e18, 1e18} : Values{-200, 200}, type),
             data.one_in(2)};
    if (!data.one_in(4)) shape.back() = data.between(1, static_cast<int>(shape.back()));
    top.output = data.output(shape, data.any_arrangement(), DataType::Int64);
    check(data, top, Agreement::Exact);
  }
}

TEST_P(Conformance, Random) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Case data = start(seed);
    const Random random{.is_normal = seed % 2 == 1,
                        .seed = seed * 0x123456789ULL,
                        .scale = 1.7F,
                        .shift = -0.3F,
                        .ceiling = seed % 3 == 0 ? 1.0F : 9.0F,
                        .run = data.input({}, Arrangement::Dense, {0, 1e12}, DataType::Int64),
                        .output = data.output(data.any_shape(data.between(0, 3), 60000), Arrangement::Dense,
                                              DataType::Float32)};
    check(data, random, random.is_normal ? Agreement::Rounding : Agreement::Exact);
  }
}

TEST(Philox, GivesThePublishedWords) {
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  EXPECT_EQ(philox::words(0, 0, 0), (philox::Words{0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48}));
  EXPECT_EQ(philox::words(kOnes, kOnes, kOnes),
            (philox::Words{0x5207DDC2, 0x45165E59, 0x4D8EE751, 0x8C52F662}));
}

TEST_P(Conformance, Reduce) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Case data = start(seed);
    const auto kind = static_cast<Reduce::Kind>(seed % 5);
    const bool product = kind == Reduce::Kind::Product;
    const Shape shape = data.any_shape(data.between(1, 5), product ? 300 : 150000);
    Shape reduced = shape;
    for (std::int64_t& extent : reduced) extent = data.one_in(2) ? 1 : extent;

    const DataType type = data.one_in(4) ? data.one_of({DataType::Int32, DataType::Int64, DataType::Float64})
                                         : data.activation_type();
    const Values values = !is_float(type) ? (product ? Values{-1, 1} : Values{-90, 99})
                          : product       ? Values{0.9, 1.1}
                                          : Values{-0.5, 1};
    const Reduce reduce{kind, data.input(shape, data.any_arrangement(), values, type),
                        data.output(reduced, data.any_arrangement(), type)};
    check(data, reduce, is_float(type) ? Agreement::Rounding : Agreement::Exact);
  }
}

TEST_P(Conformance, InstanceNormStats) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    Case data = start(seed);
    const Shape shape = any_image(data);
    const double mean = shape[Row] * shape[Column] > 100 ? data.one_of({0, 100}) : 0;
    const InstanceNormStats norm{data.input(shape, data.any_arrangement(), {mean - 2, mean + 2}),
                                 data.norm_factors(shape[Batch], shape[Channel])};
    check(data, norm, Agreement::Rounding);
  }
}

TEST_P(Conformance, GroupNormStatsOfAWideMap) {
  Case data = start(0);
  const Shape shape{1, 70, 75, 256};
  InstanceNormStats norm{data.input(shape, Arrangement::Dense, {98, 102}),
                         data.norm_factors(1, shape[Channel])};
  norm.factors.group_size = 256;
  check(data, norm, Agreement::Rounding);
}

TEST_P(Conformance, LayerNorm) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    Case data = start(seed);
    const Shape shape = seed % 20 == 0 ? Shape{2, 17000, 8} : data.any_shape(data.between(1, 4), 60000);
    const double mean = shape.back() > 100 ? data.one_of({0, 50}) : 0;
    LayerNorm norm{data.input(shape, data.any_arrangement(), {mean - 2, mean + 2}), !data.one_in(4), 0.01F};
    if (!data.one_in(4)) norm.gain = data.constant({shape.back()});
    if (!data.one_in(4)) norm.bias = data.constant({shape.back()});
    norm.output = data.output(shape, data.any_arrangement());
    norm.keeps_mean = data.one_in(4);
    check(data, norm, Agreement::Rounding);
  }
}

TEST_P(Conformance, GridSample) {
  for (unsigned seed = 0; seed < 72; ++seed) {
    Case data = start(seed);
    const Shape shape = any_image(data);
    const Shape result{shape[Batch], data.between(1, 9), data.between(1, shape[Channel] > 64 ? 20 : 300),
                       shape[Channel]};
    const auto along = [&](ImageAxis axis) {
      return SampleAxis{static_cast<int>(shape[axis]), static_cast<Border>(seed % 3), seed / 3 % 2 == 0,
                        seed / 6 % 3 == 0};
    };
    // An fp16 coordinate times an extent is exact in float32, so the order of operations breaks no tie.
    const GridSample sample{data.input(shape, data.any_arrangement(), {-0.2, 0.2}),
                            data.input({result[Batch], result[Row], result[Column], 2},
                                       data.any_arrangement(), {-2.5, 2.5}, DataType::Float16),
                            along(Row), along(Column), data.output(result, data.any_arrangement())};
    check(data, sample, Agreement::Rounding);
  }
}

TEST_P(Conformance, GridSampleByFlow) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Case data = start(seed);
    const Shape shape = any_image(data);
    const Shape grid_shape{shape[Batch], data.between(1, 9), data.between(1, shape[Channel] > 64 ? 20 : 300)};
    const auto along = [&](ImageAxis axis) {
      return SampleAxis{static_cast<int>(shape[axis]), static_cast<Border>(seed % 3)};
    };
    GridSample sample{
        data.input(shape, data.any_arrangement(), {-0.2, 0.2}),
        {},
        along(Row),
        along(Column),
        data.output({grid_shape[0], grid_shape[1], grid_shape[2], shape[Channel]}, data.any_arrangement())};
    // These sums of fp16 values are exact in float32.
    const auto term = [&](const Shape& own) {
      return broadcast(data.input(own, data.any_arrangement(), {1, 2}, DataType::Float16), grid_shape);
    };
    sample.coordinates = {{{term(grid_shape), term({grid_shape[2]})}, {1, -0.5F}, -1},
                          {{term(grid_shape)}, {2}, -3}};
    if (accepts(sample)) check(data, sample, Agreement::Rounding);
  }
}

TEST_P(Conformance, Softmax) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    const Shape shape = data.any_shape(data.between(1, 4), 60000);
    const Values values = data.one_of<Values>({{-5, 5}, {990, 1000}, {-1000, -990}, {-200, 200}});
    const Softmax softmax{data.input(shape, data.any_arrangement(), values),
                          data.output(shape, data.any_arrangement())};
    check(data, softmax, Agreement::Rounding);
  }
}

Shape with_matrices(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

TEST_P(Conformance, MatMul) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Case data = start(seed);
    // Attention's second GEMM has a large K and a small N.
    Shape sizes = seed % 7 == 0 ? Shape{data.between(1, 70), data.one_of({600, 1027}), data.between(1, 8)}
                                : data.any_shape(3, 1000000);
    if (seed % 3 == 1)
      sizes = {data.one_of({3, 16, 72}), data.one_of({8, 11, 136}), data.one_of({2, 12, 100})};
    const Shape batch = data.any_shape(data.between(0, 2), 4);
    const auto factor = [&](std::int64_t rows, std::int64_t columns, Values values) {
      const Shape shape = with_matrices(batch, rows, columns);
      return broadcast(
          data.input(data.one_in(4) ? Shape{rows, columns} : shape, data.any_arrangement(), values), shape);
    };
    const double bound = std::sqrt(3.0 / static_cast<double>(sizes[1]));
    const MatMul matmul{factor(sizes[0], sizes[1], {}), factor(sizes[1], sizes[2], {-bound, bound}),
                        data.output(with_matrices(batch, sizes[0], sizes[2]), data.any_arrangement())};
    check(data, matmul, Agreement::Gemm);
  }
}

TEST_P(Conformance, MatrixVectorProducts) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Case data = start(seed);
    const Shape batch = data.any_shape(data.between(0, 3), 600);
    const int rows = data.one_of({1, 4, 7, 40});
    const int k = data.one_of({1, 9, 36, 130});
    const double bound = std::sqrt(3.0 / k);
    const View matrices =
        data.input(with_matrices(batch, rows, k), data.one_of({Arrangement::Dense, Arrangement::Sliced}));
    const View vectors = data.input(with_matrices(batch, k, 1), data.any_arrangement(), {-bound, bound});
    const View results = data.output(with_matrices(batch, rows, 1), data.any_arrangement());
    check(data,
          data.one_in(2) ? MatMul{matrices, vectors, results}
                         : MatMul{transposed(vectors), transposed(matrices), transposed(results)},
          Agreement::Gemm);
  }
}

/// Returns an axis on which every window overlaps the input. Sets `extent` to the output's extent.
Pool::Axis any_pool_axis(Case& data, std::int64_t& extent) {
  const int size = static_cast<int>(extent);
  Pool::Axis axis{std::min(size, data.one_of({1, 2, 2, 3, 3, 5, 40})), data.between(1, 3)};
  if (2 * axis.taps < size && data.one_in(4)) axis.dilation = 2;
  const int span = (axis.taps - 1) * axis.dilation + 1;
  const int padding = data.between(0, span / 2);
  const int counted = data.one_in(2) ? padding : 0;
  axis.origin = -padding;
  axis.counted_begin = -counted;
  axis.counted_end = size + counted;
  extent = (size + 2 * padding - span) / axis.stride + 1;
  return axis;
}

TEST_P(Conformance, Pool) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    Case data = start(seed);
    Shape shape = any_image(data);
    const Arrangement arrangement = data.any_arrangement();
    const Pool pool{static_cast<Pool::Kind>(seed % 2), data.input(shape, arrangement, {-3, 1}),
                    any_pool_axis(data, shape[Row]), any_pool_axis(data, shape[Column]),
                    data.output(shape, data.one_in(3) ? data.any_arrangement() : arrangement)};
    check(data, pool, Agreement::Rounding);
  }
}

/// Returns a random resampling table. Sets `extent` to the output's extent.
Resample::Axis any_resample_axis(Case& data, std::int64_t& extent) {
  const std::int64_t input = extent;
  extent = data.one_of({input, 2 * input, divide_up(input, 3), input + 5});
  Resample::Axis axis{data.one_of({1, 2, 2, 4, 7})};
  for (std::int64_t output = 0; output < extent; ++output) {
    for (int tap = 0; tap < axis.taps; ++tap) {
      const std::int64_t position = output * input / extent + tap - axis.taps / 2;
      axis.positions.push_back(static_cast<std::int32_t>(resolve_border(position, input, Border::Edge)));
      axis.weights.push_back(axis.taps == 1 ? 1 : static_cast<float>(data.number({-0.2, 2.0 / axis.taps})));
    }
  }
  return axis;
}

TEST_P(Conformance, Resample) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    Shape shape = any_image(data);
    const Arrangement arrangement = data.any_arrangement();
    Resample resample{data.input(shape, arrangement), any_resample_axis(data, shape[Row]),
                      any_resample_axis(data, shape[Column]),
                      data.output(shape, data.one_in(3) ? data.any_arrangement() : arrangement)};
    if (seed % 4 == 3)
      resample.input = data.input(resample.input.shape, arrangement, {0, 3}, DataType::UInt8);
    if (accepts(resample)) check(data, resample, Agreement::Rounding);
  }
}

}  // namespace
}  // namespace impasto
