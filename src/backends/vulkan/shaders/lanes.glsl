// Reductions over groups of neighbouring invocations. They use shared memory, since subgroup operations are
// broken in some drivers, and a row may be wider than a subgroup.

shared float lane_values[kThreads];

/// Returns the sum or the maximum of `value` over `lanes` invocations. The whole workgroup must call it.
float across_lanes(float value, int lanes, bool is_max) {
  const int lane = umod(THREAD, lanes);
  // Two levels of up to 16 values each need fewer barriers than a binary tree.
  for (int spacing = 1; spacing < lanes; spacing *= 16) {
    barrier();
    lane_values[THREAD] = value;
    barrier();
    const int count = min(lanes / spacing, 16);
    const int first = THREAD - lane / spacing % count * spacing;
    value = lane_values[first];
    for (int i = 1; i < count; ++i)
      value =
          is_max ? max(value, lane_values[first + i * spacing]) : value + lane_values[first + i * spacing];
  }
  return value;
}

float sum_of(vec4 values) { return values.x + values.y + (values.z + values.w); }
