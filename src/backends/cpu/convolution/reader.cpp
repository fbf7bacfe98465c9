#include "backends/cpu/convolution/reader.h"

#include <algorithm>

namespace impasto::cpu {
namespace {

Chain prologue_of(const ConvolutionSource& source) {
  using enum Link::Operand;
  constexpr auto kApply = Link::Action::Apply;
  Chain chain = copying_chain();
  if (source.scale) chain.push_back({kApply, Op::Mul, Input, 1});
  if (source.shift) chain.push_back({kApply, Op::Add, Input, source.scale ? 2 : 1});
  if (const float slope = source.negative_slope; slope != 1) {
    chain.push_back({kApply, slope == 0 ? Op::Max : Op::PRelu, Number, 0, slope});
  }
  return chain;
}

bool is_plain(const ConvolutionSource& source) {
  return source.upsample == 1 && !source.is_transformed() && source.view.type == DataType::Float32;
}

bool is_within(const Range& range, Index extent) { return range.first >= 0 && range.last() < extent; }

}  // namespace

Reader::Reader(const Routines& simd, const std::vector<ConvolutionSource>& sources, Border border)
    : simd_(simd), border_(border) {
  int channels = 0;
  for (const ConvolutionSource& source : sources) {
    sources_.push_back({source, channels, prologue_of(source)});
    channels += static_cast<int>(source.view.shape[Channel]);
  }
}

std::optional<Box> Reader::find(const Dispatch& dispatch, Region region) const {
  auto source = sources_.rbegin();
  while (source->first_channel > region.first_channel) ++source;
  region.first_channel -= source->first_channel;
  const Shape& shape = source->view.shape;
  const bool inside = is_within(region.rows, shape[Row]) && is_within(region.columns, shape[Column]) &&
                      region.first_channel + region.channels <= shape[Channel];
  if (!inside || !is_plain(*source)) return std::nullopt;
  return box_of(dispatch, source->view, region);
}

void Reader::stage(const Dispatch& dispatch, const Region& region, const Box& to) const {
  for (const Source& source : sources_) {
    const int first = region.first_channel - source.first_channel;
    const int begin = std::max(first, 0);
    const int end = std::min(first + region.channels, static_cast<int>(source.view.shape[Channel]));
    if (begin >= end) continue;
    stage(dispatch, source, {region.image, region.rows, region.columns, begin, end - begin},
          to.from(0, 0, begin - first));
  }
}

Patch<const float> Reader::fetch(const Dispatch& dispatch, const Region& region, Patch<float> buffer) const {
  if (const std::optional<Box> box = find(dispatch, region); box && box->has_rows()) return box->patch();
  stage(dispatch, region, Box::of(buffer));
  return buffer;
}

void Reader::stage(const Dispatch& dispatch, const Source& source, const Region& region,
                   const Box& to) const {
  for_each_segment(region.rows, source.rows(), source.upsample, border_, [&](const Segment& rows) {
    for_each_segment(region.columns, source.columns(), source.upsample, border_, [&](const Segment& columns) {
      Box place = to.from(rows.places.first, columns.places.first, 0);
      place.strides[0] *= rows.places.step;
      place.strides[1] *= columns.places.step;
      const Region stored{region.image, rows.sources, columns.sources, region.first_channel, region.channels};
      if (!rows.is_constant() && !columns.is_constant()) return load(dispatch, source, stored, place);
      float zero = 0;
      copy_box(simd_, Box::of(&zero, {}), place, stored.extents());
    });
  });
}

void Reader::load(const Dispatch& dispatch, const Source& source, const Region& stored, const Box& to) const {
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

bool is_read_in_place(const Convolution& conv) {
  const View& view = conv.sources[0].view;
  return conv.sources.size() == 1 && is_plain(conv.sources[0]) &&
         (view.strides[Channel] == 1 || view.shape[Channel] == 1);
}

}  // namespace impasto::cpu
