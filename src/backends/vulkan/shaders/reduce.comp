#version 460
// One pass of `Reduce`. Several lanes share each result, and meet in shared memory.
#include "common.glsl"
#include "expression.glsl"

PARAMETERS(Reduce);
CONSTANT(10, kResultAccess);
CONSTANT(11, kSourceAccess);
CONSTANT(12, kCombine);
/// Whether the source's innermost axis is reduced. Neighbouring invocations read along that axis either way.
FLAG(13, kReducesRows);
/// The number of loads that an invocation starts before it waits for any.
CONSTANT(14, kTermsInFlight);

shared Value totals[kThreads];

Value combined(Value a, Value b) { return apply(kCombine, a, b, a); }

Value neutral() {
  if (kCombine == kAdd || kCombine == kMul) return Value(kCombine == kMul);
  return Value(from_real(kCombine == kMin ? INFINITY : -INFINITY));
}

void main() {
  const int group_items = kThreads / p.lanes;
  const int lane = kReducesRows ? umod(THREAD, p.lanes) : udiv(THREAD, group_items);
  const int item =
      udiv(GROUP, p.parts) * group_items + (kReducesRows ? udiv(THREAD, p.lanes) : umod(THREAD, group_items));
  const int part = umod(GROUP, p.parts);
  Position kept = position_of(min(item, p.items - 1), p.kept);
  if (!kReducesRows) kept.at[0] *= 4;
  const int start = offset_of(kept, p.source_kept);

  Value total = neutral();
  const int end = part * p.part_terms + min(p.part_terms, p.terms - part * p.part_terms);
  for (int first = part * p.part_terms + lane; first < end; first += kTermsInFlight * p.lanes) {
    Value terms[kTermsInFlight];
    [[unroll]] for (int i = 0; i < kTermsInFlight; ++i) {
      const bool exists = i * p.lanes < end - first;
      Position reduced = position_of(exists ? first + i * p.lanes : first, p.reduced);
      if (kReducesRows) reduced.at[0] *= 4;
      const int count = p.row_length - (kReducesRows ? reduced.at[0] : kept.at[0]);
      const int stride = kReducesRows ? p.source_reduced.strides[0] : p.source_kept.strides[0];
      const Value values = load_value(p.source_kept.data, start + offset_of(reduced, p.source_reduced),
                                      stride, count, kSourceAccess);
      terms[i] = select(first_of_four(!exists ? 0 : kReducesRows ? count : 4), values, neutral());
    }
    [[unroll]] for (int i = 0; i < kTermsInFlight; ++i)
      total = combined(total, terms[i]);
  }

  for (int distance = p.lanes / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) totals[THREAD] = total;
    barrier();
    if (lane < distance)
      total = combined(total, totals[THREAD + distance * (kReducesRows ? 1 : group_items)]);
  }
  if (lane != 0 || item >= p.items) return;
  if (kReducesRows) {
    total = combined(total, total.zwxy);
    total = combined(total, total.yxwz);
  }
  if (p.divisor != 1) total = apply(kDiv, total, Value(p.divisor), total);
  store_value(p.result.data, offset_of(kept, p.result) + part * p.part_stride, p.result.strides[0],
              kReducesRows ? 1 : p.row_length - kept.at[0], kResultAccess, total);
  report_overflow();
}
