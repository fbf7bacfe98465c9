// Chains of bones. At rest, bone i stands at i along y; its matrix takes the rest pose to the present one.
#pragma once

#include "backends/builtins/noise.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

struct Head {
  Vec3 velocity;
  Vec3 side;  ///< Is carried from step to step, so that a chain does not spin about its length.
};

struct Chains {
  int bones;
  Head* heads;
  Vec3* joints;
  Mat4* skins;
};

IMPASTO_PORTABLE Mat4 placed(const Mat3& basis, const Vec3& position) {
  Mat4 matrix(basis);
  matrix[3] = Vec4(position, 1);
  return matrix;
}

IMPASTO_PORTABLE Mat4 raised(float height) { return placed(Mat3(1), {0, height, 0}); }

/// The cross product of two gradients has no divergence, so chains neither bunch nor part in it.
IMPASTO_PORTABLE Vec3 swirl_at(const Vec3& point) {
  const auto gradient = [](const Vec3& p) {
    constexpr float kStep = 0.02F;
    const auto noise = [&](const Vec3& d) { return builtins::simplex(p.x + d.x, p.y + d.y, p.z + d.z); };
    return (Vec3(noise({kStep, 0, 0}), noise({0, kStep, 0}), noise({0, 0, kStep})) - noise(Vec3(0))) / kStep;
  };
  return glm::cross(gradient(point), gradient(point + Vec3(31.4F, 15.9F, 26.5F)));
}

struct Swim {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    constexpr float kSegment = 0.5F;  // Nearer than this, a joint hardly follows.
    Head& head = chains.heads[chain];
    Vec3* joints = chains.joints + chain * chains.bones;
    const Vec3 stiffness(0.2F, 0.75F, 0.2F);  // The swarm is wider than high, as pictures are.
    const Vec3 force = stiffness * (attractor - joints[0]) + 0.3F * swirl_at(0.15F * joints[0] + current);
    head.velocity = capped(head.velocity * std::exp(-0.1F * kTick) + kTick * force, 1);
    joints[0] += kTick * head.velocity;
    for (int i = 1; i < chains.bones; ++i) {
      const Vec3 gap = joints[i - 1] - joints[i];
      const float keenness = glm::mix(0.1F, 1.0F, 1 - real(i) / real(chains.bones));
      joints[i] += gap * (glm::smoothstep(0.0F, kSegment, glm::length(gap)) * 3 * kTick * keenness);
    }
  }

  Chains chains;
  Vec3 attractor;
  Vec3 current;  ///< Moves the noise.
};

/// Bones take their joints' positions and tangents, and stretch with the gaps between them.
struct FollowJoints {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    const Vec3* joints = chains.joints + chain * chains.bones;
    Vec3 side = chains.heads[chain].side;
    for (int i = 0; i < chains.bones; ++i) {
      const int before = glm::max(i - 1, 0);
      const int after = glm::min(i + 1, chains.bones - 1);
      const Vec3 tangent = (joints[after] - joints[before]) / real(after - before);
      Mat3 basis = frame_around(unit(tangent, Vec3(0, 1, 0)), side);
      side = basis[0];
      if (i == 0) chains.heads[chain].side = side;
      basis[1] = tangent;
      chains.skins[chain * chains.bones + i] = placed(basis, joints[i]) * raised(real(-i));
    }
  }

  Chains chains;
};

struct Move {
  Vec3 translation;
  Vec4 rotation;  ///< A quaternion: x, y, z, w.
  Vec3 scale;

  IMPASTO_PORTABLE Mat4 matrix() const {
    const Vec4 q = unit(rotation, Vec4(0, 0, 0, 1));
    const auto turned = [&](const Vec3& v) {
      return v + 2.0F * glm::cross(Vec3(q), glm::cross(Vec3(q), v) + q.w * v);
    };
    return placed({turned({scale.x, 0, 0}), turned({0, scale.y, 0}), turned({0, 0, scale.z})}, translation);
  }
};

struct ApplyMoves {
  IMPASTO_PORTABLE void operator()(Index chain) const {
    Mat4 bone(1);
    for (int i = 0; i < chains.bones; ++i) {
      bone = bone * moves[chain * chains.bones + i].matrix() * raised(i > 0 ? 1 : 0);
      chains.skins[chain * chains.bones + i] = bone * raised(real(-i));
    }
  }

  Chains chains;
  const Move* moves;
};

/// A vertex follows the two bones that it lies between.
struct PlaceSkin {
  IMPASTO_PORTABLE Vertex operator()(int chain, const Vertex& pattern) const {
    const int bone = glm::clamp(static_cast<int>(pattern.position.y), 0, chains.bones - 2);
    const float weight = glm::smoothstep(0.0F, 1.0F, pattern.position.y - real(bone));
    const Mat4* skins = chains.skins + Index{chain} * chains.bones + bone;
    const Mat4 skin = skins[0] * (1 - weight) + skins[1] * weight;
    const Mat3 basis(skin);
    const Mat3 cofactors(glm::cross(basis[1], basis[2]), glm::cross(basis[2], basis[0]),
                         glm::cross(basis[0], basis[1]));
    const Vec3 colours[] = {{1.3F, 0.95F, 0.5F},
                            {1, 0.3F, 0.04F},
                            {0.7F, 0.03F, 0.16F},
                            {0.12F, 0.05F, 0.45F},
                            {0.02F, 0.45F, 0.6F}};
    Rng own(chain);
    return {moved(skin, pattern.position), unit(cofactors * pattern.normal, pattern.normal),
            ramp(colours, 0.45F * pattern.position.y / real(chains.bones - 1) + 0.75F * squared(roll(own)))};
  }

  Chains chains;
};

}  // namespace impasto::scenes
