// Multiplies a stage by weights that go from global memory straight into registers, and so need neither
// shared memory nor barriers. They are whole matrices in fragment order (see fragment_order.glsl), in the
// order of their use. A step is the matrices of all the tile's columns for one place along K.

/// The number of steps whose weights are in registers or on their way there, or 0 if the weights go through
/// shared memory. It is a multiple of `kSharingRows`, and divides the number of a stage's steps.
CONSTANT(77, kRingSteps);
/// Whether a stage is a loop over turns of the ring, which compiles sooner.
FLAG(78, kRollsStream);
const bool kStreams = kRingSteps > 0;

#ifdef MATRICES
#include "fragment_order.glsl"

const int kStepVectors = kMatrixK / 8;
const int kStageSteps = kStageVectors / kStepVectors;
const int kStepBytes = kN / kMatrixN * kMatrixBytes;

/// The fragments are kept as words, since some compilers split a loop's matrices into their halves.
uvec4 ring[kStreams ? kRingSteps : 1][kFragmentsN];
Address stream;  ///< The address of the ring's first fragment.

void fetch_step(int slot) {
  [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
    ring[slot][j] = InWord4(stream + (slot * kStepBytes + j * kMatrixBytes)).v;
}

void begin_stream(int stage) {
  stream = own_fragment(element(p.weights, n_tile * p.stages + stage, kStageSteps * kStepBytes) +
                        uint(2 * kMatrixK * fragment_n(0)));
  [[unroll]] for (int slot = 0; slot < kRingSteps; ++slot)
    fetch_step(slot);
}

/// Multiplies by the ring's steps, and fetches each one's successor once it is used. The packed weights are
/// padded for the successors of the last steps.
void multiply_ring(int first_vector) {
  stream += kRingSteps * kStepBytes;
  [[unroll]] for (int group = 0; group < kRingSteps / kSharingRows; ++group) {
    const int start = own_starts(first_vector + group * kStepVectors).x;
    MatrixA a[kFragmentsM + kSharingRows - 1];
    [[unroll]] for (int row = 0; row < kSharingRows; ++row) {
      MatrixB b[kFragmentsN];
      [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
        b[j] = matrix_of(ring[group * kSharingRows + row][j]);
      [[unroll]] for (int i = 0; i < kFragmentsM; ++i) {
        if (row == 0 || i == kFragmentsM - 1)
          coopMatLoad(a[row + i], tile, start + a_row((row + i) * kFragmentsAcross * kMatrixM),
                      a_row(1) - a_row(0), kRowMajor);
        [[unroll]] for (int j = 0; j < kFragmentsN; ++j)
          sums[i][j] = coopMatMulAdd(a[row + i], b[j], sums[i][j]);
      }
      fetch_step(group * kSharingRows + row);
    }
  }
}

void multiply_streamed_stage() {
  const int kRingVectors = (kStreams ? kRingSteps : kSharingRows) / kSharingRows * kStepVectors;
  if (kRollsStream) {
    [[dont_unroll]] for (int vector = 0; vector < kStageVectors / kSharingRows; vector += kRingVectors)
      multiply_ring(vector);
  } else {
    [[unroll]] for (int vector = 0; vector < kStageVectors / kSharingRows; vector += kRingVectors)
      multiply_ring(vector);
  }
}
#else
void begin_stream(int stage) {}
void multiply_streamed_stage() {}
#endif
