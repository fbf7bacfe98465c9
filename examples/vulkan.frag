#version 460
// Rings around a point that moves.
layout(push_constant) uniform Frame { float seconds; };
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
  const float radius = length((uv - 0.5 - 0.2 * vec2(cos(seconds), sin(seconds))) * vec2(16.0 / 9, 1));
  colour = vec4(mix(vec3(0.9, 0.4, 0.1), vec3(0.1, 0.3, 0.7), uv.y) * (fract(8 * radius) < 0.5 ? 1 : 0.4), 1);
}
