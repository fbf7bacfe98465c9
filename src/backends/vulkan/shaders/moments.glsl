// The moments of an instance norm, for four channels in each invocation. The sums are taken around the first
// value, so a large mean does not cancel the variance. The includer declares `shared uvec4 tile[]`, with at
// least three vectors for each invocation.

vec4 pivot = vec4(0);
vec4 centred_sum = vec4(0);
vec4 centred_squares = vec4(0);
float moment_count = 0;

/// Adds the values if they `count`.
void add_to_moments(vec4 values, bool counts) {
  pivot = mix(pivot, values, bvec4(counts && moment_count == 0));
  values = mix(vec4(0), values - pivot, bvec4(counts));
  centred_sum += values;
  centred_squares += values * values;
  moment_count += float(counts);
}

/// Merges the moments of the invocations that are `vectors` apart (Chan et al.), and writes them for `count`
/// channels from `channel` on. The whole workgroup must call it.
void write_moments(Moments moments, int vectors, int batch, int channel, int count, int part) {
  const vec4 centred_mean = centred_sum / max(moment_count, 1);
  vec4 mean = pivot + centred_mean;
  vec4 m2 = max(centred_squares - centred_sum * centred_mean, 0);
  barrier();
  tile[THREAD] = floatBitsToUint(mean);
  tile[kThreads + THREAD] = floatBitsToUint(m2);
  tile[2 * kThreads + THREAD] = uvec4(floatBitsToUint(moment_count));
  barrier();
  if (THREAD >= vectors) return;
  for (int other = THREAD + vectors; other < kThreads; other += vectors) {
    const float other_count = uintBitsToFloat(tile[2 * kThreads + other].x);
    const vec4 gap = uintBitsToFloat(tile[other]) - mean;
    const float share = other_count / max(moment_count + other_count, 1);
    mean += gap * share;
    m2 += uintBitsToFloat(tile[kThreads + other]) + gap * (moment_count * share) * gap;
    moment_count += other_count;
  }
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const int place = (batch * moments.channels + channel + i) * moments.parts + part;
    if (i < count) OutFloat4(element(moments.data, place, 16)).v = vec4(moment_count, mean[i], m2[i], 0);
  }
}
