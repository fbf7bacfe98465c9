// The kernels of the trails: skinned chains of bones. In the rest pose bone i is at y = i, and its skin
// matrix maps the rest pose to the current pose.
#pragma once

#include "backends/builtins/noise.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

struct Head {
  Vec3 velocity;
  Vec3 side;  ///< A reference normal, kept between steps so that the chain does not spin about its axis.
};

struct Chains {
  int bones;
  Head* heads;
  Vec3* joints;
  Mat4* skin_matrices;
};

IMPASTO_PORTABLE Mat4 affine_matrix(const Mat3& basis, const Vec3& position) {
  Mat4 matrix(basis);
  matrix[3] = Vec4(position, 1);
  return matrix;
}

IMPASTO_PORTABLE Mat4 translation_y(float height) { return affine_matrix(Mat3(1), {0, height, 0}); }

/// Returns the cross product of two noise gradients. Like curl noise it has no divergence, so the chains
/// neither bunch up nor spread out.
IMPASTO_PORTABLE Vec3 divergence_free_noise(const Vec3& point) {
  const auto gradient = [](const Vec3& p) {
    constexpr float kStep = 0.02F;
    const auto noise = [&](const Vec3& d) { return builtins::simplex(p.x + d.x, p.y + d.y, p.z + d.z); };
    return (Vec3(noise({kStep, 0, 0}), noise({0, kStep, 0}), noise({0, 0, kStep})) - noise(Vec3(0))) / kStep;
  };
  return glm::cross(gradient(point), gradient(point + Vec3(31.4F, 15.9F, 26.5F)));
}

/// Integrates the motion of each chain's head, and eases each joint towards the one before it.
struct UpdateChains {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    constexpr float kSegment = 0.5F;  // A joint hardly follows across a gap shorter than this.
    Head& head = chains.heads[chain];
    Vec3* joints = chains.joints + chain * chains.bones;
    const Vec3 stiffness(0.2F, 0.75F, 0.2F);  // The swarm is wider than high, like a frame.
    const Vec3 force =
        stiffness * (attractor - joints[0]) + 0.3F * divergence_free_noise(0.15F * joints[0] + noise_offset);
    head.velocity = clamp_length(head.velocity * std::exp(-0.1F * kTimeStep) + kTimeStep * force, 1);
    joints[0] += kTimeStep * head.velocity;
    for (int i = 1; i < chains.bones; ++i) {
      const Vec3 gap = joints[i - 1] - joints[i];
      const float responsiveness = glm::mix(0.1F, 1.0F, 1 - to_float(i) / to_float(chains.bones));
      joints[i] += gap * (glm::smoothstep(0.0F, kSegment, glm::length(gap)) * 3 * kTimeStep * responsiveness);
    }
  }

  Chains chains;
  Vec3 attractor;
  Vec3 noise_offset;
};

/// Computes each bone's skin matrix from its joint's position and tangent. Bones stretch with the gaps
/// between joints.
struct ComputeSkinMatrices {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    const Vec3* joints = chains.joints + chain * chains.bones;
    Vec3 side = chains.heads[chain].side;
    for (int i = 0; i < chains.bones; ++i) {
      const int before = glm::max(i - 1, 0);
      const int after = glm::min(i + 1, chains.bones - 1);
      const Vec3 tangent = (joints[after] - joints[before]) / to_float(after - before);
      Mat3 basis = basis_around(safe_normalize(tangent, Vec3(0, 1, 0)), side);
      side = basis[0];
      if (i == 0) chains.heads[chain].side = side;
      basis[1] = tangent;
      chains.skin_matrices[chain * chains.bones + i] =
          affine_matrix(basis, joints[i]) * translation_y(to_float(-i));
    }
  }

  Chains chains;
};

/// A translation, a rotation and a scale (TRS), as in glTF.
struct Transform {
  Vec3 translation;
  Vec4 rotation;  ///< A quaternion, as (x, y, z, w).
  Vec3 scale;

  IMPASTO_PORTABLE Mat4 matrix() const {
    const Vec4 q = safe_normalize(rotation, Vec4(0, 0, 0, 1));
    const auto rotated = [&](const Vec3& v) {
      return v + 2.0F * glm::cross(Vec3(q), glm::cross(Vec3(q), v) + q.w * v);
    };
    return affine_matrix({rotated({scale.x, 0, 0}), rotated({0, scale.y, 0}), rotated({0, 0, scale.z})},
                         translation);
  }
};

/// Composes the bones' local transforms along each chain into skin matrices.
struct ForwardKinematics {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    Mat4 bone(1);
    for (int i = 0; i < chains.bones; ++i) {
      bone = bone * transforms[chain * chains.bones + i].matrix() * translation_y(i > 0 ? 1 : 0);
      chains.skin_matrices[chain * chains.bones + i] = bone * translation_y(to_float(-i));
    }
  }

  Chains chains;
  const Transform* transforms;
};

/// Applies linear blend skinning with the two bones that a vertex lies between.
struct SkinVertex {
  IMPASTO_PORTABLE Vertex operator()(int chain, const Vertex& prototype) const {
    const int bone = glm::clamp(static_cast<int>(prototype.position.y), 0, chains.bones - 2);
    const float weight = glm::smoothstep(0.0F, 1.0F, prototype.position.y - to_float(bone));
    const Mat4* skin_matrices = chains.skin_matrices + Index{chain} * chains.bones + bone;
    const Mat4 skin = skin_matrices[0] * (1 - weight) + skin_matrices[1] * weight;
    const Mat3 basis(skin);
    const Mat3 cofactors(glm::cross(basis[1], basis[2]), glm::cross(basis[2], basis[0]),
                         glm::cross(basis[0], basis[1]));
    const Vec3 colours[] = {{1.3F, 0.95F, 0.5F},
                            {1, 0.3F, 0.04F},
                            {0.7F, 0.03F, 0.16F},
                            {0.12F, 0.05F, 0.45F},
                            {0.02F, 0.45F, 0.6F}};
    Rng chain_rng(chain);
    return {transform_point(skin, prototype.position),
            safe_normalize(cofactors * prototype.normal, prototype.normal),
            ramp(colours, 0.45F * prototype.position.y / to_float(chains.bones - 1) +
                              0.75F * squared(random_float(chain_rng)))};
  }

  Chains chains;
};

}  // namespace impasto::scenes
