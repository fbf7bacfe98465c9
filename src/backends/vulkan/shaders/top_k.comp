#version 460
// `TopK`. Either an invocation selects a row's few positions one after another, or a merge sort runs in
// several passes, in each of which an invocation finds one element's rank in the neighbouring run.
#include "common.glsl"

PARAMETERS(TopK);
CONSTANT(10, kType);
FLAG(11, kLargestFirst);
FLAG(12, kSorts);

int row_start;

/// Returns the sort key of graph/ranking.h.
Bits key_at(int position) {
  const int bytes = size_of(kType);
  const Bits sign_bit = 1ul << 63;
  Bits key = load_bits(element(p.rows.source.data, row_start + position * p.rows.source_stride, bytes), bytes)
             << (64 - 8 * bytes);
  if (kType <= kFloat64) {
    const Bits infinity = kType == kFloat16   ? 0x7C00ul << 48
                          : kType == kFloat32 ? 0x7F80ul << 48
                                              : 0x7FF0ul << 48;
    key = (key & ~sign_bit) > infinity ? ~0ul : key > sign_bit ? ~key : key | sign_bit;
  } else if (kType < kUInt8) {
    key ^= sign_bit;
  }
  return kLargestFirst ? ~key : key;
}

bool precedes(Bits key, int position, Bits other_key, int other_position) {
  return key != other_key ? key < other_key : position < other_position;
}

void store_position(Position row, int place, int position) {
  store_bits(element(p.rows.result.data, offset_of(row, p.rows.result) + place * p.rows.result_stride, 8), 8,
             Bits(position));
}

void select_positions(int row_index) {
  const Position row = position_of(row_index, p.rows.space);
  row_start = offset_of(row, p.rows.source);
  Bits last_key = 0;
  for (int place = 0, last = -1; place < p.count; ++place) {
    Bits best_key = ~0ul;
    int best = p.rows.row_length;
    for (int position = 0; position < p.rows.row_length; ++position) {
      const Bits key = key_at(position);
      if (!precedes(last_key, last, key, position) || !precedes(key, position, best_key, best)) continue;
      best_key = key;
      best = position;
    }
    store_position(row, place, best);
    last_key = best_key;
    last = best;
  }
}

int position_in_runs(int first, int place) {
  return p.runs == 0 ? place : int(InWord(element(p.runs, first + place, 4)).v);
}

void merge_runs(int row_index, int place) {
  const Position row = position_of(row_index, p.rows.space);
  row_start = offset_of(row, p.rows.source);
  const int first = row_index * p.rows.row_length;
  const int position = position_in_runs(first, place);
  const Bits key = key_at(position);
  const int other_run = (place & -p.run_length) ^ p.run_length;
  int low = 0;
  for (int high = clamp(p.rows.row_length - other_run, 0, p.run_length); low < high;) {
    const int middle = (low + high) / 2;
    const int other = position_in_runs(first, other_run + middle);
    if (precedes(key_at(other), other, key, position)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const int merged_place = (place & ~p.run_length) + low;
  if (p.merged != 0) {
    OutWord(element(p.merged, first + merged_place, 4)).v = position;
  } else if (merged_place < p.count) {
    store_position(row, merged_place, position);
  }
}

void main() {
  const int row = kSorts ? ITEM / p.rows.row_length : ITEM;
  if (row >= p.rows.rows) return;
  if (kSorts) {
    merge_runs(row, ITEM % p.rows.row_length);
  } else {
    select_positions(row);
  }
}
