#include "backends/cpu/convolution/input_loader.h"

#include <algorithm>

namespace impasto::cpu {
namespace {

Bytecode prologue_of(const ConvolutionSource& source) {
  using enum BytecodeOp::Operand;
  constexpr auto kApply = BytecodeOp::Action::Apply;
  Bytecode bytecode = copy_bytecode();
  if (source.scale) bytecode.push_back({kApply, Op::Mul, Input, 1});
  if (source.shift) bytecode.push_back({kApply, Op::Add, Input, source.scale ? 2 : 1});
  if (const float slope = source.negative_slope; slope != 1) {
    bytecode.push_back({kApply, slope == 0 ? Op::Max : Op::PRelu, Number, 0, slope});
  }
  return bytecode;
}

bool is_plain(const ConvolutionSource& source) {
  return source.upsample == 1 && !source.is_transformed() && source.view.type == DataType::Float32;
}

bool is_within(const Range& range, Index extent) { return range.first >= 0 && range.last() < extent; }

bool has_vectors(const std::optional<View>& factors) {
  return !factors || !varies_along(*factors, 1) || factors->strides[1] == 1;
}

Prologue locate_prologue(const Dispatch& dispatch, const ConvolutionSource& source, Index image,
                         int channel) {
  static constexpr float kOne = 1;
  static constexpr float kZero = 0;
  if (!source.is_transformed()) return {};
  const auto first = [&](const std::optional<View>& view, const float* otherwise) {
    return view ? dispatch.address<float>(*view) + image * view->strides[0] + channel * view->strides[1]
                : otherwise;
  };
  const auto stride = [](const std::optional<View>& view) { return view && varies_along(*view, 1) ? 1 : 0; };
  return {first(source.scale, &kOne), stride(source.scale), first(source.shift, &kZero), stride(source.shift),
          source.negative_slope};
}

}  // namespace

void add_prefetch_area(const Dispatch& dispatch, const View& view, ImageRegion region,
                       Prefetcher& prefetcher) {
  constexpr Index kCachedElements = 1 << 17;
  const Strides& strides = view.strides;
  const bool planar = strides[Column] == 1 && region.channels <= PlanarConvArgs::kMaxOutputs;
  const bool dense =
      planar || (strides[Channel] == 1 && strides[Column] > 0 && strides[Column] <= 2 * region.channels);
  if (!dense || region.rows.step != 1 || region.columns.step != 1 ||
      view.shape[Row] * strides[Row] * (planar ? region.channels : 1) < kCachedElements)
    return;

  for (const auto& [range, axis] : {std::pair{&region.rows, Row}, {&region.columns, Column}}) {
    const Index first = std::clamp<Index>(range->first, 0, view.shape[axis] - 1);
    *range = {first, std::min(range->last() + 1, view.shape[axis]) - first};
  }
  const Box box = box_of(dispatch, view, region);
  const auto size = static_cast<Index>(size_of(view.type));
  for (int plane = 0; plane < (planar ? region.channels : 1); ++plane) {
    prefetcher.add({box.from(0, 0, plane).data, region.columns.count * strides[Column] * size,
                    strides[Row] * size, region.rows.count});
  }
}

InputLoader::InputLoader(const Microkernels& simd, const std::vector<ConvolutionSource>& sources,
                         Border border)
    : simd_(simd), border_(border) {
  int channels = 0;
  for (const ConvolutionSource& source : sources) {
    sources_.push_back({source, channels, prologue_of(source)});
    channels += static_cast<int>(source.view.shape[Channel]);
  }
}

const InputLoader::Source& InputLoader::source_of(int channel) const {
  auto source = sources_.rbegin();
  while (source->first_channel > channel) ++source;
  return *source;
}

std::optional<Box> InputLoader::find(const Dispatch& dispatch, ImageRegion region) const {
  const Source& source = source_of(region.first_channel);
  region.first_channel -= source.first_channel;
  const Shape& shape = source.view.shape;
  const bool inside = is_within(region.rows, shape[Row]) && is_within(region.columns, shape[Column]) &&
                      region.first_channel + region.channels <= shape[Channel];
  if (!inside || !is_plain(source)) return std::nullopt;
  return box_of(dispatch, source.view, region);
}

IndirectPatch InputLoader::index_staged(const Dispatch& dispatch, const ImageRegion& region, Index* offsets,
                                        float* buffer) const {
  const ImagePatch<float> staged{buffer, region.channels * region.columns.count, region.channels};
  stage(dispatch, region, Box::of(staged));
  Index* columns = offsets + region.rows.count;
  for (Index i = 0; i < region.rows.count; ++i) offsets[i] = i * staged.row_stride;
  for (Index i = 0; i < region.columns.count; ++i) columns[i] = i * staged.column_stride;
  return {buffer, offsets, columns};
}

IndirectPatch InputLoader::index(const Dispatch& dispatch, const ImageRegion& region, Index* offsets,
                                 float* buffer) const {
  const Source& source = source_of(region.first_channel);
  if (!is_indexable(source)) return index_staged(dispatch, region, offsets, buffer);

  Index* columns = offsets + region.rows.count;
  const View& view = source.view;
  const auto tabulate = [&](const Range& range, ImageAxis axis, Index* table) {
    for (Index i = 0; i < range.count; ++i) {
      const Index position =
          resolve_border(range.first + i * range.step, view.shape[axis] * source.upsample, border_);
      table[i] = position < 0
                     ? IndirectPatch::kZeros
                     : (source.upsample == 1 ? position : position / source.upsample) * view.strides[axis];
    }
  };
  tabulate(region.rows, Row, offsets);
  tabulate(region.columns, Column, columns);
  const int channel = region.first_channel - source.first_channel;
  return {dispatch.address<float>(view) + region.image * view.strides[Batch] + channel, offsets, columns,
          locate_prologue(dispatch, source, region.image, channel)};
}

void InputLoader::add_prefetches(const Dispatch& dispatch, const ImageRegion& region,
                                 Prefetcher& prefetcher) const {
  for (const Source& source : sources_) {
    const auto stored = [&](const Range& range) {
      return Range{range.first / source.upsample, divide_up(range.count, source.upsample), range.step};
    };
    const auto channels = static_cast<int>(source.view.shape[Channel]);
    add_prefetch_area(dispatch, source.view,
                      {region.image, stored(region.rows), stored(region.columns), 0, channels}, prefetcher);
  }
}

void InputLoader::stage(const Dispatch& dispatch, const ImageRegion& region, const Box& to) const {
  for (const Source& source : sources_) {
    const int first = region.first_channel - source.first_channel;
    const int begin = std::max(first, 0);
    const int end = std::min(first + region.channels, static_cast<int>(source.view.shape[Channel]));
    if (begin >= end) continue;
    stage(dispatch, source, {region.image, region.rows, region.columns, begin, end - begin},
          to.from(0, 0, begin - first));
  }
}

ImagePatch<const float> InputLoader::fetch(const Dispatch& dispatch, const ImageRegion& region,
                                           ImagePatch<float> buffer) const {
  if (const std::optional<Box> box = find(dispatch, region); box && box->has_rows()) return box->patch();
  stage(dispatch, region, Box::of(buffer));
  return buffer;
}

void InputLoader::stage(const Dispatch& dispatch, const Source& source, const ImageRegion& region,
                        const Box& to) const {
  for_each_segment(region.rows, source.rows(), source.upsample, border_, [&](const Segment& rows) {
    for_each_segment(region.columns, source.columns(), source.upsample, border_, [&](const Segment& columns) {
      Box place = to.from(rows.places.first, columns.places.first, 0);
      place.strides[0] *= rows.places.step;
      place.strides[1] *= columns.places.step;
      const ImageRegion stored{region.image, rows.sources, columns.sources, region.first_channel,
                               region.channels};
      if (!rows.is_constant() && !columns.is_constant()) return load(dispatch, source, stored, place);
      float zero = 0;
      copy_box(simd_, Box::of(&zero, {}), place, stored.extents());
    });
  });
}

void InputLoader::load(const Dispatch& dispatch, const Source& source, const ImageRegion& stored,
                       const Box& to) const {
  BoxList boxes;
  boxes.add(box_of(dispatch, source.view, stored));
  for (const std::optional<View>* factors : {&source.scale, &source.shift}) {
    if (!*factors) continue;
    const Strides& strides = (*factors)->strides;
    boxes.add(Box::of(
        dispatch.address<float>(**factors) + stored.image * strides[0] + stored.first_channel * strides[1],
        {0, 0, strides[1]}));
  }
  boxes.add(to);
  evaluate(simd_, source.prologue, boxes, stored.extents());
}

bool is_indexable(const ConvolutionSource& source) {
  return source.view.type == DataType::Float32 && source.view.strides[Channel] == 1 &&
         has_vectors(source.scale) && has_vectors(source.shift);
}

bool is_read_in_place(const Convolution& conv) {
  const View& view = conv.sources[0].view;
  return conv.sources.size() == 1 && is_plain(conv.sources[0]) &&
         (view.strides[Channel] == 1 || view.shape[Channel] == 1);
}

}  // namespace impasto::cpu
