#version 460
// A triangle that covers the screen.
layout(location = 0) out vec2 uv;

void main() {
  uv = vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1) * 2;
  gl_Position = vec4(uv * 2 - 1, 0, 1);
}
