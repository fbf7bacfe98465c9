#include "measures.h"
#include "scenes/pictures.h"

namespace impasto::scenes {
namespace {

using Mode = CrowdOptions::Mode;

ON_EACH_DEVICE(Crowds);

Vec2 position_of(const Crowd::Agent& agent) { return xz(to_glm(agent.position)); }
Vec2 velocity_of(const Crowd::Agent& agent) { return {agent.velocity[0], agent.velocity[1]}; }

template <class Value>
float mean_over(Crowd& crowd, const Value& value) {
  const std::vector<Crowd::Agent> agents = crowd.agents();
  float sum = 0;
  for (const Crowd::Agent& agent : agents) sum += value(agent);
  return sum / to_float(agents.size());
}

CrowdOptions on_a_plain(Mode mode) {
  return {.agents = 500, .mode = mode, .heights = Tensor(DataType::UInt8, {1, 1, 1})};
}

TEST_P(Crowds, BoidsSteerByTheirLivingNeighboursAsBruteForceDoes) {
  CrowdOptions options = on_a_plain(Mode::Boids);
  options.throttle = 0.7;
  options.radii = {6, 14, 25};
  options.emitters = {{{10, -60}, {70, 60}}};
  Crowd crowd(queue(), options);
  crowd.step(20);
  const std::vector<Crowd::Agent> before = crowd.agents();
  crowd.step();
  for (int i = 0; const Crowd::Agent& after : crowd.agents()) {
    const Crowd::Agent& self = before[i++];
    std::array desires{Vec2(0), Vec2(0), Vec2(0)};
    for (const Crowd::Agent& other : before) {
      if (&other == &self || other.life == 0 || self.life == 0) continue;
      const Vec2 offset = position_of(other) - position_of(self);
      const float distance = glm::length(offset);
      if (distance < 6) desires[0] -= offset / distance / distance;
      if (distance < 14) desires[1] += velocity_of(other);
      if (distance < 25) desires[2] += offset;
    }
    Vec2 velocity = velocity_of(self);
    for (const Vec2& desired : desires) {
      if (desired != Vec2(0)) velocity += 0.1F * clamp_length(glm::normalize(desired) - velocity_of(self), 1);
    }
    ASSERT_LT(glm::distance(velocity_of(after), 0.975F * velocity), 1e-3) << i;
  }
}

TEST_P(Crowds, EachModeDoesWhatItsNameSays) {
  const auto speed = [](const Crowd::Agent& agent) { return glm::length(velocity_of(agent)); };
  Crowd crowd(queue(), on_a_plain(Mode::Wander));
  crowd.step(120);
  EXPECT_NEAR(mean_over(crowd, speed), 0.9, 0.2);
  crowd.set_mode(Mode::Stop);
  crowd.step(400);
  EXPECT_LT(mean_over(crowd, speed), 0.02);
  crowd.set_mode(Mode::Gather);
  crowd.step(2400);
  for (const Crowd::Agent& agent : crowd.agents()) ASSERT_LT(glm::length(position_of(agent)), 45 + 3);
  crowd.set_mode(Mode::Flow);
  crowd.step(200);
  for (const Crowd::Agent& agent : crowd.agents())
    ASSERT_GT(position_of(agent).x * agent.velocity[1] - position_of(agent).y * agent.velocity[0], 0);
}

TEST_P(Crowds, TheThrottleSetsTheShareThatLives) {
  Crowd crowd(queue(), {.agents = 2000});
  EXPECT_EQ(mean_over(crowd, std::mem_fn(&Crowd::Agent::life)), 0);
  for (const double throttle : {1.0, 0.3, 0.0}) {
    crowd.set_throttle(throttle);
    crowd.step(62);
    EXPECT_NEAR(mean_over(crowd, std::mem_fn(&Crowd::Agent::life)), throttle, throttle == 0.3 ? 0.04 : 0);
  }
  EXPECT_THAT(refusal_of([&] { crowd.set_throttle(2); }), HasSubstr("throttle"));
}

TEST_P(Crowds, AgentsStartInTheEmittersStandOnTheGroundAndStayBehindAWall) {
  Crowd crowd(queue(), {.agents = 300,
                        .mode = Mode::Gather,
                        .heights = paint_square(64, [](const Vec2& uv) { return uv.y; }),
                        .obstacles = paint_square(
                            256, [](const Vec2& uv) { return to_float(std::abs(uv.x - 0.8F) < 0.02F); }),
                        .emitters = {{{48, -30}, {70, -20}}, {{48, 20}, {70, 30}}}});
  for (const Crowd::Agent& agent : crowd.agents()) ASSERT_NEAR(std::abs(agent.position[2]), 25, 5);
  crowd.step(900);
  for (const Crowd::Agent& agent : crowd.agents()) {
    ASSERT_GT(agent.position[0], 50);
    ASSERT_NEAR(agent.position[1], 12 * (agent.position[2] / 160 + 0.5), 1e-3);
  }
  EXPECT_LT(mean_over(crowd, [](const Crowd::Agent& agent) { return agent.position[0]; }), 55);
}

}  // namespace
}  // namespace impasto::scenes
